"""An entry's notes, which are its rarely used fields: to and from JSON, and with new ids in a copy."""

import re
from array import array
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from threadkeep._base import checks
from threadkeep._base.messages import Message, call_parts
from threadkeep._base.turn_record import with_ids
from threadkeep._base.types import Row
from threadkeep.errors import InputError

MEMORY_TOOLS = ("search_memory", "read_memory", "remember", "forget_fact", "list_facts")
_QUOTED_ID = re.compile(r'\{"id":(\d{1,18}),"(?:date|text)":')


def called_tool(result: Message, earlier: Sequence[Row]) -> str:
    """The name of the tool that gave a result, if its call is among the `earlier` rows."""
    calls = (call for row in reversed(earlier) for call in row.message.get("tool_calls") or ())
    return next((call_parts(call)[0] for call in calls if call["id"] == result["tool_call_id"]), "")


def quoted_ids(result: str) -> tuple[int, ...]:
    """The ids of the entries and facts whose text a memory tool's result holds."""
    return tuple(dict.fromkeys(map(int, _QUOTED_ID.findall(result))))


def of(row: Row) -> dict[str, Any]:
    fields = {
        "copy_of": row.copy_of,
        "quotes": row.quotes,
        "dismissed": row.dismissed,
        "restored": row.restored,
        "record": row.record,
    }
    return {name: value for name, value in fields.items() if value}


def apply(row: Row, fields: dict[str, Any]) -> None:
    """Set the row's fields from what `of` gave. Raises `InputError`."""
    try:
        row.copy_of = checks.optional_number(fields.get("copy_of"), "copy_of")
        row.quotes = tuple(checks.number(source, "quotes") for source in fields.get("quotes", ()))
        row.dismissed, row.restored = (
            tuple((checks.number(start, name), checks.number(end, name)) for start, end in fields.get(name, ()))
            for name in ("dismissed", "restored")
        )
        row.record = dict(fields["record"]) if "record" in fields else None
    except (TypeError, ValueError) as error:
        raise InputError(f"its quotes, spans or record cannot be read ({error})") from error


class IdMap:
    """The new ids of entries that are copied in order, so that what they say of one another still holds."""

    def __init__(self) -> None:
        self._old, self._new = array("q"), array("q")

    def add(self, old: int, new: int) -> None:
        self._old.append(old)
        self._new.append(new)

    def copied(self, row: Row, new: int) -> Row:
        """The row under a new id. It no longer names an entry that was not copied."""
        follows = row.follows and self._at_or_before(row.follows)[1]
        quotes = tuple(filter(None, map(self._exactly, row.quotes)))
        self.add(row.id, new)
        record = row.record and with_ids(row.record, self._exactly)
        return replace(
            row, id=new, follows=follows, copy_of=self._exactly(row.copy_of or 0), quotes=quotes, record=record
        )

    def _exactly(self, old: int) -> int | None:
        found, new = self._at_or_before(old)
        return new if found and found == old else None

    def _at_or_before(self, old: int) -> tuple[int, int]:
        place = bisect_right(self._old, old)
        return (self._old[place - 1], self._new[place - 1]) if place else (0, 0)
