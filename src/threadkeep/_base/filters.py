"""What narrows a search, a recall or an erasure: spaces, metadata, times and other users to read."""

import math
from collections.abc import Iterator, Mapping
from datetime import tzinfo
from typing import Any, NamedTuple

from threadkeep._base import checks
from threadkeep._base.types import to_micros
from threadkeep.errors import InputError

Label = tuple[str, bool, str | float]
"""A key of metadata and one of its values. The flag keeps `True` apart from 1."""

Where = tuple[frozenset[Label], ...]
"""An entry must have one label of each set."""

MOST_KEYS, MOST_VALUES, MOST_SHARED = 32, 1000, 16


class TimeFilter(NamedTuple):
    """In microseconds, from `after` to just before `before`. None is no limit."""

    after: int | None = None
    before: int | None = None

    def covers(self, at: int) -> bool:
        return (self.after is None or at >= self.after) and (self.before is None or at < self.before)


def is_visible(its_space: str | None, *, from_space: str | None) -> bool:
    """What a space may see: its own messages and facts, and those in no space. Outside spaces, only the latter."""
    return its_space is None or its_space == from_space


def is_selected(its_space: str | None, *, only: str | None) -> bool:
    """What `space=` selects in a listing, an export or an erasure: that space alone, or with None everything."""
    return only is None or its_space == only


def labels_of(metadata: Mapping[str, Any] | None) -> Iterator[Label]:
    """A list, such as of tags, gives a label for each item."""
    for key, value in (metadata or {}).items():
        yield from ((key, isinstance(each, bool), each) for each in _listed(value) if _is_scalar(each))


def matches(where: Where, metadata: Mapping[str, Any] | None) -> bool:
    labels = set(labels_of(metadata))
    return all(not labels.isdisjoint(wanted) for wanted in where)


def checked_where(where: object) -> Where:
    if where is None:
        return ()
    if not isinstance(where, Mapping) or len(where) > MOST_KEYS:
        raise InputError(
            f'where is {checks.short_repr(where)}. Pass a dict of up to {MOST_KEYS} keys: {{"app": "crm"}}.'
        )
    for key, value in where.items():
        if not isinstance(key, str) or len(_listed(value)) > MOST_VALUES or not all(map(_is_scalar, _listed(value))):
            raise InputError(
                f"where has {checks.short_repr(key)}: {checks.short_repr(value)}. Give each key a string, a number or "
                f"a boolean, or a list of up to {MOST_VALUES:,} of them, which means any of those."
            )
    return tuple(frozenset(labels_of({key: value})) for key, value in where.items())


def checked_period(after: object, before: object, zone: tzinfo | None) -> TimeFilter | None:
    first, end = (
        None if moment is None else to_micros(checks.moment(moment, name, zone))
        for moment, name in ((after, "after"), (before, "before"))
    )
    if first is not None and end is not None and first > end:
        raise InputError(f"after is {after}, which is later than before, {before}. Nothing could match, so swap them.")
    return None if first is None and end is None else TimeFilter(first, end)


def checked_shared(shared: object, user: str | None) -> tuple[str, ...]:
    """The other users, each once."""
    if shared is None:
        return ()
    if not isinstance(shared, list | tuple) or len(shared) > MOST_SHARED:
        raise InputError(f'shared is {checks.short_repr(shared)}. Pass a list of up to {MOST_SHARED} users: ["team"].')
    names = [checks.identifier(each, "A shared user") for each in shared]
    return tuple(dict.fromkeys(name for name in names if name != user))


def _listed(value: Any) -> list[Any] | tuple[Any, ...]:
    return value if isinstance(value, list | tuple) else [value]


def _is_scalar(value: object) -> bool:
    return isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value))
