"""What the index keeps about one message."""

import re
from collections import Counter
from enum import IntFlag
from typing import NamedTuple

import numpy as np

from threadkeep._log import Row, from_micros
from threadkeep._messages import INSTRUCTION_ROLES, said
from threadkeep._recall.periods import periods
from threadkeep._recall.terms import RUNS, normal, term_id, terms
from threadkeep._tokens import PER_MESSAGE

VERSION = 1
"""Of everything that `analyse` derives. Stored blocks of another version are made again."""

MOST_INDEXED = 1_000_000
_MOST_SCANNED = 1000

FIELDS = np.dtype(
    [
        ("id", "<i8"),
        ("session", "<i8"),
        ("at", "<i8"),  # In seconds.
        ("tokens", "<u4"),
        ("length", "<u4"),  # In terms.
        ("digest", "<u4"),
        ("speaker", "<u4"),
        ("names_first", "<i4"),  # The first period that the text names, as day ordinals.
        ("names_end", "<i4"),
        ("traits", "<u2"),
    ]
)


class Trait(IntFlag):
    USER = 1
    TOOL = 2
    ENDS_ASKING = 4
    ASKS = 8
    FIRST_PERSON = 16
    SECOND_PERSON = 32
    NUMBER = 64
    PROPER_NAME = 128
    PAST = 256


_PATTERNS = {
    Trait.ENDS_ASKING: re.compile(r"[?？]\s*$"),
    Trait.ASKS: re.compile(r"[?？]"),
    Trait.FIRST_PERSON: re.compile(r"\b(?:I|i|[Mm]y|[Ww]e|[Oo]ur)\b|我"),
    Trait.SECOND_PERSON: re.compile(r"\b[Yy]our?\b|[你您]"),
    Trait.NUMBER: re.compile(r"\d|\b(?:two|three|four|five|six|seven|eight|nine|ten|twice)\b|[两三四五六七八九百千万]"),
    Trait.PROPER_NAME: re.compile(r'[a-z] [A-Z][a-z]|[《“"「]'),
    Trait.PAST: re.compile(
        r"\b(?:I|[Ww]e)(?:'ve| have)? (?:just |recently |finally |also )?(?:\w+ed|went|got|had|took|made|was|been)\b"
        r"|\b(?:recently|lately)\b|最近|刚|我[^，。！？]{0,12}[了过]"
    ),
}


class Document(NamedTuple):
    fields: tuple[int, ...]
    term_ids: list[int]
    frequencies: list[int]


def recallable(row: Row) -> bool:
    return bool(row.message) and row.searchable and not row.superseded and row.message["role"] not in INSTRUCTION_ROLES


def text_digest(text: str) -> int:
    return term_id(text[:MOST_INDEXED].strip())


def speaker_id(name: str) -> int:
    """A speaker is known by the first word of their name."""
    first = RUNS.search(normal(name[:64]))
    return term_id(first.group()) if first else 0


def analyse(row: Row) -> Document | None:
    """None for an entry that can never be recalled."""
    if not recallable(row) or not (text := said(row.message)[:MOST_INDEXED].strip()):
        return None
    role, found = row.message["role"], terms(text)
    counted = Counter(map(term_id, found))
    ends = text if len(text) <= 2 * _MOST_SCANNED else f"{text[:_MOST_SCANNED]} {text[-_MOST_SCANNED:]}"
    traits = sum(trait.value for trait, pattern in _PATTERNS.items() if pattern.search(ends))
    traits += {"user": Trait.USER.value, "tool": Trait.TOOL.value}.get(role, 0)
    named = periods(normal(ends), from_micros(row.at).date())
    first, end = (day.toordinal() for day in named[0][0]) if named else (0, 0)
    speaker = 0 if role == "tool" else speaker_id(row.message.get("name") or "")
    tokens = max(row.tokens - PER_MESSAGE, 1)
    fields = (row.id, row.session, row.at // 10**6, tokens, len(found), text_digest(text), speaker, first, end, traits)
    return Document(fields, list(counted), list(counted.values()))
