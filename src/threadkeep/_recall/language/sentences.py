"""Cutting a message into sentences."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

MOST_READ = 4000
"""In characters. The rest of a longer message is found by its words alone."""

_LONGEST = 150  # In bytes. Many people type on without a full stop, so a longer run is cut at its clauses.
_SPEECH = re.compile(r"^\[|^\W*[`>]|[.!?。！？，\n]|\b(?:I|[Mm]y)\b|我")  # Other quotations are titles and phrases.
_NOTE = r"\[\w{2,12}[:：][^\[\]\n]{1,400}\]"  # Such as a picture's caption.
_QUOTED = re.compile(
    r'```.*?(?:```|\Z)|"[^"]*"|“[^“”]*”|「[^「」]*」|『[^『』]*』|^ *>[^\n]*|' + _NOTE, re.DOTALL | re.MULTILINE
)
_ABBREVIATION = r"(?<!\b[A-Z])(?<!\b[DMS][rst])(?<!\bMrs)(?<!\be\.g)(?<!\bi\.e)(?<!\bvs)(?<!^\d)"
_END = re.compile(rf"(?=[。！？!?\n.：:])(?:[。！？!?\n]+|{_ABBREVIATION}\.+(?=\s)|：|:(?=\s))", re.MULTILINE)
_CLAUSE_END = re.compile(r"[，；]|[,;] |(?<=[^\x00-\x7f]) (?=[^\x00-\x7f])| (?=(?:but|also|anyway|btw|so|oh|and i) )")
_LIST_ITEM = re.compile(r"\s*(?:[-*•]\s|\d{1,2}[.)、]|[(（]\d{1,2}[)）])")


class Sentence(NamedTuple):
    """A span of a text.

    Attributes:
        is_quoted: It is quoted speech or a block of code.
        is_joined: It goes with the one before: it follows a colon, or is an item of a list.
        is_clause: It is the rest of a long sentence, which was cut.
    """

    start: int
    end: int
    is_quoted: bool = False
    is_joined: bool = False
    is_clause: bool = False


def sentences(text: str, most: int) -> list[Sentence]:
    found: list[Sentence] = []
    for start, end, is_quoted in islice(_spans(text := text[:MOST_READ]), most):
        follows_colon = bool(found) and text[found[-1].start : found[-1].end].rstrip().endswith((":", "："))
        is_joined = follows_colon or bool(found and _LIST_ITEM.match(text, start))
        is_short = is_quoted or text[end - 1] == "]" or 3 * (end - start) <= _LONGEST
        for first, last in [(start, end)] if is_short else _clauses(text, start, end):
            found.append(Sentence(first, last, is_quoted, is_joined and first == start, first > start))
    return found[:most]


def _spans(text: str) -> Iterator[tuple[int, int, bool]]:
    start = 0
    quotes = [found.span() for found in _QUOTED.finditer(text) if _SPEECH.search(found[0])]
    for quote_start, quote_end in [*quotes, (len(text), len(text))]:
        for end in (*(found.end() for found in _END.finditer(text, start, quote_start)), quote_start):
            if any(map(str.isalnum, text[start:end])):
                yield start, end, False
                start = end
        if quote_end > quote_start:
            yield start, quote_end, text[quote_start] != "["
        start = quote_end


def _clauses(text: str, start: int, end: int) -> list[tuple[int, int]]:
    """Halve a span at the break nearest its middle, until each part is short enough."""
    if len(text[start:end].encode(errors="replace")) <= _LONGEST:
        return [(start, end)]
    margin = (end - start) // 5
    breaks = [found.end() for found in _CLAUSE_END.finditer(text, start + margin, end - margin)]
    if not breaks:
        return [(start, end)]
    cut = min(breaks, key=lambda place: abs(2 * place - start - end))
    return _clauses(text, start, cut) + _clauses(text, cut, end)
