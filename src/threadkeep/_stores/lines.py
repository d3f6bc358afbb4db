"""Changes as JSON Lines, in a folder store or an export. `docs/formats.md` describes the form."""

import base64
import json
import re
from collections.abc import Iterable
from typing import Any

from threadkeep._base import checks
from threadkeep._base.facts import Learned, Remembered
from threadkeep._base.json import decode, dumps, encode
from threadkeep._base.messages import check_message
from threadkeep._base.tokens import log_tokens
from threadkeep._base.types import END, Address, Row, Summary, from_iso, from_micros, to_iso
from threadkeep._base.zones import DAY_SECONDS
from threadkeep._records import Fact
from threadkeep._stores import learned as details
from threadkeep._stores import notes
from threadkeep._stores.changes import Appended, BlobsPut, Change, Described, Extracted, Paused, Rewound
from threadkeep.errors import InputError

LINE_FORMAT = 3

Line = dict[str, Any]

_LONGEST_TAG = 100
# Lone surrogates are not valid UTF-8, and some tools treat the other three characters as line ends.
_ESCAPED = re.compile("[\ud800-\udfff\x85\u2028\u2029]")
_SPLIT_PAIR = re.compile("[\ud800-\udbff][\udc00-\udfff]")


def encode_line(line: Line) -> bytes:
    text = dumps(line)
    if _SPLIT_PAIR.search(text):  # JSON would read the two halves back as one character.
        text = dumps(line | {"exact": base64.b64encode(encode(line)).decode()})
    return _ESCAPED.sub(lambda found: f"\\u{ord(found.group()):04x}", text).encode() + b"\n"


def decode_line(data: bytes) -> Line:
    """Raises `InputError`, whose message does not quote the line."""
    try:
        line = json.loads(data.decode("utf-8-sig"))
        if isinstance(line, dict) and "exact" in line:
            line = decode(base64.b64decode(line["exact"]))
    except (ValueError, TypeError, RecursionError) as error:
        raise InputError(f"it is not JSON in UTF-8 ({error})") from error
    if not isinstance(line, dict):
        raise InputError("it is not a JSON object")
    return line


def header_line(address: Address) -> Line:
    """The line that opens an owner's lines."""
    line = {"threadkeep": LINE_FORMAT, "user": address.user}
    return line | {"session": address.session} if address.user is None else line


def read_header(line: Line) -> Address:
    if (version := checks.number(line.get("threadkeep"), "threadkeep", 1)) > LINE_FORMAT:
        raise InputError(f"it has format {version}, and this threadkeep reads up to {LINE_FORMAT}. Upgrade threadkeep")
    user = checks.optional_identifier(line.get("user"), "user")
    return Address(user) if user is not None else Address(None, checks.identifier(line.get("session"), "session"))


def to_lines(session: str, change: Change) -> list[Line]:
    match change:
        case Appended(rows):
            return [_entry_line(session, row) for row in rows]
        case Described(metadata, at, space):
            return [{"type": "session", "session": session, "at": to_iso(at), "metadata": metadata, **_space(space)}]
        case Rewound(to, before):
            return [{"type": "rewind", "session": session, "to": to, **({} if before == END else {"before": before})}]
        case Summary(through, text):
            return [{"type": "summary", "session": session, "through": through, "text": text}]
        case Remembered(fact, learned):
            return [_fact_line(fact, learned)]
        case Extracted(through):
            return [{"type": "extracted", "session": session, "through": through}]
        case Paused(is_paused):
            return [{"type": "pause", "paused": is_paused}]
        case BlobsPut(kind, blobs):
            values = {name: base64.b64encode(value).decode() for name, value in blobs.items()}
            return [{"type": "blobs", "session": session, "kind": kind, "values": values}]


def encode_batch(changes: Iterable[tuple[str, Change]]) -> list[bytes]:
    """The lines of one transaction. All but the last have `more` set, which shows when a batch is incomplete."""
    *first, last = (line for session, change in changes for line in to_lines(session, change))
    return [*(encode_line(line | {"more": True}) for line in first), encode_line(last)]


def from_line(line: Line) -> tuple[str, Change]:
    """The session, which is empty for a fact or a pause, and the change. Raises `InputError`."""
    kind, space = line.get("type"), checks.optional_identifier(line.get("space"), "space")
    if kind == "pause":
        return "", Paused(line.get("paused") is not False)
    if kind == "fact":
        until = line.get("superseded_at")
        fact = Fact(
            id=checks.number(line.get("id"), "id", 1),
            text=checks.identifier(line.get("text"), "text"),
            key=checks.optional_identifier(line.get("key"), "key"),
            at=from_micros(from_iso(line.get("at"))),
            superseded_at=None if until is None else from_micros(from_iso(until)),
            space=space,
        )
        learned = None if line.get("learned") is None else details.from_json(line["learned"])
        return "", Remembered(details.with_details(fact, learned), learned)
    session = checks.identifier(line.get("session"), "session")
    match kind:
        case "message":
            return session, Appended([_row(line)])
        case "session":
            return session, Described(checks.metadata(line.get("metadata")), from_iso(line.get("at")), space)
        case "rewind":
            to = checks.number(line.get("to"), "to")
            return session, Rewound(to, checks.optional_number(line.get("before"), "before") or END)
        case "summary":
            through = checks.number(line.get("through"), "through")
            return session, Summary(through, checks.text(line.get("text"), "text"))
        case "extracted":
            return session, Extracted(checks.number(line.get("through"), "through"))
        case "blobs":
            return session, BlobsPut(_tag(line.get("kind"), "kind"), _blobs(line.get("values")))
    raise InputError(f"its type is {checks.short_repr(kind)}, which this threadkeep does not know")


def _space(space: str | None) -> Line:
    return {} if space is None else {"space": space}


def _fact_line(fact: Fact, learned: Learned | None) -> Line:
    line: Line = {"type": "fact", "id": fact.id, "at": fact.at.isoformat(), "text": fact.text, "key": fact.key}
    if fact.superseded_at:
        line["superseded_at"] = fact.superseded_at.isoformat()
    line |= _space(fact.space)
    if learned:
        line["learned"] = details.to_json(learned)
    return line


def _entry_line(session: str, row: Row) -> Line:
    line: Line = {"type": "message", "id": row.id, "session": session, "at": to_iso(row.at), "message": row.stored}
    optional = {
        "utc_offset": row.utc_offset,
        "metadata": row.metadata or None,
        "key": row.key,
        "searchable": None if row.searchable else False,
        "pinned": row.pinned or None,
        "superseded": row.superseded or None,
        "follows": row.follows,
    }
    line |= {name: value for name, value in optional.items() if value is not None} | notes.of(row)
    return line if row.format is None else line | {"format": row.format, "original": row.original}


def _row(line: Line) -> Row:
    message = check_message(line.get("message"), "message")
    metadata, form = line.get("metadata"), line.get("format")
    row = Row(
        message=message,
        at=from_iso(line.get("at")),
        utc_offset=_utc_offset(line.get("utc_offset")),
        metadata=None if metadata is None else checks.metadata(metadata),
        key=checks.optional_identifier(line.get("key"), "key"),
        searchable=line.get("searchable") is not False,
        superseded=line.get("superseded") is True,
        pinned=line.get("pinned") is True,
        follows=checks.optional_number(line.get("follows"), "follows"),
        format=None if form is None else _tag(form, "format"),
        original=line.get("original"),
        id=checks.number(line.get("id"), "id", 1),
    )
    notes.apply(row, line)
    row.tokens = log_tokens(row.message)
    return row


def _utc_offset(value: object) -> int | None:
    if value is None or (type(value) is int and abs(value) < DAY_SECONDS):
        return value
    raise InputError(f"utc_offset is {checks.short_repr(value)}, which is not a whole number of seconds under a day")


def _tag(value: object, name: str) -> str:
    if not (tag := checks.identifier(value, name)).isprintable() or len(tag) > _LONGEST_TAG:
        raise InputError(f"{name} is {checks.short_repr(value)}, which is not a short printable name")
    return tag


def _blobs(values: Any) -> dict[str, bytes]:
    try:
        return {name: base64.b64decode(value, validate=True) for name, value in values.items()}
    except (AttributeError, TypeError, ValueError) as error:
        raise InputError("values is not an object of base64 strings") from error
