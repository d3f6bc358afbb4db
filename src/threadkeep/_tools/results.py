"""The JSON that the memory tools return, cut to fit a limit in tokens."""

from collections.abc import Callable
from datetime import datetime
from typing import Any

from threadkeep._base.json import dumps
from threadkeep._base.secrets import with_masks
from threadkeep._base.tokens import Count
from threadkeep._context.clip import largest
from threadkeep._recall.quote import escape_markers
from threadkeep._records import Fact

MOST_TOKENS, _LEAST_TOKENS = 1000, 300  # Of one result.
MOST_LISTED = 5  # Messages in one result.

# In characters.
LONGEST_TEXT = 8 * MOST_TOKENS  # Only so that no more than this is ever measured.
_SHORTEST_TEXT = 16
_LONGEST_SPEAKER, _LONGEST_USER = 32, 64


class ResultLimit:
    """The most tokens that one result may take."""

    def __init__(self, tokens: int, count: Count) -> None:
        self.tokens, self._count = max(_LEAST_TOKENS, min(tokens, MOST_TOKENS)), count

    def fitted(self, make: Callable[[int], object]) -> str:
        """The JSON of the largest result that fits. `make` builds one whose texts have at most so many characters."""

        def written(size: int) -> str:
            return escape_markers(with_masks(dumps(make(size + _SHORTEST_TEXT))))

        return largest(written, lambda text: self._count(text) <= self.tokens, LONGEST_TEXT) or written(0)


def message_record(entry: int, at: datetime, speaker: str, text: str) -> dict[str, Any]:
    return {"id": entry, "date": at.date().isoformat(), "speaker": speaker[:_LONGEST_SPEAKER], "text": text}


def fact_record(fact: Fact, size: int) -> dict[str, Any]:
    texts = {"text": fact.text, "key": fact.key, "shared_by": fact.shared_by}
    return {"id": fact.id} | {name: cut_end(text, size) for name, text in texts.items() if text}


def shared_by(owner: str | None, user: str | None) -> dict[str, str]:
    """The field that marks a message whose `owner` is not the tools' `user`."""
    return {} if owner is None or owner == user else {"shared_by": owner[:_LONGEST_USER]}


def cut_end(text: str, size: int) -> str:
    return text if len(text) <= size else text[:size] + "…"
