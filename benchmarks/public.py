"""Readers for the LoCoMo and LongMemEval files, in the formats that their authors publish."""

import gzip
import json
import re
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from benchmarks.histories import History, Question

_LOCOMO_KINDS = {1: "multi-hop", 2: "temporal", 3: "inference", 4: "single-hop"}  # Kind 5 has no answer.


def load(path: Path) -> list[History]:
    """The histories of a `.json` or `.json.gz` file, without questions that have no evidence."""
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8-sig") as file:
        samples = json.load(file)
    read = _locomo if "conversation" in samples[0] else _longmemeval
    return [history for history in map(read, samples) if history.questions]


def _locomo(sample: dict[str, Any]) -> History:
    talk = sample["conversation"]
    by_label: dict[tuple[int, ...], str] = {}
    sessions = []
    for key, written in talk.items():
        if not key.endswith("_date_time") or not (turns := talk.get(key.removesuffix("_date_time"))):
            continue
        messages = []
        for turn in turns:
            caption = turn.get("blip_caption")
            text = by_label[_labels(turn["dia_id"])[0]] = (
                f"{turn['text']} [photo: {caption}]" if caption else turn["text"]
            )
            role = "user" if turn["speaker"] == talk["speaker_a"] else "assistant"
            messages.append({"role": role, "content": text, "name": turn["speaker"]})
        sessions.append((datetime.strptime(written, "%I:%M %p on %d %B, %Y").replace(tzinfo=UTC), messages))
    sessions.sort(key=lambda session: session[0])
    asked_at, questions = sessions[-1][0] + timedelta(days=1), []
    for item in sample["qa"]:
        labels = sorted(by_label.keys() & _labels(" ".join(item["evidence"])))
        if labels and item["category"] in _LOCOMO_KINDS:
            kind = _LOCOMO_KINDS[item["category"]]
            questions.append(Question(item["question"], asked_at, kind, [by_label[label] for label in labels]))
    return History(sessions, questions)


def _labels(text: str) -> list[tuple[int, ...]]:
    return [tuple(map(int, pair)) for pair in re.findall(r"(\d+):(\d+)", text)]


def _longmemeval(sample: dict[str, Any]) -> History:
    def moment(written: str) -> datetime:
        return datetime(*map(int, re.findall(r"\d+", written)), tzinfo=UTC)

    stack = zip(sample["haystack_dates"], sample["haystack_session_ids"], sample["haystack_sessions"], strict=True)
    sessions, evidence, answering = [], [], []
    for written, label, turns in sorted(stack, key=lambda session: moment(session[0])):
        if spoken := [turn for turn in turns if turn["content"].strip()]:
            answering += [len(sessions)] if label in sample["answer_session_ids"] else []
            sessions.append((moment(written), [{"role": turn["role"], "content": turn["content"]} for turn in spoken]))
            evidence += [turn["content"] for turn in spoken if turn.get("has_answer")]
    asked_at, kind = moment(sample["question_date"]), sample["question_type"]
    question = Question(sample["question"], asked_at, kind, evidence, tuple(answering))
    return History(sessions, [question] if evidence else [])
