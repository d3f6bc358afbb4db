"""The shape that every recall test set is read into."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

Message = dict[str, Any]


@dataclass(frozen=True)
class Question:
    """A question asked at an aware time, with the texts that are needed to answer it, and others that could help."""

    text: str
    at: datetime
    kind: str
    evidence: list[str]
    sessions: tuple[int, ...] = ()  # The places of the evidence's sessions, where the set labels those.
    relevant: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class History:
    """One user's dated sessions, oldest first, and the questions asked after them.

    Attributes:
        wishes: The standing wishes that are in force at the end.
        private: The confidences.
        never: What must never be offered as true of the user.
        endings: Each outdated piece of text, and the one that ended it.
    """

    sessions: list[tuple[datetime, list[Message]]]
    questions: list[Question]
    wishes: list[str] = field(default_factory=list)
    private: list[str] = field(default_factory=list)
    never: list[str] = field(default_factory=list)
    endings: list[tuple[str, str]] = field(default_factory=list)
