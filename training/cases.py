"""What the ranker is fitted on: for each question about a history, the signals and labels of its candidates.

The written questions are few, and are in the style of the text that trained the sentence models. So some are made from
the history itself. Some are asked again of a small part of it, or with the model made to understand less, as it would
on unfamiliar talk.
"""

import random
import re
from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from benchmarks.histories import History, Question
from threadkeep import Memory
from threadkeep._base.types import Address
from threadkeep._engine.recall.entries import Entries
from threadkeep._recall import endings
from threadkeep._recall.index.documents import recalled_words
from threadkeep._recall.rank import conditions, measure
from threadkeep._recall.request import RecallOptions, Request

_RELEVANT, _OUTDATED = 0.3, 0.5  # The labels of what could help, and of what the evidence has ended. Evidence has 1.
_KEYWORD = re.compile("[A-Za-z]{5,}|[\u4e00-\u9fff]{4}")
_KEYWORD_QUESTIONS, _MOST_HOLDERS = 4, 2
_SHORT_SHARE, _SHORT_SIZES, _KEEPS_EVIDENCE = 0.5, (2, 5, 15), 0.15
_IN_A_MONTH = ("In {0:%B} {0.year}: {1}", "{0.year}年{0.month}月，{1}")
_UNREAD_SHARE, _DATED_SHARE = 0.15, 0.2  # Of the lookups.
_ABOUT_A_DAY = ("What did we talk about on {0:%B} {0.day}, {0.year}?", "{0.year}年{0.month}月{0.day}日我们聊了什么？")
_ABOUT_ME = (("What do you know about me?", "Describe me."), ("你了解我多少？", "说说我是个什么样的人"))


class Case(NamedTuple):
    signals: np.ndarray
    conditions: np.ndarray
    labels: np.ndarray


class Cases:
    """Those of one user, whose history is in the memory."""

    def __init__(self, memory: Memory, user: str, history: History) -> None:
        self._history, self._chance, self._recaller = history, random.Random(user), memory._core.recaller
        with memory._core.store.reading(Address(user)) as reader:
            self._entries = Entries(memory._core.store, reader.state, None)
            self._texts = {row.id: recalled_words(row).text for row in reader.owned_texts(after=0, limit=10**6)}

    def of_questions(self) -> Iterator[Case]:
        for question in [*self._history.questions, *self._made_questions()]:
            if question.kind == "instruction":  # Its evidence is a standing wish, which is not ranked.
                continue
            request = self._request(question)
            yield self._case(question, request)
            if question.evidence and request.need("lookup", "list", "advice") > 0.5:
                noise = np.array([self._chance.gauss(0, len(request.query) ** -0.5) for _ in request.query], np.float32)
                yield self._case(question, replace(request, query=(request.query + noise) / 2**0.5))
            if self._chance.random() < _SHORT_SHARE:
                yield self._case(question, self._in_a_short_history(question, request))
            if request.need("lookup") > 0.5 and self._chance.random() < _UNREAD_SHARE:
                unread = copy(request.sentences)
                unread.size = 0
                yield self._case(question, replace(request, sentences=unread))

    def of_endings(self) -> tuple[np.ndarray, np.ndarray]:
        """The features and labels of the pairs of a statement and a later change."""
        request = self._request(self._history.questions[0])
        sentences = request.sentences
        old, new = (sentences.statement[: sentences.size] >= 0.2).nonzero()[0], endings.possible_endings(request)

        def has(places: np.ndarray, piece: str) -> np.ndarray:
            starts = np.array([self._texts[entry].find(piece) for entry in sentences.entry[places].tolist()])
            records = sentences.records[places]
            return (starts >= 0) & (starts < records["end"] - 1) & (starts + len(piece) > records["start"] + 1)

        table, is_possible = endings.measure(request, old, new)
        labels = np.any([np.outer(has(old, earlier), has(new, later)) for earlier, later in self._history.endings], 0)
        return table[:, is_possible].T, labels[is_possible]

    def _request(self, question: Question) -> Request:
        options = RecallOptions(text=question.text, now=question.at, tokens=1300)
        return self._recaller.understand(self._entries, options, [])

    def _in_a_short_history(self, question: Question, request: Request) -> Request:
        """A few messages remain, mostly the user's statements, and seldom the evidence."""
        sentences, kept = request.sentences, np.zeros_like(request.allowed)
        statements = sentences.document[(sentences.statement[: sentences.size] > 0.5).nonzero()[0]].tolist()
        amount = self._chance.choice(_SHORT_SIZES)
        kept[self._chance.choices(range(len(kept)), k=amount) + self._chance.choices(statements, k=amount)] = True
        if self._chance.random() < _KEEPS_EVIDENCE:
            texts = [self._texts.get(entry, "") for entry in request.snapshot["id"].tolist()]
            kept |= [any(piece in text for piece in question.evidence) for text in texts]
        return replace(request, allowed=request.allowed & kept)

    def _case(self, question: Question, request: Request) -> Case:
        nearness = self._recaller.nearness(self._entries.state, request, [])
        candidates = self._recaller.candidates(self._entries, request, nearness)
        outdated = [old for old, new in self._history.endings if new in question.evidence]
        graded = [(question.evidence, 1), (outdated, _OUTDATED), (question.relevant, _RELEVANT)]
        labels = [
            next((label for pieces, label in graded if any(piece in self._texts[entry] for piece in pieces)), 0)
            for entry in candidates.column("id").tolist()
        ]
        return Case(measure(candidates), conditions(request), np.array(labels))

    def _made_questions(self) -> Iterator[Question]:
        """A rare word alone, a day alone, a lookup with its month, and the user in general."""
        history, texts, now = self._history, list(self._texts.values()), self._history.questions[0].at
        is_chinese = not history.questions[0].text[0].isascii()
        words = sorted({word for each in history.questions for word in _KEYWORD.findall(" ".join(each.evidence))})
        for word in self._chance.sample(words, _KEYWORD_QUESTIONS):
            if sum(word.lower() in text.lower() for text in texts) <= _MOST_HOLDERS:
                yield Question(f"{word}?", now, "lookup", [word])
        day = self._chance.choice(history.sessions)[0].date()
        said = [each["content"] for at, messages in history.sessions if at.date() == day for each in messages]
        yield Question(_ABOUT_A_DAY[is_chinese].format(day), now, "lookup", [each for each in said if each])
        for question in history.questions:
            if question.kind in ("direct", "lookup") and question.evidence and self._chance.random() < _DATED_SHARE:
                times = [at for at, said in history.sessions if question.evidence[0] in str(said)]
                yield from (
                    replace(question, text=_IN_A_MONTH[is_chinese].format(at, question.text)) for at in times[:1]
                )
        unfit = {*history.private, *history.never, *(old for old, _ in history.endings)}
        personal = [each for each in history.questions if each.kind in ("advice", "implicit", "direct", "profile")]
        known = {piece for each in personal for piece in each.evidence}
        if any(each.kind == "profile" for each in history.questions):
            yield from (Question(text, now, "profile", sorted(known - unfit)) for text in _ABOUT_ME[is_chinese])
