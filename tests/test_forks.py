"""A child works whatever its parent's threads were doing. Events set the order."""

import json
import os
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack, contextmanager
from http.client import HTTPConnection
from types import SimpleNamespace

import pytest

from tests.support.forks import needs_fork, passes_in_a_child
from threadkeep import Memory
from threadkeep._base.cache import Cache
from threadkeep._base.lazy import cached_property
from threadkeep._base.types import Address

pytestmark = needs_fork

APP = """
import json, os, threading
from threadkeep import Memory

memory = Memory(os.environ["STORE"])
memory.session("first", user="zhao").add({"role": "user", "content": "我的猫叫团子"})
memory.session("second", user="zhao").context("我的猫叫什么", budget=1000)

def read():
    while True:
        memory.session("second", user="zhao").context("我的猫叫什么", budget=1000)
        threading.Event().wait(0.01)

threading.Thread(target=read, daemon=True).start()

def app(environ, start_response):
    chat = memory.session("second", user="zhao")
    chat.add({"role": "assistant", "content": environ["PATH_INFO"]})
    start_response("200 OK", [])
    return [json.dumps([os.getpid(), chat.context("我的猫叫什么", budget=1000).messages]).encode()]
"""

FORK_DURING_A_CALL = """
import os, sys, threading
from threadkeep import Memory
from threadkeep._base import concurrency

memory = Memory(sys.argv[1])
begun = threading.Event()

def call():
    with memory._core.store.database._lock:
        begun.set()
        while concurrency._forking.acquire(blocking=False):  # Until the fork waits for this thread.
            concurrency._forking.release()
        eval(sys.argv[2])

thread = threading.Thread(target=call)
thread.start()
begun.wait()
if os.fork() == 0:
    memory.remember("住在成都", user="zhao")
    os._exit(0)
thread.join()
assert os.wait()[1] == 0
assert "住在成都" in [fact.text for fact in memory.facts(user="zhao")]
"""


@contextmanager
def held_by_a_thread(*locks):
    held, done = threading.Event(), threading.Event()

    def hold():
        with ExitStack() as stack:
            for lock in locks:
                stack.enter_context(lock)
            held.set()
            done.wait()

    thread = threading.Thread(target=hold)
    thread.start()
    try:
        assert held.wait(60)
        yield
    finally:
        done.set()
        thread.join()


def test_a_child_drops_the_cached_value_in_use_and_keeps_the_others():
    cache = Cache(lambda: SimpleNamespace(bytes=1, warm=False), 100)
    for key in ("busy", "idle"):
        with cache.holding(Address(key)) as value:
            value.warm = True

    def check():
        with cache.holding(Address("busy")) as busy, cache.holding(Address("idle")) as idle:
            assert (busy.warm, idle.warm) == (False, True)

    with held_by_a_thread(cache.holding(Address("busy")), cache._lock):
        assert passes_in_a_child(check)


def test_a_child_summarises_though_a_thread_held_the_summarisers_locks(tmp_path):
    with Memory(tmp_path / "memory.db", summarizer=lambda messages: "聊了猫") as memory:
        chat, summaries = memory.session("s", user="zhao"), memory._core.summaries
        chat.add([{"role": ("user", "assistant")[n % 2], "content": f"第{n}只猫喜欢吃鱼"} for n in range(200)])

        def check():
            chat.context("猫呢", budget=1000)
            assert memory.flush()
            assert memory.usage()["summary_calls"]

        with held_by_a_thread(summaries._lock, summaries.model._counting):
            assert passes_in_a_child(check)


def test_a_property_that_one_thread_is_computing_holds_up_no_other_instance():
    class Lazy:
        def __init__(self, compute):
            self.compute = compute

        @cached_property
        def value(self):
            return self.compute()

    begun, done = threading.Event(), threading.Event()
    slow, quick = Lazy(lambda: (begun.set(), done.wait())), Lazy(object)
    thread = threading.Thread(target=lambda: slow.value)
    thread.start()
    begun.wait()

    def check():
        assert quick.value is quick.value

    passed = passes_in_a_child(check)
    done.set()
    thread.join()
    assert passed


@pytest.mark.parametrize("meanwhile", ["memory.remember('喜欢猫', user='zhao')", "Memory(':memory:').close()"])
def test_a_fork_lets_a_call_under_way_take_more_locks(store, meanwhile):
    # In a new process, since the order of fork handlers follows the order of imports.
    subprocess.run([sys.executable, "-c", FORK_DURING_A_CALL, store, meanwhile], check=True, timeout=60)


def test_gunicorn_with_preload_forks_workers_that_recall_and_lose_nothing(store, tmp_path):
    pytest.importorskip("gunicorn")
    (tmp_path / "app.py").write_text(APP, encoding="utf-8")
    paths, workers = [f"/{n}" for n in range(6)], set()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        # Each worker serves one request, so the master forks again and again while its thread reads.
        options = ["--preload", "--workers=2", "--max-requests=1", "--timeout=120", f"--bind=fd://{listener.fileno()}"]
        command = [sys.executable, "-m", "gunicorn", *options, "--no-control-socket", "app:app"]
        environment = os.environ | {"STORE": store}
        with subprocess.Popen(command, cwd=tmp_path, env=environment, pass_fds=[listener.fileno()]) as server:
            address = listener.getsockname()
            listener.close()  # So that a server that fails to start refuses the client.
            try:
                for path in paths:
                    client = HTTPConnection(*address, timeout=120)
                    client.request("GET", path)
                    worker, prompt = json.load(client.getresponse())
                    client.close()
                    workers.add(worker)
                    assert "团子" in str(prompt)
            finally:
                server.terminate()
                try:
                    server.wait(60)
                finally:
                    server.kill()
    assert len(workers) == len(paths)
    with Memory(store) as memory:
        assert [message["content"] for message in memory.session("second", user="zhao").messages()] == paths
