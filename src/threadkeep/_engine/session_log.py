"""`SessionLog`: how `Session`, the proxy, the adapters, the agent and the tools read and write a session's log."""

import warnings
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import pairwise, takewhile
from typing import Any, TypeVar

from threadkeep._base.checks import short_repr
from threadkeep._base.concurrency import run_in_thread
from threadkeep._base.filters import is_visible
from threadkeep._base.messages import Message, searchable_text
from threadkeep._base.tokens import Count, log_tokens
from threadkeep._base.types import END, Address, Anchor, OwnerState, Row, now_micros
from threadkeep._codecs.protocol import SourcedMessage, SourcedPrompt, with_sources
from threadkeep._codecs.registry import CODECS
from threadkeep._context.options import PromptOptions
from threadkeep._context.report import BuiltPrompt
from threadkeep._engine.core import Core
from threadkeep._engine.erase import Erasure, forget
from threadkeep._engine.hide import hide_open_turn
from threadkeep._records import Context
from threadkeep._stores.notes import IdMap
from threadkeep._stores.sql import tombstones
from threadkeep._stores.sql.erasure import Eraser
from threadkeep._stores.sql.reader import Reader
from threadkeep._stores.sql.writer import Writer
from threadkeep.errors import InputError

R = TypeVar("R")

_MOST_THOUGHTS = 4  # Entries of reasoning alone, before one step.


def count_tokens(rows: Sequence[Row]) -> None:
    """Give each row its size in tokens, unless it has one."""
    for row in rows:
        row.tokens = row.tokens or log_tokens(row.message)


class LogReader:
    """The reads that a session offers, on one connection. A damaged row comes with an empty message."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self.rows, self.all_rows, self.by_id, self.blobs = reader.rows, reader.all_rows, reader.by_id, reader.blobs
        self.info, self.sessions = reader.info, reader.sessions
        self.facts, self.stored_facts = reader.facts, reader.stored_facts
        self.session_sizes, self.session_names, self.spaces = reader.session_sizes, reader.session_names, reader.spaces

    @property
    def state(self) -> OwnerState:
        return self._reader.state

    def last(self, before: int = END) -> Row | None:
        """The newest live entry, or the newest one before an id."""
        return next(iter(self.rows(before=before, limit=1, newest=True)), None)

    def within_space(self, rows: Iterable[Row]) -> list[Row]:
        """Those of the owner's rows that are in this session's space, or in none."""
        rows = list(rows)
        places = self._reader.session_places(list({row.session_pk for row in rows}))
        visible = {session for session, (_, space) in places.items() if is_visible(space, from_space=self.state.space)}
        return [row for row in rows if row.session_pk in visible]

    def erased_among(self, history: Sequence[Message], places: Collection[int]) -> set[int]:
        return tombstones.erased_among(self._reader, history, places)

    def with_aliases(self, aliases: Sequence[str]) -> list[Row]:
        return self.within_space(self._reader.with_aliases(aliases))

    def neighbours(self, row: Row, limit: int) -> tuple[list[Row], list[Row]]:
        """Up to `limit` live entries before `row` and after it, in whichever of the owner's sessions holds it."""
        reader = Reader(self._reader.db, self.state._replace(session_pk=row.session_pk))
        return reader.rows(before=row.id, limit=limit, newest=True), reader.rows(after=row.id, limit=limit)


class LogWriter(LogReader):
    """A transaction that adds to a session. It holds the owner's lock."""

    def __init__(self, core: Core, writer: Writer) -> None:
        super().__init__(writer)
        self._core, self._writer = core, writer
        self.put_blobs, self.mark_resent = writer.put_blobs, writer.mark_resent

    def append(self, rows: Sequence[Row]) -> None:
        """Add valid rows, and fill in their ids and sizes."""
        if rows:
            count_tokens(rows)
            self._core.records.attach(self.state.address, rows)
            for row in rows:
                row.searchable &= not self.state.is_paused
            has_forgotten = self._core.memory_tool_steps.mark(self._writer, rows)
            self._writer.append(rows)
            if has_forgotten:
                hide_open_turn(self._core, self._writer)


class LogEditor(LogWriter):
    """A transaction that can also supersede and remove entries, with all that derives from them."""

    def __init__(self, core: Core, writer: Writer, eraser: Eraser) -> None:
        super().__init__(core, writer)
        self.rewind, self.remove = eraser.rewind, eraser.entries
        self.clear, self.clear_blobs = eraser.messages, eraser.blobs


@dataclass
class Turn:
    """Where one caller's turn stands, while other threads and processes may be adding to the same session."""

    anchor: Anchor | None = None

    def extend(self, reader: Reader, rows: Sequence[Row]) -> None:
        """Take in rows that this caller has just stored. What others stored since its last ones is left out."""
        last, gaps, _ = self.anchor or Anchor(rows[0].id)
        if rows[0].id > last + 1 and reader.rows(after=last, before=rows[0].id, limit=1):
            gaps += ((last, rows[0].id),)
        self.anchor = Anchor(rows[-1].id, gaps)


@dataclass(frozen=True)
class SessionLog:
    """A cheap handle on one session's log. Handles on the same session of one `Memory` are equal.

    Each method is one transaction. For several steps in one, use `reading`, `writing` or `editing`.
    With a `space`, its first write puts the session there, and any call on a session that is elsewhere raises.
    """

    core: Core
    address: Address
    space: str | None = field(default=None, compare=False)
    turn: Turn | None = field(default=None, compare=False)

    @property
    def count(self) -> Count:
        """The tokenizer for prompts."""
        return self.core.count

    @property
    def redacts(self) -> bool:
        return self.core.store.secrets == "redact"

    def blanked(self, text: str) -> str:
        return self.core.store.blanked(text)

    def as_stored(self, rows: Sequence[Row]) -> Sequence[Row]:
        """Make the rows what the log would have for them, so that they can be compared with it."""
        if self.redacts:
            for row in rows:
                row.redact()
        return rows

    def for_turn(self) -> "SessionLog":
        """A handle whose prompts end with what it has stored itself, whatever others store meanwhile."""
        return replace(self, turn=Turn())

    def bind(self, anchor: Anchor | None) -> None:
        """Have this turn's prompts end at `anchor`."""
        if self.turn:
            self.turn.anchor = anchor

    def sibling(self, session: str) -> "SessionLog":
        """The log of another session of the same user."""
        return SessionLog(self.core, Address(self.address.user, session), self.space)

    def of_user(self, user: str) -> "SessionLog":
        """A handle on a whole user, such as a shared one, outside any space."""
        return SessionLog(self.core, Address(user))

    async def in_order(self, call: Callable[[], R]) -> R:
        """Await `call` in a thread, after the calls on this session that were made before it."""
        return await run_in_thread(call, self)

    @contextmanager
    def reading(self) -> Iterator[LogReader]:
        with self.core.store.reading(self.address) as reader:
            reader.state = reader.state.in_space(self.space)
            yield LogReader(reader)

    @contextmanager
    def writing(self, pending: Sequence[Row] = ()) -> Iterator[LogWriter]:
        """`pending` are rows that may be appended. Their tokens are counted before the lock is taken."""
        count_tokens(pending)
        with self._writer() as writer:
            yield LogWriter(self.core, writer)

    @contextmanager
    def editing(self) -> Iterator[LogEditor]:
        """It costs more than `writing`, because the store is saved and the vector index is updated afterwards."""
        with self.core.erasing(self.address) as (writer, eraser):
            writer.state = writer.state.in_space(self.space)
            yield LogEditor(self.core, writer, eraser)

    def read(
        self,
        *,
        after: int = 0,
        before: int = END,
        limit: int | None = None,
        newest: bool = True,
        superseded: bool = False,
    ) -> list[Row]:
        """The newest `limit` rows between two ids, or else the first; either way oldest first.

        A damaged row is left out with a warning, and does not use up the limit.
        """
        found: list[Row] = []
        wanted = END if limit is None else limit
        with self.reading() as reader:
            while wanted:
                rows = reader.rows(after=after, before=before, limit=wanted, newest=newest, superseded=superseded)
                if not rows:
                    break
                readable = [row for row in rows if row.message]
                if damaged := [row.id for row in rows if not row.message]:
                    note = f"Entries {damaged} of session {self.address.session!r} are damaged and were left out."
                    warnings.warn(f"{note} Restore a backup.", RuntimeWarning, stacklevel=3)
                if newest:
                    found, before = readable + found, rows[0].id
                else:
                    found, after = found + readable, rows[-1].id
                wanted = len(damaged) if len(rows) == wanted else 0
        return found

    def append(self, rows: Sequence[Row]) -> list[int]:
        """Add valid rows that share one `key` or have none, and return their ids.

        Under a used key, only what a rewind has superseded is added again.
        """
        if not rows:
            return []
        count_tokens(self.as_stored(rows))
        key = rows[0].key
        with self._writer() as writer:
            earlier = [] if key is None else writer.with_key(key)
            live = [row for row in earlier if not row.superseded]
            missing = rows[len(live) :]
            if live and not _is_same_batch(rows, live, earlier):
                raise InputError(
                    f"The key {short_repr(key)} was used for other messages in this session. Use a new key."
                )
            LogWriter(self.core, writer).append(missing)
            if self.turn and missing:
                self.turn.extend(writer, missing)
        return [row.id for row in (*live, *missing)]

    def texts_for_tools(self, rows: Sequence[Row], request: str = "") -> dict[int, str]:
        """What a model may be given of the owner's rows, by id."""
        with self.reading() as reader:
            state = reader.state
        return self.core.recaller.texts_for_tools(state, rows, request)

    def prompt(self, options: PromptOptions) -> BuiltPrompt:
        with self.core.telemetry.operation("build_context") as operation:
            built = self.core.prompts.build(self.address, self._bound(options))
            operation.built(built.context)
        if options.is_recorded:
            self.core.records.expect_reply(self.address, built.context)
        return built

    def _bound(self, options: PromptOptions) -> PromptOptions:
        return replace(options, space=self.space, anchor=self.turn.anchor if self.turn else options.anchor)

    def context(self, options: PromptOptions) -> Context:
        """The prompt, with its `request` in the options' format."""
        if options.format == "chat":
            return self.prompt(options).context
        prompt = self.sourced_prompt(options)
        return replace(prompt.context, request=CODECS[options.format].encode(prompt, options.count))

    def sourced_prompt(self, options: PromptOptions) -> SourcedPrompt:
        """The prompt with the entries behind it, for a codec. It is built again if some are erased meanwhile."""
        while True:
            built = self.prompt(options)
            with self.reading() as reader:
                window = reader.by_id(built.context.window)
                if all(entry in window for entry in built.context.window):
                    window |= options.anchor.shown if options.anchor else {}
                    prompt = with_sources(built, window, native=options.format != "chat")
                    messages = _with_thoughts(prompt.messages, window, reader)
                    return SourcedPrompt(prompt.context, messages, options.tools, options.question is not None)

    def set_metadata(self, metadata: dict[str, Any]) -> None:
        with self._writer() as writer:
            writer.describe(metadata, now_micros())

    def assign(self, user: str) -> None:
        """Move this anonymous session to `user`. Raises `InputError` if the user has one of the same id."""
        session = self.address.session
        with self.core.erasing(Address(user, session), self.address) as (writer, eraser):
            id_is_taken = bool(writer.state.session_pk)
            writer.move_to(self.address, self.space)
            if not writer.state.session_pk:
                return
            if id_is_taken:
                raise InputError(
                    f"{short_repr(user)} already has a session {short_repr(session)}. Give sessions unique ids."
                )
            eraser.move_session_to(user)

    def copy_to(self, session: str, blob_kind: str) -> bool:
        """Copy the entries and one kind of blob to a new session of the same user. False if that one exists."""
        target = Address(self.address.user, session)
        with self.core.writing(target, self.address) as writer:
            if writer.state.session_pk:
                return False
            writer.move_to(self.address, self.space)
            rows, ids = [row for row in writer.all_rows() if row.message], IdMap()
            rows = list(map(ids.copied, rows, writer.db.next_ids("entries", len(rows)))) if rows else []
            blobs = dict(writer.blobs(blob_kind))
            writer.move_to(target, writer.state.space)
            LogWriter(self.core, writer).append(rows)
            writer.put_blobs(blob_kind, blobs)
        return True

    def forget(self) -> None:
        """Erase the session for good."""
        forget(self.core, self.address, Erasure(space=self.space))

    def save(self) -> None:
        """Put the store's writes on disk. Unlike `Memory.flush`, it waits for no background work."""
        self.core.store.save()

    @contextmanager
    def _writer(self) -> Iterator[Writer]:
        with self.core.writing(self.address) as writer:
            writer.state = writer.state.in_space(self.space)
            yield writer


def _is_same_batch(rows: Sequence[Row], live: list[Row], earlier: list[Row]) -> bool:
    """Whether `rows` are the batch that a key was used for. `earlier` are its entries, and `live` the live ones."""
    wanted = [row.stored for row in rows]
    if len(live) >= len(rows):
        return [row.stored for row in live] == wanted
    # From its first live entry on, the log has the whole batch, and then the end of it for each time that a rewind
    # cut that off and it was added again. Within one batch, no live entry follows a superseded one.
    since = [row for row in earlier if row.id >= live[0].id]
    batch = since[: len(rows)]
    spans_two = any(one.superseded and not following.superseded for one, following in pairwise(batch))
    return not spans_two and [row.stored for row in batch] == wanted and since[-1].stored == wanted[-1]


def _with_thoughts(messages: list[SourcedMessage], window: dict[int, Row], reader: LogReader) -> list[SourcedMessage]:
    """A step's items may have been added one at a time, which leaves its reasoning in entries of its own."""
    positions = {row.position for row in window.values()}

    def thoughts(sent: SourcedMessage) -> list[Row]:
        first = sent.sources[0] if sent.sources and sent.message["role"] == "assistant" else None
        if first is None or first.format is None or first.position - 1 in positions:
            return []
        earlier = reader.rows(before=first.id, limit=_MOST_THOUGHTS, newest=True)
        return list(takewhile(_says_nothing, reversed(earlier)))[::-1]

    return [sent._replace(thoughts=thoughts(sent)) for sent in messages]


def _says_nothing(row: Row) -> bool:
    return row.message.get("role") == "assistant" and not searchable_text(row.message)
