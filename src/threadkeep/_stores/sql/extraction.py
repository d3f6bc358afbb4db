"""Which of the users' messages the extractor has yet to read."""

from collections.abc import Iterator

from threadkeep._base.types import END, Address, Row
from threadkeep._stores.sql.database import Connection
from threadkeep._stores.sql.reader import Reader
from threadkeep._stores.sql.rows import read_owners
from threadkeep._stores.sql.writer import Writer

_UNREAD = """from tk_sessions talk join tk_entries e
        on e.owner = talk.owner and e.session = talk.session and e.id > talk.extracted
    where talk.owner = {owner} and e.role = 'user' and e.searchable = 1 and e.superseded = 0"""


def unread(reader: Reader, limit: int) -> list[tuple[int, int]]:
    """The ids and sizes in tokens of the owner's unread messages, oldest first."""
    sql = f"select e.id, e.tokens {_UNREAD.format(owner='?')} order by e.id limit ?"
    return [(entry, tokens) for entry, tokens in reader.db.run(sql, (reader.state.owner_pk, limit))]


def unread_by_space(reader: Reader, limit: int, *, afresh: bool = False) -> Iterator[list[tuple[int, int]]]:
    """`unread` for each space, starting with that of the oldest. No request to the model mixes two."""
    owner, waiting = reader.state.owner_pk, _UNREAD.format(owner="?")
    waiting = waiting.replace("talk.extracted", "0") if afresh else waiting
    for (space,) in reader.db.run(f"select talk.space {waiting} group by talk.space order by min(e.id)", (owner,)):
        sql = f"select e.id, e.tokens {waiting} and coalesce(talk.space, ?) = ? order by e.id limit ?"
        yield [(entry, tokens) for entry, tokens in reader.db.run(sql, (owner, b"", space or b"", limit))]


def users_behind(db: Connection) -> list[Address]:
    """The users who have an unread message."""
    has_unread = f"exists (select 1 {_UNREAD.format(owner='o.owner')})"
    return read_owners(db, f"where o.user_name is not null and {has_unread} order by o.owner")


def around(reader: Reader, row: Row) -> tuple[int | None, int | None]:
    """The ids of the assistant's last entry before a user's message, and of its last in that message's turn."""
    talk, key = (
        "from tk_entries where owner = ? and session = ? and superseded = 0",
        (reader.state.owner_pk, row.session_pk),
    )
    sql = f"""select (select max(id) {talk} and role in ('user', 'assistant') and id < ?),
        (select max(id) {talk} and role = 'assistant' and id > ?
            and id < coalesce((select min(id) {talk} and role = 'user' and id > ?), {END}))"""
    before, reply = reader.db.run(sql, (*key, row.id) * 3)[0]
    return before, reply


def start_again(writer: Writer) -> None:
    """Delete the owner's learned facts, but for the withdrawn, and mark all their messages as unread."""
    for fact, learned in writer.stored_facts(superseded=True):
        if learned and not learned.withdrawn:
            writer.delete_fact(fact.id)
    writer.db.run("update tk_sessions set extracted = 0 where owner = ?", (writer.state.owner_pk,))
    writer.new_revision()
    writer.erased = True
