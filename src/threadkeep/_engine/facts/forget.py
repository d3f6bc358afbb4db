"""Erasing a fact so that no other session is told of it. The words that state it stay in the log, out of recall."""

from collections.abc import Container, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from threadkeep._base.facts import Evidence
from threadkeep._base.filters import is_selected
from threadkeep._base.json import parsed_arguments
from threadkeep._base.messages import call_parts, searchable_text
from threadkeep._base.types import END, Address, Mute, OwnerState, Row
from threadkeep._engine.core import Core
from threadkeep._engine.hide import make_unsearchable, open_turn, replies_to, turn_of
from threadkeep._facts.mentions import Mentions, verbatim_clauses
from threadkeep._facts.wording import bears_out
from threadkeep._recall.index.documents import MOST_INDEXED, recallable, recalled_words
from threadkeep._recall.language.sentences import MOST_READ, sentences
from threadkeep._recall.language.terms import term_ids
from threadkeep._records import Fact
from threadkeep._stores.sql import quotes
from threadkeep._stores.sql.database import chunks
from threadkeep._stores.sql.reader import Reader
from threadkeep._stores.sql.rows import fact_alias
from threadkeep._stores.sql.writer import Writer

_LEAST_REPEATED = 0.5  # The share of the fact's words from which a reply or a sentence gives it away.
_MOST_SENTENCES = 30  # A longer message is hidden whole, since recall does not know all its sentences.


class ToolCaller(NamedTuple):
    """Where the tools work. Their session may have yet to be stored."""

    session: str
    space: str | None


def forget_fact(
    core: Core, scope: Address, fact: int, *, only_in: str | None, caller: ToolCaller | None = None, defer: bool = False
) -> int:
    """Erase a fact with the earlier wordings of its key, and return 1, or 0 if there is no such fact.

    The turn that a `caller` has under way is made unsearchable too. With `only_in`, nothing outside that space is
    changed.
    """
    try:
        with core.store.reading(scope) as reader:
            earlier = _earlier_wordings(reader, fact)
        for each in (*earlier, fact):
            erased = _forget(core, scope, each, only_in, caller)
    finally:
        core.drop_caches(scope)
    core.scrub(defer=defer)  # Even if nothing was found: the call may repeat one that was cut short.
    return erased


def _forget(core: Core, scope: Address, fact: int, only_in: str | None, caller: ToolCaller | None) -> int:
    with core.store.reading(scope) as reader:
        state, stored = reader.state, reader.stored_fact(fact)
    if stored is None or not is_selected(stored.fact.space, only=only_in):
        return 0
    speaker = stored.learned.speaker if stored.learned else None
    mentions = Mentions(stored.fact.text, scope.user or "", speaker or "")
    stating = list(_search(core, state, mentions))  # The slow part, so it is done without the lock.
    with core.erasing(scope) as (writer, eraser):
        if (stored := writer.stored_fact(fact)) is None:
            return 0
        stating += _stating(writer.owned(after=state.newest, limit=END), mentions)
        if (space := stored.fact.space) is not None:  # The other spaces' messages could not bring it back here.
            stating = _in_spaces([space] if only_in else [space, None], writer, stating)
        told = writer.by_id([*stating, *stored.fact.sources])
        replies = replies_to(writer, list(told.values()), mute=True)
        evidence = stored.learned.evidence if stored.learned else ()
        hidden = [row for row in told.values() if not _dismiss_part(core, writer, row, evidence, mentions)]
        hidden += [reply for reply in replies if mentions.share_in(_text(reply)) >= _LEAST_REPEATED]
        hidden += _remembering_turns(writer, stored.fact)
        if caller and caller.session:  # Any other turn is hidden when it comes to store the tool's result.
            hidden += _calling_turn(writer, caller)
        ids = [*make_unsearchable(core, writer, hidden), *told]
        _clean_other_facts(writer, [other for other in writer.facts_from(ids) if other != fact], mentions)
        erased = eraser.facts([fact])
        if caller and caller.session:  # A framework would store the results of a run under way again.
            quotes.spare(writer.db, *writer.session_key)
        return erased


def _dismiss_part(core: Core, writer: Writer, row: Row, evidence: Sequence[Evidence], mentions: Mentions) -> bool:
    """Dismiss the sentences that state the fact. False if the whole message must be hidden instead."""
    text = recalled_words(row).text
    if not _is_user(row) or len(text) > MOST_READ or len(parts := sentences(text, END)) > _MOST_SENTENCES:
        return False
    quoted = [(start := text.find(quote), start + len(quote)) for entry, quote, _ in evidence if entry == row.id]
    stating, rest = [], []
    for start, end, *_ in parts:
        is_quoted = any(first < end - 1 and start + 1 < last for first, last in quoted)
        if is_quoted or mentions.share_in(text[start:end]) >= _LEAST_REPEATED:
            stating.append((start, end))
        else:
            rest.append(text[start:end])
    if not stating or not rest or mentions.is_in(" ".join(rest)):
        return False
    row.dismissed, row.restored = (*row.dismissed, *stating), ()
    writer.put_notes(row)
    core.sentences.erase(writer, [row.id])
    return True


def _search(core: Core, state: OwnerState, mentions: Mentions) -> Iterator[int]:
    """The entries that state the fact. The index has exact stems, so a candidate may lack one of them."""
    wanted = np.fromiter(term_ids(mentions.words), np.uint32)
    snapshot = core.words.snapshot(state)
    postings = snapshot.look_up(wanted).postings(np.arange(len(wanted)))
    matched = np.bincount(postings.document, minlength=snapshot.size + 1)
    for some in chunks(snapshot["id"][matched >= max(len(wanted) - 1, 1)].tolist()):
        with core.store.reading_on(state) as reader:
            rows = reader.by_id(some)
        yield from _stating(rows.values(), mentions)


def _stating(rows: Iterable[Row], mentions: Mentions) -> list[int]:
    return [row.id for row in rows if recallable(row) and mentions.is_stated(_text(row), by_user=_is_user(row))]


def _in_spaces(spaces: Container[str | None], reader: Reader, ids: list[int]) -> list[int]:
    rows = reader.texts_by_id(ids).values()
    places = reader.session_places(list({row.session_pk for row in rows}))
    return [row.id for row in rows if places[row.session_pk][1] in spaces]


def _calling_turn(writer: Writer, caller: ToolCaller) -> list[Row]:
    """Mute the turn in which the tool was called, and return what is stored of it."""
    writer.move_to(Address(writer.state.address.user, caller.session), caller.space)
    turn = open_turn(writer)
    writer.mute(Mute.THIS_TURN if turn else Mute.NEXT_TURN)
    return turn


def _remembering_turns(writer: Writer, fact: Fact) -> list[Row]:
    """The turns in which the `remember` tool kept the fact. An import changes ids, so the call's text must agree."""
    turns = [turn_of(writer, result) for result in writer.with_aliases([fact_alias(fact.id)])]
    return [row for turn in turns if any(_remembers(row, fact.text) for row in turn) for row in turn]


def _remembers(row: Row, text: str) -> bool:
    arguments = (parsed_arguments(call_parts(call)[1]) for call in row.message.get("tool_calls") or ())
    return any(each and each.get("text") == text for each in arguments)


def _earlier_wordings(reader: Reader, fact: int) -> list[int]:
    """The facts from `remember` that had its key before it."""
    if (stored := reader.stored_fact(fact)) is None or stored.fact.key is None:
        return []
    place = (stored.fact.key, stored.fact.space)
    return [each.id for each in reader.facts(superseded=True) if (each.key, each.space) == place and each.id < fact]


def _clean_other_facts(writer: Writer, facts: Sequence[int], mentions: Mentions) -> None:
    """Facts from the same messages keep the evidence that does not give the forgotten one away, or else go too."""
    for fact, learned in filter(None, map(writer.stored_fact, facts)):
        if learned is None:
            continue
        evidence = []
        for entry, quote, start in learned.evidence:
            bearing = (part for part in verbatim_clauses(quote) if bears_out(fact, part))
            if safe := next((part for part in (quote, *bearing) if not mentions.is_in(part)), None):
                evidence.append(Evidence(entry, safe, None if start is None else start + quote.index(safe)))
        if evidence and not mentions.is_in(fact.text):
            situations = tuple(each for each in learned.situations if not mentions.is_in(each))
            writer.put_fact(fact, learned._replace(evidence=tuple(evidence), situations=situations))
        else:
            writer.delete_fact(fact.id)


def _text(row: Row) -> str:
    return searchable_text(row.message)[:MOST_INDEXED]


def _is_user(row: Row) -> bool:
    return row.message.get("role") == "user"
