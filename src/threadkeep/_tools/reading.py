"""The `read_memory` tool: a message or a tool's result a page at a time, or a list of the latest results."""

from collections.abc import Callable, Iterator, Sequence
from datetime import tzinfo
from itertools import islice
from typing import Any, NamedTuple

from threadkeep._base.checks import short_repr
from threadkeep._base.messages import speaker
from threadkeep._base.types import END, Row
from threadkeep._base.zones import said_at, shown
from threadkeep._engine.session_log import SessionLog
from threadkeep._recall.index.documents import recallable
from threadkeep._tools.results import MOST_LISTED, ResultLimit, cut_end, message_record, shared_by
from threadkeep.errors import InputError

_NEIGHBOURS = 2  # On each side of a message.
_ROWS_AT_ONCE = 50
_MOST_READS, _MOST_SESSIONS = 20, 5  # How far back a tool's result is looked for.
_BEFORE_A_MATCH, _LONGEST_IN_LIST = 40, 100  # In characters.
_COUNTING_MARGIN = 1.1  # The log counts a whole message, perhaps with another tokenizer.


class _Found(NamedTuple):
    """An entry, whose it is, and the messages to show around it."""

    row: Row
    user: str | None
    before: Sequence[Row] = ()
    after: Sequence[Row] = ()


class MessageReader:
    """Reads what `log`'s session or user may see, and the messages of the `shared` users."""

    def __init__(self, log: SessionLog, shared: Sequence[str], limit: ResultLimit, zone: Callable[[], tzinfo]) -> None:
        self._log, self._shared, self._limit, self._zone = log, shared, limit, zone

    def read(
        self, id: int | None = None, tool_call_id: str | None = None, offset: int = 0, find: str | None = None
    ) -> str:
        if id is not None:
            found = self._by_id(id, with_neighbours=not (offset or find))
        elif tool_call_id is not None:
            found = self._by_call_id(tool_call_id)
        else:
            return self._latest_results()
        return self._page(found, offset, find)

    def _by_id(self, id: int, *, with_neighbours: bool) -> _Found:
        is_paused = self._is_paused()
        for log in (self._log, *map(self._log.of_user, self._shared)):
            with log.reading() as reader:
                row = next(iter(reader.within_space(reader.by_id([id]).values())), None)
                if row is None:
                    continue
                is_own_result = _is_result(row) and row.session_pk == reader.state.session_pk
                is_in_sight = not is_paused or row.session_pk == reader.state.session_pk
                if not (is_in_sight and (recallable(row) or is_own_result)):
                    continue
                before, after = reader.neighbours(row, _ROWS_AT_ONCE) if with_neighbours else ([], [])
            before, after = list(filter(recallable, before)), list(filter(recallable, after))
            return _Found(row, log.address.user, before[-_NEIGHBOURS:], after[:_NEIGHBOURS])
        raise InputError(f"There is no message {id}. Take an id from search_memory.")

    def _by_call_id(self, call_id: str) -> _Found:
        for row in self._results():
            if row.message["tool_call_id"] == call_id:
                return _Found(row, self._log.address.user)
        # A provider may be sent other call ids than the stored ones, and some models are shown none.
        raise InputError(f"No result has that tool_call_id. Pass the id of one of: {self._latest_results()}")

    def _page(self, found: _Found, offset: int, find: str | None) -> str:
        log = self._log if found.user == self._log.address.user else self._log.of_user(found.user or "")
        texts = log.texts_for_tools([*found.before, found.row, *found.after], find or "")
        text = texts[found.row.id]
        if offset > len(text):
            raise InputError(f"offset is {offset}, but the message has {len(text)} characters. Pass a smaller one.")
        if find:
            if (match := text.find(find, offset)) < 0:
                raise InputError(f"{short_repr(find)} is not in the message from offset {offset}. Try a shorter text.")
            offset = max(offset, match - _BEFORE_A_MATCH)
        zone = self._zone()

        def page(size: int) -> dict[str, Any]:
            part = _record(found.row, text[offset : offset + size], zone)
            if offset + size < len(text):
                part |= {"next_offset": offset + size, "length": len(text)}
            messages = [
                *_openings(found.before, texts, size // 2, zone),
                part,
                *_openings(found.after, texts, size // 2, zone),
            ]
            return {"messages": messages} | shared_by(found.user, self._log.address.user)

        return self._limit.fitted(page)

    def _latest_results(self) -> str:
        rows, zone = list(islice(filter(self._is_listed, self._results()), MOST_LISTED)), self._zone()
        texts = self._log.texts_for_tools(rows)
        return self._limit.fitted(lambda size: {"messages": _openings(rows, texts, min(size, _LONGEST_IN_LIST), zone)})

    def _is_listed(self, result: Row) -> bool:
        """An unsearchable result is listed only in its own session, and only if it is too big to be a memory tool's."""
        is_another_tools = result.tokens > _COUNTING_MARGIN * self._limit.tokens
        return result.searchable or (bool(self._log.address.session) and is_another_tools)

    def _results(self) -> Iterator[Row]:
        """Tool results, newest first."""
        for session in self._sessions():
            before = END
            for _ in range(_MOST_READS):
                with self._log.sibling(session).reading() as reader:
                    rows = reader.rows(before=before, limit=_ROWS_AT_ONCE, newest=True)
                yield from filter(_is_result, reversed(rows))
                if len(rows) < _ROWS_AT_ONCE:
                    break
                before = rows[0].id

    def _sessions(self) -> list[str]:
        """The session that the tools are bound to, or without one the user's latest in their space."""
        if self._log.address.session:
            return [self._log.address.session]
        with self._log.reading() as reader:
            infos = [] if reader.state.is_paused else reader.sessions()
        return [info.id for info in infos if info.space == reader.state.space][:_MOST_SESSIONS]

    def _is_paused(self) -> bool:
        with self._log.reading() as reader:
            return reader.state.is_paused


def _is_result(row: Row) -> bool:
    return row.message.get("role") == "tool" and not row.superseded


def _record(row: Row, text: str, zone: tzinfo) -> dict[str, Any]:
    return message_record(row.id, shown(said_at(row), zone), speaker(row.message), text)


def _openings(rows: Sequence[Row], texts: dict[int, str], size: int, zone: tzinfo) -> list[dict[str, Any]]:
    return [_record(row, cut_end(texts[row.id], size), zone) for row in rows]
