"""Pairing a history that a client sent with the one that is stored, to find what to append and supersede.

A stored message is superseded only where the client has clearly edited, regenerated or deleted it. Whatever else it
leaves out stays in the log. Messages are named by their places: `i` in the stored history, `j` in the sent one.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from threadkeep._base.messages import INSTRUCTION_ROLES, Message
from threadkeep._engine.history_sync.compare import Likeness

STEP = "step"
MOST_PRESET = 20  # The most messages before the first question that count as a client's greeting or examples.

_ONE_PAIR = 2  # The evidence in a pair of messages that are the same. A pair that is alike has half as much.
_PAIRS_TRIED = 8
_PLACES_TRIED = 256
_MOST_INJECTED = 2
_FIRST_EXCHANGE = 2  # The messages that a client may keep ahead of a sliding window, after any preset ones.
_MOST_DELETED = 5  # A longer run of missing messages counts as trimmed by the client, not deleted by the user.


def kind_of(message: Message) -> str:
    """A message's role, or `STEP` for a tool call or result."""
    return STEP if message["role"] == "tool" or message.get("tool_calls") else str(message["role"])


class Side(NamedTuple):
    """One of the two histories."""

    fingerprints: Sequence[bytes]
    kinds: Sequence[str]
    preset: int = 0  # How many came before the first question that was asked here, such as a client's examples.


class Added(NamedTuple):
    """A message to append: a copy of a stored one, a sent one, or with both a sent one that replaces a stored one."""

    stored: int | None
    sent: int | None


@dataclass
class SyncPlan:
    """How to bring the log in step: supersede `deleted` and all after the first `keep`, then append `added`.

    Attributes:
        branches: Supersede nothing after the first `keep`. What is added starts a branch there.
        left_out: Stored messages that stay in the log, but not in this request's window.
        blanked: Pairs of a stored tool step and the client's shorter version, which the window shows.
        injected: Sent messages that the client has put among earlier ones. They are the request's, not the log's.
        decorated: Pairs of a stored and a sent message that differ by decoration alone.
        is_related: The histories have something in common.
    """

    keep: int
    added: list[Added] = field(default_factory=list)
    deleted: list[int] = field(default_factory=list)
    branches: bool = False
    left_out: list[int] = field(default_factory=list)
    blanked: list[tuple[int, int]] = field(default_factory=list)
    injected: list[int] = field(default_factory=list)
    decorated: list[tuple[int, int]] = field(default_factory=list)
    is_related: bool = True

    @classmethod
    def appending(cls, keep: int, sent: range) -> "SyncPlan":
        return cls(keep, [Added(None, n) for n in sent])


class Aligner:
    """Makes the `SyncPlan` for two histories. Call `plan` once.

    Args:
        likeness: Of a stored and a sent message whose fingerprints differ.
        tolerant: Allow for a chat client that adds text to messages, or inserts its own. False for a framework.
    """

    def __init__(self, stored: Side, sent: Side, likeness: Callable[[int, int], Likeness], *, tolerant: bool) -> None:
        self._has_reply = False  # The client has sent one of the stored replies, so it does not drop them all.
        self._stored, self._sent, self._likeness, self._tolerant = stored, sent, likeness, tolerant
        self._stored_end, self._sent_end = len(stored.kinds), len(sent.kinds)
        self._plan = SyncPlan(self._stored_end)
        self._has_diverged = False  # From then on, what stays must be appended again.
        self._places: dict[bytes, list[int]] = defaultdict(list)
        for place, fingerprint in enumerate(stored.fingerprints):
            self._places[fingerprint].append(place)

    def plan(self) -> SyncPlan:
        opening = self._shared_instructions()
        if (start := self._start(opening)) is None:
            self._plan.is_related = False
            return self._ended(opening, opening)
        self._resolve_gap(range(opening, start[0]), range(opening, start[1]), opening, leading=True)
        i, j = start
        while True:
            while i < self._stored_end and j < self._sent_end and self._is_same(i, j):
                if self._belongs_later(i, j):
                    break
                self._match(i, j)
                i, j = i + 1, j + 1
            if (anchor := self._next_anchor(i, j)) is None:
                return self._ended(i, j)
            self._resolve_gap(range(i, anchor[0]), range(j, anchor[1]), opening, leading=False)
            i, j = anchor

    def _shared_instructions(self) -> int:
        """How many instructions open both histories. A client keeps these however much it drops."""
        most = min(self._stored_end, self._sent_end)
        shared = (self._sent.kinds[n] in INSTRUCTION_ROLES and self._is_equal(n, n) for n in range(most))
        return next((n for n, is_shared in enumerate(shared) if not is_shared), most)

    def _start(self, opening: int) -> tuple[int, int] | None:
        """The first pair of messages that are the same, on the likeliest of a few ways to pair the histories."""
        stored, sent = self._stored, self._sent
        shifts = [0]
        replies = [[n for n, kind in enumerate(side.kinds) if kind in ("assistant", STEP)] for side in (stored, sent)]
        if all(replies):
            shifts.insert(0, replies[0][-1] - replies[1][-1])
        known = next((j for j in range(opening, self._sent_end) if sent.fingerprints[j] in self._places), None)
        if known is not None and opening < self._stored_end:
            place, _ = _longest_run(stored.fingerprints[opening:], sent.fingerprints[known:])
            shifts.insert(0, opening + place - known)
        found = [self._evidence(shift, opening) for shift in dict.fromkeys(shifts)]
        # One equal message, such as "ok", proves nothing, unless the client's history starts with it.
        plausible = [(score, start) for score, start in found if start and (score > _ONE_PAIR or start[1] == opening)]

        def likelihood(way: tuple[int, tuple[int, int]]) -> tuple[int, bool, int]:
            score, (i, j) = way
            return -j, self._is_followed(i, j), score

        return max(plausible, key=likelihood)[1] if plausible else None

    def _evidence(self, shift: int, opening: int) -> tuple[int, tuple[int, int] | None]:
        """How alike the histories are if sent message `j` is stored message `j + shift`, and their first same pair."""
        score, start, tried = 0, None, 0
        for j in range(max(opening, opening - shift), min(self._sent_end, self._stored_end - shift)):
            if self._is_same(j + shift, j):
                score, start = score + _ONE_PAIR, start or (j + shift, j)
            elif (tried := tried + 1) > _PAIRS_TRIED:
                break
            else:
                score += self._is_alike(j + shift, j)
        return (score, start) if start else (0, None)

    def _next_anchor(self, i: int, j: int) -> tuple[int, int] | None:
        """The next sent message that is stored further on. The newest may be an edit that repeats a later text."""
        for later in range(j, self._sent_end - 1):
            if (place := self._place_of(later, i, i + later - j)) is not None:
                return place, later
        return None

    def _place_of(self, j: int, least: int, in_step: int) -> int | None:
        """Where a sent message is stored. Of a text that repeats, such as "go on", it is where the next one follows."""
        places = self._places.get(self._sent.fingerprints[j], [])
        first = bisect_left(places, least)
        is_in_step = in_step < self._stored_end and self._is_equal(in_step, j)
        candidates = ([in_step] if is_in_step else []) + places[first : first + _PLACES_TRIED]
        return next((i for i in candidates if self._is_followed(i, j)), candidates[0] if candidates else None)

    def _is_followed(self, i: int, j: int) -> bool:
        return i + 1 < self._stored_end and j + 1 < self._sent_end and self._is_equal(i + 1, j + 1)

    def _belongs_later(self, i: int, j: int) -> bool:
        is_question = self._sent.kinds[j] == "user" and self._is_equal(i, j)
        return is_question and not self._is_followed(i, j) and self._place_of(j, i, i) != i

    def _resolve_gap(self, old: range, new: range, opening: int, *, leading: bool) -> None:
        """Decide about stored and sent messages that stand in the same place and are not equal."""
        paired = 0
        while paired < min(len(old), len(new)) and self._is_counterpart(old[-1 - paired], new[-1 - paired], old, new):
            paired += 1
        gone, unseen = old[: len(old) - paired], new[: len(new) - paired]
        is_oldest = leading or (0 < gone.start == new.start == self._stored.preset <= MOST_PRESET and self._tolerant)
        has_same_roles = [self._stored.kinds[i] for i in gone] == [self._sent.kinds[j] for j in unseen]
        is_replaced = has_same_roles or (self._has_reply and len(gone) == len(unseen))
        is_dropped = not is_replaced and (is_oldest or not self._is_deleted(gone, unseen, opening))
        is_stripped = not unseen and all(self._stored.kinds[i] == STEP for i in gone)
        for i in gone:
            if is_dropped or is_stripped:
                self._stay(i)
            elif not self._has_diverged:
                self._plan.deleted.append(i)
        if self._tolerant and is_dropped and not is_stripped and (unseen or not is_oldest):
            self._plan.left_out += gone
        is_text = all(self._sent.kinds[j] != STEP for j in unseen)
        if self._tolerant and is_text and len(unseen) <= _MOST_INJECTED:
            self._plan.injected += unseen
        elif unseen and not (is_dropped and len(gone) > len(unseen)):  # Otherwise they are the client's own summary.
            self._diverge(gone.stop)
            self._plan.added += [Added(None, j) for j in unseen]
        for i, j in zip(old[len(gone) :], new[len(unseen) :], strict=True):
            if self._is_same(i, j):
                self._match(i, j)
            else:
                self._diverge(i)
                self._plan.added.append(Added(i, j))

    def _is_counterpart(self, i: int, j: int, old: range, new: range) -> bool:
        """Whether a sent message is a stored one, as it was or rewritten."""
        if self._is_same(i, j):
            return True
        if self._tolerant and list(self._sent.kinds[j : j + 2]) == ["user", "user"]:
            return False  # A user message with no reply was inserted by the client, and may change each time.
        as_many = i - old.start == j - new.start
        return self._stored.kinds[i] == self._sent.kinds[j] and (as_many or self._is_alike(i, j))

    def _is_deleted(self, gone: range, unseen: range, opening: int) -> bool:
        """Whether the user deleted these. A long run, or one right after the opening, was trimmed by the client."""
        follows_opening = self._tolerant and gone.start - opening <= self._stored.preset + _FIRST_EXCHANGE
        is_summarized = len(gone) > len(unseen) > 0 and len(gone) > _FIRST_EXCHANGE
        return self._has_reply and len(gone) <= _MOST_DELETED and not (follows_opening or is_summarized)

    def _ended(self, i: int, j: int) -> SyncPlan:
        self._diverge(i)
        self._plan.added += [Added(None, n) for n in range(j, self._sent_end)]
        return self._plan

    def _match(self, i: int, j: int) -> None:
        self._stay(i)
        self._has_reply |= self._stored.kinds[i] in ("assistant", STEP)
        if not self._is_equal(i, j):
            (self._plan.blanked if self._stored.kinds[i] == STEP else self._plan.decorated).append((i, j))

    def _stay(self, i: int) -> None:
        if self._has_diverged:
            self._plan.added.append(Added(i, None))

    def _diverge(self, i: int) -> None:
        if not self._has_diverged:
            self._has_diverged, self._plan.keep = True, i

    def _is_equal(self, i: int, j: int) -> bool:
        return self._stored.fingerprints[i] == self._sent.fingerprints[j]

    def _is_same(self, i: int, j: int) -> bool:
        """The model must see the newest message as it is now, so only earlier ones may differ by decoration."""
        if self._is_equal(i, j):
            return True
        may_differ = self._tolerant and j < self._sent_end - 1 and self._stored.kinds[i] == self._sent.kinds[j]
        return may_differ and self._likeness(i, j) == Likeness.DECORATED

    def _is_alike(self, i: int, j: int) -> bool:
        return self._stored.kinds[i] == self._sent.kinds[j] and self._likeness(i, j) >= Likeness.EDITED


def overlap(stored: Sequence[Hashable], sent: Sequence[Hashable]) -> int:
    """The length of the longest end of `stored` with which `sent` begins."""
    end = stored[-len(sent) :] if sent else []
    return next((length for place, length in enumerate(_runs(end, sent)) if place + length == len(end)), 0)


def _longest_run(stored: Sequence[Hashable], sent: Sequence[Hashable]) -> tuple[int, int]:
    """The place and length in `stored` of the longest opening of `sent`.

    Of equals, one that ends the log is best, then one that starts it, then the latest.
    """
    runs = enumerate(_runs(stored, sent))
    return max(runs, key=lambda run: (run[1], sum(run) == len(stored), run[0] == 0, run[0]))


def _runs(stored: Sequence[Hashable], sent: Sequence[Hashable]) -> list[int]:
    """For each place in `stored`, how much of the opening of `sent` stands there, by the Z algorithm."""
    joined = [*sent, object(), *stored]
    lengths = [0] * len(joined)
    left = right = 0
    for n in range(1, len(joined)):
        length = min(right - n, lengths[n - left]) if n < right else 0
        while n + length < len(joined) and joined[length] == joined[n + length]:
            length += 1
        lengths[n] = length
        if n + length > right:
            left, right = n, n + length
    return lengths[len(sent) + 1 :]
