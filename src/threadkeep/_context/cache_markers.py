"""Cache markers: fields with which a caller tells a provider where a cached prefix ends."""

from collections.abc import Iterable, Iterator
from typing import Any

from threadkeep._base.messages import CACHE_MARKERS, Message

_MOST_CONTROLS = 4  # Anthropic refuses a request with more, and Qwen reads no more.


def markers_of(messages: Iterable[Message]) -> dict[str, Any]:
    """The last marker of each kind on `messages`."""
    return {kind: holder[kind] for holder in _holders(messages) for kind in CACHE_MARKERS if kind in holder}


def drop_surplus_markers(messages: list[Message], others: list[dict[str, Any]] | None) -> None:
    """A caller who marks each turn's last message leaves a trail of markers in the log. The oldest of them go.

    `others` are what else the request may have markers on, such as its tools.
    """
    first = 1 if messages and messages[0]["role"] == "system" else 0
    lasting = [holder for holder in (*(others or ()), *_holders(messages[:first])) if holder.get("cache_control")]
    marked = [holder for holder in _holders(messages[first:]) if holder.get("cache_control")]
    surplus = max(len(lasting) + len(marked) - _MOST_CONTROLS, 0)
    # Anthropic refuses a marker for five minutes before one for an hour.
    last_hour = max((n for n, holder in enumerate(marked) if _lasts_an_hour(holder)), default=0)
    for n, holder in enumerate(marked):
        if n < surplus or (n < last_hour and not _lasts_an_hour(holder)):
            del holder["cache_control"]
        elif _lasts_an_hour(holder) and not all(_lasts_an_hour(each) for each in lasting if "messages" not in each):
            holder["cache_control"] = {"type": "ephemeral"}


def _lasts_an_hour(holder: dict[str, Any]) -> bool:
    return isinstance(holder["cache_control"], dict) and holder["cache_control"].get("ttl") == "1h"


def _holders(messages: Iterable[Message]) -> Iterator[dict[str, Any]]:
    """Messages, calls and parts, and the parts within those."""
    for message in messages:
        if isinstance(message.get("content"), list):
            yield from _holders(part for part in message["content"] if isinstance(part, dict))
        if "role" in message:
            yield from message.get("tool_calls") or ()
        yield message
