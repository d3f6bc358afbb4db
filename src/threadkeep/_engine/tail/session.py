"""`Tail`: all that a prompt needs of one session, brought up to date at each turn."""

from collections.abc import Mapping
from datetime import datetime
from functools import partial
from typing import NamedTuple, Protocol

from threadkeep._base.filters import Where
from threadkeep._base.messages import INSTRUCTION_ROLES
from threadkeep._base.types import END, Anchor, Branch, OwnerState, Row, Summary, to_micros
from threadkeep._base.zones import present
from threadkeep._context.condense.talk import longest_request
from threadkeep._context.options import History, PromptOptions
from threadkeep._context.stubs import offers_reading
from threadkeep._context.units import INVENTED, STEP, Unit, group
from threadkeep._context.window import Size
from threadkeep._engine.tail.earlier import EarlierTurns, PinnedRows
from threadkeep._engine.tail.run import PAGE, ROW_BYTES, Run, has_steps, is_user
from threadkeep._recall.quote import NOTHING, Quotation
from threadkeep._records import Hit
from threadkeep._stores.sql.reader import FIRST_INSTRUCTIONS, LAST_INSTRUCTIONS, Reader


class _Group(Protocol):
    """Groups rows into units. With `closed`, they are earlier turns, which the current question does not follow."""

    def __call__(self, rows: list[Row], *, closed: bool = False) -> list[Unit]: ...


class LastRecall(NamedTuple):
    """A session's latest quotation, under a key of what was asked, and what went wrong in finding it."""

    key: object
    quotation: Quotation
    degraded: list[str]


def _question_id(units: list[Unit]) -> int | None:
    return next((unit.id for unit in reversed(units) if unit.is_user), None)


def _as_shown(row: Row, shown: Mapping[int, Row]) -> Row:
    if (theirs := shown.get(row.id)) is None:
        return row
    theirs.id, theirs.at, theirs.offset, theirs.position = row.id, row.at, row.offset, row.position
    if STEP in row.memo:
        theirs.memo[STEP] = row.memo[STEP]
    return theirs


def _asked_before(rows: list[Row], reader: Reader) -> int | None:
    """The time of the user message before the first one in `rows`, so that a gap shows however much was read."""
    first = next(filter(is_user, rows), None)
    if first is None:
        return None
    if "asked before" not in first.memo:
        first.memo["asked before"] = reader.last_question_at(first.id)
    at: int | None = first.memo["asked before"]
    return at


class Tail:
    """What a prompt needs of one session. It is valid for one epoch of its owner, within which the log only grows."""

    def __init__(self) -> None:
        self.last_recall = LastRecall(None, NOTHING, [])
        self.step_recall: dict[tuple[int, object, Where], list[Hit]] = {}  # By a step's entries and the filter.
        self._earlier_turns, self._pins = EarlierTurns(), PinnedRows()
        self._instructions: list[Row] = []
        self._summaries: list[Summary] = []
        self._step_after = (0, END)  # The ids of a question and of the entry after it.
        self._recent = Run(0)
        self._lead_up = Run(0)  # Ends with the question. It is used once the turn's steps alone are more than fits.
        self._state: OwnerState | None = None
        self._read_to = 0

    @property
    def bytes(self) -> int:
        rows = self._recent.rows + self._lead_up.rows + self._instructions + self._earlier_turns.rows
        return 4000 + self._pins.bytes + sum([row.size + ROW_BYTES for row in rows])

    @property
    def pinned(self) -> set[int]:
        return self._pins.ids

    @property
    def last_id(self) -> int:
        return self._recent.rows[-1].id if self._recent.rows else 0

    @property
    def damaged(self) -> list[int]:
        return [row.id for row in self._recent.rows if not row.message]

    def load(self, reader: Reader, options: PromptOptions, branch: Branch) -> tuple[OwnerState, History]:
        """Read what the prompt needs and is not in memory yet. Returns the state that the history stands at."""
        reader.keep_to(branch)
        state, shown = self._catch_up(reader, options.anchor), options.anchor and options.anchor.shown
        now, unstored = self._now(reader, options), []
        if options.question is not None:
            message = {"role": "user", "content": options.question}
            unstored = [Row(message, to_micros(now), id=END, offset=state.tokens, position=state.messages)]

        grouped = partial(
            group,
            provider=options.provider,
            count=options.count,
            tools=bool(options.tools),
            readable=offers_reading(options.tools),
        )

        def units_of(rows: list[Row], *, closed: bool = False) -> list[Unit]:
            rows = [_as_shown(row, shown) for row in rows] if shown else rows
            rows = rows if closed else rows + unstored
            return grouped(rows, asked_at=_asked_before(rows, reader), closed=closed)

        units = self._units(reader, options, units_of)
        # A pinned step may be sent without the steps before it, and thinking that is bound to those would be refused.
        open_from = END if options.provider.bound_thinking else _question_id(units) or 0
        pinned_steps = self._pins.steps(reader, state.newest)
        pins = [
            pin for rows in pinned_steps for pin in grouped(rows, closed=rows[0].id < open_from) if pin.id == rows[0].id
        ]
        instructions = self._instructions
        if pinned := self._pins.instructions:
            instructions = sorted({row.id: row for row in instructions + pinned}.values(), key=lambda row: row.id)
        has_other_sessions = bool(state.has_other_sessions or options.shared) and not options.session_only
        has_other_talk = has_other_sessions or branch != Branch() or bool(shown)
        summaries = [summary for summary in self._summaries if summary.through >= branch.first]
        return state, History(
            units, instructions, summaries, (), has_other_talk, now, pins, self._first_step(reader, units)
        )

    def _first_step(self, reader: Reader, units: list[Unit]) -> int:
        """The id of the entry after the question, or `END` if nothing has followed it."""
        if not units or units[-1].is_user or (question := _question_id(units) or INVENTED) == INVENTED:
            return END
        if self._step_after[0] != question:
            rows = self._recent.rows if self._recent.rows[0].id <= question else reader.rows(after=question, limit=1)
            self._step_after = question, next((row.id for row in rows if row.id > question), END)
        return self._step_after[1]

    def _now(self, reader: Reader, options: PromptOptions) -> datetime:
        """The request's time. What is stored after a question does not change it, so a tool loop keeps its dates."""
        stored = reversed(self._recent.readable()) if options.question is None else ()
        question = next(filter(is_user, stored), None)
        zone = options.timezone or reader.assumed_zone(question.id if question else END)
        return present(options.now, question, zone)

    def _catch_up(self, reader: Reader, anchor: Anchor | None) -> OwnerState:
        """Read what has been written since the last call. Returns the state that this tail then stands at."""
        state, seen, recent = reader.state, self._state, self._recent
        if seen and seen.newest > state.newest and not anchor:  # Another thread came later and got here first.
            return seen
        if state.revision != (seen.revision if seen else 0):
            self._summaries = reader.summaries()
        end, rows = anchor.last if anchor else state.newest, []
        if recent.rows and end > self._read_to:
            rows = reader.rows(after=self.last_id, before=end + 1, limit=PAGE + 1)
        if not recent.rows or len(rows) > PAGE:
            self._recent = Run(end)
            self._recent.read_earlier(reader)
            self._instructions = [row for row in reader.instructions() if row.message and row.id <= end]
            self._pins.read(reader, end)
        elif rows:
            recent.extend(rows, reader)
            self._pins.add(rows)
            self._instructions += [row for row in rows if row.message.get("role") in INSTRUCTION_ROLES]
            del self._instructions[FIRST_INSTRUCTIONS:-LAST_INSTRUCTIONS]  # As the store would give them.
        self._state, self._read_to = state, end
        return state

    def _units(self, reader: Reader, options: PromptOptions, units_of: _Group) -> list[Unit]:
        """Read back until the session's start, or until the earlier turns alone are more than a prompt holds.

        If the current turn's steps alone are more than that, its oldest steps are not read.
        """
        recent = self._recent
        while True:
            units, whole = units_of(recent.readable()), recent.whole
            question = next((n for n in reversed(range(len(units))) if units[n].is_user), 0)
            if _overfills(recent, units[question:], options):
                lead_up = self._up_to(units[question], reader, options, units_of)
                return self._after_earlier_turns(lead_up, reader, options, units_of) + units[question + 1 :]
            if _overfills(recent, units[: question + 1], options) or whole:
                is_needed = not whole and has_steps(units)
                return self._after_earlier_turns(units, reader, options, units_of) if is_needed else units
            recent.read_earlier(reader)

    def _up_to(self, question: Unit, reader: Reader, options: PromptOptions, units_of: _Group) -> list[Unit]:
        """The earlier turns and `question`, read apart from the steps that follow it."""
        if question.id == INVENTED:
            return [question]
        if self._lead_up.last != question.id:
            self._lead_up = Run(question.id)
        while True:
            units, whole = units_of(self._lead_up.readable()), self._lead_up.whole
            if _overfills(self._lead_up, units, options) or whole:
                # Unless the question has been erased since it was read, it is the last of these.
                return [*units[:-1], question]
            self._lead_up.read_earlier(reader)

    def _after_earlier_turns(
        self, units: list[Unit], reader: Reader, options: PromptOptions, units_of: _Group
    ) -> list[Unit]:
        """What the user said outlasts tool steps, so it is read from further back than they are."""
        if len(units) > 1 and units[1].is_user:  # Its replies may be just before the rows that were read.
            units = units[1:]
        if units[0].id == INVENTED:
            return units
        rows = self._earlier_turns.before(units[0].id, reader, tokens=options.budget, longest=longest_request(options))
        return units_of(rows, closed=True) + units if rows else units


def _overfills(run: Run, units: list[Unit], options: PromptOptions) -> bool:
    """To tell which thinking is stale, the prompts of earlier steps are planned again, and they reach further back."""
    return run.overfills(units, Size(options.budget, options.max_messages), twice=options.provider.bound_thinking)
