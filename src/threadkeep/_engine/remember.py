"""Storing a fact from `remember`: by itself, in place of another fact, or in place of a message."""

from threadkeep._base.types import Address
from threadkeep._engine.core import Core
from threadkeep._engine.hide import make_unsearchable, replies_to
from threadkeep._records import Fact
from threadkeep._stores.sql.writer import Writer


def remember(core: Core, user: Address, new: Fact) -> Fact:
    with core.writing(user) as writer:
        return _put_unless_current(writer, new)


def reword_fact(core: Core, user: Address, old: int, new: Fact) -> Fact:
    """Remember `new` and erase the fact `old`. Unlike forgetting it, this leaves every message searchable."""
    with core.erasing(user) as (writer, eraser):
        kept = _put_unless_current(writer, new)
        stored = writer.stored_fact(old)
        if kept.id != old and stored and stored.fact.space == new.space:
            eraser.facts([old])
    core.drop_caches(user)
    core.scrub(defer=True)
    return kept


def correct_message(core: Core, user: Address, entry: int, new: Fact) -> Fact:
    """Remember `new`, and if the entry is in its space, hide that with its reply and drop what was learned from it."""
    with core.erasing(user) as (writer, eraser):
        kept = _put_unless_current(writer, new)
        row = writer.by_id([entry]).get(entry)
        if row and row.message:
            _, space = writer.session_places([row.session_pk])[row.session_pk]
            if space == new.space:
                make_unsearchable(core, writer, [row, *replies_to(writer, [row], mute=False)])
                learned = filter(None, map(writer.stored_fact, writer.facts_from([entry])))
                eraser.facts([fact.id for fact, _ in learned if fact.quote not in new.text])
    core.drop_caches(user)
    core.scrub(defer=True)
    return kept


def _put_unless_current(writer: Writer, fact: Fact) -> Fact:
    return writer.current_fact(fact) or writer.put_fact(fact)
