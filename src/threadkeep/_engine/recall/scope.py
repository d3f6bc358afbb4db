"""Which of an owner's messages are in a request's space, and pass its filters. It is known before any is ranked."""

from array import array
from collections import defaultdict
from contextlib import suppress
from functools import partial

import numpy as np

from threadkeep._base.filters import Label, TimeFilter, Where, labels_of
from threadkeep._base.json import decode
from threadkeep._base.types import OwnerState
from threadkeep._recall.index.block import Array
from threadkeep._recall.index.corpus import NOBODY, Snapshot
from threadkeep._recall.request import RecallOptions
from threadkeep._stores.store import Store

_PAGE = 2048
_MICROS_PER_SECOND = 10**6


class _Spaces:
    """The keys of an owner's sessions in each space, as of the entry `newest`."""

    def __init__(self) -> None:
        self.sessions: dict[str, array[int]] = defaultdict(partial(array, "q"))
        self.last_session = self.newest = self.bytes = 0


class _Labels:
    """The ids of an owner's entries with each label, up to the entry `newest`."""

    def __init__(self) -> None:
        self.entries: dict[Label, array[int]] = defaultdict(partial(array, "q"))
        self.newest = self.bytes = 0

    def add(self, page: list[tuple[int, bytes | None]], newest: int) -> None:
        """Take in the next entries' stored metadata. A page that is not full reaches the entry `newest`."""
        alike = defaultdict(list)  # Many entries have the same metadata, which is then parsed once.
        for entry, stored in page:
            alike[stored].append(entry)
        for stored, ids in alike.items():
            with suppress(ValueError, AttributeError):  # A damaged entry has no labels.
                for label in labels_of(decode(stored) if stored else None):
                    self.bytes += 8 * len(ids) + (0 if label in self.entries else 400 + len(str(label)))
                    self.entries[label].extend(ids)
        last = page[-1][0] if page else 0
        self.newest = last if len(page) == _PAGE else max(last, newest)

    def passes(self, snapshot: Snapshot, where: Where) -> Array:
        passes = np.ones(snapshot.size + 1, bool)
        for wanted in where:
            ids = [np.array(self.entries[label], np.int64) for label in wanted if label in self.entries]
            passes &= np.isin(snapshot["id"], np.concatenate(ids)) if ids else False
        return passes


class Scopes:
    """Keeps what it has read of recent owners, so that a turn reads only what is new."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._spaces, self._labels = store.caches.new(_Spaces, megabytes=16), store.caches.new(_Labels, megabytes=64)

    def narrow(self, allowed: Array, state: OwnerState, snapshot: Snapshot, options: RecallOptions) -> None:
        """Take the documents that are out of scope out of `allowed`."""
        if state.has_spaces:
            allowed &= self.in_space(state, snapshot, options.space)
        if options.where:
            allowed &= self.labelled(state, snapshot, options.where)
        if options.period:
            allowed &= self._within(state, snapshot, options.period)

    def in_space(self, state: OwnerState, snapshot: Snapshot, space: str | None) -> Array:
        """For each document, whether a session in `space` may see it."""
        passes = ~np.isin(snapshot["session"], self._other_spaces(state, space))
        passes[NOBODY] = False
        return passes

    def labelled(self, state: OwnerState, snapshot: Snapshot, where: Where) -> Array:
        """For each document, whether its metadata passes."""
        while True:
            with self._labels.holding(state.address, state.epoch) as labels:
                if (after := labels.newest) >= state.newest:
                    return labels.passes(snapshot, where)
            with self._store.reading_on(state) as reader:
                page = reader.metadata_after(after, _PAGE)
            with self._labels.holding(state.address, state.epoch) as labels:
                if labels.newest == after:
                    labels.add(page, state.newest)

    def _other_spaces(self, state: OwnerState, space: str | None) -> Array:
        """The keys of the owner's sessions that are in a space other than this one."""
        with self._spaces.borrowing(state.address, None, state.epoch) as spaces:
            if spaces.newest < state.newest:
                with self._store.reading_on(state) as reader:
                    for session, name in reader.session_spaces(spaces.last_session):
                        spaces.sessions[name].append(session)
                        spaces.last_session, spaces.bytes = session, spaces.bytes + 200
                spaces.newest = state.newest
            others = (np.array(sessions, np.int64) for name, sessions in spaces.sessions.items() if name != space)
            return np.concatenate([np.zeros(0, np.int64), *others])

    def _within(self, state: OwnerState, snapshot: Snapshot, period: TimeFilter) -> Array:
        """The index has whole seconds, so the times of the messages in a limit's own second are read."""
        seconds, passes = snapshot["at"], np.ones(snapshot.size + 1, bool)
        if period.after is not None:
            passes &= seconds >= period.after // _MICROS_PER_SECOND
        if period.before is not None:
            passes &= seconds <= (period.before - 1) // _MICROS_PER_SECOND
        split = [limit // _MICROS_PER_SECOND for limit in period if limit is not None and limit % _MICROS_PER_SECOND]
        if len(unsure := (passes & np.isin(seconds, split)).nonzero()[0]):
            with self._store.reading_on(state) as reader:
                times = reader.times(ids := snapshot["id"][unsure].tolist())
            passes[unsure] = [entry in times and period.covers(times[entry]) for entry in ids]
        return passes
