"""What a request has beside the conversation: system prompts, the run's state, and other capabilities' additions.

These come from the request and never from the log, which may hold those of other agents and older runs.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from threadkeep._base.identity import fingerprint
from threadkeep._base.tokens import PER_MESSAGE, Count, message_tokens
from threadkeep._base.types import Row
from threadkeep._codecs.fields import Record
from threadkeep._codecs.protocol import SourcedPrompt
from threadkeep._codecs.pydantic_ai.rows import as_text, is_speech, to_rows
from threadkeep._engine.session_log import SessionLog


@dataclass
class Said:
    """One of the history's entries as the request has it, and the messages that are carried ahead of it."""

    row: Row
    fingerprint: bytes
    before: list[Record]


@dataclass
class Layout:
    """A request's messages, sorted into the history's entries and what is carried, which is one part a message."""

    opening: list[Record]  # The system prompts that it starts with.
    said: list[Said]
    ending: list[Record]

    @classmethod
    def of(cls, request: Sequence[Record], history: Sequence[Row], log: SessionLog) -> "Layout | None":
        """None if the request withholds or rewrites some of the history."""
        wanted = [fingerprint(row.message) for row in history]
        layout = cls([], [], [])
        for piece in _pieces(request):
            rows, place = log.as_stored(to_rows(piece, 0)), len(layout.said)
            if rows and place < len(wanted) and fingerprint(rows[0].message) == wanted[place]:
                layout.said.append(Said(rows[0], wanted[place], layout.ending))
                layout.ending = []
            elif not (rows or layout.said or layout.ending) and _is_standing(piece["parts"][0]):
                layout.opening.append(piece)
            else:
                layout.ending.append(piece)
        return layout if len(layout.said) == len(wanted) else None

    def place(self, prompt: SourcedPrompt) -> tuple[dict[int, Said], list[Record]]:
        """What the request has for the prompt's entries, by id; and the state that outlives the rest."""
        window = {row.id: row for sent in prompt.messages if sent.message["role"] != "system" for row in sent.sources}
        paired, end = {}, len(self.said)
        for entry, row in sorted(window.items(), reverse=True):
            mark = fingerprint(row.message)
            if (place := next((n for n in reversed(range(end)) if self.said[n].fingerprint == mark), None)) is not None:
                said, end = self.said[place], place
                paired[entry] = replace(said, row=replace(said.row, id=entry))
        sent = {id(said.before) for said in paired.values()}
        rest = (piece for said in self.said if id(said.before) not in sent for piece in said.before)
        return paired, list(filter(_is_lasting, rest))


def carried_tokens(pieces: Iterable[Record], count: Count) -> int:
    sizes: dict[object, int] = {}
    for n, piece in enumerate(pieces):
        if rows := to_rows(piece, 0):
            sizes[n] = message_tokens(rows[0].message, count)
        elif text := as_text((part := piece["parts"][0]).get("content")):
            is_rewritten = part.get("on_change") == "rewrite"  # Only the last such statement is sent.
            sizes[(part.get("kind"), part.get("key")) if is_rewritten else n] = PER_MESSAGE + count(text)
    return sum(sizes.values())


def _pieces(messages: Sequence[Record]) -> Iterator[Record]:
    for message in messages:
        if message["kind"] == "response":
            yield message
        else:
            yield from (message | {"parts": [part]} for part in message["parts"])


def _is_standing(part: Record) -> bool:
    return part["part_kind"] == "system-prompt" and part.get("scope") != "request"


def _is_lasting(piece: Record) -> bool:
    """Whether it still holds when the message beside it is no longer sent, as an instruction or a loaded tool does."""
    if piece["kind"] == "response" or is_speech(part := piece["parts"][0]) or part.get("scope") == "request":
        return False
    is_data = part["part_kind"] == "capability" and (part.get("rendering") or {}).get("voice") != "instruction"
    return not is_data or "on_change" in part
