"""From a plan and what recall found to the final prompt, whose exact size is checked against the budget."""

from bisect import bisect_left
from dataclasses import dataclass, replace

from threadkeep._base.tokens import PER_PROMPT
from threadkeep._base.types import END
from threadkeep._context.fit import clip_turn, fewest_steps, smallest, without_thinking
from threadkeep._context.legalize import legalize
from threadkeep._context.missing import with_missing_steps
from threadkeep._context.options import History, PromptOptions
from threadkeep._context.plan import NO_MARGIN, Layout, Plan, Recalled, free_tokens, tool_tokens
from threadkeep._context.system_message import SystemMessage, compose, system_tokens
from threadkeep._context.units import Item, Unit
from threadkeep._context.window import Size, size_of, steps_that_fit
from threadkeep._recall.quote import NOTHING
from threadkeep.errors import BudgetError


@dataclass
class Prompt:
    """The messages to send. The *preface* is what opens the last user message: relevant facts, and recall."""

    layout: Layout
    units: list[Unit]  # The layout's, with its pins and marks.
    items: list[Item]
    tokens: int
    tool_tokens: int
    preface_tokens: int
    wish_tokens: int  # What the standing wishes add to the system message.


class Assembler:
    """Makes the best prompt that fits. Raises `BudgetError` only if the smallest legal one does not."""

    def __init__(self, options: PromptOptions) -> None:
        self._options = options
        self._tool_tokens = tool_tokens(options)

    def assemble(self, plan: Plan, recalled: Recalled) -> Prompt:
        prompt = self._best(plan, recalled)
        if self._options.provider.bound_thinking:
            return self._without_stale_thinking(prompt, plan.history, recalled)
        return prompt

    def system_message_alone(self, history: History) -> Prompt:
        """The prompt of a session that has no user or assistant message."""
        options = self._options
        composed, picture = compose(options, history, free_tokens(options))
        for system_message in (replace(composed, facts=picture.sent(END, (), ())), SystemMessage([options.system])):
            prompt = self._prompt(Layout(system_message, None, "", [], [], NOTHING))
            if prompt.tokens <= options.budget:
                return prompt
        raise BudgetError(prompt.tokens, options.budget)

    def _best(self, plan: Plan, recalled: Recalled) -> Prompt:
        """Shrink the prompt until it fits.

        Earlier turns go first, then recall. Then the current turn is cut, and last of all the system message is
        reduced to the caller's own text.
        """
        options, margin = self._options, NO_MARGIN
        while True:
            layout = plan.lay_out(recalled, margin)
            can_shrink = bool(layout.earlier or layout.condensed)
            if not can_shrink and size_of(layout.turn).tokens > options.budget:
                break
            prompt = self._with_recall_in_its_room(layout)
            has_system = prompt.items[0].message["role"] == "system"
            sent = len(prompt.items) - 1 if has_system else len(prompt.items)
            has_spare_messages = can_shrink or len(layout.turn) > len(fewest_steps(layout.turn))
            too_many = max(sent - options.max_messages, 0) if has_spare_messages else 0
            over = Size(max(prompt.tokens - options.budget, 0), too_many)
            if over == NO_MARGIN:
                return prompt
            if not can_shrink and not too_many and layout.quotation.is_empty:
                break
            margin = Size(2 * margin.tokens + over.tokens, margin.messages + over.messages)
        unmarked = [unit.with_gap_mark("", 0) for unit in plan.turn]
        bare = Layout(SystemMessage([options.system]), None, "", [], unmarked, NOTHING, 0, layout.summarize_before)
        for attempt in (replace(layout, quotation=NOTHING), bare, replace(bare, marks_missing_steps=False)):
            if (prompt := self._with_turn_fitted(attempt)).tokens <= options.budget:
                return prompt
        raise BudgetError(prompt.tokens, options.budget)

    def _without_stale_thinking(self, prompt: Prompt, history: History, recalled: Recalled) -> Prompt:
        """Drop the thinking of each step that was written for a prompt with another beginning.

        Anthropic signs thinking together with all that was sent before it, and refuses it after any change there.
        """
        layout, units = prompt.layout, history.units
        question, *steps = layout.turn
        bare = [without_thinking(step, self._options) for step in steps]
        thinking = [n for n, step in enumerate(steps) if bare[n] is not step]
        if not thinking:
            return prompt
        first_step = len(units) - len(steps)

        def saw_this_prefix(step: int) -> bool:
            then = self._best(Plan(self._options, history.until(first_step + step)), recalled)
            before = [unit for unit in prompt.units if unit.id < steps[step].id]
            return _prefix(then.layout, then.units) == _prefix(layout, before)

        if saw_this_prefix(thinking[0]):
            return prompt
        first_fresh = bisect_left(thinking, True, 1, key=saw_this_prefix)
        stale = thinking[first_fresh] if first_fresh < len(thinking) else len(steps)  # How many steps lose theirs.
        return self._prompt(replace(layout, turn=[question, *bare[:stale], *steps[stale:]]))

    def _prompt(self, layout: Layout) -> Prompt:
        preface = "\n".join(filter(None, [layout.system_message.facts.riding_text, layout.quotation.text]))
        system, units = layout.system_text, layout.earlier + layout.turn
        units = with_missing_steps(units) if layout.marks_missing_steps else units
        units = layout.pins.added_to(units) if layout.pins else units
        items, preface_tokens = legalize(system, units, preface, self._options)
        tokens = PER_PROMPT + self._tool_tokens + sum([item.tokens for item in items])
        wish_tokens, count = 0, self._options.count
        if layout.quotation.wishes:
            without_wishes = layout.system_message.text(layout.summary_text)
            wish_tokens = system_tokens(system, count) - system_tokens(without_wishes, count)
        return Prompt(layout, units, items, tokens, self._tool_tokens, preface_tokens, wish_tokens)

    def _with_recall_in_its_room(self, layout: Layout) -> Prompt:
        """Recall is packed by recorded sizes, which can fall short of the exact count."""
        riding = layout.system_message.facts.riding_text
        prompt, room = self._prompt(layout), layout.recall_room + (self._options.count(riding) if riding else 0)
        while not layout.quotation.is_empty and (over := prompt.preface_tokens + prompt.wish_tokens - room) > 0:
            layout = replace(layout, quotation=layout.quotation.within(layout.quotation.tokens - over))
            prompt = self._prompt(layout)
        return prompt

    def _with_turn_fitted(self, layout: Layout) -> Prompt:
        """The layout with as much of its turn as fits, or else with the least that a turn can be."""
        options, turn = self._options, layout.turn
        if options.provider.bound_thinking:  # Any cut would make it stale.
            turn = [without_thinking(unit, options) for unit in turn]

        def trial(turn: list[Unit]) -> Prompt:
            return self._prompt(replace(layout, turn=turn))

        def fits(turn: list[Unit]) -> bool:
            return size_of(turn).tokens <= options.budget and trial(turn).tokens <= options.budget

        least = trial(smallest(turn, options.count))
        if least.tokens > options.budget:
            return least
        room = options.budget - least.tokens + size_of(least.layout.turn).tokens
        for fewer in (steps_that_fit(turn, room), fewest_steps(turn)):
            if len(fewer) >= len(least.layout.turn) and fits(fewer):
                return trial(fewer)
        clipped = clip_turn(fewest_steps(turn), room, fits, options.count)
        return trial(clipped) if clipped else least


def _prefix(layout: Layout, units: list[Unit]) -> tuple[object, ...]:
    """All that a prompt with these units sends."""
    sent = [(unit.items, unit.gap_mark, unit.missing) for unit in units]
    return layout.system_text, layout.system_message.facts.riding_text, layout.quotation.text, sent
