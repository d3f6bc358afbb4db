"""Reading the fields of JSON that another program wrote, with errors that name the field."""

from collections.abc import Mapping
from typing import Any

from threadkeep._base import checks
from threadkeep._base.json import dumps, json_copy
from threadkeep.errors import InputError

Record = dict[str, Any]

_KINDS: dict[type, str] = {dict: "an object", list: "a list", str: "a string"}


def part(holder: Mapping[str, Any], key: str, kind: type) -> Any:
    """`holder[key]`, which must be of this `kind`. One that is absent or null is empty."""
    value = holder.get(key)
    return kind() if value is None else expect(value, key, kind)


def expect(value: object, name: str, kind: type) -> Any:
    if not isinstance(value, kind):
        raise InputError(f"{name} is {checks.short_repr(value)}. It should be {_KINDS[kind]}.")
    return value


def records(holder: Mapping[str, Any], key: str) -> list[Record]:
    return [expect(item, f"an item of {key}", dict) for item in part(holder, key, list)]


def tool_call(id: str, name: Any, arguments: Any) -> Record:
    if not isinstance(arguments, str):
        arguments = dumps(json_copy({} if arguments is None else arguments, "a call"))
    return {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}


def inline_part(kind: str, media_type: str, data: str, filename: str | None) -> Record:
    """The Chat part for media in base64. Any `kind` but image, video and audio makes a file."""
    url = f"data:{media_type};base64,{data}"
    if kind in ("image", "video"):
        return {"type": f"{kind}_url", f"{kind}_url": {"url": url}}
    if kind == "audio":
        subtype = media_type.rpartition("/")[2].removeprefix("x-")
        return {"type": "input_audio", "input_audio": {"data": data, "format": "mp3" if subtype == "mpeg" else subtype}}
    return {"type": "file", "file": {"file_data": url, "filename": filename or "attachment"}}


def legacy_call(legacy: Record) -> Record:
    """A `function_call` of 2023, which has no id: its result is matched by name."""
    return tool_call(f"call_{legacy.get('name')}", legacy.get("name"), legacy.get("arguments"))
