"""What sets a database server apart from a file: many machines use it, and their clocks differ."""

from abc import ABC, abstractmethod

from threadkeep._stores.database import Connection
from threadkeep._stores.writer import now


class ServerConnection(ABC):
    """A connection to PostgreSQL, as code that must not import its driver can recognise one."""

    @abstractmethod
    def now(self) -> int:
        """The server's time, in microseconds."""


def clock(db: Connection) -> int:
    """The time in microseconds, by the one clock that all users of the store share."""
    return db.now() if isinstance(db, ServerConnection) else now()
