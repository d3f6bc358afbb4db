"""The record of whether a SQLite file may still hold copies of erased rows, and so needs a vacuum.

It is kept in the file, so that it outlasts a crash and other processes see it.
"""

import secrets

from threadkeep._stores.sql.database import Connection, DeferredScrub
from threadkeep._stores.sql.schema import put_setting, setting

_RESIDUE, _DEFERRED = "residue", "residue_deferred"


def note(db: Connection) -> None:
    """Call it in the transaction that erases. A server keeps no such record, since its vacuum blocks nobody."""
    if not db.is_server:
        put_setting(db, _RESIDUE, secrets.token_hex(8))


def latest(db: Connection) -> str | None:
    """A token for the last erasure, or None if a vacuum has followed it."""
    return setting(db, _RESIDUE)


def defer(db: Connection, token: str) -> None:
    put_setting(db, _DEFERRED, token)


def deferred(db: Connection) -> DeferredScrub | None:
    if setting(db, _DEFERRED) is None:
        return None
    [(size,)] = db.run("select page_count * page_size from pragma_page_count, pragma_page_size")
    [(activity,)] = db.run("select sum(value) from tk_counters")
    return DeferredScrub(size, activity)


def clear(db: Connection, token: str) -> None:
    """Record a vacuum that began after the erasure `token`. If another has come since, all stays due."""
    if latest(db) in (token, None):
        db.run("delete from tk_settings where name in (?, ?)", (_RESIDUE, _DEFERRED))
