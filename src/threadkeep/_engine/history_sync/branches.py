"""A session's live entries as a tree of branches, and what a history that a client sent does to it."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from threadkeep._base.identity import fingerprint
from threadkeep._base.messages import text_of
from threadkeep._base.types import Row
from threadkeep._engine.history_sync.align import STEP, Added, Aligner, Side, SyncPlan, kind_of
from threadkeep._engine.history_sync.compare import Likeness, likeness
from threadkeep._engine.session_log import LogReader

Fingerprints = list[bytes]
_Likenesses = dict[bytes, Likeness]  # By two fingerprints. Within `Tree`, `bytes` is a property.
_REPLIES = ("assistant", STEP)
_LONGEST_NEW_QUESTION = 400  # In characters. A longer text in place of many turns may be their summary.


@dataclass
class Line:
    """Live entries in order: all of a session's, or one branch's."""

    ids: list[int] = field(default_factory=list)
    fingerprints: Fingerprints = field(default_factory=list)
    kinds: list[str] = field(default_factory=list)
    times: list[int] = field(default_factory=list)

    @property
    def preset(self) -> int:
        """How many messages the first request had before its question. Those of one request have the same time."""
        return next((n for n, at in enumerate(self.times) if at != self.times[0]), len(self.times)) - 1

    def at(self, places: Sequence[int]) -> "Line":
        columns: tuple[list[Any], ...] = (self.ids, self.fingerprints, self.kinds, self.times)
        return Line(*([column[n] for n in places] for column in columns))


class Tree:
    """Most sessions are one line. A fresh start, or requests that overlap, give it branches."""

    def __init__(self) -> None:
        self._clear((0, 0))

    def _clear(self, version: tuple[int, int]) -> None:
        self.version, self.all = version, Line()
        self._parents: dict[int, int] = {}  # By place, for each entry that starts a branch. -1 is none.
        self._likeness: _Likenesses = {}

    @property
    def bytes(self) -> int:
        return 500 + 190 * len(self.all.ids) + 120 * len(self._likeness)

    def catch_up(self, reader: LogReader) -> None:
        state = reader.state
        if self.version != (state.epoch, state.session_pk):
            self._clear((state.epoch, state.session_pk))
        line = self.all
        if len(line.ids) == state.messages:
            return
        for row in reader.rows(after=line.ids[-1] if line.ids else 0):
            if row.message:
                if row.follows is not None:
                    self._parents[len(line.ids)] = bisect_right(line.ids, row.follows) - 1
                line.ids.append(row.id)
                line.fingerprints.append(fingerprint(row.message))
                line.kinds.append(kind_of(row.message))
                line.times.append(row.at)

    def line_for(self, sent: Fingerprints) -> Line:
        """The branch that has the history's latest reply and most of its messages. Of equals, the shortest end wins."""
        if not self._parents:
            return self.all
        places = {mark: place for place, mark in enumerate(sent)}
        scores: list[tuple[int, int, int]] = []
        for n, (mark, kind) in enumerate(zip(self.all.fingerprints, self.all.kinds, strict=True)):
            reply, shared, since = scores[parent] if (parent := self._parent(n)) >= 0 else (-1, 0, 0)
            if mark in places:
                scores.append((max(reply, places[mark]) if kind in _REPLIES else reply, shared + 1, 0))
            else:
                scores.append((reply, shared, since - 1))
        ends = set(range(len(scores))).difference(map(self._parent, range(len(scores))))
        return self.line_to(max(ends, key=lambda n: (scores[n], n)))

    def line_to(self, place: int) -> Line:
        places = []
        while place >= 0:
            places.append(place)
            place = self._parent(place)
        return self.all.at(places[::-1])

    def aligned(
        self, reader: LogReader, line: Line, history: Sequence[Row], sent: Fingerprints, *, tolerant: bool
    ) -> SyncPlan:
        if not sent or sent[: len(line.ids)] == line.fingerprints:
            return SyncPlan.appending(len(line.ids), range(len(line.ids), len(sent)))
        if len(self._likeness) > 2 * len(self.all.ids) + 100:
            self._likeness.clear()

        def compared(i: int, j: int) -> Likeness:
            if (pair := line.fingerprints[i] + sent[j]) not in self._likeness:
                if not (rows := reader.by_id([line.ids[i]])):  # It has just been erased.
                    return Likeness.DIFFERENT
                self._likeness[pair] = likeness(rows[line.ids[i]].message, history[j].message)
            return self._likeness[pair]

        ours = Side(line.fingerprints, line.kinds, line.preset)
        theirs = Side(sent, [kind_of(row.message) for row in history])
        plan = Aligner(ours, theirs, compared, tolerant=tolerant).plan()
        if plan.keep == len(line.ids) or any(added.stored is not None for added in plan.added):
            return plan
        first_new = plan.added[0].sent if plan.added else len(sent)
        assert first_new is not None
        is_alike = first_new < len(sent) and compared(plan.keep, first_new) >= Likeness.EDITED
        if plan.is_related and self._replaces_the_end(line, plan.keep, history, first_new, is_alike, tolerant):
            return plan
        if not plan.added:  # An old question, asked again by itself.
            return fresh_start(len(sent))
        return replace(plan, branches=True)

    def _replaces_the_end(
        self, line: Line, keep: int, history: Sequence[Row], first_new: int, is_alike: bool, tolerant: bool
    ) -> bool:
        """Whether a history that leaves a line after `keep` messages clearly edits or regenerates the rest."""
        kinds = [kind_of(row.message) for row in history]
        rest, new = line.kinds[keep:], kinds[first_new:]
        opening = line.preset + 1 if tolerant else 0  # A chat client may open any chat with these.
        later_turns = rest.count("user")
        shares_a_reply = any(kind in _REPLIES for kind in kinds[:first_new]) and keep > opening
        if not new:
            return shares_a_reply or not later_turns
        if new[0] != "user" or rest[0] != "user":  # Another version of a reply, or a reply that is gone.
            return not later_turns and (shares_a_reply or new[0] != "user")
        if not shares_a_reply or "assistant" not in rest or self._has_siblings(line.ids[keep]):
            return False  # It is a new chat after the same opening, or the two requests overlap.
        may_be_summary = new[:2] == ["user", "user"] or len(text_of(history[first_new].message)) > _LONGEST_NEW_QUESTION
        is_after_opening = tolerant and keep <= opening + 1
        return later_turns == 1 or not (may_be_summary or (is_after_opening and not is_alike))

    def _has_siblings(self, entry: int) -> bool:
        place = bisect_right(self.all.ids, entry) - 1
        return place in self._parents or self._parent(place) in self._parents.values()

    def _parent(self, place: int) -> int:
        return self._parents.get(place, place - 1)


def fresh_start(messages: int) -> SyncPlan:
    return SyncPlan(0, [Added(None, n) for n in range(messages)], branches=True, is_related=False)
