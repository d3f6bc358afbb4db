"""A conversation read from another program's file, and what the readers of such files share."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from threadkeep._base import checks
from threadkeep._base.messages import Message, check_message
from threadkeep._base.types import Row, to_micros
from threadkeep.errors import InputError

OTHER_BRANCHES = "Messages on a branch that an edit or a regeneration replaced."

_NUMBER = re.compile(r"\d{9,}(\.\d+)?")
_YEAR_5000 = 10**11  # In seconds. A larger number counts milliseconds.


@dataclass
class Conversation:
    """A conversation as a file gives it.

    With `stable_id`, `name` identifies it in every export, even if its active branch has changed. Otherwise `name`
    is only a preferred session id, since two files may both have a conversation "1".

    `known_by` has, for each row, the message that identifies it. `optional` has the positions of rows that only some
    exports of this conversation give.
    """

    name: str | None = None
    stable_id: bool = False
    user: str | None = None
    space: str | None = None
    is_agents_log: bool = False  # A hook may have recorded some of its turns.
    started: int | None = None
    metadata: dict[str, Any] = field(default_factory=dict)
    rows: list[Row] = field(default_factory=list)
    known_by: list[Message] = field(default_factory=list)
    optional: set[int] = field(default_factory=set)
    left_out: Counter[str] = field(default_factory=Counter)

    def add(
        self,
        message: Message,
        at: int | None,
        *,
        known_by: Message | None = None,
        optional: bool = False,
        **details: Any,
    ) -> None:
        """Append a message. One with no time takes that of the one before it, or zero if none is known."""
        at = at or (self.rows[-1].at if self.rows else self.started) or 0
        row = Row(check_message(message, "message"), at, **details)
        if optional:
            self.optional.add(len(self.rows))
        self.known_by.append(row.stored if known_by in (None, message) else check_message(known_by, "message"))
        self.rows.append(row)


def label(holder: Mapping[str, Any], *keys: str) -> str | None:
    """The first of these fields that holds an id."""
    found = (holder.get(key) for key in keys)
    return next((str(value) for value in found if type(value) in (str, int) and value != ""), None)


def ordinal(holder: Mapping[str, Any], key: str) -> str | None:
    """An id that may be a number, which another program may have saved again as 2.0."""
    value = holder.get(key)
    return str(int(value)) if isinstance(value, float) and value.is_integer() else label(holder, key)


def time_in(holder: Mapping[str, Any], *keys: str) -> int | None:
    """The first of these fields that is set, as ISO 8601 or as seconds or milliseconds since 1970."""
    key = next((key for key in keys if holder.get(key)), None)
    if key is None:
        return None
    value = holder[key]
    try:
        if isinstance(value, str) and not _NUMBER.fullmatch(value.strip()):
            moment = datetime.fromisoformat(value.strip())
        else:
            moment = datetime.fromtimestamp(float(value) / (1000 if float(value) > _YEAR_5000 else 1), UTC)
        return to_micros(checks.moment(moment, key))
    except (TypeError, ValueError, OverflowError, OSError) as error:
        raise InputError(f"{key} is {checks.short_repr(value)}. Write a time as 2025-03-04T12:00:00Z.") from error


def branch(parents: Mapping[str, str | None], leaf: str) -> list[str]:
    """The ids from the root of a tree of messages down to `leaf`."""
    path: dict[str, None] = {}
    id: str | None = leaf
    while id is not None and id in parents:
        if id in path:
            raise InputError(f"The message {checks.short_repr(id)} is its own ancestor. Export the file again.")
        path[id] = None
        id = parents[id]
    return list(reversed(path))


def active_branch(
    parents: Mapping[str, str | None], times: Mapping[str, int | None], left_out: Counter[str], leaf: str | None = None
) -> list[str]:
    """The ids of the branch that ends at `leaf`, or else was written to last. With no parents there is one branch."""
    if not any(parents.values()):
        return list(parents)
    if leaf is None or leaf not in parents:
        inner = set(parents.values())
        leaves = [id for id in reversed(list(parents)) if id not in inner] or list(parents)
        # A message that has just been written may have no date yet.
        leaf = max(leaves, key=lambda id: times[id] or math.inf)
    path = branch(parents, leaf)
    left_out[OTHER_BRANCHES] += len(parents) - len(path)
    return path


@contextmanager
def within(place: str) -> Iterator[None]:
    """Put `place` in front of the message of any `InputError`."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from error
