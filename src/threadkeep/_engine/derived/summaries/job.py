"""Running summaries, made behind the turns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import tzinfo
from functools import partial

from threadkeep._base.concurrency import ProcessLock
from threadkeep._base.tokens import Count, message_tokens
from threadkeep._base.types import END, Address, OwnerState, Row, Summary
from threadkeep._context.clip import clip_text
from threadkeep._context.options import PromptOptions
from threadkeep._context.window import Size
from threadkeep._engine.background import LEASE_RETRY_SECONDS, WorkerPool
from threadkeep._engine.derived.protocol import DerivedData
from threadkeep._engine.derived.summaries.request import in_chinese, summary_request
from threadkeep._engine.derived.summaries.transcript import next_batch, pieces, transcript
from threadkeep._models.overflow import PromptTooLongError
from threadkeep._models.summarizer import Summarizer
from threadkeep._models.text_model import TextModel
from threadkeep._stores.sql.jobs import Lease
from threadkeep._stores.sql.writer import Writer
from threadkeep._stores.store import Store
from threadkeep.errors import StoreError, ThreadkeepError

_PAGE = 1000
_LEAST_PIECE = 200  # In tokens of transcript.
_REPLY_MARGIN = 256  # In tokens, beyond twice the summary's cap.
_FLUSH_ROUNDS = 3  # A first summary takes room from the window, which can make another one due.
_SESSIONS_REMEMBERED = 1024


@dataclass(frozen=True)
class _Due:
    """A request to summarise the entries before an id. It lapses when the owner's epoch changes."""

    epoch: int
    before: int
    cap: int


class Summaries(DerivedData):
    """Folds the messages that leave each session's window into its summary, a batch at a time."""

    name = "summaries"

    def __init__(
        self, store: Store, settings: Summarizer, model: TextModel, count: Count, timezone: tzinfo | None
    ) -> None:
        self._settings, self._timezone = settings, timezone
        self._store, self.model, self._count = store, model, count
        self._input_tokens = model.input_tokens
        self._workers = WorkerPool("summary")
        self._lock = ProcessLock()
        self._due: dict[Address, _Due] = {}
        self._failures: dict[Address, str] = {}
        self._watched: dict[Address, Callable[[], bool]] = {}
        self._up_to_date: dict[bytes, set[Address]] = {}  # By owner: sessions with nothing due, and unchanged since.

    def configure(self, options: PromptOptions) -> PromptOptions:
        """`options` with the summariser's settings."""
        settings = self._settings
        keep = Size(*(END if most is None else most for most in (settings.keep_tokens, settings.keep_messages)))
        return replace(options, keep=keep, summary_tokens=settings.max_tokens)

    def request(self, state: OwnerState, before: int | None, cap: int) -> bool:
        """Have the session summarised up to the entry id `before`, if there is one. Returns whether there is."""
        if before is None:
            return False
        address = state.address
        with self._lock:
            self._due[address] = _Due(state.epoch, min(before, state.newest + 1), cap)
        self._workers.of(address).submit(address, partial(self._step, address))
        return True

    def watch(self, address: Address, request_next: Callable[[], bool]) -> None:
        """Have `flush` call `request_next`, which asks for a summary if one is due and says whether it did."""
        with self._lock:
            self._watched.pop(address, None)
            self._watched[address] = request_next
            self._mark_changed(address)
            if len(self._watched) > _SESSIONS_REMEMBERED:
                oldest = next(iter(self._watched))
                del self._watched[oldest]
                self._mark_changed(oldest)

    def written(self, writer: Writer) -> None:
        self._mark_changed(writer.state.address)

    def _mark_changed(self, address: Address) -> None:
        """Have the next `flush` look at the sessions of this owner again."""
        self._up_to_date.pop(address.owner_digest, None)

    def problems(self, address: Address) -> list[str]:
        failure = self._failures.get(address)
        return [f"The summary is behind, and will be tried again. {failure}"] if failure else []

    def flush(self) -> list[Exception]:
        """Finish every summary, with those that have come due since each session's last prompt."""
        with self._lock:
            # A change from now on discards the owner's set, and with it what this call adds.
            waiting = [
                (address, request_next, up_to_date)
                for address, request_next in self._watched.items()
                if address not in (up_to_date := self._up_to_date.setdefault(address.owner_digest, set()))
            ]
        unreadable: list[Exception] = []
        for _ in range(_FLUSH_ROUNDS):
            if failures := self._workers.drain():
                return failures
            looking, waiting = waiting, []
            for address, request_next, up_to_date in looking:
                try:
                    if request_next():
                        waiting.append((address, request_next, up_to_date))
                    else:
                        up_to_date.add(address)
                except StoreError as error:  # The other sessions must not go without.
                    unreadable.append(error)
            if not waiting:
                return unreadable
        return self._workers.drain() + unreadable

    def forgotten(self, address: Address | None) -> None:
        """The failures go, since an error's text may quote messages."""
        self._failures.clear()

    def close(self) -> None:
        self._workers.close()
        self.model.close()

    def _step(self, address: Address) -> float | None:
        due = self._due.get(address)
        try:
            again = self._advance(address, due) if due else None
        except ThreadkeepError as error:
            self._failures[address] = str(error)
            raise
        self._failures.pop(address, None)
        with self._lock:
            if again is None and self._due.get(address) is due:
                self._due.pop(address, None)
        return again

    def _advance(self, address: Address, due: _Due) -> float | None:
        """Fold one batch into the summary. Its text and its range are committed together, or not at all."""
        state, _, rows = self._unread(address, due, 1)
        if not rows:
            return None
        lease = Lease(self._store.database, state, state.session_pk)
        with self._workers.of(address).holding(lease) as mine:
            if not mine:
                return LEASE_RETRY_SECONDS
            # Read under the lease: erasing any of these rows from now on ends it.
            _, previous, rows = self._unread(address, due, _PAGE)
            if not rows:
                return None
            room = self._room("", due.cap, self._input_tokens) * 9 // 10  # The rest is for dates and speakers.
            batch = next_batch(rows, room, last=len(rows) < _PAGE)
            text = self._fold(previous, batch, due.cap)
            with self._store.writing(address) as writer:
                if lease.finish(writer.db):
                    writer.put_summary(Summary(batch[-1].id, text))
        return 0

    def _unread(self, address: Address, due: _Due, limit: int) -> tuple[OwnerState, str, list[Row]]:
        """The state, the summary so far, and the rows that come next. There are none if `due` has lapsed."""
        with self._store.reading(address) as reader:
            through, text = [Summary(0, ""), *reader.summaries()][-1]
            current = reader.state.epoch == due.epoch
            return reader.state, text, reader.rows(after=through, before=due.before, limit=limit) if current else []

    def _fold(self, previous: str, rows: Sequence[Row], cap: int) -> str:
        chinese, text = in_chinese(rows, previous), self._store.masked(transcript(rows, self._timezone))
        while True:
            limit = self._input_tokens
            summary, room = previous, self._room(previous, cap, limit)
            try:
                for piece in pieces(text, room, self._count):
                    request = summary_request(summary, piece, cap, chinese, self._settings.prompt)
                    summary = clip_text(self.model.complete(request, 2 * cap + _REPLY_MARGIN), cap, self._count)
                return summary
            except PromptTooLongError:
                if room == _LEAST_PIECE:
                    raise
                # For good: the model's context will not have grown by the next summary.
                lower = limit - room + min(room, self._count(piece)) // 2
                with self._lock:  # Other sessions may have overflowed at the same limit.
                    self._input_tokens = min(self._input_tokens, lower)

    def _room(self, previous: str, cap: int, limit: int) -> int:
        """The tokens of transcript that fit in a request, beside the instructions and any summary."""
        empty = summary_request("", "", cap, True, self._settings.prompt)
        taken = sum(message_tokens(message, self._count) for message in empty) + max(cap, self._count(previous))
        return max(limit - taken, _LEAST_PIECE)
