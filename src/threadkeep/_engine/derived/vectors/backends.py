"""The two places where vectors live: the store's own table, or an outside index."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, compress, groupby
from typing import NamedTuple

import numpy as np

from threadkeep._base.types import END, OwnerState, digest
from threadkeep._indexes import pgvector
from threadkeep._indexes.external import DimensionsError, ExternalIndex
from threadkeep._indexes.stored import Block, Ids, Matrix, Vectors, nearest, pack, unpack
from threadkeep._stores.sql import vectors as table
from threadkeep._stores.sql.database import Connection, Database
from threadkeep._stores.store import Store
from threadkeep.errors import StoreError

Commit = Callable[[Connection], set[int]]
"""Ends a batch within a transaction, and gives the ids whose vectors may be kept."""

Neighbours = list[tuple[int, float]]
"""Entry ids with their cosines, the nearest first."""

_CACHE_MEGABYTES = 256
_PAGE = 2048
_MOST_IDS_SENT = 8192
_MOST_FOUND = 8192  # Within what Milvus and Chroma give for one search.
_IN_FLIGHT_MICROS = 120 * 10**6


class Among(NamedTuple):
    """The entries that a filter lets a search find, and how many others there are."""

    ids: Ids
    others: int


def _ask_server(search: Callable[[int, Ids | None], Neighbours], limit: int, among: Among | None) -> Neighbours:
    """The nearest that pass. `search` takes how many to find, and the ids to look among or None for all.

    For a broad filter it is cheaper to ask for more, and drop some. The ids are sent only if too few are left.
    """
    if among is None:
        return search(limit, None)
    if among.others <= limit or len(among.ids) > _MOST_IDS_SENT:
        twice_enough = 2 * limit * (len(among.ids) + among.others) // max(len(among.ids), 1)
        asked = min(limit + among.others, twice_enough, _MOST_FOUND)
        found = search(asked, None)
        passing = list(compress(found, np.isin([entry for entry, _ in found], among.ids)))
        if len(passing) >= limit or len(found) < asked:
            return passing[:limit]
    batches = (among.ids[first : first + _MOST_IDS_SENT] for first in range(0, len(among.ids), _MOST_IDS_SENT))
    nearest = [pair for ids in batches for pair in search(limit, ids)]
    return sorted(nearest, key=lambda pair: -pair[1])[:limit]


def paged(
    database: Database, read: Callable[[Connection, OwnerState, int, int], list[int]], state: OwnerState, after: int
) -> list[int]:
    """All the ids that `read` gives, in steps short enough to let a turn in between."""
    ids: list[int] = []
    while True:
        with database.reading() as db:
            found = read(db, state, ids[-1] if ids else after, _PAGE)
        ids += found
        if len(found) < _PAGE:
            return ids


class SqlVectors:
    """Vectors in the store's own table, searched exactly in this process."""

    key = table.IN_STORE

    def __init__(self, store: Store) -> None:
        self._database = store.database
        self._cache = store.caches.new(lambda: Matrix(_CACHE_MEGABYTES * 2**20), _CACHE_MEGABYTES)

    def search(self, state: OwnerState, vector: Vectors, limit: int, among: Among | None = None) -> Neighbours:
        with self._database.reading() as db:
            version = table.version(db, state)
        holding = partial(self._cache.holding, state.address, None, (state.owner_pk, version, len(vector)))
        with holding() as matrix:
            kept, newest = list(matrix.blocks), matrix.newest

        def read(after: int) -> Iterator[Block]:
            while True:
                with self._database.reading() as db:
                    if not (page := table.page(db, state, after, _PAGE)):
                        return
                block = unpack(page, len(vector))
                with holding() as matrix:
                    matrix.keep(block, after, page[-1][0])
                after = page[-1][0]
                yield block

        return nearest(chain(kept, read(newest)), vector, limit, among and among.ids)

    def ids(self, state: OwnerState) -> set[int]:
        return set(paged(self._database, table.stored_ids, state, 0))

    def put(self, state: OwnerState, ids: Sequence[int], vectors: Vectors, commit: Commit) -> None:
        packed = dict(zip(ids, map(pack, vectors), strict=True))
        with self._database.writing(state.address.owner_digest) as db:
            self._keep(db, state, {entry: packed[entry] for entry in sorted(commit(db))}, vectors.shape[-1])

    def delete(self, state: OwnerState, ids: Sequence[int]) -> None:
        with self._database.writing(state.address.owner_digest) as db:
            table.delete(db, state, ids)

    def erase_queued(self) -> float | None:
        """Nothing is ever queued: these vectors go in the transaction that erases their entries."""
        return None

    def fits(self, vector: Vectors) -> bool:
        return True

    def reset(self) -> None:
        """Never needed: the table takes vectors of any size."""

    def close(self) -> None:
        """The store closes its own table."""

    def _keep(self, db: Connection, state: OwnerState, packed: dict[int, bytes], dimensions: int) -> None:
        table.put(db, state, packed)


class PgVectors(SqlVectors):
    """The server searches, so no process holds vectors in memory. Those too long for it stay packed."""

    def __init__(self, store: Store, column: pgvector.Column) -> None:
        super().__init__(store)
        self._column = column

    def search(self, state: OwnerState, vector: Vectors, limit: int, among: Among | None = None) -> Neighbours:
        if len(vector) > pgvector.MOST_DIMENSIONS:
            return super().search(state, vector, limit, among)
        return _ask_server(partial(self._nearest, state, vector), limit, among)

    def _nearest(self, state: OwnerState, vector: Vectors, limit: int, ids: Ids | None) -> Neighbours:
        while True:
            with self._database.reading() as db:
                found = self._column.search(db.run, state.owner_pk, vector, limit, ids)
            if found is not None:
                return found
            with self._database.writing(state.address.owner_digest) as db:  # These date from before the extension.
                self._column.fill(db.run, state.owner_pk, pgvector.packed(db.run, state.owner_pk, len(vector), _PAGE))

    def _keep(self, db: Connection, state: OwnerState, packed: dict[int, bytes], dimensions: int) -> None:
        if dimensions > pgvector.MOST_DIMENSIONS:
            super()._keep(db, state, packed, dimensions)
        else:
            table.put(db, state, dict.fromkeys(packed, b""))
            self._column.fill(db.run, state.owner_pk, list(packed.items()))


def store_backend(store: Store) -> SqlVectors:
    """With pgvector if the store is on a server that has it, and this role may use it."""
    with store.database.reading() as db:
        if not db.is_server:
            return SqlVectors(store)
        column = pgvector.find(db.run)
        if column is None and pgvector.installable(db.run):
            with store.database.writing(b"pgvector") as alone:
                pgvector.install(alone.run)
            column = pgvector.find(db.run)
    return PgVectors(store, column) if column else SqlVectors(store)


class ExternalVectors:
    """Vectors in Milvus or Chroma. Deletions wait in the store until the index has confirmed them."""

    def __init__(self, database: Database, index: ExternalIndex) -> None:
        self.key = digest(str(index.spec)).hex()[:16]
        self._database, self._index = database, index

    def search(self, state: OwnerState, vector: Vectors, limit: int, among: Among | None = None) -> Neighbours:
        def search(most: int, ids: Ids | None) -> Neighbours:
            return self._index.search(self._scope(state), vector, most, None if ids is None else ids.tolist())

        return _ask_server(search, limit, among)

    def ids(self, state: OwnerState) -> set[int]:
        return self._index.ids(self._scope(state))

    def put(self, state: OwnerState, ids: Sequence[int], vectors: Vectors, commit: Commit) -> None:
        """The ids are queued for deletion first, so that not even a crash leaves an erased entry's vector."""
        scope, lock = self._scope(state), state.address.owner_digest
        if ids:
            with self._database.writing(lock) as db:
                table.queue(db, self.key, scope, ids, db.now() + _IN_FLIGHT_MICROS)
            try:
                self._index.upsert(scope, ids, vectors)
            except StoreError:
                with suppress(StoreError), self._database.writing(lock) as db:
                    table.queue(db, self.key, scope, ids, 0)
                raise
        with self._database.writing(lock) as db:
            kept = commit(db)
            table.unqueue(db, self.key, scope, kept, END)
            table.queue(db, self.key, scope, set(ids) - kept, 0)

    def delete(self, state: OwnerState, ids: Sequence[int]) -> None:
        self._index.delete(self._scope(state), ids)

    def erase_queued(self) -> float | None:
        """A job that deletes what erasure has queued for this index."""
        with self._database.reading() as db:
            started, due = db.now(), table.queued(db, self.key, _PAGE)
        for scope, pairs in groupby(due, lambda pair: pair[0]):
            ids = [entry for _, entry in pairs]
            self._index.delete(scope, ids)
            with self._database.writing() as db:
                table.unqueue(db, self.key, scope, ids, started)
        return 0 if due else None

    def fits(self, vector: Vectors) -> bool:
        """Whether the collection takes vectors of this size. Raises if the index is down."""
        try:
            self._index.search("0" * 64, vector, 1)
        except DimensionsError:
            return False
        return True

    def reset(self) -> None:
        self._index.reset()

    def close(self) -> None:
        self._index.close()

    def _scope(self, state: OwnerState) -> str:
        with self._database.reading() as db:
            return table.scope(db, state.address)


VectorBackend = SqlVectors | ExternalVectors
