"""Marks that keep a client from storing erased messages again, when it sends its history.

A mark is 40 bits of a hash of the owner and of a model's reply, or of a call's id. A user's message is known by the
reply that followed it, so no mark derives from the user's own words.
"""

from collections.abc import Collection, Iterator, Sequence

from threadkeep._base.identity import fingerprint
from threadkeep._base.messages import Message
from threadkeep._base.types import Address, digest
from threadkeep._stores.sql.database import Connection, chunks


def marks(owner: Address, history: Sequence[Message], places: Collection[int]) -> dict[int, int]:
    """The mark of each message at one of `places`. A question with no reply has none."""
    return {
        place: int.from_bytes(digest(f"{owner.owner_digest.hex()} {name}")[:5])
        for place, name in _names(history, places)
    }


def _names(history: Sequence[Message], places: Collection[int]) -> Iterator[tuple[int, str]]:
    reply = None
    for place in reversed(range(min(places, default=len(history)), len(history))):
        role = history[place]["role"]
        reply = place if role == "assistant" else reply
        if place in places and role == "tool":
            yield place, f"result {history[place]['tool_call_id']}"
        elif place in places and reply is not None:
            yield place, f"{reply - place} before {fingerprint(history[reply]).hex()}"


def put(db: Connection, found: Collection[int]) -> None:
    db.run_many("insert into tk_tombstones (mark) values (?) on conflict do nothing", [(mark,) for mark in found])


def among(db: Connection, wanted: Sequence[int]) -> set[int]:
    sql = "select mark from tk_tombstones where mark in ({})"
    return {mark for some in chunks(wanted) for (mark,) in db.run(sql.format(",".join("?" * len(some))), some)}
