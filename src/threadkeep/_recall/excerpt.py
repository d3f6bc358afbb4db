"""The part of a long message that bears most on a question."""

import re
from collections.abc import Mapping, Sequence
from itertools import chain

import numpy as np

from threadkeep._base.secrets import find_secrets
from threadkeep._recall.index.block import Array
from threadkeep._recall.index.documents import MOST_INDEXED
from threadkeep._recall.language.terms import term_id, term_ids, terms

_PIECES = re.compile(r".{1,160}?(?:[。！？；\n]|[.!?;](?=\s)|$)|.{1,160}(?:\s|,|，)|.{1,160}", re.DOTALL)
# What a match lends to the pieces around it. More follows than precedes: a heading or a signature comes first.
_REACH = {-1: 0.2, 0: 1.0, 1: 0.4, 2: 0.1, 3: 0.05}
GAP = " … "


class Outline:
    """Where a text's pieces start, which has which term, and where its secrets are. It holds none of the text."""

    def __init__(self, text: str) -> None:
        pieces = _PIECES.findall(text[:MOST_INDEXED])
        held = [set(terms(piece)) for piece in pieces]
        ids = np.fromiter(term_ids(chain.from_iterable(held)), np.uint32)
        order = ids.argsort(kind="stable")
        self.starts = np.cumsum([0, *map(len, pieces)])  # And the end of the last.
        self.secrets = find_secrets(text[:MOST_INDEXED])
        self._terms = ids[order]
        self._pieces = np.arange(len(pieces), dtype=np.uint32).repeat([len(each) for each in held])[order]

    @property
    def bytes(self) -> int:
        return 500 + int(self.starts.nbytes + self._terms.nbytes + self._pieces.nbytes)

    def pieces_with(self, wanted: Sequence[str]) -> dict[str, Array]:
        """The pieces that have each term. A term that none has is left out."""
        ids = np.fromiter(map(term_id, wanted), np.uint32)
        firsts, ends = self._terms.searchsorted(ids).tolist(), self._terms.searchsorted(ids, "right").tolist()
        spans = zip(wanted, firsts, ends, strict=True)
        return {term: self._pieces[first:end] for term, first, end in spans if first < end}

    def piece(self, text: str, n: int) -> str:
        return text[self.starts.item(n) : self.starts.item(n + 1)]


def excerpt(text: str, weights: Mapping[str, float], characters: int, outline: Outline | None = None) -> str:
    """The best sentences and their neighbours, in order and within about `characters`. A gap is marked "…".

    Given the text's `outline`, it does not analyse the text.
    """
    outline = outline or Outline(text)
    held = outline.pieces_with(sorted(weights))
    scores = _scores(len(outline.starts) - 1, held, weights)
    order = (-scores).argsort(kind="stable")
    best = int(order[0])
    chosen: dict[int, str] = {}
    left = characters
    for n in map(int, order):
        piece = outline.piece(text, n)
        if len(piece) + len(GAP) > left or (chosen and scores[best] > 0 and not scores[n]):
            break
        chosen[n] = piece
        left -= len(piece) + len(GAP)
    if not chosen:
        matched = {term for term, pieces in held.items() if best in pieces}
        return _around(outline.piece(text, best), matched, weights, characters)
    parts, last = [], -1
    for n, piece in sorted(chosen.items()):
        parts.append(piece if n == last + 1 else GAP + piece.lstrip())
        last = n
    return "".join(parts).strip() + ("" if last == len(scores) - 1 else " …")


def _scores(size: int, held: Mapping[str, Array], weights: Mapping[str, float]) -> Array:
    """How much each piece bears on the question, by its own terms and its neighbours'."""
    own, scores = np.zeros((2, size))
    for term, pieces in held.items():
        # A term that is all over this message does not tell its parts apart.
        own[pieces] += weights[term] / len(pieces) ** 0.5
    for step, share in reversed(_REACH.items()):
        if (first := max(step, 0)) < (end := size + min(step, 0)):
            scores[first:end] += share * own[first - step : end - step]
    found: Array = scores
    return found


def _around(piece: str, matched: set[str], weights: Mapping[str, float], characters: int) -> str:
    best = max(sorted(matched), key=weights.__getitem__, default="")
    start = max(piece.casefold().find(best) - characters // 3, 0)
    return f"… {piece[start : start + characters].strip()} …"
