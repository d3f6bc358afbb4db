"""Which session a request's messages belong to, and storing them there."""

from collections.abc import Sequence
from typing import NamedTuple

from threadkeep._base.json import decode, encode, to_text
from threadkeep._base.messages import text_of
from threadkeep._base.types import Anchor
from threadkeep._engine.history_sync.exchange import Exchange
from threadkeep._engine.history_sync.find_session import find_session, latest_sessions
from threadkeep._engine.history_sync.references import continue_from
from threadkeep._engine.history_sync.side_requests import has_reply, is_about
from threadkeep._engine.history_sync.sync import HistorySync
from threadkeep._engine.session_log import SessionLog
from threadkeep._server.proxy.apis.protocol import Asked
from threadkeep._server.proxy.apis.responses import inherited
from threadkeep._server.proxy.request import MemoryRequest

_BLOB_KIND = "proxy"
_ITEMS, _TEXT = "items", "instructions"  # Version 2 of the store kept only the text.
_PROBE_CHARACTERS = 10  # A client tests its key with a shorter message, and asks for one token.


class Stored(NamedTuple):
    """A request that is in the log. `injected` is what the client has put among earlier messages, for it alone."""

    exchange: Exchange
    anchor: Anchor
    injected: Sequence[str] = ()


def store_request(named: SessionLog, sync: HistorySync, request: MemoryRequest, asked: Asked) -> Stored | None:
    """None if it is a task about a conversation, such as a title, which is not stored."""
    rows = list(named.as_stored(asked.rows))
    if asked.previous_response:
        return _ending_with(continue_from(named, asked.previous_response, rows))
    if request.only_new or asked.conversation:
        for row in rows:
            row.key = request.key
        default = "default" if request.space is None else f"default-{request.space}"
        log = named.sibling(request.session or asked.conversation or default)
        return _ending_with(Exchange.from_new(log, rows, retried=request.retried))
    messages, log = [row.message for row in rows], named
    if not has_reply(messages):
        is_probe = (
            asked.fields.get("max_tokens") == 1 and len(messages) == 1 and len(text_of(messages[0])) < _PROBE_CHARACTERS
        )
        if is_probe or is_about(messages, [named] if request.session else latest_sessions(named)):
            return None
    if not request.session:
        with sync.chats.borrowing(named.address, named.space) as known:
            log = find_session(named, messages, known, retried=request.retried)
    anchor, injected = sync.follow(log, rows)
    return Stored(Exchange(log, anchor.last), anchor, injected)


def _ending_with(exchange: Exchange) -> Stored:
    return Stored(exchange, Anchor(exchange.question_id))


def with_lasting_items(log: SessionLog, asked: Asked) -> Asked:
    """The instruction items and settings of a request hold for a later one that names its reply."""
    goes_on = bool(asked.previous_response or asked.conversation)
    if not (goes_on or asked.lasting):
        return asked
    with log.reading() as reader:
        blobs = dict(reader.blobs(_BLOB_KIND))
    text = [{"role": "developer", "content": to_text(blobs[_TEXT])}] if _TEXT in blobs else []
    kept = decode(blobs[_ITEMS]) if _ITEMS in blobs else text
    asked = inherited(asked, kept) if goes_on else asked
    if asked.lasting != kept:
        with log.writing() as writer:
            writer.put_blobs(_BLOB_KIND, {_ITEMS: encode(asked.lasting)})
    return asked
