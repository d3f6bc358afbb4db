"""One call of `context`, as a straight line: load, plan the window, recall, assemble, report."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, tzinfo
from functools import partial
from typing import NamedTuple

from threadkeep._base.filters import Where
from threadkeep._base.messages import searchable_text, text_of
from threadkeep._base.types import END, Address, OwnerState, from_micros
from threadkeep._context.assemble import Assembler, Prompt
from threadkeep._context.options import PromptOptions
from threadkeep._context.plan import Plan, Recalled, RecallSlot
from threadkeep._context.report import BuiltPrompt, report
from threadkeep._context.units import INVENTED, Item, Unit
from threadkeep._engine.derived.protocol import DerivedData
from threadkeep._engine.derived.summaries.job import Summaries
from threadkeep._engine.recall.facts import FactIndexes
from threadkeep._engine.recall.recaller import Recaller
from threadkeep._engine.tail.session import LastRecall, Tail
from threadkeep._recall.facts import FactIndex
from threadkeep._recall.index.corpus import PAUSE_SECONDS
from threadkeep._recall.index.documents import text_digest
from threadkeep._recall.options import RecallOptions
from threadkeep._recall.quote import facts_text
from threadkeep._recall.understand import is_follow_up
from threadkeep._records import Hit
from threadkeep._stores.store import Store
from threadkeep.errors import BudgetError, InputError


class OvertakenError(InputError):
    """The entry that a prompt is bound to is no longer live."""


class _Assembled(NamedTuple):
    state: OwnerState
    prompt: Prompt
    pinned: set[int]


class Prompts:
    """Builds the prompts of any session, and keeps the ends of recent sessions in memory."""

    def __init__(
        self,
        store: Store,
        recaller: Recaller,
        facts: FactIndexes,
        summaries: Summaries | None,
        derived: Sequence[DerivedData],
        timezone: tzinfo | None,
    ) -> None:
        self._derived, self._timezone = derived, timezone
        self._store, self._recaller, self._summaries = store, recaller, summaries
        self._tails = store.caches.new(Tail, megabytes=64)
        self._facts = facts

    def build(self, address: Address, options: PromptOptions) -> BuiltPrompt:
        """The session's prompt. Unless it is a preview, this also asks for a summary if one is due."""
        degraded: list[str] = []
        summaries = self._summaries
        options = replace(options, timezone=options.timezone or self._timezone)
        options = summaries.configure(options) if summaries else options
        state, prompt, pinned = self._prompt(address, options, degraded)
        degraded += [problem for kind in self._derived for problem in kind.problems(address)]
        if summaries and not options.preview:
            summaries.request(state, prompt.layout.summarize_before, options.summary_cap)
            summaries.watch(address, partial(self._request_next_summary, summaries, address, options))
        return BuiltPrompt(report(prompt, options, state, pinned, degraded), prompt.items)

    def _prompt(self, address: Address, options: PromptOptions, degraded: list[str]) -> _Assembled:
        with self._store.reading(address) as reader:
            state, anchor = reader.state.in_space(options.space), options.anchor
            branch = reader.branch_to(anchor.last, anchor.gaps) if anchor else reader.branch_to(state.newest)
        space, shared_facts = state.space, [(user, self._facts_of(user, options)) for user in options.shared]
        with self._tails.borrowing(address, address.session, (state.epoch, state.session_pk, branch)) as kept:
            tail = Tail() if anchor and kept.last_id > anchor.last else kept  # It has read past this request.
            with self._store.reading_on(state) as reader:
                state, history = tail.load(reader, options, self._facts.of(state, space), branch)
            if anchor and tail.last_id != anchor.last:
                raise OvertakenError("The message to answer was erased or replaced meanwhile. Send it again.")
            state, history = state._replace(space=space), replace(history, shared_facts=shared_facts)
            degraded += [f"Entry {entry} is damaged and was left out." for entry in tail.damaged]
            if not history.units:
                return _Assembled(state, Assembler(options).system_message_alone(history), tail.pinned)
            plan = Plan(options, history)
            recalled = self._recall(state, options, plan, tail, degraded)
            if options.step_recall_allowance(recalled.quotation.tokens) > 0:
                recalled = recalled._replace(for_steps=self._recall_for_steps(state, plan, tail, options.where))
            return _Assembled(state, Assembler(options).assemble(plan, recalled), tail.pinned)

    def _facts_of(self, shared_user: str, options: PromptOptions) -> FactIndex:
        """Learned facts are left out under a filter or `session_only`, which may exclude their sources."""
        with self._store.reading(Address(shared_user)) as reader:
            state = reader.state
        index = self._facts.of(state, None)
        return index.without_learned if options.where or options.session_only else index

    def _recall_for_steps(self, state: OwnerState, plan: Plan, tail: Tail, where: Where) -> dict[int, list[Hit]]:
        """Each step searches once, and what it found is kept for as long as it is recent."""
        known, tail.step_recall = tail.step_recall, {}
        for step in plan.recent_steps():
            key = (step.id, step.items[-1].sources, where)
            if key not in known:
                known[key] = self._recaller.recall_for_step(
                    state, step.id, [item.message for item in step.items], where
                )
            tail.step_recall[key] = known[key]
        return {step_id: hits for (step_id, _, _), hits in tail.step_recall.items() if hits}

    def _recall(
        self, state: OwnerState, options: PromptOptions, plan: Plan, tail: Tail, degraded: list[str]
    ) -> Recalled:
        """Recall for the turn's question. The later steps of a tool loop reuse that, without another search."""
        slot = plan.recall_slot()
        if slot is None or not (state.newest or options.shared) or slot.window[-1].id == INVENTED:
            return Recalled()
        asked = (options.provider, options.question, options.now, options.timezone)
        reach = (options.session_only, options.max_hits, options.where, options.shared)
        key = ([unit.id for unit in slot.window], slot.tokens, asked, reach)
        facts = plan.history.facts
        has_erased_fact = any(fact.id not in facts.by_id for fact, _ in tail.last_recall.quotation.facts)
        # Another user's erasure does not change this owner's epoch, so what is shared is found again at each step.
        is_stale = tail.last_recall.key != key or has_erased_fact or options.shared
        if not plan.in_tool_loop or is_stale or options.trace:
            notes: list[str] = []
            repeats = {text_digest(searchable_text(item.message)) for item in _unstubbed(slot)}
            recall_options = self._recall_options(state, options, slot, plan.in_tool_loop, plan.history.now)
            if core := plan.core_facts:
                ids, tokens = [fact.id for fact in core], options.count(facts_text(core))
                recall_options = replace(recall_options, core_facts=ids, core_tokens=tokens)
            found = self._recaller.recall(state, recall_options, repeats, notes, facts, options.trace)
            tail.last_recall = LastRecall(key, found, notes)
        degraded += tail.last_recall.degraded
        quotation = tail.last_recall.quotation
        return Recalled(quotation, 0 if quotation.is_empty else slot.start)

    def _recall_options(
        self, state: OwnerState, options: PromptOptions, slot: RecallSlot, in_tool_loop: bool, now: datetime
    ) -> RecallOptions:
        *earlier, question = slot.window
        text, first_step = text_of(question.items[0].message), END
        if in_tool_loop:
            with self._store.reading_on(state) as reader:
                first_step = min((row.id for row in reader.rows(after=question.id, limit=1)), default=END)
        shown = options.anchor.shown if options.anchor else {}
        follows_up = bool(earlier) and is_follow_up(text)
        previous_question = _last_question(earlier) if follows_up else ""
        return RecallOptions(
            text=text,
            now=now,
            previous=f"{previous_question}\n{text_of(earlier[-1].items[-1].message)}".strip() if follows_up else "",
            previous_question=previous_question,
            asker=question.items[0].message.get("name", ""),
            mid_conversation=bool(earlier) and (now - from_micros(earlier[-1].at)).total_seconds() <= PAUSE_SECONDS,
            wish_tokens=options.wish_allowance,
            session_pk=state.session_pk if options.session_only else None,
            space=state.space,
            where=options.where,
            shared=options.shared,
            hidden=[entry for item in _unstubbed(slot) for entry in item.sources if entry not in shown],
            question_id=question.id,
            before=first_step,
            max_hits=options.max_hits,
            tokens=slot.tokens,
        )

    def _request_next_summary(self, summaries: Summaries, address: Address, options: PromptOptions) -> bool:
        """Ask for the summary that the session's next prompt would ask for, and say whether there is one."""
        try:
            state, prompt, _ = self._prompt(address, replace(options, question=None, max_hits=0, anchor=None), [])
        except BudgetError:  # That prompt's caller will be told.
            return False
        return summaries.request(state, prompt.layout.summarize_before, options.summary_cap)


def _unstubbed(slot: RecallSlot) -> list[Item]:
    """The window's items other than stubs. What a stub stands for can still be recalled."""
    return [item for unit in slot.window for item in unit.items if item.edit != "stub"]


def _last_question(earlier: list[Unit]) -> str:
    questions = (unit for unit in reversed(earlier) if unit.is_user and unit.id != INVENTED)
    return next((text_of(unit.items[0].message) for unit in questions), "")
