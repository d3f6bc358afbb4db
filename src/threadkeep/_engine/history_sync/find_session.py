"""Finding the session of a request that names only a user.

A chat client has one base URL for all its conversations. Each gets a session of its own.
"""

import re
import secrets
from collections.abc import Iterator
from itertools import count, pairwise, takewhile
from typing import NamedTuple

from threadkeep._base.identity import fingerprint
from threadkeep._base.messages import Message, text_of
from threadkeep._base.types import Row
from threadkeep._engine.history_sync.align import MOST_PRESET
from threadkeep._engine.history_sync.compare import Likeness, holds, likeness
from threadkeep._engine.history_sync.side_requests import has_reply
from threadkeep._engine.session_log import SessionLog

_PREFIX = "chat-"
_OURS = re.compile(_PREFIX + "[0-9a-f]{12}")  # A program's own "chat-1" is not the proxy's to rewind.
_MOST_SESSIONS = 200
_MOST_ACTIVE = 3
_LONG_QUESTION, _LONG_REPLY = 16, 24  # In characters.
_EQUAL_WEIGHT = 3  # Of an exchange that is equal. One that the client has changed a little weighs 1.
_COMPARED = 16  # How much of a session's end is read.


class KnownChats:
    """The fingerprints at the two ends of an owner's chats, by a chat's id, size and last time."""

    def __init__(self) -> None:
        self.ends: dict[tuple[str, int, int], frozenset[object]] = {}

    @property
    def bytes(self) -> int:
        return 500 + 4000 * len(self.ends)


def find_session(owner: SessionLog, history: list[Message], known: KnownChats, *, retried: bool) -> SessionLog:
    """The recent session of `owner`'s user that `history` clearly belongs to, or else a new one."""
    sent, exchanges = _fingerprints(history), _Exchanges(history)
    best, most_shared = owner.sibling(_PREFIX + secrets.token_hex(6)), 0
    for log, size in _sharing_a_message(owner, set(sent), known):
        if size - len(sent) in (0, 1) and _is_retry(log.read(), sent, retried):
            return log
        if not has_reply(history):
            continue
        ending = _messages(log.read(limit=_COMPARED))
        if exchanges.continues(ending):
            return log
        opening = log.read(limit=_COMPARED + MOST_PRESET, newest=False)
        shared = exchanges.shared_with(ending) + exchanges.continues_loosely(ending)
        shared += exchanges.shared_with(_messages(opening[:_COMPARED])) if size > _COMPARED else 0
        if shared > most_shared and not _shares_only_opening(opening, history):
            best, most_shared = log, shared
    return best


def _sharing_a_message(owner: SessionLog, sent: set[bytes], known: KnownChats) -> Iterator[tuple[SessionLog, int]]:
    """The latest sessions that were begun here and have one of these messages near an end, with their sizes."""
    candidates = _candidates(owner)
    known.ends = {chat: known.ends[chat] for chat in candidates if chat in known.ends}
    for chat in candidates:
        session, size, _ = chat
        if chat not in known.ends:
            log = owner.sibling(session)
            rows = log.read(limit=_COMPARED) + (log.read(limit=_COMPARED, newest=False) if size > _COMPARED else [])
            known.ends[chat] = frozenset(_fingerprints(_messages(rows)))
        if not sent.isdisjoint(known.ends[chat]):
            yield owner.sibling(session), size


def _is_retry(rows: list[Row], sent: list[bytes], retried: bool) -> bool:
    """Whether a session holds just this request, with no whole reply. After one, the same words open a second chat."""
    is_unanswered = all((row.metadata or {}).get("cut_short") == "interrupted" for row in rows[len(sent) :])
    return (retried or is_unanswered) and _fingerprints(_messages(rows[: len(sent)])) == sent


def latest_sessions(owner: SessionLog) -> list[SessionLog]:
    """Those that a request for a title or for tags could be about."""
    with owner.reading() as reader:
        return [owner.sibling(session) for session, *_ in reader.session_sizes(_PREFIX, limit=_MOST_ACTIVE)]


class _Turn(NamedTuple):
    """A reply, and all that came between it and the one before: the question, and what the client put beside it."""

    asked: list[Message]
    reply: Message


class _Exchanges:
    """A history's replies, each with the message before it. Clients touch questions more than replies."""

    def __init__(self, history: list[Message]) -> None:
        self._pairs = _pairs(history)
        self._turns = {steps: _turns(history, steps=steps) for steps in (True, False)}
        self._asked = {fingerprint(reply): asked for asked, reply in self._pairs}
        self._replies = {fingerprint(asked): reply for asked, reply in self._pairs}
        self._equal = {fingerprint(asked) + fingerprint(reply) for asked, reply in self._pairs}

    def continues(self, stored: list[Message]) -> bool:
        """Whether the history goes on from the end of `stored`, as far back as both reach."""
        theirs = _pairs(stored)
        if not (theirs and self._pairs) or theirs[-1][1] is not stored[-1]:  # It does not end with a reply.
            return False
        both = zip(reversed(theirs), reversed(self._pairs), strict=False)
        return all(
            fingerprint(old_reply) == fingerprint(new_reply) and _is_same(old_asked, new_asked, Likeness.DECORATED)
            for (old_asked, old_reply), (new_asked, new_reply) in both
        )

    def continues_loosely(self, stored: list[Message]) -> bool:
        """As `continues`, for a client that adds words or messages, strips tool steps, or begins with a reply."""
        for steps, turns in self._turns.items():
            both = list(zip(reversed(_turns(stored, steps=steps)), reversed(turns), strict=False))
            if both and all(_is_same_turn(old, new) for old, new in both):
                return True
        return False

    def shared_with(self, stored: list[Message]) -> int:
        """The weight of the exchanges that the history and `stored` have in common."""
        return sum(self._weight(asked, reply) for asked, reply in _pairs(stored))

    def _weight(self, asked: Message, reply: Message) -> int:
        question, answer = fingerprint(asked), fingerprint(reply)
        if question + answer in self._equal:
            return _EQUAL_WEIGHT
        if answer in self._asked:  # A long identical reply identifies the exchange, even if its question was edited.
            is_long = len(text_of(reply)) >= _LONG_REPLY
            return int(_is_same(asked, self._asked[answer], Likeness.EDITED if is_long else Likeness.DECORATED))
        if question in self._replies:  # A short question such as a greeting is weak evidence, so its reply must match.
            is_long = len(text_of(asked)) >= _LONG_QUESTION
            return int(_is_same(reply, self._replies[question], Likeness.EDITED if is_long else Likeness.DECORATED))
        return 0


def _is_same(stored: Message, sent: Message, least: Likeness) -> bool:
    return fingerprint(stored) == fingerprint(sent) or likeness(stored, sent) >= least


def _shares_only_opening(rows: list[Row], history: list[Message]) -> bool:
    """Whether `history` and a session's first `rows` share only an opening that many chats have.

    That is a client's examples or greeting with the first question, and after a short one such as "hi" its reply too.
    """
    stored, first_request = _messages(rows), sum(row.at == rows[0].at for row in rows)
    pairs = zip(_fingerprints(stored), _fingerprints(history), strict=False)
    same = len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))
    if not same or same == len(stored) or first_request > MOST_PRESET + 1 or len(history) > same + 1:
        return False
    if same <= first_request:
        return True
    is_greeting = same == first_request + 1 and len(text_of(stored[same - 2])) < _LONG_QUESTION
    return is_greeting and not _is_same(stored[same], history[-1], Likeness.EDITED)


def _is_same_turn(stored: _Turn, sent: _Turn) -> bool:
    """Whether the client has left one half of a turn as it was, and at most added to or cut the other."""
    old, new = text_of(stored.reply), text_of(sent.reply)
    if fingerprint(stored.reply) != fingerprint(sent.reply):
        is_same_question = not set(_fingerprints(stored.asked)).isdisjoint(_fingerprints(sent.asked))
        return is_same_question and (holds(old, new) or holds(new, old))
    questions = "\n".join(map(text_of, stored.asked))
    return not sent.asked or any(asked in stored.asked or holds(questions, text_of(asked)) for asked in sent.asked)


def _candidates(owner: SessionLog) -> list[tuple[str, int, int]]:
    """The ids, message counts and last times of the latest sessions that were begun here."""
    ours: list[tuple[str, int, int]] = []
    with owner.reading() as reader:
        for skip in count(step=_MOST_SESSIONS):
            page = reader.session_sizes(_PREFIX, limit=_MOST_SESSIONS, skip=skip)
            ours += [chat for chat in page if _OURS.fullmatch(chat[0])]
            if len(page) < _MOST_SESSIONS or len(ours) >= _MOST_SESSIONS:
                break
    return ours[:_MOST_SESSIONS]


def _messages(rows: list[Row]) -> list[Message]:
    return [row.message for row in rows]


def _fingerprints(messages: list[Message]) -> list[bytes]:
    return [fingerprint(message) for message in messages]


def _turns(messages: list[Message], *, steps: bool) -> list[_Turn]:
    """With `steps`, a tool call counts as a reply."""
    by_model = [n for n, message in enumerate(messages) if message["role"] == "assistant"]
    replies = [n for n in by_model if steps or not messages[n].get("tool_calls")]
    return [_Turn(messages[before + 1 : n], messages[n]) for before, n in pairwise([-1, *replies])]


def _pairs(messages: list[Message]) -> list[tuple[Message, Message]]:
    return [(asked, reply) for asked, reply in pairwise(messages) if reply["role"] == "assistant"]
