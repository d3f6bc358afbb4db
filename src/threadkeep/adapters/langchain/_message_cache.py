"""A session's entries as LangChain messages, kept in memory so that a turn converts only what is new."""

import json
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from operator import attrgetter
from typing import Any

from langchain_core.messages import BaseMessage
from pydantic import BaseModel

from threadkeep._base.identity import fingerprint
from threadkeep._base.json import clone
from threadkeep._base.lazy import cached_property
from threadkeep._base.secrets import redacted
from threadkeep._base.types import Row, digest, now_micros
from threadkeep._codecs.langchain import FORMAT
from threadkeep._engine.session_log import LogReader
from threadkeep.adapters.langchain._convert import from_row, to_row
from threadkeep.errors import InputError

# All that makes two messages equal.
_PARTS: tuple[Callable[[Any], object], ...] = (type, attrgetter("__dict__"), attrgetter("__pydantic_extra__"))
_set_fields, _set_extra, _set_given, _set_private = (
    vars(BaseModel)[slot].__set__
    for slot in ("__dict__", "__pydantic_extra__", "__pydantic_fields_set__", "__pydantic_private__")
)


class CachedMessage:
    """An entry and its LangChain message. The message is shared, so give out only a `copy`."""

    def __init__(self, row: Row) -> None:
        self.row, self.message = row, from_row(row)
        self._containers = [key for key, value in self.message.__dict__.items() if type(value) in (dict, list)]

    @cached_property
    def name(self) -> str:
        """Made of the content alone, so it is the same in any store that the entry is imported into."""
        row = self.row
        return digest(json.dumps(row.original if row.format == FORMAT else row.stored, sort_keys=True))[:12].hex()

    @cached_property
    def fingerprint(self) -> bytes:
        return fingerprint(self.row.message)

    def copy(self) -> BaseMessage:
        """The message, sharing no value that can be changed. Pydantic's own copy would be most of a turn's time."""
        mine = self.message
        fields, extra = mine.__dict__.copy(), mine.__pydantic_extra__
        for key in self._containers:
            fields[key] = clone(value) if (value := fields[key]) else value.copy()
        copy = object.__new__(type(mine))
        _set_fields(copy, fields)
        _set_extra(copy, clone(extra) if extra else {})
        _set_given(copy, mine.__pydantic_fields_set__)
        _set_private(copy, None)
        return copy

    def equals(self, item: Any) -> bool:
        """Whether `item` is this message, whatever its id, or the very dict that was stored."""
        mine = self.message
        if type(item) is not type(mine):
            return type(item) is dict and _equal(item, self.row.stored)
        fields = item.__dict__ if item.id == mine.id else item.__dict__ | {"id": mine.id}
        return _equal((fields, item.__pydantic_extra__), (mine.__dict__, mine.__pydantic_extra__))


class MessageCache:
    """Every entry of a session, superseded ones too."""

    redacts = is_temporary = False  # As the session's log is.

    def __init__(self) -> None:
        self._clear((0, 0))

    def _clear(self, version: tuple[int, int]) -> None:
        self._version, self._last, self.bytes = version, 0, 1000
        self.by_entry: dict[int, CachedMessage] = {}
        self.by_name: dict[str, CachedMessage] = {}
        self.by_text: dict[str, CachedMessage] = {}  # The newest with each text.
        self._live_by_id: dict[str, CachedMessage] = {}
        self._alike: dict[tuple[str | None, str], list[CachedMessage]] = {}
        self.links: dict[bytes, tuple[bytes, list[bytes]]] = {}  # The checkpointer's lists.
        self.names = [b""]  # The checkpointer's name for each opening of `_run`, as far as it has needed them.
        self._run: list[CachedMessage] = []
        # Lists beside `_run`, which a step can slice without visiting each entry.
        self._rows: list[Row] = []
        self._fingerprints: list[bytes] = []
        self._parts: list[list[object]] = [[] for _ in _PARTS]

    def catch_up(self, reader: LogReader) -> None:
        state = reader.state
        if self._version != (state.epoch, state.session_pk):
            self._clear((state.epoch, state.session_pk))
        if state.newest <= self._last:
            return
        for row in reader.all_rows(self._last):
            self._last = row.id
            if row.message:
                self._add(CachedMessage(row))

    def _add(self, cached: CachedMessage) -> None:
        first = self.by_entry[cached.row.id] = self.by_name.setdefault(cached.name, cached)
        self.bytes += 4000 + 3 * cached.row.size
        message, text = _id_and_text(cached.message)
        self.by_text[text] = first
        if message and not cached.row.superseded:
            self._live_by_id[message] = cached
        if first is cached:
            self._alike.setdefault((message, text), []).append(cached)

    def find(self, item: Any) -> CachedMessage | None:
        """An entry that `equals` the item."""
        message, text = _id_and_text(item)
        for cached in self._alike.get((message, text)) or self._alike.get((None, text)) or ():
            if cached.equals(item):
                return cached
        newest = self.by_text.get(text)
        return newest if newest and newest.equals(item) else None

    def as_stored(self, item: Any) -> Any:
        """A message or a dict as the log would have it, so that the two can be compared."""
        if not self.redacts or self.find(item):
            return item
        return item.model_copy(update=redacted(item.__dict__)) if isinstance(item, BaseMessage) else redacted(item)

    def opening(self, items: Sequence[Any]) -> list[CachedMessage]:
        """The entries with which `items` begins, ids and all. What the last call matched is compared in bulk."""
        same = min(len(items), len(self._run))
        for part, mine in zip(_PARTS, self._parts, strict=True):
            if not _equal(theirs := list(map(part, items[:same])), mine[:same]):
                same = next(n for n in range(same) if not _equal(theirs[n], mine[n]))
        if same < len(items):
            del self._run[same:], self._rows[same:], self._fingerprints[same:], self.names[same + 1 :]
            self._parts = [mine[:same] for mine in self._parts]
        for item in items[same:]:
            cached = self.find(item)
            if not cached or type(item) is dict or cached.message.id != item.id:
                break
            self._run.append(cached)
            self._rows.append(cached.row)
            self._fingerprints.append(cached.fingerprint)
            for part, mine in zip(_PARTS, self._parts, strict=True):
                mine.append(part(cached.message))
        return self._run[: len(items)]

    def history(self, items: Sequence[Any], *, strict: bool) -> tuple[list[Row], list[bytes]]:
        """The rows that stand for a graph's messages, and their fingerprints.

        An item that is no message is left out, or with `strict` raises `InputError`.
        """
        items = list(map(self.as_stored, items)) if self.redacts else items
        same, at = len(self.opening(items)), now_micros()
        rows, fingerprints = self._rows[:same], self._fingerprints[:same]
        for item in items[same:]:
            cached = self.find(item)
            if cached and (type(item) is dict or cached.message.id in (item.id, None)):
                rows.append(cached.row)
                fingerprints.append(cached.fingerprint)
                continue
            with nullcontext() if strict else suppress(InputError):
                rows.append(_new_row(item, at))
                fingerprints.append(fingerprint(rows[-1].message))
        return rows, fingerprints

    def rewritten(self, items: Sequence[Any], rows: Sequence[Row]) -> dict[int, Row]:
        """The rows of the replies and results that are stored with their ids and other words, by those entries' ids."""
        versions = {}
        for item, row in zip(items, rows, strict=True):
            stored = (
                None if row.id or row.message["role"] == "user" else self._live_by_id.get(_id_and_text(item)[0] or "")
            )
            is_same_message = stored is not None and stored.row.message["role"] == row.message["role"]
            if stored and is_same_message and stored.fingerprint != fingerprint(row.message):
                versions[stored.row.id] = row
        return versions


def _new_row(item: Any, at: int) -> Row:
    """A plain Chat dict needs no original beside it."""
    row = to_row(item, at)
    plain = type(item) is dict and item.keys() == {"role", "content"} and item["role"] in ("user", "assistant")
    return Row(row.stored, at) if plain and row.stored == item else row


def _equal(theirs: object, mine: object) -> bool:
    try:
        return theirs == mine
    except (ValueError, TypeError, RuntimeError):  # An array, a data frame or a tensor, as a tool's artifact.
        return False


def _id_and_text(item: Any) -> tuple[str | None, str]:
    """Of a message or a dict. Content that is no string is given as its `repr`."""
    fields = item if type(item) is dict else getattr(item, "__dict__", {})
    message, content = fields.get("id"), fields.get("content")
    return message if type(message) is str else None, content if type(content) is str else repr(content)
