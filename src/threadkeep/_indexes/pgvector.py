"""Exact search with pgvector, in a column of the store's own table of vectors.

A row holds its vector either packed, as in any store, or in `embedding`. So deleting the row erases
both kinds, and a store can take up the extension at any time.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from threadkeep._indexes.stored import PACKED, Ids, Page, Vectors

Run = Callable[[str, Sequence[Any]], list[Any]]

MOST_DIMENSIONS = 16_000

_SCHEMA = """select t.typnamespace::regnamespace::text from pg_attribute a join pg_type t on t.oid = a.atttypid
    where a.attrelid = 'tk_vectors'::regclass and a.attname = 'embedding'
    and has_schema_privilege(t.typnamespace, 'usage')"""
_INSTALLABLE = """select 1 from pg_available_extensions where name = 'vector'
    and pg_has_role((select relowner from pg_class where oid = 'tk_vectors'::regclass), 'usage')"""
_INSTALL = """do $$ begin
    create extension if not exists vector;
    execute format('alter table tk_vectors add column if not exists embedding %s.vector',
        (select extnamespace::regnamespace from pg_extension where extname = 'vector'));
    alter table tk_vectors alter embedding set storage main, alter embedding set statistics 0;
    exception when insufficient_privilege or feature_not_supported then null;
    end $$"""


class Column:
    """The `embedding` column. `schema` is where the extension is, which need not be on the search path."""

    def __init__(self, schema: str) -> None:
        self._fill = f"""update tk_vectors set vector = '', embedding = ?::{schema}.vector
            where owner = ? and id = ?"""
        self._nearest = f"""select id, case when length(vector) = 0
                then embedding operator({schema}.<#>) ?::{schema}.vector end as distance
            from tk_vectors where owner = ? {{among}}
                and (length(vector) = ? or length(vector) = 0 and {schema}.vector_dims(embedding) = ?)
            order by distance nulls first, id limit ?"""

    def fill(self, run: Run, owner: int, page: Page) -> None:
        """Move packed vectors, whose rows exist, into the column."""
        for entry, packed in page:
            run(self._fill, (_literal(np.frombuffer(packed, PACKED)), owner, entry))

    def search(
        self, run: Run, owner: int, vector: Vectors, limit: int, among: Ids | None = None
    ) -> list[tuple[int, float]] | None:
        """The nearest ids, best first, or None if some of the owner's vectors are still packed."""
        condition, ids = "", []
        if among is not None:
            condition, ids = "and id = any(?::bigint[])", [_array_literal(among)]
        sql, size = self._nearest.replace("{among}", condition), len(vector)
        found = run(sql, (_literal(vector), owner, *ids, size * PACKED.itemsize, size, limit))
        if found and found[0][1] is None:
            return None
        return [(entry, max(-1.0, min(1.0, -distance))) for entry, distance in found]


def packed(run: Run, owner: int, dimensions: int, limit: int) -> Page:
    sql = "select id, vector from tk_vectors where owner = ? and length(vector) = ? order by id limit ?"
    return run(sql, (owner, dimensions * PACKED.itemsize, limit))


def find(run: Run) -> Column | None:
    found = run(_SCHEMA, ())
    return Column(found[0][0]) if found else None


def installable(run: Run) -> bool:
    """Whether the server has the extension, and this role owns the table."""
    return bool(run(_INSTALLABLE, ()))


def install(run: Run) -> None:
    """Add the extension and the column, or nothing if this role may not."""
    run(_INSTALL, ())


def _literal(vector: Vectors) -> str:
    return str(vector.tolist())


def _array_literal(ids: Ids) -> str:
    return "{" + ",".join(map(str, ids.tolist())) + "}"
