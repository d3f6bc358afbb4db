"""What the SQL store needs from a database engine."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from typing import Any, Literal, NamedTuple, Protocol

from threadkeep._base.types import now_micros

Counter = Literal["entries", "rows"]

_MOST_PARAMETERS = 2000


class Connection(ABC):
    """Runs SQL. Statements use `?` for their parameters. An engine provides `run`, and may override the rest."""

    is_server = False

    @abstractmethod
    def run(self, sql: str, parameters: Sequence[Any] = ()) -> list[Any]: ...

    def run_many(self, sql: str, parameters: Iterable[Sequence[Any]]) -> None:
        for each in parameters:
            self.run(sql, each)

    def next_ids(self, counter: Counter, amount: int) -> Sequence[int]:
        """Ascending numbers that the counter has never given out."""
        [(last,)] = self.run(
            "update tk_counters set value = value + ? where name = ? returning value", (amount, counter)
        )
        return range(last - amount + 1, last + 1)

    def now(self) -> int:
        """The time in microseconds, by the one clock that all users of the store share."""
        return now_micros()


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

    def scrub(self, *, defer: bool = False) -> None:
        """Remove what deleted rows left in the files. With `defer`, leave the part that makes others wait."""

    def deferred_scrub(self) -> DeferredScrub | None:
        """What any process has left for the next `scrub`, if anything."""

    def verify(self) -> list[str]:
        """The faults that the engine finds in its own files."""

    def close(self) -> None: ...


def chunks(ids: Sequence[int]) -> Iterable[Sequence[int]]:
    """Pieces small enough to be the parameters of one statement."""
    return (ids[start : start + _MOST_PARAMETERS] for start in range(0, len(ids), _MOST_PARAMETERS))


def run_for_ids(db: Connection, sql: str, owner: int | None, ids: Sequence[int]) -> list[Any]:
    """Run `sql` for any number of ids. It has a `?` for the owner, if there is one, and then `{}` for the ids."""
    found, first = [], () if owner is None else (owner,)
    for chunk in chunks(ids):
        found += db.run(sql.format(",".join("?" * len(chunk))), (*first, *chunk))
    return found
