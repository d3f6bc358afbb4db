"""The end of a session, kept in memory so that a turn reads only what is new."""

from collections.abc import Callable
from typing import Any

from threadkeep._context.units import Unit
from threadkeep._context.window import Size
from threadkeep._log import END, Head, Row, Summary
from threadkeep._messages import INSTRUCTION_ROLES
from threadkeep._records import Fact
from threadkeep._stores.reader import Reader

_PAGE = 64
_MOST_INSTRUCTIONS = 512


class Tail:
    """Valid for one epoch of its owner, within which the log only grows."""

    def __init__(self) -> None:
        self.instructions: list[Row] = []
        self.summaries: list[Summary] = []
        self.facts: list[Fact] = []
        self.recalled: tuple[Any, Any] = (None, None)  # The last recall, under what it was asked for.
        self._rows: list[Row] = []
        self._opener: list[Row] = []  # The user message before `_rows`, if they start within a turn.
        self._head: Head | None = None
        self._whole = False

    @property
    def bytes(self) -> int:
        texts = sum(len(fact.text) + 300 for fact in self.facts) + sum(12 * row.tokens for row in self.instructions)
        return 4000 + texts + sum([row.size + 1500 for row in self._rows])

    @property
    def damaged(self) -> list[int]:
        return [row.id for row in self._rows if not row.message]

    def catch_up(self, reader: Reader) -> None:
        head, known = reader.head, self._head
        if head.revision != (known.revision if known else 0):
            self.summaries, self.facts = reader.summaries(), reader.facts()
        new = head.messages - (known.messages if known else 0)
        if known is None or not self._rows or new > _PAGE or len(self.instructions) > _MOST_INSTRUCTIONS:
            self._rows, self._whole = [], False
            self._read_earlier(reader, _PAGE)
            self.instructions = [row for row in reader.instructions() if row.message and row.id <= head.newest]
        elif new > 0:
            rows = reader.rows(after=self._rows[-1].id, before=head.newest + 1)
            self._rows += rows
            self.instructions += [row for row in rows if row.message.get("role") in INSTRUCTION_ROLES]
        self._head = head

    def units(self, reader: Reader, room: Size, group: Callable[[list[Row]], list[Unit]]) -> list[Unit]:
        """The session's last units: all of them, or more than `room` holds."""
        while True:
            units = group([row for row in self._opener + self._rows if row.message])
            tokens = sum([unit.tokens for unit in units[1:]])
            messages = sum([len(unit.items) for unit in units[1:]])
            if tokens > room.tokens or messages > room.messages:
                if tokens > 1.5 * room.tokens or messages > 1.5 * room.messages:
                    self._trim(len(self._rows) // 5)
                return units
            if self._whole:
                return units
            self._read_earlier(reader, max(len(self._rows) // 2, _PAGE))

    def _read_earlier(self, reader: Reader, amount: int) -> None:
        before = self._rows[0].id if self._rows else min(reader.head.newest + 1, END)
        rows = reader.rows(before=before, limit=amount, newest=True)
        self._rows, self._whole = rows + self._rows, len(rows) < amount
        mid_turn = not self._whole and rows[0].message.get("role") != "user"
        self._opener = reader.last_question(rows[0].id) if mid_turn else []

    def _trim(self, amount: int) -> None:
        if len(self._rows) > _PAGE:
            asked = [row for row in self._opener + self._rows[:amount] if row.message.get("role") == "user"]
            self._rows, self._whole = self._rows[amount:], False
            self._opener = [] if self._rows[0].message.get("role") == "user" else asked[-1:]
