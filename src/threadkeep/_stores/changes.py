"""The changes that add to a store. A writer records them, and `lines.py` gives them a form in files."""

from typing import Any, NamedTuple

from threadkeep._base.facts import Remembered
from threadkeep._base.types import END, Row, Summary


class Appended(NamedTuple):
    """Entries were added to a session."""

    rows: list[Row]


class Described(NamedTuple):
    """A session's metadata was set. If that created the session, it was at `at` and in `space`."""

    metadata: dict[str, Any]
    at: int
    space: str | None = None


class Rewound(NamedTuple):
    """A session's entries after the id `to`, and before the id `before`, were superseded."""

    to: int
    before: int = END


class Extracted(NamedTuple):
    """The extractor has read a session up to the entry id `through`."""

    through: int


class BlobsPut(NamedTuple):
    """Opaque values, such as an adapter's state, were stored with a session."""

    kind: str
    blobs: dict[str, bytes]


class Paused(NamedTuple):
    """The owner's memory was paused, or resumed."""

    is_paused: bool


Change = Paused | Appended | Described | Rewound | Summary | Remembered | Extracted | BlobsPut
