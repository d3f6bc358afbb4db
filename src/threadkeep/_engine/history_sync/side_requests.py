"""Requests that name a conversation and are no part of it: for a title or tags, a probe, a subagent's work."""

import re
from collections.abc import Sequence
from itertools import pairwise

from threadkeep._base.messages import Message, text_of
from threadkeep._base.types import Row
from threadkeep._engine.history_sync.align import STEP, kind_of
from threadkeep._engine.session_log import SessionLog

_TRANSCRIPT = re.compile(r"^<chat_history>$.*^</chat_history>$", re.MULTILINE | re.DOTALL)  # Open WebUI's tasks.
_NOT_WORDS = re.compile(r"\\[nrt]|[\W_]+")  # A quoted message may be within JSON.
_QUOTED = 40  # How many of a message's first characters are looked for.
_LEAST_QUOTED = 12
_DECORATION_EDGE = re.compile(r"[\n\[\]<>()（）【】]")
_MOST_READ = 2000
_MOST_SEARCHED = 200_000
_FIRST_QUOTABLE, _LAST_QUOTABLE = 3, 6  # The messages at a session's two ends that such a request quotes.


def has_reply(history: Sequence[Message]) -> bool:
    return any(message["role"] == "assistant" for message in history)


def is_about(history: Sequence[Message], logs: Sequence[SessionLog]) -> bool:
    """Whether a request quotes one of these conversations in place of going on with it."""
    if has_reply(history):
        return False
    text = "\n".join(map(text_of, history))[-_MOST_SEARCHED:]
    if text.count("<chat_history>") in (1, 2) and _TRANSCRIPT.search(text):
        return True
    words = _words(text)
    return any(
        _quotes(words, log.read(limit=_LAST_QUOTABLE)) or _quotes(words, log.read(limit=_FIRST_QUOTABLE, newest=False))
        for log in logs
    )


def _quotes(words: str, rows: list[Row]) -> bool:
    """Whether `words` hold both sides of an exchange among `rows`."""
    said = [row.message for row in rows if kind_of(row.message) != STEP]
    for asked, reply in pairwise(said):
        question, answer = text_of(asked)[-_MOST_READ:], _words(text_of(reply)[:_MOST_READ])[:_QUOTED]
        is_exchange = (asked["role"], reply["role"]) == ("user", "assistant")
        if is_exchange and answer and answer in words and answer not in _words(question):
            # The stored question may have had decoration that the quoted one lacks.
            pieces = (_words(piece)[:_QUOTED] for piece in _DECORATION_EDGE.split(question))
            if any(len(piece) > 1 and len(piece + answer) >= _LEAST_QUOTED and piece in words for piece in pieces):
                return True
    return False


def _words(text: str) -> str:
    return _NOT_WORDS.sub("", text)
