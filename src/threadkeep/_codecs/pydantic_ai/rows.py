"""pydantic-ai's messages as log entries.

A response is one entry. A request is one for each part that is speech: a prompt, a tool's result or a retry. Its
other parts, such as system prompts, are the run's state. They are kept in the original of the entry beside them.
"""

from collections.abc import Iterator
from typing import Any

from threadkeep._base.json import dumps
from threadkeep._base.messages import Message, check_message, text_part
from threadkeep._base.types import Row
from threadkeep._codecs.fields import Record, inline_part, part, records, tool_call

FORMAT = "pydantic-ai"

_RETRIES = ("retry-prompt", "retry-feedback")
_SPEECH = ("user-prompt", "speech", "tool-return", *_RETRIES)
_LINKS = ("image-url", "video-url", "audio-url", "document-url")
_ERRORS = ("failed", "retried")
_STANDARD_BASE64 = str.maketrans("-_", "+/")


def is_speech(request_part: Record) -> bool:
    return request_part.get("part_kind") in _SPEECH


def speech_of(request: Record) -> Record:
    """The part that an entry's original stands for."""
    return next(filter(is_speech, request["parts"]))


def to_rows(message: Record, at: int) -> list[Row]:
    """The entries for one message. Their originals are not copies of it. Raises `InputError`."""
    parts = records(message, "parts")
    if message.get("kind") == "response":
        return [Row(check_message(_reply(parts), "message"), at, format=FORMAT, original=message)]
    places = [n for n, each in enumerate(parts) if is_speech(each)]
    rows = []
    for n, place in enumerate(places):
        start = place if n else 0  # The first entry takes the parts before its speech too.
        end = places[n + 1] if n + 1 < len(places) else len(parts)
        chat = check_message(_said(parts[place]), "message")
        is_retry = parts[place]["part_kind"] in _RETRIES  # Not the user's words, so recall must not quote it.
        rows.append(
            Row(chat, at, searchable=not is_retry, format=FORMAT, original=message | {"parts": parts[start:end]})
        )
    return rows


def as_text(value: Any) -> str:
    if value is None:
        return ""
    return value if isinstance(value, str) else dumps(value)


def items_of(content: Any) -> list[Any]:
    return content if isinstance(content, list) else [content]


def media_part(item: Any) -> Record | None:
    """The Chat part for an item of content that is a file."""
    kind = item.get("kind") if isinstance(item, dict) else None
    if kind in _LINKS and isinstance(url := item.get("url"), str):
        name = kind.replace("-", "_")
        is_seen = kind in ("image-url", "video-url")
        return {"type": name, name: {"url": url}} if is_seen else {"type": "file", "file": {"file_url": url}}
    if kind == "uploaded-file" and isinstance(item.get("file_id"), str):
        return {"type": "file", "file": {"file_id": item["file_id"]}}
    if kind != "binary" or not all(isinstance(item.get(key), str) for key in ("data", "media_type")):
        return None
    media_type, data = item["media_type"], item["data"].translate(_STANDARD_BASE64)
    return inline_part(media_type.partition("/")[0], media_type, data, item.get("identifier"))


def _said(speech: Record) -> Message:
    kind, content = speech["part_kind"], speech.get("content")
    if kind == "tool-return" or (kind == "retry-prompt" and speech.get("tool_name")):
        return {"role": "tool", "tool_call_id": speech.get("tool_call_id"), "content": _result(speech)}
    if kind == "user-prompt" and isinstance(content, list):
        return {"role": "user", "content": list(_prompt_parts(content)) or ""}
    return {"role": "user", "content": as_text(speech.get("transcript") if kind == "speech" else content)}


def _prompt_parts(items: list[Any]) -> Iterator[Record]:
    for item in items:
        if media := media_part(item):
            yield media
        elif text := as_text(item.get("content") if isinstance(item, dict) else item):
            yield text_part(text)


def _result(result: Record) -> str | list[Record]:
    value = result.get("content")
    files = [media for item in items_of(value) if (media := media_part(item))]
    if files:
        rest = [item for item in items_of(value) if not media_part(item)]
        value = rest[0] if len(rest) == 1 else rest or None
    text = dumps({"error": value}) if result.get("outcome") in _ERRORS else as_text(value)
    if not files:
        return text
    return [text_part(text), *files] if text else files


def _reply(parts: list[Record]) -> Message:
    content: list[Record] = []
    lists: dict[str, list[Record]] = {"tool_calls": [], "thinking_blocks": []}
    thoughts = []
    for each in parts:
        match each.get("part_kind"):
            case "tool-call":
                call = tool_call(part(each, "tool_call_id", str), each.get("tool_name"), each.get("args"))
                lists["tool_calls"].append(call)
            case "thinking" if each.get("provider_name") == "anthropic" and each.get("signature"):
                lists["thinking_blocks"].append(_thinking_block(each))
            case "thinking":
                thoughts.append(part(each, "content", str))
            case "builtin-tool-call" | "builtin-tool-return":  # Chat has no such step, and it must be counted.
                content.append(
                    text_part(f"[{each.get('tool_name')}: {as_text(each.get('args', each.get('content')))}]")
                )
            case "file" if media := media_part(each.get("content")):
                content.append(media)
            case _ if text := as_text(each.get("content", each.get("transcript"))):
                content.append(text_part(text))
    is_plain = all(each["type"] == "text" for each in content)
    message = {"role": "assistant", "content": "\n\n".join(each["text"] for each in content) if is_plain else content}
    extra = {**lists, "reasoning_content": "\n\n".join(filter(None, thoughts))}
    return message | {key: value for key, value in extra.items() if value}


def _thinking_block(thinking: Record) -> Record:
    if thinking.get("id") == "redacted_thinking":
        return {"type": "redacted_thinking", "data": thinking["signature"]}
    return {"type": "thinking", "thinking": thinking.get("content") or "", "signature": thinking["signature"]}
