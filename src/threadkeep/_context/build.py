"""From a layout to the final prompt, whose exact size is checked against the budget."""

from dataclasses import dataclass, replace

from threadkeep._context.layout import Layout, lay_out, without_thinking
from threadkeep._context.opening import Opening, compose, facts_text, system_tokens
from threadkeep._context.request import History, Request
from threadkeep._context.sequence import sequence
from threadkeep._context.squeeze import clip_turn, drop_steps, smallest
from threadkeep._context.units import INVENTED, Item, Unit
from threadkeep._context.window import Size, Talk
from threadkeep._json import clone, dumps
from threadkeep._log import END, Head
from threadkeep._recall.quote import NOTHING
from threadkeep._records import Context
from threadkeep._tokens import PER_PROMPT
from threadkeep.errors import BudgetError


@dataclass
class Prompt:
    layout: Layout
    items: list[Item]
    tokens: int
    tool_tokens: int
    preface_tokens: int


def build(request: Request, history: History) -> Prompt:
    """The best prompt that fits. Raises `BudgetError` only if the smallest legal one does not."""
    tools = request.count(dumps(request.tools)) if request.tools else 0
    free = request.budget - PER_PROMPT - tools - system_tokens(request.system, request.count)

    def assemble(layout: Layout) -> Prompt:
        preface = "\n".join(filter(None, [facts_text(layout.opening.relevant_facts), layout.quotation.text]))
        system, units = layout.opening.text(layout.summary_text), layout.earlier + layout.turn
        items, added = sequence(system, units, preface, request.provider, request.count)
        return Prompt(layout, items, PER_PROMPT + tools + sum(item.tokens for item in items), tools, added)

    def fit(layout: Layout) -> Prompt:
        prompt = assemble(layout)
        # Recall is packed by recorded sizes, which can fall short of the exact count.
        while layout.quotation.hits and (over := _recall_excess(prompt, request)) > 0:
            layout = replace(layout, quotation=layout.quotation.within(layout.quotation.tokens - over))
            prompt = assemble(layout)
        return prompt

    def squeezed(layout: Layout) -> Prompt | None:
        def trial(turn: list[Unit]) -> Prompt:
            return assemble(replace(layout, earlier=[], turn=turn, quotation=NOTHING))

        def fits(turn: list[Unit]) -> bool:
            return sum(unit.tokens for unit in turn) <= request.budget and trial(turn).tokens <= request.budget

        turn = _rethought(layout.turn, request)
        least = smallest(turn, request.count)
        room = request.budget - trial(least).tokens + sum(unit.tokens for unit in least)
        turn = drop_steps(turn, Size(room, request.max_messages))
        if not fits(turn):
            turn = drop_steps(turn, Size(0, 0))
        fitted = turn if fits(turn) else clip_turn(turn, max(room, 0), fits, request.count)
        return None if fitted is None else trial(fitted)

    bare = Layout(Opening([request.system]), None, "", [], [], NOTHING)
    if not history.units:
        prompt = assemble(replace(bare, opening=compose(request, history, "", free)))
        prompt = prompt if prompt.tokens <= request.budget else assemble(bare)
        if prompt.tokens > request.budget:
            raise BudgetError(prompt.tokens, request.budget)
        return prompt

    # Units are sized one by one. Merging and stand-ins can add a little, which the next pass leaves room for.
    margin = 0
    while True:
        layout = lay_out(request, history, free - margin)
        turn = drop_steps(layout.turn, Size(messages=request.max_messages))
        prompt = fit(layout if len(turn) == len(layout.turn) else replace(layout, turn=_rethought(turn, request)))
        if prompt.tokens <= request.budget:
            return prompt
        if not layout.earlier:
            break
        margin = 2 * margin + prompt.tokens - request.budget

    talk = Talk(history.units)
    bare = replace(bare, turn=talk.window(talk.question), summarize_before=layout.summarize_before)
    if fitted := squeezed(layout) or squeezed(bare):
        return fitted
    least = smallest(_rethought(bare.turn, request), request.count)
    raise BudgetError(assemble(replace(bare, turn=least)).tokens, request.budget)


def _recall_excess(prompt: Prompt, request: Request) -> int:
    allowed = request.recall_allowance + prompt.layout.opening.relevant_reserve
    return max(prompt.tokens - request.budget, prompt.preface_tokens - allowed)


def _rethought(turn: list[Unit], request: Request) -> list[Unit]:
    """A turn about to be cut, without the thinking that the cut makes void."""
    return [without_thinking(unit, request) for unit in turn] if request.provider.bound_thinking else turn


def report(prompt: Prompt, request: Request, head: Head, degraded: list[str]) -> Context:
    layout, count = prompt.layout, request.count
    opening = layout.opening
    items = [item for unit in layout.earlier + layout.turn for item in unit.items]
    window = sorted([item.id for item in items if item.id not in (INVENTED, END)] + opening.sent)
    standing = count(facts_text(opening.facts)) if opening.facts else 0
    relevant = count(facts_text(opening.relevant_facts)) if opening.relevant_facts else 0
    summary = count(layout.summary_text) if layout.summary_text else 0
    parts = {
        "system": system_tokens(opening.text(layout.summary_text), count) - standing - summary,
        "tools": prompt.tool_tokens,
        "facts": standing + relevant,
        "summary": summary,
        "window": 0,
        "recall": prompt.preface_tokens - relevant if layout.quotation.hits else 0,
    }
    parts["window"] = prompt.tokens - sum(parts.values())
    sent_summary = layout.summary if layout.summary_text else None
    return Context(
        messages=[clone(item.message) for item in prompt.items],
        tokens=prompt.tokens,
        budget=None if request.budget == END else request.budget,
        parts=parts,
        window=window,
        recalled=layout.quotation.in_time_order(),
        facts=sorted(opening.facts + opening.relevant_facts, key=lambda fact: fact.id),
        summary=sent_summary.text if sent_summary else None,
        summarized_through=sent_summary.through if sent_summary else None,
        clipped=[*opening.clipped, *(None if i.id == END else i.id for i in items if i.clipped and i.id != INVENTED)],
        left_out=head.messages - len(window),
        history_tokens=head.tokens,
        degraded=degraded,
    )
