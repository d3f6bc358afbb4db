"""Leases, by which one worker at a time, in any process, does a piece of background work."""

from threadkeep._base.types import OwnerState
from threadkeep._stores.sql.database import Connection, Database
from threadkeep._stores.sql.writer import stamp

LEASE_SECONDS = 10.0
"""How long the work of a process that died waits for another. A live holder renews its lease."""

EMBEDDING = 0
"""In place of a session: the work on all of an owner's vectors."""

EXTRACTION = -1
"""In place of a session: learning facts from all of an owner's messages."""

_MINE = "owner = ? and session = ? and holder = ?"


class Lease:
    """The right to work on one session. Erasing in that session, or all of its owner, ends the lease."""

    def __init__(self, database: Database, state: OwnerState, session: int) -> None:
        self._database, self._lock = database, state.address.owner_digest
        self._key = (state.owner_pk, session, stamp())
        self._taken = False

    def claim(self) -> bool:
        """False if another worker holds it, or the owner is gone."""
        owner, session, holder = self._key
        with self._database.writing(self._lock) as db:
            now = db.now()
            db.run(
                """insert into tk_jobs (owner, session, holder, until)
                    select owner, ?, ?, ? from tk_owners where owner = ?
                    on conflict (owner, session) do update set holder = excluded.holder, until = excluded.until
                    where tk_jobs.until < ?""",
                (session, holder, _expiry(now), owner, now),
            )
            self._taken = self.held(db)
        return self._taken

    def renew(self) -> None:
        with self._database.writing(self._lock) as db:
            db.run(f"update tk_jobs set until = ? where {_MINE}", (_expiry(db.now()), *self._key))

    def held(self, db: Connection) -> bool:
        return bool(db.run(f"select 1 from tk_jobs where {_MINE}", self._key))

    def finish(self, db: Connection) -> bool:
        """Give it up in the transaction that stores the work's result. Returns whether it was still held."""
        self._taken = False
        return bool(db.run(f"delete from tk_jobs where {_MINE} returning 1", self._key))

    def release(self) -> None:
        """Give it up with no result. After `finish`, this does nothing."""
        if self._taken:
            with self._database.writing(self._lock) as db:
                self.finish(db)


def _expiry(now: int) -> int:
    return now + int(LEASE_SECONDS * 10**6)
