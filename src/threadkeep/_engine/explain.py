"""Why a prompt has one of its user's messages, or lacks it. The answer is read from the recall that built it."""

from dataclasses import dataclass, field, replace
from typing import Literal

from threadkeep._base.filters import is_visible, matches
from threadkeep._base.messages import INSTRUCTION_ROLES
from threadkeep._base.types import Address, Row
from threadkeep._context.providers import PORTABLE
from threadkeep._context.units import group
from threadkeep._engine.core import Core
from threadkeep._recall.choose import Chooser
from threadkeep._recall.index.documents import recalled_words, text_digest
from threadkeep._recall.request import RecallOptions
from threadkeep._recall.trace import Trace
from threadkeep._recall.wishes import standing_wishes
from threadkeep._records import Context

Verdict = Literal[
    "sent",
    "clipped",
    "stubbed",
    "recalled",
    "unknown",
    "other_space",
    "superseded",
    "instruction",
    "unsearchable",
    "no_text",
    "not_run",
    "other_session",
    "filtered",
    "after_question",
    "repeat",
    "not_needed",
    "no_match",
    "weak",
    "held_back",
    "no_room",
]
Cut = Literal["pin_share", "repair", "summary", "dropped_step"]


@dataclass(frozen=True)
class Explanation:
    """A message's fate, and what `cut` it from the window if not its age. Recall's `rank` is among `candidates`."""

    verdict: Verdict
    score: float | None = None
    rank: int | None = None
    candidates: int | None = None
    reasons: dict[str, float] = field(default_factory=dict)
    cut: Cut | None = None


def explain(core: Core, session: Address, space: str | None, entry: int, context: Context, trace: Trace) -> Explanation:
    """`context` is the session's prompt, and `trace` what its recall left."""
    found = _in_prompt(entry, context) or _absent(core, session, space, entry, context, trace)
    return found if found.verdict in ("sent", "stubbed") else replace(found, cut=_cut(core, session, entry, context))


def _cut(core: Core, session: Address, entry: int, context: Context) -> Cut | None:
    with core.store.reading(session) as reader:  # A result's call is taken to be among the 256 entries before it.
        rows, asked = reader.rows(before=entry + 1, limit=256, newest=True), reader.last_question(entry)
    row = next((row for row in rows if row.id == entry and row.message), None)
    if row is None or row.pinned or entry in context.window or row.message["role"] in INSTRUCTION_ROLES:
        return "pin_share" if row and row.pinned else None
    units = group([row for row in rows if row.message], PORTABLE, len, tools=False)
    if not any(entry in item.sources for unit in units for item in unit.items):
        return "repair"
    if entry <= (context.summarized_through or 0):
        return "summary"
    return "dropped_step" if context.missing_steps and asked and asked[0].id in context.window else None


def _absent(core: Core, session: Address, space: str | None, entry: int, context: Context, trace: Trace) -> Explanation:
    with core.store.reading(session) as reader:
        space, row = reader.state.in_space(space).space, reader.texts_by_id([entry]).get(entry)
        place = reader.session_places([row.session_pk]).get(row.session_pk) if row else None
    if row is None or place is None or not row.message:
        return Explanation("unknown")
    _, its_space = place
    if not is_visible(its_space, from_space=space):
        return Explanation("other_space")
    if verdict := _never_recalled(row):
        return Explanation(verdict)
    if trace.request is None:
        return Explanation("not_run")
    if verdict := _out_of_scope(row, trace.request.options):
        return Explanation(verdict)
    texts_in_prompt = {*trace.repeats, *(text_digest(hit.text) for hit in context.recalled)}
    if text_digest(recalled_words(row).text) in texts_in_prompt:
        return Explanation("repeat")
    if entry in trace.request.sentences.entry[standing_wishes(trace.request)]:
        return Explanation("no_room")
    if context.need == "nothing":
        return Explanation("not_needed")
    return _ranked(entry, trace.chooser) if trace.chooser else Explanation("no_room")


def _in_prompt(entry: int, context: Context) -> Explanation | None:
    if hit := next((hit for hit in context.recalled if hit.id == entry), None):
        return Explanation("recalled", hit.score, reasons=hit.reasons)
    if entry in context.stubbed or entry in context.clipped:
        return Explanation("stubbed" if entry in context.stubbed else "clipped")
    return Explanation("sent") if entry in context.window else None


def _never_recalled(row: Row) -> Verdict | None:
    if row.superseded:
        return "superseded"
    if row.message["role"] in INSTRUCTION_ROLES:
        return "instruction"
    if not row.searchable:
        return "unsearchable"
    return None if recalled_words(row).text else "no_text"


def _out_of_scope(row: Row, options: RecallOptions) -> Verdict | None:
    if row.id in options.hidden:  # Recall took it to be in the window, which then had to give way.
        return "no_room"
    if options.session_pk not in (None, row.session_pk):
        return "other_session"
    if not matches(options.where, row.metadata):
        return "filtered"
    return "after_question" if row.id >= options.before else None


def _ranked(entry: int, chooser: Chooser) -> Explanation:
    ranking, chances = chooser.ranking, chooser.ranking.chances
    ids = ranking.candidates.snapshot["id"][ranking.candidates.documents].tolist()
    if entry not in ids:
        return Explanation("no_match")
    score = chances.item(place := ids.index(entry))
    verdict: Verdict = "weak" if score < chooser.least else "no_room" if chooser.pick(place) else "held_back"
    return Explanation(verdict, score, int((chances > score).sum()) + 1, len(chances), ranking.reasons(place))
