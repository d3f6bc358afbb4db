"""The signals that make up a score. Each gives one number for each candidate, mostly from 0 to 1."""

from collections.abc import Callable

import numpy as np

from threadkeep._recall import bm25
from threadkeep._recall.block import Array
from threadkeep._recall.candidates import Candidates, distinct, seconds
from threadkeep._recall.documents import Trait


def _relative(values: Array) -> Array:
    scaled: Array = values / max(float(values.max()), 1e-9)
    return scaled


def _has(c: Candidates, trait: Trait) -> Array:
    found: Array = c.column("traits") & trait.value > 0
    return found


def words(c: Candidates) -> Array:
    """BM25 of the message itself."""
    return _relative(c.matches.scores[c.documents])


def passage(c: Candidates) -> Array:
    """BM25 of the five messages around it: an answer often shares no word with the question."""
    length = c.snapshot["length"][c.around].sum(0) / (len(c.around) * c.snapshot.mean_length)
    return _relative(bm25.saturated(c.frequencies.sum(0), length[:, None]) @ c.matches.weights)


def sitting(c: Candidates) -> Array:
    """BM25 of its whole sitting."""
    postings, sittings, terms = c.matches.postings, c.column("sitting"), len(c.matches.terms)
    needed = distinct(sittings)
    slot = np.zeros(int(c.snapshot["sitting"].max()) + 1, np.int64)
    slot[needed] = np.arange(1, len(needed) + 1)
    cells = slot[c.snapshot["sitting"][postings.document]] * terms + postings.term
    table = np.bincount(cells, postings.frequency, (len(needed) + 1) * terms).reshape(len(needed) + 1, terms)
    return _relative((bm25.saturated(table, 1.0) @ c.matches.weights)[slot[sittings]])


def speaker(c: Candidates) -> Array:
    """Its speaker is named in the question."""
    return np.isin(c.column("speaker"), c.query.speakers)


def period(c: Candidates) -> Array:
    """It was written in a period that the question names."""
    at, inside = c.column("at"), np.zeros(len(c.documents), bool)
    for first, end in seconds(c.query):
        inside |= (at >= first) & (at < end)
    return inside


def from_user(c: Candidates) -> Array:
    return _has(c, Trait.USER)


def question(c: Candidates) -> Array:
    return _has(c, Trait.ENDS_ASKING)


Signal = Callable[[Candidates], Array]
WEIGHTS: dict[Signal, float] = {
    words: 2.5,
    passage: 2.5,
    sitting: 1.5,
    speaker: 2,
    period: 2,
    from_user: 0.5,
    question: -0.5,
}
BIAS = -8.0
