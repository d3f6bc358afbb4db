"""What an erasure costs other users, and that sparing them leaves no text behind."""

import gzip
import random
import re
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.messages import user
from threadkeep import Memory
from threadkeep._base.types import Address

RELEASED = Path(__file__).parents[1] / "stores" / "fixtures" / "sqlite-1.db.gz"
on_files = pytest.mark.parametrize("kind", ["sqlite", "jsonl"])


@pytest.fixture(autouse=True)
def _never_a_lull(monkeypatch):
    monkeypatch.setattr("threadkeep._engine.vacuum.LEAST_QUIET_SECONDS", 3600)


def watch(memory):
    statements = []
    with memory._core.store.database.reading() as db:
        db.raw.set_trace_callback(statements.append)
    database = memory._core.store.database
    connect = database._connect

    def traced():
        (db := connect()).raw.set_trace_callback(statements.append)
        return db

    database._connect = traced
    return statements


@on_files
def test_only_an_erasure_that_left_something_behind_vacuums(make_store, kind):
    with Memory(make_store(kind)) as memory:
        chat = memory.session("monday", "zhao")
        chat.add([user("你好"), user("再见")])
        statements = watch(memory)
        for scope in ({"user": "nobody"}, {"user": "zhao", "session": "none"}, {"user": "zhao", "fact": 99}):
            assert memory.forget(**scope) == 0
        chat.pop()
        assert memory.flush()
        assert statements.count("vacuum") == 0
        assert memory.forget(user="nobody") == memory.forget(user="nobody") == 0
        assert statements.count("vacuum") == 1


@on_files
def test_deferred_erasures_share_one_vacuum_which_any_process_can_run(make_store, kind):
    store = make_store(kind)
    with Memory(store) as memory, Memory(store) as other:
        ids = memory.session("monday", "zhao").add([user("一"), user("二"), user("三")])
        mine, theirs = watch(memory), watch(other)
        assert [memory.forget(user="zhao", message=entry, defer=True) for entry in ids[:2]] == [1, 1]
        assert other.flush()
        assert memory.flush()
        assert (mine.count("vacuum"), theirs.count("vacuum")) == (0, 1)
        memory.forget(user="zhao", defer=True)
    assert mine.count("vacuum") + theirs.count("vacuum") == 2


@pytest.mark.parametrize(("kind", "seed"), [("sqlite", 1), ("sqlite", 2), ("jsonl", 3)])
def test_erased_text_is_in_no_file_after_any_mix_of_erasures(make_store, kind, seed, tmp_path):
    chance, store, gone = random.Random(seed), make_store(kind), set()
    for turn in range(4):
        with Memory(store, save="flush") as memory:
            chat = memory.session(f"s{turn}", "zhao")
            marks = [f"<密{turn}{n:03}>" for n in range(60)]
            stored = dict(zip(chat.add([user(mark * chance.randint(2, 60)) for mark in marks]), marks, strict=True))
            gone.add(stored.pop(max(stored)))
            chat.pop()
            for entry in chance.sample(sorted(stored), 25):
                memory.forget(user="zhao", message=entry, defer=chance.random() < 0.9)
                gone.add(stored.pop(entry))
            for n in range(60, 80):
                mark, other, defer = f"<密{turn}{n:03}>", f"user {turn} {n}", chance.random() < 0.9
                text = mark * chance.randint(2, 20)
                if chance.random() < 0.5:
                    scope = {"user": "zhao", "fact": memory.remember(text, user="zhao").id}
                else:
                    memory.session("s", other).add(user(text))
                    memory.remember(text, user=other)
                    scope = {"user": other}
                if chance.random() < 0.6:
                    memory.forget(**scope, defer=defer)
                    gone.add(mark)
                else:
                    stored[mark] = mark
            assert memory.flush()
            data = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
            found = set(re.findall(r"<密\d{4}>", data.decode(errors="replace")))
            assert not found & gone
            assert found >= set(stored.values())


def test_what_the_first_format_left_behind_is_removed(tmp_path):
    path = tmp_path / "memory.db"
    path.write_bytes(gzip.decompress(RELEASED.read_bytes()))
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        db.execute("pragma secure_delete = off")
        db.execute("insert into tk_blobs values (0, 0, 'test', x'00', ?)", (b"zq7731" * 9000,))
        db.execute("delete from tk_blobs where owner = 0")
    with Memory(path) as memory:
        assert b"zq7731" in path.read_bytes()
        assert memory.forget(user="nobody") == 0
        assert not any(b"zq7731" in file.read_bytes() for file in tmp_path.iterdir())


def test_only_the_owners_caches_are_dropped(memory):
    pytest.importorskip("langchain_core")
    from threadkeep.adapters.langchain._threads import threads_of

    core, threads, addresses = memory._core, threads_of(memory), [Address("zhao", "s"), Address("li", "s")]
    for address in addresses:
        chat = memory.session(address.session, address.user)
        chat.add(user("我的猫叫团子"))
        chat.context("猫", budget=500)
        memory.search("猫", user=address.user)
        with threads.holding(threads.log(address)):
            pass
    memory.forget(user="zhao")
    assert {owner for cache in core.store.caches._caches for owner, _ in cache._slots} == {addresses[1].owner}
