"""The `jsonl:` store. Its files are the truth; a SQLite cache beside them answers the queries."""

import os
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from threadkeep._base.concurrency import fork_safe_lock, precede_other_fork_handlers
from threadkeep._base.types import Address
from threadkeep._stores import replay
from threadkeep._stores.folder import mirror
from threadkeep._stores.folder.files import Folder, file_name
from threadkeep._stores.folder.index_notes import IndexNotes
from threadkeep._stores.folder.journal import Position, has_earlier_format
from threadkeep._stores.folder.mirror import Mirror
from threadkeep._stores.lines import encode_batch, encode_line, header_line, to_lines
from threadkeep._stores.sql import vectors
from threadkeep._stores.sql.database import Connection
from threadkeep._stores.sql.reader import Reader
from threadkeep._stores.sql.rows import read_state
from threadkeep._stores.sql.schema import put_setting
from threadkeep._stores.sql.writer import Writer
from threadkeep._stores.sqlite.database import Sqlite, is_damage, remove_files
from threadkeep._stores.store import Store
from threadkeep.errors import StoreError

_WAIT_SECONDS = 60

precede_other_fork_handlers()  # Those of `filelock`, which is called with our own lock held.


class FolderStore(Store):
    """A write reaches the file before the cache commits, so after any crash the cache is at worst behind."""

    def __init__(self, root: Path, *, durable: bool) -> None:
        self.root: Path = Path(os.path.expanduser(root)).absolute()  # noqa: PTH111 (it does not raise)
        self._lock: tuple[int, FileLock] | None = None
        self._writing = fork_safe_lock()
        self._notes = IndexNotes(self.root / "indexes")
        with self._errors():
            self._folder = Folder(self.root, durable=durable)
            self._folder.manifest()  # Refuses a newer format.
            with self._file_lock():
                try:
                    self._open_cache()
                except StoreError as error:
                    if not is_damage(error):
                        raise
                    remove_files(self.root / "cache.db")
                    self._open_cache()
        self._catch_up_all()  # One owner's damaged file must not lock the others out. Reading that owner reports it.

    @contextmanager
    def reading(self, address: Address) -> Iterator[Reader]:
        if address == Address(None):  # A listing of every anonymous session.
            self._require_all("anonymous/")
        with self._errors():
            with self.database.reading() as db:
                if Mirror(db, self._folder).is_current(name := file_name(address)):
                    yield Reader(db, read_state(db, address))
                    return
            self._catch_up(name)
            with super().reading(address) as reader:
                yield reader

    @contextmanager
    def writing(self, address: Address, *others: Address) -> Iterator[Writer]:
        owners = [Address(each.user) if each.user is not None else each for each in (address, *others)]
        with self._exclusive():
            with self.database.writing() as db:
                cache, manifest = Mirror(db, self._folder), self._folder.manifest()
                for name in map(file_name, owners):
                    if not cache.is_current(name):
                        cache.load(name)
                cache.raise_counter(manifest["last_id"])
                writer = Writer(db, read_state(db, address))
                yield writer
                last = cache.raise_counter(0)
                if last > manifest["last_id"] or writer.erased:
                    self._folder.put_manifest(manifest | {"last_id": last}, sync=writer.erased)
                self._notes.note_models(db)
                if writer.erased:
                    for owner in owners:
                        self._notes.note_erasures(db, read_state(db, owner))
                cached = cache.file_state(file_name(address)) if writer.changes else None
                if cached and not writer.erased and self._has_current_header(address):
                    self._append(cache, owners[0], cached.position, encode_batch(writer.changes))
                elif writer.erased or writer.changes:
                    self._rewrite(db, owners)
            if writer.erased:
                self._folder.clean_up()

    def owners(self) -> list[Address]:
        self._require_all("")
        return super().owners()

    def users(self) -> list[str]:
        self._require_all("users/")
        return super().users()

    def verify(self) -> tuple[list[str], list[str]]:
        """Reads every file again, to catch a change that left its size and date alone."""
        repaired = []
        if super().verify()[0]:
            with self._errors(), self._writing, self._file_lock():
                self._cache.replace_file()
                self._prepare_cache()
            repaired.append("The cache was damaged, and was made again from the files.")
        with self._exclusive(), self.database.writing() as db:
            db.run("update tk_files set signature = ''")
        return [str(error) for error in self._catch_up_all()], repaired

    def restore(self, address: Address) -> bool:
        with self._exclusive(), self.database.writing() as db:
            cache = Mirror(db, self._folder)
            cache.drop(file_name(address))
            cache.load(file_name(address))
        return True

    def save(self) -> None:
        with self._errors(), self._writing:
            self._folder.save()
            self._tidy_notes()

    def scrub(self, *, defer: bool = False) -> None:
        with self._exclusive():
            self._folder.clean_up()
        super().scrub(defer=defer)

    def close(self) -> None:
        with suppress(StoreError, OSError):  # It is closed already, or the notes can wait for the next time.
            self._tidy_notes()
        super().close()

    def _tidy_notes(self) -> None:
        with self.database.reading() as db:
            if not vectors.external_models(db):
                return
        with self.database.writing() as db:
            self._notes.tidy(db)

    def _has_current_header(self, address: Address) -> bool:
        """A file of an earlier format is rewritten, not appended to, so that an earlier threadkeep refuses it."""
        with closing(self._folder.read(file_name(address), 0)) as data:
            return not has_earlier_format(data)

    def _append(self, cache: Mirror, owner: Address, end: Position, batch: list[bytes]) -> None:
        name, data = file_name(owner), b"".join(batch)
        try:
            self._folder.append(name, data)
            cache.record(owner, end.after(data, len(batch)))
        except BaseException:
            with suppress(OSError):  # Then the next reader removes the torn end.
                self._folder.truncate(name, end.size)
            raise

    def _rewrite(self, db: Connection, owners: Sequence[Address]) -> None:
        readers = {file_name(owner): Reader(db, read_state(db, owner)) for owner in owners}
        contents = {name: _contents(reader) if reader.state.owner_pk else None for name, reader in readers.items()}
        written = self._folder.rewrite(contents)
        for owner in owners:
            db.run("delete from tk_files where name = ?", (name := file_name(owner),))
            if name in written:
                Mirror(db, self._folder).record(owner, Position(*written[name]))

    def _catch_up(self, name: str) -> None:
        with self._exclusive(), self.database.writing() as db:
            if not (cache := Mirror(db, self._folder)).is_current(name):
                cache.load(name)

    def _catch_up_all(self, prefix: str = "") -> list[StoreError]:
        with self._errors(), self.database.reading() as db:
            stale = [name for name in Mirror(db, self._folder).stale() if name.startswith(prefix)]
        failures = []
        for name in stale:
            try:
                self._catch_up(name)
            except StoreError as error:
                failures.append(error)
        return failures

    def _require_all(self, prefix: str) -> None:
        if failures := self._catch_up_all(prefix):
            raise failures[0]

    @contextmanager
    def _exclusive(self) -> Iterator[None]:
        """Keeps out other threads that write, and then other processes."""
        with self._errors(), self._writing, self._file_lock():
            if names := self._folder.resume_rewrite():
                with self.database.writing() as db:
                    cache = Mirror(db, self._folder)
                    for name in names:  # All go first, since entries may have moved from one file to another.
                        cache.drop(name)
                    for name in names:
                        cache.load(name)
                self._folder.clean_up()
            yield

    @contextmanager
    def _file_lock(self) -> Iterator[None]:
        if self._lock is None or self._lock[0] != os.getpid():  # A lock does not cross a fork.
            self._lock = (os.getpid(), FileLock(self.root / "lock", mode=0o600, thread_local=False))
        with self._lock[1].acquire(timeout=_WAIT_SECONDS, poll_interval=0.001):
            yield

    def _open_cache(self) -> None:
        self._cache = Sqlite(self.root / "cache.db", durable=False)
        super().__init__(self._cache)
        try:
            self._prepare_cache()
        except BaseException:
            self._cache.close()
            raise

    def _prepare_cache(self) -> None:
        manifest = self._folder.manifest()
        self._folder.put_manifest(manifest, sync=False)
        with self.database.writing() as db:
            db.run(mirror.TABLE)
            db.run("select max(signature) from tk_files")  # Damage here would stop even `check` from starting.
            put_setting(db, "id", manifest["id"])  # It names this store's vectors in an external index.
            self._notes.restore(db)
            self._notes.note_models(db)

    @contextmanager
    def _errors(self) -> Iterator[None]:
        name = f"the store {str(self.root)!r}"
        try:
            yield
        except Timeout as error:
            raise StoreError(f"Another process has held {name} for {_WAIT_SECONDS} s. Try again.") from error
        except StoreError as error:
            if not is_damage(error):
                raise
            raise StoreError(f"The cache of {name} is damaged. Run `threadkeep check` to make it again.") from error
        except OSError as error:
            raise StoreError(
                f"Cannot use {name}: {error}. It needs a folder that can be written, with free space."
            ) from error


def _contents(reader: Reader) -> Iterator[bytes]:
    yield encode_line(header_line(reader.state.address))
    for session, change in replay.dump(reader):
        yield from map(encode_line, to_lines(session, change))
