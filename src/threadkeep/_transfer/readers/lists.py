"""Conversations that are a plain list of messages: OpenAI's, LangChain's and ShareGPT's."""

from typing import Any

from threadkeep._base.checks import short_repr
from threadkeep._base.json import dumps, json_copy
from threadkeep._base.messages import Message
from threadkeep._codecs import langchain as langchain_messages
from threadkeep._codecs.fields import Record, expect, legacy_call, part, tool_call
from threadkeep._transfer.readers.conversation import Conversation, label, time_in, within
from threadkeep._transfer.readers.lenient import parsed
from threadkeep.errors import InputError

LIST_FIELDS = ("messages", "conversations", "conversation")

_TIMES = ("timestamp", "created_at", "createdAt", "create_time", "at", "time")
_ROLES = {
    **dict.fromkeys(["human", "user"], "user"),
    **dict.fromkeys(["gpt", "chatgpt", "bing", "bard", "ai", "model", "assistant", "function_call"], "assistant"),
    **dict.fromkeys(["observation", "function_response", "function", "tool"], "tool"),
    "system": "system",
    "developer": "developer",
}


def message_format(item: object) -> str | None:
    """The format that `item` is one message of, if any."""
    if not isinstance(item, dict) or any(isinstance(item.get(key), list) for key in LIST_FIELDS):
        return None
    if item.keys() >= {"role", "content"} and str(item.get("type")).lower() not in (
        "chat",
        "generic",
        "chatmessagechunk",
    ):
        return "openai"
    if "from" in item and "value" in item:
        return "sharegpt"
    if "type" in item and item.keys() & {"data", "content", "text", "kwargs"}:
        return "openai" if "role" in item and item["type"] == "message" else "langchain"
    return "openai" if "role" in item else None


def read(record: Record, items: list[Any]) -> Conversation:
    """`record` is the object around the list, if it has one."""
    found = Conversation(
        label(record, "session", "session_id", "sessionId", "conversation_id", "id"),
        user=label(record, "user", "user_id", "userId"),
        started=time_in(record, *_TIMES),
        metadata=_metadata(record),
    )
    if isinstance(found.metadata.get("tools"), str):
        found.left_out["Tool schemas that are not valid JSON. Their text is in the session's metadata."] += 1
    if system := part(record, "system", str):
        found.add({"role": "system", "content": system}, None)
    unanswered: list[str] = []
    for n, item in enumerate(items, 1):
        with within(f"message {n}"):
            format = message_format(item)
            if format is None:
                raise InputError(f'it is {short_repr(item)}. A message is like {{"role": "user", "content": "Hi"}}.')
            at = time_in(item, *_TIMES)
            if format == "openai":
                found.add(_openai(item), at)
            elif format == "sharegpt":
                for message in _sharegpt(item, n, unanswered):
                    found.add(message, at)
            elif item["type"] == "remove":
                found.left_out["LangChain's orders to remove a message, which are not messages."] += 1
            else:
                row = langchain_messages.to_row(item, 0)
                found.add(row.stored, at or _langchain_time(item), format=row.format, original=row.original)
    return found


def _metadata(record: Record) -> dict[str, Any]:
    kept = {key: record[key] for key in ("title", "context", "metadata") if record.get(key)}
    tools = record.get("tools") or record.get("functions")
    tools = parsed(tools) if isinstance(tools, str) else tools
    if tools:
        bare = isinstance(tools, list) and all(isinstance(tool, dict) and "type" not in tool for tool in tools)
        kept["tools"] = [{"type": "function", "function": tool} for tool in tools] if bare else tools
    return kept


def _openai(item: Record) -> Message:
    """The message unchanged, except that role aliases and the deprecated `function_call` form are converted."""
    written = part(item, "role", str).strip().lower()
    message = item | {"role": _ROLES.get(written, item["role"])}
    if written == "function":
        message |= {"tool_call_id": f"call_{item.get('name')}", "content": item.get("content") or ""}
    if (legacy := part(item, "function_call", dict)) and not item.get("tool_calls"):
        del message["function_call"]
        message["tool_calls"] = [legacy_call(legacy)]
    return message


def _langchain_time(item: Record) -> int | None:
    """LangChain keeps no time, but applications often put one among a message's own fields."""
    data = langchain_messages.normalized(item)["data"]
    return time_in(part(data, "additional_kwargs", dict), *_TIMES)


def _sharegpt(item: Record, number: int, unanswered: list[str]) -> list[Message]:
    """ShareGPT has no call ids, so results go to the `unanswered` calls in order."""
    speaker, text = part(item, "from", str).strip().lower(), expect(item["value"], "value", str)
    if speaker not in _ROLES:
        raise InputError(
            f"from is {short_repr(item['from'])}. Use one of: human, gpt, system, function_call, observation."
        )
    if _ROLES[speaker] == "tool":
        results = parsed(text) if len(unanswered) > 1 else None
        if isinstance(results, list) and len(results) == len(unanswered):
            texts = [each if isinstance(each, str) else dumps(json_copy(each, "value")) for each in results]
        else:
            texts = [text]
        ids = [unanswered.pop(0) if unanswered else f"call_{number}" for _ in texts]
        return [{"role": "tool", "tool_call_id": id, "content": each} for id, each in zip(ids, texts, strict=True)]
    unanswered.clear()
    if speaker == "function_call":
        written = parsed(text)
        calls = written if isinstance(written, list) else [written]
        if not calls or not all(isinstance(call, dict) for call in calls):
            raise InputError(f'value is {short_repr(text)}. A function_call is JSON with "name" and "arguments".')
        made = [tool_call(f"call_{number}_{n}", c.get("name"), c.get("arguments")) for n, c in enumerate(calls)]
        unanswered += [call["id"] for call in made]
        return [{"role": "assistant", "content": None, "tool_calls": made}]
    return [{"role": _ROLES[speaker], "content": text}]
