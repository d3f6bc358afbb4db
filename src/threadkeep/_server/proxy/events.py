"""Reading the JSON in a stream of server-sent events."""

import re
from collections.abc import Iterator
from typing import Any

from threadkeep._base.json import decode

# A carriage return at the end of a piece may be the first half of a line ending.
_LINE_END = re.compile(rb"\r?\n|\r(?!\Z)")


class EventReader:
    """Takes a stream's bytes, cut anywhere."""

    def __init__(self) -> None:
        self._line, self._data = bytearray(), b""

    def events(self, piece: bytes) -> Iterator[dict[str, Any] | None]:
        """The events that `piece` completes. None stands for `[DONE]`."""
        if self._line.endswith(b"\r"):
            piece = bytes([self._line.pop()]) + piece
        *lines, rest = _LINE_END.split(piece)  # Only the new bytes are searched, since one line may be megabytes long.
        if lines:
            lines[0], self._line = bytes(self._line) + lines[0], bytearray()
        self._line += rest
        for line in lines:
            if not line.strip():
                self._data = b""
            if not line.startswith(b"data:"):
                continue
            self._data += line.removeprefix(b"data:").strip()
            if self._data == b"[DONE]":
                yield None
                continue
            try:
                event = decode(self._data)
            except (ValueError, RecursionError):  # The event may go on in the next line.
                continue
            self._data = b""
            if isinstance(event, dict):
                yield event
