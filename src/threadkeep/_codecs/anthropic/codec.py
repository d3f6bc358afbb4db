"""The codec for Anthropic's Messages API. A prompt is turned back into the blocks that its entries came from."""

import re
from collections.abc import Iterator
from typing import Any

from threadkeep._base.blocks import (
    FORMAT,
    THINKING,
    Block,
    blocks_of,
    chat_part,
    has_compaction,
    is_call,
    is_result,
    is_server_call,
    is_server_result,
    is_source_block,
)
from threadkeep._base.checks import short_repr
from threadkeep._base.json import clone, parsed_arguments, sendable
from threadkeep._base.media import media_fields
from threadkeep._base.messages import Message, call_parts, check_messages, text_of, text_part, written_text
from threadkeep._base.tokens import Count
from threadkeep._base.types import Row
from threadkeep._codecs.protocol import SourcedMessage, SourcedPrompt
from threadkeep._context.cache_markers import drop_surplus_markers
from threadkeep._context.normalize import late_result, placeholder
from threadkeep.errors import InputError

_ROLES = ("user", "assistant", "system")
_SDK_FIELDS = ("parsed_output",)  # The SDK adds them to a reply, and the API refuses them.
_DATA_URL = re.compile(r"data:([^;,]+);base64,")
_IMAGE_TYPES = ("image/jpeg", "image/png", "image/gif", "image/webp")


def decode(messages: Any, at: int) -> list[Row]:
    checked = check_messages(messages)
    for n, message in enumerate(checked):
        _check(message, f"messages[{n}]")
    return [Row(message, at, format=FORMAT) for message in checked]


def _check(message: Message, where: str) -> None:
    if message["role"] not in _ROLES or message.get("tool_calls") or message.get("content") is None:
        raise InputError(f'{where} is a Chat Completions message. Leave format out, or pass format="chat".')
    for n, block in enumerate(blocks_of(message["content"])):
        found = f"{where}.content[{n}] is {short_repr(block)}."
        is_whole_call = is_call(block) and isinstance(block.get("input"), dict)
        if block["type"] == "tool_use" and not (is_whole_call and message["role"] == "assistant"):
            raise InputError(f'{found} A tool_use is in an assistant message, with "id", "name" and a dict as "input".')
        if block["type"] == "tool_result" and not (is_result(block) and message["role"] == "user"):
            raise InputError(f'{found} A tool_result is in a user message, with a "tool_use_id".')


def encode(prompt: SourcedPrompt, count: Count) -> dict[str, Any]:
    """`messages`, and `system` if there is any."""
    request: dict[str, Any] = {}
    messages: list[Message] = []
    calls: dict[str, str] = {}  # From the id under which each call is sent, to the one that it was stored with.
    for sent in prompt.messages:
        match sent.message["role"]:
            case "system":
                request["system"] = text_of(sent.message)
            case "assistant":
                calls |= _stored_ids(sent)
                _append(messages, "assistant", _reply(sent))
            case "tool":
                _append(messages, "user", [_result(sent, calls)])
            case _:
                is_filler = sent is prompt.messages[-1] and not sent.sources  # It only asks the model to go on.
                if not (is_filler and _is_paused(prompt)):
                    _append(messages, "user", _question(sent, calls))
        messages += clone(list(sent.carried))
    _keep_server_tools_whole(messages)
    if len(messages) > 1 and has_compaction(messages[1]) and not _has_entry(prompt):
        del messages[0]  # It only stood in for a user message, and the block must come first.
    messages = sendable(messages)
    drop_surplus_markers(messages, prompt.tools)
    return request | {"messages": messages}


def _has_entry(prompt: SourcedPrompt) -> bool:
    """Whether the prompt's first user message stands for an entry."""
    return bool(next(sent for sent in prompt.messages if sent.message["role"] == "user").sources)


def _keep_server_tools_whole(messages: list[Message]) -> None:
    """Spell out a server tool's call or result whose other half is not sent. The last reply's call may be waiting."""
    replies = [each for each in messages if each["role"] == "assistant" and isinstance(each["content"], list)]
    blocks = [block for reply in replies for block in reply["content"]]
    called = {block.get("id") for block in blocks if is_server_call(block)}
    whole = called & {block.get("tool_use_id") for block in blocks if is_server_result(block)}
    last = next((each for each in reversed(messages) if each["role"] == "assistant"), None)
    for reply in replies:
        for place, block in enumerate(reply["content"]):
            lacks_result = is_server_call(block) and block.get("id") not in whole and reply is not last
            if lacks_result or (is_server_result(block) and block["tool_use_id"] not in whole):
                reply["content"][place] = chat_part(block)


def _waiting_server_calls(row: Row | None) -> list[Block]:
    own = blocks_of(row.given["content"]) if row and row.given else []
    answered = {block["tool_use_id"] for block in own if is_server_result(block)}
    return [clone(block) for block in own if is_server_call(block) and block.get("id") not in answered]


def _append(messages: list[Message], role: str, content: str | list[Block]) -> None:
    """The two roles take turns, and results come before any text."""
    if not messages or messages[-1]["role"] != role:
        messages.append({"role": role, "content": content})
    else:
        messages[-1]["content"] = blocks_of(messages[-1]["content"]) + blocks_of(content)
    if role == "user" and isinstance(messages[-1]["content"], list):
        messages[-1]["content"].sort(key=lambda block: not is_result(block))


def _is_paused(prompt: SourcedPrompt) -> bool:
    """Whether the last reply stopped within a server tool's work. Then it goes on with no user message after it."""
    rows = prompt.messages[-2].sources if len(prompt.messages) > 1 else []
    if len(rows) != 1 or prompt.has_question:
        return False
    reply = rows[0].given
    if reply is None or rows[0].id != prompt.context.window[-1]:
        return False
    blocks = blocks_of(reply["content"])
    ends_in_server_call = bool(blocks) and blocks[-1]["type"] == "server_tool_use"
    return reply.get("stop_reason") == "pause_turn" or ends_in_server_call


def _stored_ids(sent: SourcedMessage) -> dict[str, str]:
    stored = [call["id"] for row in sent.sources for call in row.message.get("tool_calls") or ()]
    return dict(zip((call["id"] for call in sent.message.get("tool_calls", ())), stored, strict=False))


def _own_blocks(sent: SourcedMessage) -> Iterator[Block]:
    return (block for row in sent.sources if row.given for block in blocks_of(row.given["content"]))


def _reply(sent: SourcedMessage) -> str | list[Block]:
    """The entry's own blocks, or new ones if it came in another format or its text has changed."""
    message, row = sent.message, sent.only_source
    calls = message.get("tool_calls", ())
    if row is None or row.given is None or sent.clipped or text_of(row.message) != written_text(row.message):
        blocks = [*_signed_thinking(message), *blocks_of(text_of(message)), *map(_call_block, calls)]
        blocks += _waiting_server_calls(row)
        return text_of(message) if len(blocks) == 1 and not calls else _without_blanks(blocks)
    if isinstance(row.given["content"], str):
        return row.given["content"]
    ids, own = (call["id"] for call in calls), []
    for block in clone(row.given["content"]):
        if block["type"] not in THINKING or "thinking_blocks" in message:
            kept = {key: value for key, value in block.items() if key not in _SDK_FIELDS}
            own.append(kept | {"id": next(ids)} if is_call(block) else kept)
    return _without_blanks(own)


def _signed_thinking(message: Message) -> list[Block]:
    """Another model's reasoning cannot be sent as thinking."""
    blocks = blocks_of(message.get("thinking_blocks")) + blocks_of(message.get("content"))
    return [block for block in blocks if block["type"] in THINKING and (block.get("signature") or block.get("data"))]


def _result(sent: SourcedMessage, calls: dict[str, str]) -> Block:
    call, content = sent.message["tool_call_id"], sent.message["content"]
    results = filter(is_result, _own_blocks(sent))
    own = next((result for result in results if result["tool_use_id"] == calls.get(call)), None)
    block = (clone(own) if own else {"type": "tool_result"}) | {"tool_use_id": call}
    if own and not sent.clipped and (isinstance(own.get("content"), str) or not own.get("content")):
        return block
    known = [(chat_part(each), each) for each in blocks_of(own.get("content"))] if own else []
    return block | {"content": _content(content, known)}


def _question(sent: SourcedMessage, calls: dict[str, str]) -> str | list[Block]:
    known = [(chat_part(block), block) for block in _own_blocks(sent) if not is_result(block)]
    for block in filter(is_result, _own_blocks(sent)):
        if calls.get(call := block["tool_use_id"]) == call:
            results = (each for row in sent.sources for each in row.chat_messages if each.get("tool_call_id") == call)
            known += [(late_result(result)["content"][0], block) for result in results]
    return _content(sent.message["content"], known)


def _content(content: str | list[Block], known: list[tuple[Block, Block]]) -> str | list[Block]:
    """`known` pairs the entries' own blocks with the parts that stand for them."""
    if isinstance(content, str):
        return content
    blocks = []
    for part in content:
        own = next((block for chat, block in known if chat == part), part)
        blocks.append(_native_block(part) if own == part else clone(own))
    return _without_blanks(blocks)


def _without_blanks(blocks: list[Block]) -> list[Block]:
    return [block for block in blocks if block["type"] != "text" or block["text"].strip()]


def _call_block(call: Block) -> Block:
    name, arguments = call_parts(call)
    parsed = None if call["type"] == "custom" else parsed_arguments(arguments)
    return {
        "type": "tool_use",
        "id": call["id"],
        "name": name,
        "input": {"input": arguments} if parsed is None else parsed,
    }


def _native_block(part: Block) -> Block:
    """The block for a part that came in another format. Media that the API does not take become a placeholder."""
    if is_source_block(part):
        return part
    marker = {"cache_control": part["cache_control"]} if "cache_control" in part else {}
    if part["type"] == "text":
        return text_part(part["text"]) | marker
    fields = media_fields(part)
    url = str(fields.get("url") or fields.get("file_data") or fields.get("file_url"))
    if inline := _DATA_URL.match(url):
        source = {"type": "base64", "media_type": inline[1], "data": url[inline.end() :]}
        if inline[1] in _IMAGE_TYPES or inline[1] == "application/pdf":
            return {"type": "image" if inline[1] in _IMAGE_TYPES else "document", "source": source} | marker
    elif url.startswith(("http://", "https://")):
        is_pdf = part["type"] == "file" and url.partition("?")[0].lower().endswith(".pdf")
        if is_pdf or part["type"] == "image_url":
            return {"type": "document" if is_pdf else "image", "source": {"type": "url", "url": url}} | marker
    return placeholder(part)
