"""What the sentence models have made of entries, as a store sees it: opaque bytes, by model and entry."""

from collections.abc import Mapping, Sequence

from threadkeep._base.types import Address
from threadkeep._stores.sql.database import Connection
from threadkeep._stores.sql.reader import Reader
from threadkeep._stores.sql.rows import read_owners
from threadkeep._stores.sql.writer import Writer

_OF_MODEL = "from tk_readings where owner = ? and model = ?"


def between(reader: Reader, model: str, after: int, last: int) -> dict[int, bytes]:
    sql = f"select id, sentences {_OF_MODEL} and id > ? and id <= ?"
    return dict(reader.db.run(sql, (reader.state.owner_pk, model, after, last)))


def ids_after(reader: Reader, model: str, after: int) -> list[int]:
    return [
        entry for (entry,) in reader.db.run(f"select id {_OF_MODEL} and id > ?", (reader.state.owner_pk, model, after))
    ]


def last_id(reader: Reader, model: str) -> int:
    return int(reader.db.run(f"select coalesce(max(id), 0) {_OF_MODEL}", (reader.state.owner_pk, model))[0][0])


def owners_behind(db: Connection, model: str) -> list[Address]:
    has_newest = "select 1 from tk_readings r where r.owner = o.owner and r.model = ? and r.id >= o.newest"
    return read_owners(db, f"where o.newest > 0 and not exists ({has_newest}) order by o.owner", (model,))


def put(writer: Writer, model: str, readings: Mapping[int, bytes]) -> None:
    sql = "insert into tk_readings (owner, model, id, sentences) values (?, ?, ?, ?) on conflict do nothing"
    writer.db.run_many(sql, [(writer.state.owner_pk, model, *each) for each in readings.items()])


def erase(writer: Writer, ids: Sequence[int]) -> None:
    keys = [(writer.state.owner_pk, model, entry) for model in models(writer) for entry in ids]
    writer.db.run_many(f"delete {_OF_MODEL} and id = ?", keys)


def models(reader: Reader) -> list[str]:
    """Those that have read some entry of the owner's."""
    found, sql = [""], "select min(model) from tk_readings where owner = ? and model > ?"
    while model := reader.db.run(sql, (reader.state.owner_pk, found[-1]))[0][0]:
        found.append(model)
    return found[1:]


def drop(writer: Writer, model: str) -> None:
    writer.db.run(f"delete {_OF_MODEL}", (writer.state.owner_pk, model))
