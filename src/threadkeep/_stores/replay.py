"""Dumping an owner's data as a list of changes, and applying such a list to a store."""

from collections.abc import Iterable, Iterator

from threadkeep._base.facts import Remembered
from threadkeep._base.json import to_text
from threadkeep._base.types import Address, Row, Summary, to_micros
from threadkeep._stores.changes import Appended, BlobsPut, Change, Described, Extracted, Paused, Rewound
from threadkeep._stores.sql.reader import Reader
from threadkeep._stores.sql.rows import read_state
from threadkeep._stores.sql.writer import Writer
from threadkeep.errors import StoreError

_PAGE = 200


def dump(reader: Reader) -> Iterator[tuple[str, Change]]:
    """The (session, change) pairs that recreate all of the owner's data. Entries come in order of id."""
    db, owner = reader.db, reader.state.owner_pk
    found = db.run("select session, name from tk_sessions where owner = ? order by session", (owner,))
    names = {session: to_text(name) for session, name in found}
    sessions = {name: Reader(db, read_state(db, Address(reader.state.address.user, name))) for name in names.values()}
    for name, session in sessions.items():
        if info := session.info():
            yield name, Described(info.metadata, to_micros(info.created_at), info.space)
    after = 0
    while rows := reader.owned(after=after, limit=_PAGE):
        for row in rows:
            if not row.message:
                raise StoreError(f"Entry {row.id} is damaged, so it cannot be copied. Run `threadkeep check`.")
            yield names[row.session_pk], Appended([row])
        after = rows[-1].id
    for name, session in sessions.items():
        yield from ((name, summary) for summary in session.summaries())
        if through := session.extracted():
            yield name, Extracted(through)
        sql = "select distinct kind from tk_blobs where owner = ? and session = ? order by kind"
        for (kind,) in db.run(sql, (owner, session.state.session_pk)):
            low = ""
            while blobs := session.blobs(kind, low=low, limit=_PAGE):
                yield from ((name, BlobsPut(kind, {key: value})) for key, value in blobs)
                low = blobs[-1][0] + "\0"
    yield from (("", stored) for stored in reader.stored_facts(superseded=True))
    if reader.state.is_paused:
        yield "", Paused(True)


def apply(writer: Writer, changes: Iterable[tuple[str, Change]]) -> None:
    """Make changes for the writer's owner, keeping their ids. Consecutive entries are written together."""
    user = writer.state.address.user
    pending: list[Row] = []

    def write_pending() -> None:
        if pending:
            writer.append(pending)
            pending.clear()
        writer.changes.clear()

    for session, change in changes:
        other_session = session not in ("", writer.state.address.session)
        if other_session or len(pending) >= _PAGE or not isinstance(change, Appended):
            write_pending()
        if other_session:
            writer.move_to(Address(user, session))
        match change:
            case Appended(rows):
                pending += rows
            case Described(metadata, at, space):
                if not writer.state.session_pk:
                    writer.move_to(writer.state.address, space)
                writer.describe(metadata, at)
            case Rewound(to, before):
                writer.supersede_after(to, before)
            case Summary() if writer.state.session_pk:  # Otherwise its session's lines were deleted by hand.
                writer.put_summary(change)
            case Remembered(fact, learned):
                writer.put_fact(fact, learned)
            case Extracted(through):
                writer.mark_extracted(through)
            case Paused(is_paused):
                writer.pause(is_paused)
            case BlobsPut(kind, blobs):
                writer.put_blobs(kind, blobs)
    write_pending()
