"""Whether a message that a client sent is one that is stored, though the client may have changed it slightly."""

import json
import re
from enum import IntEnum
from itertools import pairwise

from threadkeep._base.identity import call_ids, frame, media
from threadkeep._base.messages import RESULTS, Message, text_of

_MOST_COMPARED = 2000  # In characters.
_LEAST_RESEMBLANCE = 0.5
_LONGEST_STAMP = 120
_LONGEST_WORD = 20
_MARKUP = re.compile(r"</[\w-]+>|^#{1,4} ", re.MULTILINE)
_LABEL = re.compile(r"(?:\s*(?:\[[^\]\n]*\]|【[^】\n]*】|<[^<>\n]*>):?)+")
_TIME = re.compile(r"\d:\d\d|\d{4}[-/年]\d|\d{10}")
# A time that a client writes anew with each request: in brackets, or on a line that says that it is the present.
_CLOCK = re.compile(
    r"\A[\[【][^\]】\n]{0,40}\d:\d\d[^\]】\n]{0,20}[\]】]"
    r"|^(?:current (?:date|time)|(?:当前|现在的?)(?:时间|日期))[^\n\d]{0,30}\d[\w :：,./+()-]{0,40}$",
    re.IGNORECASE | re.MULTILINE,
)


class Likeness(IntEnum):
    DIFFERENT = 0
    EDITED = 1  # Much the same words.
    DECORATED = 2  # The same, but for what a client adds and takes off again: a time, a label, a wrapper, media.


def likeness(stored: Message, sent: Message) -> Likeness:
    """Of two messages whose fingerprints differ. When in doubt it is an edit, since that may be a redaction."""
    if stored["role"] != sent["role"]:
        return Likeness.DIFFERENT
    if (calls := call_ids(stored)) and calls == call_ids(sent):  # Clients blank old tool steps, and keep their ids.
        return Likeness.DECORATED
    old, new = text_of(stored).strip(), text_of(sent).strip()
    shorter, longer = sorted((old, new), key=len)
    is_same_otherwise = frame(stored) == frame(sent) and stored.get(RESULTS) == sent.get(RESULTS)
    may_be_decorated = is_same_otherwise and media(sent) in ([], media(stored)) and shorter
    if may_be_decorated and (_is_decoration(longer, shorter) or _CLOCK.sub("0:00", old) == _CLOCK.sub("0:00", new)):
        return Likeness.DECORATED
    if holds(longer, shorter) or resembles(old, new):
        return Likeness.EDITED
    return Likeness.DIFFERENT


def holds(outer: str, inner: str) -> bool:
    """Whether one text is within the other, as it is or as a string of JSON."""
    if not (inner := inner.strip()) or len(inner) > len(outer):
        return False
    if len(inner) <= _LONGEST_WORD and inner.isascii() and inner.isalpha():  # "ok" is not within "book".
        return bool(re.search(rf"\b{inner}\b", outer, re.ASCII))
    return inner in outer or any(json.dumps(inner, ensure_ascii=escaped) in outer for escaped in (True, False))


def addition(stored: Message, sent: Message) -> str:
    """What the client has put around a decorated message, if that is more than a stamp."""
    before, found, after = text_of(sent).strip().rpartition(text_of(stored).strip())
    added = f"{before.strip()}\n{after.strip()}".strip() if found else ""
    return "" if len(added) <= _LONGEST_STAMP and _TIME.search(added) else added


def resembles(one: str, other: str) -> bool:
    """Whether the openings of two texts are much alike, by the Dice coefficient of their character bigrams."""
    first, second = (set(pairwise(text[:_MOST_COMPARED].casefold())) for text in (one, other))
    return 2 * len(first & second) / max(len(first) + len(second), 1) >= _LEAST_RESEMBLANCE


def _is_decoration(longer: str, core: str) -> bool:
    """Whether `longer` is `core` with only a program's text around it."""
    for before, found, after in (longer.rpartition(core), longer.partition(core)):
        if found and (_is_wrapper(before, after) or (_is_stamp(before) and _is_stamp(after))):
            return True
    return False


def _is_wrapper(before: str, after: str) -> bool:
    """Such as retrieved documents. The message stands on lines of its own, or between tags."""
    is_set_off = before.rstrip(" ")[-1:] in ("", "\n", ">", ":", "：") and after.lstrip(" ")[:1] in ("", "\n", "<")
    return is_set_off and bool(_MARKUP.search(before) or _MARKUP.search(after))


def _is_stamp(side: str) -> bool:
    text = side.strip()
    if not text or (len(text) <= _LONGEST_STAMP and _LABEL.fullmatch(text)):
        return True
    is_set_off = "\n" in side or (text[0] in "(（" and text[-1] in ")）") or sum(map(str.isalpha, text)) < len(text) / 2
    return len(text) <= _LONGEST_STAMP and is_set_off and bool(_TIME.search(text))
