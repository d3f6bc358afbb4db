"""Stubs: what stands in a prompt for an old tool result or a long argument, and how to read it again."""

from typing import Any

from threadkeep._base.json import dumps, parsed_arguments, without_surrogates
from threadkeep._base.messages import REASONING_TEXT, Message, call_fields, text_of
from threadkeep._context.normalize import in_chat_form, without_reasoning

READ_TOOL = "read_memory"

# In bytes of UTF-8, which follow tokens closely enough in any script.
_SHORT_RESULT = 100
_RESULT_OPENING = 32
_SHORT_VALUE = 80
_LATER_VALUE_OPENING = 16
_LONGEST_NOTE = 4000
_MOST_ARGUMENTS = 12


def offers_reading(tools: list[Any] | None) -> bool:
    """Whether the model has the memory tool that reads an entry. A schema may be in any API's form."""
    schemas = (tool["function"] if isinstance(tool.get("function"), dict) else tool for tool in tools or ())
    return any(schema.get("name") == READ_TOOL for schema in schemas)


def stub(message: Message, entry: int, *, readable: bool) -> Message | None:
    """The short form of a tool result or of a message with calls. None for any other message, and if none is needed."""
    if message["role"] == "tool":
        short = _result(message, entry, readable)
    elif "tool_calls" in message:
        short = _calls(message, f"; {READ_TOOL} id={entry}" if readable else "")
    else:
        return None
    return None if short == message else short


def _result(message: Message, entry: int, readable: bool) -> Message:
    message = in_chat_form(message)
    text = text_of(message)
    if _opening(text, _SHORT_RESULT) == text:
        return message
    opening = _opening(" ".join(text[: 4 * _SHORT_RESULT].split()), _RESULT_OPENING)
    lines = text.count("\n", 0, -1) + 1
    size = f"{lines} lines" if lines > 1 else f"{len(text)} characters"
    how_to_read = f"{READ_TOOL} id={entry}" if readable else f"entry {entry}, call again if needed"
    return message | {"content": f"{opening}… [{size} cut; {how_to_read}]"}


def _calls(message: Message, how_to_read: str) -> Message:
    """The note and the outline of each call. A provider that wants the field of reasoning still gets it, empty."""
    short = without_reasoning(message) | {field: "" for field in REASONING_TEXT if field in message}
    note = text_of(short)
    if (kept := _shortened(note, _LONGEST_NOTE, _LONGEST_NOTE, how_to_read)) != note:
        short["content"] = kept
    elif short.get("content") == "" and message.get("content"):
        short["content"] = None  # It held reasoning alone.
    return short | {"tool_calls": [_call(call, how_to_read) for call in message["tool_calls"]]}


def _call(call: dict[str, Any], how_to_read: str) -> dict[str, Any]:
    kind, field = call_fields(call)
    text = call[kind][field]
    if _opening(text, _SHORT_VALUE) == text:
        return call
    arguments = parsed_arguments(text) if kind == "function" else None
    if arguments is None:
        short = _shortened(text, _SHORT_VALUE, _SHORT_VALUE, how_to_read)
    else:
        outline = _outline(arguments, how_to_read)
        short = text if outline == arguments else without_surrogates(dumps(outline))
    return call | {kind: call[kind] | {field: short}}


def _outline(arguments: dict[str, Any], how_to_read: str) -> dict[str, Any]:
    """The first argument usually says what the call is about, so more of it is kept."""
    outline = {}
    for n, (name, value) in enumerate(list(arguments.items())[:_MOST_ARGUMENTS]):
        text = value if isinstance(value, str) else dumps(value)
        short = _shortened(text, _SHORT_VALUE, _LATER_VALUE_OPENING if n else _SHORT_VALUE, how_to_read)
        outline[name] = value if short == text else short
        if short != text:
            how_to_read = ""  # A call says only once how to read it.
    if len(arguments) > _MOST_ARGUMENTS:
        outline["…"] = f"[{len(arguments) - _MOST_ARGUMENTS} more cut{how_to_read}]"
    return outline


def _shortened(text: str, longest: int, opening: int, how_to_read: str) -> str:
    if _opening(text, longest) == text:
        return text
    kept = _opening(text, opening) if opening < _SHORT_VALUE else text[:opening]
    return min(text, f"{kept}…[{len(text) - len(kept)} cut{how_to_read}]", key=len)


def _opening(text: str, size: int) -> str:
    """The start of `text`, up to `size` bytes."""
    return text[:size].encode(errors="replace")[:size].decode(errors="ignore")
