"""The system message: the caller's text, instructions from the log, facts and the summary."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from threadkeep._context.clip import clip_text
from threadkeep._context.request import History, Request
from threadkeep._json import sendable
from threadkeep._log import Row, Summary
from threadkeep._messages import text_of
from threadkeep._recall.quote import defuse
from threadkeep._records import Fact
from threadkeep._tokens import PER_MESSAGE, Count

_FACTS = "<facts about the user>\n{}\n</facts>"
_SUMMARY = "<summary of earlier talk>\n{}\n</summary>"
_MOST_FACTS = 2000


@dataclass
class Opening:
    """All but the summary, whose choice depends on the room that this leaves."""

    instructions: list[str]
    sent: list[int] = field(default_factory=list)
    clipped: list[int] = field(default_factory=list)
    facts: list[Fact] = field(default_factory=list)
    # Facts that did not fit above and that match the question. They change each turn, so they go last.
    relevant_facts: list[Fact] = field(default_factory=list)
    relevant_reserve: int = 0

    def text(self, summary: str = "") -> str:
        return "\n\n".join(filter(None, [*self.instructions, facts_text(self.facts), summary]))


def system_tokens(text: str, count: Count) -> int:
    return PER_MESSAGE + count(text) if text else 0


def facts_text(facts: Iterable[Fact]) -> str:
    lines = "\n".join(map(_fact_line, sorted(facts, key=lambda fact: fact.id)))
    return _FACTS.format(lines) if lines else ""


def summary_text(summary: Summary | None, tokens: int, count: Count) -> str:
    """The framed summary, in at most about `tokens`."""
    text = clip_text(defuse(summary.text), tokens - summary_frame(count), count) if summary else ""
    return _SUMMARY.format(text) if text else ""


def summary_frame(count: Count) -> int:
    return count(_SUMMARY.format("")) + 2


def compose(request: Request, history: History, question: str, spare: int) -> Opening:
    """The caller's text, and as much of the rest as fits in `spare` tokens."""
    opening = Opening([request.system] if request.system else [])
    spare -= 0 if request.system else PER_MESSAGE
    spare -= _add_instructions(opening, history.instructions, spare, request)
    if history.facts:
        share = min(request.budget // 4, _MOST_FACTS, spare)
        _add_facts(opening, history.facts, lambda: history.relevant_facts(question), share, request.count)
    return opening


def _add_instructions(opening: Opening, rows: Sequence[Row], spare: int, request: Request) -> int:
    """Those that open the session come first. Later ones share a quarter of the budget, newest first."""
    leading = sum(row.position == n for n, row in enumerate(rows))
    texts = {request.system: 0, "": 0}
    chosen: dict[int, str] = {}
    used = 0

    def take(row: Row, room: int) -> int:
        text = sendable(text_of(row.message))
        kept = "" if text in texts else clip_text(text, room - 1, request.count)
        if kept:
            chosen[row.id] = kept
            texts[text] = row.id
            if kept != text:
                opening.clipped.append(row.id)
        if text in texts:
            opening.sent.append(row.id)
        return request.count(kept) + 1 if kept else 0

    for row in rows[:leading]:
        used += take(row, spare - used)
    limit = min(spare, used + request.budget // 4)
    for row in reversed(rows[leading:]):
        if opening.clipped or used >= limit:
            break
        used += take(row, limit - used)
    opening.instructions += [chosen[entry] for entry in sorted(chosen)]
    return used


def _add_facts(
    opening: Opening, facts: Sequence[Fact], relevant: Callable[[], Sequence[Fact]], share: int, count: Count
) -> None:
    """All of them while they fit; after that, half of the share is the newest and half the relevant."""
    newest = facts[::-1]
    opening.facts = _first_facts(newest, share, count)
    if len(opening.facts) < len(facts):
        opening.facts = _first_facts(newest, share // 2, count)
        sent = {fact.id for fact in opening.facts}
        opening.relevant_reserve = max(share // 2, 0)
        opening.relevant_facts = _first_facts((f for f in relevant() if f.id not in sent), share // 2, count)


def _first_facts(facts: Iterable[Fact], room: int, count: Count) -> list[Fact]:
    room -= count(_FACTS.format("")) + 1
    chosen, passed = [], 0
    for fact in facts:
        cost = count(_fact_line(fact)) + 1
        if cost <= room:
            chosen.append(fact)
            room -= cost
        elif (passed := passed + 1) > 8:  # One long fact must not shut out the others.
            break
    return chosen


def _fact_line(fact: Fact) -> str:
    return "- " + defuse(fact.text).replace("\n", "\n  ")
