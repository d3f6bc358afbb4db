"""JSON: checking values on the way in, storing any Python text unchanged, and writing records out."""

import json
import math
import re
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from datetime import datetime
from typing import Any

from threadkeep.errors import InputError

MAX_BYTES = 32 * 2**20
MAX_DEPTH = 64
_MAX_INTEGER_BITS = 4096  # Python refuses to write or read an integer of very many digits.

_OPENS_JSON = re.compile(r'\s*[{\["]')
_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+(?P<end>"?)')  # A tool's result may have been cut short.

dumps = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode
_loads = json.JSONDecoder().decode


def to_bytes(text: str) -> bytes:
    """UTF-8 that also carries lone surrogates, as Python strings can."""
    return text.encode("utf-8", "surrogatepass")


def to_text(data: bytes) -> str:
    return data.decode("utf-8", "surrogatepass")


def encode(value: Any) -> bytes:
    return to_bytes(dumps(value))


def decode(data: bytes) -> Any:
    return _loads(to_text(data))


def without_surrogates(text: str) -> str:
    """`text` without lone surrogates, which no HTTP client or terminal can encode."""
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def sendable(value: Any) -> Any:
    """A copy of a JSON value, `without_surrogates` throughout."""
    if isinstance(value, str):
        return without_surrogates(value)
    if isinstance(value, dict):
        return {without_surrogates(key): sendable(item) for key, item in value.items()}
    return [sendable(item) for item in value] if isinstance(value, list) else value


def clone(value: Any) -> Any:
    """A copy of a JSON value that shares nothing mutable with it."""
    if type(value) is dict:
        return {key: item if type(item) is str else clone(item) for key, item in value.items()}
    if type(value) is list:
        return [clone(item) for item in value]
    return value


def json_copy(value: Any, where: str) -> Any:
    """A copy of `value` made of JSON types alone, within the limits on size and nesting.

    SDK objects become the fields that were set on them. `where` names the value in errors.
    """
    weight = 0

    def walk(item: Any, path: str, depth: int) -> Any:
        nonlocal weight
        # Counted on the way down, so that a small object with shared parts cannot expand without bound.
        weight += len(item) if isinstance(item, str) else 2
        if weight > MAX_BYTES:
            raise _too_large(where)
        if item is None or isinstance(item, str | bool):
            return item
        if isinstance(item, int) and item.bit_length() <= _MAX_INTEGER_BITS:
            return item
        if isinstance(item, float) and math.isfinite(item):
            return item
        if depth >= MAX_DEPTH:
            raise InputError(f"{where} is nested more than {MAX_DEPTH} levels deep. Flatten it.")
        if isinstance(item, type):
            raise InputError(f"{path} is the class {item.__name__}, which JSON cannot hold. Pass a dict in its place.")
        if hasattr(item, "model_dump"):
            # OpenAI's SDK builds its objects unchecked, so pydantic would warn of each `parsed` reply.
            item = item.model_dump(mode="json", exclude_unset=True, warnings=False)
        if isinstance(item, list | tuple):
            return [walk(child, f"{path}[{n}]", depth + 1) for n, child in enumerate(item)]
        if not isinstance(item, Mapping):
            kind = repr(item) if isinstance(item, float) else f"of type {type(item).__name__}"
            raise InputError(f"{path} is {kind}, which JSON cannot hold. Convert it to text first.")
        for key in item:
            if not isinstance(key, str):
                raise InputError(f"{path} has the key {key!r}. Use strings as keys.")
        return {key: walk(child, f"{path}.{key}", depth + 1) for key, child in item.items()}

    copy = walk(value, where, 0)
    if len(encode(copy)) > MAX_BYTES:
        raise _too_large(where)
    return copy


def _too_large(where: str) -> InputError:
    return InputError(f"{where} is larger than {MAX_BYTES // 2**20} MiB. Split it, or store a link to it.")


# What `json` leaves bare though UTF-8 cannot hold it (surrogates) or a terminal would obey it.
_UNSAFE = re.compile("[\ud800-\udfff\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def to_json(value: Any, *, indent: int | None = None) -> bytes:
    """`value` as UTF-8 JSON, with each record in it as an object of its fields and each time in ISO 8601."""
    text = json.dumps(value, default=_plain, ensure_ascii=False, indent=indent)
    return _UNSAFE.sub(lambda found: f"\\u{ord(found.group()):04x}", text).encode()


def _plain(value: object) -> Any:
    if isinstance(value, datetime):
        return value.isoformat()
    if is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in fields(value)}
    raise TypeError(f"{type(value).__name__} has no JSON form")


def readable_json(text: str) -> str:
    """JSON with the escapes in its strings, other than of quotes, as the characters they mean. Other text is kept."""
    if "\\" not in text or not _OPENS_JSON.match(text):
        return text
    return _STRING.sub(_readable_string, text)


def _readable_string(literal: re.Match[str]) -> str:
    if "\\" not in literal[0]:
        return literal[0]
    try:
        value = json.loads(literal[0] if literal["end"] else literal[0] + '"', strict=False)
    except ValueError:
        return literal[0]
    # A string may hold JSON in its turn, as the results of MCP tools do.
    spelled = without_surrogates(value if value.startswith('"') else readable_json(value))
    return '"' + spelled.replace('"', '\\"') + literal["end"]


def parsed_arguments(arguments: str) -> dict[str, Any] | None:
    """The JSON object that `arguments` spells, if it does."""
    try:
        value = json.loads(arguments, parse_constant=_finite, parse_float=_finite)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) and _nested_within(value, MAX_DEPTH) else None


def _finite(number: str) -> float:
    if not math.isfinite(value := float(number)):
        raise ValueError(number)
    return value


def _nested_within(value: Any, depth: int) -> bool:
    if isinstance(value, dict):
        value = list(value.values())
    children = value if isinstance(value, list) else ()
    return depth > 0 and all(_nested_within(child, depth - 1) for child in children)
