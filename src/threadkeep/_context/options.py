"""What a prompt is built from: the caller's options, and the history that was loaded for it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, tzinfo
from typing import Any

from threadkeep._base.filters import Where
from threadkeep._base.tokens import Count
from threadkeep._base.types import END, Anchor, Row, Summary
from threadkeep._context.providers import Provider
from threadkeep._context.units import Unit
from threadkeep._context.window import Size
from threadkeep._recall.trace import Trace
from threadkeep._records import Fact

# In tokens.
_MOST_RECALL = 2000
_MOST_PROFILE = 2000
_MOST_WISHES = 160
_MOST_SUMMARY = 800
_MOST_STEP_RECALL = 1000


@dataclass(frozen=True, slots=True)
class PromptOptions:
    """The checked arguments of `Session.context`. A limit that was not given is `END`.

    The last two fields come from the summariser's settings, if there is one.
    """

    budget: int
    max_messages: int
    system: str
    tools: list[Any] | None
    recall: int | None
    provider: Provider
    count: Count
    question: str | None = None
    now: datetime | None = None
    session_only: bool = False
    max_hits: int = END
    profile: int | None = None
    preview: bool = False
    space: str | None = None  # The handle's. A stored session has its own.
    where: Where = ()
    shared: tuple[str, ...] = ()
    format: str = "chat"  # `provider` has this format's rules.
    timezone: tzinfo | None = None  # The request's own, in place of the memory's.
    trace: Trace | None = None  # For recall to fill in.
    anchor: Anchor | None = None
    given: Collection[int] = ()  # The ids of the entries and facts that the client has been given already.
    wants_rules: bool = False  # Recall the rules of the work, whatever the question.
    is_recorded: bool = False  # The session's next reply gets this prompt's record.
    summary_tokens: int | None = None
    keep: Size | None = None

    @property
    def recall_allowance(self) -> int:
        """The most that recall may take, if the window leaves that much."""
        return min(self.budget // 3, _MOST_RECALL) if self.recall is None else self.recall

    @property
    def digs_deeper(self) -> bool:
        """The caller has given recall more room than it has by default."""
        return self.recall_allowance > min(self.budget // 3, _MOST_RECALL)

    @property
    def recall_reserve(self) -> int:
        """What the window leaves for recall however long the session is."""
        return min(self.budget // 4, _MOST_RECALL) if self.recall is None else self.recall

    def step_recall_allowance(self, quoted: int) -> int:
        """What the steps of a tool loop may recall, if `quoted` tokens were recalled for the question."""
        most = min(self.budget // 8, _MOST_STEP_RECALL) if self.max_hits else 0
        return most if self.recall is None else min(most, self.recall - quoted)

    @property
    def usual_profile(self) -> int:
        return min(self.budget // 4, _MOST_PROFILE)

    @property
    def wish_allowance(self) -> int:
        return min(self.recall_allowance // 3, _MOST_WISHES)

    @property
    def summary_cap(self) -> int:
        if self.summary_tokens is None:
            return min(self.budget // 6, _MOST_SUMMARY)
        return min(self.summary_tokens, self.budget // 2)


@dataclass(frozen=True, slots=True)
class History:
    """What was loaded from the store.

    Attributes:
        units: The earlier turns up to the last question, then the steps after it. Either run may lack its start,
            but then it holds more than fits, even as stubs. Where there are tool steps, the user messages and last
            replies of still earlier turns come first. A prompt must not depend on how much more was loaded.
        instructions: The session's system and developer messages.
        has_other_talk: Recall has other sessions or branches to look through, even while this whole one fits.
        now: The time of the request, in the zone of its dates.
        facts: The current facts that the prompt may have, with those of shared users, in order of id.
        pins: The pinned user messages and steps, oldest first.
        first_step: The id of the entry after the question. What is learned from then on waits for the next one.
    """

    units: Sequence[Unit]
    instructions: Sequence[Row]
    summaries: Sequence[Summary]
    facts: Sequence[Fact]
    has_other_talk: bool
    now: datetime
    pins: Sequence[Unit] = ()
    first_step: int = END

    def until(self, end: int) -> "History":
        """As it was before `units[end]`."""
        pins = [pin for pin in self.pins if pin.id <= self.units[end - 1].id]
        return replace(self, units=self.units[:end], pins=pins)
