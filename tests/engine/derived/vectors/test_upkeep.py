"""Embedding behind the write: crashes, several workers, repair and reindexing."""

import os
import subprocess
import sys
import threading
from contextlib import closing

import pytest
from click.testing import CliRunner

from tests.support.embedders import Model, embedded, meaning, say, similar
from threadkeep import Embedder, Memory, ModelError
from threadkeep._base.types import Address
from threadkeep._cli import cli
from threadkeep._engine import background
from threadkeep._engine.background import Worker
from threadkeep._engine.derived.vectors import backends
from threadkeep._models.embeddings.encoder import PROBE
from threadkeep._stores.sql import jobs

TEXTS = [f"第{number}条" for number in range(10)]

CRASH = """
import os, sys
from tests.support.embedders import meaning, say
from threadkeep import Embedder, Memory
from threadkeep._stores.sql import jobs
jobs.LEASE_SECONDS = 0.5
def model(texts):
    if "第4条" in texts:
        os._exit(9)
    return [meaning(text, 32) for text in texts]
memory = Memory(sys.argv[1], embedder=Embedder(model, batch_size=4))
say(memory, *(f"第{number}条" for number in range(10)))
memory.flush()
"""


def test_embedding_resumes_where_a_crash_left_it(store, request):
    assert subprocess.run([sys.executable, "-c", CRASH, store], cwd=request.config.rootpath).returncode == 9
    model = Model()
    with Memory(store, embedder=model) as memory:
        assert memory.flush()
        assert model.seen == [PROBE, *TEXTS[4:]]
        assert len(embedded(memory)) == 10


def test_two_workers_embed_each_entry_once_however_slow_the_model(store, monkeypatch):
    monkeypatch.setattr(jobs, "LEASE_SECONDS", 1)
    slow, other = Model(hold="第0条"), Model()
    with Memory(store, embedder=Embedder(slow, batch_size=2)) as first:
        ids = say(first, *TEXTS)
        assert slow.holding.wait(30)
        with Memory(store, embedder=Embedder(other, batch_size=2)) as second:
            threading.Timer(1.5, slow.release.set).start()
            assert second.flush()
            assert first.flush()
            assert sorted(text for text in slow.seen + other.seen if text != PROBE) == TEXTS
            assert embedded(second) == ids


def test_writing_and_closing_do_not_wait_for_the_model(store):
    model = Model(hold="一")
    with Memory(store, embedder=model) as memory:
        ids = say(memory, "一")
        assert model.holding.wait(30)
        ids += say(memory, "二")
    with Memory(store, embedder=Model()) as memory:
        assert memory.flush()
        model.release.set()
        assert embedded(memory) == ids


def test_a_batch_of_the_old_model_in_flight_is_dropped_by_a_reindex(store):
    old, new = Model(hold="小狗"), Model(model="new")
    with Memory(store, embedder=old) as first, Memory(store, embedder=new if first.flush() else None) as second:
        ids = say(first, "小狗")
        assert old.holding.wait(30)
        second.reindex(progress=lambda done, total: done and threading.Timer(0.3, old.release.set).start())
        assert first.flush() is False
        assert similar(second, "dog") == {ids[0]: pytest.approx(1, abs=0.002)}


@pytest.mark.skipif(not hasattr(os, "fork"), reason="This system has no fork")
@pytest.mark.filterwarnings("ignore:This process:DeprecationWarning")
def test_the_child_of_a_fork_goes_on_embedding(store):
    with Memory(store, embedder=Model()) as memory:
        say(memory, "父进程")
        assert memory.flush()
        if not (child := os.fork()):
            try:
                say(memory, "子进程")
                os._exit(0 if memory.flush() and len(embedded(memory)) == 2 else 1)
            finally:
                os._exit(2)
        assert os.waitpid(child, 0)[1] == 0
        assert len(embedded(memory)) == 2


def test_a_stored_vector_that_is_lost_is_found_and_made_again(store):
    with Memory(store, embedder=Model()) as memory:
        ids = say(memory, *TEXTS)
        assert memory.flush()
        with memory._core.store.database.writing() as db:
            db.run("update tk_vectors set id = 999 where id = ?", (ids[3],))
    with Memory(store, embedder=Model()) as memory:
        assert memory._core.vectors.audit(Address("zhao")) == ([ids[3]], [999])
        similar(memory, "a turn")
        assert memory.flush()
        assert embedded(memory) == ids


def test_vectors_beyond_the_cache_are_searched_too(monkeypatch):
    monkeypatch.setattr(backends, "_CACHE_MEGABYTES", 0.0005)
    monkeypatch.setattr(backends, "_PAGE", 3)
    with Memory(":memory:", embedder=Model()) as memory:
        ids = []
        for text in TEXTS:
            ids += say(memory, text)
            assert memory.flush()
            assert list(similar(memory, text, limit=1)) == ids[-1:]
            assert embedded(memory) == ids


def test_a_reindex_with_a_model_that_is_down_keeps_the_vectors(store):
    model = Model()
    with Memory(store, embedder=model) as memory:
        ids = say(memory, *TEXTS)
        assert memory.flush()
        model.down = True
        with pytest.raises(ModelError, match="down"):
            memory.reindex()
        assert memory._core.vectors.audit(Address("zhao")) == ([], [])
        model.down, steps = False, []
        memory.reindex(progress=lambda *step: steps.append(step))
        assert steps == [(0, 11), (1, 11), (11, 11)]
        assert embedded(memory) == ids


def test_the_commands_reindex_and_search_by_meaning(store, scripted):
    scripted.embed = lambda text: meaning(text, 32)
    with Memory(store, embedder=Model()) as memory:
        say(memory, "我养了一只小狗", "四月要报税")
        assert memory.flush()

    def run(*arguments):
        env = {"OPENAI_BASE_URL": scripted.url, "THREADKEEP_EMBEDDER": "openai:small", "THREADKEEP_STORE": store}
        result = CliRunner().invoke(cli, arguments, env=env)
        assert result.exit_code == 0, result.output
        return result.output

    assert run("reindex") == "Rebuilt the word index and the vectors.\n"
    assert "小狗" in run("search", "dog", "--user", "zhao", "--limit", "1")


def test_a_failing_job_pauses_its_group_and_is_tried_again_unasked(monkeypatch):
    monkeypatch.setattr(background, "FIRST_PAUSE", 0.3)
    worker, calls, done = Worker("test"), [], threading.Event()

    def flaky():
        calls.append("flaky")
        if len(calls) == 1:
            worker.submit("same", lambda: calls.append("same group"), group="model")
            worker.submit("other", lambda: calls.append("other group"))
            raise ModelError("down")
        done.set()

    with closing(worker):
        worker.submit("flaky", flaky, group="model")
        assert done.wait(30)
    assert calls == ["flaky", "other group", "same group", "flaky"]
