"""One call of `context`, as a straight line: load, plan the window, recall, assemble, report."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import tzinfo
from functools import partial
from typing import NamedTuple

from threadkeep._base.filters import Where
from threadkeep._base.messages import searchable_text, text_of
from threadkeep._base.secrets import asks_for_password
from threadkeep._base.types import Address, OwnerState, from_micros
from threadkeep._context.assemble import Assembler, Prompt
from threadkeep._context.options import History, PromptOptions
from threadkeep._context.plan import Plan, Recalled, RecallSlot
from threadkeep._context.report import BuiltPrompt, report
from threadkeep._context.units import INVENTED, Item, Unit
from threadkeep._engine.derived.protocol import DerivedData
from threadkeep._engine.derived.summaries.job import Summaries
from threadkeep._engine.facts.indexes import FactIndexes
from threadkeep._engine.recall.recaller import Recaller
from threadkeep._engine.tail.session import LastRecall, Tail
from threadkeep._facts.index import FactIndex
from threadkeep._recall.index.corpus import PAUSE_SECONDS
from threadkeep._recall.index.documents import text_digest
from threadkeep._recall.language.additions import own_words, without_label
from threadkeep._recall.request import RecallOptions, is_follow_up
from threadkeep._records import Fact, Hit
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
        return BuiltPrompt(report(prompt, options, state, pinned, degraded), prompt.items, prompt.layout)

    def _prompt(self, address: Address, options: PromptOptions, degraded: list[str]) -> _Assembled:
        with self._store.reading(address) as reader:
            state, anchor = reader.state.in_space(options.space), options.anchor
            branch = reader.branch_to(anchor.last, anchor.gaps) if anchor else reader.branch_to(state.newest)
        space = state.space
        options = replace(options, session_only=True, shared=()) if state.is_paused else options
        with self._tails.borrowing(address, address.session, (state.epoch, state.session_pk, branch)) as kept:
            tail = Tail() if anchor and kept.last_id > anchor.last else kept  # It has read past this request.
            with self._store.reading_on(state) as reader:
                state, history = tail.load(reader, options, branch)
            if anchor and tail.last_id != anchor.last:
                raise OvertakenError("The message to answer was erased or replaced meanwhile. Send it again.")
            state = state._replace(space=space)
            indexes = self._fact_indexes(state, options.shared)
            history = replace(history, facts=self._current_facts(indexes, history, options))
            degraded += [f"Entry {entry} is damaged and was left out." for entry in tail.damaged]
            if not history.units:
                return _Assembled(state, Assembler(options).system_message_alone(history), tail.pinned)
            plan = Plan(options, history)
            recalled = self._recall(state, options, plan, tail, indexes, degraded)
            if options.step_recall_allowance(recalled.quotation.tokens) > 0:
                recalled = recalled._replace(for_steps=self._recall_for_steps(state, plan, tail, options.where))
            return _Assembled(state, Assembler(options).assemble(plan, recalled), tail.pinned)

    def _fact_indexes(self, state: OwnerState, shared: Sequence[str]) -> dict[str | None, FactIndex]:
        """The owner's own, and each shared user's by name."""
        indexes: dict[str | None, FactIndex] = {} if state.is_paused else {None: self._facts.of(state, state.space)}
        for user in shared:
            with self._store.reading(Address(user)) as reader:
                theirs = reader.state
            indexes[user] = self._facts.of(theirs, None)
        return indexes

    def _current_facts(
        self, indexes: Mapping[str | None, FactIndex], history: History, options: PromptOptions
    ) -> list[Fact]:
        """Learned facts are left out under a filter or `session_only`, which may exclude their sources."""
        before, facts = 0 if options.where or options.session_only else history.first_step, []
        for user, index in indexes.items():
            for fact in (each for each in index.current(history.now) if each.id not in options.given):
                if fact.id in index.secrets and self._store.secrets != "send":
                    fact = replace(fact, text=self._store.masked(fact.text), private=index.secrets[fact.id])
                if not fact.sources or (fact.id < before and not (user and (fact.private or fact.kind == "wish"))):
                    facts.append(replace(fact, shared_by=user) if user else fact)
        return facts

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
        self,
        state: OwnerState,
        options: PromptOptions,
        plan: Plan,
        tail: Tail,
        indexes: Mapping[str | None, FactIndex],
        degraded: list[str],
    ) -> Recalled:
        """Recall for the turn's question. The later steps of a tool loop reuse that, without another search."""
        slot = plan.recall_slot() if state.newest or options.shared else None
        if plan.question.id == INVENTED or not (slot or plan.picture.left_out):
            return Recalled()
        request = _recall_options(state, options, slot or RecallSlot([plan.question], 0, 0), plan.history)
        wanted = {fact.id for fact in plan.picture.left_out if options.recall_allowance or not fact.private}
        bearing = self._bearing(indexes, plan.history.facts, request) if wanted else []
        facts = [fact for fact in bearing if fact.id in wanted]
        if slot is None:
            return Recalled(facts=facts)
        sent = plan.facts_beside(slot.window, facts)
        request = replace(
            request, facts={fact.id for fact in (*sent.standing, *sent.riding) if fact.sources}.union(options.given)
        )
        asked = (options.provider, options.question, options.now, options.timezone)
        reach = (options.session_only, options.max_hits, options.where, options.shared, options.recall, request.facts)
        key = ([unit.id for unit in slot.window], slot.tokens, asked, reach)
        # Another user's erasure does not change this owner's epoch, so what is shared is found again at each step.
        if not plan.in_tool_loop or tail.last_recall.key != key or options.shared or options.trace:
            notes: list[str] = []
            repeats = {text_digest(searchable_text(item.message)) for item in _unstubbed(slot)}
            tail.last_recall = LastRecall(
                key, self._recaller.recall(state, request, repeats, notes, options.trace), notes
            )
        degraded += tail.last_recall.degraded
        quotation = tail.last_recall.quotation
        return Recalled(quotation, 0 if quotation.is_empty else slot.start, facts=facts)

    def _bearing(
        self, indexes: Mapping[str | None, FactIndex], facts: Sequence[Fact], request: RecallOptions
    ) -> list[Fact]:
        """The user's own, and then each shared user's. A password is unmasked for a request that asks for it."""
        found, model = [], self._recaller.sentences.model
        for user, index in indexes.items():
            for fact in index.bearing([fact for fact in facts if fact.shared_by == user], request, model):
                if index.secrets.get(fact.id) and asks_for_password(request.text):
                    exact = next(each.text for each in index.all if each.id == fact.id)
                    fact = replace(fact, text=self._store.masked(exact, passwords=False))
                found.append(fact)
        return found

    def _request_next_summary(self, summaries: Summaries, address: Address, options: PromptOptions) -> bool:
        """Ask for the summary that the session's next prompt would ask for, and say whether there is one."""
        try:
            state, prompt, _ = self._prompt(address, replace(options, question=None, max_hits=0, anchor=None), [])
        except BudgetError:  # That prompt's caller will be told.
            return False
        return summaries.request(state, prompt.layout.summarize_before, options.summary_cap)


def _recall_options(state: OwnerState, options: PromptOptions, slot: RecallSlot, history: History) -> RecallOptions:
    *earlier, question = slot.window
    text, speaker = own_words(text_of(message := question.items[0].message))
    shown = options.anchor.shown if options.anchor else {}
    follows_up = bool(earlier) and is_follow_up(text)
    previous_question = own_words(_last_question(earlier)).text if follows_up else ""
    return RecallOptions(
        text=without_label(text),
        now=history.now,
        previous=f"{previous_question}\n{text_of(earlier[-1].items[-1].message)}".strip() if follows_up else "",
        previous_question=previous_question,
        asker=message.get("name") or speaker,
        mid_conversation=bool(earlier) and (history.now - from_micros(earlier[-1].at)).total_seconds() <= PAUSE_SECONDS,
        wish_tokens=options.wish_allowance,
        session_pk=state.session_pk if options.session_only else None,
        space=state.space,
        where=options.where,
        shared=options.shared,
        hidden=[entry for item in _unstubbed(slot) for entry in item.sources if entry not in shown] + [*options.given],
        question_id=question.id,
        before=history.first_step,
        max_hits=options.max_hits,
        tokens=slot.tokens,
        is_deep=options.digs_deeper,
        wants_rules=options.wants_rules,
    )


def _unstubbed(slot: RecallSlot) -> list[Item]:
    """The window's items other than stubs. What a stub stands for can still be recalled."""
    return [item for unit in slot.window for item in unit.items if item.edit != "stub"]


def _last_question(earlier: list[Unit]) -> str:
    questions = (unit for unit in reversed(earlier) if unit.is_user and unit.id != INVENTED)
    return next((text_of(unit.items[0].message) for unit in questions), "")
