"""What is read of a session apart from its end: the talk of earlier turns, and the pinned messages."""

from threadkeep._base.messages import INSTRUCTION_ROLES
from threadkeep._base.types import Row
from threadkeep._context.condense.talk import MOST_TURNS
from threadkeep._context.units import STEP
from threadkeep._engine.tail.run import ROW_BYTES
from threadkeep._stores.sql.reader import Reader

_MOST_PINS = 256
_MOST_RESULTS = 128  # How far from a pinned call or result the rest of its step is looked for.


class EarlierTurns:
    """Each turn's user message and last reply, without the steps between them."""

    def __init__(self) -> None:
        self._before: dict[int, list[Row]] = {}  # By the id of the next user message.

    @property
    def rows(self) -> list[Row]:
        return [row for rows in self._before.values() for row in rows]

    def before(self, entry: int, reader: Reader, *, tokens: int, longest: int) -> list[Row]:
        """The turns before a user message, until their questions fill `tokens`. Each counts as `longest` at most."""
        if len(self._before) > 3 * MOST_TURNS:
            self._before.clear()
        found: list[Row] = []
        for _ in range(MOST_TURNS):
            if entry not in self._before:
                self._before[entry] = _turn_before(entry, reader)
            if not (rows := self._before[entry]):
                break
            found, entry = rows + found, rows[0].id
            tokens -= min(rows[0].tokens, longest)
            if tokens < 0 or rows[0].message.get("role") == "assistant":
                break
        return [row for row in found if row.message]


def _turn_before(entry: int, reader: Reader) -> list[Row]:
    """A session's first turn has no user message if the assistant spoke first."""
    asked = reader.last_question(entry)
    start = asked[0].id if asked else 0
    replies = reader.last_reply(start, entry)
    for reply in replies:
        is_first = bool(asked) and reply.position == asked[0].position + 1
        reply.memo[STEP] = 1 if is_first else reader.count_replies(start, entry)
    return asked + replies


class PinnedRows:
    """The session's newest pinned entries. A pinned call or result brings the rest of its step."""

    def __init__(self) -> None:
        self._pinned: list[Row] = []
        self._steps: dict[int, list[Row]] = {}  # By the id of a pinned entry.

    @property
    def ids(self) -> set[int]:
        return {row.id for row in self._pinned}

    @property
    def instructions(self) -> list[Row]:
        return [row for row in self._pinned if row.message["role"] in INSTRUCTION_ROLES]

    @property
    def bytes(self) -> int:
        rows = {row.id: row for rows in (self._pinned, *self._steps.values()) for row in rows}
        return sum([row.size + ROW_BYTES for row in rows.values()])

    def read(self, reader: Reader, newest: int) -> None:
        self._pinned = []
        self.add([row for row in reader.pinned(_MOST_PINS) if row.id <= newest])

    def add(self, rows: list[Row]) -> None:
        self._pinned = [*self._pinned, *(row for row in rows if row.pinned and row.message)][-_MOST_PINS:]

    def steps(self, reader: Reader, newest: int) -> list[list[Row]]:
        """The rows of each pinned user message or step, oldest first."""
        known, self._steps = self._steps, {}
        found = {}
        for row in self._pinned:
            rows, is_complete = (known[row.id], True) if row.id in known else _step_of(row, reader, newest)
            if is_complete:
                self._steps[row.id] = rows
            if rows:
                found[rows[0].id] = rows
        return [found[entry] for entry in sorted(found)]


def _step_of(row: Row, reader: Reader, newest: int) -> tuple[list[Row], bool]:
    """The rows of the unit that holds `row`, and whether no more can come."""
    first, role = row, row.message["role"]
    if role in INSTRUCTION_ROLES:
        return [], True
    if role == "tool":
        earlier = reversed(reader.rows(before=row.id, limit=_MOST_RESULTS, newest=True))
        if (caller := next((each for each in earlier if row.message["tool_call_id"] in _call_ids(each)), None)) is None:
            return [], True
        first = caller
    if not (calls := _call_ids(first)):
        return [first], True
    later = reader.rows(after=first.id, before=newest + 1, limit=_MOST_RESULTS)
    results, waiting = [], list(calls)
    for each in later:
        if answered := [call for call in dict.fromkeys(_result_ids(each)) if call in waiting]:
            results.append(each)
            for call in answered:
                waiting.remove(call)
        else:  # A later call that has the same id takes the next result.
            waiting = [call for call in waiting if call not in _call_ids(each)]
    return [first, *results], not waiting or len(later) == _MOST_RESULTS


def _call_ids(row: Row) -> list[str]:
    return [call["id"] for call in row.message.get("tool_calls") or ()]


def _result_ids(row: Row) -> list[str]:
    return [message["tool_call_id"] for message in row.chat_messages if message.get("role") == "tool"]
