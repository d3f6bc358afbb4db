"""Removing and moving entries, together with everything that derives from them."""

from collections.abc import Callable, Sequence

from threadkeep._base.filters import is_selected
from threadkeep._base.json import to_text
from threadkeep._base.types import END, Address, Row
from threadkeep._stores.sql import quotes, residue, terms, tombstones, vectors
from threadkeep._stores.sql.database import run_for_ids
from threadkeep._stores.sql.rows import optional_text
from threadkeep._stores.sql.schema import ENTRY_TABLES, OWNER_TABLES, SESSION_TABLES
from threadkeep._stores.sql.writer import Writer


class Eraser:
    """Works within a writer's transaction.

    Summaries and blobs are recorded with the log, so it removes those itself. For all other derived data, it calls
    `erase_derived` with the ids of the entries that go.
    """

    def __init__(self, writer: Writer, erase_derived: Callable[[Writer, Sequence[int]], None]) -> None:
        self._writer, self._db, self._erase_derived = writer, writer.db, erase_derived
        self._derived_removed: set[int] = set()

    def prepare(self, ids: Sequence[int]) -> None:
        """Remove the derived data of entries from several sessions in one pass over the word index."""
        self._remove_derived(ids)
        self._derived_removed = set(ids)

    def rewind(self, entry: int, before: int = END) -> None:
        """Supersede the entries after one id, or those between two."""
        self._remove_derived(self._writer.supersede_after(entry, before))

    def entries(self, ids: Sequence[int]) -> int:
        """Erase entries of the current session, with the summaries that read them and its blobs."""
        if not ids:
            return 0
        writer, first = self._writer, min(ids)
        tombstones.leave(writer, ids)
        writer.move_branch_starts(ids)
        quotes.sources_erased(self._db, ids)
        for table in ENTRY_TABLES:
            run_for_ids(self._db, f"delete from {table} where owner = ? and id in ({{}})", writer.state.owner_pk, ids)
        self.renumber(first)
        writer.drop_summaries(first)
        self._remove_derived(ids)
        self.blobs()
        return len(ids)

    def blobs(self) -> None:
        """Erase what adapters keep with the session."""
        self._db.run("delete from tk_blobs where owner = ? and session = ?", self._writer.session_key)
        self.finish()

    def messages(self) -> int:
        """Erase all that the session holds. Its metadata stays, and its space, for the next message."""
        info = self._writer.info()
        has_settings = info is not None and (bool(info.metadata) or info.space is not None)
        return self._empty(keep_session=has_settings)

    def session(self) -> int:
        """Erase the session altogether."""
        return self._empty(keep_session=False)

    def _empty(self, *, keep_session: bool) -> int:
        if not self._writer.state.session_pk:
            return 0
        erased = self.entries(self._session_ids())
        if not keep_session:
            self._db.run("delete from tk_sessions where owner = ? and session = ?", self._writer.session_key)
        self.blobs()
        return erased

    def older_than(self, at: int) -> int:
        """Erase the session's entries from before a time. If none is newer it goes too, unless it has a space."""
        key = self._writer.session_key
        found = self._db.run("select id, at from tk_entries where owner = ? and session = ?", key)
        old = [entry for entry, said in found if said < at]
        sql = "select 1 from tk_sessions where owner = ? and session = ? and updated_at < ?"
        if len(old) == len(found) and self._db.run(sql, (*key, at)):
            return self._empty(keep_session=self._writer.state.space is not None and at != END)
        return self.entries(old)

    def all_older_than(self, at: int, space: str | None) -> int:
        """Erase a user's entries from before a time: those in `space`, or all if it is None."""
        writer, user = self._writer, self._writer.state.address.user
        sql = """select e.id, s.space from tk_entries e
            join tk_sessions s on s.owner = e.owner and s.session = e.session
            where e.owner = ? and e.at < ? order by e.id"""
        found = self._db.run(sql, (writer.state.owner_pk, at))
        self.prepare([entry for entry, stored in found if is_selected(optional_text(stored), only=space)])
        erased = 0
        for info in writer.sessions():
            if is_selected(info.space, only=space):
                writer.move_to(Address(user, info.id))
                erased += self.older_than(at)
        terms.recount(writer)
        return erased

    def facts(self, ids: Sequence[int]) -> int:
        db, owner = self._db, self._writer.state.owner_pk
        erased = len(run_for_ids(db, "delete from tk_facts where owner = ? and id in ({}) returning id", owner, ids))
        run_for_ids(db, "delete from tk_fact_sources where owner = ? and fact in ({})", owner, ids)
        if erased:
            quotes.sources_erased(db, ids)
            self.finish()
        return erased

    def owner(self) -> int:
        """Erase all of the owner. Returns the number of entries and facts."""
        writer, (user, _) = self._writer, self._writer.state.address
        owner = writer.state.owner_pk
        for (name,) in self._db.run("select name from tk_sessions where owner = ? and resent = 1", (owner,)):
            writer.move_to(Address(user, to_text(name)))
            tombstones.leave(writer, self._session_ids())
        sql = "select id from tk_entries where owner = ? union all select id from tk_facts where owner = ?"
        quotes.sources_erased(self._db, [source for (source,) in self._db.run(sql, (owner, owner))])
        is_paused, erased = writer.state.is_paused, erase_owner(writer)
        if is_paused:  # Erasing must not switch their memory back on.
            writer.pause(True)
        return erased

    def move_session_to(self, user: str) -> None:
        """Make the current, anonymous session the user's. Both owners' locks must be held."""
        writer, ids = self._writer, self._session_ids()
        source = writer.state
        self._remove_derived(ids)
        writer.move_to(Address(user, source.address.session))
        writer.ensure_owner()
        owner = writer.state.owner_pk
        if writer.state.is_paused:
            self._db.run("update tk_entries set searchable = 0 where owner = ?", (source.owner_pk,))
        for table in SESSION_TABLES:
            self._db.run(f"update {table} set owner = ? where owner = ?", (owner, source.owner_pk))
        for table in OWNER_TABLES:
            self._db.run(f"delete from {table} where owner = ?", (source.owner_pk,))
        if ids:  # These ids are older than some that the user's indexes have passed.
            terms.drop_from(writer, ids[0])
            terms.recount(writer)
            self._db.run("update tk_owners set newest = ? where owner = ? and newest < ?", (ids[-1], owner, ids[-1]))
            sql = "update tk_owners set embedded = ? where owner = ? and embedded >= ?"
            self._db.run(sql, (ids[0] - 1, owner, ids[0]))
        self.finish()

    def _session_ids(self) -> list[int]:
        sql = "select id from tk_entries where owner = ? and session = ? order by id"
        return [entry for (entry,) in self._db.run(sql, self._writer.session_key)]

    def renumber(self, first: int) -> bool:
        """Work out the session's totals again, and its offsets from the id `first` on. Returns whether any was off."""
        key = self._writer.session_key
        entries = "from tk_entries where owner = ? and session = ?"
        live = f"{entries} and superseded = 0"
        before = self._db.run(
            f"select position + 1, token_offset + tokens {live} and id < ? order by id desc limit 1", (*key, first)
        )
        position, offset = before[0] if before else (0, 0)
        moved = []
        later = f"select id, tokens, position, token_offset {live} and id > ? order by id"
        for entry, tokens, *place in self._db.run(later, (*key, first)):
            if place != [position, offset]:
                moved.append((position, offset, key[0], entry))
            position, offset = position + 1, offset + tokens
        self._db.run_many("update tk_entries set position = ?, token_offset = ? where owner = ? and id = ?", moved)
        self._db.run(
            f"""update tk_sessions set messages = ?, tokens = ?,
                updated_at = coalesce((select at {entries} order by id desc limit 1), created_at)
                where owner = ? and session = ?""",
            (position, offset, *key, *key),
        )
        return bool(moved) or (position, offset) != (self._writer.state.messages, self._writer.state.tokens)

    def _remove_derived(self, ids: Sequence[int]) -> None:
        if not self._derived_removed.issuperset(ids):
            self._erase_derived(self._writer, ids)

    def finish(self) -> None:
        """Invalidate caches, mark the files for rewriting, and delete the owner if nothing is left."""
        writer = self._writer
        owner, writer.erased = writer.state.owner_pk, True
        residue.note(self._db)
        writer.new_epoch()
        sql = "select 1 from tk_sessions where owner = ? union all select 1 from tk_facts where owner = ? limit 1"
        if not (writer.state.is_paused or self._db.run(sql, (owner, owner))):
            erase_owner(writer)


def hide(writer: Writer, rows: Sequence[Row]) -> list[int]:
    """Make rows unsearchable, and drop the summaries that read them. Returns their ids, for the other derived data."""
    rows = sorted(rows, key=lambda row: row.id)
    ids = list(dict.fromkeys(row.id for row in rows))
    sql = "update tk_entries set searchable = 0 where owner = ? and id in ({})"
    run_for_ids(writer.db, sql, writer.state.owner_pk, ids)
    first = {row.session_pk: row.id for row in reversed(rows)}
    for session, name in writer.session_names(list(first)).items():
        writer.move_to(Address(writer.state.address.user, name))
        writer.drop_summaries(first[session])
    writer.erased = True
    residue.note(writer.db)
    writer.new_epoch()
    return ids


def erase_owner(writer: Writer) -> int:
    """Erase all of the writer's owner. Returns the number of entries and facts."""
    db, state = writer.db, writer.state
    if not state.owner_pk:
        return 0
    ids = [entry for (entry,) in db.run("select id from tk_entries where owner = ?", (state.owner_pk,))]
    facts = db.run("select id from tk_facts where owner = ?", (state.owner_pk,))
    vectors.erase(db, state, ids)
    for table in OWNER_TABLES:
        db.run(f"delete from {table} where owner = ?", (state.owner_pk,))
    writer.erased = True
    residue.note(db)
    writer.move_to(state.address)
    return len(ids) + len(facts)
