"""One process's connections to a PostgreSQL server, and reading its address without ever showing the password."""

import re
import time
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import TransactionStatus
from psycopg_pool import ConnectionPool, PoolTimeout

from threadkeep._stores.postgres.connection import Direct, PgConnection
from threadkeep._stores.postgres.setup import prepare
from threadkeep.errors import InputError

RECONNECT_SECONDS = 10.0
"""How long a call waits for a server that is down."""

BUSY_SECONDS = 60.0
"""How long a call waits for a connection while all are in use."""

_ASK_AGAIN_SECONDS = 0.5
_POOL_SIZE = 10
_DEFAULTS = {
    "connect_timeout": 10,
    "fallback_application_name": "threadkeep",
    # A server that vanishes without closing its connections is noticed within a minute.
    "keepalives_idle": 30,
    "keepalives_interval": 10,
    "keepalives_count": 3,
    "tcp_user_timeout": 60_000,
}
_MALFORMED = (
    "The PostgreSQL address cannot be read. Write postgresql://USER:PASSWORD@HOST:PORT/DATABASE?OPTION=VALUE, "
    "with libpq's options, and percent-encode any @, /, % or space in a value."
)


@dataclass(frozen=True)
class Target:
    """A parsed address. `name` is safe to show in errors; `options` is for libpq and may hold the password."""

    name: str
    pool_size: int
    options: dict[str, Any] = field(repr=False)


def parse(url: str) -> Target:
    size = _POOL_SIZE
    if found := re.search(r"(?<=[?&])pool_size=([^&@]*)(&|$)", url):
        if not re.fullmatch(r"[1-9][0-9]{0,2}", found[1]):
            raise InputError(f"pool_size is {found[1]!r}. Pass a whole number from 1 to 999.")
        size, url = int(found[1]), url[: found.start()] + url[found.end() :]
    try:
        options = conninfo_to_dict(url)
    except (psycopg.Error, UnicodeError):
        raise InputError(_MALFORMED) from None  # The driver's message quotes the address.
    host, port, database = (str(options.get(part, "")) for part in ("host", "port", "dbname"))
    # An @ or a / that is not encoded puts the rest of the password into one of these.
    if "@" in host + database or not re.fullmatch(r"[0-9,]*", port) or "\0" in url:
        raise InputError(_MALFORMED)
    place = f"{host}{port and ':'}{port}/{database}"
    return Target(f"the PostgreSQL store {place!r}", size, _DEFAULTS | options | {"client_encoding": "utf8"})


class Pool:
    """psycopg's pool, with each connection prepared for the store, and a real error when the server is down."""

    def __init__(self, target: Target, durable: bool) -> None:
        self._options: dict[str, Any] = target.options | {"autocommit": True, "prepare_threshold": 1}
        self._configure = partial(_configure, target.name, durable)
        self._pool = ConnectionPool(
            connection_class=PgConnection,
            kwargs=self._options,
            configure=self._configure,
            min_size=1,
            max_size=target.pool_size,
            name="threadkeep",
            num_workers=1,
            # The pool's own retries grow further and further apart, so it would be late to see the server
            # return. Instead, a waiting call makes it try again.
            reconnect_timeout=0,
            open=False,
        )

    def probe(self) -> None:
        """Raise whatever keeps a connection from being made. The pool itself only ever times out."""
        with closing(PgConnection.connect(**self._options)) as connection:
            self._configure(connection)

    def take(self) -> PgConnection:
        start, probed = time.monotonic(), False
        if self._pool.closed:
            self._pool.open()  # It raises once `close` has been called.
        while True:
            try:
                return self._pool.getconn(_ASK_AGAIN_SECONDS)
            except PoolTimeout:
                waited = time.monotonic() - start
                if waited > BUSY_SECONDS:
                    raise
            if waited > RECONNECT_SECONDS and not probed:
                self.probe()
                probed = True

    def put_back(self, connection: PgConnection) -> None:
        if connection.broken:  # What ended this one has most likely ended the idle ones too.
            self._pool.drain()
        elif connection.pgconn.transaction_status != TransactionStatus.IDLE or connection.pgconn.pipeline_status:
            connection.close()
        self._pool.putconn(connection)

    def close(self) -> None:
        self._pool.close()


def _configure(name: str, durable: bool, connection: PgConnection) -> None:
    try:
        connection.adapt()
        db = Direct(connection)
        connection.uptime = prepare(db, name)
        if not durable:
            db.run("set synchronous_commit = off")
    except BaseException:
        connection.close()
        raise
