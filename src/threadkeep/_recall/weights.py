"""The weight of each signal, as `python -m benchmarks.fit` prints them."""

from threadkeep._recall import signals

WEIGHTS: dict[signals.Signal, float] = {
    signals.words: 1.48,
    signals.rare_word: 1.29,
    signals.first_mention: 1.21,
    signals.passage: 2.18,
    signals.answer: 1.92,
    signals.sequel: 1.10,
    signals.sitting: 1.45,
    signals.topic: 2.49,
    signals.second_hop: 4.02,
    signals.same_subject: 0.42,
    signals.speaker: 2.13,
    signals.role: 2.17,
    signals.period: 4.19,
    signals.names_period: 2.66,
    signals.gives_time: 1.26,
    signals.gives_number: 1.51,
    signals.first_person: 0.70,
    signals.opens_sitting: 0.79,
    signals.new_words: 0.59,
    signals.length: -0.81,
    signals.recency: 0.91,
    signals.meaning: 0.43,
    signals.paraphrase: 2.34,
    signals.meaning_around: 1.67,
}
BIAS = -14.0
