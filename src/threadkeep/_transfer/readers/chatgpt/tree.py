"""A conversation of a ChatGPT data export: a tree of messages, of which one branch is active.

A message is stored as the user saw it, but is known by its plain content. Exports differ in how much metadata they
have, and that must not make a conversation look edited.
"""

import json
from collections import Counter

from threadkeep._base.checks import short_repr
from threadkeep._base.json import parsed_arguments
from threadkeep._base.messages import Message
from threadkeep._codecs.fields import Record, expect, part, records, tool_call
from threadkeep._transfer.readers.chatgpt import display
from threadkeep._transfer.readers.chatgpt.markup import Markup
from threadkeep._transfer.readers.conversation import OTHER_BRANCHES, Conversation, branch, label, time_in
from threadkeep._transfer.readers.lenient import inside
from threadkeep._transfer.readers.shown import paragraphs
from threadkeep.errors import InputError


def read(record: Record) -> Conversation:
    found = Conversation(label(record, "conversation_id", "id"), stable_id=True, started=time_in(record, "create_time"))
    if title := label(record, "title"):
        found.metadata["title"] = title
    nodes = part(record, "mapping", dict)
    for id in (id for id, node in nodes.items() if not isinstance(node, dict)):
        expect(nodes[id], f"The node {short_repr(id)}", dict)
    messages = [node["message"] for node in nodes.values() if node.get("message")]
    if messages and not any(inside(message, "author") for message in messages):
        raise InputError("Its messages have neither ChatGPT's author nor DeepSeek's fragments. Export it again.")
    parents = {id: part(node, "parent", str) for id, node in nodes.items()}
    path = branch(parents, _leaf(record, nodes, set(parents.values())))
    found.left_out[OTHER_BRANCHES] = sum(bool(nodes[id].get("message")) for id in nodes.keys() - path)
    reader = _BranchReader(found)
    for id in path:
        try:
            if item := part(nodes[id], "message", dict):
                reader.add(id, item)
        except InputError as error:
            raise InputError(f"message {short_repr(id)}: {error}") from error
    reader.end_turn()
    return found


def _leaf(record: Record, nodes: dict[str, Record], parents: set[str]) -> str:
    """The end of the active branch: the one that the file names, or else the newest."""
    if (current := part(record, "current_node", str)) in nodes:
        return str(current)
    leaves = [id for id in reversed(nodes) if id not in parents] or list(nodes)
    return max(leaves, key=lambda id: time_in(part(nodes[id], "message", dict), "create_time") or 0, default="")


class _BranchReader:
    """Adds the nodes of a branch to a conversation, in order."""

    def __init__(self, found: Conversation) -> None:
        self._found = found
        self._thoughts: list[tuple[str, str]] = []  # Plain and as seen, until their reply comes.
        self._reports: dict[str, int | None] = {}  # With their times, until the call's results have come.
        self._calls: list[str] = []  # The ids of the turn's tool calls.
        self._awaits_result = False

    def add(self, id: str, item: Record) -> None:
        content, left_out = part(item, "content", dict), self._found.left_out
        if part(content, "content_type", str) == "thoughts":
            markup = Markup(item["metadata"] if isinstance(item.get("metadata"), dict) else {}, left_out)
            texts = [part(each, "content", str) or part(each, "summary", str) for each in records(content, "thoughts")]
            self._thoughts += [(text, markup.render(text)) for text in texts]
            return
        self._add_message(id, item, display.plain_text(content, left_out))
        if report := display.report(part(item, "metadata", dict), left_out):
            self._reports[report] = time_in(item, "create_time")

    def end_turn(self) -> None:
        """Add what still waits, such as reasoning that was stopped before its reply."""
        self._add_reports()
        if self._thoughts:
            message: Message = {"role": "assistant", "content": ""}
            plain = dict(message)
            self._move_thoughts(message, plain)
            self._found.add(message, None, known_by=plain)

    def _add_message(self, id: str, item: Record, text: str) -> None:
        author, metadata = part(item, "author", dict), part(item, "metadata", dict)
        kind, role = inside(item, "content", "content_type") or "", author.get("role")
        recipient = part(item, "recipient", str) or "all"
        is_call = role == "assistant" and recipient != "all"
        plain: Message = {"role": "system" if kind == "user_editable_context" else role, "content": text}
        if is_call:
            self._calls.append(f"call_{id}")
            call = tool_call(self._calls[-1], recipient, {"input": text} if parsed_arguments(text) is None else text)
            plain |= {"content": None, "tool_calls": [call]}
        elif role == "tool":
            plain["tool_call_id"] = self._calls[-1] if self._calls else f"call_{id}"
            if name := part(author, "name", str):
                plain["name"] = name
        seen = display.seen_text(item, "" if is_call else text, self._found.left_out)
        message = plain | {"content": seen or (None if is_call else "")}
        if is_call:
            message["tool_calls"] = [_without_markup(call, metadata)]
        has_content = bool(text) or is_call or (role == "tool" and self._awaits_result)
        if not (has_content or seen):
            self._found.left_out[f"Messages with no text, of the kind {short_repr(kind)}."] += 1
            return
        if role != "tool":
            self._add_reports()
        if has_content:
            self._awaits_result = is_call
            if role == "user":
                self.end_turn()
                self._calls.clear()
            elif role == "assistant":
                self._move_thoughts(message, plain)
        details = {"model": label(metadata, "model_slug"), "sources": display.searched(metadata)}
        kept = {key: value for key, value in details.items() if value}
        at = time_in(item, "create_time")
        known_by = plain if has_content else plain | {"id": id}
        self._found.add(message, at, known_by=known_by, optional=not has_content, metadata=kept or None)

    def _move_thoughts(self, message: Message, plain: Message) -> None:
        if self._thoughts:
            plain["reasoning_content"] = "\n\n".join(text for text, _ in self._thoughts)
            message["reasoning_content"] = paragraphs(*(seen for _, seen in self._thoughts))
            self._thoughts.clear()

    def _add_reports(self) -> None:
        for text, at in self._reports.items():
            self._found.add({"role": "assistant", "content": text}, at, optional=True)
        self._reports.clear()


def _without_markup(call: Record, metadata: Record) -> Record:
    """A canvas is written by a call, so its text and its citations are in the arguments."""
    function = call["function"]
    arguments = parsed_arguments(function["arguments"])
    if not function["name"].startswith("canmore") or not isinstance(arguments, dict):
        return call
    markup = Markup(metadata, Counter())
    seen = {key: markup.render(value) if isinstance(value, str) else value for key, value in arguments.items()}
    return call if seen == arguments else tool_call(call["id"], function["name"], json.dumps(seen, ensure_ascii=False))
