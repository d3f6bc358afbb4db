"""The budgeted input for one call of the model."""

from dataclasses import replace

from threadkeep._base.messages import text_of
from threadkeep._base.tokens import message_tokens
from threadkeep._base.types import now_micros
from threadkeep._codecs.responses.items import Item, call_id, is_result, kind, native_content, program_of, to_rows
from threadkeep._context.options import PromptOptions
from threadkeep._engine.history_sync.responses import unsaved
from threadkeep._engine.prompts import OvertakenError
from threadkeep._engine.session_log import SessionLog
from threadkeep._internal import log_of
from threadkeep._memory import Memory
from threadkeep.errors import BudgetError

Prompt = tuple[str | None, list[Item]]
"""Instructions and input."""


def prompt_for(log: SessionLog, options: PromptOptions, given: list[Item], stored: list[Item]) -> Prompt:
    """What to send in place of `given`, the SDK's own input. `stored` is the end of the session's log."""
    new = unsaved(given, stored)
    if new is not None and (prompt := _with_unsaved(log, options, new)):
        return prompt
    # After a handoff's filter, or in an agent that runs as a tool, the log must not bring back what was withheld.
    with Memory(":memory:", tokenizer=options.count) as scratch:
        alone = log_of(scratch.session("input"))
        alone.append(to_rows(given, now_micros()))
        return _from_log(alone, replace(options, anchor=None), None)


def _with_unsaved(log: SessionLog, options: PromptOptions, new: list[Item]) -> Prompt | None:
    """The log's prompt followed by `new`, or None if these leave it too little room or need more of it."""
    asked = max((n for n, item in enumerate(new) if item.get("role") == "user"), default=None)
    question, media = None, []
    others = [row.message for row in to_rows((item for n, item in enumerate(new) if n != asked), 0)]
    if asked is not None:
        message = to_rows([new[asked]], 0)[0].message
        question = text_of(message)
        if isinstance(message["content"], list):
            media = [part for part in message["content"] if part["type"] != "text"]
    reserve = sum(message_tokens(each, options.count) for each in others)
    if reserve > options.budget // 2:
        return None
    reserve += message_tokens({"content": media}, options.count) if media else 0
    if reserve >= options.budget:
        return None
    try:
        instructions, items = _from_log(log, replace(options, budget=options.budget - reserve), question)
    except OvertakenError:
        return None
    except BudgetError:
        if reserve:
            return None
        raise
    programs = {call_id(item) for item in items + new if kind(item) == "program"}
    if not programs.issuperset(filter(None, map(program_of, new))):
        return None
    answered = {call_id(item) for item in new if is_result(item)}
    items = [item for item in items if not (is_result(item) and call_id(item) in answered)]  # Stand-ins.
    if asked is None:
        return instructions, items + new
    content = items.pop()["content"]
    if content == question:
        return instructions, items + new
    if media:
        content = [{"type": "input_text", "text": content}] if isinstance(content, str) else content
        content += native_content(media)
    return instructions, [*items, *new[:asked], new[asked] | {"content": content}, *new[asked + 1 :]]


def _from_log(log: SessionLog, options: PromptOptions, question: str | None) -> Prompt:
    request = log.context(replace(options, question=question)).request
    return request.get("instructions"), request["input"]
