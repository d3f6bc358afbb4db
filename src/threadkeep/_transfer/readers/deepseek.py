"""A conversation from DeepSeek: a tree of messages, each a list of fragments.

`conversations.json` has the tree as a `mapping` of nodes. A file in `chat_sessions/` lists the messages, and names the
end of the active branch.
"""

import re
from collections import Counter

from threadkeep._base.checks import short_repr
from threadkeep._codecs.fields import Record, expect, part, records
from threadkeep._transfer.readers import shown
from threadkeep._transfer.readers.conversation import Conversation, active_branch, label, ordinal, time_in, within
from threadkeep._transfer.readers.lenient import inside, listed, objects, string
from threadkeep._transfer.readers.shown import link, mark, paragraphs, site
from threadkeep._transfer.readers.steps import Steps
from threadkeep.errors import InputError

_TOOLS = {
    "SEARCH": "search",
    "TOOL_SEARCH": "search",
    "TOOL_IMAGE_SEARCH": "image_search",
    "TOOL_OPEN": "open",
    "READ_LINK": "open",
    "TOOL_FIND": "find",
}
_CITATION = re.compile(shown.CODE + r"|\[(citation|reference):(\d+)\]", re.DOTALL)
_OF_OTHER_FORMATS = ("content", "tool_calls", "value", "data")


def recognises(record: Record) -> bool:
    mapping = record.get("mapping")
    nodes = mapping.values() if isinstance(mapping, dict) else ()
    items = [inside(node, "message") for node in nodes] + listed(record, "messages")
    return any(inside(item, "fragments") is not None and not item.keys() & _OF_OTHER_FORMATS for item in items)


def read(record: Record) -> Conversation:
    found = Conversation(label(record, "id"), stable_id=True, started=time_in(record, "inserted_at"))
    if title := label(record, "title"):
        found.metadata["title"] = title
    items, parents = _tree(record)
    times = {id: time_in(item, "inserted_at") for id, item in items.items()}
    for id in active_branch(parents, times, found.left_out, ordinal(record, "current_message_id")):
        with within(f"message {short_repr(id)}"):
            model = label(items[id], "model")
            for message in _steps(id, items[id], found.left_out).messages:
                is_reply = model and message["role"] == "assistant"
                # A reply is often dated a few milliseconds before its question.
                at = max(times[id] or 0, found.rows[-1].at if found.rows else 0)
                found.add(message, at, metadata={"model": model} if is_reply else None)
    return found


def _tree(record: Record) -> tuple[dict[str, Record], dict[str, str | None]]:
    """The messages and their parents, by id."""
    if nodes := part(record, "mapping", dict):
        nodes = {id: expect(node, f"The node {short_repr(id)}", dict) for id, node in nodes.items()}
        items = {id: item for id, node in nodes.items() if (item := part(node, "message", dict))}
        return items, {id: label(nodes[id], "parent") for id in items}
    messages = records(record, "messages")
    items = {ordinal(item, "id") or str(n): item for n, item in enumerate(messages, 1)}
    if len(items) < len(messages):
        raise InputError("Two of its messages have the same id. Export it again.")
    return items, {id: ordinal(item, "parent_id") for id, item in items.items()}


def _steps(id: str, item: Record, left_out: Counter[str]) -> Steps:
    steps, fragments = Steps(), records(item, "fragments")
    cited = {ordinal(page, "cite_index"): page for fragment in fragments for page in _pages(fragment)}
    speaker = "user" if any(each.get("type") in ("REQUEST", "FILE") for each in fragments) else "assistant"
    for n, fragment in enumerate(fragments):
        kind = part(fragment, "type", str)
        if kind == "REQUEST":
            steps.say("user", part(fragment, "content", str))
        elif kind in ("RESPONSE", "TEMPLATE_RESPONSE"):
            steps.say("assistant", _with_links(part(fragment, "content", str), cited, left_out))
        elif kind == "THINK":
            steps.think(_with_links(part(fragment, "content", str), cited, left_out))
        elif kind in _TOOLS:
            result = paragraphs(*map(_described, _pages(fragment))) or string(fragment, "content")
            steps.use_tool(f"call_{id}_{n}", _TOOLS[kind], _arguments(fragment), result)
        elif kind == "FILE":
            steps.say("user", _files(fragment, left_out))
        else:
            steps.say(speaker, mark(kind.lower() or "fragment", string(fragment, "content")))
            left_out[f"Notices and other fragments, of the kind {short_repr(kind)}. A mark stands for each."] += 1
    steps.say("user", _files(item, left_out))
    left_out["Messages with no text."] += not steps.messages
    return steps


def _arguments(fragment: Record) -> Record:
    queries = [each if isinstance(each, str) else string(each, "query") for each in listed(fragment, "queries")]
    return {key: value for key, value in {"queries": queries, "pattern": string(fragment, "pattern")}.items() if value}


def _pages(fragment: Record) -> list[Record]:
    """A search has several results, and an opened page has one."""
    found = [*objects(fragment, "results"), fragment.get("result", fragment)]
    return [each | {"url": url} for each in found if (url := string(each, "url", "source_page_url"))]


def _described(page: Record) -> str:
    return "\n".join(filter(None, [link(string(page, "title"), page["url"]), string(page, "snippet")]))


def _with_links(text: str, cited: dict[str | None, Record], left_out: Counter[str]) -> str:
    """`[citation:2]` gives a result's `cite_index`. What `[reference:2]` counts is not in the export."""

    def replacement(match: re.Match[str]) -> str:
        if match[1]:
            return match[1]
        page = cited.get(match[3]) if match[2] == "citation" else None
        left_out[shown.CITATIONS] += not page
        return f"({link(site(page['url']), page['url'])})" if page else ""

    return _CITATION.sub(replacement, text)


def _files(holder: Record, left_out: Counter[str]) -> str:
    files = records(holder, "files")
    left_out[shown.FILES] += sum(not string(file, "content") for file in files)
    marked = (f"{mark('file', string(file, 'file_name', 'name'))}\n{string(file, 'content')}" for file in files)
    return paragraphs(*(each.removesuffix("\n") for each in marked))
