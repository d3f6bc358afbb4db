"""The part of a store that an export takes, read a page at a time."""

from array import array
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import tzinfo
from typing import Self

from threadkeep._base import checks
from threadkeep._base.facts import Remembered
from threadkeep._base.filters import is_selected
from threadkeep._base.types import Address, Row, Summary, to_micros
from threadkeep._facts.wording import bears_out
from threadkeep._records import SessionInfo
from threadkeep._stores import replay
from threadkeep._stores.changes import Appended, Change, Described, Extracted, Paused
from threadkeep._stores.notes import IdMap
from threadkeep._stores.provenance import source_ids, traced
from threadkeep._stores.sql.database import Connection
from threadkeep._stores.sql.reader import Reader
from threadkeep._stores.sql.rows import read_state
from threadkeep._transfer.reports import Meter, Tally
from threadkeep.errors import StoreError

_PAGE = 200


@dataclass(frozen=True)
class Filter:
    """What to export: one session or space or all, and a range of times in microseconds. None means no limit."""

    session: str | None
    after: int | None
    before: int | None
    space: str | None = None

    @classmethod
    def checked(cls, session: object, after: object, before: object, zone: tzinfo | None, space: object = None) -> Self:
        return cls(
            checks.optional_identifier(session, "session"),
            None if after is None else to_micros(checks.moment(after, "after", zone)),
            None if before is None else to_micros(checks.moment(before, "before", zone)),
            checks.optional_identifier(space, "space"),
        )

    @property
    def dated(self) -> bool:
        return self.after is not None or self.before is not None

    def covers(self, at: int) -> bool:
        return (self.after is None or at >= self.after) and (self.before is None or at < self.before)


class Selection(Reader):
    """Reads an owner's data from a snapshot."""

    def __init__(self, db: Connection, owner: Address, wanted: Filter, tally: Tally, meter: Meter) -> None:
        super().__init__(db, read_state(db, Address(owner.user, wanted.session or owner.session)))
        self._wanted, self._tally, self._meter = wanted, tally, meter
        self._place = f"session {owner.session!r}" if owner.user is None else f"user {owner.user!r}"

    def stored_facts(self, *, superseded: bool = False) -> list[Remembered]:
        facts = super().stored_facts(superseded=superseded)
        return [stored for stored in facts if is_selected(stored.fact.space, only=self._wanted.space)]

    def owned(self, *, after: int, limit: int) -> list[Row]:
        if self._wanted.session:
            return self.rows(after=after, limit=limit, superseded=True)
        return super().owned(after=after, limit=limit)

    def changes(self) -> Iterator[tuple[str, Change]]:
        """What `replay.dump` gives, filtered, and with ids that count from one."""
        wanted, tally, user = self._wanted, self._tally, self.state.address.user
        held_back: dict[str, Change] = {}
        facts: list[Remembered] = []
        renumbered = _Renumbering()
        elsewhere: set[str] = set()
        for name, change in replay.dump(self):
            if isinstance(change, Described) and not is_selected(change.space, only=wanted.space):
                elsewhere.add(name)
            is_learned = isinstance(change, Remembered) and change.learned
            if name in elsewhere or (wanted.session and name != wanted.session and not is_learned):
                continue
            match change:
                case Described() if wanted.dated:
                    held_back[name] = change
                    continue
                case Appended([row]):
                    self._meter.advance(not row.superseded)
                    if not self._covers(row):
                        continue
                    if name in held_back:
                        yield name, held_back.pop(name)
                    change = Appended([renumbered.entry(name, row)])
                    tally.messages += 1
                case Paused():
                    yield name, change
                    continue
                case Remembered():
                    facts.append(change)
                    continue
                case Extracted(through):
                    if not (through := renumbered.through(name, through)):
                        continue
                    change = Extracted(through)
                case _ if wanted.dated:
                    tally.skip(self._place, "Summaries and saved state, which may tell of other dates.")
                    continue
                case Summary(through, text):
                    if not (through := renumbered.through(name, through)):
                        continue
                    change = Summary(through, text)
            tally.sessions[user, name] = None
            yield name, change
        yield from (("", fact) for fact in self._exported_facts(facts, renumbered))

    def _exported_facts(self, facts: Sequence[Remembered], renumbered: "_Renumbering") -> Iterator[Remembered]:
        """The facts under their new ids, with only the sources that are in the export."""
        entries = renumbered.entries(source_ids(facts))
        rows = {entry: replace(row, id=entries[entry]) for entry, row in self.by_id(list(entries)).items()}
        if self._wanted.session:
            facts = [stored for stored in facts if not rows.keys().isdisjoint(stored.fact.sources)]
        # A fact is out of date even if the change was made outside the dates, or in another session.
        kept = traced(facts, rows, bears_out, reinstate=not (self._wanted.dated or self._wanted.session))
        self._tally.skip(self._place, "Learned facts whose messages are not in the export.", len(facts) - len(kept))
        ids: dict[int, int] = {}
        for fact, learned in kept:
            if not self._wanted.covers(to_micros(fact.at)):
                self._tally.skip(self._place, "Facts outside the dates.")
                continue
            learned = learned and learned._replace(replaces=tuple(ids[old] for old in learned.replaces if old in ids))
            ids[fact.id] = renumbered.next()
            self._tally.facts += 1
            yield Remembered(replace(fact, id=ids[fact.id]), learned)

    def conversations(self) -> Iterator[tuple[SessionInfo, Iterator[Row]]]:
        """Each session, oldest first, with its live rows."""
        user, only = self.state.address
        infos = [self.info()] if only else self.sessions()
        for each in sorted(filter(None, infos), key=lambda each: (each.created_at, each.id)):
            if is_selected(each.space, only=self._wanted.space):
                yield each, self._live(Reader(self.db, read_state(self.db, Address(user, each.id))))

    def _live(self, session: Reader) -> Iterator[Row]:
        after = 0
        while rows := session.rows(after=after, limit=_PAGE):
            self._meter.advance(len(rows))
            if damaged := [row.id for row in rows if not row.message]:
                raise StoreError(f"Entry {damaged[0]} is damaged, so it cannot be exported. Run `threadkeep check`.")
            yield from filter(self._covers, rows)
            after = rows[-1].id

    def _covers(self, row: Row) -> bool:
        covered = self._wanted.covers(row.at)
        self._tally.skip(self._place, "Messages outside the dates.", not covered)
        return covered


class _Renumbering:
    """Gives exported entries and facts ids that count from one, and maps references to entries."""

    def __init__(self) -> None:
        self._last = 0
        self._new_ids = IdMap()
        self._ids: dict[str, tuple[array[int], array[int]]] = {}

    def next(self) -> int:
        self._last += 1
        return self._last

    def entry(self, session: str, row: Row) -> Row:
        old, new = self._ids.setdefault(session, (array("q"), array("q")))
        old.append(row.id)
        new.append(self.next())
        return self._new_ids.copied(row, new[-1])

    def entries(self, wanted: set[int]) -> dict[int, int]:
        """The new ids of those of `wanted` that are in the export."""
        return {was: now for old, new in self._ids.values() for was, now in zip(old, new, strict=True) if was in wanted}

    def through(self, session: str, entry: int) -> int:
        """Where a summary ends under the new ids, or zero if it has read entries that are not in the export."""
        if session not in self._ids:
            return 0
        old, new = self._ids[session]
        return new[read - 1] if (read := bisect_right(old, entry)) else 0
