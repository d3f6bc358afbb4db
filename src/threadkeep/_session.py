"""`Session`: one conversation."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, tzinfo
from typing import Any

from threadkeep._base import checks
from threadkeep._base.filters import checked_shared, checked_where
from threadkeep._base.json import json_copy, without_surrogates
from threadkeep._base.messages import Message
from threadkeep._base.secrets import redacted
from threadkeep._base.turn_record import record_of
from threadkeep._base.types import END, Address, Row, from_micros, now_micros, to_micros, utc_offset_of
from threadkeep._codecs.registry import CODECS
from threadkeep._context.options import PromptOptions
from threadkeep._context.providers import format_named, in_format, provider_named
from threadkeep._engine.core import Core
from threadkeep._engine.session_log import SessionLog
from threadkeep._recall.trace import Trace
from threadkeep._records import Context, Entry, SessionInfo
from threadkeep.errors import InputError

BUDGET = 8000
"""The default of the agent, the server and the commands. `Session.context` itself has none."""


class Session:
    """A cheap handle on the conversation (`user`, `id`). Get one from `Memory.session`."""

    def __init__(
        self,
        core: Core,
        address: Address,
        timezone: tzinfo | None = None,
        space: str | None = None,
        trace: Trace | None = None,
    ) -> None:
        self._timezone, self._trace = timezone or core.timezone, trace
        self._core, self._address = core, address
        self._log = SessionLog(core, address, space)

    @property
    def id(self) -> str:
        return self._address.session

    @property
    def user(self) -> str | None:
        return self._address.user

    def __repr__(self) -> str:
        return f"Session({self.id!r}, user={self.user!r})"

    def add(
        self,
        messages: Any,
        *,
        at: datetime | None = None,
        key: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        searchable: bool = True,
        pinned: bool = False,
        format: str = "chat",
        context: Context | None = None,
        usage: Any = None,
    ) -> list[int]:
        """Store one message or a list, all or nothing, and return their entry ids.

        Args:
            messages: Dicts in the `format`, or its SDK's objects.
            at: When they were said; by default now. The zone of an aware datetime is kept. A naive one is
                read in the memory's `timezone`, or else the machine's.
            key: Makes a retry safe: a second call with this key and these messages adds nothing,
                unless `rewind` has superseded them.
            metadata: Kept with each entry and never sent to a model.
            searchable: False keeps them out of search and recall, though not out of the window.
            pinned: Keep them in every prompt of this session. Pins share up to a third of the budget.
            format: `"chat"` for Chat Completions, `"anthropic"` or `"responses"`. The items of one step of
                the Responses API share an entry.
            context: The prompt that the reply among them answers. A record of it is kept with the reply.
            usage: The provider's, for that record.
        """
        micros = now_micros() if at is None else to_micros(checks.moment(at, "at", self._timezone))
        key = checks.optional_identifier(key, "key")
        extra = None if metadata is None else checks.metadata(metadata)
        rows = CODECS[format_named(format)].decode(messages, micros)
        for row in rows:
            row.metadata, row.key, row.searchable = extra, key, bool(searchable)
            row.utc_offset, row.pinned = utc_offset_of(at), bool(pinned)
        if context is not None or usage is not None:
            if not isinstance(context, Context):
                raise InputError(f"context is {checks.short_repr(context)}. Pass what Session.context returned.")
            for reply in [row for row in rows if row.message["role"] == "assistant"][:1]:
                reply.record = json_copy(record_of(context, usage), "context")
        return self._log.append(rows)

    def messages(self, last: int | None = None) -> list[Message]:
        """The stored messages, or the `last` few, oldest first and exactly as they were given."""
        limit = checks.optional_number(last, "last")
        return [row.stored for row in self._log.read(limit=limit)]

    def entries(
        self,
        *,
        after: int | None = None,
        before: int | None = None,
        limit: int | None = None,
        superseded: bool = False,
    ) -> list[Entry]:
        """A page of the log between two entry ids, oldest first.

        With `before` and no `after`, the page is the one that ends there. `superseded=True` also gives
        the entries that a `rewind` passed over.
        """
        rows = self._log.read(
            after=checks.optional_number(after, "after") or 0,
            before=END if before is None else checks.number(before, "before"),
            limit=checks.optional_number(limit, "limit"),
            newest=before is not None and after is None,
            superseded=superseded,
        )
        return [_entry(row) for row in rows]

    def context(
        self,
        question: str | None = None,
        *,
        budget: int | None = None,
        system: str | None = None,
        tools: Iterable[Any] | None = None,
        max_messages: int | None = None,
        recall: int | None = None,
        profile: int | None = None,
        now: datetime | None = None,
        provider: str | None = None,
        max_hits: int | None = None,
        session_only: bool = False,
        preview: bool = False,
        format: str = "chat",
        where: Mapping[str, Any] | None = None,
        shared: Sequence[str] | None = None,
    ) -> Context:
        """Build the best legal prompt that fits. Give `budget`, `max_messages` or both.

        Args:
            question: A user turn to show and not store.
            budget: The most tokens for the prompt and `tools`. Leave room for the reply yourself.
            system: Text that opens the system message. It is never clipped.
            tools: The tool schemas that will be sent, so that they are counted.
            max_messages: The most messages besides the system message.
            recall: The most tokens for recall; by default up to a third of the budget, and 2,000. More than that lets
                less likely messages in.
            profile: The most tokens for the standing picture of facts; by default a quarter of the budget, and at most
                2,000. With 0, only facts that bear on the request are sent.
            now: What "yesterday" is relative to, and in which time zone; by default the question's time.
            provider: Apply this provider's rules in place of the portable shape.
            max_hits: The most messages to recall.
            session_only: Recall from this session and not from the user's others.
            preview: Start no background work.
            format: That of `tools` and of the result's `request`: `"chat"`, `"anthropic"` or `"responses"`.
            where: Recall only messages whose metadata has these values. A list means any of them.
            shared: Other users, such as a team, whose facts and messages in no space are read too.

        Raises:
            BudgetError: Not even the smallest legal prompt fits.
        """
        if budget is None and max_messages is None:
            raise InputError("A prompt needs a limit. Pass budget=, max_messages= or both.")
        options = PromptOptions(
            budget=END if budget is None else checks.number(budget, "budget"),
            max_messages=END if max_messages is None else checks.number(max_messages, "max_messages", 1),
            system="" if system is None else without_surrogates(checks.text(system, "system")),
            tools=None if tools is None else checks.tools(tools),
            recall=checks.optional_number(recall, "recall"),
            profile=checks.optional_number(profile, "profile"),
            provider=in_format(provider_named(provider), format_named(format)),
            format=format_named(format),
            count=self._log.count,
            question=None if question is None else checks.text(question, "question"),
            now=None if now is None else checks.moment_as_given(now, "now"),
            timezone=self._timezone,
            session_only=bool(session_only),
            max_hits=END if max_hits is None else checks.number(max_hits, "max_hits"),
            preview=bool(preview),
            where=checked_where(where),
            shared=checked_shared(shared, self.user),
            trace=self._trace,
        )
        return self._log.context(options)

    def rewind(self, id: int) -> None:
        """Go back to just after entry `id`, or with 0 to the start. Later entries stay in the log, superseded."""
        entry = checks.number(id, "id")
        with self._log.editing() as editor:
            if entry and not editor.rows(after=entry - 1, before=entry + 1):
                raise InputError(f"Entry {entry} is not among this session's messages. Take an id from entries().")
            editor.rewind(entry)

    def pop(self) -> Message | None:
        """Remove the newest message and all that derives from it. Returns it, or None if there is none."""
        with self._log.editing() as editor:
            last = editor.last()
            if last is None:
                return None
            editor.remove([last.id])
        return last.stored

    def clear(self) -> None:
        """Remove every message and all that derives from them. The session stays if it has metadata or a space."""
        with self._log.editing() as editor:
            editor.clear()

    def info(self) -> SessionInfo | None:
        """The session's size, dates and metadata, or None if nothing is stored under it."""
        with self._log.reading() as reader:
            return reader.info()

    def set_metadata(self, metadata: Mapping[str, Any]) -> None:
        """Replace the session's metadata, such as its title."""
        checked = checks.metadata(metadata)
        self._log.set_metadata(redacted(checked) if self._log.redacts else checked)

    def assign(self, user: str) -> "Session":
        """Give this anonymous session to a user, as at login, and return the handle to go on with."""
        target = Address(checks.identifier(user, "user"), self.id)
        if self._core.is_temporary:
            raise InputError("A temporary chat is not kept. Add its messages() to another session.")
        if self.user is not None:
            raise InputError(
                f"The session belongs to {checks.short_repr(self.user)}. Only an anonymous one can be assigned."
            )
        self._log.assign(user)
        return Session(self._core, target, self._timezone, self._log.space)


def _entry(row: Row) -> Entry:
    return Entry(
        id=row.id,
        at=from_micros(row.at),
        message=row.stored,
        metadata=row.metadata or {},
        superseded=row.superseded,
        pinned=row.pinned,
        original=row.given if row.original is None else row.original,
        record=row.record,
    )
