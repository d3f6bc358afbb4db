"""The ranker: the chance that a request needs each candidate. `python -m training.fit_ranker` fits its weights.

It is a logistic regression over the signals. Each need has weights of its own, and a request mixes them by its
probabilities, so a wrong guess at the need costs only a little.
"""

import json
from functools import cache
from importlib.resources import files
from itertools import compress
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from threadkeep._recall.candidates import Candidates
from threadkeep._recall.index.block import Array
from threadkeep._recall.model.labels import NEEDS
from threadkeep._recall.request import Request
from threadkeep._recall.signals import SIGNALS, names_period, only_period

CONDITIONS = (*NEEDS, "names_speaker")
"""What the weights depend on."""

_SURE_MATCH = 0.3  # The chance from which a text answers a search, though it has too few of its words.

OTHER_REASONS = ("standing_wish", "standing_rule", "ending", "context", "exact_match", "step")
REASONS = (*SIGNALS, *OTHER_REASONS)
"""Every key that `Hit.reasons` can have."""


class Ranking(NamedTuple):
    """For each of the candidates' documents, its chance and each signal's share of the log-odds."""

    candidates: Candidates
    chances: Array
    shares: Array

    def reasons(self, place: int) -> dict[str, float]:
        """The largest first."""
        row = self.shares[place].round(3).tolist()
        return dict(sorted(compress(zip(SIGNALS, row, strict=True), row), key=itemgetter(1), reverse=True))

    def is_match(self) -> Array:
        is_dated = np.maximum(only_period(self.candidates), names_period(self.candidates)) > 0
        found: Array = self.candidates.convincing() | (self.chances >= _SURE_MATCH) | is_dated
        return found

    def order(self) -> Array:
        """Places, the likeliest first. Of equals, the newer comes first."""
        return self.chances.argsort(kind="stable")[::-1]


def rank(candidates: Candidates) -> Ranking:
    name = "embedder" if candidates.embedded else candidates.request.sentences.model.name
    shares = measure(candidates) * (_weights(name) @ conditions(candidates.request))
    # Rounded, so that the last bits of a sum never decide an order.
    return Ranking(candidates, 1 / (1 + np.exp(-shares.sum(1).round(3).clip(-30, 30))), shares)


def measure(candidates: Candidates) -> Array:
    """Every signal of every candidate: candidates by signals."""
    table = np.zeros((len(SIGNALS), len(candidates.documents)))
    for n, signal in enumerate(SIGNALS.values() if table.size else ()):
        table[n] = signal(candidates)
    return table.T


def conditions(request: Request) -> Array:
    return np.append(request.needs, request.names_speaker)


@cache
def fitted() -> dict[str, dict[str, dict[str, list[float]]]]:
    """For each model, the weights of the `signals` and those of the `endings`."""
    found: dict[str, dict[str, dict[str, list[float]]]] = json.loads(
        files(__package__).joinpath("ranker.json").read_bytes()
    )
    return found


@cache
def _weights(name: str) -> Array:
    return np.array([fitted()[name]["signals"][signal] for signal in SIGNALS])
