"""What the SQL store needs from a database engine."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from typing import Any, Literal, NamedTuple, Protocol

from threadkeep._base.types import now_micros

Counter = Literal["entries", "rows"]

_MOST_PARAMETERS = 2000


class Connection(Protocol):
    """Runs SQL. Statements use `?` for their parameters."""

    def run(self, sql: str, parameters: Sequence[Any] = ()) -> list[Any]: ...

    def run_many(self, sql: str, parameters: Iterable[Sequence[Any]]) -> None: ...

    def next_ids(self, counter: Counter, amount: int) -> Sequence[int]:
        """Ascending numbers that the counter has never given out."""


class DeferredScrub(NamedTuple):
    """The file's `size` in bytes, and a number that grows whenever any process adds to the store."""

    size: int
    activity: int


class Database(Protocol):
    """An engine, such as SQLite. `reading` and `writing` turn its errors into `StoreError`."""

    def reading(self) -> AbstractContextManager[Connection]: ...

    def querying(self) -> AbstractContextManager[Connection]:
        """Like `reading`, but other threads may use the database between two queries, so the block may be slow."""

    def snapshot(self) -> AbstractContextManager[Connection]:
        """Reads the store as it is now, for as long as the block lasts, and keeps nobody waiting."""

    def writing(self, *locks: bytes) -> AbstractContextManager[Connection]:
        """A transaction. Two that name the same lock never overlap."""

    def save(self) -> None:
        """Make every commit so far survive a power cut."""

    def scrub(self) -> None:
        """Remove what deleted rows left in the files, as far as the engine allows."""

    def defer_scrub(self) -> None:
        """Do the part of `scrub` that keeps nobody waiting, and leave the rest to `finish_scrub`."""

    def deferred_scrub(self) -> DeferredScrub | None:
        """What `finish_scrub` has to do, if anything."""

    def finish_scrub(self) -> None:
        """Do what any process has deferred."""

    def verify(self) -> list[str]:
        """The faults that the engine finds in its own files."""

    def close(self) -> None: ...


def chunks(ids: Sequence[int]) -> Iterable[Sequence[int]]:
    """Pieces small enough to be the parameters of one statement."""
    return (ids[start : start + _MOST_PARAMETERS] for start in range(0, len(ids), _MOST_PARAMETERS))


def run_for_ids(db: Connection, sql: str, owner: int, ids: Sequence[int]) -> list[Any]:
    """Run `sql` for any number of ids. Its one `?` is for the owner, and a later `{}` is for the list of ids."""
    found = []
    for chunk in chunks(ids):
        placeholders = ",".join("?" * len(chunk))
        found += db.run(sql.format(placeholders), (owner, *chunk))
    return found


class ServerConnection(ABC):
    """The base of PostgreSQL connections, so that code can recognise one without importing the driver."""

    @abstractmethod
    def now(self) -> int:
        """The server's time, in microseconds."""


def clock(db: Connection) -> int:
    """The time in microseconds, by the one clock that all users of the store share."""
    return db.now() if isinstance(db, ServerConnection) else now_micros()
