"""Anthropic's messages, read as Chat messages.

The log keeps such a message as it came, since it is a valid Chat message too, though with another meaning: its calls
and results are blocks of content, and one user message can hold several results.
"""

from typing import Any

from threadkeep._base.json import dumps
from threadkeep._base.messages import RESULTS, RUNNING, Message, text_part, written_text

Block = dict[str, Any]

FORMAT = "anthropic"
THINKING = ("thinking", "redacted_thinking")

_NOT_TEXT = ("type", "id", "tool_use_id", "cache_control", "encrypted_content", "encrypted_index", "signature")


def blocks_of(content: Any) -> list[Block]:
    """Any content as a list of blocks. What is no block becomes text."""
    if not isinstance(content, list):
        return [text_part(content if isinstance(content, str) else dumps(content))] if content else []
    return [block if _is_block(block) else text_part(dumps(block)) for block in content]


def is_call(block: Block) -> bool:
    return block["type"] == "tool_use" and _has_text(block, "id") and _has_text(block, "name")


def is_result(block: Block) -> bool:
    return block["type"] == "tool_result" and _has_text(block, "tool_use_id")


def is_server_call(block: Block) -> bool:
    return block["type"] in ("server_tool_use", "mcp_tool_use")


def is_server_result(block: Block) -> bool:
    return block["type"].endswith("_tool_result") and _has_text(block, "tool_use_id")


def has_compaction(message: Message) -> bool:
    """Whether it holds the API's own summary, which stands for all that came before."""
    return any(block["type"] == "compaction" for block in blocks_of(message.get("content")))


def is_source_block(part: Block) -> bool:
    """Whether a part holds its content under `source`, as Anthropic's media do. Chat's hold it under their type."""
    return "source" in part and part["type"] not in part


def is_anthropic(message: Message) -> bool:
    """Whether a message shows by itself that it is Anthropic's: it has tool blocks, or is that API's reply."""
    content, role = message.get("content"), message.get("role")
    if not isinstance(content, list) or message.get("tool_calls"):
        return False
    if role == "assistant":
        return ("stop_reason" in message and message.get("type") == "message") or any(map(is_call, content))
    return role == "user" and any(map(is_result, content))


def chat_messages(message: Message) -> list[Message]:
    """A reply is one message. A user message is one for each result, and then one for the rest if there is any."""
    if message["role"] == "assistant":
        return [_reply(blocks_of(message.get("content")))]
    if not isinstance(message["content"], list):
        return [message]
    results = [_result(block) for block in message["content"] if is_result(block)]
    parts = [chat_part(block) for block in message["content"] if not is_result(block)]
    if results and not parts:
        return results
    return [*results, message | {"content": parts}]


def as_one(messages: list[Message]) -> Message:
    """The `chat_messages` of one entry as one, to search and quote. Results alone make a tool message."""
    *results, last = messages
    if not results:
        return last
    if last["role"] == "user":
        return last | {RESULTS: "\n".join(map(written_text, results))}
    return results[0] | {"content": [part for result in messages for part in blocks_of(result["content"])]}


def chat_part(block: Block) -> Block:
    """A block of a user message or of a result. One that Chat has no part for is spelled out as text."""
    source = block["source"] if isinstance(block.get("source"), dict) else {}
    marker = {"cache_control": block["cache_control"]} if block.get("cache_control") else {}
    data_url = f"data:{source.get('media_type')};base64,{source.get('data')}" if "data" in source else None
    match block["type"], source.get("type"):
        case "text", _:
            part = text_part(block["text"])
        case "image_url" | "input_audio" | "file" | "video_url", _:
            part = block
        case "image", "base64" | "url":
            part = {"type": "image_url", "image_url": {"url": data_url or source.get("url")}}
        case "document", "base64":
            part = {"type": "file", "file": {"file_data": data_url, "filename": block.get("title") or "document.pdf"}}
        case "document", "text":
            part = text_part("\n".join(str(text) for text in (block.get("title"), source.get("data")) if text))
        case "document", "url":  # Chat has no such part, but the Responses API has.
            part = {"type": "file", "file": {"file_url": source.get("url")}}
        case "image" | "document", "file":  # Only Anthropic can fetch it, but it is counted as media.
            part = {"type": block["type"], "source": source}
        case _:
            part = text_part(_spelled_out(block))
    return part | marker


def _reply(blocks: list[Block]) -> Message:
    said = [block for block in blocks if block["type"] not in THINKING and not is_call(block)]
    between = "" if any(block.get("citations") for block in said) else "\n\n"  # Citations cut a sentence in pieces.
    text = between.join(block["text"] if block["type"] == "text" else _spelled_out(block) for block in said)
    reply: Message = {"role": "assistant", "content": text}
    if thinking := [block for block in blocks if block["type"] in THINKING]:
        reply["thinking_blocks"] = thinking
    if calls := [_call(block) for block in blocks if is_call(block)]:
        reply |= {"content": text or None, "tool_calls": calls}
    return reply


def _call(block: Block) -> Block:
    function = {"name": block["name"], "arguments": dumps(block.get("input") or {})}
    return {"id": block["id"], "type": "function", "function": function}


def _result(block: Block) -> Message:
    content = block.get("content")
    parts = content if isinstance(content, str) else [chat_part(each) for each in blocks_of(content)] or ""
    result = {"role": "tool", "tool_call_id": block["tool_use_id"], "content": parts}
    return result | {RUNNING: True} if block.get("status") == "running" else result


def _spelled_out(block: Block) -> str:
    """A server tool's work, or an unknown block, so that it is counted and found."""
    return f"[{block['type']}] {dumps(_readable(block))}"


def _readable(value: Any) -> Any:
    if isinstance(value, list):
        return [_readable(item) for item in value]
    if not isinstance(value, dict):
        return value
    hidden = (*_NOT_TEXT, "data") if value.get("type") == "base64" else _NOT_TEXT
    return {key: _readable(item) for key, item in value.items() if key not in hidden and item is not None}


def _is_block(value: Any) -> bool:
    if not isinstance(value, dict) or not isinstance(value.get("type"), str):
        return False
    return value["type"] != "text" or isinstance(value.get("text"), str)


def _has_text(block: Block, key: str) -> bool:
    return isinstance(block.get(key), str) and bool(block[key])
