"""What a user can do about their memory short of erasing it: pause it, and dismiss what it has taken for true."""

from dataclasses import replace
from datetime import UTC, datetime

from threadkeep._base.checks import short_repr
from threadkeep._base.facts import Evidence
from threadkeep._base.filters import is_selected
from threadkeep._base.secrets import MASK
from threadkeep._base.types import Address
from threadkeep._engine.core import Core
from threadkeep._recall.index.documents import recalled_words
from threadkeep._stores.sql.writer import Writer
from threadkeep.errors import InputError


class MissingError(InputError):
    """The message or fact that a call names is not there as such, or no longer."""


def set_paused(core: Core, user: Address, is_paused: bool) -> None:
    with core.erasing(user) as (writer, eraser):
        if writer.state.is_paused != is_paused:
            writer.pause(is_paused)
            if not writer.state.newest:
                eraser.finish()


def set_dismissed(
    core: Core, user: Address, entry: int | None, text: str | None, fact: int | None, space: str | None, *, undo: bool
) -> None:
    """Of a learned fact, or of `text` in an entry or all that entry. With a `space`, it must be in that one."""
    with core.writing(user) as writer:
        if fact is None:
            dismiss_words(core, writer, Evidence(entry or 0, text or ""), space, undo=undo)
        elif (stored := writer.stored_fact(fact)) is None or not is_selected(stored.fact.space, only=space):
            raise MissingError(f"There is no fact {fact}. Take an id from facts() or profile().")
        elif stored.learned is None:
            raise MissingError(f"Fact {fact} came from remember, so there is no message to keep. Erase it with forget.")
        else:
            for evidence in stored.learned.evidence:
                dismiss_words(core, writer, evidence, None, undo=undo, only=fact)


def dismiss_words(
    core: Core, writer: Writer, words: Evidence, space: str | None, *, undo: bool = False, only: int | None = None
) -> None:
    """Keep words out of recall, and withdraw the facts that rest on them, or `only` that one."""
    row = writer.texts_by_id([words.entry]).get(words.entry)
    its_space = writer.session_places([row.session_pk])[row.session_pk][1] if row else None
    if not row or not row.message or not is_selected(its_space, only=space):
        raise MissingError(f"There is no message {words.entry}. Take an id from profile() or search().")
    whole, quote = recalled_words(row).text, max(words.quote.split(MASK), key=len)
    if (start := whole.find(quote, words.start or 0)) < 0 and only is None:
        raise MissingError(
            f"Message {row.id} does not have {short_repr(quote)}. Pass its exact words, or leave text out."
        )
    span = (start, start + len(quote)) if quote and start >= 0 else (0, len(whole))

    def overlaps(start: int, end: int) -> bool:
        return start < span[1] and span[0] < end

    dismissed, restored = (
        tuple(each for each in spans if not overlaps(*each)) for spans in (row.dismissed, row.restored)
    )
    row.dismissed, row.restored = (dismissed, (*restored, span)) if undo else ((*dismissed, span), restored)
    writer.put_notes(row)
    core.sentences.erase(writer, [row.id])
    for fact, learned in filter(None, map(writer.stored_fact, writer.facts_from([row.id]) if only is None else [only])):
        assert learned
        quotes = (each.quote for each in learned.evidence if each.entry == row.id)
        rests_on_them = only or any(overlaps(first := whole.find(quote), first + len(quote)) for quote in quotes)
        if rests_on_them and (learned.withdrawn if undo else not fact.superseded_at):
            writer.put_fact(
                replace(fact, superseded_at=None if undo else datetime.now(UTC)), learned._replace(withdrawn=not undo)
            )
