"""What the REST routes answer."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from fastapi.responses import JSONResponse

from threadkeep._base.json import to_json
from threadkeep._recall.snippet import Snippet
from threadkeep._records import Entry, Fact, Hit, SessionInfo


class ExactJSON(JSONResponse):
    """Records as JSON, with stored text exactly as it is. Pydantic's encoder refuses lone surrogates."""

    def __init__(self, content: object) -> None:
        super().__init__(content, headers={"Cache-Control": "no-store"})

    def render(self, content: Any) -> bytes:
        return to_json(content)


@dataclass(frozen=True)
class Users:
    """A page of users in order of name. `total` counts every page."""

    users: list[str]
    total: int


@dataclass(frozen=True)
class Sessions:
    """A page of sessions, the most recent first. `total` counts every page."""

    sessions: list[SessionInfo]
    total: int


@dataclass(frozen=True)
class Entries:
    """A page of the log, oldest first. With `more`, another page follows in the direction of reading."""

    entries: list[Entry]
    more: bool


@dataclass(frozen=True)
class ReadableEntries(Entries):
    """For each entry, its message with inline reasoning apart and JSON's escapes spelled out, or null if the same."""

    readable: list[dict[str, Any] | None]


@dataclass(frozen=True)
class Added:
    """The entry id of each message."""

    ids: list[int]


@dataclass(frozen=True)
class Hits:
    """The best first."""

    hits: list[Hit]


@dataclass(frozen=True)
class HitsWithSnippets(Hits):
    """One snippet for each hit."""

    snippets: list[Snippet]


@dataclass(frozen=True)
class Facts:
    """The oldest first."""

    facts: list[Fact]


@dataclass(frozen=True)
class Erased:
    """How many messages and facts were erased."""

    erased: int


@dataclass(frozen=True)
class Flushed:
    """`done` is false if some work failed and is still due."""

    done: bool


@dataclass(frozen=True)
class Paused:
    paused: bool


@dataclass(frozen=True)
class Spaces:
    """In order of name."""

    spaces: list[str]


@dataclass(frozen=True)
class Token:
    """Send it in place of the server's token."""

    token: str
    expires_at: datetime


@dataclass(frozen=True)
class Reason:
    """A `budget_error` also has `needed`, the tokens of the smallest legal prompt."""

    message: str
    type: str


@dataclass(frozen=True)
class Refusal:
    """What went wrong, and the next step."""

    error: Reason
