"""The weight of each signal, as `python -m benchmarks.fit` prints them."""

from threadkeep._recall import signals

WEIGHTS: dict[signals.Signal, float] = {
    signals.words: 1.48,
    signals.rare_word: 1.27,
    signals.first_mention: 1.20,
    signals.passage: 2.18,
    signals.answer: 1.94,
    signals.sequel: 1.07,
    signals.sitting: 1.51,
    signals.topic: 2.53,
    signals.second_hop: 4.03,
    signals.same_subject: 0.43,
    signals.speaker: 2.14,
    signals.role: 2.17,
    signals.period: 4.20,
    signals.names_period: 2.68,
    signals.gives_time: 1.27,
    signals.gives_number: 1.52,
    signals.first_person: 0.71,
    signals.opens_sitting: 0.80,
    signals.new_words: 0.59,
    signals.length: -0.82,
    signals.recency: 0.91,
    signals.meaning: 1.00,
    signals.meaning_before: 0.90,
}
BIAS = -14.1
