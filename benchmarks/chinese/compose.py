"""Plant labelled facts among small talk. In a phrase, {pool} draws from a pool and (a|b) picks a wording."""

import re
import tomllib
from collections import Counter, defaultdict
from datetime import datetime, timedelta, timezone
from pathlib import Path
from random import Random
from typing import Any

from benchmarks.histories import History, Message, Question

# A Thursday, so that "three days ago" is in this week and cannot also be "last week".
NOW = datetime(2025, 6, 19, 22, tzinfo=timezone(timedelta(hours=8)))
DAYS_AGO = range(5, 500, 11)


def histories() -> list[History]:
    """The same six histories on every call."""
    data: dict[str, Any] = {}
    for path in sorted(Path(__file__).parent.glob("*.toml")):
        data |= tomllib.loads(path.read_text(encoding="utf-8"))
    return [_Draft(data, persona).compose() for persona in data["persona"]]


class _Draft:
    def __init__(self, data: dict[str, Any], persona: dict[str, Any]) -> None:
        self.data, self.persona = data, persona
        self.random = Random(persona["intro"])
        self.pools = {name: words.split() for name, words in (data["pools"] | persona["pools"]).items()}
        self.names = [a + b for a in self.pools["surname"] for b in self.pools["given"]]
        self.random.shuffle(self.names)
        self.turns: dict[int, list[list[Message]]] = defaultdict(list)
        self.said: set[str] = set()
        self.questions: list[Question] = []

    def compose(self) -> History:
        self.terse()
        self.people()
        self.updates()
        if not self.persona["notes"]:
            self.spread()
            self.dated()
            self.long_replies()
        for text in self.data["remarks"].split():
            self.say(self.fill(text))
        days = sorted({*self.turns, *DAYS_AGO}, reverse=True)
        while len(self.said) < self.persona["turns"]:
            text = self.fill(self.random.choice(self.data["chatter"].split()))
            if text not in self.said:
                self.say(text, self.random.choice(days))
        sessions = []
        for day in days:
            self.random.shuffle(self.turns[day])
            sessions.append((NOW - timedelta(days=day, hours=1), [m for turn in self.turns[day] for m in turn]))
        sessions[0][1].insert(0, {"role": "user", "content": self.persona["intro"]})
        if self.persona["notes"]:
            sessions = [(NOW - timedelta(days=1), [m for _, messages in sessions for m in messages])]
        return History([session for session in sessions if session[1]], self.questions)

    def fill(self, phrase: str, **given: str) -> str:
        phrase = re.sub(r"\(([^()]*)\)", lambda m: self.random.choice(m[1].split("|")), phrase)
        phrase = re.sub(r"\{(\d+)-(\d+)\}", lambda m: str(self.random.randint(int(m[1]), int(m[2]))), phrase)
        return re.sub(r"\{(\w+)\}", lambda m: given.get(m[1]) or self.random.choice(self.pools[m[1]]), phrase)

    def say(self, text: str, day: int | None = None, reply: str = "") -> str:
        turn = [{"role": "user", "content": text}]
        if reply or self.random.random() < self.persona["replies"]:
            turn.append({"role": "assistant", "content": reply or self.fill("{ack}")})
        self.turns[self.random.choice(DAYS_AGO) if day is None else day].append(turn)
        self.said.add(text)
        return text

    def ask(self, kind: str, text: str, evidence: list[str]) -> None:
        preamble = self.fill("{preamble}") if self.random.random() < 0.25 else ""
        self.questions.append(Question(preamble + text, NOW, kind, evidence))

    def far_apart(self) -> list[int]:
        """An early day, then a late one."""
        return [self.random.choice(DAYS_AGO[26:]), self.random.choice(DAYS_AGO[:20])]

    def terse(self) -> None:
        for fact, question, near_miss in self.random.sample(self.data["terse"], 12):
            self.ask("terse", self.fill(question), [self.say(self.fill(fact))])
            self.say(self.fill(near_miss))
        for relative in self.pools["relative"]:
            told, asked = relative.split("/")
            for n, (fact, question, value) in enumerate(self.random.sample(self.data["attributes"], 3)):
                text = self.say(self.fill(fact, who=told, value=self.fill(value)))
                if n == 0:
                    self.ask("terse", self.fill(question, who=asked), [text])

    def people(self) -> None:
        """Named people: a few are introduced by their relation to the user, and the rest are near misses."""
        relations = self.random.sample(self.pools["relation"], 12)
        values: Counter[str] = Counter()
        introduced = []
        for n in range(self.persona["people"]):
            name = self.names.pop()
            facts: list[tuple[str, str, str, str]] = []
            days = self.random.sample(self.far_apart(), 2)
            for fact, question, pattern in self.random.sample(self.data["attributes"], 3):
                value = self.fill(pattern)
                values[value] += 1
                text = self.say(self.fill(fact, who=name, value=value), None if facts else days[0])
                facts.append((text, question, pattern, value))
            if n < len(relations):
                told, asked = relations[n].split("/")
                link = self.say(self.fill(self.data["link"], relation=told, who=name), days[1])
                introduced.append((link, asked, *facts[0]))
        for link, asked, text, question, pattern, value in introduced:
            backwards = self.data["backwards"].get(pattern)
            if backwards and values[value] == 1 and sum(value in said for said in self.said) == 1:
                question = backwards
            self.ask("two-hop", self.fill(question, who="我" + asked, value=value), [link, text])

    def updates(self) -> None:
        for old, new, question in self.random.sample(self.data["updates"], 11):
            early, late = self.far_apart()
            self.say(self.fill(old), early)
            self.ask("update", self.fill(question), [self.say(self.fill(new), late)])

    def spread(self) -> None:
        for group in self.data["spread"]:
            days = self.random.sample(DAYS_AGO, len(group["facts"]))
            texts = [self.say(self.fill(fact), day) for fact, day in zip(group["facts"], days, strict=True)]
            self.say(self.fill(group["near_miss"]))
            for question, needed in group["questions"]:
                self.ask("spread", self.fill(question), [texts[n] for n in needed])

    def dated(self) -> None:
        """Each topic recurs on several days; some are told on the day after they happened."""
        for fact, question, pool in self.data["dated"]:
            periods = self.random.sample(sorted(self.data["periods"].items()), 6)
            values = self.random.sample(self.pools[pool], 6)
            for n, ((period, (nearest, farthest)), value) in enumerate(zip(periods, values, strict=True)):
                late = self.random.random() < 0.2
                text = self.fill(fact, day="昨天" if late else "今天", value=value)
                self.say(text, self.random.randint(nearest, farthest) - late)
                if n < 3:
                    self.ask("time", self.fill(question, when=period), [text])

    def long_replies(self) -> None:
        for topic in self.data["topic"]:
            for request, advice, about_request, about_advice in topic["cases"]:
                reply = self.essay(topic, advice)
                self.say(request, reply=reply)
                question, text = self.random.choice([(about_request, request), (about_advice, reply)])
                self.ask("long-reply", question, [text])
            for request in topic["requests"].split():
                self.say(request, reply=self.essay(topic))

    def essay(self, topic: dict[str, Any], *advice: str) -> str:
        points = [*self.random.sample(topic["tips"].split(), 5), *advice]
        points += self.random.sample(self.pools["platitude"], self.random.randint(2, 5))
        self.random.shuffle(points)
        body = "\n".join(f"{n}. {point}" for n, point in enumerate(points, 1))
        return f"{self.fill('{opening}')}\n\n{body}\n\n{self.fill('{closing}')}"
