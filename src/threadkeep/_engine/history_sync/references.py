"""The Responses API's ways of naming earlier replies: `item_reference` and `previous_response_id`."""

from collections.abc import Sequence
from dataclasses import replace

from threadkeep._base.checks import short_repr
from threadkeep._base.identity import fingerprint
from threadkeep._base.types import Row
from threadkeep._codecs.responses.items import FORMAT, Item, kind
from threadkeep._engine.history_sync.exchange import ANSWERS, Exchange
from threadkeep._engine.session_log import LogReader, SessionLog
from threadkeep.errors import InputError


class UnknownResponseError(InputError):
    """The memory has no such response: it is another user's, was erased, or did not come through the proxy."""


def resolved(log: SessionLog, items: list[Item]) -> list[Item]:
    """`items`, with the owner's stored items in place of references to them."""
    wanted = [item["id"] for item in items if _is_reference(item)]
    if not wanted:
        return items
    with log.reading() as reader:
        rows = _best_last(reader.with_aliases(wanted), reader)
    stored = {item["id"]: item for row in rows for item in row.original if isinstance(item.get("id"), str)}
    return [stored.get(item["id"], item) if _is_reference(item) else item for item in items]


def has_reference(row: Row) -> bool:
    return row.format == FORMAT and any(kind(item) == "item_reference" for item in row.original)


def continue_from(named: SessionLog, response_id: str, rows: list[Row]) -> Exchange:
    """Store `rows` after an earlier response, in its session. One that is not the last starts a branch."""
    with named.reading() as reader:
        found = _best_last(reader.with_aliases([response_id]), reader)[-1:]
        sessions = list(reader.session_names([row.session_pk for row in found]).values())
    if not sessions or named.address.session not in ("", sessions[0]):
        raise UnknownResponseError(
            f"Previous response with id {short_repr(response_id)} not found in this memory. Send the history instead."
        )
    log, reply = named.sibling(sessions[0]), found[0]
    with log.writing(rows) as writer:
        if (last := writer.last()) and last.id == reply.id:
            writer.append(rows)
            return Exchange(log, rows[-1].id, rows[0].id)
    with log.editing() as editor:
        fork, branch = _branch(editor, reply)
        wanted, later = branch + rows, editor.rows(after=fork, limit=len(branch) + len(rows))
        pairs = zip(later, wanted, strict=False)
        same = next((n for n, (old, new) in enumerate(pairs) if not _is_same(old, new)), len(later))
        editor.rewind(later[same - 1].id if same else fork)
        editor.append(wanted[same:])
    request = (later[:same] + wanted[same:])[len(branch) :]
    return Exchange(log, request[-1].id, request[0].id)


def _branch(reader: LogReader, reply: Row) -> tuple[int, list[Row]]:
    """The id of the last live entry that leads to `reply`, and copies of the superseded ones from there to it."""
    branch: list[Row] = []
    row = reader.by_id([reply.id]).get(reply.id)
    while row and row.superseded:
        metadata = dict(row.metadata or {})
        question = metadata.pop(ANSWERS, None)
        first = row.copy_of or row.id
        branch.append(replace(row, id=0, superseded=False, follows=None, copy_of=first, metadata=metadata, memo={}))
        row = reader.by_id([question]).get(question) if isinstance(question, int) else _before(reader, row)
    return (row.id if row else 0), [row for row in reversed(branch) if row.message]


def _before(reader: LogReader, row: Row) -> Row | None:
    """The entry that was the session's last when `row` was added."""
    before, page = row.id, 2
    while row.position and (rows := reader.rows(before=before, limit=page, newest=True, superseded=True)):
        for earlier in reversed(rows):
            if earlier.position < row.position and not (earlier.superseded and ANSWERS in (earlier.metadata or {})):
                return earlier
        before, page = rows[0].id, page * 2
    return None


def _is_same(old: Row, new: Row) -> bool:
    is_same_response = (old.metadata or {}).get("response_id") == (new.metadata or {}).get("response_id")
    return bool(old.message) and is_same_response and fingerprint(old.message) == fingerprint(new.message)


def _is_reference(item: Item) -> bool:
    return kind(item) == "item_reference" and isinstance(item.get("id"), str)


def _best_last(rows: Sequence[Row], reader: LogReader) -> list[Row]:
    """Entries that have the same id, the best last: this session's, then the live ones.

    Some servers' ids repeat, and a branch is stored twice.
    """
    return sorted(rows, key=lambda row: (row.session_pk == reader.state.session_pk, not row.superseded, row.id))
