"""A text as the ids of its words, characters and pairs of them, which the built-in encoder has vectors for."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from threadkeep._recall.language.terms import UNSPACED, normal, stem, term_id

_TOKENS = re.compile(rf"[{UNSPACED}]|[^\W\d_{UNSPACED}]{{1,30}}|\d+|[?!:,\"`=$%]")
_START = "^"
_PAIR_FACTOR = np.uint32(2654435761)


def tokens(text: str) -> list[str]:
    return _TOKENS.findall(normal(text))


def features(texts: Sequence[str]) -> tuple[NDArray[np.uint32], NDArray[np.int64]]:
    """Two ids for each token: its own, and that of it with the token before. Also where each text's tokens start."""
    each = [(_START, *tokens(text)) for text in texts]
    words = np.fromiter(map(_token_id, chain.from_iterable(each)), np.uint32)
    starts = np.cumsum([0, *map(len, each[:-1])])
    ids = np.empty((len(words), 2), np.uint32)
    ids[:, 0], ids[1:, 1] = words, words[:-1] * _PAIR_FACTOR + words[1:]
    ids[starts, 1] = 0
    return ids, starts


@lru_cache(maxsize=2**16)
def _token_id(token: str) -> int:
    return term_id("0" * min(len(token), 5) if token.isdigit() else stem(token))
