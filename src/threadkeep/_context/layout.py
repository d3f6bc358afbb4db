"""Sharing the budget out among the system message, recall, the window and the current turn."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from threadkeep._context.opening import Opening, compose, summary_frame, summary_text, system_tokens
from threadkeep._context.request import History, Need, Request
from threadkeep._context.squeeze import clip_turn, drop_steps
from threadkeep._context.units import Item, Unit
from threadkeep._context.view import without_reasoning
from threadkeep._context.window import Size, Talk, choose_summary, stepped_start, summary_cut
from threadkeep._log import END, Summary
from threadkeep._messages import text_of
from threadkeep._recall.quote import NOTHING, Quotation
from threadkeep._tokens import message_tokens

_LEAST_FOR_AN_EXCHANGE = 60
_LEAST_FOR_A_SUMMARY = 8


@dataclass
class Layout:
    opening: Opening
    summary: Summary | None
    summary_text: str
    earlier: list[Unit]
    turn: list[Unit]
    quotation: Quotation
    summarize_before: int | None = None  # A summary of the entries before this id is due.


class _Place(NamedTuple):
    summary: Summary | None
    floor: int  # The first unit that the summary does not cover.
    start: int
    room: Size


def lay_out(request: Request, history: History, free: int) -> Layout:
    """What to send, given the tokens that are `free` after the caller's system text and tools.

    The current turn is owed its place first, then instructions, facts and the summary. Recall has a
    fixed reserve, used or not, so that the window's start does not follow what each question finds.
    """
    count, talk = request.count, Talk(history.units)
    question, turn = talk.units[talk.question], talk.size(talk.question)
    owed = min(turn.tokens, max(free // 4, min(question.tokens, free // 2)))
    opening = compose(request, history, text_of(question.items[0].message), free - owed)
    free -= system_tokens(opening.text(), count) - system_tokens(request.system, count) + opening.relevant_reserve
    for_summary = min(request.summary_cap + summary_frame(count), free - owed)
    summaries = history.summaries if for_summary >= summary_frame(count) + _LEAST_FOR_A_SUMMARY else ()
    reserve = min(request.recall_allowance, free // 2)
    beside_summary = free - reserve - for_summary

    def place(units: int, reserve: int) -> _Place:
        """The window of the first `units` units."""
        so_far = talk if units == len(talk.units) else Talk(talk.units[:units])
        whole = Size(free - reserve * history.elsewhere, request.max_messages)
        if so_far.fits(0, whole):
            return _Place(None, 0, 0, whole)
        room = Size(free - reserve - for_summary * bool(summaries), request.max_messages)
        summary = choose_summary(so_far, summaries, room)
        floor = so_far.after(summary.through) if summary else 0
        return _Place(summary, floor, stepped_start(so_far, room, (free - reserve) // 2, floor), room)

    def window(placed: _Place, units: int) -> list[Unit]:
        so_far = talk if units == len(talk.units) else Talk(talk.units[:units])
        chosen = so_far.window(placed.start)
        if placed.start == talk.question > placed.floor:
            return _last_exchange(so_far, placed.room, request) + chosen
        return chosen

    # Recall is settled as of the question, so that it stays the same through the turn's tool loop.
    asked = talk.question + 1
    placed = place(asked, reserve)
    units = window(placed, asked)
    quotation = NOTHING
    if placed.start or history.elsewhere:
        left = free - for_summary * bool(placed.summary) - sum(unit.tokens for unit in units)
        first_step = talk.units[asked].id if asked < len(talk.units) else END
        quotation = history.recall(Need(units, first_step, min(request.recall_allowance, left)))
    if asked < len(talk.units):
        placed = place(len(talk.units), max(reserve, quotation.tokens))
        units = window(placed, len(talk.units))
        if request.provider.bound_thinking:
            now, taken = placed[:3], max(reserve, quotation.tokens)
            valid = bisect_left(range(len(talk.units)), True, asked, key=lambda n: place(n, taken)[:3] == now)
            void = {unit.id for unit in talk.units[asked:valid]}
            units = [without_thinking(unit, request) if unit.id in void else unit for unit in units]

    split = max(n for n, unit in enumerate(units) if unit.asks)
    text = summary_text(placed.summary, for_summary, count)
    free -= count(text) + sum(unit.tokens for unit in units)
    layout = Layout(opening, placed.summary, text, units[:split], units[split:], quotation.within(free))
    if request.keep is not None and for_summary >= summary_frame(count) + _LEAST_FOR_A_SUMMARY:
        layout.summarize_before = _due(talk, placed, summaries, beside_summary, request.keep)
    return layout


def _due(talk: Talk, placed: _Place, summaries: Sequence[Summary], beside_summary: int, keep: Size) -> int | None:
    if summaries and placed.summary is not summaries[-1]:
        return None  # The next one is ready and waiting.
    if keep.tokens == keep.messages == END:
        keep = Size(beside_summary // 3, placed.room.messages // 3)
    keep = Size(min(keep.tokens, beside_summary * 9 // 10), keep.messages)
    cut = summary_cut(talk, placed.room, keep, placed.floor)
    return None if cut is None else talk.units[cut].id


def _last_exchange(talk: Talk, room: Size, request: Request) -> list[Unit]:
    """The previous turn, shortened, for when it is too large to be sent whole: a follow-up needs it."""
    current = talk.size(talk.question)
    left = Size(room.tokens - current.tokens, room.messages - current.messages)
    previous = drop_steps(list(talk.units[talk.asks[-2] : talk.question]), left)
    if previous[-1].items[-1].message["role"] == "assistant" and not _within(previous, left):
        previous = [previous[0], previous[-1]]
    if _within(previous, left):
        return previous
    if left.tokens < _LEAST_FOR_AN_EXCHANGE or not _within(previous, Size(messages=left.messages)):
        return []
    return clip_turn(previous, left.tokens, lambda units: _within(units, left), request.count) or []


def _within(units: list[Unit], room: Size) -> bool:
    return sum(unit.tokens for unit in units) <= room.tokens and sum(len(u.items) for u in units) <= room.messages


def without_thinking(unit: Unit, request: Request) -> Unit:
    first, *results = unit.items
    message = without_reasoning(first.message)
    if "tool_calls" in message and not message["content"]:
        message["content"] = request.provider.no_text
    if not (message["content"] or results or unit.asks):
        message["content"] = "…"
    return unit.with_items([Item(first.id, message, message_tokens(message, request.count), first.clipped), *results])
