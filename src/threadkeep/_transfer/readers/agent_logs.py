"""The logs of Claude Code and Codex: one record to a line, and one conversation to a file. Secrets are redacted."""

import codecs
import json
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from itertools import islice
from pathlib import Path
from typing import Any

from threadkeep._base.messages import searchable_text
from threadkeep._base.project import local_user, project_of
from threadkeep._codecs.fields import Record
from threadkeep._codecs.registry import CODECS
from threadkeep._recall.index.documents import recalled_words
from threadkeep._transfer.readers.conversation import OTHER_BRANCHES, Conversation, branch, time_in
from threadkeep._transfer.readers.json_stream import MAX_CHARACTERS
from threadkeep._transfer.readers.lenient import inside, objects, string
from threadkeep._transfer.readers.sources import Source
from threadkeep.errors import InputError

_SUMMARIES = "Summaries from a compaction, since the messages that they stand for are there."
_ADDED = "Text that the agent added itself, such as reminders and what a hook gave it."
_UNREADABLE = "Records of a log that are cut short, damaged or of an unknown form."
_FROM_MEMORY = "[What the memory tool returned]"
_OPENING_LINES, _OPENING_BYTES = 200, 2**19
_COMMAND = re.compile(r"<command-(name|args)>(.*?)</command-\1>", re.DOTALL)


def format_of(source: Source) -> str | None:
    """Which agent's log it is, if any."""
    return next(filter(None, map(_format_with, _opening(source))), None)


def project_in(source: Source) -> str | None:
    """The project in which a log's conversation began."""
    folders = (string(each, "cwd") or string(inside(each, "payload"), "cwd") for each in _opening(source))
    return _space(next(filter(None, folders), ""))


def read(format: str, source: Source, advanced: Callable[[int], object]) -> Conversation:
    """The agent may be writing its log, or have been killed in a line, so a bad line costs only itself."""
    values = [_parsed(line) for line in source.pieces(MAX_CHARACTERS, advanced, lines=True) if line.strip()]
    records = [each for each in values if isinstance(each, dict)]
    found = _codex(records) if format == "codex" else _claude_code(records)
    found.left_out[_UNREADABLE] += len(values) - len(records)
    return found


def _opening(source: Source) -> Iterator[Any]:
    """A log may open with many titles and snapshots. Another file may be one long line."""
    with closing(source.pieces(_OPENING_BYTES, lambda _: None, lines=True)) as lines:
        for n, line in enumerate(islice(lines, _OPENING_LINES)):
            if n == 0 and line.removeprefix(codecs.BOM_UTF8).lstrip()[:1] not in b"{":
                return
            yield _parsed(line)


def _parsed(line: bytes) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(line)
    return None


def _format_with(record: Any) -> str | None:
    if not isinstance(record, dict) or "role" in record:
        return None
    if record.get("type") == "session_meta" and isinstance(record.get("payload"), dict):
        return "codex"
    is_chained = record.keys() >= {"uuid", "parentUuid", "sessionId"}
    return "claude-code" if is_chained and inside(record, "message", "role") in ("user", "assistant") else None


def _claude_code(records: list[Record]) -> Conversation:
    chained = [each for each in records if string(each, "uuid") or _format_with(each)]
    is_subagent = all(each.get("isSidechain") for each in chained)
    own = [each for each in chained if is_subagent or not each.get("isSidechain")]
    session = next((string(each, "sessionId") for each in reversed(own) if string(each, "sessionId")), "")
    agent = f"/{string(own[0], 'agentId') or 'subagent'}" if is_subagent else ""
    found = _conversation(session + agent, next(filter(None, (string(each, "cwd") for each in own)), ""))
    found.left_out["A subagent's messages among its parent's."] += len(chained) - len(own)
    speech, memory_calls = list(_claude_speech(_not_rewound(own, found), found)), set[str]()
    for n, (record, message) in enumerate(speech):
        for block in objects(message, "content"):
            if _is_memory_call(block):
                memory_calls.add(string(block, "id"))
            elif string(block, "tool_use_id") in memory_calls:
                block["content"] = _FROM_MEMORY
        if (text := string(message, "content")).startswith("<command-"):  # Only some commands go to the model.
            is_answered = any(after["role"] == "assistant" for _, after in speech[n + 1 : n + 2])
            typed = " ".join(words for _, words in _COMMAND.findall(text)).strip()
            message["content"] = typed if is_answered else ""
        if message["content"]:
            _add(found, "anthropic", message, record, is_subagent)
    return found


def _claude_speech(records: Iterable[Record], found: Conversation) -> Iterator[tuple[Record, Record]]:
    """Each message with its first record. A reply has a record for each block, so it grows after it is yielded."""
    replies: dict[tuple[str, str], list[Record]] = {}  # Of this turn, since some servers give every reply one id.
    for record in records:
        kind, message, queued = record.get("type"), record.get("message"), record.get("attachment")
        if inside(queued, "type") == "queued_command" and inside(queued, "commandMode") in ("prompt", None):
            kind, message = "user", {"content": inside(queued, "prompt")}  # Typed while the agent worked.
        if kind not in ("user", "assistant") or not isinstance(message, dict):
            found.left_out[_UNREADABLE] += bool(_format_with(record))
            continue
        key, blocks = (string(message, "id"), string(record, "requestId")), objects(message, "content")
        if record.get("isCompactSummary"):
            found.left_out[_SUMMARIES] += 1
        elif record.get("isMeta") or record.get("isApiErrorMessage") or message.get("model") == "<synthetic>":
            found.left_out[_ADDED] += 1
        elif kind == "assistant" and key in replies:
            replies[key] += blocks
        else:
            if _is_prompt(record):
                replies.clear()
            elif kind == "assistant" and key[0] and blocks:
                replies[key] = blocks
            yield record, {"role": kind, "content": blocks or string(message, "content")}


def _is_prompt(record: Record) -> bool:
    blocks = objects(record.get("message"), "content")
    return record.get("type") == "user" and not any(each.get("type") == "tool_result" for each in blocks)


def _not_rewound(records: list[Record], found: Conversation) -> list[Record]:
    """Parallel tool results fork the chain too, so a branch is left out only from a prompt that the last one lacks."""
    parents: dict[str, str | None] = {}
    unique = {string(each, "uuid"): each for each in reversed(records)}
    previous = None
    for id in dict.fromkeys(string(each, "uuid") for each in records):
        # A compaction may name a parent that is written after it, and descends from it.
        parent = string(unique[id], "parentUuid", "logicalParentUuid") or None
        parents[id], previous = parent if parent is None or parent in parents else previous, id
    active, left = set(branch(parents, previous or "")), set[str | None]()
    forks = {parents[id] for id in active}
    for id, parent in parents.items():
        if parent in left or (id not in active and parent and parent in forks and _is_prompt(unique[id])):
            left.add(id)
    found.left_out[OTHER_BRANCHES] += sum(unique[id].get("type") in ("user", "assistant") for id in left if id)
    return [unique[id] for id in parents if id not in left]


def _codex(records: list[Record]) -> Conversation:
    meta = next(each["payload"] for each in records if _format_with(each) == "codex")
    found, memory_calls = _conversation(string(meta, "id"), string(meta, "cwd")), set[str]()
    inherited = meta.get("subagent_history_start_ordinal")  # A subagent's log opens with a copy of its parent's.
    if isinstance(inherited, int):
        records = [
            each
            for n, each in enumerate(records)
            if (place if isinstance(place := each.get("ordinal"), int) else n) >= inherited
        ]
    for record in _codex_speech(records, found):
        item = {key: value for key, value in record["payload"].items() if not key.startswith("internal_")}
        if _is_memory_call(item):
            memory_calls.add(string(item, "call_id"))
        elif string(item, "call_id") in memory_calls:
            item["output"] = _FROM_MEMORY
        _add(found, "responses", item, record, bool(inside(meta, "source", "subagent")))
    return found


def _codex_speech(records: Iterable[Record], found: Conversation) -> list[Record]:
    items: list[Record] = []
    for record in records:
        payload, kind = record.get("payload"), record.get("type")
        if kind == "compacted" and items and items[-1]["payload"].get("role") == "assistant":
            last = "".join(string(part, "text") for part in objects(items[-1]["payload"], "content")).strip()
            if last and string(payload, "message").strip().endswith(last):
                found.left_out[_SUMMARIES] += bool(items.pop())
        elif inside(payload, "type") == "thread_rolled_back" and isinstance(turns := inside(payload, "num_turns"), int):
            prompts = [n for n, each in enumerate(items) if each["payload"].get("role") == "user"]
            kept = min(prompts[-turns:] if turns > 0 else (), default=len(items))
            found.left_out[OTHER_BRANCHES] += len(items) - kept
            del items[kept:]
        elif kind == "response_item" and isinstance(payload, dict):
            kinds = inside(payload, "internal_chat_message_metadata_passthrough", "content_item_kinds")
            is_users = not isinstance(kinds, list) or any(str(each).startswith("user.") for each in kinds)
            if payload.get("role") in ("developer", "system") or (payload.get("role") == "user" and not is_users):
                found.left_out[_ADDED] += 1
            elif payload.get("type") not in ("agent_message", "compaction", "ghost_snapshot"):
                items.append(record)
    return items


def _is_memory_call(call: Record) -> bool:
    """Its result is in the store already, and a copy would outlive an erasure."""
    return string(call, "namespace", "name").startswith("mcp__threadkeep") and bool(string(call, "call_id", "id"))


def _conversation(name: str, folder: str) -> Conversation:
    return Conversation(name or None, stable_id=bool(name), user=local_user(), space=_space(folder), is_agents_log=True)


def _space(folder: str) -> str | None:
    return project_of(folder) if Path(folder).is_absolute() else folder or None  # It may be another system's path.


def _add(found: Conversation, codec: str, item: Record, record: Record, is_subagent: bool) -> None:
    """A subagent's prompts are its parent's words, so they are not searchable as the user's."""
    at = None
    with suppress(InputError):
        at = time_in(record, "timestamp")
    try:
        [row] = CODECS[codec].decode([item], 0)
    except InputError:
        found.left_out[_UNREADABLE] += 1
        return
    row.redact()
    is_prompt = row.message["role"] == "user"
    if is_prompt and searchable_text(row.message) and not recalled_words(row).text:
        found.left_out[_ADDED] += 1
    else:
        found.add(row.stored, at, format=row.format, original=row.original, searchable=not (is_prompt and is_subagent))
