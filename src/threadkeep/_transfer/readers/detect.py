"""Finding the conversations in a JSON file, and the format of each, by their content."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from functools import partial
from typing import Any, NamedTuple

from threadkeep._base.checks import short_repr
from threadkeep._codecs.fields import Record, expect, part
from threadkeep._transfer.readers import (
    advice,
    agent_logs,
    claude,
    deepseek,
    librechat,
    lists,
    llamaindex,
    mem0,
    open_webui,
)
from threadkeep._transfer.readers.chatgpt import tree as chatgpt
from threadkeep._transfer.readers.conversation import Conversation
from threadkeep._transfer.readers.json_stream import MAX_CHARACTERS, Scanner, Value
from threadkeep._transfer.readers.lenient import objects
from threadkeep._transfer.readers.sources import Source
from threadkeep.errors import InputError

_LIST_FIELDS = (*lists.LIST_FIELDS, "messagesTree", "items", "history", "data")

Read = Callable[[], Conversation | mem0.ForeignFact]


class Found(NamedTuple):
    """A conversation or a memory that has yet to be read. `read` raises `InputError` if it has a fault."""

    place: str
    format: str | None  # Empty for a history with nothing in it, and None for what is not understood.
    read: Read


def contents(source: Source, advanced: Callable[[int], object]) -> Iterator[Found]:
    with closing(source.pieces(100, lambda _: None)) as pieces:
        if fault := advice.for_opening(next(pieces, b"")):
            raise source.broken("line 1", fault)
    if format := agent_logs.format_of(source):
        yield Found(source.place("the conversation"), format, partial(agent_logs.read, format, source, advanced))
        return
    number = 0
    for line, data in _group_messages(source, Scanner(source, advanced)):
        for format, read in _readers_for(data):
            number += 1
            title = (data.get("title") or data.get("name")) if isinstance(data, dict) else None
            named = f" {short_repr(title)}" if isinstance(title, str) and title else ""
            noun = "memory" if format == mem0.FORMAT else "conversation" if format else "item"
            yield Found(source.place(f"{noun} {number}{named} (line {line})"), format, read)


def _group_messages(source: Source, values: Iterable[Value]) -> Iterator[tuple[int, Any]]:
    """Values with their lines. Messages that follow one another, in an array or one to a line, become one list."""
    run: list[Value] = []
    size, has_message = 0, False

    def ended() -> list[tuple[int, Any]]:
        # A stray value among messages is reported as an error in their conversation.
        return [(run[0].line, [each.data for each in run])] if has_message else [(v.line, v.data) for v in run]

    for value in values:
        is_message = lists.message_format(value.data) is not None and not mem0.is_memory(value.data)
        is_conversation = not is_message and _readers_for(value.data)[0][0] is not None
        if is_conversation or (run and run[0].array != value.array):
            yield from ended()
            run, size, has_message = [], 0, False
        if is_conversation:
            yield value.line, value.data
            continue
        run.append(value)
        size, has_message = size + value.size + 1, has_message or is_message
        if size > MAX_CHARACTERS:
            fault = f"the conversation is longer than {MAX_CHARACTERS:,} characters. Split it"
            raise source.broken(f"line {run[0].line}", fault if has_message else f"it is not {advice.KNOWN}")
        if len(run) == 1000 and not has_message:
            yield from ended()
            run, size = [], 0
    yield from ended()


def _readers_for(data: Any, *, outermost: bool = True) -> list[tuple[str | None, Read]]:
    """A format and a reader for each conversation in `data`. An unknown format gets a reader that raises."""
    if (memories := mem0.memories(data)) is not None:
        # What lies beside the memories is reported once, with the first.
        readers = [partial(mem0.read, item, None if n else data) for n, item in enumerate(memories)]
        return [(mem0.FORMAT, read) for read in readers] or [("", Conversation)]
    if (histories := llamaindex.histories(data)) is not None:
        found: list[tuple[str | None, Read]] = [
            ("" if items == [] else "llamaindex", partial(llamaindex.read, key, items))
            for key, items in histories.items()
        ]
        return found or [("", Conversation)]
    if isinstance(data, list) and llamaindex.is_history(data):
        return [("llamaindex", partial(llamaindex.read, "", data))]
    if isinstance(data, list) and (format := _list_format(data)):
        return [(format, partial(lists.read, {}, data))]
    if isinstance(data, dict):
        if deepseek.recognises(data):
            return [("deepseek", partial(deepseek.read, data))]
        if open_webui.recognises(data):
            return [("open-webui", partial(open_webui.read, data))]
        if "mapping" in data and not _list_format(objects(data, "messages")):
            return [("chatgpt", partial(chatgpt.read, data))]
        if "chat_messages" in data:
            return [("claude", partial(claude.read, data))]
        if librechat.recognises(data):
            return [("librechat", partial(librechat.read, data))]
        inner = [data[key] for key in _LIST_FIELDS if isinstance(data.get(key), list)]
        for items in inner:
            if format := _list_format(items):
                return [(format, partial(lists.read, data, items))]
        if inner and not any(inner) and not objects(data, *data.keys() - {"tools", "functions"}):
            return [("", Conversation)]
        if outermost and inner:  # An object around a list of conversations.
            found = [each for items in inner for item in items for each in _readers_for(item, outermost=False)]
            if known := next((format for format, _ in found if format), None):
                return [(format or known, read) for format, read in found]
        if _is_langchain_js(data):
            sessions = [(user, *session) for user, sessions in data.items() for session in sessions.items()]
            return [("langchain-js", partial(_langchain_js, *each)) for each in sessions] or [("", Conversation)]
    return [(None, partial(_unknown, data))]


def _list_format(items: Any) -> str | None:
    return next(filter(None, map(lists.message_format, items)), None)


def _is_langchain_js(data: Record) -> bool:
    """Users, each with sessions, each with messages or a context. Clearing a session removes it."""
    if not data or not all(isinstance(sessions, dict) for sessions in data.values()):
        return False
    sessions = [session for each in data.values() for session in each.values()]
    return not sessions or any(isinstance(each, dict) and each.keys() & {"messages", "context"} for each in sessions)


def _langchain_js(user: str, name: str, session: Any) -> Conversation:
    found = lists.read(expect(session, f"The session {short_repr(name)}", dict), part(session, "messages", list))
    found.user, found.name = user or None, name or None
    return found


def _unknown(data: Any) -> Conversation:
    raise InputError(advice.for_value(data))
