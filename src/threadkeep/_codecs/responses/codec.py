"""The codec for the Responses API. A prompt is turned back into the items that its entries came from."""

from dataclasses import dataclass, field
from typing import Any

from threadkeep._base.json import clone, sendable
from threadkeep._base.messages import Message, call_parts, text_of, written_text
from threadkeep._base.tokens import Count
from threadkeep._base.types import END, Row
from threadkeep._codecs.protocol import SourcedPrompt
from threadkeep._codecs.responses.items import (
    FORMAT,
    Item,
    call_id,
    checked_items,
    from_chat,
    is_call,
    items_of,
    kind,
    output_of,
    program_of,
    to_rows,
    without_sdk_fields,
)


@dataclass
class _Sent:
    """A message of the prompt, with the entry that it stands for if there is exactly one."""

    message: Message
    row: Row | None
    clipped: bool = False
    reasoning: list[Item] = field(default_factory=list)  # From the entries just before it.
    results: list["_Sent"] = field(default_factory=list)
    carried: list[Item] = field(default_factory=list)


def decode(messages: Any, at: int) -> list[Row]:
    return to_rows(checked_items(messages), at)


def encode(prompt: SourcedPrompt, count: Count) -> dict[str, Any]:
    """`input`, and `instructions` if there are any."""
    request: dict[str, Any] = {}
    if prompt.messages and prompt.messages[0].message["role"] == "system":
        request["instructions"] = text_of(prompt.messages[0].message)
    return request | {"input": sendable(_input(_steps(prompt, count)))}


def _input(steps: list[_Sent]) -> list[Item]:
    natives = [_native(sent) or [] for sent in steps]
    while broken := _broken_programs(steps, natives):
        natives = [items if broken.isdisjoint(map(program_of, items)) else [] for items in natives]
    return [
        item
        for sent, items in zip(steps, natives, strict=True)
        for item in (items or _in_chat_form(sent)) + sent.carried
    ]


def _in_chat_form(sent: _Sent) -> list[Item]:
    return [item for each in (sent, *sent.results) for item in from_chat(each.message)]


def _broken_programs(steps: list[_Sent], natives: list[list[Item]]) -> set[str]:
    """A program spans steps. Its items are sent only with its start, and once the turn is over, with its end."""
    asked = max((n for n, sent in enumerate(steps) if sent.message["role"] == "user"), default=0)
    parts = [(n, kind(item), id) for n, items in enumerate(natives) for item in items if (id := program_of(item))]
    begun = {id for _, what, id in parts if what == "program"}
    whole = begun & {id for n, what, id in parts if what == "program_output" or n > asked}
    return {id for _, _, id in parts} - whole


def _steps(prompt: SourcedPrompt, count: Count) -> list[_Sent]:
    """The user's and the assistant's messages, each of the latter with its tool results."""
    steps: list[_Sent] = []
    spare = (END if prompt.context.budget is None else prompt.context.budget) - prompt.context.tokens
    for sent in prompt.messages:
        message, row, clipped, thoughts = sent.message, sent.only_source, sent.clipped, sent.thoughts
        if message["role"] == "assistant":
            reasoning = [item for thought in thoughts for item in items_of(thought) if kind(item) == "reasoning"]
            # They were not counted, so their summaries are sent only if there is room.
            spare -= sum(count(thought.message.get("reasoning_content", "")) for thought in thoughts)
            if spare < 0:
                _drop_summaries(reasoning)
            steps.append(_Sent(message, row, clipped, reasoning))
        elif message["role"] == "user":
            steps.append(_Sent(message, row if row and sendable(row.message) == message else None))
        elif message["role"] == "tool":
            steps[-1].results.append(_Sent(message, row, clipped))
        if sent.carried:
            steps[-1].carried += sent.carried
    return steps


def _drop_summaries(items: list[Item]) -> None:
    for item in items:
        if kind(item) == "reasoning":
            item["summary"] = []
            item.pop("content", None)


def _calls(message: Message) -> list[Item]:
    return message.get("tool_calls") or []


def _native(sent: _Sent) -> list[Item] | None:
    """A step's own items with any cuts made in them, or None if a cut falls in an item that cannot take one."""
    if sent.row is None or sent.row.format != FORMAT:
        return None
    items = [without_sdk_fields(item) for item in items_of(sent.row)]
    has_inline_reasoning = text_of(sent.row.message) != written_text(sent.row.message)
    if (sent.clipped or has_inline_reasoning) and not _cut(items, sent.row.message, sent.message):
        return None
    while items and kind(items[-1]) == "reasoning":  # The API refuses reasoning that led to nothing.
        items.pop()
    for item, call in zip(filter(is_call, items), _calls(sent.message), strict=False):
        if call_id(item) != call["id"]:  # It was renamed, since an earlier call has its id.
            if "call_id" not in item:
                return None
            item["call_id"] = call["id"]
    outputs = _native_results(sent.results, items)
    return None if outputs is None else sent.reasoning + items + outputs


def _native_results(results: list[_Sent], step: list[Item]) -> list[Item] | None:
    """The items that answer the calls in `step`, or None if a result cannot take the form that its call needs."""
    kinds = {call_id(item): kind(item) for item in step if is_call(item)}
    running = {call_id(item) for item in step if item.get("async") is True}
    outputs: list[Item] = []
    for result in results:
        call = result.message["tool_call_id"]
        if result.row is None and call in running:  # It needs no stand-in.
            continue
        own = clone(result.row.original[0]) if result.row and result.row.format == FORMAT else None
        if own and "call_id" in own:
            own["call_id"] = call
        if own and not result.clipped:
            outputs.append(own)
        elif own and (isinstance(own.get("output"), str) or kind(own) == "function_call_output"):
            outputs.append(own | {"output": output_of(result.message)})
        elif kinds.get(call) == "function_call":
            outputs += from_chat(result.message)
        else:
            return None
    return outputs


def _cut(items: list[Item], stored: Message, sent: Message) -> bool:
    """Make in `items` the cuts that turned `stored` into `sent`, and say whether that could be done."""
    if written_text(stored) != written_text(sent):
        texts = [item for item in items if not is_call(item) and kind(item) != "reasoning"]
        if [kind(item) for item in texts] != ["message"]:
            return False
        part = {"type": "output_text", "text": text_of(sent), "annotations": []}
        texts[0]["content"] = [part] if isinstance(texts[0]["content"], list) else text_of(sent)
    if stored.get("reasoning_content") != sent.get("reasoning_content"):
        _drop_summaries(items)
    for item, before, after in zip(filter(is_call, items), _calls(stored), _calls(sent), strict=True):
        if call_parts(before) != call_parts(after):
            if kind(item) != "function_call":
                return False
            item["arguments"] = call_parts(after)[1]
    return True
