"""Seeded runs of every kind of call and failure, in any order, against a plain model of the log."""

import random
import re
import threading
from collections import Counter
from contextlib import ExitStack, contextmanager
from itertools import count

import pytest

from tests.support.embedders import Model, embedded
from tests.support.messages import sent_text
from threadkeep import Memory, StoreError

USERS = ("zhao", "ann")
PLACES = [(user, session) for user in USERS for session in ("周一", "tuesday")]
MARK = re.compile(r"mark\d+x")
STEPS = {"add": 12, "rewind": 3, "pop": 2, "forget_message": 3, "forget_more": 1, "flush": 3, "reopen": 1, "outage": 1}


class Run:
    """Two `Memory` objects on one store, each with its own caches and background work.

    `log` is the model: for each session, whether each message's mark is live, oldest first.
    """

    def __init__(self, store, seed):
        self.store, self.chance, self.numbers = store, random.Random(seed), count()
        self.log = {place: {} for place in PLACES}
        self.orphans = set()  # Replies that may have left search, since an earlier message of their session is erased.
        self.models, self.seen = Model(), Counter()
        self.memories = [self.opened(), self.opened()]

    def opened(self):
        return Memory(self.store, embedder=self.models, summarizer=self.summarise, save="flush")

    def summarise(self, messages):
        """It names what it read, so that a summary which outlives a message gives itself away."""
        if self.models.down:
            raise ConnectionError("down")
        return "说过 " + " ".join(MARK.findall(sent_text(messages))[-8:])

    def close(self):
        for memory in self.memories:
            memory.close()

    def step(self):
        [name] = self.chance.choices(list(STEPS), list(STEPS.values()))
        place = self.chance.choice(PLACES)
        getattr(self, name)(self.chance.choice(self.memories), place)
        self.check(self.chance.choice(self.memories), place)

    def add(self, memory, place):
        marks = [f"mark{next(self.numbers)}x" for _ in range(self.chance.choice([1, 2, 2, 6, 20]))]
        roles, texts = ("user", "assistant"), ("小狗在公园里跑了一下午", "The puppy ran in the park all afternoon")
        batch = [{"role": roles[n % 2], "content": f"{self.chance.choice(texts)} {m}"} for n, m in enumerate(marks)]
        added = {place: self.log[place] | dict.fromkeys(marks, True)}
        for _ in range(self.chance.randint(1, 2)):  # A retry adds the batch, or finds it there.
            self.change(memory, added, lambda: chat_at(memory, place).add(batch, key=marks[0]))

    def rewind(self, memory, place):
        if live := self.live(place):
            target = self.chance.choice(live[-6:])
            rewound = self.log[place] | dict.fromkeys(live[live.index(target) + 1 :], False)
            entry = ids_at(memory, place)[target]
            self.change(memory, {place: rewound}, lambda: chat_at(memory, place).rewind(entry))

    def pop(self, memory, place):
        self.change(memory, self.without(place, self.live(place)[-1:]), chat_at(memory, place).pop)

    def forget_message(self, memory, place):
        if self.log[place]:
            mark, defer = self.chance.choice(list(self.log[place])), self.chance.random() < 0.7
            entries = by_mark(memory, place)
            self.orphans.update(each for each, entry in entries.items() if entry.message["role"] == "assistant")
            scope = {"user": place[0], "message": ids_at(memory, place)[mark]}
            self.change(memory, self.without(place, [mark]), lambda: memory.forget(**scope, defer=defer))

    def forget_more(self, memory, place):
        user, session = place[0], self.chance.choice([place[1], None])
        emptied = {each: {} for each in PLACES if each[0] == user and session in (each[1], None)}
        self.change(memory, emptied, lambda: memory.forget(user=user, session=session))

    def flush(self, memory, place):
        self.models.down = False
        for each in self.memories:  # One may have to wait for work that the other has begun.
            assert each.flush() or each.flush()
        live = [entry.id for each in PLACES if each[0] == place[0] for entry in chat_at(memory, each).entries()]
        kept = {entry for each in PLACES if each[0] == place[0] for entry in searchable_at(memory, each)}
        assert embedded(memory, place[0]) == sorted(kept.intersection(live))

    def reopen(self, memory, _place):
        memory.close()
        self.memories[self.memories.index(memory)] = self.opened()

    def outage(self, _memory, _place):
        self.models.down = True

    def change(self, memory, changed, call):
        """One call in four has a statement fail. It may then have done all of its work or none, but no part."""
        after = self.log | changed
        try:
            with failing(memory, self.chance.randrange(10) if self.chance.random() < 0.25 else None):
                call()
        except StoreError as error:
            assert "injected" in str(error)  # noqa: PT017 (most calls do not raise)
            self.seen["failure"] += 1
            found = {place: stored_at(memory, place) for place in PLACES}
            assert found in (self.log, after)
            after = found
        self.log = after

    def check(self, memory, place):
        user = place[0]
        assert list(stored_at(memory, place).items()) == list(self.log[place].items())
        allowed = {mark for each in PLACES if each[0] == user for mark in self.live(each)}
        context = chat_at(memory, place).context("上次说的小狗 puppy 在哪里跑？", budget=600)
        assert set(self.live(place)[-1:]) <= set(MARK.findall(sent_text(context.messages))) <= allowed
        self.seen.update(summary=bool(context.summary), recall=bool(context.recalled))
        if made := sum(len(marks) for marks in self.log.values()):
            mark = f"mark{self.chance.randrange(max(made, next(self.numbers)))}x"
            found = {each for hit in memory.search(mark, user=user, limit=1000) for each in MARK.findall(hit.text)}
            assert ({mark} & allowed) - self.orphans <= found <= allowed

    def live(self, place):
        return [mark for mark, live in self.log[place].items() if live]

    def without(self, place, marks):
        return {place: {mark: live for mark, live in self.log[place].items() if mark not in marks}}


def chat_at(memory, place):
    return memory.session(place[1], user=place[0])


def searchable_at(memory, place):
    return [row.id for row in chat_at(memory, place)._log.read() if row.searchable]


def by_mark(memory, place):
    entries = chat_at(memory, place).entries(superseded=True)
    marked = {MARK.search(entry.message["content"])[0]: entry for entry in entries}
    assert len(marked) == len(entries)
    return marked


def ids_at(memory, place):
    return {mark: entry.id for mark, entry in by_mark(memory, place).items()}


def stored_at(memory, place):
    return {mark: not entry.superseded for mark, entry in by_mark(memory, place).items()}


@contextmanager
def failing(memory, statement):
    """Fail this thread's statement of that number, counted within its write transactions."""
    database, thread, numbers = memory._core.store.database, threading.current_thread(), count()
    writing = database.writing

    @contextmanager
    def faulty(*locks):
        with writing(*locks) as db, pytest.MonkeyPatch.context() as patch:
            run = db.run

            def checked(*args):
                if threading.current_thread() is thread and next(numbers) == statement:
                    raise StoreError("An injected failure")
                return run(*args)

            patch.setitem(vars(db), "run", checked)
            yield db

    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(vars(database), "writing", faulty)
        yield


@pytest.mark.parametrize("seed", [1, 2])
def test_any_order_of_calls_and_failures_leaves_the_log_that_a_plain_model_has(store, seed):
    with ExitStack() as stack:
        run = Run(store, seed)
        stack.callback(run.close)
        for _ in range(80):
            run.step()
        for place in PLACES:
            run.reopen(run.memories[0], place)
            run.flush(run.memories[0], place)
            run.check(run.memories[0], place)
    assert all(run.seen[each] for each in ("failure", "summary", "recall"))
