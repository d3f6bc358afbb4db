"""The codec for LangChain's serialised messages. It needs no LangChain."""

from typing import Any

from threadkeep._base.checks import short_repr
from threadkeep._base.json import clone, json_copy, parsed_arguments
from threadkeep._base.messages import REASONING_TEXT, Message, call_parts, check_message
from threadkeep._base.tokens import Count
from threadkeep._base.types import Row
from threadkeep._codecs.fields import Record, expect, inline_part, legacy_call, part, records, tool_call
from threadkeep._codecs.protocol import SourcedMessage, SourcedPrompt
from threadkeep.errors import InputError

FORMAT = "langchain"

_TYPES = {"user": "human", "assistant": "ai", "developer": "system", "generic": "chat"}
_ROLES = {"human": "user", "ai": "assistant", "system": "system", "tool": "tool", "function": "tool", "chat": "user"}
_CALL_BLOCKS = ("tool_use", "tool_call", "tool_call_chunk", "invalid_tool_call", "function_call", "input_json_delta")


def decode(messages: Any, at: int) -> list[Row]:
    return [to_row(expect(item, "a message", dict), at) for item in expect(messages, "messages", list)]


def encode(prompt: SourcedPrompt, count: Count) -> dict[str, Any]:
    """Records for `messages_from_dict`."""
    encoded = []
    for sent in prompt.messages:
        row = unchanged_source(sent)
        encoded.append(normalized(clone(row.original)) if row and row.format == FORMAT else from_chat(sent.message))
    return {"messages": encoded}


def unchanged_source(sent: SourcedMessage) -> Row | None:
    """The entry that can be sent in place of a prompt's message, because LangChain would see no difference."""
    for row in sent.sources:
        if row.given is None and (row.message == sent.message or from_chat(row.message) == from_chat(sent.message)):
            return row
    return None


def to_row(item: Record, at: int) -> Row:
    """A log entry that has the Chat form as its message, and keeps `item` as its original."""
    original = json_copy(item, "message")
    return Row(to_chat(original), at, format=FORMAT, original=original)


def normalized(item: Record) -> Record:
    """`{"type", "data"}` for a whole message, from that form, a chunk, a flat dict, `dumpd` or the old JS form."""
    written = item.get("type")
    if written == "constructor":
        written, data = (part(item, "id", list) or [None])[-1], part(item, "kwargs", dict)
    elif "data" in item:
        data = part(item, "data", dict)
    else:
        data = {"content" if key == "text" and "content" not in item else key: value for key, value in item.items()}
    kind = expect(written, "type", str).strip().lower().removesuffix("chunk").removesuffix("message")
    if (kind := _TYPES.get(kind, kind)) not in _ROLES:
        raise InputError(f"type is {short_repr(written)}. Use one of: {', '.join(_ROLES)}.")
    whole = {key: value for key, value in data.items() if key not in ("tool_call_chunks", "chunk_position")}
    return {"type": kind, "data": whole | ({"type": kind} if "type" in whole else {})}


def to_chat(item: Record) -> Message:
    """A valid Chat message. Raises `InputError`."""
    item = normalized(item)
    kind, data = item["type"], item["data"]
    extra = part(data, "additional_kwargs", dict)
    message: Message = {"role": _ROLES[kind], "content": _content(data.get("content"))}
    if name := part(data, "name", str):
        message["name"] = name
    if kind == "chat":
        speaker = part(data, "role", str)
        if (role := _ROLES.get(speaker.lower(), speaker.lower())) in ("system", "developer", "user", "assistant"):
            message["role"] = role
        elif speaker:
            message.setdefault("name", speaker)
    elif kind == "system" and extra.get("__openai_role__") == "developer":
        message["role"] = "developer"
    elif message["role"] == "tool":
        message["tool_call_id"] = data.get("tool_call_id") or f"call_{name}"
    elif kind == "ai":
        message |= {key: extra[key] for key in (*REASONING_TEXT, "refusal") if extra.get(key)}
        if calls := _calls(data, extra):
            message["tool_calls"] = calls
    return check_message(message, "message")


def from_chat(message: Message) -> Record:
    """The `{"type", "data"}` form of a valid Chat message."""
    role = message["role"]
    extra = {key: message[key] for key in (*REASONING_TEXT, "refusal") if message.get(key)}
    if role == "developer":
        extra["__openai_role__"] = role
    data: Record = {"content": message.get("content") or "", "additional_kwargs": extra}
    if message.get("name"):
        data["name"] = message["name"]
    if role == "tool":
        data["tool_call_id"] = message["tool_call_id"]
    for call in message.get("tool_calls") or ():
        name, text = call_parts(call)
        arguments = parsed_arguments(text.strip() or "{}")
        if arguments is None:
            data.setdefault("invalid_tool_calls", []).append({"name": name, "args": text, "id": call["id"]})
        else:
            data.setdefault("tool_calls", []).append({"name": name, "args": arguments, "id": call["id"]})
    return {"type": _TYPES.get(role, role), "data": data}


def _calls(data: Record, extra: Record) -> list[Record]:
    """Calls with no id, and the function messages that answer them, are matched by name."""
    parsed = records(data, "tool_calls") + records(data, "invalid_tool_calls")
    if parsed:
        named = ((call, call.get("name") or "unknown") for call in parsed)
        return [tool_call(call.get("id") or f"call_{name}", name, call.get("args")) for call, name in named]
    if legacy := part(extra, "function_call", dict):
        return [legacy_call(legacy)]
    return records(extra, "tool_calls")


def _content(content: Any) -> Any:
    if not isinstance(content, list):
        return content
    blocks = (_block(block) for block in content)
    return [block for block in blocks if block.get("type") not in _CALL_BLOCKS] or ""


def _block(block: Any) -> Record:
    if isinstance(block, str):
        return {"type": "text", "text": block}
    found: Record = expect(block, "a content block", dict)
    if media := _media(found):
        return media
    if found.get("type") == "image_url" and isinstance(found.get("image_url"), str):
        return {"type": "image_url", "image_url": {"url": found["image_url"]}}
    if "type" not in found and "text" in found:
        return {"type": "text", "text": found["text"]}
    return found


def _media(block: Record) -> Record | None:
    """The Chat part for one of LangChain's standard image, video, audio or file blocks, where Chat has one."""
    kind, mime = block.get("type"), block.get("mime_type") or block.get("mimeType")
    data = block.get("base64") or block.get("data")
    if kind in ("image", "video") and block.get("url"):
        return {"type": f"{kind}_url", f"{kind}_url": {"url": block["url"]}}
    if kind in ("image", "video", "audio", "file") and data and mime:
        holders = (each for each in (block, block.get("extras"), block.get("metadata")) if isinstance(each, dict))
        name = next((each["filename"] for each in holders if each.get("filename")), None)
        return inline_part(kind, str(mime), data, name)
    if kind == "file" and (file_id := block.get("id" if block.get("source_type") == "id" else "file_id")):
        return {"type": "file", "file": {"file_id": file_id}}
    return None
