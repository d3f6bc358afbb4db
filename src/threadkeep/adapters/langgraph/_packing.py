"""A graph's values as bytes, in which each message that the log holds is a reference to it.

A long list is a chain of *links*, each named by a hash of the list up to its end and holding only the items since
the link before. So a step costs what it adds, and forks share their past.
"""

from collections.abc import Callable
from copy import copy
from hashlib import blake2b
from typing import Any

from langchain_core.messages import BaseMessage
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.types import Interrupt, Overwrite, Send

from threadkeep._base.json import clone
from threadkeep._base.secrets import redacted
from threadkeep._engine.session_log import LogReader
from threadkeep.adapters.langchain._message_cache import CachedMessage, MessageCache
from threadkeep.errors import StoreError

KIND = "langgraph"

_MARK = "\0threadkeep"
_LONGEST_UNCHAINED = 8
_SHORTEST_SHARED_TEXT = 40  # About the size of a reference.
_LARGEST_UNSHARED = 400


def blob(reader: LogReader, name: str) -> bytes | None:
    found = reader.blobs(KIND, low=name, high=name + "\0")
    return found[0][1] if found else None


class Packer:
    """Works within one transaction, and collects in `blobs` what is to be written."""

    def __init__(self, serde: SerializerProtocol, reader: LogReader, cache: MessageCache) -> None:
        cache.catch_up(reader)
        self._serde, self._reader, self._cache = serde, reader, cache
        self.blobs: dict[str, bytes] = {}

    def dumps(self, value: Any) -> bytes:
        kind, data = self._serde.dumps_typed(value)
        return kind.encode() + b"\0" + data

    def loads(self, data: bytes) -> Any:
        kind, _, rest = data.partition(b"\0")
        return self._serde.loads_typed((kind.decode(), rest))

    def as_stored(self, value: Any, field: str = "") -> Any:
        """The value without its secrets, if the memory redacts. It does not look into the program's own classes."""
        if not self._cache.redacts or _is_message(value):
            return self._cache.as_stored(value)
        if type(value) is dict:
            return {key: self.as_stored(item, str(key)) for key, item in value.items()}
        if isinstance(value, Interrupt):
            value = copy(value)
            value.value = self.as_stored(value.value)
        return redacted(value, field) if type(value) in (str, int) else _mapped(value, self.as_stored)

    def pack(self, value: Any) -> Any:
        if _is_message(value):
            if (cached := self._cache.find(value)) and isinstance(value, BaseMessage):
                return _marked("message", cached.name, value.id)
            if cached:
                return _marked("dict", cached.name)
        elif type(value) is str:
            cached = self._cache.by_text.get(value) if len(value) >= _SHORTEST_SHARED_TEXT else None
            return _marked("text", cached.name) if cached and cached.message.content == value else value
        elif type(value) is list and len(value) > _LONGEST_UNCHAINED and any(map(_is_message, value)):
            return _marked("list", self._chain(value))
        if type(value) is dict and _MARK in value:
            return _marked("literal", value)
        return _mapped(value, self.pack)

    def pack_channel(self, value: Any) -> Any:
        """`pack` for a channel's value. A large one is stored apart, once for all the checkpoints that have it."""
        packed = self.pack(value)
        if len(data := self.dumps(packed)) <= _LARGEST_UNSHARED:
            return packed
        name = f"value/{_hash(data).hex()}"
        if blob(self._reader, name) is None:
            self.blobs[name] = data
        return _marked("value", name)

    def unpack(self, value: Any) -> Any:
        if type(value) is not dict or _MARK not in value:
            return _mapped(value, self.unpack)
        kind, name, *rest = value[_MARK]
        if kind == "literal":
            return name
        if kind == "value":
            return self.unpack(self.loads(self._needed(blob(self._reader, name))))
        if kind == "list":
            return [self._from_bytes(item) for item in self._unchain(name)]
        cached = self._needed(self._cache.by_name.get(name))
        if kind != "message":
            return clone(cached.row.stored) if kind == "dict" else cached.message.content
        message = cached.copy()
        message.id = rest[0]
        return message

    def _chain(self, values: list[Any]) -> bytes:
        opening, names = self._cache.opening(values), self._cache.names
        for cached in opening[len(names) - 1 :]:
            names.append(_hash(names[-1] + _reference(cached)))
        names, rest = names[: len(opening) + 1], [self._to_bytes(value) for value in values[len(opening) :]]
        for item in rest:
            names.append(_hash(names[-1] + item))
        links = self._links(None)
        start = next((n for n in range(len(values), 0, -1) if names[n] in links), 0)
        if start < len(values):
            items = [*map(_reference, opening[start:]), *rest[max(start - len(opening), 0) :]]
            link = links[names[-1]] = (names[start], items)
            self.blobs[f"link/{names[-1].hex()}"] = self.dumps(link)
        return names[-1]

    def _unchain(self, name: bytes) -> list[bytes]:
        parts = []
        while name:
            name, items = self._needed(self._links(name).get(name))
            parts.append(items)
        return [item for items in reversed(parts) for item in items]

    def _links(self, wanted: bytes | None) -> dict[bytes, tuple[bytes, list[bytes]]]:
        """All links are read at first, and later only those that another process has added."""
        links = self._cache.links
        if not links or (wanted and wanted not in links):
            low = f"link/{wanted.hex() if wanted and links else ''}"
            for name, data in self._reader.blobs(KIND, low=low, high=low + "g"):  # Past every hexadecimal digit.
                links[bytes.fromhex(name.removeprefix("link/"))] = self.loads(data)
        return links

    def _to_bytes(self, value: Any) -> bytes:
        cached = self._cache.find(value)
        if cached and type(value) is not dict and cached.message.id == value.id:
            return _reference(cached)
        return self.dumps(self.pack(value))

    def _from_bytes(self, item: bytes) -> Any:
        if item[0]:  # A reference starts with a zero byte, and a serialised value with the name of its kind.
            return self.unpack(self.loads(item))
        return self._needed(self._cache.by_name.get(item[1:].decode())).copy()

    def _needed(self, found: Any) -> Any:
        if found is None:
            raise StoreError(
                f"A checkpoint of thread {self._reader.state.address.session!r} refers to something that is not in the "
                "store. Import the whole thread, or forget one of its messages to go on from the log alone."
            )
        return found


def _marked(*parts: Any) -> dict[str, list[Any]]:
    return {_MARK: list(parts)}


def _reference(cached: CachedMessage) -> bytes:
    return b"\0" + cached.name.encode()


def _hash(data: bytes) -> bytes:
    return blake2b(data, digest_size=16).digest()


def _is_message(value: Any) -> bool:
    return isinstance(value, BaseMessage) or (type(value) is dict and "role" in value)


def _mapped(value: Any, change: Callable[[Any], Any]) -> Any:
    """A container of the same kind, with each part changed. Anything else is the serialiser's to look into."""
    if type(value) is dict:
        return {key: change(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(change, value))
    if isinstance(value, tuple) and getattr(value, "_fields", None) == ("value",):  # A `DeltaChannel`'s snapshot.
        return type(value)(change(value[0]))
    if isinstance(value, Overwrite):
        return Overwrite(change(value.value))
    if isinstance(value, Send):
        value = copy(value)
        value.arg = change(value.arg)
    return value
