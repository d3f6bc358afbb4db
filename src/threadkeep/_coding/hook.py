"""`threadkeep hook`: one event of a coding agent, in a process of its own. It raises nothing and soon returns."""

import argparse
import json
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import wait
from contextlib import contextmanager
from typing import Any

from threadkeep._base.concurrency import start_daemon
from threadkeep._base.project import local_user, project_of
from threadkeep._base.tokens import PER_MESSAGE, estimate
from threadkeep._base.types import END, Row, digest, now_micros
from threadkeep._context.options import PromptOptions
from threadkeep._context.providers import PORTABLE
from threadkeep._engine.session_log import SessionLog
from threadkeep._internal import internal, log_of
from threadkeep._memory import Memory
from threadkeep._recall.language.additions import own_words

Event = dict[str, Any]

_WHOLE, _RECALL_WAIT, _MODEL_WAIT = 8, 6, 5  # In seconds.
_CATCH_UP, _CATCH_UP_WITH_MODELS = 2, 45  # For work that the next hook can go on with.
_MOST_BYTES = 32 * 2**20
# In tokens. Codex takes about 2,500 from a hook, and Claude Code 10,000 characters.
_WINDOW, _RECALL, _PROFILE = 16_000, 1400, 900
_LONGEST_QUESTION = 4000  # In characters. A long paste has its question at the start or at the end.
_MOST_GIVEN = 500
_LEAST_TO_LEARN = 10  # Unread prompts, for a call to the extractor before the conversation's end.
_AT_START = "Where did we leave off last time?"


def main(arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser("threadkeep hook", description="Handle one hook event, from standard input.")
    parser.add_argument("--store", default=os.environ.get("THREADKEEP_STORE"))
    parser.add_argument("--user", default=os.environ.get("THREADKEEP_USER"))
    parser.add_argument("--extractor")
    parser.add_argument("--embedder")
    try:
        options = parser.parse_args(arguments)
    except SystemExit:  # Its status, 2, would erase the user's prompt.
        return
    seconds = _WHOLE + _CATCH_UP_WITH_MODELS * bool(options.extractor or options.embedder)
    _attempt(seconds, lambda: _handle(json.loads(sys.stdin.buffer.read(_MOST_BYTES)), options))


def _attempt(seconds: float, call: Callable[[], object]) -> None:
    """Report a failure and go on. A call that takes too long is left behind, and ends with the process."""
    outcome = start_daemon("hook", call)
    if wait([outcome], seconds).done and (error := outcome.exception()):
        print(f"threadkeep hook: {type(error).__name__}: {error}", file=sys.stderr)


def _handle(event: Event, options: argparse.Namespace) -> None:
    name = event["hook_event_name"]
    if not options.store:
        raise ValueError("Pass --store.")
    if event.get("agent_id"):  # A subagent's prompts are not the user's.
        return
    if name == "UserPromptSubmit":
        with _opened(event, options) as (_, log):
            _attempt(_RECALL_WAIT, lambda: _add_context(log, event))
            _record(log, event, "user", event.get("prompt"))
    elif name == "SessionStart":
        is_local = options.embedder == "local"  # No other embedder helps to find rules.
        with _opened(event, options, embedder="local" if is_local else None) as (memory, log):
            if is_local:  # The built-in model stands in if it is not ready in time.
                _attempt(_MODEL_WAIT, memory.flush)
            _attempt(_RECALL_WAIT, lambda: _add_context(log, event))
    elif name in ("Stop", "SessionEnd", "PreCompact"):
        if name == "Stop":  # With no models, so that one that cannot be used does not lose the reply.
            with _opened(event, options) as (_, log):
                _record(log, event, "assistant", event.get("last_assistant_message"))
        seconds = _CATCH_UP_WITH_MODELS if options.extractor or options.embedder else _CATCH_UP
        with _opened(event, options, extractor=options.extractor, embedder=options.embedder) as (memory, log):
            least = _LEAST_TO_LEARN if name == "Stop" else 1
            _attempt(seconds, lambda: internal(memory).core.catch_up(log.address, least=least))


@contextmanager
def _opened(event: Event, options: argparse.Namespace, **models: Any) -> Iterator[tuple[Memory, SessionLog]]:
    """A conversation stays in the project where it began, wherever the agent goes."""
    session, user = event["session_id"], options.user or local_user()
    with Memory(options.store, secrets="redact", save="flush", tokenizer=estimate, **models) as memory:
        info = memory.session(session, user).info()
        space = info.space if info else project_of(event.get("cwd") or ".")
        yield memory, log_of(memory.session(session, user, space=space))


def _add_context(log: SessionLog, event: Event) -> None:
    """Print what the agent lacks. It keeps that until it compacts, so the session's metadata notes what it has."""
    with log.reading() as reader:
        metadata, messages = (info.metadata, info.messages) if (info := reader.info()) else ({}, 0)
    notes: dict[str, Any] = {"compacted": messages} if event.get("source") == "compact" else metadata.get("hook", {})
    starts = event["hook_event_name"] == "SessionStart"
    question = _AT_START if starts else own_words(event.get("prompt") or "").text
    if len(question) > _LONGEST_QUESTION:
        question = f"{question[: _LONGEST_QUESTION // 2]}\n{question[-_LONGEST_QUESTION // 2 :]}"
    if not question:
        return
    options = PromptOptions(
        budget=_WINDOW,
        max_messages=max(messages - notes["compacted"], 0) + 1 if "compacted" in notes else END,
        system="",
        tools=None,
        recall=_RECALL,
        profile=_PROFILE if starts else 0,
        provider=PORTABLE,
        count=estimate,
        question=question,
        given=frozenset(notes.get("given", ())),
        wants_rules=starts,
    )
    context, _, layout = log.prompt(options)
    facts, quotation = layout.system_message.facts, layout.quotation
    if text := "\n".join(filter(None, [facts.standing_text, quotation.wishes_text, facts.riding_text, quotation.text])):
        output = {"hookEventName": event["hook_event_name"], "additionalContext": text}
        print(json.dumps({"hookSpecificOutput": output}), flush=True)
    if sent := [hit.id for hit in context.recalled] + [fact.id for fact in context.facts]:
        notes = notes | {"given": [*notes.get("given", ()), *dict.fromkeys(sent)][-_MOST_GIVEN:]}
    if notes != metadata.get("hook", {}):
        log.set_metadata(metadata | {"hook": notes})


def _record(log: SessionLog, event: Event, role: str, text: object) -> None:
    """Store a message once, though several hooks may be set up for its event."""
    if not isinstance(text, str) or not text.strip():
        return
    [row] = log.as_stored([Row({"role": role, "content": text}, now_micros())])
    row.tokens = PER_MESSAGE + estimate(row.message["content"]) if role == "user" else 0
    if turn := event.get("prompt_id") or event.get("turn_id"):
        row.key = "hook:" + digest(json.dumps([turn, row.message])).hex()
        log.append([row])
        return
    with log.writing([row]) as writer:
        if not ((last := writer.last()) and last.message == row.message):
            writer.append([row])
