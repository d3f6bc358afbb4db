"""Shortening a text or a message, with a visible mark where its middle was."""

from collections.abc import Callable
from typing import Any, TypeVar

from threadkeep._base.json import dumps, parsed_arguments, without_surrogates
from threadkeep._base.messages import REASONING_PARTS, REASONING_TEXT, Message, call_fields
from threadkeep._base.tokens import PER_MESSAGE, Count, message_tokens, part_tokens, value_tokens
from threadkeep._context.normalize import STANDARD_FIELDS, placeholder
from threadkeep._context.units import Item, Unit

T = TypeVar("T")

_MARK = "[…clipped…]"
_SAMPLE = 40_000  # In characters. The size of a longer text is estimated from this many.
_ESTIMATE_SLACK = 4  # How many times too high or too low that estimate may be.
_MOST_PARSED = 2**20  # Arguments are parsed again for each size that is tried.


def largest(make: Callable[[int], T], fits: Callable[[T], bool], most: int) -> T | None:
    """`make(n)` for the largest `n` up to `most` whose value fits, to within 1%. None if `make(0)` does not fit."""
    best = make(0)
    if not fits(best):
        return None
    low, high = 0, most
    while high - low > high // 100:
        middle = (low + high + 1) // 2
        if fits(made := make(middle)):
            low, best = middle, made
        else:
            high = middle - 1
    return best


def cut_middle(text: str, keep: int) -> str:
    """`text` with only `keep` of its characters."""
    if len(text) <= keep:
        return text
    if keep == 0:
        return _MARK
    tail = keep // 3
    return f"{text[: keep - tail]}[…{len(text) - keep} characters clipped…]{text[len(text) - tail :]}"


def _rough_size(text: str, count: Count) -> int:
    """A text's tokens. For a long text it is an estimate, from the ends that a cut would keep."""
    if len(text) <= _SAMPLE:
        return count(text)
    return 1 + count(cut_middle(text, _SAMPLE)) * len(text) // _SAMPLE


def clip_text(text: str, tokens: int, count: Count) -> str:
    """`text` in at most `tokens`; empty if not even the mark fits."""
    size = _rough_size(text, count)
    if size <= _ESTIMATE_SLACK * tokens and count(text) <= tokens:
        return text
    most = min(len(text), _ESTIMATE_SLACK * len(text) * max(tokens, 0) // max(size, 1))
    return largest(lambda keep: cut_middle(text, keep), lambda cut: count(cut) <= tokens, most) or ""


class Clipper:
    """Caps each text of a message at about a number of tokens."""

    def __init__(self, count: Count) -> None:
        self._count = count
        self._sizes: dict[str, int] = {}

    def unit(self, unit: Unit, cap: int) -> Unit:
        return unit.with_items([self.item(item, cap) for item in unit.items])

    def item(self, item: Item, cap: int) -> Item:
        if item.tokens <= cap:
            return item
        message = self._message(item.message, cap)
        if message == item.message:
            return item
        shorter = item.rewrite(message, self._count)
        return shorter._replace(clipped=True) if shorter.tokens < item.tokens else item

    def _size(self, text: str) -> int:
        if text not in self._sizes:
            self._sizes[text] = _rough_size(text, self._count)
        return self._sizes[text]

    def _characters_within(self, text: str, cap: int) -> int:
        return len(text) * cap // max(self._size(text), 1)

    def _smaller(self, text: str, cut: str) -> str:
        return cut if self._count(cut) < self._size(text) else text

    def _text(self, text: str, cap: int) -> str:
        return (
            text
            if self._size(text) <= cap
            else self._smaller(text, cut_middle(text, self._characters_within(text, cap)))
        )

    def _message(self, message: Message, cap: int) -> Message:
        clipped: Message = {}
        for key, value in message.items():
            if key == "tool_calls":
                clipped[key] = [self._call(call, cap) for call in value]
            elif key == "content" and isinstance(value, list):
                clipped[key] = self._parts(value, cap)
            elif key in ("content", *REASONING_TEXT) and isinstance(value, str):
                clipped[key] = self._text(value, cap)
            elif key in STANDARD_FIELDS or value_tokens(value, self._size) <= cap:
                clipped[key] = value
        return clipped

    def _parts(self, parts: list[dict[str, Any]], cap: int) -> list[dict[str, Any]] | str:
        clipped = []
        for part in parts:
            if part["type"] == "text":
                clipped.append(part | {"text": self._text(part["text"], cap)})
            elif part_tokens(part, self._size) <= cap:
                clipped.append(part)
            elif part["type"] not in REASONING_PARTS:  # Signed thinking cannot be edited, only left out.
                clipped.append(placeholder(part))
        if clipped and (cap or message_tokens({"content": clipped}, self._size) <= PER_MESSAGE + self._size(_MARK)):
            return clipped
        return _MARK

    def _call(self, call: dict[str, Any], cap: int) -> dict[str, Any]:
        kind, field = call_fields(call)
        text = call[kind][field]
        if self._size(text) > cap:
            text = self._text(text, cap) if kind == "custom" else self._smaller(text, self._arguments(text, cap))
        kept = {
            key: value
            for key, value in call.items()
            if key in ("id", "type", "extra_content") or value_tokens(value, self._size) <= cap
        }
        return kept | {kind: call[kind] | {field: text}}

    def _arguments(self, text: str, cap: int) -> str:
        """Valid JSON, with the same keys where shortening its strings is enough."""
        keep = self._characters_within(text, cap)
        same_keys = None
        if len(text) < _MOST_PARSED:
            value = parsed_arguments(text)
            same_keys = largest(lambda most: dumps(_short_strings(value, most)), lambda cut: len(cut) <= keep, keep)
        return without_surrogates(same_keys or dumps({"clipped": cut_middle(text, keep)}))


def _short_strings(value: Any, most: int) -> Any:
    if isinstance(value, str):
        return min(value, cut_middle(value, most), key=len)
    if isinstance(value, dict):
        return {key: _short_strings(item, most) for key, item in value.items()}
    return [_short_strings(item, most) for item in value] if isinstance(value, list) else value
