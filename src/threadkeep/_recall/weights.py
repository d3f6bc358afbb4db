"""The weight of each signal, as `python -m benchmarks.fit` prints them."""

from threadkeep._recall import signals

WEIGHTS: dict[signals.Signal, float] = {
    signals.words: 1.48,
    signals.rare_word: 1.30,
    signals.first_mention: 1.21,
    signals.passage: 2.18,
    signals.answer: 1.93,
    signals.sequel: 1.09,
    signals.sitting: 1.46,
    signals.topic: 2.50,
    signals.second_hop: 4.02,
    signals.same_subject: 0.42,
    signals.speaker: 2.14,
    signals.role: 2.17,
    signals.period: 4.20,
    signals.names_period: 2.67,
    signals.gives_time: 1.26,
    signals.gives_number: 1.52,
    signals.first_person: 0.70,
    signals.opens_sitting: 0.79,
    signals.new_words: 0.59,
    signals.length: -0.81,
    signals.recency: 0.91,
    signals.meaning: 0.44,
    signals.paraphrase: 2.34,
    signals.meaning_around: 1.67,
}
BIAS = -14.0
