"""Storing one request and its reply, when the request may be a second try and others may run beside it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from threadkeep._base.identity import fingerprint
from threadkeep._base.messages import Message
from threadkeep._base.types import Anchor, Row, now_micros
from threadkeep._engine.session_log import LogReader, SessionLog

ANSWERS = "answers"
"""In the metadata of a reply that does not directly follow its question: that question's entry id."""


def add_question(log: SessionLog, question: Message) -> None:
    """Append a valid message, unless the session ends with it: then this is a second try at one that got no reply."""
    row = Row(question, now_micros())
    if _same_messages(ending := log.read(limit=1), log.as_stored([row])):
        log.bind(Anchor(ending[0].id))
    else:
        log.append([row])


@dataclass
class Exchange:
    """A request whose messages are in the log, and which is waiting for its reply.

    Attributes:
        question_id: The entry that the reply answers.
        first_id: The request's first entry, if the client sends only what is new. None if it sends its history.
        reply: The reply that was last stored.
    """

    log: SessionLog
    question_id: int
    first_id: int | None = None
    reply: Row | None = None

    @classmethod
    def from_new(cls, log: SessionLog, rows: list[Row], *, retried: bool) -> Self:
        """Append `rows`, unless this is another try at them. In that case the last try's reply is superseded."""
        with log.writing(rows) as writer:
            earlier, old_reply = _earlier_try(writer, rows, retried)
            if not earlier:
                writer.append(rows)
        request = earlier or rows
        exchange = cls(log, request[-1].id, request[0].id)
        if old_reply:
            with log.editing() as editor:
                if exchange._is_only_reply(editor, old_reply):
                    editor.rewind(exchange.question_id)
        return exchange

    def keep_reply(self, row: Row, *, complete: bool) -> None:
        """Store a reply. Of several to one question the last complete one is live, and the others are superseded."""
        with self.log.writing([row]) as writer:
            ending = writer.rows(after=self.question_id - 1, limit=3)
            question_is_live = bool(ending) and ending[0].id == self.question_id
            if not question_is_live and not writer.by_id([self.question_id]):
                return  # The question was erased meanwhile, and the reply derives from it.
            later = ending[1:]
            replaces = question_is_live and complete and len(later) == 1 and _is_direct_reply(later[0])
            if not replaces:
                if later or not question_is_live:  # Other requests came between.
                    row.metadata = (row.metadata or {}) | {ANSWERS: self.question_id}
                    row.superseded = not (question_is_live and complete and self.reply is None)
                    if self.first_id is None:  # The client's history does not have those requests.
                        row.follows = self.question_id
                writer.append([row])
        if replaces:
            self._replace_reply(later[0], row)
        self.reply = row

    def withdraw(self) -> None:
        """Supersede a refused request, if nothing follows it. A client that sends its history does so by itself."""
        if self.first_id is None:
            return
        with self.log.editing() as editor:
            last = editor.last()
            if last and last.id == self.question_id:
                previous = editor.last(before=self.first_id)
                editor.rewind(previous.id if previous else 0)

    def _replace_reply(self, old: Row, new: Row) -> None:
        with self.log.editing() as editor:
            if self._is_only_reply(editor, old):
                editor.rewind(self.question_id)
            else:  # The session has changed since the lock was last held.
                new.superseded = True
            if editor.by_id([self.question_id]):
                editor.append([new])

    def _is_only_reply(self, reader: LogReader, reply: Row) -> bool:
        return [row.id for row in reader.rows(after=self.question_id, limit=2)] == [reply.id]


def _earlier_try(reader: LogReader, rows: list[Row], retried: bool) -> tuple[list[Row], Row | None]:
    """The session's end if it is an earlier try at `rows`, and the reply which that try got."""
    ending = reader.rows(limit=len(rows) + 1, newest=True)
    if _same_messages(ending[-len(rows) :], rows):
        return ending[-len(rows) :], None
    if _same_messages(ending[:-1], rows) and _is_direct_reply(ending[-1]):
        *request, reply = ending
        # After a complete reply, the same words are a second "ok" unless the client says that it is retrying.
        key = rows[0].key
        declared = request[0].key == key if key else retried
        if declared or (reply.metadata or {}).get("cut_short") == "interrupted":
            return request, reply
    return [], None


def _is_direct_reply(row: Row) -> bool:
    """Whether it answers the entry just before it."""
    return row.message.get("role") == "assistant" and ANSWERS not in (row.metadata or {})


def _same_messages(stored: list[Row], sent: Sequence[Row]) -> bool:
    return len(stored) == len(sent) and all(
        old.message and fingerprint(old.message) == fingerprint(new.message)
        for old, new in zip(stored, sent, strict=True)
    )
