"""Checking learned facts against their source messages, which an edited file or a damaged store may have lost."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace

from threadkeep._base.facts import Evidence, Learned, Remembered
from threadkeep._base.messages import text_of
from threadkeep._base.types import Row, from_micros
from threadkeep._records import Fact
from threadkeep._stores.learned import with_details
from threadkeep._stores.sql.writer import Writer

BearsOut = Callable[[Fact, str], bool]
"""Whether a quote alone supports a fact's text."""


def source_ids(facts: Sequence[Remembered]) -> set[int]:
    return {entry for fact, learned in facts if learned for entry in (*fact.sources, *learned.context)}


def traced(
    facts: Sequence[Remembered], rows: Mapping[int, Row], bears_out: BearsOut | None, *, reinstate: bool = True
) -> list[Remembered]:
    """The facts with only the sources that have their quotes. A learned fact with none is left out.

    Args:
        facts: An owner's facts, each after those that it replaced.
        rows: The owner's entries, by the ids that the facts give. A source takes the id of its row.
        bears_out: Whether a fact that loses its first source may keep its wording. If not, the next quote is its text.
        reinstate: If a fact is left out, those that it had superseded take its place.
    """
    kept = {stored.fact.id: found for stored in facts if (found := _with_sources(stored, rows, bears_out))}
    still_replaced = {old for _, learned in kept.values() if learned for old in learned.replaces}
    substitutes: dict[int, tuple[int, ...]] = {}  # For each fact that is left out, those that it had replaced.
    for fact, learned in facts:
        if learned is None:
            continue
        earlier = tuple(each for old in learned.replaces for each in substitutes.get(old, (old,)))
        if survivor := kept.get(fact.id):
            assert survivor.learned
            kept[fact.id] = survivor._replace(learned=survivor.learned._replace(replaces=earlier))
            continue
        substitutes[fact.id] = earlier
        for old in (kept[each] for each in earlier if reinstate and each in kept and each not in still_replaced):
            if old.learned and not old.learned.withdrawn:
                kept[old.fact.id] = old._replace(fact=replace(old.fact, superseded_at=fact.superseded_at))
    return list(kept.values())


def repair(writer: Writer, bears_out: BearsOut | None = None, gone: Collection[int] = ()) -> int:
    """Apply `traced` to the owner's stored facts, as if some entries were `gone`. Returns how many lost a source."""
    facts = writer.stored_facts(superseded=True)
    rows = writer.texts_by_id(sorted(source_ids(facts).difference(gone)))
    kept, repaired = {stored.fact.id: stored for stored in traced(facts, rows, bears_out)}, 0
    for before in facts:
        if (after := kept.get(before.fact.id)) == before:
            continue
        if after is None:
            writer.delete_fact(before.fact.id)
            writer.new_revision()
        else:
            writer.put_fact(*after)
        repaired += after is None or source_ids([after]) != source_ids([before])
    return repaired


def _with_sources(stored: Remembered, rows: Mapping[int, Row], bears_out: BearsOut | None) -> Remembered | None:
    fact, learned = stored
    if learned is None:
        return stored
    held = [each for each in learned.evidence if each.entry in rows and _says(rows[each.entry], each, learned)]
    if not held:
        return None
    context = tuple(rows[entry].id for entry in learned.context if entry in rows and not rows[entry].superseded)
    if (first := held[0]) != learned.evidence[0] or len(context) < len(learned.context):
        fact, context = replace(fact, at=from_micros(rows[first.entry].at)), ()
        if not (bears_out and bears_out(fact, first.quote)):
            fact, learned = replace(fact, text=first.quote), learned._replace(situations=(), about=None)
    evidence = tuple(each._replace(entry=rows[each.entry].id) for each in held)
    learned = learned._replace(evidence=evidence, context=context)
    return Remembered(with_details(fact, learned), learned)


def _says(row: Row, evidence: Evidence, learned: Learned) -> bool:
    if row.superseded:
        return False
    if not row.message:  # A damaged entry may yet be restored, so it is no reason to lose a fact.
        return True
    if row.message["role"] != ("assistant" if learned.by_assistant else "user"):
        return False
    is_theirs = learned.by_assistant or row.message.get("name") in (None, "", learned.speaker)
    return is_theirs and bool(evidence.quote.strip()) and evidence.quote in text_of(row.message)
