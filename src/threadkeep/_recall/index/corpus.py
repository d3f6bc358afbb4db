"""One owner's index in memory: its blocks, and how its messages follow one another."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate, chain
from operator import attrgetter
from weakref import ref

import numpy as np

from threadkeep._recall.index import block as blocks
from threadkeep._recall.index.block import Array, Block
from threadkeep._recall.index.documents import FIELDS
from threadkeep._recall.index.lookup import Contents, Lookup, Part

NOBODY = 0
"""Documents are numbered from 1. Number 0 stands for none, as in the neighbour before an episode's first."""

PAUSE_SECONDS = 1800
_LONGEST_EPISODE = 100
_WIDEST_EPISODE = 20 * _LONGEST_EPISODE  # How many documents, of any session, are searched for an episode's members.
_SMALL_BLOCK = 16
_FALL = 16  # Every block costs every search, so they are merged more eagerly than in a store.
_DERIVED = {
    "previous": "i8",
    "next": "i8",
    "episode": "i8",
    "place": "i4",
    "total_length": "i8",
    "new_terms": "i4",
}


class Corpus:
    """An owner's documents, as blocks of postings and as columns, grouped into episodes.

    An *episode* is a run of one session's messages with no long pause. An endless chat has many.
    """

    def __init__(self) -> None:
        self.size = 0
        self.lacks = 0  # The id up to which it lacks some entries, which are still being indexed.
        self.openers = [NOBODY]  # The first document of each episode.
        self.speakers: dict[int, int] = {}  # The first document of each.
        self.blocks: list[Block] = []
        self.contents: list[Contents] = []  # Of each block.
        kinds = {name: FIELDS[name] for name in FIELDS.names or ()} | _DERIVED
        self.columns: dict[str, Array] = {name: np.zeros(16, kind) for name, kind in kinds.items()}
        # For each session: its last document, the time and episode of that, and the next place.
        self._latest: dict[int, tuple[int, int, int, int]] = {}
        self._snapshots: list[ref[Snapshot]] = []  # They share `columns`.
        self._measure()

    @property
    def bytes(self) -> int:
        return self._fixed_bytes + sum([each.bytes for each in self.contents])

    def add(self, block: Block) -> None:
        """Append a block whose ids all come after those already here."""
        documents = block.documents
        if not len(documents):
            return
        first, end = self.size + 1, self.size + 1 + len(documents)
        if end > len(self.columns["id"]):
            self._grow(end * 3 // 2)
        for name in FIELDS.names or ():
            self.columns[name][first:end] = documents[name]
        self.columns["total_length"][first:end] = self.columns["total_length"][first - 1] + documents["length"].cumsum()
        self.columns["new_terms"][first:end] = self._new_terms(block)
        self._link(documents, first)
        for place in documents["speaker"].nonzero()[0].tolist():
            self.speakers.setdefault(self.columns["speaker"].item(first + place), first + place)
        self.size = end - 1
        self.blocks.append(block)
        taken = blocks.to_merge([each.size for each in self.blocks], fall=_FALL, least=_SMALL_BLOCK)
        self.blocks[-taken:] = [blocks.merge(self.blocks[-taken:])]
        self.contents[len(self.blocks) - 1 :] = [Contents(self.blocks[-1])]
        self._measure()

    def remove(self, ids: Sequence[int]) -> None:
        """Become as if these entries had never been added. The blocks before the first of them are not touched."""
        present = self.columns["id"][1 : self.size + 1]
        if not self.size or not ids:
            return
        places = present.searchsorted(ids)
        places = places[present.take(places, mode="clip") == np.array(ids)]
        if not len(places):
            return
        sizes = list(accumulate((len(block.documents) for block in self.blocks), initial=0))
        kept = bisect_right(sizes, int(places.min())) - 1
        later, self.blocks, self.contents = self.blocks[kept:], self.blocks[:kept], self.contents[:kept]
        if any(snapshot() is not None for snapshot in self._snapshots):
            self._grow(len(self.columns["id"]))  # A copy, so that they stay as they are.
            self._snapshots = []
        self._cut(sizes[kept])
        for block in later:
            self.add(blocks.prune(block, ids) if np.isin(block.documents["id"], ids).any() else block)

    def shared_with(self, snapshot: "Snapshot") -> None:
        """Note that a snapshot reads the columns."""
        self._snapshots = [*(each for each in self._snapshots if each() is not None), ref(snapshot)]

    def _measure(self) -> None:
        self._fixed_bytes = 2000 + sum(array.nbytes for array in chain(self.columns.values(), *self.blocks))

    def _cut(self, size: int) -> None:
        """Undo the links of every document after the first `size`."""
        columns, cut = self.columns, slice(size + 1, self.size + 1)
        previous = columns["previous"][cut]
        continued = previous[(previous > NOBODY) & (previous <= size)]
        columns["next"][continued] = NOBODY
        columns["next"][cut] = NOBODY
        sessions = set(columns["session"][cut].tolist())
        last = dict(zip(columns["session"][continued].tolist(), continued.tolist(), strict=True))
        if others := sessions - last.keys():  # Their last episodes, if any, ended before the cut.
            earlier = np.isin(columns["session"][1 : size + 1], list(others)).nonzero()[0] + 1
            last |= dict(zip(columns["session"][earlier].tolist(), earlier.tolist(), strict=True))
        for session in sessions:
            del self._latest[session]
        for session, document in last.items():
            at, episode, place = (columns[name].item(document) for name in ("at", "episode", "place"))
            self._latest[session] = (document, at, episode, place + 1)
        self.openers = self.openers[: bisect_right(self.openers, size)]
        self.speakers = {speaker: first for speaker, first in self.speakers.items() if first <= size}
        self.size = size

    def _grow(self, capacity: int) -> None:
        for name, column in self.columns.items():
            self.columns[name] = np.zeros((capacity, *column.shape[1:]), column.dtype)
            self.columns[name][: self.size + 1] = column[: self.size + 1]

    def _new_terms(self, block: Block) -> Array:
        """How many terms each document of `block` is the first to use."""
        terms, first_user = block.terms, block.document[block.starts[:-1]]
        for earlier in self.blocks:
            if len(terms) and len(earlier.terms):
                unseen = earlier.terms.take(earlier.terms.searchsorted(terms), mode="clip") != terms
                terms, first_user = terms[unseen], first_user[unseen]
        return np.bincount(first_user, minlength=len(block.documents))

    def _link(self, documents: Array, first: int) -> None:
        """Give new documents, numbered from `first`, their episode, their place in it and their neighbours."""
        columns, end = self.columns, first + len(documents)
        sessions, times = documents["session"].tolist(), documents["at"].tolist()
        previous: list[int] = []
        episodes: list[int] = []
        places: list[int] = []
        start = 0
        for stop in _run_ends(documents):
            while start < stop:
                last, then, episode, place = self._latest.get(sessions[start], (NOBODY, 0, 0, _LONGEST_EPISODE))
                if place == _LONGEST_EPISODE or abs(times[start] - then) > PAUSE_SECONDS:
                    last, episode, place = NOBODY, len(self.openers), 0
                    self.openers.append(first + start)
                taken = min(stop - start, _LONGEST_EPISODE - place)
                previous += last, *range(first + start, first + start + taken - 1)
                episodes += [episode] * taken
                places += range(place, place + taken)
                start += taken
                self._latest[sessions[start - 1]] = (first + start - 1, times[start - 1], episode, place + taken)
        for name, values in (("previous", previous), ("episode", episodes), ("place", places)):
            columns[name][first:end] = values
        columns["next"][columns["previous"][first:end]] = np.arange(first, end)
        columns["next"][NOBODY] = NOBODY


def _run_ends(documents: Array) -> list[int]:
    """Where the session changes or pauses, and the end."""
    session, at = documents["session"], documents["at"]
    breaks = (session[1:] != session[:-1]) | (abs(at[1:] - at[:-1]) > PAUSE_SECONDS)
    return [*(breaks.nonzero()[0] + 1).tolist(), len(documents)]


class Snapshot:
    """A corpus as it was before some entry id. It stays so however the corpus changes."""

    def __init__(self, corpus: Corpus, before: int, asked: int = 0) -> None:
        """If `asked` is the last entry before `before`, it is left out too: a question is not its own evidence."""
        self._openers, self.lacks = corpus.openers, corpus.lacks
        self.size = int(corpus.columns["id"][1 : corpus.size + 1].searchsorted(before))
        if self.size and corpus.columns["id"][self.size] == asked:
            self.size -= 1
        corpus.shared_with(self)
        self._parts: list[Part] = []
        self._contents = list(corpus.contents)
        base = 1
        for block in corpus.blocks:
            if (seen := self.size + 1 - base) > 0:
                unseen = (block.document >= seen).nonzero()[0] if seen < len(block.documents) else None
                self._parts.append(Part(block, base, unseen))
            base += len(block.documents)
        self._columns = {name: column[: self.size + 1] for name, column in corpus.columns.items()}
        self.speakers = {speaker for speaker, first in corpus.speakers.items() if first <= self.size}
        self.episodes = bisect_right(corpus.openers, self.size) - 1
        self.mean_length = max(int(corpus.columns["total_length"][self.size]) / max(self.size, 1), 1.0)

    def __getitem__(self, column: str) -> Array:
        return self._columns[column]

    def after(self, documents: Array) -> Array:
        following: Array = self._columns["next"].take(documents)
        return following * (following <= self.size)

    def before(self, documents: Array) -> Array:
        preceding: Array = self._columns["previous"].take(documents)
        return preceding

    def numbers(self, ids: Array) -> Array:
        """The document of each entry id, or `NOBODY`."""
        found = np.minimum(self["id"].searchsorted(ids), self.size)
        numbers: Array = found * (self["id"][found] == ids)
        return numbers

    def members(self, episode: int) -> Array:
        """An episode's documents, unless other sessions have spread them very far apart."""
        first = self._openers[episode]
        found: Array = (self["episode"][first : first + _WIDEST_EPISODE] == episode).nonzero()[0] + first
        return found

    def terms_of(self, document: int) -> Array:
        n = bisect_right(self._parts, document, key=attrgetter("base")) - 1
        return self._contents[n].of(document - self._parts[n].base)

    def look_up(self, terms: Array) -> Lookup:
        return Lookup(self._parts, terms)
