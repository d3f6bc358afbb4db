"""Recall by meaning: embedding in the background, and searching within a time limit."""

import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from threadkeep._base.concurrency import DeadlineError, call_with_deadline, fork_safe_lock, reset_after_fork
from threadkeep._base.types import Address, OwnerState
from threadkeep._engine.background import Worker
from threadkeep._engine.derived.protocol import DerivedData
from threadkeep._engine.derived.vectors.backends import Among, VectorBackend, paged
from threadkeep._engine.derived.vectors.job import Audit, EmbeddingJob
from threadkeep._engine.derived.vectors.model_record import ModelRecord
from threadkeep._models.embeddings.encoder import Encoder
from threadkeep._models.embeddings.source import RefusedError
from threadkeep._recall.similar import Similar
from threadkeep._stores.changes import Appended
from threadkeep._stores.sql import vectors as table
from threadkeep._stores.sql.writer import Writer
from threadkeep._stores.store import Store
from threadkeep.errors import ModelError, ThreadkeepError

COOLDOWN_SECONDS = 10.0
"""After a failed search, that owner's turns go by words alone for this long."""

_GATHER_SECONDS = 0.05  # Writes that follow each other closely share a request.
_LOADING_SECONDS = 60.0
_AUDIT_SECONDS = 3600
_MOST_AUDITED = 100_000
_AUDITED_AT_START = 64  # An outside index can lose rows at a restart. Other owners are checked when next seen.
_OWNERS_IN_A_ROW = 3
_EVERYONE = b""


class StoredVectors(DerivedData):
    """Erases entries' vectors. A `Memory` with no embedder does so too, since another may have made them."""

    name = "vectors"

    def erase(self, writer: Writer, ids: Sequence[int]) -> None:
        table.erase(writer.db, writer.state, ids)


class _Cooldown(NamedTuple):
    reason: str
    until: float


class _CircuitBreaker:
    """A failed search starts a cooldown for its owner. Failures of several owners in a row start one for everyone."""

    def __init__(self) -> None:
        self._lock = fork_safe_lock()
        self._cooldowns: dict[bytes, _Cooldown] = {}
        self._in_a_row: set[bytes] = set()

    def admit(self, owner: bytes, seconds: float) -> None:
        """Raise `ModelError` during a cooldown. After it, one search is let through, and has `seconds` to succeed."""
        with self._lock:
            now = time.monotonic()
            cooldowns = {key: self._cooldowns[key] for key in (owner, _EVERYONE) if key in self._cooldowns}
            for cooldown in cooldowns.values():
                if now < cooldown.until:
                    raise ModelError(cooldown.reason)
            self._cooldowns |= {key: _Cooldown(cooldown.reason, now + seconds) for key, cooldown in cooldowns.items()}

    def failed(self, owner: bytes, reason: str, seconds: float) -> None:
        with self._lock:
            now = time.monotonic()
            self._cooldowns = {key: cooldown for key, cooldown in self._cooldowns.items() if now < cooldown.until}
            self._cooldowns[owner] = _Cooldown(reason, now + seconds)
            if len(self._in_a_row) < _OWNERS_IN_A_ROW:
                self._in_a_row.add(owner)
            if len(self._in_a_row) == _OWNERS_IN_A_ROW:
                self._cooldowns[_EVERYONE] = self._cooldowns[owner]

    def worked(self, owner: bytes) -> None:
        with self._lock:
            self._in_a_row.clear()
            self._cooldowns.pop(owner, None)
            self._cooldowns.pop(_EVERYONE, None)

    def clear(self) -> None:
        with self._lock:
            self._in_a_row.clear()
            self._cooldowns.clear()


class _Lane(NamedTuple):
    """Makes one call to the model at a time. An owner's work is always in the same lane."""

    worker: Worker
    job: EmbeddingJob


class VectorSearch(StoredVectors):
    """Embeds new entries in the background, and finds those nearest to a text."""

    def __init__(self, store: Store, encoder: Encoder, backend: VectorBackend) -> None:
        self._store, self._encoder, self._backend = store, encoder, backend
        self._record = ModelRecord(store.database, encoder, backend.key)
        self._worker = Worker("embedding")  # For what concerns no one owner.
        workers = [Worker("embedding") for _ in range(encoder.source.calls_at_once)]
        self._lanes = [_Lane(each, EmbeddingJob(store, encoder, backend, self._record, each)) for each in workers]
        self._audited: dict[bytes, float] = {}
        self._breaker = _CircuitBreaker()
        self._load_failure = ""
        self._prepared = False
        self._reset_lock()
        reset_after_fork(self, self._reset_lock)
        self._start()

    def _reset_lock(self) -> None:
        self._preparing = threading.Lock()  # Held during a call to the model, which a fork must not wait for.

    def wait_for_model(self) -> None:
        """Give a model that is still loading time to finish. If it does not, `similar` says why."""
        if not (self._encoder.source.loaded or self._load_failure):
            with suppress(DeadlineError, ThreadkeepError):
                call_with_deadline("loading", self._prepare, _LOADING_SECONDS)

    def similar(self, state: OwnerState, text: str, limit: int, among: Among | None = None) -> Similar:
        """The owner's nearest entries with their cosines; some may since have been erased.

        Raises `ThreadkeepError` if the model or the index is down, slow or not the one on record.
        """
        if self._audit_is_due(state.address):
            self._embed_new(state.address)
        name, seconds = self._encoder.name, self._encoder.timeout
        if not self._encoder.source.loaded:
            raise ModelError(self._load_failure or f"The embedder {name} is still loading.")
        owner = state.address.owner_digest
        self._breaker.admit(owner, seconds)
        try:
            found = self._search_in_time(state, text, limit, among)
        except RefusedError:  # The text is at fault and not the model, so no cooldown starts.
            raise
        except ThreadkeepError as error:
            self._breaker.failed(owner, str(error), COOLDOWN_SECONDS)
            raise
        self._breaker.worked(owner)
        return found

    def written(self, writer: Writer) -> None:
        if any(isinstance(change, Appended) for _, change in writer.changes):
            self._embed_new(writer.state.address)

    def erased(self, address: Address, *, moved: bool) -> None:
        self._delete_queued()
        if moved:  # The session's ids are below those that this owner has embedded.
            self._embed_new(address, audit=True)

    def check(self, address: Address) -> str | None:
        missing, strays = self.audit(address)
        if not (missing or strays):
            return None
        self._embed_new(address, audit=True)
        return f"{len(missing)} missing vectors were added, and {len(strays)} strays removed."

    def _embed_new(self, address: Address, *, audit: bool = False) -> None:
        """Have the owner's new entries embedded. Now and then, or with `audit`, all the rest are checked too."""
        worker, job = self._lane(address)
        if audit or self._audit_is_due(address):
            if len(self._audited) >= _MOST_AUDITED:
                self._audited.clear()
            self._audited[address.owner_digest] = time.monotonic() + _AUDIT_SECONDS
            job.to_audit.add(address.owner_digest)
        job.waiting[address.owner_digest] = address
        worker.submit(address.owner_digest, partial(self._step, address), group="model", delay=_GATHER_SECONDS)

    def _lane(self, address: Address) -> _Lane:
        return self._lanes[address.owner_digest[0] % len(self._lanes)]

    def _delete_queued(self) -> None:
        self._worker.submit("erasures", self._backend.erase_queued)

    def audit(self, address: Address) -> Audit:
        """Compare an owner's vectors with the log."""
        return self._lane(address).job.audit(self._state(address))

    def flush(self) -> list[Exception]:
        """Do all that is due in the store, whichever process left it. Returns the failures."""
        self._start()
        failures = self._worker.drain()
        if not failures:  # That round found the owners who are behind, and this one embeds for them.
            failures = [failure for lane in self._lanes for failure in lane.worker.drain()]
        if not failures:
            self._delete_queued()
            failures = self._worker.drain()
        if not failures:
            self._breaker.clear()
        return failures

    def rebuild(self, owners: Sequence[Address], advanced: Callable[[int], None]) -> None:
        """Replace every vector, and tell `advanced` of each batch of entries.

        If the model or the index is down at the start, nothing changes.
        """
        fits = self._backend.fits(self._encoder.probe())
        self._record.withdraw()
        if not fits:  # Only then, since other stores may share the collection.
            self._backend.reset()
        for state in map(self._state, owners):
            if ids := self._backend.ids(state):
                self._backend.delete(state, sorted(ids))
        self._record.replace()
        reporting = threading.Lock()

        def report(entries: int) -> None:
            with reporting:
                advanced(entries)

        for lane in self._lanes:
            lane.job.on_batch = report
        try:
            for address in owners:
                self._embed_new(address, audit=True)
            if failures := self.flush():
                raise failures[0]
        finally:
            for lane in self._lanes:
                lane.job.on_batch = None

    def rebuild_steps(self, owners: Sequence[Address]) -> int:
        """A step is one entry's vector."""
        return sum(len(paged(self._store.database, table.embeddable, self._state(address), 0)) for address in owners)

    def close(self) -> None:
        self._worker.close()
        for lane in self._lanes:
            lane.worker.close()
        self._encoder.source.close()
        self._backend.close()

    def _start(self) -> None:
        self._delete_queued()
        self._worker.submit("start", self._resume, group="model")

    def _prepare(self) -> None:
        """Load the model and claim the index for it. Nothing is embedded before this has worked once."""
        with self._preparing:
            try:
                self._encoder.fingerprint()
            except ModelError as error:
                self._load_failure = str(error)
                raise
            self._record.establish()
            self._record.adopt_index()
            self._prepared = True

    def _resume(self) -> None:
        """Take up what a crash, an outage or a change of index left undone."""
        self._prepare()
        with self._store.database.reading() as db:
            behind = table.owners_behind(db)
            recent = [] if self._backend.key == table.IN_STORE else table.recent_owners(db, _AUDITED_AT_START)
        for address in behind + list(filter(self._audit_is_due, recent)):
            self._embed_new(address)

    def _step(self, address: Address) -> float | None:
        if not self._prepared:
            self._prepare()
        try:
            return self._lane(address).job.step(address)
        finally:
            self._delete_queued()  # An entry may have gone while its vector was in flight.

    def _audit_is_due(self, address: Address) -> bool:
        return self._audited.get(address.owner_digest, 0) <= time.monotonic()

    def _state(self, address: Address) -> OwnerState:
        with self._store.reading(address) as reader:
            return reader.state

    def _search_in_time(self, state: OwnerState, text: str, limit: int, among: Among | None) -> Similar:
        name, seconds = self._encoder.name, self._encoder.timeout
        try:
            return call_with_deadline("search", partial(self._search, state, text, limit, among), seconds)
        except DeadlineError:
            raise ModelError(f"The embedder {name} or the index took more than {seconds:g} s.") from None

    def _search(self, state: OwnerState, text: str, limit: int, among: Among | None) -> Similar:
        recorded = self._record.check()
        try:
            vector = self._encoder.query(text)
        except RefusedError:
            self._encoder.probe()
            raise
        if not (recorded and limit and vector.any()):
            return Similar()
        nearest = self._backend.search(state, vector, limit, among)
        return Similar(dict(nearest), float(self._encoder.fingerprint() @ vector))
