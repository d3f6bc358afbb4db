"""What a store keeps about vectors: their model, how far embedding has come, and what is to be deleted."""

import hashlib
import secrets
from collections.abc import Iterable, Sequence

from threadkeep._base.types import END, Address, OwnerState
from threadkeep._stores.sql.database import Connection, run_for_ids
from threadkeep._stores.sql.rows import RECALLABLE, read_owners
from threadkeep._stores.sql.schema import setting
from threadkeep._stores.sql.writer import stamp

IN_STORE = "store"
"""The key of the index that is the store's own table."""

_MODEL_PREFIX = "vectors:"  # Followed by an index's key, it names the setting that holds that index's embedding model.
_LATEST_FIRST = "order by o.newest desc limit ?"


def model_setting(index: str) -> str:
    return _MODEL_PREFIX + index


def register_index(db: Connection, index: str, model: str) -> None:
    """Record the model of an index, unless it has one. From here on, erasures are queued for it."""
    sql = "insert into tk_settings (name, value) values (?, ?) on conflict do nothing"
    db.run_many(sql, [("id", secrets.token_hex(16)), (model_setting(index), model)])


def external_models(db: Connection) -> dict[str, str]:
    """The model on record for each external index that the store has used, by the index's key."""
    found = db.run("select name, value from tk_settings where name like ?", (f"{_MODEL_PREFIX}%",))
    return {name.removeprefix(_MODEL_PREFIX): model for name, model in found if name != model_setting(IN_STORE)}


def scope(db: Connection, address: Address) -> str:
    """The hash that identifies an owner in an external index. It includes the store's id: stores may share one."""
    return hashlib.sha256((setting(db, "id") or "").encode() + address.owner_digest).hexdigest()


def embedded_through(db: Connection, state: OwnerState) -> int:
    """The id up to which the owner's entries have been embedded."""
    found = db.run("select embedded from tk_owners where owner = ?", (state.owner_pk,))
    return found[0][0] if found else 0


def advance(db: Connection, state: OwnerState, old: int, new: int) -> None:
    """Record that embedding has reached `new`, unless another job moved it from `old` or the epoch has changed."""
    sql = "update tk_owners set embedded = ? where owner = ? and epoch = ? and embedded = ?"
    db.run(sql, (new, state.owner_pk, state.epoch, old))


def reset_progress(db: Connection) -> None:
    db.run("update tk_owners set embedded = 0 where embedded > 0")


def owners_behind(db: Connection) -> list[Address]:
    """The owners who have entries that are not yet embedded."""
    return read_owners(db, f"where o.embedded < o.newest {_LATEST_FIRST}", (END,))


def recent_owners(db: Connection, limit: int) -> list[Address]:
    return read_owners(db, _LATEST_FIRST, (limit,))


def embeddable(db: Connection, state: OwnerState, after: int, limit: int) -> list[int]:
    """The ids of entries to embed: those that are searchable, live and not instructions."""
    sql = f"select id from tk_entries where owner = ? and id > ? and {RECALLABLE} order by id limit ?"
    return [entry for (entry,) in db.run(sql, (state.owner_pk, after, limit))]


def still_embeddable(db: Connection, state: OwnerState, ids: Sequence[int]) -> set[int]:
    sql = f"select id from tk_entries where owner = ? and {RECALLABLE} and id in ({{}})"
    return {entry for (entry,) in run_for_ids(db, sql, state.owner_pk, ids)}


def version(db: Connection, state: OwnerState) -> tuple[int, ...]:
    """A value that changes whenever the owner's stored vectors do, other than by appending."""
    found = db.run("select epoch, vector_epoch from tk_owners where owner = ?", (state.owner_pk,))
    return tuple(found[0]) if found else ()


def page(db: Connection, state: OwnerState, after: int, limit: int) -> list[tuple[int, bytes]]:
    sql = "select id, vector from tk_vectors where owner = ? and id > ? order by id limit ?"
    return db.run(sql, (state.owner_pk, after, limit))


def stored_ids(db: Connection, state: OwnerState, after: int, limit: int) -> list[int]:
    sql = "select id from tk_vectors where owner = ? and id > ? order by id limit ?"
    return [entry for (entry,) in db.run(sql, (state.owner_pk, after, limit))]


def put(db: Connection, state: OwnerState, vectors: dict[int, bytes]) -> None:
    if vectors and stored_ids(db, state, min(vectors) - 1, 1):
        _new_version(db, state)
    db.run_many(
        """insert into tk_vectors (owner, id, vector) values (?, ?, ?)
            on conflict (owner, id) do update set vector = excluded.vector""",
        [(state.owner_pk, entry, vector) for entry, vector in vectors.items()],
    )


def delete(db: Connection, state: OwnerState, ids: Sequence[int]) -> None:
    run_for_ids(db, "delete from tk_vectors where owner = ? and id in ({})", state.owner_pk, ids)
    _new_version(db, state)


def _new_version(db: Connection, state: OwnerState) -> None:
    db.run("update tk_owners set vector_epoch = ? where owner = ?", (stamp(), state.owner_pk))


def erase(db: Connection, state: OwnerState, ids: Sequence[int]) -> None:
    """Delete stored vectors, and queue their deletion from every external index that the store has used."""
    delete(db, state, ids)
    for index in external_models(db):
        queue_once(db, index, scope(db, state.address), ids)


def queue_once(db: Connection, index: str, owner_scope: str, ids: Iterable[int]) -> None:
    """Queue ids for immediate deletion from an external index. One that is already queued keeps its due time."""
    sql = "insert into tk_erasures (index_key, scope, id, due) values (?, ?, ?, 0) on conflict do nothing"
    db.run_many(sql, [(index, owner_scope, entry) for entry in ids])


def queue(db: Connection, index: str, owner_scope: str, ids: Iterable[int], due: int) -> None:
    """Have ids deleted from an external index once the time `due` has come."""
    db.run_many(
        """insert into tk_erasures (index_key, scope, id, due) values (?, ?, ?, ?)
            on conflict (index_key, scope, id) do update set due = excluded.due""",
        [(index, owner_scope, entry, due) for entry in ids],
    )


def unqueue(db: Connection, index: str, owner_scope: str, ids: Iterable[int], due_by: int) -> None:
    sql = "delete from tk_erasures where index_key = ? and scope = ? and id = ? and due <= ?"
    db.run_many(sql, [(index, owner_scope, entry, due_by) for entry in ids])


def pending_deletions(db: Connection, owner_scope: str) -> dict[str, list[int]]:
    """A scope's queued ids, due or not, for each index that has any."""
    sql = "select id from tk_erasures where index_key = ? and scope = ?"
    found = {index: [entry for (entry,) in db.run(sql, (index, owner_scope))] for index in external_models(db)}
    return {index: ids for index, ids in found.items() if ids}


def queued(db: Connection, index: str, limit: int) -> list[tuple[str, int]]:
    """Scopes and ids whose deletion is due."""
    sql = "select scope, id from tk_erasures where index_key = ? and due <= ? order by scope, id limit ?"
    return db.run(sql, (index, db.now(), limit))
