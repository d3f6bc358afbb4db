"""The `Database` for PostgreSQL."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from threadkeep._base.checks import needs
from threadkeep._base.concurrency import fork_safe_lock
from threadkeep._stores.sql.database import Connection
from threadkeep._stores.sql.schema import OWNER_TABLES
from threadkeep.errors import StoreError

with needs("postgres"):
    import psycopg
    from psycopg_pool import PoolClosed, PoolTimeout

    from threadkeep._stores.postgres.pipeline import InDoubtError, Pipeline
    from threadkeep._stores.postgres.pool import Pool, parse

_UNREACHABLE = "Check that the server is running, and the address, user and password. Then try again."
_REMEDIES = {
    "25006": "It is read-only: connect to the primary, as a role that may write.",
    "3F000": "Create the schema that search_path names.",
    "40P01": "Nothing was changed: try again.",
    "42501": "Grant the role the privileges that docs/stores.md lists.",
    "53100": "The server's disk is full: free some space and try again.",
    "55P03": "Another transaction has held the lock too long, and nothing was changed: try again.",
    "57014": "Nothing was changed: try again, or raise statement_timeout.",
}
_FAULTS = """select format('The index %s is not valid. Run REINDEX on it.', indexrelid::regclass)
        from pg_index join pg_class on oid = indrelid
        where not indisvalid and starts_with(relname, 'tk_') and pg_table_is_visible(oid)
    union all select format('The server has met %s damaged pages. Restore a backup.', checksum_failures)
        from pg_stat_database where datname = current_database() and checksum_failures > 0"""

_inherited: list[Pool] = []  # Closing a parent's pool, even by collecting it, would disturb the parent.


class Postgres:
    """A pool of connections, of which a thread uses one at a time, however its calls nest."""

    _saving: threading.Lock
    _unsaved: set[int]  # The server's uptime token at each commit that may not be on disk yet.

    def __init__(self, url: str, *, durable: bool = True) -> None:
        self._target, self._durable = parse(url), durable
        self._lock = fork_safe_lock()
        self._closed = False
        self._start()
        try:
            self._pool.probe()
        except psycopg.Error as error:
            raise self._explain(error) from error

    @contextmanager
    def reading(self) -> Iterator[Pipeline]:
        pipeline = self._pipeline()
        pipeline.depth += 1
        try:
            yield pipeline
        except psycopg.Error as error:
            raise self._explain(error) from error
        finally:
            pipeline.depth -= 1
            if not pipeline.depth:
                pipeline.release()

    querying = reading  # Each thread has a connection of its own.

    @contextmanager
    def writing(self, *locks: bytes) -> Iterator[Connection]:
        with self._transaction(*locks) as pipeline:
            yield pipeline
        if not self._durable:
            with self._lock:
                self._unsaved.add(pipeline.uptime)

    @contextmanager
    def snapshot(self) -> Iterator[Connection]:
        self._pipeline()  # It refuses a closed store, and after a fork makes the pool anew.
        own = Pipeline(self._pool)
        try:
            with own.transaction(None):
                yield own
        except psycopg.Error as error:
            raise self._explain(error) from error
        finally:
            own.release()

    def save(self) -> None:
        """Raises, once, if the server has crashed with commits of this process unsaved."""
        if self._durable or self._closed:
            return
        self._pipeline()  # After a fork, this makes the lock anew.
        with self._saving:
            with self._lock:
                unsaved, self._unsaved = self._unsaved, set()
            if not unsaved:
                return
            try:
                with self._transaction() as pipeline:
                    # A synchronous commit flushes all earlier commits too, but only if it wrote something.
                    pipeline.run("set local synchronous_commit = on")
                    pipeline.run("update tk_settings set value = value where name = 'version'")
            except BaseException:
                with self._lock:
                    self._unsaved |= unsaved
                raise
        if unsaved != {pipeline.uptime}:
            raise StoreError(
                f"The server of {self._target.name} crashed, and writes since the last save may be lost. "
                "Add them again, with key= if they had one."
            )

    def scrub(self, *, defer: bool = False) -> None:
        """Free deleted rows for reuse. Nobody waits for it, and a table that is being vacuumed is skipped."""
        self.save()
        with self.reading() as db:
            db.run(f"vacuum (skip_locked, truncate false, index_cleanup true) {', '.join(OWNER_TABLES)}")

    def deferred_scrub(self) -> None:
        """Nothing is ever deferred."""

    def verify(self) -> list[str]:
        """The faults that the server has already recorded. No table is scanned."""
        with self.reading() as db:
            return [fault for (fault,) in db.run(_FAULTS)]

    def close(self) -> None:
        self._closed = True
        if self._pid == os.getpid():
            self._pool.close()
        else:
            _inherited.append(self._pool)

    def _start(self) -> None:
        self._pool = Pool(self._target, self._durable)
        self._local = threading.local()
        self._saving, self._unsaved = threading.Lock(), set()
        self._pid = os.getpid()

    def _pipeline(self) -> Pipeline:
        if self._closed:
            raise self._explain(PoolClosed())
        if self._pid != os.getpid():
            with self._lock:
                if self._pid != os.getpid():
                    _inherited.append(self._pool)
                    self._start()
        pipeline: Pipeline | None = getattr(self._local, "pipeline", None)
        if pipeline is None:
            pipeline = self._local.pipeline = Pipeline(self._pool)
        return pipeline

    @contextmanager
    def _transaction(self, *locks: bytes) -> Iterator[Pipeline]:
        try:
            with self.reading() as pipeline, pipeline.transaction(locks):
                yield pipeline
        except InDoubtError as error:
            raise StoreError(
                f"The connection to {self._target.name} broke during a commit, so the write may or may not be "
                "stored. Retry it: with key=, add() stores it only once."
            ) from error.__cause__

    def _explain(self, error: psycopg.Error) -> StoreError:
        name = self._target.name
        if isinstance(error, PoolClosed):
            return StoreError(f"Cannot use {name}: it is closed. Open a new Memory.")
        if isinstance(error, PoolTimeout):
            size = self._target.pool_size
            return StoreError(f"Cannot use {name}: all {size} connections stayed busy. Raise pool_size in its address.")
        # The details of a server's error may quote a row.
        reason = (error.diag.message_primary or str(error)).partition("\n")[0].rstrip(".")
        usual = _UNREACHABLE if isinstance(error, psycopg.OperationalError) else ""
        return StoreError(f"Cannot use {name}: {reason}. {_REMEDIES.get(error.sqlstate or '', usual)}".rstrip())
