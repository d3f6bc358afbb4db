"""Reading entries, sessions, summaries, facts and blobs."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

from threadkeep._base.facts import Remembered
from threadkeep._base.json import decode, to_bytes, to_text
from threadkeep._base.types import END, Branch, OwnerState, Row, Summary, from_micros
from threadkeep._base.zones import AssumedZone
from threadkeep._records import Fact, SessionInfo
from threadkeep._stores import learned as details
from threadkeep._stores.sql.database import Connection, run_for_ids
from threadkeep._stores.sql.rows import (
    COLUMNS,
    RECALLABLE,
    SELECT,
    SELECT_TEXT,
    aliases_of,
    from_columns,
    key_hash,
    optional_text,
)

_IN_SESSION = f"{SELECT} and session = ?"
_INSTRUCTIONS = f"{_IN_SESSION} and role in ('system', 'developer') and superseded = 0"
_REPLIES_BETWEEN = "id > ? and id < ? and role = 'assistant' and superseded = 0"
_LAST_QUESTION = "id < ? and role = 'user' and superseded = 0 order by id desc limit 1"
_SESSIONS = "select s.name, s.messages, s.tokens, s.created_at, s.updated_at, s.metadata, s.space from tk_sessions s"
_FACTS = "select id, text, key, at, superseded_at, learned, space from tk_facts where owner = ?"
_PAGE = 200
_MOST_STARTS, _MOST_GAPS = 256, 64
FIRST_INSTRUCTIONS, LAST_INSTRUCTIONS = 32, 256


class Reader:
    """Queries on one connection. Each is limited to the owner in `state`, and most to its session too."""

    _on_branch: tuple[str, tuple[int, ...]] = ("", ())  # A condition on the session's entries, and its parameters.

    def __init__(self, db: Connection, state: OwnerState) -> None:
        self.db = db
        self.state = state

    def keep_to(self, branch: Branch) -> None:
        """From now on, read only this branch of the session. Pins and instructions hold for all branches."""
        if branch.first or branch.gaps:
            condition = "and id >= ?" + " and (id <= ? or id >= ?)" * len(branch.gaps)
            self._on_branch = condition, (branch.first, *chain.from_iterable(branch.gaps))

    def branch_to(self, last: int, gaps: Sequence[tuple[int, int]] = ()) -> Branch:
        """The branch that leads to the entry `last`, less some `gaps`. It ends early rather than have too many."""
        found, first = list(gaps), 0
        if self.state.has_branches:
            sql = """select id, follows from tk_entries where owner = ? and session = ? and id <= ?
                and follows is not null and superseded = 0 order by id desc limit ?"""
            starts = self.db.run(sql, (*self.session_key, last, _MOST_STARTS))
            for entry, follows in starts:
                if any(low < entry < high for low, high in found):
                    continue
                if not follows:
                    first = entry
                    break
                found.append((follows, entry))
            else:
                first = starts[-1][0] if len(starts) == _MOST_STARTS else 0
        found = sorted(gap for gap in found if gap[1] > first)
        if len(found) > _MOST_GAPS:
            first, found = found[-_MOST_GAPS - 1][1], found[-_MOST_GAPS:]
        return Branch(first, tuple(found))

    @property
    def _branch_condition(self) -> tuple[str, tuple[int, ...]]:
        """The condition for the entries of the session, or of one branch of it, and its parameters."""
        condition, parameters = self._on_branch
        return f"owner = ? and session = ? {condition}", (*self.session_key, *parameters)

    def _select_on_branch(self, select: str, rest: str, *parameters: int) -> list[Any]:
        condition, first = self._branch_condition
        return self.db.run(f"select {select} from tk_entries where {condition} and {rest}", (*first, *parameters))

    @property
    def session_key(self) -> tuple[int, int]:
        return self.state.owner_pk, self.state.session_pk

    def rows(
        self, *, after: int = 0, before: int = END, limit: int = END, newest: bool = False, superseded: bool = False
    ) -> list[Row]:
        """Up to `limit` of the session's rows between two ids, oldest first. `newest` takes them from the end."""
        live = "" if superseded else "and superseded = 0"
        sql = f"id > ? and id < ? {live} order by id {'desc' if newest else ''} limit ?"
        found = list(map(from_columns, self._select_on_branch(COLUMNS, sql, after, before, limit)))
        return found[::-1] if newest else found

    def page_before(self, before: int, *, limit: int, most_bytes: int) -> list[Row]:
        """Up to `limit` live rows before an id, oldest first. It stops once they reach `most_bytes`."""
        condition, first = self._branch_condition
        sql = f"""{SELECT} and id in (
            select id from (
                select id, sum(size) over (order by id desc) - size as later from (
                    select id, length(message) as size from tk_entries
                    where {condition} and id < ? and superseded = 0 order by id desc limit ?
                ) latest
            ) sized where later < ?) order by id"""
        return self._rows(sql, *first, before, limit, most_bytes)

    def all_rows(self, after: int = 0) -> Iterator[Row]:
        """The session's rows, superseded ones too, read a page at a time."""
        while rows := self.rows(after=after, limit=_PAGE, superseded=True):
            yield from rows
            after = rows[-1].id

    def last_question(self, before: int) -> list[Row]:
        return list(map(from_columns, self._select_on_branch(COLUMNS, _LAST_QUESTION, before)))

    def last_question_at(self, before: int) -> int | None:
        """The time of `last_question`, without reading its message."""
        found = self._select_on_branch("at", _LAST_QUESTION, before)
        return found[0][0] if found else None

    def last_reply(self, after: int, before: int) -> list[Row]:
        """The newest live assistant message between two ids, if there is one."""
        found = self._select_on_branch(COLUMNS, f"{_REPLIES_BETWEEN} order by id desc limit 1", after, before)
        return list(map(from_columns, found))

    def count_replies(self, after: int, before: int) -> int:
        count: int = self._select_on_branch("count(*)", _REPLIES_BETWEEN, after, before)[0][0]
        return count

    def pinned(self, limit: int) -> list[Row]:
        """The session's newest pinned entries, oldest first."""
        sql = f"{_IN_SESSION} and pinned = 1 and superseded = 0 order by id desc limit ?"
        return self._rows(sql, self.state.session_pk, limit)[::-1]

    def assumed_zone(self, before: int = END) -> AssumedZone:
        """The last offset among the owner's entries, or else the machine's zone."""
        sql = """select utc_offset from tk_entries where owner = ? and id < ? and utc_offset is not null
            order by id desc limit 1"""
        found = self.db.run(sql, (self.state.owner_pk, before))
        return AssumedZone(found[0][0] if found else None)

    def instructions(self) -> list[Row]:
        """The session's first and newest system and developer messages."""
        first = self._rows(f"{_INSTRUCTIONS} order by id limit ?", self.state.session_pk, FIRST_INSTRUCTIONS)
        if len(first) < FIRST_INSTRUCTIONS:
            return first
        sql = f"{_INSTRUCTIONS} and id > ? order by id desc limit ?"
        return first + self._rows(sql, self.state.session_pk, first[-1].id, LAST_INSTRUCTIONS)[::-1]

    def with_key(self, key: str) -> list[Row]:
        found = self._rows(f"{_IN_SESSION} and key_hash = ?", self.state.session_pk, key_hash(key))
        return sorted((row for row in found if row.key == key), key=lambda row: row.id)

    def with_times(self, times: Sequence[int]) -> list[Row]:
        """The session's rows that have any of these times, superseded ones too."""
        sql = f"{SELECT} and session = {self.state.session_pk:d} and at in ({{}})"
        return list(map(from_columns, self._for_ids(sql, times)))

    def with_aliases(self, aliases: Sequence[str]) -> list[Row]:
        """The owner's rows that have any of these among their `aliases_of`, superseded ones too, oldest first."""
        sql = "select id from tk_aliases where owner = ? and alias in ({})"
        hashes = [key_hash(alias) for alias in aliases]
        ids = {entry for (entry,) in self._for_ids(sql, hashes)}
        rows, wanted = self.by_id(list(ids)), set(aliases)
        return [row for _, row in sorted(rows.items()) if row.message and aliases_of(row) & wanted]

    def owned(self, *, after: int, limit: int) -> list[Row]:
        """The owner's rows from every session, superseded ones too, oldest first."""
        return self._rows(f"{SELECT} and id > ? order by id limit ?", after, limit)

    def by_id(self, ids: Sequence[int]) -> dict[int, Row]:
        """The rows with these ids. An id that the owner does not have is left out."""
        found = self._for_ids(SELECT + " and id in ({})", ids)
        return {row.id: row for row in map(from_columns, found)}

    def owned_texts(self, *, after: int, before: int = END, limit: int) -> list[Row]:
        """Like `owned`, for reading what was said: without large media, key or original."""
        return self._rows(f"{SELECT_TEXT} and e.id > ? and e.id < ? order by e.id limit ?", after, before, limit)

    def texts_by_id(self, ids: Sequence[int]) -> dict[int, Row]:
        """Like `by_id`, with rows as `owned_texts` gives them."""
        found = self._for_ids(SELECT_TEXT + " and e.id in ({})", ids)
        return {row.id: row for row in map(from_columns, found)}

    def recallable_ids(self, *, first: int, before: int, limit: int) -> list[int]:
        """The ids of the owner's latest entries that recall might find, from `first` on, newest first."""
        sql = f"""select id from tk_entries where owner = ? and id >= ? and id < ?
            and {RECALLABLE} order by id desc limit ?"""
        return [entry for (entry,) in self.db.run(sql, (self.state.owner_pk, first, before, limit))]

    def session_names(self, sessions: Sequence[int]) -> dict[int, str]:
        return {session: name for session, (name, _) in self.session_places(sessions).items()}

    def session_places(self, sessions: Sequence[int]) -> dict[int, tuple[str, str | None]]:
        """The name and the space of each."""
        sql = "select session, name, space from tk_sessions where owner = ? and session in ({})"
        found = self._for_ids(sql, sessions)
        return {session: (to_text(name), optional_text(space)) for session, name, space in found}

    def session_spaces(self, after: int) -> list[tuple[int, str]]:
        """The primary key and the space of each of the owner's sessions that has a space and a key above `after`."""
        sql = "select session, space from tk_sessions where owner = ? and session > ? and space is not null"
        return sorted((session, to_text(space)) for session, space in self.db.run(sql, (self.state.owner_pk, after)))

    def spaces(self) -> list[str]:
        """The spaces in which the owner has a session or a fact."""
        sql = "select space from {} where owner = ? and space is not null"
        found = self.db.run(f"{sql.format('tk_sessions')} union {sql.format('tk_facts')}", (self.state.owner_pk,) * 2)
        return sorted(to_text(space) for (space,) in found)

    def notes_after(self, after: int, limit: int) -> list[tuple[int, bytes]]:
        sql = "select id, notes from tk_entries where owner = ? and id > ? and notes is not null order by id limit ?"
        return [(entry, notes) for entry, notes in self.db.run(sql, (self.state.owner_pk, after, limit))]

    def metadata_after(self, after: int, limit: int) -> list[tuple[int, bytes | None]]:
        """The ids and the stored metadata of the owner's entries, in order."""
        sql = """select e.id, case when t.id is null then e.metadata else t.metadata end
            from tk_entries e left join tk_texts t on t.owner = e.owner and t.id = e.id
            where e.owner = ? and e.id > ? order by e.id limit ?"""
        return self.db.run(sql, (self.state.owner_pk, after, limit))

    def has_older(self, at: int, *, facts: bool) -> bool:
        """Whether the owner has an entry from before a time, or with `facts` a remembered fact."""
        queries = ["select 1 from tk_entries where owner = ? and at < ? limit 1"]
        if facts:
            queries.append("select 1 from tk_facts where owner = ? and at < ? and learned is null limit 1")
        return any(self.db.run(sql, (self.state.owner_pk, at)) for sql in queries)

    def times(self, ids: Sequence[int]) -> dict[int, int]:
        sql = "select id, at from tk_entries where owner = ? and id in ({})"
        return dict(self._for_ids(sql, ids))

    def info(self) -> SessionInfo | None:
        sql = f"{_SESSIONS} where owner = ? and session = ?"
        found = self.db.run(sql, self.session_key)
        return _info(self.state.address.user, *found[0]) if found else None

    def sessions(self) -> list[SessionInfo]:
        """The user's sessions, or with no user every anonymous one; most recently written first."""
        user, order = self.state.address.user, "order by s.updated_at desc, s.session desc"
        if user is None:
            found = self.db.run(f"{_SESSIONS} join tk_owners o on o.owner = s.owner where o.user_name is null {order}")
        else:
            found = self.db.run(f"{_SESSIONS} where owner = ? {order}", (self.state.owner_pk,))
        return [_info(user, *columns) for columns in found]

    def session_sizes(self, prefix: str, *, limit: int, skip: int = 0) -> list[tuple[str, int, int]]:
        """The id, message count and last time of the owner's sessions that start with `prefix`, the latest first.

        Only sessions whose space is that of `state` count, even if that is None.
        """
        sql = """select name, messages, updated_at from tk_sessions where owner = ? and name >= ? and name < ?
            and coalesce(space, ?) = ? order by updated_at desc, session desc limit ? offset ?"""
        low, space = to_bytes(prefix), to_bytes(self.state.space or "")
        found = self.db.run(sql, (self.state.owner_pk, low, low + b"\xff", b"", space, limit, skip))
        return [(to_text(name), messages, at) for name, messages, at in found]

    def summaries(self) -> list[Summary]:
        sql = "select through, text from tk_summaries where owner = ? and session = ? order by through"
        found = self.db.run(sql, self.session_key)
        return [Summary(through, to_text(text)) for through, text in found]

    def has_unsearchable(self, through: int) -> bool:
        """Whether any of the session's live entries up to an id is kept out of search."""
        sql = """select 1 from tk_entries where owner = ? and session = ? and id <= ?
            and searchable = 0 and superseded = 0 limit 1"""
        return bool(self.db.run(sql, (*self.session_key, through)))

    def facts(self, *, superseded: bool = False) -> list[Fact]:
        return [stored.fact for stored in self.stored_facts(superseded=superseded)]

    def stored_facts(self, *, superseded: bool = False) -> list[Remembered]:
        """The facts with their details, in order of id. Those that have lapsed are among them."""
        live = "" if superseded else "and superseded_at is null"
        return [_fact(*columns) for columns in self.db.run(f"{_FACTS} {live} order by id", (self.state.owner_pk,))]

    def stored_fact(self, fact: int) -> Remembered | None:
        found = self.db.run(f"{_FACTS} and id = ?", (self.state.owner_pk, fact))
        return _fact(*found[0]) if found else None

    def facts_from(self, entries: Sequence[int]) -> list[int]:
        """The ids of the facts that have any of these entries as a source, ascending."""
        sql = "select fact from tk_fact_sources where owner = ? and entry in ({})"
        return sorted({fact for (fact,) in self._for_ids(sql, entries)})

    def current_fact(self, like: Fact) -> Fact | None:
        """The current fact from `remember` with the text, key and space of `like`.

        A learned fact does not count, since it is erased with its sources.
        """
        sql = f"{_FACTS} and superseded_at is null and learned is null and text = ?"
        found = self.db.run(sql, (self.state.owner_pk, to_bytes(like.text)))
        facts = (_fact(*columns).fact for columns in found)
        return next((fact for fact in facts if (fact.key, fact.space) == (like.key, like.space)), None)

    def extracted(self) -> int:
        """The id of the session's last entry that the extractor has read."""
        sql = "select extracted from tk_sessions where owner = ? and session = ?"
        found = self.db.run(sql, self.session_key)
        return found[0][0] if found else 0

    def blobs(
        self, kind: str, *, low: str = "", high: str | None = None, limit: int = END, last: bool = False
    ) -> list[tuple[str, bytes]]:
        """The session's blobs with `low <= name < high`, in order of name, or with `last` in reverse."""
        sql = f"""select name, value from tk_blobs where owner = ? and session = ? and kind = ?
            and name >= ? and name < ? order by name {"desc" if last else ""} limit ?"""
        bounds = (to_bytes(low), b"\xff" if high is None else to_bytes(high))
        found = self.db.run(sql, (*self.session_key, kind, *bounds, limit))
        return [(to_text(name), value) for name, value in found]

    def _for_ids(self, sql: str, ids: Sequence[int]) -> list[Any]:
        return run_for_ids(self.db, sql, self.state.owner_pk, ids)

    def _rows(self, sql: str, *parameters: int) -> list[Row]:
        return [from_columns(columns) for columns in self.db.run(sql, (self.state.owner_pk, *parameters))]


def _info(
    user: str | None,
    name: bytes,
    messages: int,
    tokens: int,
    created: int,
    updated: int,
    metadata: bytes | None,
    space: bytes | None,
) -> SessionInfo:
    return SessionInfo(
        id=to_text(name),
        user=user,
        messages=messages,
        tokens=tokens,
        created_at=from_micros(created),
        updated_at=from_micros(updated),
        metadata=decode(metadata) if metadata else {},
        space=optional_text(space),
    )


def _fact(
    fact: int, text: bytes, key: bytes | None, at: int, until: int | None, stored: bytes | None, space: bytes | None
) -> Remembered:
    learned = None if stored is None else details.from_json(decode(stored))
    plain = Fact(
        id=fact,
        text=to_text(text),
        key=optional_text(key),
        at=from_micros(at),
        superseded_at=None if until is None else from_micros(until),
        space=optional_text(space),
    )
    return Remembered(details.with_details(plain, learned), learned)
