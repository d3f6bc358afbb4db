"""Finding a few hundred messages worth scoring, with work that does not grow with the history."""

from dataclasses import dataclass, field
from datetime import datetime, time
from functools import cached_property
from typing import NamedTuple

import numpy as np

from threadkeep._recall import bm25
from threadkeep._recall.block import Array, Postings
from threadkeep._recall.corpus import NOBODY, Snapshot
from threadkeep._recall.query import Query
from threadkeep._recall.terms import term_id

_MOST_TERMS = 40
_MOST_POSTINGS = 8000
_SEEDS = 100
REACH = 2
"""How many neighbours on each side bear on a message."""


@dataclass
class Bounds:
    """What may be returned: not the `hidden` entry ids, and with a `session`, only its messages."""

    hidden: list[int] = field(default_factory=list)
    session: int | None = None
    wanted: int = 0  # About how many hits there is room for.

    def allowed(self, snapshot: Snapshot) -> Array:
        everything = np.ones(snapshot.size + 1, bool)
        allowed: Array = everything if self.session is None else snapshot["session"] == self.session
        allowed[snapshot.numbers(np.array(self.hidden, np.int64))] = allowed[NOBODY] = False
        return allowed


class Matches(NamedTuple):
    """The terms searched for, their weights, their postings, and each document's BM25 score."""

    terms: list[str]
    weights: Array
    postings: Postings
    scores: Array


def match(snapshot: Snapshot, wanted: dict[str, float], most_terms: int = _MOST_TERMS) -> Matches:
    """Rare terms first: those too common to fit the allowance of postings say little anyway."""
    words = list(wanted)
    lookup = snapshot.look_up(np.array([term_id(word) for word in words], np.uint32))
    frequencies = lookup.frequencies
    weights = bm25.rarity(frequencies, snapshot.size) * np.array(list(wanted.values())) * (frequencies > 0)
    order = (-weights).argsort(kind="stable")[: min(most_terms, np.count_nonzero(weights))]
    chosen = order[: max(int(frequencies[order].cumsum().searchsorted(_MOST_POSTINGS, "right")), 1)]
    postings = lookup.postings(chosen)
    each = bm25.saturated(postings.frequency, snapshot["length"][postings.document] / snapshot.mean_length)
    scores = np.bincount(postings.document, each * weights[chosen][postings.term], snapshot.size + 1)
    return Matches([words[n] for n in chosen], weights[chosen], postings, scores)


def distinct(numbers: Array) -> Array:
    ordered = np.sort(numbers)
    first = np.ones(len(ordered), bool)
    first[1:] = ordered[1:] != ordered[:-1]
    return ordered[first]


def best(documents: Array, scores: Array, amount: int) -> Array:
    """The `amount` best of ascending `documents`. Of equals, the newer win."""
    if len(documents) <= amount:
        return documents
    bar = np.partition(scores, -amount)[-amount]
    above, equal = documents[scores > bar], documents[scores == bar]
    return np.concatenate([above, equal[len(above) - amount :]])


def seconds(query: Query) -> list[tuple[float, float]]:
    """The question's periods in its own time zone."""
    zone = query.now.tzinfo
    bounds = ([datetime.combine(day, time(), zone).timestamp() for day in period] for period in query.periods)
    return [(first, end) for first, end in bounds]


class Candidates:
    """The documents to score, and what the signals need to know about them.

    `around[REACH + n]` is the message `n` places after each candidate, or before it for a negative `n`.
    """

    def __init__(self, snapshot: Snapshot, query: Query, bounds: Bounds, similar: dict[int, float]) -> None:
        self.snapshot, self.query = snapshot, query
        self.allowed = bounds.allowed(snapshot)
        self.matches = match(snapshot, query.weights)
        self.similar = snapshot.numbers(np.array(list(similar), np.int64)), np.array(list(similar.values()))
        self.links: Matches | None = None
        self.seeds = self._seeds(max(_SEEDS, bounds.wanted))

    def _seeds(self, amount: int) -> Array:
        snapshot, scores = self.snapshot, self.matches.scores
        matched = distinct(self.matches.postings.document)
        matched = matched[self.allowed[matched]]
        rough = scores[matched] + 0.3 * (scores[snapshot.before(matched)] + scores[snapshot.after(matched)])
        if self.query.speakers:
            rough *= 1 + 0.3 * np.isin(snapshot["speaker"][matched], self.query.speakers)
        seeds = [best(matched, rough, amount)]
        for first, end in seconds(self.query)[:4]:
            dated = ((snapshot["at"] >= first) & (snapshot["at"] < end) & self.allowed).nonzero()[0]
            seeds.append(best(dated, scores[dated], amount))
        return np.concatenate(seeds)

    @cached_property
    def documents(self) -> Array:
        extra = [self.similar[0]]
        if self.links is not None:
            linked = distinct(self.links.postings.document)
            extra.append(best(linked, self.links.scores[linked], _SEEDS // 2))
        found = distinct(np.concatenate([*self._neighbours(self.seeds), *extra]))
        allowed: Array = found[self.allowed[found]]
        return allowed

    @cached_property
    def around(self) -> Array:
        return np.stack(self._neighbours(self.documents))

    def _neighbours(self, documents: Array) -> list[Array]:
        rows = [documents]
        for _ in range(REACH):
            rows = [self.snapshot.before(rows[0]), *rows, self.snapshot.after(rows[-1])]
        return rows

    def column(self, name: str) -> Array:
        values: Array = self.snapshot[name][self.documents]
        return values

    @cached_property
    def frequencies(self) -> Array:
        """How often each term is in each of `around`: places by candidates by terms."""
        postings, needed = self.matches.postings, distinct(self.around.ravel())
        slot = np.zeros(self.snapshot.size + 1, np.int32)
        slot[needed] = np.arange(1, len(needed) + 1)
        table = np.zeros((len(needed) + 1, len(self.matches.terms)), np.float32)
        table[slot[postings.document], postings.term] = postings.frequency
        found: Array = table.take(slot[self.around], axis=0)
        return found
