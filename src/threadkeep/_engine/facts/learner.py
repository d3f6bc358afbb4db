"""When facts are learned: behind the writes, a batch at a time, so that one user's failures hold up no other."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import tzinfo
from functools import partial

from threadkeep._base.types import END, Address
from threadkeep._engine.background import LEASE_RETRY_SECONDS, WorkerPool
from threadkeep._engine.derived.sentences import SentenceIndex
from threadkeep._engine.facts.job import ExtractionJob
from threadkeep._engine.facts.sources import FactSources
from threadkeep._facts.request import batches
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
        self, store: Store, sentences: SentenceIndex, settings: Extractor, model: TextModel, timezone: tzinfo | None
    ) -> None:
        super().__init__(store)
        self._settings, self.model = settings, model
        self._job = ExtractionJob(store, sentences, model, timezone)
        self._workers = WorkerPool("extraction")
        self._unread: dict[Address, int] = {}  # About how many messages wait, for users who wrote lately.
        # By user and session, the message whose reply is still to come. It is held back, to be read with that reply.
        self._unanswered: dict[Address, dict[int, int]] = {}
        self._failures: dict[Address, _Failure] = {}
        self._on_batch: Callable[[int], object] | None = None

    def written(self, writer: Writer) -> None:
        appended = [row for _, change in writer.changes if isinstance(change, Appended) for row in change.rows]
        if (user := Address(writer.state.address.user)).user is None or not appended:
            return
        unanswered = self._unanswered.pop(user, {})
        for row in appended:
            if row.message["role"] == "user":
                unanswered[row.session_pk] = row.id
            elif row.message["role"] == "assistant" and not row.message.get("tool_calls"):
                unanswered.pop(row.session_pk, None)
        if unanswered:
            self._unanswered[user] = unanswered
        if (messages := sum(row.message["role"] == "user" for row in appended)) or user in self._unread:
            self._added(user, messages)

    def erased(self, address: Address, *, moved: bool) -> None:
        if moved and address.user is not None:
            self._added(Address(address.user), self._settings.batch)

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

    def estimate(self, users: Sequence[Address], *, afresh: bool = False) -> tuple[int, int]:
        """The messages that `catch_up` would read, and its calls if none fails."""
        messages = calls = 0
        for user in users:
            with self._store.reading(user) as reader:
                spaces = list(extraction.unread_by_space(reader, END, afresh=afresh))
            for unread in spaces:
                messages += len(unread)
                calls += sum(1 for _ in batches(unread, self._settings.batch, self.model.input_tokens))
        return messages, calls

    def start_again(self, users: Sequence[Address]) -> None:
        """Drop what was learned about these users, so that their messages are read afresh."""
        for user in users:
            with self._store.writing(user) as writer:
                extraction.start_again(writer)

    def catch_up(self, users: Sequence[Address], advanced: Callable[[int], object] | None = None) -> list[Exception]:
        """Read all that these users have said. `advanced` is told of the messages of each batch, from other threads."""
        self._on_batch = advanced
        try:
            for user in users:
                self._unanswered.pop(user, None)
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

    def _added(self, user: Address, messages: int) -> None:
        counted = self._unread.get(user)
        self._unread[user] = unread = (counted or 0) + messages
        if counted is None or unread >= self._settings.batch:  # Without a count, an earlier run may have left some.
            self._submit(user, any_size=False)
        self._submit(user, any_size=True, delay=self._settings.wait)

    def _submit(self, user: Address, *, any_size: bool, delay: float = 0) -> None:
        self._workers.of(user).submit((user, any_size), partial(self._step, user, any_size), group=user, delay=delay)

    def _step(self, user: Address, any_size: bool) -> float | None:
        """Read one batch: only a full one, unless `any_size`."""
        held = set(self._unanswered.get(user, {}).copy().values())
        with self._store.reading(user) as reader:
            state, unread = reader.state, extraction.unread(reader, self._settings.batch + len(held))
        if not unread:
            for by_user in (self._unread, self._unanswered, self._failures):
                by_user.pop(user, None)
            return None
        if sum(entry not in held for entry, _ in unread) < (1 if any_size else self._settings.batch):
            self._unread[user] = len(unread)
            if any_size:  # Replies get one more wait.
                self._unanswered.pop(user, None)
                self._submit(user, any_size=True, delay=self._settings.wait)
            return None
        lease = Lease(self._store.database, state, EXTRACTION)
        with self._workers.of(user).holding(lease) as mine:
            if not mine:
                return LEASE_RETRY_SECONDS
            self._read_batch(user, lease, held)
        return 0

    def _read_batch(self, user: Address, lease: Lease, held: set[int]) -> None:
        failure = self._failures.get(user)
        most = failure.batch if failure else self._settings.batch
        with self._store.reading(user) as reader:  # Again, since another process may have had the lease.
            spaces = extraction.unread_by_space(reader, most + len(held))
            unread = next(filter(None, ([each for each in some if each[0] not in held] for some in spaces)), [])
        ids = next(batches(unread, most, self.model.input_tokens), [])
        try:
            self._job.run(user, ids, lease, failed_before=bool(failure) and most == 1)
        except ModelError as error:
            self._failures[user] = _Failure(str(error), max(len(ids) // 2, 1))
            raise
        self._failures.pop(user, None)
        if advanced := self._on_batch:
            advanced(len(ids))
