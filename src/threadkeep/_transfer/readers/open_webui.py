"""A chat exported from Open WebUI: a tree of messages, inside `chat`."""

import re
from collections import Counter

from threadkeep._codecs.fields import Record
from threadkeep._transfer.readers import shown
from threadkeep._transfer.readers.conversation import Conversation, active_branch, label, time_in
from threadkeep._transfer.readers.lenient import inside, objects, string
from threadkeep._transfer.readers.steps import Steps

_THINKING = re.compile(
    r'\A\s*<details type="reasoning"[^>]*>\s*(?:<summary>[^<]*</summary>)?(.*?)</details>', re.DOTALL
)


def recognises(record: Record) -> bool:
    return isinstance(inside(record, "chat", "history", "messages"), dict) or bool(
        objects(record.get("chat"), "messages")
    )


def read(record: Record) -> Conversation:
    chat, name = record["chat"], label(record, "id") or label(record["chat"], "id")
    found = Conversation(name, stable_id=bool(name), started=time_in(record, "created_at"))
    found.metadata = {"title": title} if (title := string(record, "title") or string(chat, "title")) else {}
    tree = inside(chat, "history", "messages")
    if not tree or not isinstance(tree, dict):
        tree = {label(each, "id") or str(n): each for n, each in enumerate(objects(chat, "messages"))}
    items = {id: item for id, item in tree.items() if isinstance(item, dict)}
    parents = {id: label(item, "parentId") for id, item in items.items()}
    times = {id: time_in(item, "timestamp") for id, item in items.items()}
    for id in active_branch(parents, times, found.left_out, string(chat.get("history"), "currentId")):
        messages, model = _steps(items[id], found.left_out).messages, string(items[id], "model")
        found.left_out["Messages with no text, or with an unknown role."] += not messages
        for message in messages:
            found.add(message, times[id], metadata={"model": model} if model else None)
    return found


def _steps(item: Record, left_out: Counter[str]) -> Steps:
    steps, role, text = Steps(), string(item, "role"), string(item, "content")
    if role not in ("user", "assistant", "system"):
        return steps
    if role == "assistant" and (thinking := _THINKING.match(text)):
        steps.think(re.sub(r"(?m)^> ?", "", thinking[1]).strip())
        text = text[thinking.end() :].strip()
    steps.say(role, text)
    for file in objects(item, "files"):
        steps.say(role, shown.mark("image" if file.get("type") == "image" else "file", string(file, "name")))
        left_out[shown.FILES] += 1
    return steps
