"""The word index as a store sees it: opaque blocks, each covering a range of one owner's entry ids."""

from typing import NamedTuple

from threadkeep._stores.sql.reader import Reader
from threadkeep._stores.sql.writer import Writer


class Span(NamedTuple):
    """A block's place. `size` is in ordinary messages; a very long one counts as many."""

    first_id: int
    last_id: int
    size: int
    version: int


def spans(reader: Reader) -> list[Span]:
    sql = "select first_id, last_id, size, version from tk_terms where owner = ? order by last_id"
    return [Span(*columns) for columns in reader.db.run(sql, (reader.state.owner_pk,))]


def load(reader: Reader, span: Span) -> bytes | None:
    """The block's bytes, unless it has been merged away since `span` was read."""
    sql = "select block from tk_terms where owner = ? and last_id = ? and first_id = ?"
    found = reader.db.run(sql, (reader.state.owner_pk, span.last_id, span.first_id))
    return found[0][0] if found else None


def put(writer: Writer, span: Span, block: bytes) -> None:
    """Store a block in place of those from its first id on."""
    drop_from(writer, span.first_id)
    writer.db.run(
        "insert into tk_terms (owner, last_id, first_id, size, version, block) values (?, ?, ?, ?, ?, ?)",
        (writer.state.owner_pk, span.last_id, span.first_id, span.size, span.version, block),
    )


def drop_from(writer: Writer, entry: int) -> None:
    writer.db.run("delete from tk_terms where owner = ? and last_id >= ?", (writer.state.owner_pk, entry))


def recount(writer: Writer) -> None:
    """Set the owner's count of entries that no block covers."""
    owner = writer.state.owner_pk
    writer.db.run(
        """update tk_owners set waiting = (select count(*) from tk_entries where owner = ?
            and id > (select coalesce(max(last_id), 0) from tk_terms where owner = ?)) where owner = ?""",
        (owner, owner, owner),
    )


def replace(writer: Writer, span: Span, block: bytes) -> None:
    sql = "update tk_terms set block = ? where owner = ? and last_id = ?"
    writer.db.run(sql, (block, writer.state.owner_pk, span.last_id))
