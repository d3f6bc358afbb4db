"""Where an export goes. It arrives whole or not at all."""

import io
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from threadkeep._base.checks import short_repr
from threadkeep._base.disk import sync_descriptor
from threadkeep.errors import InputError

Target = str | os.PathLike[str] | IO[bytes]

_SQLITE = b"SQLite format 3\0"


@contextmanager
def destination(target: Target, store_folder: Path | None) -> Iterator[IO[bytes]]:
    """A private file that can be rewound, and that becomes `target` if the block ends well."""
    if not isinstance(target, str | os.PathLike):
        if isinstance(target, io.TextIOBase) or not hasattr(target, "write"):
            raise InputError(f"target is {short_repr(target)}. Pass a path, or a file opened in binary mode.")
        with _spooled(target) as file:
            yield file
        return
    path = Path(os.path.expanduser(target))  # noqa: PTH111 (it does not raise)
    if "\0" in str(path):
        raise InputError(f"target is {short_repr(target)}. Pass a path with no NUL in it.")
    try:
        if store_folder and path.resolve().is_relative_to(store_folder.resolve()):
            raise InputError(f"{str(path)!r} is inside the store's own folder. Choose another place.")
        if path.exists() and not path.is_file():  # A pipe or a device must be written to, not replaced.
            with path.open("wb") as stream, _spooled(stream) as file:
                yield file
        else:
            with replacing(path.resolve()) as file:
                yield file
    except OSError as error:
        raise InputError(
            f"Cannot write {str(path)!r}: {error.strerror or error}. Check the path, its permissions and free space."
        ) from error


@contextmanager
def _spooled(stream: IO[bytes]) -> Iterator[IO[bytes]]:
    with tempfile.TemporaryFile() as file:
        yield file
        file.seek(0)
        shutil.copyfileobj(file, stream)


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    database = path.with_name(path.name.removesuffix("-wal").removesuffix("-shm"))
    if database.is_file() and _is_database(database):
        raise InputError(f"{str(path)!r} is a database, which the export would destroy. Choose another name.")
    descriptor, name = tempfile.mkstemp(dir=path.parent, prefix=".threadkeep-", suffix=".part")
    try:
        with os.fdopen(descriptor, "wb") as file:
            yield file
            file.flush()
            sync_descriptor(descriptor)
        Path(name).replace(path)
    finally:
        Path(name).unlink(missing_ok=True)


def _is_database(path: Path) -> bool:
    # Closing a file drops the process's POSIX locks on it, so a database that may be open is known without reading.
    if path.with_name(f"{path.name}-wal").exists():
        return True
    with path.open("rb") as file:
        return file.read(len(_SQLITE)) == _SQLITE
