"""The JSON form of the public records, the same on the command line and over HTTP."""

import json
import re
from dataclasses import fields, is_dataclass
from datetime import datetime
from typing import Any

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
