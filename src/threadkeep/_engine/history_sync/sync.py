"""Keeping a session in step with a client that sends its history again with every request."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple
from weakref import WeakKeyDictionary

from threadkeep._base.cache import Caches
from threadkeep._base.concurrency import ProcessLock
from threadkeep._base.identity import fingerprint
from threadkeep._base.messages import INSTRUCTION_ROLES, text_of
from threadkeep._base.types import Anchor, Row, now_micros
from threadkeep._engine.core import Core
from threadkeep._engine.history_sync.align import Added, SyncPlan, overlap
from threadkeep._engine.history_sync.branches import Fingerprints, Line, Tree, fresh_start
from threadkeep._engine.history_sync.compare import Likeness, addition, likeness
from threadkeep._engine.history_sync.find_session import KnownChats
from threadkeep._engine.history_sync.side_requests import has_reply
from threadkeep._engine.session_log import LogReader, LogWriter, SessionLog, count_tokens

_Planner = Callable[[Tree, LogReader], tuple[Line, SyncPlan]]


class Followed(NamedTuple):
    """Where a request's prompt ends, and the texts that the client has put among earlier messages for it alone."""

    anchor: Anchor
    injected: list[str]


class _Applied(NamedTuple):
    """A plan for a line that has been carried out in the `writer`'s transaction, and the rows that it added."""

    writer: LogWriter
    line: Line
    plan: SyncPlan
    added: list[Row]

    @property
    def last_id(self) -> int:
        return self.added[-1].id if self.added else self.line.ids[self.plan.keep - 1] if self.plan.keep else 0


class HistorySync:
    """Syncs the sessions of one `Memory`. It caches their fingerprints, so a turn reads only what is new.

    A history is valid rows, of which copies are stored.
    """

    def __init__(self, caches: Caches) -> None:
        self._trees, self.chats = caches.new(Tree, megabytes=16), caches.new(KnownChats, megabytes=16)

    @contextmanager
    def syncing(
        self,
        log: SessionLog,
        history: Sequence[Row],
        *,
        fingerprints: Fingerprints | None = None,
        partial: bool = False,
        late: bool = False,
        may_be_unrelated: bool = False,
    ) -> Iterator[LogWriter]:
        """A transaction in which the session has followed a framework's state. A turn's `log` is bound to its end.

        A system message is a message like any other, so leave out one that changes with each request.

        Args:
            fingerprints: The history's, if the caller has them.
            partial: The client may be sending new messages alone, so only a history that repeats a reply can rewind.
            late: The log may be ahead of `history`, so one that brings nothing new rewinds nothing.
            may_be_unrelated: A history that has nothing in common with the log goes on from it, and starts no branch.
        """
        history = list(log.as_stored(history))
        sent = list(fingerprints) if fingerprints and not log.redacts else [fingerprint(row.message) for row in history]

        def planned(tree: Tree, reader: LogReader) -> tuple[Line, SyncPlan]:
            line = tree.line_for(sent)
            if partial and (shared := _overlap_with_end(line, history, sent)):
                return line, SyncPlan.appending(len(line.ids), range(shared, len(sent)))
            if late and sent == line.fingerprints[: len(sent)]:
                return line, SyncPlan(len(line.ids))
            plan = tree.aligned(reader, line, history, sent, tolerant=False)
            first_new = next((added.sent for added in plan.added if added.sent is not None), len(sent))
            is_all_new = plan.keep < len(line.ids) and not has_reply([row.message for row in history[:first_new]])
            if (partial and is_all_new) or (may_be_unrelated and not plan.is_related):
                line = tree.line_to(len(tree.all.ids) - 1)
                return line, SyncPlan.appending(
                    len(line.ids), range(_stored_instructions(line, history, sent), len(sent))
                )
            if late and not plan.added:
                return line, replace(plan, keep=len(line.ids))
            if _replaces_foreign_end(reader, line, plan, history):
                plan = replace(plan, branches=True)
            return line, replace(plan, deleted=[]) if partial else plan

        last_turn = next((n for n, row in enumerate(reversed(history), 1) if row.message["role"] == "user"), len(sent))
        planner = planned if late else _skipping_erased(planned, history, sent, spared=last_turn)
        with self._applied(log, history, planner) as done:
            if not late:
                done.writer.mark_resent()
            log.bind(Anchor(done.last_id) if done.last_id else None)
            yield done.writer

    def follow(self, log: SessionLog, history: Sequence[Row]) -> Followed:
        """Store what is new in a chat client's history. A first row whose `follows` is 0 must open its branch."""
        history, sent = list(history), [fingerprint(row.message) for row in history]

        def planned(tree: Tree, reader: LogReader) -> tuple[Line, SyncPlan]:
            line = tree.line_for(sent)
            if history[0].follows == 0 and line.fingerprints[:1] != sent[:1]:
                return line, fresh_start(len(sent))
            return line, tree.aligned(reader, line, history, sent, tolerant=True)

        with self._applied(log, history, _skipping_erased(planned, history, sent, spared=1)) as done:
            writer, line, plan, _ = done
            writer.mark_resent()
            injected = [text_of(history[j].message) for j in plan.injected]
            stored = writer.by_id([line.ids[i] for i, _ in plan.decorated])
            injected += [addition(stored[line.ids[i]].message, history[j].message) for i, j in plan.decorated]
        gaps = tuple(_between(line, run) for run in _runs(i for i in plan.left_out if i < plan.keep))
        copies = {added.stored: row.id for added, row in zip(plan.added, done.added, strict=True)}
        shown = {copies.get(i, line.ids[i]): history[j] for i, j in plan.blanked}
        return Followed(Anchor(done.last_id, gaps, shown), list(filter(None, injected)))

    def amend(self, log: SessionLog, versions: Mapping[int, Row]) -> None:
        """Put new versions in the places of live entries, which are given by id."""
        history = list(versions.values())

        def planned(tree: Tree, reader: LogReader) -> tuple[Line, SyncPlan]:
            line, version_of = tree.line_to(len(tree.all.ids) - 1), {entry: n for n, entry in enumerate(versions)}
            keep = next((i for i, entry in enumerate(line.ids) if entry in versions), len(line.ids))
            return line, SyncPlan(keep, [Added(i, version_of.get(line.ids[i])) for i in range(keep, len(line.ids))])

        with self._applied(log, history, planned):
            pass

    @contextmanager
    def _applied(self, log: SessionLog, history: Sequence[Row], planner: _Planner) -> Iterator[_Applied]:
        with self._trees.borrowing(log.address, log.address.session) as tree:
            # Counting tokens and comparing texts are slow, so they are done before the lock is taken.
            with log.reading() as reader:
                tree.catch_up(reader)
                line, plan = planner(tree, reader)
            count_tokens([history[added.sent] for added in plan.added if added.sent is not None])
            seen = (tree.version, len(tree.all.ids))

            def current(writer: LogWriter) -> tuple[Line, SyncPlan]:
                nonlocal line, plan, seen
                tree.catch_up(writer)
                if seen != (now := (tree.version, len(tree.all.ids))):
                    (line, plan), seen = planner(tree, writer), now
                return line, plan

            # Editing costs more than writing, so it is used only when something is superseded.
            if not _superseded(line, plan):
                with log.writing() as writer:
                    if not _superseded(*current(writer)):
                        yield _Applied(writer, line, plan, _append(writer, tree, line, plan, history))
                        return
            with log.editing() as editor:
                places = {bisect_left(tree.all.ids, entry) for entry in _superseded(*current(editor))}
                for run in _runs(sorted(places)):
                    editor.rewind(*_between(tree.all, run))
                yield _Applied(editor, line, plan, _append(editor, tree, line, plan, history))


_syncs: WeakKeyDictionary[Core, HistorySync] = WeakKeyDictionary()
_syncs_lock = ProcessLock()


def sync_of(core: Core) -> HistorySync:
    """The one for a `Memory`, which its proxy and its adapters share."""
    with _syncs_lock:
        if core not in _syncs:
            _syncs[core] = HistorySync(core.store.caches)
        return _syncs[core]


def _instructions(history: Sequence[Row]) -> int:
    """How many instructions open the history."""
    return next((n for n, row in enumerate(history) if row.message["role"] not in INSTRUCTION_ROLES), len(history))


def _stored_instructions(line: Line, history: Sequence[Row], sent: Fingerprints) -> int:
    opening = _instructions(history)
    return next((n for n in range(opening) if sent[n] not in line.fingerprints), opening)


def _overlap_with_end(line: Line, history: Sequence[Row], sent: Fingerprints) -> int:
    """How many messages of a partial history are stored already, if it begins with the line's end."""
    if sent[: len(line.ids)] == line.fingerprints:
        return 0
    opening = _instructions(history)
    shared = overlap(line.fingerprints, sent[opening:])
    return shared and opening + shared


def _skipping_erased(planner: _Planner, history: list[Row], sent: Fingerprints, *, spared: int) -> _Planner:
    """Removes from `history` and `sent` the erased messages that the client still has, and plans without them.

    The last `spared` messages are the request itself, and always stay.
    """

    def planned(tree: Tree, reader: LogReader) -> tuple[Line, SyncPlan]:
        line, plan = planner(tree, reader)
        new = [*plan.injected, *(added.sent for added in plan.added if added.stored is None)]
        earlier = {place for place in new if place is not None and place < len(history) - spared}
        erased = reader.erased_among([row.message for row in history], earlier) if earlier else set()
        for place in sorted(erased, reverse=True):
            del history[place], sent[place]
        return planner(tree, reader) if erased else (line, plan)

    return planned


def _replaces_foreign_end(reader: LogReader, line: Line, plan: SyncPlan, history: Sequence[Row]) -> bool:
    """Whether the plan would supersede messages that came in another way, and that the framework has not seen."""
    if plan.keep == len(line.ids) or not plan.added or any(added.stored is not None for added in plan.added):
        return False
    old, new = reader.by_id([line.ids[plan.keep]]).get(line.ids[plan.keep]), history[plan.added[0].sent or 0]
    return old is not None and old.format != new.format and likeness(old.message, new.message) == Likeness.DIFFERENT


def _superseded(line: Line, plan: SyncPlan) -> list[int]:
    return [line.ids[i] for i in plan.deleted] + ([] if plan.branches else line.ids[plan.keep :])


def _runs(places: Iterable[int]) -> list[list[int]]:
    """Ascending places, in runs of consecutive ones."""
    return [[place for _, place in run] for _, run in groupby(enumerate(places), lambda pair: pair[1] - pair[0])]


def _between(line: Line, run: list[int]) -> tuple[int, int]:
    """The ids on either side of a run of places."""
    return line.ids[run[0]] - 1, line.ids[run[-1]] + 1


def _append(writer: LogWriter, tree: Tree, line: Line, plan: SyncPlan, history: Sequence[Row]) -> list[Row]:
    if not plan.added:
        return []
    sources = [None if place is None else line.ids[place] for place, _ in plan.added]
    repeated = _repeated(tree, plan, history)
    earlier = writer.by_id([*filter(None, sources), *repeated.values()])
    rows = []
    for source, (_, number) in zip(sources, plan.added, strict=True):
        new = earlier[source] if source and number is None else history[number or 0]
        if source or number in repeated:  # A copy keeps its time. A repeat from another branch is not searchable.
            old = earlier[source or repeated[number or 0]]
            new = replace(new, at=old.at, utc_offset=old.utc_offset, copy_of=old.copy_of or old.id)
            new.searchable, new.pinned = (old.searchable, old.pinned) if source else (False, False)
        elif new.id:  # It was read from the log, and its copy is a new entry.
            new = replace(new, at=now_micros())
        rows.append(replace(new, id=0, superseded=False, follows=None, memo={}))
    parent = line.ids[plan.keep - 1] if plan.keep else 0
    if (plan.branches or line is not tree.all) and (last := writer.last()) and last.id != parent:
        rows[0].follows = parent
    writer.append(rows)
    return rows


def _repeated(tree: Tree, plan: SyncPlan, history: Sequence[Row]) -> dict[int, int]:
    """The entries on other branches that a new branch's earlier messages repeat, by those messages' places."""
    if not plan.branches or len(plan.added) == 1:
        return {}
    stored = dict(zip(reversed(tree.all.fingerprints), reversed(tree.all.ids), strict=True))
    marks = {j: fingerprint(history[j].message) for _, j in plan.added[:-1] if j is not None}
    return {j: stored[mark] for j, mark in marks.items() if mark in stored}
