"""An owner's sentences: reading messages behind the writes, storing the readings, and loading them for a request."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from threadkeep._base.types import END, Address, OwnerState
from threadkeep._engine.background import Worker
from threadkeep._engine.derived.protocol import DerivedData
from threadkeep._engine.derived.words.index import WordIndex
from threadkeep._engine.derived.words.stored import SEAL_AT
from threadkeep._recall.index.block import Array
from threadkeep._recall.index.corpus import Snapshot
from threadkeep._recall.index.documents import Trait, prose
from threadkeep._recall.index.sentences import Sentences
from threadkeep._recall.model.model import SentenceModel, builtin_model
from threadkeep._recall.model.reading import Reading, Said, read_messages, record
from threadkeep._stores.sql import readings
from threadkeep._stores.sql.writer import Writer
from threadkeep._stores.store import Store
from threadkeep.errors import ModelError, StoreError

# By model, in messages: the most that a request reads itself, and what one step in the background reads.
_MOST_INLINE = {"builtin": 1000, "local": 16}
_STEP = {"builtin": 128, "local": 32}
_GATHER_SECONDS = {"builtin": 2.0, "local": 0.05}  # So that a run of writes is not slowed by the reading.
_PARTIAL = "Older messages are still being read, so only their words counted."


class _New(NamedTuple):
    """The sentences of the entries after an id."""

    after: int
    entries: Array
    records: Reading
    is_partial: bool


class _Loaded:
    """One model's sentences of an owner in one epoch, up to the entry `newest`."""

    def __init__(self) -> None:
        self.sentences: Sentences | None = None
        self.newest = self.epoch = 0
        self.is_partial = False  # It lacks messages that are still being read.
        self._numbered_by: tuple[int, int] | None = None

    def brought_to(self, state: OwnerState, snapshot: Snapshot, model: SentenceModel) -> Sentences:
        """The sentences, with the numbers that their documents have in the snapshot."""
        old, numbering = self.sentences, (state.epoch, snapshot.lacks)
        if old is None or self.epoch != state.epoch or (self._numbered_by or numbering)[1] != snapshot.lacks:
            self.sentences, self.newest, self.epoch, self.is_partial = Sentences(model), 0, state.epoch, False
        elif self._numbered_by != numbering:  # Entries have been removed.
            self.sentences, self.newest = Sentences(model), min(self.newest, snapshot["id"].item(-1))
            self.sentences.add(old.entry[: old.size], old.records[: old.size], snapshot)
        self._numbered_by = numbering
        assert self.sentences
        return self.sentences

    @property
    def bytes(self) -> int:
        return self.sentences.bytes if self.sentences else 0


class SentenceIndex(DerivedData):
    """Reads with the built-in model, or with the pretrained one, once that has loaded and caught up."""

    name = "sentences"

    def __init__(self, store: Store, words: WordIndex, load_local: Callable[[], SentenceModel] | None) -> None:
        self._store, self._words, self._worker = store, words, Worker("reading")
        self._cache = store.caches.new(_Loaded, megabytes=128)
        self._gaps: dict[tuple[Address, str], int] = {}  # The id after which a request found entries unread.
        self._local: SentenceModel | None = None
        self._waiting = "The local model is still loading." if load_local else ""
        if load_local:
            self._worker.submit("load", lambda: self._load_local(load_local))

    @property
    def model(self) -> SentenceModel:
        return self._local or builtin_model()

    def of(self, state: OwnerState, snapshot: Snapshot, degraded: list[str]) -> Sentences:
        """The sentences of the snapshot's documents. Where many are unread, only the latest of those are among them."""
        if self._local and (found := self._sentences(state, snapshot, self._local, degraded)):
            return found
        if self._local or self._waiting:
            why = self._waiting or "The local model is still reading this history."
            degraded.append(f"Recall used the built-in model. {why}")
        found = self._sentences(state, snapshot, builtin_model(), degraded)
        assert found
        return found

    def whole(self, state: OwnerState) -> tuple[Snapshot, Sentences]:
        """All the owner's documents and sentences, however long it takes to read them."""
        snapshot = self._words.snapshot(state)
        sentences = self.of(state, snapshot, degraded := list[str]())
        if _PARTIAL in degraded:
            for _ in self._steps(state.address, sentences.model):
                continue
            sentences = self.of(state, snapshot, [])
        return snapshot, sentences

    def written(self, writer: Writer) -> None:
        before, after = writer.first_state, writer.state
        if (
            before.owner_pk == after.owner_pk
            and before.epoch != after.epoch
            and list(writer.removed) == [after.owner_pk]
        ):
            for name in _STEP:
                with self._cache.holding(after.address, name) as loaded:
                    if loaded.epoch == before.epoch:
                        loaded.epoch = after.epoch
        if self._local and after.newest != before.newest:
            self._read_later(after.address, "local")
        elif not self._local and not self._waiting and after.unindexed >= SEAL_AT:
            self._read_later(after.address, "builtin")

    def read_soon(self, address: Address) -> None:
        """Have the built-in model store its readings, for a process that has no time to make them."""
        self._read_later(address, "builtin")

    def erase(self, writer: Writer, ids: Sequence[int]) -> None:
        readings.erase(writer, ids)

    def erased(self, address: Address, *, moved: bool) -> None:
        if moved and self._local:  # The session's ids are below those that have been read.
            self._read_later(address, "local", after=0)

    def rebuild(self, owners: Sequence[Address], advanced: Callable[[int], None]) -> None:
        self._worker.drain()
        for address in owners:
            with self._store.writing(address) as writer:
                for model in readings.models(writer):
                    readings.drop(writer, model)
            for _ in self._steps(address, self.model):
                continue

    def flush(self) -> list[Exception]:
        failures = self._worker.drain()
        if self._local:
            self._catch_up()
        return failures or self._worker.drain()

    def close(self) -> None:
        self._worker.close()

    def _load_local(self, load: Callable[[], SentenceModel]) -> None:
        try:
            self._local, self._waiting = load(), ""
        except ModelError as error:
            self._waiting = str(error)
            raise
        self._catch_up()

    def _catch_up(self) -> None:
        with suppress(StoreError):  # Each owner's next request asks again.
            self._store.users()  # A folder store loads its files.
            with self._store.database.reading() as db:
                behind = readings.owners_behind(db, self.model.id)
            for address in behind:
                self._read_later(address, "local")

    def _sentences(
        self, state: OwnerState, snapshot: Snapshot, model: SentenceModel, degraded: list[str]
    ) -> Sentences | None:
        """None if the local model has too much left to read."""
        ids, new = snapshot["id"], None
        while True:
            with self._cache.holding(state.address, model.name) as loaded:
                sentences = loaded.brought_to(state, snapshot, model)
                if new and new.after <= loaded.newest:
                    is_new = slice(new.entries.searchsorted(loaded.newest, "right"), None)
                    sentences.add(new.entries[is_new], new.records[is_new], snapshot)
                    loaded.newest = max(loaded.newest, ids.item(-1))
                    loaded.is_partial |= new.is_partial
                if (after := loaded.newest) >= ids.item(-1):
                    degraded += [_PARTIAL] * loaded.is_partial
                    return sentences.within(snapshot)
            if (new := self._load(state, snapshot, model, after)) is None:
                return None

    def _load(self, state: OwnerState, snapshot: Snapshot, model: SentenceModel, after: int) -> _New | None:
        if model.name == "local" and (state.address.owner, model.name) in self._gaps:
            return None
        with self._store.reading_on(state) as reader:
            found = readings.between(reader, model.id, after, snapshot["id"].item(-1))
        size = record(model.size).itemsize
        if any(length % size for length in set(map(len, found.values()))):  # Damaged, so they are read again.
            found = {entry: data for entry, data in found.items() if not len(data) % size}
        unread = _unread(snapshot, after, list(found))
        is_too_much = len(unread) > _MOST_INLINE[model.name] and not self._store.is_read_only
        has_gap = len(unread) and snapshot["id"].item(unread[0]) < max(found, default=0)
        if is_too_much or has_gap or len(unread) >= SEAL_AT:
            self._read_later(state.address, model.name, after=snapshot["id"].item(unread[0]) - 1)
        if is_too_much and model.name == "local":
            return None
        found |= self._read(state, snapshot, model, unread[-_MOST_INLINE[model.name] :] if is_too_much else unread)
        ids = sorted(found)
        stored = list(map(found.__getitem__, ids))
        entries = np.repeat(np.array(ids, np.int64), np.fromiter(map(len, stored), np.int64) // size)
        records = np.frombuffer(b"".join(stored), record(model.size))
        return _New(after, entries, records, is_too_much)

    def _read(self, state: OwnerState, snapshot: Snapshot, model: SentenceModel, documents: Array) -> dict[int, bytes]:
        found: dict[int, bytes] = {}
        for start in range(0, len(documents), _STEP[model.name]):
            some = documents[start : start + _STEP[model.name]]
            earlier = snapshot.before(some)
            earlier = earlier * (snapshot["traits"][earlier] & Trait.TOOL.value == 0)
            before = dict(zip(snapshot["id"][some].tolist(), snapshot["id"][earlier].tolist(), strict=True))
            with self._store.reading_on(state) as reader:
                rows = reader.texts_by_id(list({*before, *before.values()} - {0}))
            texts = {entry: prose(row) for entry, row in rows.items() if row.message}
            said = {
                entry: Said(
                    texts[entry],
                    texts.get(other, ""),
                    rows[entry].message["role"] == "user",
                    rows[entry].dismissed,
                    rows[entry].restored,
                )
                for entry, other in before.items()
                if entry in texts
            }
            found |= zip(said, (each.tobytes() for each in read_messages(model, list(said.values()))), strict=True)
        return found

    def _read_later(self, address: Address, name: str, after: int = END) -> None:
        """Have the owner's newest entries read and stored, and any others `after` an id."""
        key = (address.owner, name)
        steps: Iterator[float] = iter(())
        if after != END:
            self._gaps[key] = min(self._gaps.get(key, END), after)

        def step() -> float | None:
            nonlocal steps
            for _ in steps:
                return 0
            steps = self._steps(address, builtin_model() if name == "builtin" else self.model)
            return next(steps, None)

        if not self._store.is_read_only:
            self._worker.submit(key, step, delay=_GATHER_SECONDS[name] if after == END else 0)

    def _steps(self, address: Address, model: SentenceModel) -> Iterator[float]:
        """Read and store all that is due, and yield between batches. It gives up if entries are erased meanwhile."""
        key = (address.owner, model.name)
        with self._store.reading(address) as reader:
            state, last = reader.state, readings.last_id(reader, model.id)
            after = min(gap := self._gaps.get(key, END), last)
            stored = readings.ids_after(reader, model.id, after)
        snapshot = self._words.snapshot(state)
        unread = _unread(snapshot, after, stored)
        for start in range(0, len(unread) + (state.newest > last), _STEP[model.name]):
            found = self._read(state, snapshot, model, unread[start : start + _STEP[model.name]])
            if start + _STEP[model.name] > len(unread):  # It marks how far the reading has come.
                found.setdefault(state.newest, b"")
            with self._store.writing(address) as writer:
                if is_current := writer.state.epoch == state.epoch:
                    for other in [] if last else readings.models(writer):
                        if other != model.id and other.startswith(model.name):
                            readings.drop(writer, other)
                    readings.put(writer, model.id, found)
            yield 0
            if not is_current:
                return
        if self._gaps.get(key) == gap:
            self._gaps.pop(key, None)
        with self._cache.holding(address, model.name) as loaded:
            loaded.epoch *= not loaded.is_partial


def _unread(snapshot: Snapshot, after: int, read: list[int]) -> Array:
    """The documents with ids beyond `after`, but for tools' results and those that are `read`."""
    documents = np.arange(snapshot["id"].searchsorted(after, "right"), snapshot.size + 1)
    documents = documents[snapshot["traits"][documents] & Trait.TOOL.value == 0]
    unread: Array = documents[~np.isin(snapshot["id"][documents], read)] if read else documents
    return unread
