"""The word index: keeping it in step with the log, and loading an owner's corpus."""

from collections.abc import Callable, Iterator, Sequence

from threadkeep._base.types import END, Address, OwnerState
from threadkeep._engine.background import Worker
from threadkeep._engine.derived.protocol import DerivedData
from threadkeep._engine.derived.words.analysis import FAR_BEHIND, Analyser, next_batch
from threadkeep._engine.derived.words.stored import SEAL_AT, StoredBlocks, read_block
from threadkeep._recall.excerpt import Outline
from threadkeep._recall.index.corpus import Corpus, Snapshot
from threadkeep._recall.index.documents import Document
from threadkeep._stores.changes import Appended
from threadkeep._stores.sql import terms
from threadkeep._stores.sql.writer import Writer
from threadkeep._stores.store import Store

_MOST_INLINE = 1000  # Entries outside any block that a prompt reads itself. More are left to the background.
_READ_MEANWHILE = 256  # The latest of those, which a prompt reads until they are indexed.


class _Loaded:
    """An owner's corpus in one epoch, which has every entry up to the id `newest`."""

    def __init__(self) -> None:
        self.corpus = Corpus()
        self.newest = 0
        self.epoch = 0

    @property
    def bytes(self) -> int:
        return self.corpus.bytes


class WordIndex(DerivedData):
    """Each owner's inverted index: blocks in the store, and the corpora of recent owners in memory."""

    name = "words"

    def __init__(self, store: Store) -> None:
        self._store, self._worker = store, Worker("indexing")
        self._analyser = Analyser(store)
        self.stored = StoredBlocks(store, self._analyser)
        self._cache = store.caches.new(_Loaded, megabytes=96)

    def written(self, writer: Writer) -> None:
        before, after = writer.first_state, writer.state
        has_new_epoch = before.owner_pk == after.owner_pk and before.epoch != after.epoch
        if has_new_epoch and list(writer.removed) == [after.owner_pk]:  # The corpus need not be loaded again.
            with self._cache.holding(after.address) as loaded:
                if loaded.epoch == before.epoch:
                    loaded.corpus.remove(writer.removed[after.owner_pk])
                    loaded.epoch = after.epoch
        if after.unindexed >= SEAL_AT:
            added = sum(len(change.rows) for _, change in writer.changes if isinstance(change, Appended))
            if after.unindexed - added > _MOST_INLINE or not self.stored.seal(after.address):
                self._index_later(after.address)

    def erase(self, writer: Writer, ids: Sequence[int]) -> None:
        writer.removed.setdefault(writer.state.owner_pk, []).extend(ids)
        self.stored.prune(writer, ids)

    def rebuild_steps(self, owners: Sequence[Address]) -> int:
        return len(owners)

    def rebuild(self, owners: Sequence[Address], advanced: Callable[[int], None]) -> None:
        for address in owners:
            self.stored.rebuild(address)
            advanced(1)

    def check(self, address: Address) -> str | None:
        if self.stored.matches_log(address):
            return None
        self.stored.rebuild(address)
        return "the word index was made again."

    def flush(self) -> list[Exception]:
        return self._worker.drain()

    def close(self) -> None:
        self._worker.close()

    def outline(self, state: OwnerState, entry: int, text: str) -> Outline:
        return self._analyser.outline(state, entry, text)

    def snapshot(self, state: OwnerState, before: int = END, asked: int = 0, *, wait: bool = True) -> Snapshot:
        """The owner's corpus as it was before an entry id, without the question `asked`.

        If much of the index has to be made again, that is done first. Without `wait` it is left to the background, and
        the snapshot is partial.
        """
        last = min(state.newest, before - 1)
        with self._cache.holding(state.address) as loaded:
            corpus, newest = loaded.corpus, loaded.newest
            is_usable = loaded.epoch == state.epoch and not (wait and corpus.lacks)
            if is_usable and newest >= last:
                return Snapshot(corpus, before, asked)
        if is_usable and not self._is_far_behind(state, newest, last):
            new = list(self._analyser.documents(state, self._analyser.rows_after(state, newest, last)))
            with self._cache.holding(state.address) as loaded:
                if loaded.corpus is corpus and loaded.epoch == state.epoch:
                    _extend(corpus, (each for each in new if each[0] > loaded.newest))
                    loaded.newest = max(loaded.newest, last)
                    return Snapshot(corpus, before, asked)
        corpus, newest = self._load(state, last, wait)
        snapshot = Snapshot(corpus, before, asked)
        with self._cache.holding(state.address) as kept:
            if kept is loaded:  # Otherwise an erasure has emptied the cache meanwhile.
                kept.corpus, kept.newest, kept.epoch = corpus, newest, state.epoch
        if corpus.lacks:
            self._index_later(state.address)
        return snapshot

    def _is_far_behind(self, state: OwnerState, entry: int, last: int, most: int = FAR_BEHIND) -> bool:
        """The owners share one sequence of ids, so a wide gap is confirmed by counting this owner's entries."""
        return last - entry > most and len(self._latest(state, entry, last, most + 1)) > most

    def _latest(self, state: OwnerState, after: int, last: int, limit: int) -> list[int]:
        with self._store.reading_on(state) as reader:
            return reader.recallable_ids(first=after + 1, before=last + 1, limit=limit)

    def _load(self, state: OwnerState, last: int, wait: bool) -> tuple[Corpus, int]:
        """A new corpus, and the id that it reaches."""
        corpus, newest, is_intact = self._read_blocks(state)
        if not wait and self._is_far_behind(state, newest, last, _MOST_INLINE):
            corpus.lacks = newest = min(self._latest(state, newest, last, _READ_MEANWHILE), default=last + 1) - 1
        elif not is_intact or state.unindexed >= FAR_BEHIND:
            self.stored.repair(state.address)
            corpus, newest, _ = self._read_blocks(state)  # What still cannot be read comes from the log.
        _extend(corpus, self._analyser.documents(state, self._analyser.rows_after(state, newest, last)))
        return corpus, max(newest, last)

    def _read_blocks(self, state: OwnerState) -> tuple[Corpus, int, bool]:
        """The stored blocks up to the first that cannot be read, the id that they reach, and whether that is all."""
        corpus, newest = Corpus(), 0
        with self._store.reading_on(state) as reader:
            for span in terms.spans(reader):
                if (block := read_block(reader, span)) is None:  # Damaged, of another version, or just merged away.
                    return corpus, newest, False
                corpus.add(block)
                newest = span.last_id
        return corpus, newest, True

    def _index_later(self, address: Address) -> None:
        def index() -> None:
            self.stored.repair(address)
            with self._cache.holding(address) as loaded:
                if loaded.corpus.lacks:
                    loaded.epoch = 0

        self._worker.submit(address.owner, index)


def _extend(corpus: Corpus, documents: Iterator[tuple[int, Document | None]]) -> None:
    while batch := next_batch(documents):
        corpus.add(batch.block)
