"""Tombstones keep a client from storing erased messages again, when it sends its history.

A mark is 40 bits of a hash of the owner and of a model's reply, or of a call's id. A user's message is known by the
reply that followed it, so no mark derives from the user's own words.

A client may open every chat with the same greeting or examples. So the marks of a session's first request are stored
inverted, and in an empty session they count only together with a later mark.
"""

from collections.abc import Collection, Iterator, Sequence

from threadkeep._base.identity import fingerprint
from threadkeep._base.messages import Message
from threadkeep._base.types import Address, digest, to_micros
from threadkeep._stores.sql.database import run_for_ids
from threadkeep._stores.sql.reader import Reader
from threadkeep._stores.sql.writer import Writer

_REPLY_WITHIN = 8  # How many entries past an erased question its reply is looked for.


def leave(writer: Writer, ids: Collection[int]) -> None:
    """Store the marks of entries that are about to be erased from the writer's session, if a client resends it."""
    if not (writer.state.is_resent and ids and (info := writer.info())):
        return
    rows = writer.rows(after=min(ids) - 1, before=max(ids) + 1) + writer.rows(after=max(ids), limit=_REPLY_WITHIN)
    rows, gone, opened_at = [row for row in rows if row.message], set(ids), to_micros(info.created_at)
    places = {place for place, row in enumerate(rows) if row.id in gone}
    marks = _marks(writer.state.address, [row.message for row in rows], places)
    stored = [(~mark if rows[place].at == opened_at else mark,) for place, mark in marks]
    writer.db.run_many("insert into tk_tombstones (mark) values (?) on conflict do nothing", stored)


def erased_among(reader: Reader, history: Sequence[Message], places: Collection[int]) -> set[int]:
    """Those of `places` in a client's history whose messages were stored once, and have been erased."""
    marks = dict(_marks(reader.state.address, history, places))
    wanted = [*marks.values(), *(~mark for mark in marks.values())]
    sql = "select mark from tk_tombstones where mark in ({})"
    found = {mark for (mark,) in run_for_ids(reader.db, sql, None, wanted)}
    if not reader.state.messages and found.isdisjoint(marks.values()):
        return set()
    return {place for place, mark in marks.items() if mark in found or ~mark in found}


def _marks(owner: Address, history: Sequence[Message], places: Collection[int]) -> Iterator[tuple[int, int]]:
    """Each of `places` with the mark of its message. A question with no reply has none."""
    reply = None
    for place in reversed(range(min(places, default=len(history)), len(history))):
        role = history[place]["role"]
        reply = place if role == "assistant" else reply
        if place in places and role == "tool":
            name = f"result {history[place]['tool_call_id']}"
        elif place in places and reply is not None:
            name = f"{reply - place} before {fingerprint(history[reply]).hex()}"
        else:
            continue
        yield place, int.from_bytes(digest(f"{owner.owner_digest.hex()} {name}")[:5])
