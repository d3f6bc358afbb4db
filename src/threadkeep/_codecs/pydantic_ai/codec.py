"""The codec for pydantic-ai. A part that is sent unchanged is the very object that its entry's original holds."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from threadkeep._base.json import json_copy, parsed_arguments
from threadkeep._base.media import media_fields
from threadkeep._base.messages import Message, call_parts, text_of
from threadkeep._base.tokens import Count
from threadkeep._base.types import Row
from threadkeep._codecs.fields import Record, expect
from threadkeep._codecs.protocol import SourcedMessage, SourcedPrompt
from threadkeep._codecs.pydantic_ai.rows import FORMAT, items_of, media_part, speech_of, to_rows
from threadkeep._context.normalize import placeholder

_REASONING = ("thinking_blocks", "reasoning_content")


def decode(messages: Any, at: int) -> list[Row]:
    checked = (expect(each, "a message", dict) for each in json_copy(expect(messages, "messages", list), "messages"))
    return [row for message in checked for row in to_rows(message, at)]


def encode(prompt: SourcedPrompt, count: Count, before: Mapping[int, Sequence[Record]] | None = None) -> dict[str, Any]:
    """`instructions` and `messages`. `before` has messages that go ahead of entries, by the entries' ids."""
    instructions = ""
    names: dict[str, str] = {}  # Of the tools, by call id.
    messages: list[Record] = []
    waiting = dict(before or {})
    for sent in prompt.messages:
        if sent.message["role"] == "system":
            instructions = text_of(sent.message)
            continue
        messages += [message for row in sent.sources for message in waiting.pop(row.id, ())]
        if sent.message["role"] == "assistant":
            names |= {call["id"]: call_parts(call)[0] for call in sent.message.get("tool_calls", ())}
            messages.append(_response(sent))
        elif sent.message["role"] == "tool":
            messages.append(_result(sent, names[sent.message["tool_call_id"]]))
        else:
            messages.append(_question(sent))
    return {"instructions": instructions, "messages": joined(messages)}


def joined(messages: Iterable[Record]) -> list[Record]:
    """`messages`, with each run of requests merged into one that has the fields of the last."""
    whole: list[Record] = []
    for message in messages:
        if whole and whole[-1]["kind"] == message["kind"] == "request":
            whole[-1] = whole[-1] | message | {"parts": [*whole[-1]["parts"], *message["parts"]]}
        else:
            whole.append(message)
    return whole


def _own_row(sent: SourcedMessage) -> Row | None:
    """The one entry behind a message, if it came from pydantic-ai and still has its role."""
    row = sent.only_source
    return row if row and row.format == FORMAT and row.message["role"] == sent.message["role"] else None


def _response(sent: SourcedMessage) -> Record:
    message, row = sent.message, _own_row(sent)
    calls = message.get("tool_calls", ())
    text = [{"part_kind": "text", "content": text_of(message)}] if text_of(message).strip() else []
    if row is None or len(calls) != len(row.message.get("tool_calls", ())):
        return {"kind": "response", "parts": [*text, *(_call(call) for call in calls)]}
    same_text = text_of(message).strip() == text_of(row.message).strip()
    keeps_thinking = all(key in message for key in _REASONING if key in row.message)
    sent_and_stored = zip(calls, row.message.get("tool_calls", ()), strict=True)
    parts = []
    for own in row.original["parts"]:
        if own["part_kind"] == "tool-call":
            call, stored = next(sent_and_stored)
            is_cut = sent.clipped and parsed_arguments(call_parts(call)[1]) != parsed_arguments(call_parts(stored)[1])
            renamed = own if call["id"] == stored["id"] else own | {"tool_call_id": call["id"]}
            parts.append(own | _call(call) | {"tool_kind": None} if is_cut else renamed)
        elif own["part_kind"] == "thinking":
            parts += [own] if keeps_thinking else []
        elif same_text:
            parts.append(own)
        else:
            parts, text = parts + text, []
    if not same_text:
        parts += text
    if not keeps_thinking:  # OpenAI refuses an item's id without the reasoning that came before it.
        parts = [each | {"id": None} if each.get("id") else each for each in parts]
    return dict(row.original, parts=parts)


def _call(call: Message) -> Record:
    name, arguments = call_parts(call)
    return {"part_kind": "tool-call", "tool_name": name, "args": arguments, "tool_call_id": call["id"]}


def _result(sent: SourcedMessage, name: str) -> Record:
    message, row = sent.message, _own_row(sent)
    named = {"tool_call_id": message["tool_call_id"]}
    if row and message["content"] == row.message["content"]:
        own = speech_of(row.original)
        return dict(row.original, parts=[own if own["tool_call_id"] == message["tool_call_id"] else own | named])
    return _request(sent, {"part_kind": "tool-return", "tool_name": name} | named)


def _question(sent: SourcedMessage) -> Record:
    row = _own_row(sent)
    if row and sent.message["content"] == row.message["content"]:
        return dict(row.original, parts=[speech_of(row.original)])
    return _request(sent, {"part_kind": "user-prompt"})


def _request(sent: SourcedMessage, fields: Record) -> Record:
    """A request of one new part, with the files and cache points that the entries had."""
    originals = [row.original for row in sent.sources if row.format == FORMAT and row.original["kind"] == "request"]
    own = [item for original in originals for item in items_of(speech_of(original).get("content"))]
    content = sent.message["content"]
    items = list(_items(content, own)) if isinstance(content, list) else [content]
    if fields["part_kind"] == "user-prompt":
        items += [item for item in own if isinstance(item, dict) and item.get("kind") == "cache-point"][-1:]
    elif all(isinstance(item, str) for item in items):
        items = [text_of(sent.message)]
    new = fields | {"content": items[0] if len(items) == 1 and isinstance(items[0], str) else items}
    return dict(originals[-1] if originals else {}, kind="request", parts=[new])


def _items(parts: list[Record], own: list[Any]) -> Iterator[Any]:
    known = [(media_part(item), item) for item in own]
    for part in parts:
        if part["type"] == "text":
            yield part["text"]
        else:
            yield next((item for chat, item in known if chat == part), None) or _file(part)


def _file(part: Record) -> Record | str:
    """The item for a Chat part that came in another format."""
    fields = media_fields(part)
    if part["type"] == "input_audio" and fields.get("data"):
        subtype = "mpeg" if fields.get("format") == "mp3" else fields.get("format")
        return {"kind": "binary", "data": fields["data"], "media_type": f"audio/{subtype}"}
    url = str(fields.get("url") or fields.get("file_data") or "")
    media_type, is_inline, data = url.removeprefix("data:").partition(";base64,")
    if url.startswith("data:") and is_inline:
        return {"kind": "binary", "data": data, "media_type": media_type}
    if url and part["type"] in ("image_url", "video_url"):
        return {"kind": part["type"].replace("_", "-"), "url": url}
    return str(placeholder(part)["text"])
