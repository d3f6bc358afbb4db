"""What the index keeps about one message."""

import re
from collections import Counter
from datetime import datetime
from enum import IntFlag
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from threadkeep._base.messages import INSTRUCTION_ROLES, LONGEST_NAME, RESULTS, searchable_text, text_of, written_text
from threadkeep._base.tokens import PER_MESSAGE, cl100k
from threadkeep._base.types import Row, to_micros
from threadkeep._base.zones import said_at
from threadkeep._recall.language.additions import OwnWords, own_words
from threadkeep._recall.language.periods import period_told
from threadkeep._recall.language.terms import RUNS, normal, term_id, term_ids, terms
from threadkeep._recall.quote import quoted_tokens

VERSION = 3
"""Of everything that `analyse` derives. Stored blocks of another version are made again."""

MOST_INDEXED = 1_000_000  # In characters.
_MOST_SCANNED = 500  # The characters at each end of a text that are read for traits and periods.
_PIECES = re.compile(r".{1,20000}\w{0,200}", re.DOTALL)  # As a list, the terms of a text take 50 times its size.

FIELDS = np.dtype(
    [
        ("id", "<i8"),
        ("session", "<i8"),
        ("at", "<i8"),  # In seconds.
        ("tokens", "<u4"),  # As a line of a quotation.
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
    ASKS = 2
    TOOL = 4  # A tool's result.
    NUMBER = 8
    REPLY = 16  # The assistant's prose, with no tool call.


_PATTERNS = {
    Trait.ASKS.value: re.compile(r"\?"),
    Trait.NUMBER.value: re.compile(
        r"[\d两三四五六七八九百千万]|\b(?:two|three|four|five|six|seven|eight|nine|ten|twice)\b"
    ),
}


class Document(NamedTuple):
    fields: tuple[Any, ...]
    term_ids: list[int]
    frequencies: list[int]


def recallable(row: Row) -> bool:
    return bool(row.message) and row.searchable and not row.superseded and row.message["role"] not in INSTRUCTION_ROLES


def text_digest(text: str) -> int:
    return term_id(text[:MOST_INDEXED].strip())


def speaker_id(name: str) -> int:
    """A speaker is known by the first word of their name."""
    first = RUNS.search(normal(name[:LONGEST_NAME]))
    return term_id(first.group()) if first else 0


def recalled_words(row: Row) -> OwnWords:
    """The text that recall reads and quotes: without what a client has added to a user's message."""
    if "recalled" not in row.memo:
        text = searchable_text(row.message)
        words = own_words(text) if row.message["role"] == "user" else OwnWords(text.strip())
        name = "" if row.message["role"] == "tool" else row.message.get("name") or words.speaker
        row.memo["recalled"] = OwnWords(words.text, name)
    found: OwnWords = row.memo["recalled"]
    return found


def prose(row: Row) -> str:
    """The opening of `recalled_words` that a person or a model wrote as talk: no tool's call or result."""
    text = recalled_words(row).text
    if row.message["role"] == "tool":
        return ""
    if RESULTS in row.message:
        return text.partition("\n[Tool result]")[0]
    return text[: len(text_of(row.message).strip())] if row.message.get("tool_calls") else text


def analyse(row: Row) -> Document | None:
    """None for an entry that can never be recalled."""
    if not recallable(row) or not (text := recalled_words(row).text[:MOST_INDEXED]):
        return None
    role = row.message["role"]
    counted = Counter(term_ids(chain.from_iterable(map(terms, _PIECES.findall(text)))))
    traits = Trait.USER.value * (role == "user") + Trait.TOOL.value * (role == "tool")
    traits += Trait.REPLY.value * (role == "assistant" and not row.message.get("tool_calls"))
    # The log's count has what a client added, and in an older log inline reasoning. Neither is quoted.
    size = cl100k(text) if len(text) < len(written_text(row.message).strip()) else row.tokens - PER_MESSAGE
    tokens = quoted_tokens(text, size, bool(row.message.get("name"))) + 2 * len(row.message.get("tool_calls") or ())
    return document(row.id, row.session_pk, said_at(row), text, counted, traits, recalled_words(row).speaker, tokens)


def document(
    entry: int, session: int, at: datetime, text: str, counted: Counter[int], traits: int, speaker: str, tokens: int
) -> Document:
    """`counted` has the ids of its terms."""
    ends = normal(text if len(text) <= 2 * _MOST_SCANNED else f"{text[:_MOST_SCANNED]} {text[-_MOST_SCANNED:]}")
    traits += sum(trait for trait, pattern in _PATTERNS.items() if pattern.search(ends))
    first, end = (day.toordinal() for day in named) if (named := period_told(ends, at.date())) else (0, 0)
    fields = (entry, session, to_micros(at) // 10**6, tokens, counted.total(), text_digest(text), speaker_id(speaker))
    return Document((*fields, first, end, traits), list(counted), list(counted.values()))
