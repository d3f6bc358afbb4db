"""The record of a turn, which is kept with its reply: what the prompt held, as ids and numbers and no text."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from threadkeep._records import Context

Record = dict[str, Any]
_MOST_REASONS = 3
_ENTRY_LISTS = ("window", "clipped", "stubbed")
# Where the providers and frameworks have each count.
_USAGE = {
    "input_tokens": ("prompt_tokens", "input_tokens"),
    "output_tokens": ("completion_tokens", "output_tokens"),
    "cached_tokens": (
        "cached_tokens",
        "prompt_cache_hit_tokens",
        "cache_read_input_tokens",
        "cache_read_tokens",
        "cache_read",
    ),
}


def record_of(context: Context, usage: object = None) -> Record:
    recalled = [
        {
            "id": hit.id,
            "score": round(hit.score, 4),
            "reasons": dict(sorted(hit.reasons.items(), key=lambda each: -each[1])[:_MOST_REASONS]),
            **({"spans": [list(each) for each in hit.spans]} if hit.spans else {}),
        }
        for hit in context.recalled
    ]
    record = {
        "tokens": context.tokens,
        "parts": dict(context.parts),
        "history_tokens": context.history_tokens,
        "need": context.need,
        "window": context.window,
        "clipped": [entry for entry in context.clipped if entry],
        "stubbed": context.stubbed,
        "summarized_through": context.summarized_through,
        "recalled": recalled,
        "facts": [fact.id for fact in context.facts],
    }
    return with_usage({name: value for name, value in record.items() if value}, usage)


def with_usage(record: Record, usage: object) -> Record:
    """`usage` is a provider's, as a dict or its SDK's object. Anthropic counts cached input apart, so that is added."""
    given = usage.model_dump() if hasattr(usage, "model_dump") else usage
    if not isinstance(given, Mapping):
        return record
    counts = {
        name: value
        for each in (*given.values(), given)
        if isinstance(each, Mapping)
        for name, value in each.items()
        if type(value) is int
    }
    found = {name: next((counts[key] for key in keys if key in counts), None) for name, keys in _USAGE.items()}
    if found["input_tokens"] is not None and "cache_read_tokens" not in counts:
        found["input_tokens"] += counts.get("cache_read_input_tokens", 0) + counts.get("cache_creation_input_tokens", 0)
    known = {name: count for name, count in found.items() if count is not None}
    return record | {"usage": known} if known else record


def with_ids(record: Record, new_id: Callable[[int], int | None]) -> Record | None:
    """For a copy of its reply. It names only the entries that were copied too, and no facts, since those come later."""
    with suppress(TypeError, KeyError):
        copied = {name: list(filter(None, map(new_id, record[name]))) for name in _ENTRY_LISTS if name in record}
        copied["recalled"] = [hit | {"id": new} for hit in record.get("recalled", ()) if (new := new_id(hit["id"]))]
        through = {"summarized_through": new_id(record.get("summarized_through", 0)), "facts": None}
        return {name: value for name, value in (record | copied | through).items() if value}
    return None
