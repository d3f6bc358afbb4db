"""A conversation exported from LibreChat as JSON: one branch or all, as a list or nested in `children`."""

import re
from collections import Counter
from typing import Any

from threadkeep._base.checks import short_repr
from threadkeep._codecs.fields import Record, part, records
from threadkeep._transfer.readers import shown
from threadkeep._transfer.readers.conversation import Conversation, active_branch, label, ordinal, time_in, within
from threadkeep._transfer.readers.lenient import inside, listed, objects, string
from threadkeep._transfer.readers.lists import message_format
from threadkeep._transfer.readers.shown import link, mark, quoted, site
from threadkeep._transfer.readers.steps import Steps
from threadkeep.errors import InputError

_THINKING = re.compile(r"\A\s*:::thinking\s(.*?)\n:::\s*", re.DOTALL)
# Models write the private-use characters of a citation either as they are or as escapes.
_CITATION = re.compile(
    shown.CODE
    + r"|( ?)(?:\\ue200|\ue200)?(?:\\ue202|\ue202)turn(\d{1,9})([a-z]+)(\d{1,9})"
    + r"|\\ue20[0-6]|[\ue200-\ue206]",
    re.DOTALL,
)
_RESULT_LISTS = {"search": "organic", "news": "topStories", "ref": "references", "image": "images", "video": "videos"}
_MEDIA = {"image_file": "image", "image_url": "image", "video_url": "video", "input_audio": "audio"}


def recognises(record: Record) -> bool:
    items = objects(record, "messagesTree", "messages")
    return any("isCreatedByUser" in item and not message_format(item) for item in items)


def read(record: Record) -> Conversation:
    name = label(record, "conversationId")
    found = Conversation(name, stable_id=bool(name))
    # An export may leave its options out, so the instructions are no message: that would look like an edit.
    kept = {"title": label(record, "title"), "instructions": string(record.get("options"), "promptPrefix")}
    found.metadata = {key: value for key, value in kept.items() if value}
    items, parents = _flattened(records(record, "messagesTree") or records(record, "messages"))
    times = {id: time_in(item, "createdAt") for id, item in items.items()}
    for id in items if record.get("branches") is False else active_branch(parents, times, found.left_out):
        with within(f"message {short_repr(id)}"):
            model = label(items[id], "model")
            for message in _steps(id, items[id], found.left_out).messages:
                is_reply = model and message["role"] == "assistant"
                found.add(message, times[id], metadata={"model": model} if is_reply else None)
    return found


def _flattened(roots: list[Record]) -> tuple[dict[str, Record], dict[str, str | None]]:
    """The messages and their parents, by id."""
    items: dict[str, Record] = {}
    parents: dict[str, str | None] = {}
    waiting: list[tuple[Record, str | None]] = [(item, None) for item in reversed(roots)]
    while waiting:
        item, parent = waiting.pop()
        id = label(item, "messageId") or str(len(items) + 1)
        if id in items:
            raise InputError(f"Two messages have the id {short_repr(id)}. Export it again.")
        items[id], parents[id] = item, parent or label(item, "parentMessageId")
        waiting += [(child, id) for child in reversed(records(item, "children"))]
    return items, parents


def _steps(id: str, item: Record, left_out: Counter[str]) -> Steps:
    if not isinstance(by_user := item.get("isCreatedByUser"), bool):
        raise InputError(f"isCreatedByUser is {short_repr(by_user)}. It should be true or false.")
    steps, role = Steps(), "user" if by_user else "assistant"
    for quote in listed(item, "quotes"):
        steps.say(role, quoted(str(quote)))
    blocks = objects(item, "content")  # It has a null for each part that was never streamed.
    if not any(block.get("type") in ("text", "error") for block in blocks):
        blocks.append({"type": "error" if item.get("error") and not by_user else "text", "text": item.get("text")})
    for n, block in enumerate(blocks):
        kind = part(block, "type", str)
        text = _text(block, kind) or _text(block, "text")
        if kind == "text" and by_user:
            steps.say(role, text)
        elif kind == "text":
            if thinking := _THINKING.match(text):
                steps.think(thinking[1].strip())
            steps.say(role, _with_links(text[thinking.end() if thinking else 0 :], item, left_out))
        elif kind == "think":
            steps.think(text)
        elif kind == "tool_call":
            call = part(block, "tool_call", dict)
            steps.use_tool(label(call, "id") or f"call_{id}_{n}", *_call(call))
        elif kind == "error":
            steps.say(role, mark("error", text))
        elif kind in _MEDIA:
            steps.say(role, mark(_MEDIA[kind], string(block.get(kind), "filename")))
            left_out[shown.FILES] += 1
        else:
            steps.say(role, mark(kind or "content", text))
            left_out[shown.WIDGETS] += 1
    for file in objects(item, "files") + [each for each in objects(item, "attachments") if each.get("filename")]:
        kind = "image" if string(file, "type").startswith("image") else "file"
        steps.say(role, "\n".join(filter(None, [mark(kind, string(file, "filename")), string(file, "text")])))
        left_out[shown.FILES] += not string(file, "text")
    left_out["Messages with no text."] += not steps.messages
    return steps


def _text(block: Record, key: str) -> str:
    return string(block, key) or string(block.get(key), "value")


def _call(call: Record) -> tuple[str, Any, Any]:
    """The name, arguments and result. An agent's call has them itself; an assistant's has them under its type."""
    kind = string(call, "type")
    own = call[kind] if isinstance(call.get(kind), dict) else call
    arguments = {"input": own["input"]} if "input" in own else own.get("args") or own.get("arguments")
    return string(own, "name") or kind or "unknown", arguments or None, own.get("output", own.get("outputs"))


def _with_links(text: str, item: Record, left_out: Counter[str]) -> str:
    searches = {ordinal(each, "turn"): each for file in objects(item, "attachments") for each in _searches(file)}

    def replacement(match: re.Match[str]) -> str:
        code, space, turn, kind, index = match.groups()
        if turn is None:
            return code or ""
        pages = objects(searches.get(turn), _RESULT_LISTS.get(kind, kind))[int(index) :]
        url = string(pages[0], "link") if pages else ""
        left_out[shown.CITATIONS] += not site(url)
        return f"{space}({link(site(url), url)})" if site(url) else ""

    return _CITATION.sub(replacement, text)


def _searches(attachment: Record) -> list[Record]:
    search = inside(attachment, "web_search")
    return [search] if isinstance(search, dict) else []
