"""Sharing the budget out among the system message, recall, the window and the current turn."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from types import MappingProxyType
from typing import NamedTuple

from threadkeep._base.json import dumps
from threadkeep._base.lazy import cached_property
from threadkeep._base.tokens import PER_MESSAGE, PER_PROMPT
from threadkeep._base.types import END, Summary
from threadkeep._context.condense.window import Condensed, Condenser, Limits, is_crowded
from threadkeep._context.fit import drop_steps, last_exchange, question_beside_steps
from threadkeep._context.missing import after_missing_turns
from threadkeep._context.options import History, PromptOptions
from threadkeep._context.pins import Pins
from threadkeep._context.summaries import choose_summary, summary_before, summary_cut
from threadkeep._context.system_message import SystemMessage, compose, summary_frame, summary_text, system_tokens
from threadkeep._context.units import INVENTED, Unit
from threadkeep._context.window import Size, UnitSequence, size_of, stepped_start
from threadkeep._facts.picture import NO_FACTS_SENT, SentFacts
from threadkeep._recall.quote import NOTHING, Quotation
from threadkeep._records import Fact, Hit

NO_MARGIN = Size(0, 0)

_LEAST_FOR_A_SUMMARY = 8  # In tokens, besides its frame.


class RecallSlot(NamedTuple):
    """The room for recall, beside the window as it stood when the question was asked."""

    window: list[Unit]  # Ends with the question.
    start: int  # The index of the window's first unit in the history.
    tokens: int


class Recalled(NamedTuple):
    """What recall found for a slot. The window may not start before `least_start`, or it would repeat the quotes.

    `for_steps` has what each of `Plan.recent_steps` found among the entries before it, best first, by the step's id.
    `facts` has those of `Picture.left_out` that the request bears on, best first.
    """

    quotation: Quotation = NOTHING
    least_start: int = 0
    for_steps: Mapping[int, Sequence[Hit]] = MappingProxyType({})
    facts: Sequence[Fact] = ()


@dataclass
class Layout:
    """The parts of a prompt, each within its share of the budget."""

    system_message: SystemMessage
    summary: Summary | None
    summary_text: str
    earlier: list[Unit]
    turn: list[Unit]
    quotation: Quotation
    recall_room: int = 0  # What the window has left for the quotation.
    summarize_before: int | None = None  # A summary of the entries before this id is due.
    pins: Pins | None = None
    condensed: Condensed | None = None  # Where `earlier` and `turn` came from, if old steps had to give way.
    marks_missing_steps: bool = True

    @property
    def system_text(self) -> str:
        return self.system_message.text(self.quotation.wishes_text, self.summary_text)


class _Window(NamedTuple):
    summary: Summary | None
    first_unsummarized: int
    start: int
    room: Size
    earlier: list[Unit]
    turn: list[Unit]
    tokens_left: int  # For the summary and recall.
    condensed: Condensed | None = None


def tool_tokens(options: PromptOptions) -> int:
    """A deferred tool is not in the model's context until a search has found it."""
    loaded = [tool for tool in options.tools or () if not (isinstance(tool, dict) and tool.get("defer_loading"))]
    return options.count(dumps(loaded)) if loaded else 0


def free_tokens(options: PromptOptions) -> int:
    """What is left of the budget after the caller's system text and tools."""
    return options.budget - PER_PROMPT - tool_tokens(options) - system_tokens(options.system, options.count)


class Plan:
    """The shares of the budget for a history that has at least one unit.

    The current turn is owed its place first, then instructions, facts, pins and the summary. Recall has a
    fixed reserve, used or not, so that the window's start does not follow what each question finds.
    """

    def __init__(self, options: PromptOptions, history: History) -> None:
        self._options, self.history = options, history
        count, free = options.count, free_tokens(options)
        self._max_messages = options.max_messages
        self._pins: Pins | None = None
        self._use(history.units)
        question = self.turn[0]
        owed_to_turn = min(size_of(self.turn).tokens, max(free // 4, min(question.tokens, free // 2)))

        self._system_message, self.picture = compose(options, history, free - owed_to_turn)
        added = system_tokens(self._system_message.text(), count) - system_tokens(options.system, count)
        added += PER_MESSAGE if self.picture.tokens and not self._system_message.text() else 0
        self._free = free - added - self.picture.tokens

        if history.pins:
            for_pins = Size(min(options.budget // 3, self._free - owed_to_turn), options.max_messages // 2)
            self._pins = Pins(history.pins, for_pins, count)
            self._free -= self._pins.size.tokens
            self._max_messages -= self._pins.size.messages
            self._use(self._pins.discounted(history.units))

        if (clipped := question_beside_steps(self.turn, self._free, count)) is not self.turn[0]:
            units, place = self._sequence.units, self._sequence.question
            self._use([*units[:place], clipped, *units[place + 1 :]])

        self._for_summary = min(options.summary_cap + summary_frame(count), self._free - owed_to_turn)
        self._summary_fits = self._for_summary >= summary_frame(count) + _LEAST_FOR_A_SUMMARY
        self._summaries = history.summaries if self._summary_fits else ()
        self._recall_reserve = min(options.recall_reserve, self._free // 2)

    @property
    def in_tool_loop(self) -> bool:
        """Whether steps have followed the question."""
        return not self.history.units[-1].is_user

    @property
    def question(self) -> Unit:
        return self.history.units[self._sequence.question]

    def facts_beside(self, window: Sequence[Unit], bearing: Sequence[Fact]) -> SentFacts:
        if not self.picture.tokens:
            return NO_FACTS_SENT
        whole = {entry for unit in window for item in unit.items if not item.edit for entry in item.sources}
        return self.picture.sent(next((unit.id for unit in window if unit.id != INVENTED), END), whole, bearing)

    def recall_slot(self) -> RecallSlot | None:
        """None if there is no room for recall, or nothing out of sight. It is the same at each step of a tool loop."""
        if not self._options.recall_allowance:
            return None
        if self.in_tool_loop:
            return Plan(self._options, self.history.until(self._sequence.question + 1)).recall_slot()
        window = self._window_before_recall
        for_summary = self._for_summary if window.summary else 0
        tokens = min(self._options.recall_allowance, window.tokens_left - for_summary)
        out_of_sight = window.start > 0 or window.condensed is not None or self.history.has_other_talk
        if tokens <= 0 or not out_of_sight:
            return None
        units = window.earlier + window.turn
        return RecallSlot(self._pins.added_to(units) if self._pins else units, window.start, tokens)

    def recent_steps(self) -> list[Unit]:
        """The steps of this turn that may be sent whole while others are out of sight, and so may recall from those."""
        sequence, options = self._sequence, self._options
        if not self.in_tool_loop or sequence.fits(0, Size(self._free - options.recall_allowance)):
            return []
        # To tell which thinking is stale, the prompts of earlier steps are planned again.
        reach = Size(options.budget * (2 if options.provider.bound_thinking else 1))
        steps = range(sequence.question + 1, len(sequence.units))
        first = bisect_left(steps, True, key=lambda start: sequence.fits(start, reach))
        return [step for n in steps[first:] if (step := sequence.units[n]).has_calls and step.items[-1].sources]

    def lay_out(self, recalled: Recalled, margin: Size) -> Layout:
        """What to send if `margin` is kept free, for the messages that only `legalize` adds."""
        options, reserve = self._options, max(self._recall_reserve, recalled.quotation.tokens)
        if margin == NO_MARGIN and not self.in_tool_loop:
            window = self._window_before_recall
        else:
            window = self._window(reserve, margin, recalled)
        text = summary_text(window.summary, self._for_summary, options.count)
        return Layout(
            replace(self._system_message, facts=self.facts_beside(window.earlier + window.turn, recalled.facts)),
            window.summary,
            text,
            window.earlier,
            window.turn,
            recalled.quotation.within(window.tokens_left - options.count(text)),
            recall_room=min(reserve, options.recall_allowance),
            summarize_before=self._summary_due(window),
            pins=self._pins,
            condensed=window.condensed,
        )

    def _use(self, units: Sequence[Unit]) -> None:
        self._sequence = UnitSequence(units)
        self.turn = self._within_max_messages(self._sequence.window(self._sequence.question))

    def _within_max_messages(self, turn: list[Unit], kept_free: int = 0) -> list[Unit]:
        """The turn, without the steps beyond `max_messages`. A made-up user message after a final reply counts too."""
        needs_filler = self._options.provider.ends_with_input and turn[-1].items[-1].message["role"] == "assistant"
        return drop_steps(turn, Size(messages=self._max_messages - needs_filler - kept_free))

    @cached_property
    def _window_before_recall(self) -> _Window:
        return self._window(self._recall_reserve, NO_MARGIN, Recalled())

    def _window(self, reserve: int, margin: Size, recalled: Recalled) -> _Window:
        sequence, free, least_start = self._sequence, self._free - margin.tokens, recalled.least_start
        # Until something is out of sight, there is nothing to keep room for.
        kept_free = reserve if self.history.has_other_talk else 0
        room = Size(free - kept_free, self._max_messages - margin.messages)
        summary, first_unsummarized, start = None, 0, 0
        if least_start or not sequence.fits(0, room):
            if condensed := self._condensed_window(reserve, margin, recalled):
                return condensed
            room = Size(free - reserve - (self._for_summary if self._summaries else 0), room.messages)
            summary = choose_summary(sequence, self._summaries, room)
            first_unsummarized = sequence.after(summary.through) if summary else 0
            stride = (self._free - self._recall_reserve) // 2
            start = max(stepped_start(sequence, room, stride, first_unsummarized), least_start)
        if start > sequence.question:  # The summary covers the turn's first steps.
            earlier, turn = [], self._within_max_messages(sequence.window(start))
        elif start == sequence.question and start > first_unsummarized:
            earlier, turn = last_exchange(sequence, room, self._options.count), self.turn
        else:
            earlier, turn = sequence.before_question(start), self.turn
        if margin.messages and not earlier:
            turn = self._within_max_messages(turn, margin.messages)
        is_summary_behind = self._options.keep is not None and start > first_unsummarized
        if is_summary_behind and (self._options.tools or sequence.units[start - 1].step > 1):
            earlier, turn = self._after_missing_turns(earlier, turn)
        return _Window(summary, first_unsummarized, start, room, earlier, turn, free - size_of(earlier + turn).tokens)

    def _condensed_window(self, reserve: int, margin: Size, recalled: Recalled) -> _Window | None:
        """The window in which old tool output gives way first, if there is enough of it to matter."""
        options, sequence, quotation = self._options, self._sequence, recalled.quotation
        may_have_summary = self._summary_fits and (options.keep is not None or bool(self._summaries))
        free = self._free - (self._for_summary if may_have_summary else 0)
        room = Size(free - self._recall_reserve, self._max_messages)
        if not is_crowded(sequence, room):
            return None
        limits = Limits(
            room=room,
            loop_tokens=free - quotation.tokens,
            margin=margin,
            extra_recall=reserve - self._recall_reserve,
            least_start=recalled.least_start,
            quoted={hit.id for hit in quotation.hits},
            found=recalled.for_steps,
            found_tokens=options.step_recall_allowance(quotation.tokens),
        )
        if (condensed := Condenser(sequence, options, limits).condensed()) is None:
            return None
        summary = summary_before(sequence, self._summaries, condensed.start) if condensed.start else None
        first_unsummarized = sequence.after(summary.through) if summary else 0
        question = next(n for n in reversed(range(len(condensed.units))) if condensed.units[n].is_user)
        earlier, turn = condensed.units[:question], condensed.units[question:]
        first = bisect_left(sequence.units, condensed.units[0].id, key=lambda unit: unit.id)
        if first > first_unsummarized:
            earlier, turn = self._after_missing_turns(earlier, turn)
        tokens_left = self._free - margin.tokens - condensed.tokens
        return _Window(summary, first_unsummarized, condensed.start, room, earlier, turn, tokens_left, condensed)

    def _after_missing_turns(self, earlier: list[Unit], turn: list[Unit]) -> tuple[list[Unit], list[Unit]]:
        first = after_missing_turns((earlier or turn)[0], self._options.count)
        return ([first, *earlier[1:]], turn) if earlier else ([], [first, *turn[1:]])

    def _summary_due(self, window: _Window) -> int | None:
        """The id of the first entry that the next summary should leave unread, if one is due."""
        keep = self._options.keep
        if keep is None or not self._summary_fits:
            return None
        if window.condensed:
            return self._summary_due_for_stubs(window.condensed)
        if self._summaries and window.summary is not self._summaries[-1]:
            return None  # The next one is ready and waiting.
        beside_summary = self._free - self._recall_reserve - self._for_summary
        if keep == Size(END, END):
            keep = Size(beside_summary // 3, window.room.messages // 3)
        keep = Size(min(keep.tokens, beside_summary * 9 // 10), keep.messages)
        cut = summary_cut(self._sequence, window.room, keep, window.first_unsummarized)
        return None if cut is None else self._sequence.units[cut].id

    def _summary_due_for_stubs(self, window: Condensed) -> int | None:
        """The stubs are summarised before they leave the prompt, once half of them are in no summary."""
        summarized = self._sequence.after(self._summaries[-1].through) if self._summaries else 0
        if window.is_nearly_full and summarized < (window.start + window.boundary + 1) // 2:
            return self._sequence.units[window.boundary].id
        return None
