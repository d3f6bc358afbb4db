"""One thread's use of a PostgreSQL connection: transactions, few round trips, and reconnecting."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import psycopg

from threadkeep._stores.postgres.connection import PgConnection, ServerConnection, Statement, can_defer
from threadkeep._stores.postgres.pool import Pool
from threadkeep._stores.postgres.setup import STORE_LOCK

_OWNER_BYTES = 32
_MAX_DEFERRED = 1000
_ATTEMPTS = 3
_SNAPSHOT: list[Statement] = [
    ("set transaction isolation level repeatable read, read only", ()),
    ("set local idle_in_transaction_session_timeout = 0", ()),  # Its reader may be writing to a slow disk.
]


class InDoubtError(Exception):
    """The connection ended between sending a commit and hearing the answer."""


class Pipeline(ServerConnection):
    """A `Connection` that borrows from the pool at its first statement, until `release`.

    In a transaction, changes are deferred and sent with the next query or the commit. A broken connection
    is replaced unless a transaction had begun on it, so no connection needs a check before its use.
    """

    def __init__(self, pool: Pool) -> None:
        self.depth = 0  # How many `reading` blocks are open in this thread.
        self.uptime = 0
        """The token of the connection that answered last."""
        self._pool = pool
        self._connection: PgConnection | None = None
        self._deferred: list[Statement] = []
        self._in_transaction = self._begun = False

    def run(self, sql: str, parameters: Sequence[Any] = ()) -> list[Any]:
        self._deferred.append((sql, parameters))
        if self._in_transaction and can_defer(sql) and len(self._deferred) < _MAX_DEFERRED:
            return []
        return self._send()

    @contextmanager
    def transaction(self, locks: Iterable[bytes] | None) -> Iterator[None]:
        """A transaction that holds `locks`, or with None a read-only snapshot. A nested one joins the outer one."""
        opening = _SNAPSHOT if locks is None else [_lock_statement(locks)]
        if self._in_transaction:
            self._deferred += opening
            yield
            return
        self._in_transaction, self._deferred = True, [("begin", ()), *opening]
        try:
            yield
            self._commit()
        except BaseException:
            if self._connection and not self._connection.closed:
                with suppress(psycopg.Error):  # Then the pool discards the connection.
                    self._connection.rollback()
            raise
        finally:
            self._in_transaction, self._begun, self._deferred = False, False, []

    def release(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            self._pool.put_back(connection)

    def _commit(self) -> None:
        if not self._begun:  # A connection that broke while idle must not put the commit in doubt.
            self._send()
        try:
            self.run("commit")
        except psycopg.Error as error:
            if self._connection and self._connection.broken:
                raise InDoubtError from error
            raise

    def _send(self) -> list[Any]:
        statements, self._deferred = self._deferred, []
        attempts = _ATTEMPTS
        while True:
            connection = self._connection = self._connection or self._pool.take()
            try:
                rows = connection.send(statements)
            except psycopg.Error:
                attempts -= 1
                if self._begun or not connection.broken or not attempts:
                    raise
                self.release()
            else:
                self._begun, self.uptime = self._in_transaction, connection.uptime
                return rows


def _lock_statement(locks: Iterable[bytes]) -> Statement:
    """Owners are locked in one order, so that no two writes deadlock. Any other name locks the whole store."""
    names = set(locks)
    if any(len(name) != _OWNER_BYTES for name in names):
        return f"select pg_advisory_xact_lock({STORE_LOCK})", ()
    keys = sorted(int.from_bytes(name[:8], "big", signed=True) for name in names)
    return f"select pg_advisory_xact_lock_shared({STORE_LOCK})" + ", pg_advisory_xact_lock(?)" * len(keys), keys
