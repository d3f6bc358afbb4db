"""The tables, as numbered migrations that every engine shares. `docs/formats.md` describes them."""

from collections.abc import Mapping

from threadkeep._base.json import to_text
from threadkeep._base.messages import text_of
from threadkeep._stores.notes import MEMORY_TOOLS, called_tool, quoted_ids
from threadkeep._stores.sql.database import Connection
from threadkeep._stores.sql.rows import INSERT_QUOTE, SELECT, encoded_notes, from_columns, key_hash
from threadkeep.errors import StoreError

ENTRY_TABLES = ("tk_entries", "tk_texts", "tk_aliases", "tk_quotes")
SESSION_TABLES = (*ENTRY_TABLES, "tk_summaries", "tk_blobs", "tk_sessions")
_INDEX_TABLES = ("tk_terms", "tk_readings", "tk_vectors")
OWNER_TABLES = (*SESSION_TABLES, *_INDEX_TABLES, "tk_facts", "tk_fact_sources", "tk_jobs", "tk_owners")
"""Every table with an `owner` column. Erasing an owner deletes from each, so list a new one here."""

# Users' text is held as bytes, since SQL text cannot carry NUL or a lone surrogate.
MIGRATIONS: list[tuple[str, ...]] = [
    (
        "create table tk_settings (name text primary key, value text not null)",
        """create table tk_owners (
            owner {id} primary key, digest {bytes} not null unique, user_name {bytes},
            epoch bigint not null, revision bigint not null default 0, newest bigint not null default 0,
            unindexed bigint not null default 0, embedded bigint not null default 0,
            vector_epoch bigint not null default 0)""",
        """create table tk_sessions (
            owner bigint not null, session bigint not null, digest {bytes} not null, name {bytes} not null,
            metadata {bytes}, created_at bigint not null, updated_at bigint not null,
            messages bigint not null default 0, tokens bigint not null default 0,
            primary key (owner, session), unique (owner, digest))""",
        """create table tk_entries (
            id {id} not null, owner bigint not null, session bigint not null, at bigint not null,
            role text not null, searchable smallint not null, superseded smallint not null,
            tokens integer not null, token_offset bigint not null, position bigint not null,
            key_hash bigint, key {bytes}, format text, message {bytes} not null, metadata {bytes}, original {bytes},
            {entries_key})""",
        "{entries_by_owner}",
        "create index tk_entries_session on tk_entries (owner, session, id){only_by_session}",
        "create index tk_entries_key on tk_entries (owner, session, key_hash) where key_hash is not null",
        """create index tk_entries_instructions on tk_entries (owner, session, id)
            where role in ('system', 'developer')""",
        """create table tk_terms (
            owner bigint not null, last_id bigint not null, first_id bigint not null, size integer not null,
            version integer not null, block {bytes} not null, primary key (owner, last_id))""",
        """create table tk_summaries (
            owner bigint not null, session bigint not null, through bigint not null, text {bytes} not null,
            primary key (owner, session, through))""",
        """create table tk_facts (
            owner bigint not null, id bigint not null, at bigint not null, superseded_at bigint,
            key {bytes}, text {bytes} not null, primary key (owner, id))""",
        """create table tk_blobs (
            owner bigint not null, session bigint not null, kind text not null, name {bytes} not null,
            value {bytes} not null, primary key (owner, session, kind, name))""",
        """create table tk_jobs (
            owner bigint not null, session bigint not null, holder bigint not null, until bigint not null,
            primary key (owner, session))""",
        """create table tk_vectors (
            owner bigint not null, id bigint not null, vector {bytes} not null, primary key (owner, id))""",
        """create table tk_erasures (
            index_key text not null, scope text not null, id bigint not null, due bigint not null,
            primary key (index_key, scope, id))""",
    ),
    (
        # Seconds east of UTC. Null if the entry's time was not given, or was given without a zone.
        "alter table tk_entries add column utc_offset integer",
        "create index tk_entries_offsets on tk_entries (owner, id, utc_offset) where utc_offset is not null",
        "alter table tk_entries add column pinned smallint not null default 0",
        "create index tk_entries_pinned on tk_entries (owner, session, id) where pinned = 1",
        # The id of the session's last entry that the extractor has read.
        "alter table tk_sessions add column extracted bigint not null default 0",
        # A `Mute`: whether the turn under way is stored as unsearchable.
        "alter table tk_sessions add column muted smallint not null default 0",
        # A learned fact's evidence and details, as JSON. The table after it finds the facts of an entry.
        "alter table tk_facts add column learned {bytes}",
        """create table tk_fact_sources (
            owner bigint not null, entry bigint not null, fact bigint not null, primary key (owner, entry, fact))""",
        "create index tk_fact_sources_fact on tk_fact_sources (owner, fact)",
        # An entry with large media, less the media. A table apart, since SQLite reads through a row to reach a column.
        """create table tk_texts (
            owner bigint not null, id bigint not null, utc_offset integer, metadata {bytes}, message {bytes} not null,
            primary key (owner, id))""",
        "alter table tk_sessions add column space {bytes}",
        "create index tk_sessions_spaces on tk_sessions (owner, session) where space is not null",
        "alter table tk_facts add column space {bytes}",
        # A key can be too long to index, so its hash is.
        "alter table tk_facts add column key_hash bigint not null default 0",
        "create index tk_facts_keys on tk_facts (owner, key_hash) where key is not null",
        # Hashes of the ids by which the Responses API names an entry's items and its response.
        """create table tk_aliases (
            owner bigint not null, id bigint not null, alias bigint not null, primary key (owner, id, alias))""",
        "create index tk_aliases_alias on tk_aliases (owner, alias)",
    ),
    (
        # Versions 1 and 2 read this column first in every call, so a process of theirs that still runs stops at once.
        "alter table tk_owners rename column unindexed to waiting",
        "alter table tk_owners add column paused smallint not null default 0",
        "alter table tk_entries add column follows bigint",
        "create index tk_entries_follows on tk_entries (owner, session, id) where follows is not null",
        "alter table tk_sessions add column branched smallint not null default 0",
        "alter table tk_sessions add column resent smallint not null default 0",
        # The fields of an entry that few have, as JSON.
        "alter table tk_entries add column notes {bytes}",
        "alter table tk_texts add column notes {bytes}",
        # Whose text an entry quotes. A source of 0 has been erased, so the entry is due to go.
        """create table tk_quotes (
            owner bigint not null, id bigint not null, place integer not null, source bigint not null,
            primary key (owner, id, place))""",
        "create index tk_quotes_source on tk_quotes (source)",
        "create table tk_tombstones (mark bigint primary key)",
        """create table tk_readings (
            owner bigint not null, model text not null, id bigint not null, sentences {bytes} not null,
            primary key (owner, model, id))""",
    ),
]


def refuse_newer(version: int, name: str) -> None:
    if version > len(MIGRATIONS):
        raise StoreError(
            f"{name} has format {version}, and this threadkeep reads up to {len(MIGRATIONS)}. Upgrade threadkeep."
        )


def stored_version(db: Connection) -> int:
    return int(db.run("select value from tk_settings where name = 'version'")[0][0])


def migrate(db: Connection, version: int, dialect: Mapping[str, str]) -> None:
    """Bring the schema from `version` to the newest, in the caller's transaction."""
    for steps in MIGRATIONS[version:]:
        for step in steps:
            if statement := step.format_map({"only_by_session": "", **dialect}):
                db.run(statement)
    if version == 1:
        _give_results_their_role(db, dialect["message_holds"])
    if version in (1, 2):
        _link_tool_results(db, dialect["message_holds"])
    # Version 1 had no hashes of keys, and version 2 did not fill them in.
    for owner, fact, key in db.run("select owner, id, key from tk_facts where key is not null and key_hash = 0"):
        db.run("update tk_facts set key_hash = ? where owner = ? and id = ?", (key_hash(to_text(key)), owner, fact))
    put_setting(db, "version", str(len(MIGRATIONS)))


def _give_results_their_role(db: Connection, message_holds: str) -> None:
    """Version 1 took a message of Anthropic's tool results for a question of the user's."""
    sql = f"select owner, id from tk_entries where role = 'user' and {message_holds}"
    for owner, entry in db.run(sql, (b'"type":"tool_result"',)):
        if from_columns(db.run(f"{SELECT} and id = ?", (owner, entry))[0]).message.get("role") == "tool":
            db.run("update tk_entries set role = 'tool' where owner = ? and id = ?", (owner, entry))


def _link_tool_results(db: Connection, message_holds: str) -> None:
    """Before version 3, nothing recorded what a memory tool's result quotes, so erasure could not follow it."""
    results = f"select owner, session, id from tk_entries where role = 'tool' and {message_holds}"
    step = f"{SELECT} and session = ? and id <= ? and (id = ? or role = 'assistant') order by id desc limit 2"
    for owner, session, entry in db.run(results, (rb"[{\"id\":",)):
        row, *call = map(from_columns, db.run(step, (owner, session, entry, entry)))
        if row.message and called_tool(row.message, call).endswith(MEMORY_TOOLS):
            row.quotes = quoted_ids(text_of(row.message))
            db.run("update tk_entries set notes = ? where owner = ? and id = ?", (encoded_notes(row), owner, entry))
            db.run_many(INSERT_QUOTE, [(owner, entry, *each) for each in enumerate(row.quotes)])


def setting(db: Connection, name: str) -> str | None:
    found = db.run("select value from tk_settings where name = ?", (name,))
    return found[0][0] if found else None


def put_setting(db: Connection, name: str, value: str) -> None:
    sql = "insert into tk_settings (name, value) values (?, ?) on conflict (name) do update set value = excluded.value"
    db.run(sql, (name, value))
