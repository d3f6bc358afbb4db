"""The shape that every recall test set is read into."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

Message = dict[str, Any]


@dataclass(frozen=True)
class Question:
    """A question asked at an aware time, with the full text of each message needed to answer it."""

    text: str
    at: datetime
    kind: str
    evidence: list[str]
    sessions: tuple[int, ...] = ()  # The places of the evidence's sessions, where the set labels those.


@dataclass(frozen=True)
class History:
    """One user's dated sessions, oldest first, and the questions asked after them."""

    sessions: list[tuple[datetime, list[Message]]]
    questions: list[Question]
