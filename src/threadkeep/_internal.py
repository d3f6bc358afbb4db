"""The one interface behind a `Memory` that the server, commands, agent, tools and adapters use."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime, tzinfo
from typing import Any, Protocol

from threadkeep._addresses import checked_address
from threadkeep._base import checks
from threadkeep._base.facts import LONGEST_FACT, Evidence
from threadkeep._base.filters import checked_period, checked_shared, checked_where
from threadkeep._base.types import Address
from threadkeep._base.zones import present, shown
from threadkeep._engine.core import Core
from threadkeep._engine.facts.remember import correct_message, remember, reword_fact
from threadkeep._engine.session_log import SessionLog
from threadkeep._open import temporary_core
from threadkeep._recall.request import RecallOptions
from threadkeep._records import Fact, Hit
from threadkeep._session import Session
from threadkeep.errors import InputError


class _Held:
    core: Core | None = None
    bytes = 2**20


class Internal:
    """What `Memory` does, with the options that are not public. `core` is for calls into the engine."""

    def __init__(self, core: Core) -> None:
        self.core, self._temporary = core, core.store.caches.new(_Held, megabytes=256)

    def log(self, address: Address, space: str | None = None) -> SessionLog:
        return SessionLog(self.core, address, space)

    def session(self, id: str, user: str | None, space: str | None, temporary: bool) -> Session:
        address = Address(checks.optional_identifier(user, "user"), checks.identifier(id, "The session id"))
        core = temporary_core(self.core) if temporary else self.core
        return Session(core, address, space=checks.optional_identifier(space, "space"))

    def handle(self, id: str, user: str | None, space: str | None, temporary: bool) -> Session:
        """`session`, for a caller that has no handle between calls. The latest few temporary ones are held for it."""
        session = self.session(id, user, space, False)
        if not temporary:
            return session
        with self._temporary.holding(session._address, (id, space)) as held:
            core = held.core
        core = core or temporary_core(self.core)  # Not under the cache's lock, since it opens a database.
        with self._temporary.holding(session._address, (id, space)) as held:
            held.core = held.core or core
            return Session(held.core, session._address, space=space)

    def search(
        self,
        query: str,
        *,
        user: str | None,
        session: str | None,
        limit: int = 5,
        now: datetime | None = None,
        timezone: tzinfo | None = None,
        space: str | None = None,
        after: datetime | None = None,
        before: datetime | None = None,
        where: Mapping[str, Any] | None = None,
        shared: Sequence[str] | None = None,
    ) -> list[Hit]:
        """`Memory.search`, with each hit's time in the zone to show it in. `timezone` overrides the memory's."""
        address, zone = checked_address(user, session, "A search"), timezone or self.core.timezone
        now = None if now is None else checks.moment_as_given(now, "now")
        with self.core.telemetry.operation("search_memory") as operation:
            with self.core.store.reading(address) as reader:
                state = reader.state.in_space(checks.optional_identifier(space, "space"))
                moment = present(now, None, zone or reader.assumed_zone())
            options = RecallOptions(
                text=checks.text(query, "query"),
                now=moment,
                session_pk=None if session is None else state.session_pk,
                max_hits=checks.number(limit, "limit"),
                space=state.space,
                where=checked_where(where),
                period=checked_period(after, before, zone),
                shared=checked_shared(shared, user),
            )
            hits = self.core.recaller.search(state, options)
            operation.counted(len(hits))
        return [replace(hit, at=shown(hit.at, moment.tzinfo)) for hit in hits]

    def zone(self, user: str | None, session: str | None = None) -> tzinfo:
        """The zone in which a user's dates are shown, or an anonymous session's."""
        with self.core.store.reading(Address(user, session or "")) as reader:
            return self.core.timezone or reader.assumed_zone()

    def remember(
        self,
        text: str,
        *,
        user: str,
        key: str | None,
        space: str | None = None,
        replaces: int | None = None,
        corrects: int | None = None,
        quote: str | None = None,
    ) -> Fact:
        """`Memory.remember`, which for an edit also erases the fact `replaces`, or dismisses `quote` in `corrects`."""
        address, key = Address(checks.identifier(user, "user")), checks.optional_identifier(key, "key")
        if not checks.text(text, "text").strip() or len(text) > LONGEST_FACT:
            raise InputError(f"The fact is {checks.short_repr(text)}. Pass a text of 1 to {LONGEST_FACT:,} characters.")
        fact = Fact(id=0, text=text, key=key, at=datetime.now(UTC), space=checks.optional_identifier(space, "space"))
        if corrects is not None:
            return correct_message(self.core, address, Evidence(checks.number(corrects, "corrects"), quote or ""), fact)
        if replaces is not None:
            return reword_fact(self.core, address, checks.number(replaces, "replaces"), fact)
        return remember(self.core, address, fact)

    def facts(
        self,
        *,
        user: str,
        superseded: bool = False,
        query: str | None = None,
        limit: int | None = None,
        space: str | None = None,
    ) -> list[Fact]:
        """As `Memory.facts`."""
        limit, now = checks.optional_number(limit, "limit"), datetime.now(UTC)
        space = checks.optional_identifier(space, "space")
        address = Address(checks.identifier(user, "user"))
        with self.core.store.reading(address) as reader:
            state = reader.state
        index = self.core.facts.of(state, space)
        found = index.all if superseded else index.current(now)
        if query is not None:
            options = RecallOptions(text=checks.text(query, "query"), now=now.astimezone(self.zone(user)))
            found = index.matching(found, options, self.core.sentences.model)
        return [replace(fact, sources=list(fact.sources)) for fact in found[:limit]]  # Copies: the index is cached.

    def shared_facts(self, shared: Sequence[str], query: str | None, limit: int | None = None) -> list[Fact]:
        """The `facts` of each shared user in turn, marked with whose they are."""
        found = [
            replace(fact, shared_by=user) for user in shared for fact in self.facts(user=user, query=query, limit=limit)
        ]
        return found[:limit]


class _Memory(Protocol):
    _internal: Internal


def internal(memory: _Memory) -> Internal:
    return memory._internal


def log_of(session: Session) -> SessionLog:
    return session._log


def start_turn(session: Session) -> None:
    """Bind what the handle stores and builds from now on to one question."""
    session._log = session._log.for_turn()
