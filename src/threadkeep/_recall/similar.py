"""Cosines from the caller's embedder, on a scale that does not depend on the model."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from threadkeep._recall.request import Request

MOST_SIMILAR = 1000
"""How many cosines recall asks for. Any candidate beyond them is taken to be no nearer than is usual."""

_LEAST_SPREAD = 0.02
_RELATED_FROM = 0.25  # Of the way from the cosine of unrelated texts up to 1.


class Nearness(NamedTuple):
    """By document, the nearest first: how many standard deviations it is nearer than the median.

    The `related` documents are near in themselves, and not merely the least far.
    """

    z_scores: Mapping[int, float] = {}
    related: tuple[int, ...] = ()


class Similar(NamedTuple):
    """The cosines of a request with the nearest entries, by id, and with a fixed, unrelated text."""

    cosines: Mapping[int, float] = {}
    unrelated: float = 0

    def nearness(self, request: Request) -> Nearness:
        documents = request.snapshot.numbers(np.fromiter(self.cosines, np.int64))
        cosines = np.fromiter(self.cosines.values(), float)
        order = request.allowed[documents].nonzero()[0]  # The question and the window must not set the scale.
        if not len(order := order[(-cosines[order]).argsort(kind="stable")][:MOST_SIMILAR]):
            return Nearness()
        documents, cosines = documents[order], cosines[order]
        median = cosines[len(cosines) // 2]
        z_scores, floor = (cosines - median) / max(cosines.std(), _LEAST_SPREAD), min(median, self.unrelated)
        related = documents[cosines >= floor + _RELATED_FROM * (1 - floor)]
        return Nearness(dict(zip(documents.tolist(), z_scores.tolist(), strict=True)), tuple(related.tolist()))
