"""A store: access to one owner's data at a time, on any database."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from threadkeep._base.cache import Caches
from threadkeep._base.json import to_text
from threadkeep._base.secrets import Mode, Secret, blanked, masked
from threadkeep._base.types import Address, OwnerState
from threadkeep._stores.sql.database import Database, DeferredScrub
from threadkeep._stores.sql.reader import Reader
from threadkeep._stores.sql.rows import read_owners, read_state
from threadkeep._stores.sql.writer import Writer


class Store:
    """Hands out a `Reader` or a `Writer` for an owner. SQLite and PostgreSQL differ only in their `Database`."""

    root: Path | None = None
    """The folder of a `jsonl:` store. No export may be written into it."""

    secrets: Mode = "mask"
    """The `secrets=` option, which `masked` and `blanked` apply to text that is used outside its own session."""

    def __init__(self, database: Database, *, is_read_only: bool = False) -> None:
        self.database, self.caches, self.is_read_only = database, Caches(), is_read_only

    @contextmanager
    def reading(self, address: Address) -> Iterator[Reader]:
        with self.database.reading() as db:
            yield Reader(db, read_state(db, address))

    @contextmanager
    def reading_on(self, state: OwnerState) -> Iterator[Reader]:
        """Like `reading`, for a call that has the owner's state already. It keeps no other thread waiting."""
        with self.database.querying() as db:
            yield Reader(db, state)

    @contextmanager
    def writing(self, address: Address, *others: Address) -> Iterator[Writer]:
        """A transaction on the owner of `address`, which may also touch the owners of `others`."""
        with self.database.writing(address.owner_digest, *(other.owner_digest for other in others)) as db:
            yield Writer(db, read_state(db, address))

    def masked(self, text: str, *, passwords: bool = True) -> str:
        return text if self.secrets == "send" else masked(text, passwords=passwords)

    def blanked(self, text: str, found: Sequence[Secret] | None = None, *, passwords: bool = True) -> str:
        return text if self.secrets == "send" else blanked(text, found, passwords=passwords)

    def owners(self) -> list[Address]:
        """Every user and every anonymous session."""
        with self.database.reading() as db:
            return read_owners(db, "order by o.owner")

    def users(self) -> list[str]:
        with self.database.reading() as db:
            found = db.run("select user_name from tk_owners where user_name is not null")
        return sorted(to_text(user) for (user,) in found)

    def save(self) -> None:
        self.database.save()

    def scrub(self, *, defer: bool = False) -> None:
        self.database.scrub(defer=defer)

    def deferred_scrub(self) -> DeferredScrub | None:
        return self.database.deferred_scrub()

    def finish_scrub(self) -> None:
        if self.deferred_scrub():
            self.database.scrub()

    def verify(self) -> tuple[list[str], list[str]]:
        """What is wrong below the level of entries, and what was wrong and has been put right."""
        return self.database.verify(), []

    def restore(self, address: Address) -> bool:
        """Read an owner's entries again, if the store has another copy of them."""
        return False

    def close(self) -> None:
        self.database.close()
        self.caches.drop()
