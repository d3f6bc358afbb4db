"""The ranker: one weighted sum of signals, for every language and every store."""

from typing import NamedTuple

import numpy as np

from threadkeep._recall.block import Array
from threadkeep._recall.candidates import Candidates
from threadkeep._recall.signals import BIAS, WEIGHTS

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

    def reasons(self, place: int) -> dict[str, float]:
        shares = zip(_NAMES, self.shares[place].tolist(), strict=True)
        return dict(sorted((pair for pair in shares if pair[1]), key=lambda pair: -pair[1]))

    def by(self, value: Array) -> list[int]:
        """Places in order of falling `value`. Of equals, the newer comes first."""
        places: list[int] = value.argsort(kind="stable")[::-1].tolist()
        return places


def rank(c: Candidates) -> Ranking | None:
    if not len(c.documents):
        return None
    shares = np.array([signal(c) for signal in WEIGHTS]).T * _WEIGHTS
    # Rounded, so that the last bits of a sum never decide an order.
    chances = 1 / (1 + np.exp(-(shares.sum(1) + BIAS).round(4)))
    direct = np.isin(c.documents, np.concatenate([c.seeds, c.similar[0]])) | (c.matches.scores[c.documents] > 0)
    return Ranking(
        c.column("id"),
        chances,
        shares.round(3),
        direct,
        c.column("tokens"),
        c.column("at"),
        c.column("digest"),
        dict(zip(c.matches.terms, c.matches.weights.tolist(), strict=True)),
    )
