"""Entries that hold the text of other entries or of facts, and so are erased with them. They may be another owner's."""

from collections import defaultdict
from collections.abc import Sequence

from threadkeep._base.types import Address
from threadkeep._stores.sql.database import Connection, run_for_ids
from threadkeep._stores.sql.rows import read_owners


def sources_erased(db: Connection, ids: Sequence[int]) -> None:
    """Mark the entries that quote these. The mark outlasts a crash, so the next erasure finishes the work."""
    run_for_ids(db, "update tk_quotes set source = 0 where source in ({})", None, ids)


def spare(db: Connection, owner: int, session: int) -> None:
    """Take the mark off the entries of one session."""
    sql = """delete from tk_quotes where source = 0 and owner = ?
        and id in (select id from tk_entries where owner = ? and session = ?)"""
    db.run(sql, (owner, owner, session))


def due(db: Connection) -> dict[Address, list[int]]:
    """The marked entries, by owner."""
    by_owner = defaultdict(list)
    for owner, entry in db.run("select distinct owner, id from tk_quotes where source = 0"):
        by_owner[owner].append(entry)
    return {
        address: ids for owner, ids in by_owner.items() for address in read_owners(db, "where o.owner = ?", (owner,))
    }
