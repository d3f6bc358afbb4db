"""Erasing from a session, a user or the whole store: on a call of `Memory.forget`, or after a retention period."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from operator import attrgetter
from weakref import ref

from threadkeep._base.filters import Where, is_selected, matches
from threadkeep._base.identity import fingerprint
from threadkeep._base.types import END, Address, OwnerState, Row, now_micros, to_micros
from threadkeep._engine.background import Worker
from threadkeep._engine.core import Core
from threadkeep._engine.derived.protocol import DerivedData
from threadkeep._engine.facts.forget import forget_fact
from threadkeep._engine.hide import make_unsearchable, replies_to
from threadkeep._stores.sql import terms
from threadkeep._stores.sql.erasure import Eraser
from threadkeep._stores.sql.reader import Reader
from threadkeep._stores.sql.writer import Writer

_PAGE = 200
_RETENTION_CHECK_SECONDS = 3600


@dataclass(frozen=True, kw_only=True)
class Erasure:
    """What narrows an erasure within its scope, as `Memory.forget` describes it."""

    entry: int | None = None
    fact: int | None = None
    before: int | None = None
    space: str | None = None
    speaker: str | None = None
    where: Where = ()
    keep_facts: bool = False

    @property
    def picks_entries(self) -> bool:
        return self.entry is not None or self.speaker is not None or bool(self.where)

    def picks(self, row: Row) -> bool:
        is_old_enough = self.before is None or row.at < self.before
        has_the_name = row.message.get("name") == self.speaker and row.message.get("role") != "tool"
        return is_old_enough and (self.speaker is None or has_the_name) and matches(self.where, row.metadata)


EVERYTHING = Erasure()


def forget(core: Core, scope: Address | None, what: Erasure = EVERYTHING, *, defer: bool = False) -> int:
    """Erase within a session, within a user, or with no `scope` within the whole store."""
    with core.telemetry.operation("delete_memory") as operation:
        erased = _forget(core, scope, what, defer)
        operation.counted(erased)
    return erased


def _forget(core: Core, scope: Address | None, what: Erasure, defer: bool) -> int:
    if scope is not None and what.fact is not None:
        return forget_fact(core, scope, what.fact, only_in=what.space, defer=defer)
    erased = 0
    try:
        for address in core.store.owners() if scope is None else [scope]:
            with core.store.reading(address) as reader:
                seen = reader.state
            # The slow scan is made without the lock. Under it, only what has changed since is scanned.
            picked = list(_picked(partial(_page_unlocked, core, seen), what, 0))
            with core.erasing(address) as (writer, eraser):
                scanned = seen.newest if seen.epoch == writer.state.epoch else 0
                picked += _picked(partial(_page, writer), what, scanned)
                erased += _erase(core, writer, eraser, what, picked)
    finally:
        core.drop_caches(scope)
    # Even if nothing was found: the call may repeat one that was cut short, or follow a `clear`.
    core.scrub(defer=defer)
    return erased


def _erase(core: Core, writer: Writer, eraser: Eraser, what: Erasure, picked: list[int]) -> int:
    user, session = writer.state.address
    if not writer.state.owner_pk:
        # An edit by hand can leave a file that holds no message, yet has a name or a summary in it.
        writer.erased = what == EVERYTHING and (user is None or not session)
        return 0
    if what.picks_entries:
        return _erase_entries(core, writer, eraser, picked if what.entry is None else [what.entry], what.space)
    if session and not is_selected(writer.state.space, only=what.space):
        return 0
    if session:
        return eraser.session() if what.before is None else eraser.older_than(what.before)
    if what == EVERYTHING:
        return eraser.owner()
    before = END if what.before is None else what.before
    facts = [] if what.keep_facts else writer.facts(superseded=True)
    old = [fact for fact in facts if is_selected(fact.space, only=what.space) and to_micros(fact.at) < before]
    # By age, a learned fact goes with the last of its sources, which may be newer than it is.
    erased = eraser.facts([fact.id for fact in old if what.before is None or not fact.sources])
    return erased + eraser.all_older_than(before, what.space)


def _erase_entries(core: Core, writer: Writer, eraser: Eraser, ids: list[int], space: str | None) -> int:
    """Erase those of `ids` that are in the writer's session, if it has one, and in the space.

    Their copies go too. The replies to them stay in the log but leave recall, since a reply often repeats its question.
    """
    user, session = writer.state.address
    rows = [row for row in writer.texts_by_id(ids).values() if not session or row.session_pk == writer.state.session_pk]
    places = writer.session_places(list({row.session_pk for row in rows}))
    rows = [row for row in rows if is_selected(places[row.session_pk][1], only=space)]
    rows.sort(key=attrgetter("session_pk", "id"))
    going: dict[str, list[Row]] = {}
    for session_pk, of_session in groupby(rows, attrgetter("session_pk")):
        writer.move_to(Address(user, name := places[session_pk][0]))
        going[name] = _with_copies(writer, list(of_session))
    gone = {row.id for some in going.values() for row in some}
    questions = [row for some in going.values() for row in some if _is_live_question(row)]
    replies = [row for row in replies_to(writer, questions, mute=False) if row.searchable and row.id not in gone]
    make_unsearchable(core, writer, replies)
    eraser.prepare(sorted(gone))
    for name, some in going.items():
        writer.move_to(Address(user, name))
        eraser.entries([row.id for row in some])
    terms.recount(writer)
    return len(rows)


def _with_copies(reader: Reader, rows: list[Row]) -> list[Row]:
    """`rows`, plus the copies and earlier versions that a client's edits left. A copy has its original's time."""
    ids, alike = {row.id for row in rows}, [row for row in reader.with_times([row.at for row in rows]) if row.message]
    erased = [row for row in alike if row.id in ids]
    latest = {row.copy_of or row.id: row.id for row in sorted(erased, key=attrgetter("id"))}  # By the first version.
    texts = {(row.at, fingerprint(row.message)) for row in erased}
    copies = [
        row
        for row in alike
        if row.id < latest.get(row.copy_of or row.id, 0)
        or ((row.copy_of or row.superseded) and (row.at, fingerprint(row.message)) in texts)
    ]
    return rows + [row for row in copies if row.id not in ids]


def _is_live_question(row: Row) -> bool:
    return row.message.get("role") == "user" and not row.superseded


def _picked(page: Callable[[int], list[Row]], what: Erasure, after: int) -> Iterator[int]:
    """The ids past `after` that the erasure's speaker or metadata match. `page` reads the next rows past an id."""
    if not what.picks_entries or what.entry is not None:
        return
    while rows := page(after):
        yield from (row.id for row in rows if what.picks(row))
        after = rows[-1].id


def _page(reader: Reader, after: int) -> list[Row]:
    return reader.owned_texts(after=after, limit=_PAGE)


def _page_unlocked(core: Core, state: OwnerState, after: int) -> list[Row]:
    with core.store.reading_on(state) as reader:
        return _page(reader, after)


class Retention(DerivedData):
    """Erases what is too old, hourly and at each `flush`. It locks only the owners who have any."""

    name = "retention"

    def __init__(self, core: Core, micros: int, *, keep_facts: bool) -> None:
        self._core: Callable[[], Core | None] = ref(core)  # So that no cycle keeps a dropped memory's files open.
        self._micros, self._keep_facts = micros, keep_facts
        self._worker, self._clock = Worker("retention"), Worker("retention clock", in_backlog=False)
        self._clock.submit("tick", self._tick)

    def flush(self) -> list[Exception]:
        self._tick()
        return self._worker.drain()

    def close(self) -> None:
        self._clock.close()
        self._worker.close()

    def _tick(self) -> float | None:
        self._worker.submit("erase", self._erase_old)
        return _RETENTION_CHECK_SECONDS if self._core() else None

    def _erase_old(self) -> None:
        if (core := self._core()) is None:
            return
        before = now_micros() - self._micros
        for owner in core.store.owners():
            with core.store.reading(owner) as reader:
                has_old = reader.has_older(before, facts=not self._keep_facts)
            if has_old:
                forget(core, owner, Erasure(before=before, keep_facts=self._keep_facts), defer=True)
