"""Bringing owners' vectors into line with the log, a batch at a time."""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from threadkeep._base.messages import LONGEST_NAME
from threadkeep._base.types import Address, OwnerState, Row
from threadkeep._engine.background import LEASE_RETRY_SECONDS, IsolatedError, Worker
from threadkeep._engine.derived.vectors.backends import VectorBackend, paged
from threadkeep._engine.derived.vectors.model_record import ModelRecord
from threadkeep._models.embeddings.encoder import Encoder, Vectors
from threadkeep._recall.index.documents import recallable, recalled_words
from threadkeep._stores.sql import vectors as table
from threadkeep._stores.sql.database import Connection
from threadkeep._stores.sql.jobs import EMBEDDING, Lease
from threadkeep._stores.store import Store
from threadkeep.errors import ModelError, StoreError


class Audit(NamedTuple):
    """How an owner's part of the index differs from the log. `missing` includes entries with no text to embed."""

    missing: list[int]
    strays: list[int]


@dataclass
class _Backlog:
    """What is left to embed for one owner. Their entries up to the id `through` are done."""

    state: OwnerState
    through: int
    ids: list[int]  # Still to embed, in order; with them, the index has everything up to `state.newest`.

    @property
    def unfinished(self) -> bool:
        return bool(self.ids) or self.through < self.state.newest


class _OwnerBatch(NamedTuple):
    """One owner's part of a call: the first `size` ids of the backlog, and the rows to embed for them."""

    backlog: _Backlog
    lease: Lease
    size: int
    rows: list[Row]


class EmbeddingJob:
    """Embeds the entries that have no vector yet. Only the worker's thread may call `step`."""

    def __init__(
        self, store: Store, encoder: Encoder, backend: VectorBackend, record: ModelRecord, worker: Worker
    ) -> None:
        self._store, self._encoder, self._backend, self._record, self._worker = store, encoder, backend, record, worker
        self._backlogs: dict[bytes, _Backlog] = {}
        self._failed: set[bytes] = set()  # Owners whose last call failed. They share no call until one works.
        self.waiting: dict[bytes, Address] = {}
        """Owners who have a step to come, and whose entries may fill up another owner's call before that."""
        self.to_audit: set[bytes] = set()
        """Owners whose next step first compares the index with the log."""
        self.on_batch: Callable[[int], None] | None = None

    def audit(self, state: OwnerState) -> Audit:
        # The index is read first, so that an entry embedded meanwhile is not taken for a stray.
        present = self._backend.ids(state)
        wanted = paged(self._store.database, table.embeddable, state, 0)
        missing = [entry for entry in wanted if entry not in present and entry <= state.newest]
        return Audit(missing, sorted(present.difference(wanted)))

    def step(self, address: Address) -> float | None:
        """A job that embeds the owner's next batch, filled up with the entries of others who wait."""
        self.waiting.pop(address.owner_digest, None)
        self._record.establish()
        resumed = address.owner_digest in self._backlogs
        backlog = self._backlog(address)
        if backlog.unfinished:
            with ExitStack() as leases:
                if (own := self._claim(backlog, leases)) is None:
                    return LEASE_RETRY_SECONDS
                alone = address.owner_digest in self._failed
                self._embed([own] if alone else [own, *self._others(self._encoder.batch_size - own.size, leases)])
        if backlog.ids:
            return 0
        del self._backlogs[address.owner_digest]
        self._failed.discard(address.owner_digest)
        return 0 if resumed else None  # More may have been written since an earlier step made the backlog.

    def _others(self, room: int, leases: ExitStack) -> list[_OwnerBatch]:
        """The batches of waiting owners that fit in `room`. Whatever is skipped is left to the owner's own step."""
        batches = []
        for owner, address in list(self.waiting.copy().items())[:room]:
            if not room:
                break
            del self.waiting[owner]
            if owner in self._failed or owner in self._backlogs:
                continue
            with suppress(StoreError):  # The owner's own step meets the same fault, and reports it.
                backlog = self._backlog(address)
                if 0 < len(backlog.ids) <= room and (part := self._claim(backlog, leases)):
                    batches.append(part)
                    room -= part.size
        return batches

    def _backlog(self, address: Address) -> _Backlog:
        owner = address.owner_digest
        with self._store.reading(address) as reader:
            state, through = reader.state, table.embedded_through(reader.db, reader.state)
        backlog = self._backlogs.get(owner)
        if owner in self.to_audit or (backlog and (backlog.state.epoch != state.epoch or through < backlog.through)):
            backlog = _Backlog(state, through, self._without_strays(state))
        elif backlog is None:
            waiting = paged(self._store.database, table.embeddable, state, through)
            backlog = _Backlog(state, through, [entry for entry in waiting if entry <= state.newest])
        elif through > backlog.through:  # Another process has done these.
            left = [entry for entry in backlog.ids if not backlog.through < entry <= through]
            backlog = _Backlog(backlog.state, through, left)
        self._backlogs[owner] = backlog
        return backlog

    def _without_strays(self, state: OwnerState) -> list[int]:
        """Delete the owner's stray vectors, and return the entries that lack one."""
        self.to_audit.discard(state.address.owner_digest)  # First, so that a request made meanwhile is not lost.
        try:
            missing, strays = self.audit(state)
            if strays:
                self._backend.delete(state, strays)
        except StoreError:
            self.to_audit.add(state.address.owner_digest)
            raise
        return missing

    def _claim(self, backlog: _Backlog, leases: ExitStack) -> _OwnerBatch | None:
        """The backlog's next batch. None if another process is at work on it, or has got further than the backlog."""
        state, batch = backlog.state, backlog.ids[: self._encoder.batch_size]
        lease = Lease(self._store.database, state, EMBEDDING)
        if not leases.enter_context(self._worker.holding(lease)):
            return None
        with self._store.reading_on(state) as reader:
            if table.embedded_through(reader.db, state) != backlog.through:
                return None
            found = reader.by_id(batch)
        rows = [row for entry in batch if (row := found.get(entry)) and recallable(row)]
        return _OwnerBatch(backlog, lease, len(batch), rows)

    def _embed(self, batches: list[_OwnerBatch]) -> None:
        owners = {part.backlog.state.address.owner_digest for part in batches}
        try:
            vectors = self._encoder.documents(
                [self._store.masked(embedded_text(row)) for part in batches for row in part.rows]
            )
        except ModelError as error:
            if owners <= self._failed:  # A second failure, and alone: either the model is down or the texts are why.
                self._encoder.probe()
                raise IsolatedError(str(error)) from error
            self._failed |= owners
            raise
        self._failed -= owners
        for part in batches:
            self._keep(part, vectors[: len(part.rows)])
            vectors = vectors[len(part.rows) :]

    def _keep(self, part: _OwnerBatch, vectors: Vectors) -> None:
        backlog, lease, size, rows = part
        state, batch = backlog.state, backlog.ids[:size]
        usable = np.flatnonzero(vectors.any(axis=1))
        ids = [rows[place].id for place in usable]
        reached = max(backlog.through, state.newest if size == len(backlog.ids) else batch[-1])

        def commit(db: Connection) -> set[int]:
            lease.finish(db)
            if not self._record.holds(db):
                return set()
            table.advance(db, state, backlog.through, reached)
            return table.still_embeddable(db, state, ids)

        self._record.check()
        self._backend.put(state, ids, vectors[usable], commit)
        backlog.through = reached
        del backlog.ids[:size]
        if on_batch := self.on_batch:
            on_batch(size)


def embedded_text(row: Row) -> str:
    """A named speaker is part of the meaning: questions ask what Li said, and Li says "I"."""
    text, name = recalled_words(row).text, row.message.get("name")
    return f"{name[:LONGEST_NAME]}: {text}" if name and text else text
