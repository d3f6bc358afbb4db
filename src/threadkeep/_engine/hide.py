"""Taking entries out of search and recall, with the replies that may repeat them. They stay in the log."""

from collections.abc import Iterator, Sequence

from threadkeep._base.types import END, Address, Mute, Row
from threadkeep._engine.core import Core
from threadkeep._engine.facts.sources import FactSources
from threadkeep._stores.sql.erasure import hide
from threadkeep._stores.sql.reader import Reader
from threadkeep._stores.sql.writer import Writer

_PAGE = 32


def make_unsearchable(core: Core, writer: Writer, rows: Sequence[Row]) -> list[int]:
    """Take entries out of recall and of what derives from them. The writer stays in its session."""
    if not rows:
        return []
    address, space = writer.state.address, writer.state.space
    ids = hide(writer, rows)
    for kind in core.derived:
        if not isinstance(kind, FactSources):  # A hidden message is still evidence for other facts.
            kind.erase(writer, ids)
    writer.move_to(address, space)
    return ids


def replies_to(writer: Writer, rows: Sequence[Row], *, mute: bool) -> list[Row]:
    """What follows each entry in its turn. With `mute`, a turn that is under way goes on out of search."""
    address, space = writer.state.address, writer.state.space
    names, replies = writer.session_names(list({row.session_pk for row in rows})), []
    for row in rows:
        if writer.state.session_pk != row.session_pk:
            writer.move_to(Address(address.user, names[row.session_pk]))
        rest = list(_rest_of_turn(writer, row))
        replies += rest
        last = rest[-1] if rest else row
        if mute and not _ends_a_turn(last) and not writer.rows(after=last.id, limit=1):
            writer.mute(Mute.THIS_TURN)
    writer.move_to(address, space)
    return replies


def turn_of(writer: Writer, row: Row) -> list[Row]:
    """The question that an entry answers, and all that follows it in that turn."""
    question = Reader(writer.db, writer.state._replace(session_pk=row.session_pk)).last_question(row.id)
    return question + replies_to(writer, question, mute=True)


def open_turn(reader: Reader) -> list[Row]:
    """The session's last turn, unless it has had its answer."""
    question = reader.last_question(END)
    turn = [*question, *_rest_of_turn(reader, question[0])] if question else []
    return [] if turn and _ends_a_turn(turn[-1]) else turn


def hide_open_turn(core: Core, writer: Writer) -> None:
    """Take the session's last turn out of search, with what is still to come of it."""
    if last := writer.rows(limit=1, newest=True):
        make_unsearchable(core, writer, [row for row in turn_of(writer, last[0]) if row.searchable])


def _rest_of_turn(reader: Reader, last: Row) -> Iterator[Row]:
    while rows := reader.rows(after=last.id, limit=_PAGE):
        for row in rows:
            if row.message.get("role") == "user":
                return
            if row.message:
                yield row
        last = rows[-1]


def _ends_a_turn(row: Row) -> bool:
    return row.message.get("role") == "assistant" and not row.message.get("tool_calls")
