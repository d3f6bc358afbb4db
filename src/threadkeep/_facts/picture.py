"""Which of a user's facts a prompt sends, and as what text.

The *picture* stands in the system message. Other facts *ride* with the question, so that they change no cached prefix:
those learned since the window last moved, and those that the request bears on.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import groupby

from threadkeep._base.facts import KINDS
from threadkeep._base.lazy import cached_property
from threadkeep._base.tokens import Count
from threadkeep._base.zones import day_shown
from threadkeep._recall.quote import escape_markers, indented, one_line
from threadkeep._records import Fact

_ADVICE = "Use these notes only where they help the reply. Do not recite them. The rules above come first."
HEADINGS = {
    "danger": "Health",
    "wish": "How to answer",
    "self": "About",
    "people": "People and pets",
    "habit": "Likes and habits",
    "plan": "Plans and events",
    "work": "Notes on the work",
}
_PRIORITY = {None: 0, "danger": 1, "wish": 2, "self": 3, "people": 3, "work": 3, "plan": 3, "habit": 4}
_RECENT = timedelta(days=90)
# In tokens.
_FOR_FRAMES = 56  # Beside the lines of learned facts: the advice, and the frame of those that ride.
_LEAST_STEP, _FOR_NEWEST = 128, 120
# Of far more remembered facts than fit, the newest are no likelier to matter than the rest.
_FAR_TOO_MANY, _FAR_TOO_MANY_TIMES = 100, 4
_MOST_PASSED_OVER = 8  # Facts that do not fit. One long fact must not shut out those after it.


@dataclass(frozen=True)
class SentFacts:
    """Each in order of id. The zone of `now` dates those that ride."""

    standing: Sequence[Fact] = ()
    riding: Sequence[Fact] = ()
    now: datetime | None = None

    @cached_property
    def standing_text(self) -> str:
        return facts_text(self.standing)

    @cached_property
    def riding_text(self) -> str:
        return facts_text(self.riding, self.now)


NO_FACTS_SENT = SentFacts()


class Picture:
    """The share of a prompt that facts take. It is settled before the window is, and changes seldom.

    Args:
        facts: The current ones, with any that are shared.
        profile: The most tokens for those that stand.
        usual: What `profile` is by default. A part of that is added for those that ride.
        spare: The most for both.

    Attributes:
        tokens: All that it may take. Of that, `for_bearing` is for the facts that a request bears on.
        left_out: The facts that only a request can bring.
    """

    def __init__(
        self, facts: Sequence[Fact], now: datetime, profile: int, usual: int, spare: int, count: Count
    ) -> None:
        self._now, self._count = now, count
        self._public = [fact for fact in facts if not fact.private]
        self._room = room = min(profile, spare)
        fitting = self._first(_by_priority(self._public), room)
        if len(fitting) < len(self._public):
            remembered = sum(not fact.sources for fact in self._public)
            self.left_out, self.for_bearing = (
                facts,
                min(usual // (2 if remembered > len(fitting) else 4), max(spare, 0) // 2),
            )
            if remembered > len(fitting):  # They share the room, half and half.
                are_far_too_many = remembered > max(_FAR_TOO_MANY_TIMES * len(fitting), _FAR_TOO_MANY)
                room = min(room // 2, _FOR_NEWEST) if are_far_too_many else room // 2
            self._room = max(min(room, spare - self.for_bearing), 0)
            self.tokens = self._room + self.for_bearing
            return
        self.left_out = [fact for fact in facts if fact.private]
        self.tokens = count(facts_text(fitting)) + 1 if fitting else 0
        if any(fact.sources for fact in facts):  # In steps, so that a new fact seldom moves the window.
            step = max(usual // 8, _LEAST_STEP)
            self.tokens = min(-(-(self.tokens + _FOR_FRAMES) // step) * step, room + _FOR_FRAMES, max(spare, 0))
        self.for_bearing = max(min(usual // 8, spare - self.tokens), 0) if self.left_out else 0
        self.tokens += self.for_bearing

    def sent(self, first_id: int, in_sight: Collection[int], bearing: Sequence[Fact]) -> SentFacts:
        """For a window that starts at the entry `first_id`, and shows the entries `in_sight`."""
        if not self.tokens:
            return NO_FACTS_SENT
        learned = [fact for fact in self._public if fact.sources]
        newer = [fact for fact in learned if fact.id > first_id]
        if len(newer) == len(learned):  # The first picture has nothing to hold still.
            newer = [fact for fact in newer if fact.sources[0] >= first_id]
        held_back = {fact.id for fact in newer}
        standing = self._first(_by_priority([fact for fact in self._public if fact.id not in held_back]), self._room)
        done = {fact.id for fact in standing}
        wanted = {fact.id: fact for fact in (*bearing, *(newer[::-1] if self._room else ())) if fact.id not in done}
        unseen = [fact for fact in wanted.values() if not any(entry in in_sight for entry in fact.sources)]
        left = self.tokens - (self._count(facts_text(standing)) + 1 if standing and unseen else 0)
        riding = self._first(unseen, left if held_back else min(left, self.for_bearing), self._now)
        return SentFacts(sorted(standing, key=_by_id), sorted(riding, key=_by_id), self._now)

    def _first(self, facts: Iterable[Fact], room: int, now: datetime | None = None) -> list[Fact]:
        """The first of `facts` that fit in `room`, with their frames and headings."""
        chosen, passed_over, opened = [], 0, set[str]()
        for fact in facts:
            openings = {_frame(fact.shared_by)} | (
                {_ADVICE, f"{HEADINGS[fact.kind]}:"} if fact.kind and not now else set()
            )
            cost = sum(self._count(text) + 1 for text in (_line(fact, now), *openings - opened))
            if cost <= room:
                chosen.append(fact)
                room, opened = room - cost, opened | openings
            elif (passed_over := passed_over + 1) > _MOST_PASSED_OVER:
                break
        return chosen


def facts_text(facts: Iterable[Fact], now: datetime | None = None) -> str:
    """The user's own, and then each shared user's under that name. With `now` they are dated, and else grouped."""
    sources: dict[str | None, list[Fact]] = {None: []}
    for fact in facts:
        sources.setdefault(fact.shared_by, []).append(fact)
    return "\n".join(_frame(source, "\n".join(_lines(each, now))) for source, each in sources.items() if each)


def grouped(facts: Iterable[Fact]) -> list[tuple[str | None, list[Fact]]]:
    """By kind, after those from `remember`, which have none. Those about one person stand together."""
    ordered = sorted(facts, key=lambda fact: (KINDS.index(fact.kind) if fact.kind else -1, fact.about or "", fact.id))
    return [(kind, list(group)) for kind, group in groupby(ordered, lambda fact: fact.kind)]


def _lines(facts: Sequence[Fact], now: datetime | None) -> list[str]:
    if now:
        return [_line(fact, now) for fact in facts]
    lines = [_ADVICE] if any(fact.kind for fact in facts) else []
    for kind, group in grouped(facts):
        lines += [*([f"{HEADINGS[kind]}:"] if kind else []), *map(_line, group)]
    return lines


def _line(fact: Fact, now: datetime | None = None) -> str:
    day = f"[{day_shown(fact.at, now.tzinfo).isoformat()}] " if now else ""
    speaker = (
        "(the assistant said) " if fact.by_assistant else f"{' '.join(fact.speaker.split())}: " if fact.speaker else ""
    )
    return f"- {day}" + indented(escape_markers(speaker + fact.text), "  ")


def _frame(shared_by: str | None, lines: str = "") -> str:
    source = "about the user" if shared_by is None else f"shared by {one_line(shared_by)}"
    return f"<facts {source}>\n{lines}\n</facts>"


def _by_priority(facts: Sequence[Fact]) -> list[Fact]:
    """The user's own come first. Then the order is by kind, with plans that are long past last, and then the newest."""
    latest = max((fact.at for fact in facts if fact.sources), default=None)

    def priority(fact: Fact) -> tuple[bool, int, int]:
        is_past = fact.kind == "plan" and latest is not None and latest - fact.at > _RECENT
        return bool(fact.shared_by), len(_PRIORITY) if is_past else _PRIORITY[fact.kind], -fact.id

    return sorted(facts, key=priority)


def _by_id(fact: Fact) -> int:
    return fact.id


def as_shown(facts: Iterable[Fact]) -> str:
    """The picture for its user to read, with the confidences marked."""
    groups = (
        "\n".join(
            [
                f"{HEADINGS[kind] if kind else 'Remembered'}:",
                *(_line(fact) + " (private)" * fact.private for fact in group),
            ]
        )
        for kind, group in grouped(facts)
    )
    return "\n\n".join(groups)
