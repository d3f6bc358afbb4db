"""Items within a request's history that are not stored, such as a system message mid-way. They go on in their place."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from threadkeep._base.identity import fingerprint
from threadkeep._base.json import dumps
from threadkeep._base.messages import Message
from threadkeep._base.tokens import Count
from threadkeep._base.types import Row
from threadkeep._codecs.protocol import SourcedPrompt

_SHARE = 4  # Their text takes at most one part in this many of the budget.
_RESERVE_STEPS = 32  # Their room grows in steps of the budget, so that the window's start stays put.


class Carried(NamedTuple):
    """An item, and how many of the request's rows come before it. A control, such as a tool's removal, always goes."""

    after: int
    item: Message
    is_control: bool = False


def within_budget(items: Sequence[Carried], budget: int, count: Count) -> tuple[list[Carried], int]:
    """The items to send, and the tokens to keep for them. The oldest texts go, many at once, so that caches hit."""
    sizes = [count(dumps(each.item)) for each in items]
    of_texts, most = sum(size for each, size in zip(items, sizes, strict=True) if not each.is_control), budget // _SHARE
    to_drop, kept, tokens = _rounded_up(of_texts - most, most // 2), [], 0
    for each, size in zip(items, sizes, strict=True):
        if to_drop > 0 and not each.is_control and each.after < items[-1].after:
            to_drop -= size
        else:
            kept.append(each)
            tokens += size
    return kept, _rounded_up(tokens, budget // _RESERVE_STEPS)


def placed(prompt: SourcedPrompt, rows: Sequence[Row], items: Iterable[Carried]) -> SourcedPrompt:
    """The prompt with each item after the message that it followed, or if that is out of sight after the first."""
    places = _places(prompt, rows)
    first = next(n for n, sent in enumerate(prompt.messages) if sent.message["role"] == "user")
    after = defaultdict(list)
    for each in items:
        if (place := places[each.after]) is not None:
            after[place].append(each.item)
        elif "clear_at" not in each.item:  # That one held for its own turn alone.
            after[first].append(each.item)
    return prompt._replace(messages=[sent._replace(carried=after[n]) for n, sent in enumerate(prompt.messages)])


def _places(prompt: SourcedPrompt, rows: Sequence[Row]) -> list[int | None]:
    """For each number of the request's rows, the last message of the prompt that stands for one of them."""
    last_of = {row.id: (n, row) for n, sent in enumerate(prompt.messages) for row in sent.sources}
    by_mark = defaultdict(list)
    for place, row in last_of.values():
        by_mark[fingerprint(row.message)].append(place)
    found: list[int | None] = [None] * (len(rows) + 1)
    end = len(prompt.messages)
    for number in reversed(range(len(rows))):
        earlier = by_mark[fingerprint(rows[number].message)]
        while earlier and earlier[-1] > end:
            earlier.pop()
        if earlier:
            found[number + 1] = end = earlier.pop()
    for number in range(1, len(found)):
        found[number] = found[number - 1] if found[number] is None else found[number]
    return found


def _rounded_up(number: int, step: int) -> int:
    return -(-number // max(step, 1)) * max(step, 1)
