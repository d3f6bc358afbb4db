"""Writing entries, sessions, summaries, facts and blobs. Deleting them is in `erasure.py`."""

import secrets
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from threadkeep._base.facts import Learned, Remembered
from threadkeep._base.json import encode, to_bytes
from threadkeep._base.messages import INSTRUCTION_ROLES
from threadkeep._base.secrets import masked
from threadkeep._base.tokens import log_tokens
from threadkeep._base.types import END, Address, Mute, OwnerState, Row, Summary, digest, now_micros, to_micros
from threadkeep._records import Fact
from threadkeep._stores import learned as details
from threadkeep._stores.changes import Appended, BlobsPut, Change, Described, Extracted, Paused, Rewound
from threadkeep._stores.sql.database import Connection
from threadkeep._stores.sql.reader import Reader
from threadkeep._stores.sql.rows import (
    INSERT,
    INSERT_QUOTE,
    INSERT_TEXT,
    aliases_of,
    encoded_notes,
    key_hash,
    optional_bytes,
    read_state,
    to_columns,
    to_text_columns,
)

_SUMMARIES_KEPT = 3  # The older ones serve a larger budget, and survive a short rewind.


def stamp() -> int:
    """A fresh version number for caches to compare. It is random, so a rebuilt store does not repeat one."""
    return secrets.randbits(62) + 1


class Writer(Reader):
    """One transaction, holding the owner's lock. `changes` and `erased` tell the caller what it did."""

    def __init__(self, db: Connection, state: OwnerState) -> None:
        super().__init__(db, state)
        self.changes: list[tuple[str, Change]] = []
        self.erased = False
        self.first_state = state
        self.redacts = False  # Secrets are masked in the entries and facts that it stores.
        self.removed: dict[int, list[int]] = {}  # For each owner, the entries taken out of the word index.

    def move_to(self, address: Address, space: str | None = None) -> None:
        """Switch to another session, which if it is new will be in `space`. Its owner's lock must be held."""
        self.state = read_state(self.db, address).in_space(space)

    def append(self, rows: Sequence[Row]) -> None:
        """Add rows to the session, filling in their place in it and any missing ids."""
        if self.redacts:
            for row in rows:
                row.redact()
                row.tokens = row.tokens or log_tokens(row.message)
        self.ensure_session(rows[0].at)
        state = self.state
        ids = [row.id for row in rows] if rows[0].id else self.db.next_ids("entries", len(rows))
        messages, tokens, muted = state.messages, state.tokens, state.muted
        for entry, row in zip(ids, rows, strict=True):
            row.id, row.session_pk, row.position, row.offset = entry, state.session_pk, messages, tokens
            if muted:
                starts_another_turn = muted == Mute.THIS_TURN and row.message["role"] == "user"
                if starts_another_turn:
                    muted = Mute.NONE
                elif row.message["role"] not in INSTRUCTION_ROLES:
                    muted, row.searchable = Mute.THIS_TURN, False
            if not row.superseded:
                messages, tokens = messages + 1, tokens + row.tokens
        self.db.run_many(INSERT, [to_columns(row, state.owner_pk) for row in rows])
        if texts := [columns for row in rows if (columns := to_text_columns(row, state.owner_pk))]:
            self.db.run_many(INSERT_TEXT, texts)
        if aliases := {(state.owner_pk, row.id, key_hash(alias)) for row in rows for alias in aliases_of(row)}:
            self.db.run_many("insert into tk_aliases (owner, id, alias) values (?, ?, ?)", sorted(aliases))
        if quotes := [(state.owner_pk, row.id, *each) for row in rows for each in enumerate(row.quotes)]:
            self.db.run_many(INSERT_QUOTE, quotes)
        if not state.has_branches and any(row.follows is not None for row in rows):
            self.db.run("update tk_sessions set branched = 1 where owner = ? and session = ?", self.session_key)
            state = state._replace(has_branches=True)
        sql = """update tk_sessions set messages = ?, tokens = ?, updated_at = ?, muted = ?
            where owner = ? and session = ?"""
        self.db.run(sql, (messages, tokens, rows[-1].at, int(muted), state.owner_pk, state.session_pk))
        newest, unindexed = max(state.newest, ids[-1]), state.unindexed + len(rows)
        sql = "update tk_owners set newest = ?, waiting = ? where owner = ?"
        self.db.run(sql, (newest, unindexed, state.owner_pk))
        self.state = state._replace(newest=newest, unindexed=unindexed, messages=messages, tokens=tokens, muted=muted)
        self.note(Appended(list(rows)))

    def mute(self, muted: Mute) -> None:
        """Set which coming messages are stored as unsearchable. No `Change` records this, so set `erased` too."""
        self.ensure_session(now_micros())
        self.db.run("update tk_sessions set muted = ? where owner = ? and session = ?", (int(muted), *self.session_key))
        self.state = self.state._replace(muted=muted)

    def pause(self, is_paused: bool) -> None:
        self.ensure_owner()
        self.db.run("update tk_owners set paused = ? where owner = ?", (int(is_paused), self.state.owner_pk))
        self.state = self.state._replace(is_paused=is_paused)
        self.note(Paused(is_paused))

    def put_notes(self, row: Row) -> None:
        """Store a row's `notes` again. No `Change` records this, so it sets `erased`."""
        for table in ("tk_entries", "tk_texts"):
            sql = f"update {table} set notes = ? where owner = ? and id = ?"
            self.db.run(sql, (encoded_notes(row), self.state.owner_pk, row.id))
        self.erased = True
        self.new_epoch()

    def mark_resent(self) -> None:
        """Record that a client sends this session's history again, so that erasing in it leaves tombstones."""
        if not self.state.is_resent:
            self.db.run("update tk_sessions set resent = 1 where owner = ? and session = ?", self.session_key)

    def move_branch_starts(self, leaving: Sequence[int]) -> None:
        """Before entries leave the session: a branch that starts at one of them then starts at the next that stays."""
        if not self.state.has_branches:
            return
        gone = set(leaving)
        sql = """select id, follows from tk_entries where owner = ? and session = ? and id >= ? and superseded = 0
            order by id"""
        start = None
        for entry, follows in self.db.run(sql, (*self.session_key, min(gone, default=END))):
            if entry in gone:
                start = start if follows is None else follows
                continue
            if follows is None and start is not None:
                sql = "update tk_entries set follows = ? where owner = ? and id = ?"
                self.db.run(sql, (start, self.state.owner_pk, entry))
            start = None

    def describe(self, metadata: dict[str, Any], at: int) -> None:
        self.ensure_session(at)
        sql = "update tk_sessions set metadata = ? where owner = ? and session = ?"
        self.db.run(sql, (encode(metadata) if metadata else None, *self.session_key))
        self.note(Described(metadata, at, self.state.space))

    def supersede_after(self, entry: int, before: int = END) -> list[int]:
        """Mark the session's live entries between two ids as superseded, and return their ids."""
        if self.state.has_branches and before != END:
            self.move_branch_starts([row.id for row in self.rows(after=entry, before=before)])
        found = self.db.run(
            """update tk_entries set superseded = 1
                where owner = ? and session = ? and id > ? and id < ? and superseded = 0 returning id, tokens""",
            (*self.session_key, entry, before),
        )
        if found:
            size = (len(found), sum(tokens for _, tokens in found))
            sql = "update tk_sessions set messages = messages - ?, tokens = tokens - ? where owner = ? and session = ?"
            self.db.run(sql, (*size, *self.session_key))
            if before != END:
                sql = """update tk_entries set position = position - ?, token_offset = token_offset - ?
                    where owner = ? and session = ? and id >= ?"""
                self.db.run(sql, (*size, *self.session_key, before))
            self.drop_summaries(min(found)[0])
            self.new_epoch()
            self.note(Rewound(entry, before))
        return [superseded for superseded, _ in found]

    def put_summary(self, summary: Summary) -> None:
        sql = "insert into tk_summaries (owner, session, through, text) values (?, ?, ?, ?)"
        self.db.run(sql, (*self.session_key, summary.through, to_bytes(summary.text)))
        for old in self.summaries()[:-_SUMMARIES_KEPT]:
            sql = "delete from tk_summaries where owner = ? and session = ? and through = ?"
            self.db.run(sql, (*self.session_key, old.through))
        self.new_revision()
        self.note(summary)

    def drop_summaries(self, having_read: int) -> None:
        """Delete the session's summaries that cover the entry `having_read` or a later one."""
        sql = "delete from tk_summaries where owner = ? and session = ? and through >= ?"
        self.db.run(sql, (*self.session_key, having_read))
        # Without its lease, a summary in flight cannot be committed.
        self.db.run("delete from tk_jobs where owner = ? and session = ?", self.session_key)

    def put_fact(self, fact: Fact, learned: Learned | None = None) -> Fact:
        """Store a fact under its id, or under a new id if it has none.

        Unless it is superseded itself, it supersedes the fact that has the same key in the same space.
        """
        self.ensure_owner()
        fact = replace(fact, text=masked(fact.text)) if self.redacts else fact
        fact = fact if fact.id else replace(fact, id=self.db.next_ids("entries", 1)[0])
        at, key = to_micros(fact.at), optional_bytes(fact.key)
        superseded_at = None if fact.superseded_at is None else to_micros(fact.superseded_at)
        hashed = key_hash(fact.key or "")
        if key is not None and superseded_at is None:
            sql = """update tk_facts set superseded_at = ?
                where owner = ? and key_hash = ? and key = ?
                and superseded_at is null and coalesce(space, ?) = ?"""
            self.db.run(sql, (at, self.state.owner_pk, hashed, key, b"", to_bytes(fact.space or "")))
        owner, stored = self.state.owner_pk, None if learned is None else encode(details.to_json(learned))
        self.delete_fact(fact.id)
        sql = """insert into tk_facts (owner, id, at, superseded_at, key, key_hash, text, learned, space)
            values (?, ?, ?, ?, ?, ?, ?, ?, ?)"""
        text, space = to_bytes(fact.text), optional_bytes(fact.space)
        self.db.run(sql, (owner, fact.id, at, superseded_at, key, hashed, text, stored, space))
        fact = details.with_details(fact, learned)
        sources = {*fact.sources, *(learned.context if learned else ())}
        sql = "insert into tk_fact_sources (owner, entry, fact) values (?, ?, ?)"
        self.db.run_many(sql, [(owner, entry, fact.id) for entry in sources])
        self.new_revision()
        self.note(Remembered(fact, learned))
        return fact

    def delete_fact(self, fact: int) -> None:
        """No `Change` records this, so unless the fact is put back, the caller must set `erased`."""
        self.db.run("delete from tk_facts where owner = ? and id = ?", (self.state.owner_pk, fact))
        self.db.run("delete from tk_fact_sources where owner = ? and fact = ?", (self.state.owner_pk, fact))

    def mark_extracted(self, through: int) -> None:
        sql = "update tk_sessions set extracted = ? where owner = ? and session = ? and extracted < ?"
        self.db.run(sql, (through, *self.session_key, through))
        self.note(Extracted(through))

    def put_blobs(self, kind: str, blobs: dict[str, bytes]) -> None:
        """Keep opaque values with the session. Any erasure in the session removes them."""
        self.ensure_session(now_micros())
        self.db.run_many(
            """insert into tk_blobs (owner, session, kind, name, value) values (?, ?, ?, ?, ?)
                on conflict (owner, session, kind, name) do update set value = excluded.value""",
            [(*self.session_key, kind, to_bytes(name), value) for name, value in blobs.items()],
        )
        self.note(BlobsPut(kind, blobs))

    def note(self, change: Change) -> None:
        self.changes.append((self.state.address.session, change))

    def new_epoch(self) -> None:
        sql = "update tk_owners set epoch = ?, revision = ? where owner = ?"
        self.db.run(sql, (stamp(), stamp(), self.state.owner_pk))
        self.move_to(self.state.address, self.state.space)

    def new_revision(self) -> None:
        self.db.run("update tk_owners set revision = ? where owner = ?", (stamp(), self.state.owner_pk))

    def ensure_owner(self) -> None:
        if not self.state.owner_pk:
            user, owner, epoch = self.state.address.user, self.db.next_ids("rows", 1)[0], stamp()
            sql = "insert into tk_owners (owner, digest, user_name, epoch) values (?, ?, ?, ?)"
            self.db.run(sql, (owner, self.state.address.owner_digest, optional_bytes(user), epoch))
            self.state = self.state._replace(owner_pk=owner, epoch=epoch)

    def ensure_session(self, at: int) -> None:
        if not self.state.session_pk:
            self.ensure_owner()
            name, session = self.state.address.session, self.db.next_ids("rows", 1)[0]
            self.db.run(
                """insert into tk_sessions (owner, session, digest, name, created_at, updated_at, space)
                    values (?, ?, ?, ?, ?, ?, ?)""",
                (self.state.owner_pk, session, digest(name), to_bytes(name), at, at, optional_bytes(self.state.space)),
            )
            self.state = self.state._replace(session_pk=session)
            if self.state.space is not None:  # No other change records the space.
                self.note(Described({}, at, self.state.space))
