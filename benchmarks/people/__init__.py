"""Invented people, each with a year of chats and questions asked after them: model-written and model-labelled.

Weights and thresholds are chosen on `tuning`. Nothing is chosen on `held-out`, which is only ever measured.

In a file, `# 2026-03-04 19:20` starts a session, and `u:`, `a:` or `t:` a message of the user, the assistant or a tool.
`{7 private ends 3|piece}` marks a fact with its id and tags: `private`, `wish`, `never`, and the ids that it `ends`.
`? kind | request | ids of its evidence | ids of other relevant facts` is a question.
"""

import random
import re
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import cache
from pathlib import Path

from benchmarks.histories import History, Message, Question
from threadkeep._recall.language.terms import HAN
from training.texts import lines

PARTS = ("tuning", "held-out")
NOW = datetime(2027, 1, 2, 9, tzinfo=UTC)
_FACT = re.compile(r"\{(\d+)((?: [\w,]+)*)\|([^{}]*)\}")
_ROLES = {"u": "user", "a": "assistant", "t": "tool"}
_IMPERSONAL_SESSIONS = 60


def histories(part: str) -> dict[str, History]:
    """By name. Each lies among impersonal exchanges, as real histories do, unless it is between two friends."""
    found = {path.stem: _history(path) for path in sorted((Path(__file__).parent / part).glob("*.txt"))}
    return {name: each if name.startswith("friends") else _diluted(each, name) for name, each in found.items()}


def _history(path: Path) -> History:
    history, pieces, tags = History([], []), {}, {}
    for line in path.read_text("utf-8").replace("\\n", "\v").split("\n"):
        line = line.replace("\v", "\n")
        if line.startswith("#"):
            history.sessions.append((datetime.fromisoformat(line[1:].strip()).replace(tzinfo=UTC), []))
        elif line.startswith("?"):
            kind, text, *ids = (each.strip() for each in line[1:].split("|"))
            evidence, relevant = ([pieces[number] for number in each.split()] for each in ids)
            history.questions.append(Question(text, NOW, kind, evidence, relevant=relevant))
        elif line.strip():
            speaker, text = line.split(":", 1)
            for number, words, piece in _FACT.findall(text):
                pieces[number], tags[number] = piece, words.replace(",", " ").split()
            history.sessions[-1][1].extend(_messages(speaker, _FACT.sub(r"\3", text).strip(), len(pieces) + len(line)))
    history.endings.extend((pieces[old], pieces[new]) for new in tags for old in tags[new] if old.isdigit())
    ended = {old for old, _ in history.endings}
    history.wishes.extend(pieces[each] for each in tags if "wish" in tags[each] and pieces[each] not in ended)
    history.private.extend(pieces[each] for each in tags if "private" in tags[each])
    history.never.extend(pieces[each] for each in tags if "never" in tags[each])
    return history


def _messages(speaker: str, text: str, number: int) -> list[Message]:
    role, _, name = speaker.partition(" ")
    message = {"role": _ROLES[role], "content": text} | ({"name": name} if name else {})
    if role != "t":
        return [message]
    call = {"id": f"call_{number}", "type": "function", "function": {"name": "run", "arguments": "{}"}}
    return [{"role": "assistant", "content": None, "tool_calls": [call]}, message | {"tool_call_id": call["id"]}]


def _diluted(history: History, name: str) -> History:
    chance, (tasks, replies) = random.Random(name), _impersonal(is_chinese="zh" in name)
    first, last, sessions = history.sessions[0][0], history.sessions[-1][0], list(history.sessions)
    for number in range(_IMPERSONAL_SESSIONS):
        talk = [
            {"role": role, "content": text}
            for task in chance.sample(tasks, 4)
            for role, text in (("user", task), ("assistant", " ".join(chance.sample(replies, 2))))
        ]
        sessions.append((first + (last - first) * 0.9 * number / _IMPERSONAL_SESSIONS + timedelta(hours=3), talk))
    return replace(history, sessions=sorted(sessions, key=lambda session: session[0]))


@cache
def _impersonal(*, is_chinese: bool) -> tuple[list[str], list[str]]:
    texts = [line.subject for line in lines() if bool(HAN.search(line.subject.text)) == is_chinese]
    tasks = [each.text for each in texts if each.needs == ("nothing",)]
    return tasks, [
        each.text for each in texts if each.by_user is False and each.kinds == ("chat",) and not each.flags["private"]
    ]
