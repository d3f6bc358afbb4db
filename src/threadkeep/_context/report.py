"""The `Context`: a prompt's messages, and the account of what went into it."""

from collections.abc import Collection
from dataclasses import replace
from datetime import UTC
from operator import attrgetter
from typing import NamedTuple

from threadkeep._base.checks import short_repr
from threadkeep._base.json import clone
from threadkeep._base.types import END, OwnerState
from threadkeep._context.assemble import Prompt
from threadkeep._context.cache_markers import drop_surplus_markers
from threadkeep._context.normalize import in_chat_form
from threadkeep._context.options import PromptOptions
from threadkeep._context.plan import Layout
from threadkeep._context.system_message import system_tokens
from threadkeep._context.units import Item
from threadkeep._records import Context

_JUDGEMENTS = {
    "nothing": "The request needs nothing from the past.",
    "lookup": "The request needs a particular thing that was said before.",
    "advice": "The request needs what the user has said about themselves that could bear on it.",
    "profile": "The request needs the broad picture of the user.",
    "resume": "The request goes on from the last conversation.",
}
_STEP_RECALL = " A tool step met a problem, and recalled from steps that are out of sight."


class BuiltPrompt(NamedTuple):
    """A `Context`, the item behind each of its messages, and the parts that it was made from."""

    context: Context
    items: list[Item]
    layout: Layout


def report(
    prompt: Prompt, options: PromptOptions, state: OwnerState, pinned: Collection[int], degraded: list[str]
) -> Context:
    """`pinned` has the ids of the session's pinned entries."""
    layout, count = prompt.layout, options.count
    system_message = layout.system_message
    items = [item for unit in prompt.units for item in unit.items]
    window = sorted({entry for item in items for entry in item.sources if entry != END}.union(system_message.sent))
    clipped = [None if entry == END else entry for item in items if item.clipped for entry in item.sources]
    stubbed = [entry for item in items if item.edit == "stub" for entry in item.sources]
    sent_facts = system_message.facts
    system_facts, relevant_facts = (
        count(text) if text else 0 for text in (sent_facts.standing_text, sent_facts.riding_text)
    )
    summary = count(layout.summary_text) if layout.summary_text else 0
    parts = {
        "system": system_tokens(system_message.text(layout.summary_text), count) - system_facts - summary,
        "tools": prompt.tool_tokens,
        "facts": system_facts + relevant_facts,
        "summary": summary,
        "window": 0,
        "recall": prompt.wish_tokens + (prompt.preface_tokens - relevant_facts if layout.quotation.quotes else 0),
    }
    hits = layout.quotation.hits
    if layout.condensed and layout.condensed.hits:
        parts["recall"] += layout.condensed.hit_tokens
        hits = sorted({hit.id: hit for hit in [*layout.condensed.hits, *hits]}.values(), key=attrgetter("at", "id"))
    parts["window"] = prompt.tokens - sum(parts.values())
    sent_summary = layout.summary if layout.summary_text else None
    facts = sorted([*sent_facts.standing, *sent_facts.riding], key=lambda fact: fact.id)
    messages = [clone(item.message) for item in prompt.items]
    if options.format != "chat":
        messages = [in_chat_form(message) for message in messages]
    drop_surplus_markers(messages, options.tools)
    return Context(
        messages=messages,
        tokens=prompt.tokens,
        budget=None if options.budget == END else options.budget,
        parts=parts,
        window=window,
        recalled=[
            replace(hit, at=hit.at.astimezone(UTC), reasons=dict(hit.reasons), metadata=clone(hit.metadata))
            for hit in hits
        ],
        facts=[replace(fact, sources=list(fact.sources)) for fact in facts],
        summary=sent_summary.text if sent_summary else None,
        summarized_through=sent_summary.through if sent_summary else None,
        clipped=list(dict.fromkeys([*system_message.clipped, *clipped])),
        left_out=state.messages - len(window),
        history_tokens=state.tokens,
        degraded=degraded + _lost_pins(pinned, window, [*system_message.clipped, *clipped, *stubbed]),
        need=layout.quotation.need,
        why=_why(layout, options) + (_STEP_RECALL if layout.condensed and layout.condensed.hits else ""),
        stubbed=list(dict.fromkeys(stubbed)),
        pinned=[entry for entry in window if entry in pinned] if pinned else [],
        missing_steps=sum([unit.missing for unit in prompt.units]),
        request={"messages": messages},
    )


def _lost_pins(pinned: Collection[int], window: list[int], cut: list[int | None]) -> list[str]:
    if not pinned:
        return []
    sent_whole = set(window).difference(cut)
    if lost := sorted(set(pinned) - sent_whole):
        return [f"The pinned entries {short_repr(lost)} were cut or left out. Raise the budget, or pin less."]
    return []


def _why(layout: Layout, options: PromptOptions) -> str:
    quotation = layout.quotation
    if not options.recall_allowance or not options.max_hits:
        return "Recall is turned off."
    if quotation.need is None:
        return "Nothing was recalled: no earlier message is out of sight, or the budget left no room."
    why = _JUDGEMENTS[quotation.need]
    if quotation.need != "nothing" and not quotation.quotes:
        why += " Nothing of that kind was found outside the window, or there was no room for it."
    return f"{why} The user's standing wishes go with every request." if quotation.wishes else why
