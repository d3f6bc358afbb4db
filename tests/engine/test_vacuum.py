"""A deferred erasure is finished in a process that never flushes or closes."""

import threading

import pytest

from tests.support.messages import user
from threadkeep import Memory, StoreError
from threadkeep._engine import vacuum
from threadkeep._engine.background import Worker
from threadkeep._stores.sqlite.database import Sqlite


@pytest.fixture
def vacuumed(monkeypatch):
    """An event that the next vacuum sets. Any pause counts as a lull."""
    done, scrub = threading.Event(), Sqlite.scrub
    monkeypatch.setattr(Sqlite, "scrub", lambda self, defer=False: (scrub(self, defer=defer), defer or done.set()))
    monkeypatch.setattr(vacuum, "LEAST_QUIET_SECONDS", 0)
    monkeypatch.setattr(vacuum, "QUIET_SECONDS_PER_MB", 0)
    return done


@pytest.fixture
def by_hand(monkeypatch):
    """No background job runs, so the test takes each step."""
    monkeypatch.setattr(Worker, "submit", lambda *_, **__: None)


def erase_later(memory):
    memory.session("monday", "zhao").add(user("我的密码是 1234"))
    assert memory.forget(user="zhao", defer=True) == 1


def is_due(memory):
    return memory._core.store.deferred_scrub() is not None


@pytest.mark.parametrize("kind", ["sqlite", "jsonl"])
def test_a_lull_finishes_a_deferred_erasure(make_store, kind, vacuumed):
    with Memory(make_store(kind)) as memory:
        erase_later(memory)
        assert vacuumed.wait(60)
        assert not is_due(memory)


def test_the_next_process_finishes_what_a_killed_one_deferred(tmp_path, vacuumed, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Worker, "submit", lambda *_, **__: None)
        killed = Memory(tmp_path / "memory.db")
        erase_later(killed)
        killed._core.store.close()
    assert not vacuumed.is_set()
    with Memory(tmp_path / "memory.db") as memory:
        assert vacuumed.wait(60)
        assert not is_due(memory)


@pytest.mark.usefixtures("by_hand")
def test_it_waits_while_any_process_adds_and_longer_for_a_larger_file(tmp_path):
    with Memory(tmp_path / "memory.db") as memory, Memory(tmp_path / "memory.db") as other:
        step = memory._core._vacuum.step
        erase_later(memory)
        assert step() == vacuum.LEAST_QUIET_SECONDS
        other.session("s", "li").add(user("你好"), metadata={"ballast": "x" * 8 * 2**20})
        assert 8 < step() < 9
        assert is_due(memory)
        step()
        assert not is_due(memory)
        assert step() is None


@pytest.mark.usefixtures("by_hand")
def test_a_store_that_is_never_quiet_is_vacuumed_at_the_deadline(memory, chat, monkeypatch):
    monkeypatch.setattr(vacuum, "LONGEST_WAIT_SECONDS", 0)
    erase_later(memory)
    for _ in range(2):
        chat.add(user("还在聊"))
        memory._core._vacuum.step()
    assert not is_due(memory)


@pytest.mark.usefixtures("by_hand")
def test_flush_is_false_while_the_vacuum_fails(memory, monkeypatch):
    def full(self):
        raise StoreError("The disk is full.")

    erase_later(memory)
    with monkeypatch.context() as patch:
        patch.setattr(Sqlite, "scrub", full)
        assert memory.flush() is False
    assert is_due(memory)
    assert memory.flush()
    assert not is_due(memory)


@pytest.mark.usefixtures("by_hand")
def test_the_tool_that_models_and_mcp_clients_call_defers(memory):
    fact = memory.remember("对花生过敏", user="zhao")
    memory.tools(user="zhao")._run("forget_fact", {"id": fact.id})
    assert memory.facts(user="zhao") == []
    assert is_due(memory)
