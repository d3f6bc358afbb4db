"""One owner's index in memory: its blocks, and how its messages follow one another."""

from bisect import bisect_right
from itertools import accumulate

import numpy as np

from threadkeep._recall import block as blocks
from threadkeep._recall.block import Array, Block, Postings
from threadkeep._recall.documents import FIELDS

NOBODY = 0
"""Documents are numbered from 1. Number 0 is the empty neighbour of a sitting's first and last message."""

_PAUSE_SECONDS = 1800
_LONGEST_SITTING = 100
_SMALL_BLOCK = 48
_DERIVED = {"previous": "i4", "next": "i4", "sitting": "i4", "place": "i4", "total_length": "i8", "new_terms": "i4"}


class Corpus:
    """A *sitting* is a run of one session's messages with no long pause. An endless chat has many."""

    def __init__(self) -> None:
        self.size = 0
        self.openers = [NOBODY]  # The first document of each sitting.
        self.speakers: set[int] = set()
        self.blocks: list[Block] = []
        kinds = {name: FIELDS[name] for name in FIELDS.names or ()} | _DERIVED
        self.columns: dict[str, Array] = {name: np.zeros(16, kind) for name, kind in kinds.items()}
        self._latest: dict[int, tuple[int, int, int, int]] = {}

    @property
    def bytes(self) -> int:
        return 2000 + sum(a.nbytes for a in self.columns.values()) + sum(a.nbytes for b in self.blocks for a in b)

    def add(self, block: Block) -> None:
        """Append a block whose ids all come after those already here."""
        documents = block.documents
        if not len(documents):
            return
        first, end = self.size + 1, self.size + 1 + len(documents)
        if end > len(self.columns["id"]):
            spare = end * 5 // 4 - len(self.columns["id"])
            self.columns = {name: np.pad(column, (0, spare)) for name, column in self.columns.items()}
        for name in FIELDS.names or ():
            self.columns[name][first:end] = documents[name]
        self.columns["total_length"][first:end] = self.columns["total_length"][first - 1] + documents["length"].cumsum()
        self.columns["new_terms"][first:end] = self._new_terms(block)
        self._link(documents, first)
        self.speakers.update(filter(None, documents["speaker"].tolist()))
        self.size = end - 1
        self.blocks.append(block)
        taken = blocks.to_merge([len(each.documents) for each in self.blocks], _SMALL_BLOCK)
        self.blocks[-taken:] = [blocks.merge(self.blocks[-taken:])]

    def _new_terms(self, block: Block) -> Array:
        """How many terms each document of `block` is the first to use."""
        terms, first_user = block.terms, block.document[block.starts[:-1]]
        for earlier in self.blocks:
            if len(terms) and len(earlier.terms):
                unseen = earlier.terms.take(earlier.terms.searchsorted(terms), mode="clip") != terms
                terms, first_user = terms[unseen], first_user[unseen]
        return np.bincount(first_user, minlength=len(block.documents))

    def _link(self, documents: Array, first: int) -> None:
        links = []
        pairs = zip(documents["session"].tolist(), documents["at"].tolist(), strict=True)
        for number, (session, at) in enumerate(pairs, first):
            previous, then, sitting, place = self._latest.get(session, (NOBODY, at, 0, _LONGEST_SITTING))
            if place + 1 >= _LONGEST_SITTING or abs(at - then) > _PAUSE_SECONDS:
                previous, sitting, place = NOBODY, len(self.openers), -1
                self.openers.append(number)
            self._latest[session] = (number, at, sitting, place + 1)
            links.append((previous, sitting, place + 1))
        columns, end, linked = self.columns, first + len(links), np.array(links).T
        columns["previous"][first:end], columns["sitting"][first:end], columns["place"][first:end] = linked
        columns["next"][linked[0]] = np.arange(first, end)
        columns["next"][NOBODY] = NOBODY


class Snapshot:
    """A corpus as it was before some entry id. What it says does not depend on how the blocks are split."""

    def __init__(self, corpus: Corpus, before: int, asked: int = 0) -> None:
        """If `asked` is the last entry before `before`, it is left out too: a question is not its own evidence."""
        self._corpus = corpus
        self.size = int(corpus.columns["id"][1 : corpus.size + 1].searchsorted(before))
        if self.size and corpus.columns["id"][self.size] == asked:
            self.size -= 1
        bases = accumulate((len(block.documents) for block in corpus.blocks), initial=0)
        pairs = zip(corpus.blocks, bases, strict=False)
        self._parts = [(block, base + 1, self.size - base) for block, base in pairs if base < self.size]
        self._columns = {name: column[: self.size + 1] for name, column in corpus.columns.items()}
        self.speakers = corpus.speakers
        self.sittings = bisect_right(corpus.openers, self.size) - 1
        self.mean_length = max(int(corpus.columns["total_length"][self.size]) / max(self.size, 1), 1.0)

    def __getitem__(self, column: str) -> Array:
        return self._columns[column]

    def after(self, documents: Array) -> Array:
        following: Array = self["next"][documents]
        return following * (following <= self.size)

    def before(self, documents: Array) -> Array:
        preceding: Array = self["previous"][documents]
        return preceding

    def numbers(self, ids: Array) -> Array:
        """The document of each entry id, or `NOBODY`."""
        found = self["id"].searchsorted(ids).clip(max=self.size)
        numbers: Array = found * (self["id"][found] == ids)
        return numbers

    def members(self, sitting: int) -> Array:
        """A sitting's documents, unless other sessions have spread them very far apart."""
        first = self._corpus.openers[sitting]
        found: Array = (self["sitting"][first : first + 20 * _LONGEST_SITTING] == sitting).nonzero()[0] + first
        return found

    def terms_of(self, document: int) -> Array:
        block, base, _ = next(part for part in reversed(self._parts) if part[1] <= document)
        postings = (block.document == document - base).nonzero()[0].astype(block.starts.dtype)
        terms: Array = block.terms[block.starts.searchsorted(postings, "right") - 1]
        return terms

    def look_up(self, terms: Array) -> "Lookup":
        return Lookup(self._parts if len(terms) else [], terms)


class Lookup:
    """Where some terms stand in each block. `frequencies` counts the documents that have each."""

    def __init__(self, parts: list[tuple[Block, int, int]], terms: Array) -> None:
        self._parts = [(block, base, visible, *block.ranges(terms)) for block, base, visible in parts]
        self.frequencies: Array = np.zeros(len(terms), np.int64)
        for block, _, visible, first, counts in self._parts:
            if visible < len(block.documents):
                found = block.postings(first, counts)
                self.frequencies += np.bincount(found.term[found.document < visible], minlength=len(terms))
            else:
                self.frequencies += counts

    def postings(self, chosen: Array) -> Postings:
        """The postings of the terms at the places `chosen`. `term` is a place in `chosen`."""
        pieces = [Postings(*[np.zeros(0, np.int64)] * 3)]
        for block, base, visible, first, counts in self._parts if len(chosen) else ():
            found = block.postings(first[chosen], counts[chosen])
            if visible < len(block.documents):
                seen = found.document < visible
                found = Postings(*(column[seen] for column in found))
            pieces.append(found._replace(document=found.document.astype(np.int64) + base))
        return Postings(*map(np.concatenate, zip(*pieces, strict=True)))
