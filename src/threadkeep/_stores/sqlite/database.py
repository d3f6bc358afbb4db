"""The `Database` for SQLite."""

import os
import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any, TypeVar

from threadkeep._base.concurrency import fork_safe_lock
from threadkeep._base.disk import sync_path
from threadkeep._stores.sql import residue, schema
from threadkeep._stores.sql.database import Connection, DeferredScrub
from threadkeep.errors import StoreError

R = TypeVar("R")

_APPLICATION_ID = int.from_bytes(b"thkp", "big")
_WAIT_SECONDS = 60
_POLL_SECONDS, _LONGEST_POLL = 0.0005, 0.02
_LOG_BYTES = 4 * 2**20  # A longer write-ahead log is copied into the file.
_EMPTY_LOG_BYTES = 3 * 4096  # Room for its header and the one page that restarts it.
_DIALECT = {
    "id": "integer",
    "bytes": "blob",
    "message_holds": "instr(message, ?) > 0",
    "entries_key": "primary key (id)",
    "entries_by_owner": "create index tk_entries_owner on tk_entries (owner)",
}
_REMEDIES = {
    sqlite3.SQLITE_NOTADB: "It is not a threadkeep store: choose another path.",
    sqlite3.SQLITE_READONLY: "It is read-only: check the permissions of the file and of its folder.",
    sqlite3.SQLITE_CANTOPEN: "Check the path, and the permissions of the file and of its folder.",
    sqlite3.SQLITE_FULL: "The disk is full: free some space and try again.",
    sqlite3.SQLITE_IOERR: "Check that the disk has free space and can be written.",
    sqlite3.SQLITE_BUSY: f"Another process has held it for {_WAIT_SECONDS} s: try again.",
    sqlite3.SQLITE_CORRUPT: "The file is damaged: restore a backup.",
}


class _Connection(Connection):
    """A `Connection` over the standard library's driver."""

    def __init__(self, target: str) -> None:
        self.raw = sqlite3.connect(target, timeout=0, isolation_level=None, check_same_thread=False, uri=True)

    def run(self, sql: str, parameters: Sequence[Any] = ()) -> list[Any]:
        """SQLite is told never to wait, so that `writing` can wait without keeping readers from the connection."""
        try:
            return self.raw.execute(sql, parameters).fetchall()
        except sqlite3.OperationalError as error:
            if _primary_code(error) != sqlite3.SQLITE_BUSY:
                raise
        return _when_free(lambda: self.raw.execute(sql, parameters).fetchall())

    def run_many(self, sql: str, parameters: Iterable[Sequence[Any]]) -> None:
        self.raw.executemany(sql, parameters)

    def close(self) -> None:
        self.raw.close()


class _Copy(_Connection):
    """A private copy of a read-only file, which can be migrated in its place. SQLite deletes it when it is closed."""

    def __init__(self, original: _Connection) -> None:
        super().__init__("")
        self.original, self.data_version = original, original.run("pragma data_version")
        original.raw.backup(self.raw)

    def close(self) -> None:
        super().close()
        self.original.close()


class _Borrowing(Connection):
    """A `Connection` that holds the real one for a statement at a time."""

    def __init__(self, database: "Sqlite") -> None:
        self._borrowed = database.reading

    def run(self, sql: str, parameters: Sequence[Any] = ()) -> list[Any]:
        with self._borrowed() as db:
            return db.run(sql, parameters)


class Sqlite:
    """A `Database` on one connection, which threads use one at a time. SQLite's own locks keep processes apart.

    Nothing waits while it has that connection. A vacuum, a checkpoint and a snapshot each open one of their own.
    """

    def __init__(self, path: Path | None, *, durable: bool = True, read_only: bool = False) -> None:
        self._path = path and Path(os.path.expanduser(path)).absolute()  # noqa: PTH111 (it does not raise)
        self._name = f"the store {str(path or ':memory:')!r}"
        self._durable, self._read_only = durable, read_only
        self._db: _Connection | None = None
        self._closed = False
        self._open_blocks = 0  # How deeply `reading` is nested, in the thread that has the lock.
        self._pid = os.getpid()  # Of the process that made the connection.
        self._lock = fork_safe_lock(self._disconnect_for_fork)
        self._scrubbing = fork_safe_lock()
        with self._lock:
            self._connection()
        self.is_read_only = read_only or not (self._path is None or os.access(self._path, os.W_OK))

    @contextmanager
    def reading(self) -> Iterator[_Connection]:
        with self._lock:
            db = self._connection()
            self._open_blocks += 1
            try:
                yield db
            except sqlite3.Error as error:
                raise self._explain(error) from error
            finally:
                self._open_blocks -= 1

    def querying(self) -> AbstractContextManager[Connection]:
        return nullcontext(_Borrowing(self))

    @contextmanager
    def writing(self, *locks: bytes) -> Iterator[Connection]:
        with self._transaction() as db:
            yield db
        if self._log_bytes() > _LOG_BYTES:
            with suppress(StoreError):  # The write is committed, and the next one tries again.
                self._checkpoint()

    @contextmanager
    def snapshot(self) -> Iterator[Connection]:
        with self._errors(), self.reading() as shared:
            db = self._connect()
            if self._path is None:
                shared.raw.backup(db.raw)
        with closing(db):
            try:
                db.run("begin")
                schema.stored_version(db)  # The first read fixes what the transaction sees.
                yield db
            except sqlite3.Error as error:
                raise self._explain(error) from error

    def save(self) -> None:
        if self._path and not self._durable:
            with self._errors():
                sync_path(Path(f"{self._path}-wal"))  # SQLite syncs the main file itself, at each checkpoint.

    def verify(self) -> list[str]:
        try:
            with self.reading() as db:
                faults = [fault for (fault,) in db.run("pragma integrity_check(10)") if fault != "ok"]
        except StoreError as error:
            return [str(error)]
        return [f"SQLite finds a fault in {self._name}: {fault}. Restore a backup." for fault in faults]

    def scrub(self, *, defer: bool = False) -> None:
        if defer:
            self._defer_scrub()
            return
        with self._scrubbing:
            with self.reading() as db:
                if (token := residue.latest(db)) is None:
                    return
            if self._path:
                # Zeroing deleted rows is not enough: moving a row between pages leaves a copy behind.
                with self._errors(), closing(self._connect()) as own:
                    own.run("vacuum")
        if not any(self._empty_log() for _ in _tries()):
            raise StoreError(
                f"The data is erased, but a long read kept a copy in the write-ahead log of {self._name}. "
                "Repeat the call once that reader is done."
            )
        with self.writing() as writer:
            residue.clear(writer, token)

    def _defer_scrub(self) -> None:
        with self.writing() as db:
            if (token := residue.latest(db)) is None:
                return
            residue.defer(db, token)
        self._empty_log()  # The rows themselves are zeroed already. If a reader is in the way, the log can wait.

    def deferred_scrub(self) -> DeferredScrub | None:
        if self._closed or self.is_read_only:
            return None
        with self.reading() as db:
            return residue.deferred(db)

    def replace_file(self) -> None:
        """Start again with an empty database, for a cache that is damaged."""
        with self._lock, self._errors():
            self.close()
            remove_files(self._path)
            self._closed = False
            self._connection()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._disconnect()

    @contextmanager
    def _transaction(self) -> Iterator[_Connection]:
        """Waits for SQLite's write lock with the connection free, so that this process can read meanwhile."""
        with self._errors():
            db, held = _when_free(self._begin)
        with held:
            try:
                yield db
                db.run("commit")
            except BaseException:
                db.raw.rollback()
                raise

    def _begin(self) -> tuple[_Connection, ExitStack]:
        with ExitStack() as held:
            db = held.enter_context(self.reading())
            try:
                db.raw.execute("begin immediate")
            except sqlite3.Error as error:
                failure = error
            except BaseException:
                db.raw.rollback()
                raise
            else:
                return db, held.pop_all()
        raise failure

    def _checkpoint(self) -> bool:
        """Copy the write-ahead log into the file, and say whether no reader kept part of it back.

        Before 3.51.3, SQLite can lose commits if a checkpoint overlaps another connection's write. So its automatic
        checkpoints are off, and this one runs while we hold the write lock.
        """
        with self._transaction(), closing(self._connect()) as own:
            [(is_busy, pages, copied)] = own.run("pragma wal_checkpoint(passive)")
        return not is_busy and pages == copied

    def _empty_log(self) -> bool:
        """False if a reader or another writer is in the way. The first write after a checkpoint restarts the log."""
        if self._log_bytes() > _EMPTY_LOG_BYTES and self._checkpoint():
            with self._errors(), self._scrubbing, closing(self._connect()) as own:
                own.run("pragma journal_size_limit = 0")
                own.run("pragma user_version = 0")
        return self._log_bytes() <= _EMPTY_LOG_BYTES

    def _log_bytes(self) -> int:
        try:
            return os.path.getsize(f"{self._path}-wal") if self._path else 0  # noqa: PTH202 (it follows every write)
        except OSError:
            return 0

    def _connection(self) -> _Connection:
        if self._closed:
            raise StoreError(f"Cannot use {self._name}: it is closed. Open a new Memory.")
        if type(self._db) is _Copy and not (self._open_blocks or self._inherited()) and self._is_outdated(self._db):
            self._disconnect()
        if self._db is None:
            with self._errors():
                self._db, self._pid = self._connect(), os.getpid()
        elif self._inherited():
            raise StoreError(
                f"Cannot use {self._name}: this process was forked from inside a call to it. Fork between calls."
            )
        return self._db

    def _is_outdated(self, copy: _Copy) -> bool:
        """Whether another connection has written to the file since it was copied."""
        with self._errors():
            return copy.original.run("pragma data_version") != copy.data_version

    def _inherited(self) -> bool:
        return self._path is not None and self._pid != os.getpid()

    def _disconnect(self) -> None:
        if self._db is not None and not self._inherited():
            self._db.close()
            self._db = None

    def _disconnect_for_fork(self) -> None:
        """Let no connection cross a fork. Each side connects again when it next needs to.

        A child does not inherit file locks, but SQLite would believe that it had, even on a new connection. Another
        process could then delete the write-ahead log while the child was writing to it.
        """
        if self._path and not self._open_blocks:
            self._disconnect()

    def _connect(self) -> _Connection:
        target = ":memory:"
        if self._path:
            if not self._read_only and not self._path.exists():
                self._path.parent.mkdir(parents=True, exist_ok=True)
                self._path.touch(mode=0o600)
            if self._path.is_file() and self._path.stat().st_size == 1:  # SQLite would take it for empty.
                error = sqlite3.DatabaseError("file is not a database")
                error.sqlite_errorcode = sqlite3.SQLITE_NOTADB
                raise error
            target = file_uri(self._path.as_uri()) + ("?mode=ro" if self._read_only else "")
        with ExitStack() as on_failure:
            db = on_failure.enter_context(closing(_Connection(target)))
            if not self._prepare(db):
                db = on_failure.enter_context(closing(_Copy(db)))
                self._migrate(db)
                db.run("pragma query_only = on")
            on_failure.pop_all()
        return db

    def _prepare(self, db: _Connection) -> bool:
        """Set the connection up, and migrate its file. False if that is due but the file is read-only."""
        version = self._version(db)
        db.run(f"pragma synchronous = {'full' if self._durable else 'normal'}")
        db.run("pragma fullfsync = on")  # For macOS, where a plain sync stops at the drive's cache.
        db.run("pragma secure_delete = on")
        db.run(f"pragma journal_size_limit = {_LOG_BYTES}")
        db.run("pragma wal_autocheckpoint = 0")
        try:
            if version < len(schema.MIGRATIONS):
                self._migrate(db)
        except sqlite3.OperationalError as error:
            if version == 0 or _primary_code(error) != sqlite3.SQLITE_READONLY:
                raise
            return False
        return True

    def _migrate(self, db: _Connection) -> None:
        db.run("pragma journal_mode = wal")
        with db.raw:  # It commits, or rolls back.
            db.run("begin immediate")
            version = self._version(db)  # Another process may have come first.
            if version == 0:
                db.run(f"pragma application_id = {_APPLICATION_ID}")
                db.run("create table tk_counters (name text primary key, value integer not null) without rowid")
                db.run("insert into tk_counters (name, value) values ('entries', 0), ('rows', 0)")
            schema.migrate(db, version, _DIALECT)
            if version == 1:  # It kept no record of what `pop` and `clear` left behind.
                residue.note(db)

    def _version(self, db: _Connection) -> int:
        [(application, tables)] = db.run("select *, (select count(*) from sqlite_master) from pragma_application_id")
        if application == tables == 0:
            return 0
        if application != _APPLICATION_ID:
            raise StoreError(f"Cannot use {self._name}: it is another program's database. Choose another path.")
        version = schema.stored_version(db)
        schema.refuse_newer(version, f"The store {str(self._path)!r}")
        return version

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError, ValueError) as error:
            raise self._explain(error) from error

    def _explain(self, error: Exception) -> StoreError:
        code = _primary_code(error, default=sqlite3.SQLITE_CANTOPEN)
        return StoreError(f"Cannot use {self._name}: {error}. {_REMEDIES.get(code, '')}".rstrip())


def file_uri(uri: str) -> str:
    """A `file:` URI as SQLite takes it. It refuses a host, so the server of a UNC path goes into the path."""
    return uri if uri.startswith("file:///") else "file:////" + uri.removeprefix("file://")


def is_damage(error: StoreError) -> bool:
    """Whether the error was caused by a file that is corrupt or is not a database."""
    return _primary_code(error.__cause__) in (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT)


def _primary_code(error: BaseException | None, default: int = sqlite3.SQLITE_OK) -> int:
    """SQLite's result code for an error, without the bits of its extended code."""
    return getattr(error, "sqlite_errorcode", default) & 0xFF


def remove_files(path: Path | None) -> None:
    for suffix in ("", "-wal", "-shm") if path else ():
        Path(f"{path}{suffix}").unlink(missing_ok=True)


def _tries() -> Iterator[None]:
    """Yields at once, and then after growing pauses until the time to wait is over."""
    deadline, pause = time.monotonic() + _WAIT_SECONDS, _POLL_SECONDS
    yield
    while time.monotonic() < deadline:
        time.sleep(pause)
        pause = min(2 * pause, _LONGEST_POLL)
        yield


def _when_free(call: Callable[[], R]) -> R:
    """Make the call again for as long as another connection has the lock that it needs."""
    for _ in _tries():
        try:
            return call()
        except sqlite3.OperationalError as error:
            if _primary_code(error) != sqlite3.SQLITE_BUSY:
                raise
            busy = error
    raise busy
