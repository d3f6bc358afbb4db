"""What is stored with a learned fact, beside its text."""

from typing import NamedTuple

from threadkeep._records import Fact

LONGEST_FACT = 10_000
KINDS = ("danger", "wish", "self", "people", "habit", "plan", "work")
"""What a learned fact is about, in the order in which a profile shows them."""


class Evidence(NamedTuple):
    """The exact words, the id of the entry that has them, and their place in its `recalled_words` if that is known."""

    entry: int
    quote: str
    start: int | None = None


class Learned(NamedTuple):
    """How a fact was learned, and when it matters.

    Attributes:
        evidence: Never empty. The first is what the fact's wording came from, and the others repeat it.
        speaker: The `name` on those messages, in a group.
        situations: Words for the requests that it bears on. They are indexed, and never sent to a model.
        kind: One of `KINDS`. It is None if the model did not say, and then `private` is not known either.
        expires_at: When something temporary lapses, in microseconds.
        replaces: The ids of the facts that it superseded.
        context: The ids of other entries from which its wording has a name or a thing, such as whom "she" stood for.
        withdrawn: The user asked to have it forgotten, or dismissed it. It is superseded by nothing.
    """

    evidence: tuple[Evidence, ...]
    speaker: str | None = None
    situations: tuple[str, ...] = ()
    kind: str | None = None
    expires_at: int | None = None
    replaces: tuple[int, ...] = ()
    context: tuple[int, ...] = ()
    about: str | None = None
    private: bool = False
    by_assistant: bool = False
    withdrawn: bool = False


class Remembered(NamedTuple):
    """A fact as it is stored. As a change, it takes the place of any that had its id."""

    fact: Fact
    learned: Learned | None = None
