"""When facts are learned: behind the writes, a batch at a time, so that one user's failures hold up no other."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import tzinfo
from functools import partial

from threadkeep._base.types import END, Address
from threadkeep._engine.background import LEASE_RETRY_SECONDS, WorkerPool
from threadkeep._engine.derived.facts.batch import batches
from threadkeep._engine.derived.facts.job import ExtractionJob
from threadkeep._engine.derived.facts.sources import FactSources
from threadkeep._engine.derived.words.index import WordIndex
from threadkeep._models.extractor import Extractor
from threadkeep._models.text_model import TextModel
from threadkeep._stores.changes import Appended
from threadkeep._stores.sql import extraction
from threadkeep._stores.sql.jobs import EXTRACTION, Lease
from threadkeep._stores.sql.writer import Writer
from threadkeep._stores.store import Store
from threadkeep.errors import ModelError, StoreError


@dataclass
class _Failure:
    """Why a user's last batch failed, and the size of the next. A smaller one is likelier to be answered well."""

    message: str
    batch: int


class FactLearner(FactSources):
    """Runs the extractor. What it has read is marked in the store, so any process can go on where another stopped."""

    def __init__(
        self, store: Store, words: WordIndex, settings: Extractor, model: TextModel, timezone: tzinfo | None
    ) -> None:
        super().__init__(store)
        self._settings, self.model = settings, model
        self._job = ExtractionJob(store, words, model, timezone)
        self._workers = WorkerPool("extraction")
        self._unread: dict[Address, int] = {}  # About how many messages wait, for users who wrote lately.
        self._failures: dict[Address, _Failure] = {}
        self._on_batch: Callable[[int], object] | None = None

    def written(self, writer: Writer) -> None:
        appended = [row for _, change in writer.changes if isinstance(change, Appended) for row in change.rows]
        self._added(writer.state.address, sum(row.message["role"] == "user" for row in appended))

    def erased(self, address: Address, *, moved: bool) -> None:
        if moved:
            self._added(address, self._settings.batch)

    def problems(self, address: Address) -> list[str]:
        failure = self._failures.get(Address(address.user))
        return [f"Learning facts is behind, and will be tried again. {failure.message}"] if failure else []

    def users_behind(self) -> list[Address]:
        self._store.users()  # A folder store loads its files.
        with self._store.database.reading() as db:
            return extraction.users_behind(db)

    def users_waiting(self) -> list[Address]:
        """Those of `users_behind` who wrote through this process."""
        return list(self._unread)

    def estimate(self, users: Sequence[Address]) -> tuple[int, int]:
        """The messages that `catch_up` would read, and its calls if none fails."""
        messages = calls = 0
        for user in users:
            with self._store.reading(user) as reader:
                spaces = list(extraction.unread_by_space(reader, END))
            for unread in spaces:
                messages += len(unread)
                calls += sum(1 for _ in batches(unread, self._settings.batch, self.model.input_tokens))
        return messages, calls

    def catch_up(self, users: Sequence[Address], advanced: Callable[[int], object] | None = None) -> list[Exception]:
        """Read all that these users have said. `advanced` is told of the messages of each batch, from other threads."""
        self._on_batch = advanced
        try:
            for user in users:
                self._submit(user, any_size=True)
            return self._workers.drain()
        finally:
            self._on_batch = None

    def flush(self) -> list[Exception]:
        try:
            return self.catch_up(self.users_behind())
        except StoreError as error:
            return [error]

    def forgotten(self, address: Address | None) -> None:
        """The failures' texts go, since they may quote messages."""
        for failure in list(self._failures.values()):
            failure.message = ""

    def close(self) -> None:
        self._workers.close()
        self.model.close()

    def _added(self, address: Address, messages: int) -> None:
        if address.user is None or not messages:
            return
        user = Address(address.user)
        counted = self._unread.get(user)
        self._unread[user] = unread = (counted or 0) + messages
        if counted is None or unread >= self._settings.batch:  # Without a count, an earlier run may have left some.
            self._submit(user, any_size=False)
        self._submit(user, any_size=True, delay=self._settings.wait)

    def _submit(self, user: Address, *, any_size: bool, delay: float = 0) -> None:
        self._workers.of(user).submit((user, any_size), partial(self._step, user, any_size), group=user, delay=delay)

    def _step(self, user: Address, any_size: bool) -> float | None:
        """Read one batch: only a full one, unless `any_size`."""
        with self._store.reading(user) as reader:
            state, waiting = reader.state, len(extraction.unread(reader, self._settings.batch))
        if not waiting:
            self._unread.pop(user, None)
            self._failures.pop(user, None)
            return None
        if not any_size and waiting < self._settings.batch:
            self._unread[user] = waiting
            return None
        lease = Lease(self._store.database, state, EXTRACTION)
        with self._workers.of(user).holding(lease) as mine:
            if not mine:
                return LEASE_RETRY_SECONDS
            self._read_batch(user, lease)
        return 0

    def _read_batch(self, user: Address, lease: Lease) -> None:
        failure = self._failures.get(user)
        most = failure.batch if failure else self._settings.batch
        with self._store.reading(user) as reader:  # Again, since another process may have had the lease.
            unread = next(extraction.unread_by_space(reader, most), [])
        ids = next(batches(unread, most, self.model.input_tokens), [])
        try:
            self._job.run(user, ids, lease, failed_before=bool(failure) and most == 1)
        except ModelError as error:
            self._failures[user] = _Failure(str(error), max(len(ids) // 2, 1))
            raise
        self._failures.pop(user, None)
        if advanced := self._on_batch:
            advanced(len(ids))
