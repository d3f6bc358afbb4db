"""The file to import, or the members of a zip archive that hold its conversations."""

import io
import re
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple

from threadkeep._base.checks import needs
from threadkeep.errors import InputError

MAX_EXPANSION = 200
"""How many times its own size an archive may unpack to. Chat text gives about ten."""

MAX_LEVELS = 3
"""How deep archives may be nested, counting the file itself. OpenAI's privacy portal gives two levels."""

MAX_INNER_ARCHIVES = 200

_ANY_EXPANSION_UP_TO = 100 * 2**20
_ZSTANDARD = b"\x28\xb5\x2f\xfd"
_ZIP = re.compile(r"(^|/)[^./][^/]*\.zip$", re.IGNORECASE)
_EXPORTED_ZIP = re.compile(r"(^|/)conversations[^/]*\.zip$", re.IGNORECASE)
_EXPORTED = re.compile(r"(^|/)(conversations[-_\d]*|chat_sessions/[^./][^/]*)\.json$", re.IGNORECASE)
_JSON = re.compile(r"(^|/)[^./][^/]*\.jsonl?$", re.IGNORECASE)
# zipfile also raises ValueError for a bad name or offset, and NotImplementedError for a feature that it lacks.
_UNREADABLE = (OSError, EOFError, ValueError, NotImplementedError, zipfile.BadZipFile, zlib.error)


class Source(NamedTuple):
    """Bytes that can be read more than once. `member` is their name in an archive."""

    path: Path
    member: str
    size: int
    opener: Callable[[], IO[bytes]]

    def place(self, within: str) -> str:
        return f"{self.member}, {within}" if self.member else within

    def broken(self, within: str, fault: str) -> InputError:
        return InputError(f"Cannot import {str(self.path)!r}: {self.place(within)}: {fault.rstrip('.')}.")

    def pieces(
        self, size: int, advanced: Callable[[int], object], *, lines: bool = False
    ) -> Generator[bytes, None, None]:
        """Blocks, or `lines`, of at most `size` bytes. `advanced` is told the length of each."""
        with _reading(self.path):
            stream = self.opener()
        with stream:
            while True:
                try:
                    piece = stream.readline(size) if lines else stream.read(size)
                except _UNREADABLE as error:
                    raise _unreadable(self.path, error) from error
                if not piece:
                    return
                advanced(len(piece))
                yield piece


@contextmanager
def sources(path: Path) -> Iterator[list[Source]]:
    """Only inner archives are unpacked to disk, into nameless files, so a member's name never acts as a path."""
    with _reading(path):
        size, regular = path.stat().st_size, path.is_file()
    if not regular:
        raise InputError(f"Cannot import {str(path)!r}: it is a folder or a pipe. Name a file.")
    with _reading(path), path.open("rb") as stream:
        opening = stream.read(len(_ZSTANDARD))
        archive = zipfile.ZipFile(path) if opening.startswith(b"PK") else None
    if opening == _ZSTANDARD:
        yield [_zstandard_source(path, size)]
        return
    if archive is None:
        yield [Source(path, "", size, lambda: path.open("rb"))]
        return
    with archive, ExitStack() as opened:
        unpacker = _Unpacker(path, size, opened)
        if not (found := unpacker.sources(archive, "", level=1, any_json=True)):
            raise unpacker.refusal("it holds no conversations.json, nor any other JSON file")
        yield found


def _zstandard_source(path: Path, size: int) -> Source:
    """Codex compresses its older logs. The size is found by reading it through."""
    with needs("zstd"):
        import zstandard
    source, unpacked = Source(path, "", 0, lambda: io.BufferedReader(zstandard.open(path))), 0
    try:
        for piece in source.pieces(2**20, lambda _: None):
            if (unpacked := unpacked + len(piece)) > max(_ANY_EXPANSION_UP_TO, MAX_EXPANSION * size):
                raise source.broken("unpacked", f"it is more than {MAX_EXPANSION} times its size. Unpack it first")
    except zstandard.ZstdError as error:
        raise _unreadable(path, error) from error
    return source._replace(size=unpacked)


class _Unpacker:
    """Finds the sources in an archive and in those inside it. The limits hold for all of them together."""

    def __init__(self, path: Path, size: int, opened: ExitStack) -> None:
        self._path, self._opened = path, opened
        self._bytes_left, self._archives_left = max(_ANY_EXPANSION_UP_TO, MAX_EXPANSION * size), MAX_INNER_ARCHIVES

    def sources(self, archive: zipfile.ZipFile, prefix: str, level: int, *, any_json: bool) -> list[Source]:
        """What an export names as its conversations comes first, since its other files may be the user's uploads."""
        listed = sorted(archive.infolist(), key=lambda each: each.filename)

        def named(pattern: re.Pattern[str]) -> list[zipfile.ZipInfo]:
            return [each for each in listed if pattern.search(each.filename)]

        def files(pattern: re.Pattern[str]) -> list[Source]:
            members = self._admitted(named(pattern))
            return [Source(self._path, prefix + m.filename, m.file_size, partial(archive.open, m)) for m in members]

        def inner(members: list[zipfile.ZipInfo], *, any_json: bool) -> list[Source]:
            found = []
            for member in self._admitted(members):
                name = prefix + member.filename
                found += self.sources(
                    self._open(archive, member, name, level), f"{name}/", level + 1, any_json=any_json
                )
            return found

        found = files(_EXPORTED) or inner(named(_EXPORTED_ZIP), any_json=False)
        return found if found or not any_json else files(_JSON) or inner(named(_ZIP), any_json=True)

    def refusal(self, fault: str) -> InputError:
        advice = "Unzip it, and import the file with the conversations."
        return InputError(f"Cannot import {str(self._path)!r}: {fault}. {advice}")

    def _admitted(self, members: list[zipfile.ZipInfo]) -> list[zipfile.ZipInfo]:
        self._bytes_left -= sum(each.file_size for each in members)
        if any(each.flag_bits & 1 for each in members):
            raise self.refusal("it has a password")
        # zipfile stops at the declared size, but unpacks the other methods in steps of no bound.
        if any(each.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for each in members):
            raise self.refusal("it is not compressed with Deflate")
        if self._bytes_left < 0:
            raise self.refusal(f"it would unpack to more than {MAX_EXPANSION} times its size")
        return members

    def _open(self, archive: zipfile.ZipFile, member: zipfile.ZipInfo, name: str, level: int) -> zipfile.ZipFile:
        """Reading an archive takes seeks, and in a compressed member each would unpack it again from the start."""
        self._archives_left -= 1
        if level >= MAX_LEVELS:
            raise self.refusal(f"its archives are nested more than {MAX_LEVELS} deep")
        if self._archives_left < 0:
            raise self.refusal(f"it holds more than {MAX_INNER_ARCHIVES} archives")
        try:
            copy = self._opened.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            with archive.open(member) as stream:
                shutil.copyfileobj(stream, copy)
            return self._opened.enter_context(zipfile.ZipFile(copy))
        except _UNREADABLE as error:
            raise self.refusal(f"{name!r} in it cannot be unpacked ({_reason(error)})") from error


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except _UNREADABLE as error:
        raise _unreadable(path, error) from error


def _unreadable(path: Path, error: Exception) -> InputError:
    return InputError(f"Cannot read {str(path)!r}: {_reason(error)}. Check the path, and that the file is complete.")


def _reason(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error) or "it ends too soon"
