"""The ranker: one weighted sum of signals, for every language and every store."""

from typing import NamedTuple

import numpy as np

from threadkeep._recall.block import Array
from threadkeep._recall.candidates import Candidates
from threadkeep._recall.weights import BIAS, WEIGHTS

_NAMES = [signal.__name__ for signal in WEIGHTS]
_WEIGHTS = np.array(list(WEIGHTS.values()))


class Ranking(NamedTuple):
    """Candidates as parallel arrays, oldest first. `direct` marks those that match by themselves."""

    ids: Array
    chances: Array
    shares: Array
    direct: Array
    tokens: Array
    at: Array
    digests: Array
    term_weights: dict[str, float]

    def reasons(self, places: list[int]) -> list[dict[str, float]]:
        """For each place, the signals that count, largest share first."""
        shares = self.shares[places].round(3)
        orders = (-shares).argsort(kind="stable").tolist()
        return [
            {_NAMES[n]: row[n] for n in order if row[n]} for row, order in zip(shares.tolist(), orders, strict=True)
        ]

    def by(self, value: Array) -> list[int]:
        """Places in order of falling `value`. Of equals, the newer comes first."""
        places: list[int] = value.argsort(kind="stable")[::-1].tolist()
        return places


def measure(c: Candidates) -> Array:
    """Every signal of every candidate: candidates by signals."""
    table = np.empty((len(WEIGHTS), len(c.documents)))
    for row, signal in zip(table, WEIGHTS, strict=True):
        row[:] = signal(c)
    return table.T


def rank(c: Candidates) -> Ranking | None:
    if not len(c.documents):
        return None
    shares = measure(c) * _WEIGHTS
    # Rounded, so that the last bits of a sum never decide an order.
    chances = 1 / (1 + np.exp(-(shares.sum(1) + BIAS).round(4)))
    direct = c.spread(c.seeds, np.ones(len(c.seeds)), c.documents) + c.matches.scores[c.documents] > 0
    return Ranking(
        c.column("id"),
        chances,
        shares,
        direct,
        c.column("tokens"),
        c.column("at"),
        c.column("digest"),
        dict(zip(c.matches.terms, c.matches.weights.tolist(), strict=True)),
    )
