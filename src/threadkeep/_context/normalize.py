"""One stored message, as a provider is sent it."""

from typing import Any

from threadkeep._base.blocks import is_source_block
from threadkeep._base.json import dumps, parsed_arguments, sendable, without_surrogates
from threadkeep._base.media import MEDIA, media_fields
from threadkeep._base.messages import (
    REASONING_BLOCKS,
    REASONING_PARTS,
    REASONING_TEXT,
    RUNNING,
    Message,
    call_fields,
    text_of,
    with_reasoning_apart,
)
from threadkeep._context.providers import Provider

STANDARD_FIELDS = ("role", "content", "name", "tool_calls", "tool_call_id")

_REASONING = (*REASONING_TEXT, *REASONING_BLOCKS)
_REPLY_ONLY = ("annotations", "refusal", "parsed", "logprobs", "function_call", "audio", RUNNING)
_UNSIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}


def normalize(stored: Message, provider: Provider, *, reasoning: bool, open_turn: bool) -> Message | None:
    """A legal copy of a user, assistant or tool message, or None if it has nothing to send."""
    message: Message = {
        key: sendable(value)
        for key, value in with_reasoning_apart(stored).items()
        if key in STANDARD_FIELDS or (provider.unknown_fields and key not in _REPLY_ONLY)
        if value is not None and value != []
    }
    if not message.get("name"):
        message.pop("name", None)
    if message["role"] != "tool":
        message.pop("tool_call_id", None)
    if isinstance(message.get("content"), list):
        parts = (part for part in message["content"] if provider.blank_text or not _blank([part]))
        message["content"] = [_part(part, message["role"], provider) for part in parts] or ""
    if not reasoning or message["role"] != "assistant":
        message = without_reasoning(message)
    if message["role"] == "assistant":
        return _reply(message, stored, provider, reasoning, open_turn)
    message.setdefault("content", "")
    if not provider.blank_text and _blank(message["content"]):
        message["content"] = "(empty)"
    return message


def without_reasoning(message: Message) -> Message:
    bare = {key: value for key, value in message.items() if key not in _REASONING}
    if isinstance(bare.get("content"), list):
        bare["content"] = [part for part in bare["content"] if part["type"] not in REASONING_PARTS] or ""
    return bare


def late_result(result: Message) -> Message:
    """A further result of a call that was still running. Chat has one result a call, so this one is put in words."""
    text = f"[Result of the earlier call {result['tool_call_id']}]\n{text_of(result)}"
    return {"role": "user", "content": [{"type": "text", "text": text}]}


def in_chat_form(message: Message) -> Message:
    """A message of another format's prompt, without the media that only that format takes."""
    if not isinstance(message.get("content"), list):
        return message
    in_result = message["role"] == "tool"
    parts = (
        placeholder(part) if _is_foreign(part) or (in_result and part["type"] != "text") else part
        for part in message["content"]
    )
    return message | {"content": list(parts)}


def _is_foreign(part: dict[str, Any]) -> bool:
    """Chat takes no image by its id, and no file by its address."""
    fields = media_fields(part)
    return is_source_block(part) or "file_url" in fields or (part["type"] == "image_url" and not fields.get("url"))


def placeholder(part: dict[str, Any]) -> dict[str, Any]:
    return {"type": "text", "text": f"[{MEDIA.get(part['type'], 'attachment')} not shown]"}


def _blank(content: Any) -> bool:
    if isinstance(content, list):
        return all(part["type"] == "text" and _blank(part["text"]) for part in content)
    return not content or content.isspace()


def _reply(message: Message, stored: Message, provider: Provider, reasoning: bool, open_turn: bool) -> Message | None:
    if _blank(without_reasoning(message).get("content")):
        audio = stored.get("audio")
        spoken = stored.get("refusal") or (audio.get("transcript") if isinstance(audio, dict) else None)
        if isinstance(spoken, str) and spoken.strip():
            message["content"] = without_surrogates(spoken)
        elif "tool_calls" not in message:
            return None
        elif _blank(message.get("content")):
            message["content"] = provider.no_text
    if "tool_calls" in message:
        calls = message["tool_calls"] = [_call(call, provider) for call in message["tool_calls"]]
        if provider.signed_calls and open_turn and "thought_signature" not in dumps(calls[0].get("extra_content")):
            calls[0]["extra_content"] = _UNSIGNED
    if reasoning and provider.reasoning_field:
        texts = [message.pop(key) for key in REASONING_TEXT if key in message]
        if texts or provider.reasoning == "with tools":
            message[provider.reasoning_field] = next((text for text in texts if text and isinstance(text, str)), "")
    return message


def _call(call: dict[str, Any], provider: Provider) -> dict[str, Any]:
    kind, field = call_fields(call)
    arguments = call[kind][field]
    if kind == "function" and parsed_arguments(arguments) is None:
        # Servers parse the arguments to render them, so one bad call would fail every later request.
        arguments = dumps({"raw": arguments}) if arguments.strip() else "{}"
    unknown = {key: value for key, value in call.items() if provider.unknown_fields and key != "index"}
    return unknown | {"id": call["id"], "type": kind, kind: {"name": call[kind]["name"], field: arguments}}


def _part(part: dict[str, Any], role: str, provider: Provider) -> dict[str, Any]:
    if role == "tool" and part["type"] != "text" and not (provider.result_media and part["type"] in MEDIA):
        return placeholder(part)
    if role == "assistant" and part["type"] in MEDIA:
        return placeholder(part)
    if part["type"] == "image_url" and not provider.image_links:
        url = str(media_fields(part).get("url"))
        if not url.startswith("data:"):
            return {"type": "text", "text": f"[image: {url}]"}
    if provider.unknown_fields or part["type"] in REASONING_PARTS:
        return part
    if part["type"] not in part:  # Another API's form, of which nothing would be left.
        return placeholder(part)
    return {key: value for key, value in part.items() if key in ("type", part["type"], *provider.part_fields)}
