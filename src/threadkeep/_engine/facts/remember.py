"""Storing a fact from `remember`: by itself, in place of another fact, or in place of a message."""

from threadkeep._base.facts import Evidence
from threadkeep._base.types import Address
from threadkeep._engine.controls import MissingError, dismiss_words
from threadkeep._engine.core import Core
from threadkeep._records import Fact
from threadkeep._stores.sql.writer import Writer


def remember(core: Core, user: Address, new: Fact) -> Fact:
    with core.writing(user) as writer:
        return _put_unless_current(writer, new)


def reword_fact(core: Core, user: Address, old: int, new: Fact) -> Fact:
    """Remember `new` and erase the fact `old`. The words that it was learned from are dismissed, and no others."""
    with core.erasing(user) as (writer, eraser):
        if (stored := writer.stored_fact(old)) is None or stored.fact.space != new.space:
            raise MissingError(
                f"There is no fact {old}, so nothing was changed. It may have been edited or erased since."
            )
        if (kept := _put_unless_current(writer, new)).id != old:
            for evidence in stored.learned.evidence if stored.learned else ():
                dismiss_words(core, writer, evidence, None, only=old)
            eraser.facts([old])
    core.drop_caches(user)
    core.scrub(defer=True)
    return kept


def correct_message(core: Core, user: Address, words: Evidence, new: Fact) -> Fact:
    """Remember `new`, and dismiss the words that it corrects."""
    with core.writing(user) as writer:
        dismiss_words(core, writer, words, new.space)
        return _put_unless_current(writer, new)


def _put_unless_current(writer: Writer, fact: Fact) -> Fact:
    return writer.current_fact(fact) or writer.put_fact(fact)
