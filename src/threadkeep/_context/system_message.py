"""The system message: the caller's text, instructions from the log, facts and the summary."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from threadkeep._base.json import without_surrogates
from threadkeep._base.messages import text_of
from threadkeep._base.tokens import PER_MESSAGE, Count
from threadkeep._base.types import Row, Summary
from threadkeep._context.clip import clip_text
from threadkeep._context.options import History, PromptOptions
from threadkeep._facts.picture import NO_FACTS_SENT, Picture, SentFacts
from threadkeep._recall.quote import escape_markers

_SUMMARY = "<summary of earlier talk>\n{}\n</summary>"


@dataclass
class SystemMessage:
    """The system message without the summary, which is chosen later to fit the room that this leaves."""

    instructions: list[str]
    sent: list[int] = field(default_factory=list)  # The ids of the stored instructions among them.
    clipped: list[int] = field(default_factory=list)
    facts: SentFacts = NO_FACTS_SENT

    def text(self, *later_parts: str) -> str:
        return "\n\n".join(filter(None, [*self.instructions, self.facts.standing_text, *later_parts]))


def system_tokens(text: str, count: Count) -> int:
    return PER_MESSAGE + count(text) if text else 0


def summary_text(summary: Summary | None, tokens: int, count: Count) -> str:
    """The framed summary, in at most about `tokens`."""
    text = clip_text(escape_markers(summary.text), tokens - summary_frame(count), count) if summary else ""
    return _SUMMARY.format(text) if text else ""


def summary_frame(count: Count) -> int:
    return count(_SUMMARY.format("")) + 2


def compose(options: PromptOptions, history: History, spare: int) -> tuple[SystemMessage, Picture]:
    """The caller's text, and as much of the rest as fits in `spare` tokens. The facts are chosen with the window."""
    system_message = SystemMessage([options.system] if options.system else [])
    spare -= 0 if options.system else PER_MESSAGE
    spare -= _add_instructions(system_message, history.instructions, spare, options)
    profile = options.usual_profile if options.profile is None else options.profile
    return system_message, Picture(history.facts, history.now, profile, options.usual_profile, spare, options.count)


def _add_instructions(system_message: SystemMessage, rows: Sequence[Row], spare: int, options: PromptOptions) -> int:
    """Add the stored instructions that fit, and return their tokens.

    Those that open the session are served first. Then the pinned share a third of the budget and the others a quarter,
    newest first. A repeated text is sent once, in its last place, so that the newest instruction has the last word.
    """
    leading = sum(row.position == n for n, row in enumerate(rows))
    chosen = {options.system: "", "": ""}  # From the stored text to what is sent of it.
    used = 0

    def take(row: Row, limit: int, *, clip: bool) -> bool:
        nonlocal used
        text = _instruction(row)
        if text not in chosen:
            kept = clip_text(text, limit - used - 1, options.count)
            if not kept or (kept != text and not clip):
                return False
            chosen[text] = kept
            used += options.count(kept) + 1
        return True

    for row in rows[:leading]:
        take(row, spare, clip=True)
    limit = min(spare, used + options.budget // 3)
    for row in reversed(rows[leading:]):
        if row.pinned:
            take(row, limit, clip=True)
    limit, before = min(spare, used + options.budget // 4), used
    for row in reversed(rows[leading:]):
        if not take(row, limit, clip=used == before):
            break
    sent = [(row.id, text) for row in rows if (text := _instruction(row)) in chosen]
    system_message.sent = [entry for entry, _ in sent]
    system_message.clipped = [entry for entry, text in sent if chosen[text] not in ("", text)]
    system_message.instructions += reversed(dict.fromkeys(chosen[text] for _, text in reversed(sent)))
    return used


def _instruction(row: Row) -> str:
    if "instruction" not in row.memo:
        row.memo["instruction"] = without_surrogates(text_of(row.message))
    text: str = row.memo["instruction"]
    return text
