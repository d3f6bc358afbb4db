"""Entries and owners' states, to and from their columns."""

import re
from typing import Any

from threadkeep._base.json import decode, dumps, encode, to_bytes, to_text
from threadkeep._base.messages import ROLES, text_of
from threadkeep._base.types import Address, OwnerState, Row, digest
from threadkeep._stores import notes
from threadkeep._stores.sql.database import Connection
from threadkeep.errors import StoreError

VERSION = 3
"""Of the schema."""

COLUMNS = (
    "id, session, at, utc_offset, searchable, superseded, tokens, token_offset, position, "
    "pinned, follows, key, format, message, metadata, original, notes"
)
INSERT = f"insert into tk_entries ({COLUMNS}, owner, role, key_hash) values ({', '.join('?' * 20)})"
SELECT = f"select {COLUMNS} from tk_entries where owner = ?"
RECALLABLE = "searchable = 1 and superseded = 0 and role not in ('system', 'developer')"
INSERT_TEXT = "insert into tk_texts (owner, id, utc_offset, metadata, message, notes) values (?, ?, ?, ?, ?, ?)"
INSERT_QUOTE = "insert into tk_quotes (owner, id, place, source) values (?, ?, ?, ?)"
# Like `SELECT`, but if an entry is in `tk_texts`, no column at or after its message is touched.
SELECT_TEXT = """
    select e.id, e.session, e.at, case when t.id is null then e.utc_offset else t.utc_offset end,
        e.searchable, e.superseded, e.tokens, e.token_offset, e.position,
        0, null, null, null, coalesce(t.message, e.message), case when t.id is null then e.metadata else t.metadata end,
        null, case when t.id is null then e.notes else t.notes end
    from tk_entries e left join tk_texts t on t.owner = e.owner and t.id = e.id where e.owner = ?"""

_REMEMBERED = re.compile(r'\{"remembered":(\d{1,18})\}')  # The result of the `remember` tool.
_LARGE_MEDIA = 4096  # In characters. Less is read as quickly as a copy without it.

_STATE = """
    select v.value, o.owner, o.epoch, o.revision, o.newest, o.waiting,
        coalesce(s.session, 0), coalesce(s.messages, 0), coalesce(s.tokens, 0),
        exists (select 1 from tk_sessions other
            where other.owner = o.owner and other.session <> coalesce(s.session, 0) and other.messages > 0),
        coalesce(s.muted, 0), s.space,
        exists (select 1 from tk_sessions spaced where spaced.owner = o.owner and spaced.space is not null),
        s.branched, s.resent, o.paused
    from tk_settings v left join tk_owners o on o.digest = ?
        left join tk_sessions s on s.owner = o.owner and s.digest = ?
    where v.name = 'version'"""


def read_state(db: Connection, address: Address) -> OwnerState:
    [found] = db.run(_STATE, (address.owner_digest, digest(address.session)))
    if int(found[0]) > VERSION:
        raise StoreError(
            f"Another process has upgraded the store to format {found[0]}, and this threadkeep reads up to {VERSION}. "
            "Upgrade threadkeep, and start this process again."
        )
    if found[1] is None:
        return OwnerState(address)
    return OwnerState._make((address, *found[1:11], optional_text(found[11]), *map(bool, found[12:])))


def optional_text(stored: bytes | None) -> str | None:
    return None if stored is None else to_text(stored)


def optional_bytes(text: str | None) -> bytes | None:
    return None if text is None else to_bytes(text)


def read_owners(db: Connection, clauses: str, parameters: tuple[int | str, ...] = ()) -> list[Address]:
    """The owners that `clauses` select and order, from `tk_owners o`."""
    found = db.run(
        f"""select o.user_name, s.name from tk_owners o
            left join tk_sessions s on s.owner = o.owner and o.user_name is null {clauses}""",
        parameters,
    )
    return [Address(None, to_text(name)) if user is None else Address(to_text(user)) for user, name in found]


def key_hash(key: str) -> int:
    return int.from_bytes(digest(key)[:8], "big", signed=True)


def fact_alias(fact: int) -> str:
    return f"remembered {fact}"


def encoded_notes(row: Row) -> bytes | None:
    return encode(noted) if (noted := notes.of(row)) else None


def aliases_of(row: Row) -> set[str]:
    """The names by which an entry is found: the ids of its native items and their response, or of the fact it kept."""
    if row.message.get("role") == "tool" and (facts := _REMEMBERED.findall(text_of(row.message))):
        return {fact_alias(int(fact)) for fact in facts}
    if not isinstance(row.original, list):
        return set()
    ids = [item.get("id") for item in row.original if isinstance(item, dict) and item.get("type") != "item_reference"]
    return {alias for alias in (*ids, (row.metadata or {}).get("response_id")) if isinstance(alias, str)}


def to_columns(row: Row, owner: int) -> tuple[Any, ...]:
    """The parameters of `INSERT`."""
    return (
        row.id,
        row.session_pk,
        row.at,
        row.utc_offset,
        int(row.searchable),
        int(row.superseded),
        row.tokens,
        row.offset,
        row.position,
        int(row.pinned),
        row.follows,
        optional_bytes(row.key),
        row.format,
        encode(row.stored),
        encode(row.metadata) if row.metadata else None,
        None if row.format is None else encode(row.original),
        encoded_notes(row),
        owner,
        row.message["role"],
        None if row.key is None else key_hash(row.key),
    )


def to_text_columns(row: Row, owner: int) -> tuple[Any, ...] | None:
    """The parameters of `INSERT_TEXT`, or None unless the message has much besides its text."""
    content = row.message.get("content")
    parts = content if isinstance(content, list) else []
    media = [part for part in parts if part["type"] != "text"]
    if audio := row.message.get("audio"):
        media.append(audio)
    if not media or len(dumps(media)) < _LARGE_MEDIA:
        return None
    message = {key: value for key, value in row.message.items() if key != "audio"}
    if parts:
        message["content"] = [part for part in parts if part["type"] == "text"]
    metadata = encode(row.metadata) if row.metadata else None
    return owner, row.id, row.utc_offset, metadata, encode(message), encoded_notes(row)


def from_columns(columns: tuple[Any, ...]) -> Row:
    """A row from the columns of `SELECT`. If its bytes are damaged, its `message` is empty."""
    entry, session, at, utc_offset, searchable, superseded, tokens, offset, position, pinned, *contents = columns
    follows, key, form, body, metadata, original, noted = contents
    row = Row(
        message={},
        at=at,
        utc_offset=utc_offset,
        searchable=bool(searchable),
        superseded=bool(superseded),
        pinned=bool(pinned),
        follows=follows,
        format=form,
        id=entry,
        session_pk=session,
        tokens=tokens,
        offset=offset,
        position=position,
    )
    row.size = len(body or b"")
    try:
        row.key = key and to_text(key)
        row.metadata = metadata and decode(metadata)
        row.original = original and decode(original)
        if noted:
            notes.apply(row, decode(noted))
        message = decode(body)
    except (ValueError, AttributeError):
        return row
    if isinstance(message, dict) and message.get("role") in ROLES:
        row.set_message(message)
    return row
