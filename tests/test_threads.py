"""Calls from many threads, and beside slow work: nothing hangs, and nobody waits for another's waiting."""

import faulthandler
import io
import random
import sqlite3
import threading
from concurrent.futures import wait
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.embedders import Model
from tests.support.messages import assistant, exchanges, user
from tests.support.stores import KINDS
from threadkeep import InputError, Memory, StoreError
from threadkeep._base.concurrency import start_daemon
from threadkeep._stores.sqlite import database

USERS = ("zhao", "ann")
PATIENCE = 120  # For a hang, not for speed.


def finished(*calls):
    """The results of calls that run side by side. If they hang, every thread's stack is printed."""
    running = [start_daemon("test", call) for call in calls]
    if wait(running, PATIENCE).not_done:
        faulthandler.dump_traceback()
        pytest.fail("The calls hang.")
    return [each.result() for each in running]


def every_call(memory, chance):
    name, other = chance.sample(USERS, 2)
    chat = memory.session(chance.choice("ab"), name)

    def entry():
        return chance.choice([each.id for each in chat.entries()] or [1])

    def tool(tool_name, **arguments):
        return memory.tools(user=name, shared=[other]).call(
            {"id": "c", "function": {"name": tool_name, "arguments": arguments}}
        )

    return [
        *[lambda: chat.add([user("我对花生过敏"), assistant("Noted: peanuts.")], metadata={"app": "crm"})] * 4,
        lambda: chat.add(exchanges(40)),
        lambda: chat.context("Am I allergic to peanuts?", budget=400),
        lambda: chat.context("推荐个餐厅", budget=900, shared=[other], where={"app": "crm"}),
        lambda: memory.session("c", name, space="work").add(user("I work nights.")),
        lambda: memory.search("花生", user=name, shared=[other]),
        lambda: memory.remember(f"Mood {chance.random()}", user=name, key="mood"),
        lambda: memory.facts(user=name, query="mood"),
        lambda: tool("search_memory", query="mood"),
        lambda: tool("read_memory", id=entry()),
        lambda: tool("forget_fact", id=chance.choice([fact.id for fact in memory.facts(user=name)] or [1])),
        lambda: chat.rewind(entry()),
        chat.pop,
        lambda: memory.forget(user=name, message=entry(), defer=chance.random() < 0.8),
        lambda: memory.forget(user=name, before=datetime.now(UTC) - timedelta(days=1), defer=True),
        lambda: chat.clear() if chance.random() < 0.3 else chat.set_metadata({"title": "T"}),
        lambda: (memory.sessions(name), memory.users(), chat.info(), chat.messages()),
        lambda: memory.export(io.BytesIO(), everyone=True),
        memory.flush,
    ]


@pytest.mark.parametrize("kind", [*KINDS, "memory"])
def test_every_kind_of_call_from_several_threads(make_store, kind):
    models = {"embedder": Model(), "summarizer": lambda _: "A summary.", "extractor": lambda _: '{"facts": []}'}
    with Memory(":memory:" if kind == "memory" else make_store(kind), save="flush", **models) as memory:

        def run(seed):
            chance = random.Random(seed)
            for _ in range(60):
                with suppress(InputError):  # Another thread has taken the entry that this one named.
                    chance.choice(every_call(memory, chance))()

        finished(*[lambda seed=seed: run(seed) for seed in range(4)])
        for name in USERS:
            memory.session("last", name).add(user("The spare key is under the flowerpot."))
            assert "flowerpot" in memory.search("spare key", user=name)[0].text


def test_the_lock_order_is_enforced(memory, lock_breaches):
    chat = memory.session("monday", "zhao")
    with memory._core.store.caches.new(io.BytesIO, 1).holding(chat._address) as value:
        value.bytes = 0
        chat.messages()
    assert "the connection after ['a cached value']" in lock_breaches.pop()


@pytest.fixture
def waiting(monkeypatch):
    """An event that is set once a call has had to try a second time."""
    event, tries = threading.Event(), database._tries

    def watched():
        for number, _ in enumerate(tries()):
            if number:
                event.set()
            yield

    monkeypatch.setattr(database, "_tries", watched)
    return event


def test_an_erasure_that_waits_for_a_long_reader_holds_up_nobody(tmp_path, waiting):
    with Memory(path := tmp_path / "m.db") as memory, closing(sqlite3.connect(path, isolation_level=None)) as backup:
        memory.session("s", "ann").add(user("erase 778899"))
        backup.executescript("begin; select count(*) from tk_entries")
        erasing = start_daemon("test", lambda: memory.forget(user="ann"))
        assert waiting.wait(PATIENCE)
        chat = memory.session("s", "zhao")
        finished(lambda: (chat.add(user("你好")), chat.context(budget=100)))
        assert not erasing.done()
        backup.rollback()
        assert erasing.result(PATIENCE) == 1
        assert not any(b"778899" in file.read_bytes() for file in tmp_path.iterdir())


def test_a_write_that_waits_for_another_process_holds_up_no_read(tmp_path, waiting):
    with Memory(path := tmp_path / "m.db") as memory, closing(sqlite3.connect(path, isolation_level=None)) as other:
        chat = memory.session("s", "zhao")
        chat.add(user("你好"))
        other.execute("begin immediate")
        writing = start_daemon("test", lambda: chat.add(assistant("你好！")))
        assert waiting.wait(PATIENCE)
        assert finished(chat.messages) == [[user("你好")]]
        other.rollback()
        assert writing.result(PATIENCE)


def test_every_checkpoint_is_made_under_the_write_lock(tmp_path, monkeypatch):
    path, run, locked = tmp_path / "m.db", database._Connection.run, []

    def watched(db, sql, *parameters):
        if "wal_checkpoint" in sql:
            with closing(sqlite3.connect(path, timeout=0)) as other, pytest.raises(sqlite3.OperationalError):
                other.execute("begin immediate")
            locked.append(sql)
        return run(db, sql, *parameters)

    monkeypatch.setattr(database._Connection, "run", watched)
    with Memory(path, save="flush") as memory:
        for _ in range(12):
            memory.session("s", "zhao").add(user("你好"), metadata={"pad": "x" * 2**20})
        assert (tmp_path / "m.db-wal").stat().st_size < 6 * 2**20
        memory.forget(user="zhao")
        with memory._core.store.database.reading() as db:
            assert db.run("pragma wal_autocheckpoint") == [(0,)]
    assert set(locked) == {"pragma wal_checkpoint(passive)"}


def test_a_process_whose_store_is_upgraded_under_it_stops(store):
    with Memory(store) as memory:
        chat = memory.session("s", "zhao")
        chat.add(user("你好"))
        with memory._core.store.database.writing() as db:
            db.run("update tk_settings set value = '99' where name = 'version'")
        for call in (chat.messages, lambda: chat.add(user("再见")), lambda: chat.context(budget=100)):
            with pytest.raises(StoreError, match="upgraded the store to format 99"):
                call()


def test_a_prompt_does_not_wait_for_the_word_index_to_be_made_again(tmp_path, monkeypatch):
    with Memory(path := tmp_path / "m.db", save="flush") as memory:
        memory.session("old", "zhao").add([user("My locker code is 4471."), *exchanges(600)])
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("update tk_terms set version = 1")
    with Memory(path) as memory:
        may_go_on, repair = threading.Event(), memory._core.words.stored.repair
        monkeypatch.setattr(
            memory._core.words.stored, "repair", lambda owner: may_go_on.wait(PATIENCE) and repair(owner)
        )
        chat = memory.session("new", "zhao")
        [early] = finished(lambda: chat.context("What is my locker code?", budget=1000))
        assert "being made again" in early.degraded[0]
        may_go_on.set()
        memory.flush()
        assert "4471" in str(chat.context("What is my locker code?", budget=1000).messages)
