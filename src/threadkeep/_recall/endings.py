"""Finding the later statement that ends an earlier one, as "we broke up" ends "I'm engaged to Tom"."""

import numpy as np

from threadkeep._recall.index.block import Array
from threadkeep._recall.index.documents import Trait
from threadkeep._recall.model.labels import STATEMENTS
from threadkeep._recall.model.reading import CERTAIN
from threadkeep._recall.rank import fitted
from threadkeep._recall.request import Request

FEATURES = "ends behind_best cosine change statement same_kind same_episode same_role rivals base".split()
# A possible change at this cosine has at least this chance, even if it is too terse to pass for a statement.
CHANGE, _SAME_SUBJECT, _LEAST_FOR_CORRECTION = 0.15, 0.45, 0.05
_MOST_CHANGES = 512  # The latest are compared.


def possible_endings(request: Request) -> Array:
    """The places of the sentences that tell of a change, among those in the request's scope or its window."""
    sentences = request.sentences
    places = sentences.changes[: sentences.changes.searchsorted(sentences.size)]
    found: Array = places[request.allowed[sentences.document[places]] & sentences.is_usable(places)][-_MOST_CHANGES:]
    return found


def measure(request: Request, old: Array, new: Array) -> tuple[Array, Array]:
    """The `FEATURES` of each pair of sentences, and whether the second could end the first at all."""
    snapshot, sentences = request.snapshot, request.sentences
    was, now = sentences.document[old][:, None], sentences.document[new]
    said, then = snapshot["at"][was], snapshot["at"][now]
    is_later = (then > said) | ((then == said) & (now > was))
    is_possible = is_later & (snapshot["speaker"][was] == snapshot["speaker"][now])
    vectors, later = sentences.vectors(old), sentences.vectors(new).T
    ends = sentences.model.ending_queries(vectors) @ later
    kinds = [sentences.records["labels"][each, STATEMENTS] / np.float32(CERTAIN) for each in (old, new)]
    columns = (
        5 * ends,
        5 * (ends - np.where(is_possible, ends, -1).max(1, keepdims=True)),
        5 * vectors @ later,
        np.log(sentences.label("change", new) + 0.01),
        sentences.statement[new],
        kinds[0] @ kinds[1].T,
        snapshot["episode"][was] == snapshot["episode"][now],
        (snapshot["traits"][was] ^ snapshot["traits"][now]) & Trait.USER.value == 0,
        np.log1p(is_possible.sum(1, keepdims=True)),
        1,
    )
    table = np.empty((len(FEATURES), *ends.shape), np.float32)
    for row, column in zip(table, columns, strict=True):
        row[:] = column
    return table, is_possible


def endings(request: Request, old: Array, new: Array) -> tuple[Array, Array]:
    """For each of the sentences `old`, the one among `new` that is likeliest to end it, and that chance."""
    if not len(old) or not len(new):
        return np.zeros(len(old), np.int64), np.zeros(len(old))
    table, is_possible = measure(request, old, new)
    sentences = request.sentences
    weights = fitted()[sentences.model.name]["endings"]
    odds = np.tensordot(np.array([weights[name][0] for name in FEATURES], np.float32), table, 1).round(3)
    chances = is_possible / (1 + np.exp(-odds.clip(-30, 30)))
    is_correction = (table[FEATURES.index("cosine")] >= 5 * _SAME_SUBJECT) & (sentences.label("change", new) >= CHANGE)
    chances = np.maximum(chances, _LEAST_FOR_CORRECTION * (is_correction & is_possible))
    return new[chances.argmax(1)], chances.max(1)
