"""When two messages are the same message, though a client or a framework may have respelled one."""

import json

from threadkeep._base.json import parsed_arguments
from threadkeep._base.media import MEDIA
from threadkeep._base.messages import CACHE_MARKERS, RESULTS, Message, call_parts, text_of
from threadkeep._base.types import digest


def fingerprint(message: Message) -> bytes:
    """What a valid message says, apart from what clients drop or respell: reasoning, spacing, unknown keys."""
    said = [frame(message), text_of(message).strip(), media(message), message.get(RESULTS)]
    return digest(json.dumps(said, sort_keys=True))[:16]


def frame(message: Message) -> list[object]:
    """Who speaks, and which calls they make or answer."""
    named = map(call_parts, message.get("tool_calls") or ())
    calls = [(name, parsed_arguments(arguments.strip() or "{}") or arguments.strip("{} ")) for name, arguments in named]
    speaker = message.get("name") if message["role"] == "user" else None
    return [message["role"], speaker, calls, call_ids(message)]


def call_ids(message: Message) -> list[str]:
    """Of the calls that it makes or answers."""
    if message["role"] == "tool":
        return [message["tool_call_id"]]
    return [call["id"] for call in message.get("tool_calls") or ()]


def media(message: Message) -> list[Message]:
    content = message.get("content")
    parts = [part for part in content if part["type"] in MEDIA] if isinstance(content, list) else []
    return [{key: value for key, value in part.items() if key not in CACHE_MARKERS} for part in parts]
