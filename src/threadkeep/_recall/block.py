"""A block: an immutable inverted index of some consecutive messages."""

import struct
import zlib
from collections.abc import Sequence
from itertools import accumulate, chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from threadkeep._recall.documents import FIELDS, Document

Array = NDArray[Any]

MOST_DOCUMENTS = 2**14
_HEADER = struct.Struct("<IIII")  # Checksum, documents, terms, postings.


class Postings(NamedTuple):
    """Parallel arrays: a term, a document that has it, and how often."""

    term: Array
    document: Array
    frequency: Array


class Block(NamedTuple):
    """The postings of `terms[n]` are those from `starts[n]` to `starts[n + 1]`."""

    documents: Array
    terms: Array
    starts: Array
    document: Array
    frequency: Array

    def ranges(self, terms: Array) -> tuple[Array, Array]:
        """Where each term's postings start, and how many there are."""
        first = self.starts[self.terms.searchsorted(terms)].astype(np.int64)
        return first, self.starts[self.terms.searchsorted(terms, "right")] - first

    def postings(self, first: Array, counts: Array) -> Postings:
        """The postings in some ranges. `term` is the place of the range."""
        ends = counts.cumsum()
        places = np.arange(ends[-1]) + (first - ends + counts).repeat(counts)
        return Postings(np.arange(len(first)).repeat(counts), self.document[places], self.frequency[places])

    def to_bytes(self) -> bytes:
        body = b"".join(part.tobytes() for part in self)
        return _HEADER.pack(zlib.crc32(body), len(self.documents), len(self.terms), len(self.document)) + body


def from_bytes(data: bytes) -> Block:
    """Raises `ValueError` if the bytes are damaged."""
    body = memoryview(data)[_HEADER.size :]
    if len(data) < _HEADER.size or _HEADER.unpack_from(data)[0] != zlib.crc32(body):
        raise ValueError("a term block fails its checksum")
    _, documents, terms, postings = _HEADER.unpack_from(data)
    parts, offset = [], 0
    for kind, length in ((FIELDS, documents), ("<u4", terms), ("<u4", terms + 1), ("<u2", postings), ("u1", postings)):
        parts.append(np.frombuffer(body, kind, length, offset).copy())
        offset += parts[-1].nbytes
    return Block(*parts)


def from_documents(documents: Sequence[Document]) -> Block:
    term = np.fromiter(chain.from_iterable(each.term_ids for each in documents), np.uint32)
    frequency = np.fromiter(chain.from_iterable(each.frequencies for each in documents), np.int64)
    document = np.arange(len(documents)).repeat([len(each.term_ids) for each in documents])
    return _inverted(np.array([each.fields for each in documents], FIELDS), term, document, frequency.clip(max=255))


def merge(blocks: Sequence[Block]) -> Block:
    if len(blocks) == 1:
        return blocks[0]
    bases = accumulate((len(block.documents) for block in blocks), initial=0)
    return _inverted(
        np.concatenate([block.documents for block in blocks]),
        np.concatenate([_term_of_each(block) for block in blocks]),
        np.concatenate([block.document + base for block, base in zip(blocks, bases, strict=False)]),
        np.concatenate([block.frequency for block in blocks]),
    )


def to_merge(sizes: Sequence[int], least: int) -> int:
    """How many of the last blocks to merge, so that sizes fall steeply and blocks stay few."""
    taken, total = 1, sizes[-1]
    while (
        taken < len(sizes) and (size := sizes[-taken - 1]) <= max(3 * total, least) and size + total <= MOST_DOCUMENTS
    ):
        taken, total = taken + 1, total + size
    return taken


def prune(data: bytes, ids: Sequence[int]) -> bytes:
    """A stored block without some entries, and without any trace of their terms."""
    block = from_bytes(data)
    kept = ~np.isin(block.documents["id"], ids)
    keep, renumbered = kept[block.document], (kept.cumsum() - 1)[block.document]
    return _inverted(
        block.documents[kept], _term_of_each(block)[keep], renumbered[keep], block.frequency[keep]
    ).to_bytes()


def _term_of_each(block: Block) -> Array:
    return block.terms.repeat(block.starts[1:] - block.starts[:-1])


def _inverted(documents: Array, term: Array, document: Array, frequency: Array) -> Block:
    order = term.argsort(kind="stable")
    term = term[order]
    edges = np.ones(len(term) + 1, bool)
    edges[1:-1] = term[1:] != term[:-1]
    starts = edges.nonzero()[0]
    return Block(
        documents,
        term[starts[:-1]].astype("<u4"),
        starts.astype("<u4"),
        document[order].astype("<u2"),
        frequency[order].astype("u1"),
    )
