"""What is particular to the PostgreSQL store: opening, connections, locks and plans."""

import logging
import os
import re
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.support.embedders import Model, embedded, say
from tests.support.postgres import execute
from threadkeep import InputError, Memory, StoreError
from threadkeep._base.types import Address
from threadkeep._stores.postgres import pool as postgres_pool
from threadkeep._stores.sql import database as server
from threadkeep._stores.sql import schema
from threadkeep._stores.sql.jobs import Lease

ZHAO = Address("zhao", "monday")


def texts(memory, user="zhao", session="monday"):
    return [message["content"] for message in memory.session(session, user).messages()]


def test_many_first_opens_at_once_make_one_schema(postgres_url):
    def first(n):
        with Memory(postgres_url.replace("postgresql://", "postgres://")) as memory:
            return say(memory, f"第{n}条")[0]

    with ThreadPoolExecutor(6) as threads:
        assert sorted(threads.map(first, range(6))) == [1, 2, 3, 4, 5, 6]


def test_a_newer_schema_is_refused_untouched(postgres_url):
    Memory(postgres_url).close()
    execute(postgres_url, "update tk_settings set value = '99' where name = 'version'; delete from tk_uptime")
    with pytest.raises(StoreError, match=r"format 99.*Upgrade"):
        Memory(postgres_url)
    assert execute(postgres_url, "select value, (select count(*) from tk_uptime) from tk_settings") == [("99", 0)]


def test_a_migration_is_all_or_nothing(postgres_url, monkeypatch):
    with Memory(postgres_url) as memory:
        say(memory, "我在杭州")
    released = schema.MIGRATIONS
    monkeypatch.setattr("threadkeep._stores.sql.rows.VERSION", len(released) + 1)
    monkeypatch.setattr(schema, "MIGRATIONS", [*released, ("delete from tk_entries", "not sql")])
    with pytest.raises(StoreError):
        Memory(postgres_url)
    monkeypatch.setattr(schema, "MIGRATIONS", [*released, ("alter table tk_entries add column mood text",)])
    with Memory(postgres_url) as memory:
        assert texts(memory) == ["我在杭州"]
    assert execute(postgres_url, "select mood from tk_entries") == [(None,)]


@pytest.mark.parametrize("password", ["hunter2", "a@hunter2", "hunter2/a", "1/hunter2", "hunter2%zz", "a hunter2"])
def test_the_password_is_in_no_error_or_log(postgres_server, password, caplog):
    caplog.set_level(logging.DEBUG)
    with pytest.raises((StoreError, InputError), match=r"(?i)password") as raised:
        Memory(postgres_server.url(login=f"li:{password}"))
    assert "hunter2" not in "".join(traceback.format_exception(raised.value)) + caplog.text


@pytest.mark.parametrize(("ending", "error"), [("?pool_size=0", "pool_size is '0'"), ("_no", "does not exist")])
def test_a_bad_address_says_what_is_wrong(postgres_url, ending, error):
    with pytest.raises((StoreError, InputError), match=error):
        Memory(postgres_url + ending)


def test_nested_calls_and_many_threads_get_by_on_one_connection(postgres_url):
    with Memory(f"{postgres_url}?pool_size=1") as memory:

        def nested(n):
            with memory._core.store.reading(ZHAO):
                say(memory, "你好", user=f"u{n}")
                return texts(memory, f"u{n}")

        with ThreadPoolExecutor(8) as threads:
            assert list(threads.map(nested, range(16))) == [["你好"]] * 16


def test_a_pool_that_stays_busy_says_how_to_enlarge_it(postgres_url, monkeypatch):
    monkeypatch.setattr(postgres_pool, "BUSY_SECONDS", 0)
    with Memory(f"{postgres_url}?pool_size=1") as memory, ThreadPoolExecutor(1) as other:
        with memory._core.store.reading(ZHAO), pytest.raises(StoreError, match="Raise pool_size"):
            other.submit(memory.users).result()
        assert memory.users() == []


def test_a_write_holds_up_only_its_own_user_and_only_until_the_time_out(postgres_url):
    with Memory(postgres_url) as first, Memory(f"{postgres_url}?options=-clock_timeout%3D200") as second:
        with first._core.store.writing(ZHAO):
            say(second, "另一个人", user="li")
            with pytest.raises(StoreError, match="nothing was changed"):
                say(second, "等不到")
        say(second, "等到了")
        assert texts(first) == ["等到了"]


def test_writes_that_name_two_owners_in_either_order_do_not_deadlock(postgres_url):
    def lock(pair):
        for _ in range(100):
            with memory._core.store.writing(*pair):
                pass
        return True

    with Memory(postgres_url) as memory, ThreadPoolExecutor(4) as threads:
        assert all(threads.map(lock, [(ZHAO, Address("li")), (Address("li"), ZHAO)] * 2))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_makes_its_own_connections(postgres_url):
    def backend():
        with memory._core.store.database.reading() as db:
            return db.run("select pg_backend_pid()")

    with Memory(f"{postgres_url}?pool_size=1") as memory:
        say(memory, "之前")
        own = backend()
        if not (child := os.fork()):
            try:
                say(memory, "子进程")
                shared = backend() == own
                memory.close()
                os._exit(int(shared))
            finally:
                os._exit(2)
        assert os.waitpid(child, 0)[1] == 0
        assert (texts(memory), backend()) == (["之前", "子进程"], own)


def test_one_worker_gets_a_lease_and_a_machine_with_a_fast_clock_cannot_take_it(postgres_url, monkeypatch):
    with Memory(postgres_url) as memory, ThreadPoolExecutor(8) as threads:
        say(memory, "你好")
        with memory._core.store.reading(ZHAO) as reader:
            state = reader.state
        leases = [Lease(memory._core.store.database, state, state.session_pk) for _ in range(9)]
        assert sum(threads.map(Lease.claim, leases[:8])) == 1
        monkeypatch.setattr(server, "now_micros", lambda: 2**62)
        assert not leases[8].claim()
        execute(postgres_url, "update tk_jobs set until = until - 11000000")
        assert leases[8].claim()


def test_two_machines_never_summarise_one_session_at_once(postgres_url):
    working, requests = threading.Lock(), []

    def summarize(messages):
        assert working.acquire(blocking=False)
        requests.append(messages[-1]["content"])
        threading.Event().wait(0.2)
        working.release()
        return "摘要"

    with Memory(postgres_url, summarizer=summarize) as one, Memory(postgres_url, summarizer=summarize) as two:
        turns = [
            {"role": role, "content": f"#{n}{role} 说了很多话"} for n in range(60) for role in ("user", "assistant")
        ]
        one.session("monday", "zhao").add(turns)
        for memory in (one, two):
            memory.session("monday", "zhao").context(budget=400)
        assert (one.flush(), two.flush()) == (True, True)
    read = re.findall(r"#\d+\w+", "".join(requests))
    assert len(read) == len(set(read)) > 0


@pytest.mark.parametrize("analysed", ["never", "while nearly empty", "when full", "among many small users"])
def test_a_turn_reads_few_rows_whatever_the_statistics(postgres_url, analysed):
    counts = """select sum(pg_stat_get_xact_tuples_returned(oid))::bigint from pg_class
        where starts_with(relname, 'tk_')"""

    def turn(n):
        assert memory.session("short 0", "zhao").messages(last=1) or n < 4
        for name in ("early", "long"):
            chat = memory.session(name, "zhao")
            chat.add({"role": "user", "content": f"第{n}号订单到哪了？"}, key=f"turn {n}")
            assert chat.context(budget=500).messages
        assert memory.search("订单", user="zhao")

    with Memory(f"{postgres_url}?pool_size=1") as memory:
        turn(0)
        if analysed == "while nearly empty":
            execute(postgres_url, "analyze")
        for n in range(1, 4):  # The statements are now prepared, with plans for tiny tables.
            turn(n)
        for n in range(300):
            say(memory, "你好", session=f"short {n}")
        say(memory, *(f"第{n}号订单已经发货" for n in range(4000)), session="long")
        if analysed == "among many small users":
            for n in range(300):
                say(memory, "你好", user=f"u{n}")
        if analysed in ("when full", "among many small users"):
            execute(postgres_url, "analyze")
        turn(4)
        with memory._core.store.database.writing() as db:
            [(before,)] = db.run(counts)
            turn(5)
            [(after,)] = db.run(counts)
    assert 0 < after - before < 150 + 20  # Each read of the owner's state reads the store's version too.


def test_the_documented_recipe_partitions_every_table_and_the_store_goes_on(postgres_url):
    recipe = (Path(__file__).parents[3] / "examples/partition.sql").read_text(encoding="utf-8")
    with Memory(postgres_url, embedder=Model()) as memory:
        for n in range(8):
            say(memory, f"我的小狗叫{n}号", user=f"u{n}")
        assert memory.flush()
    execute(postgres_url, recipe)
    whole = "select relname from pg_class where starts_with(relname, 'tk_') and relkind = 'r' and not relispartition"
    assert set(execute(postgres_url, whole)) == {
        ("tk_owners",),
        ("tk_settings",),
        ("tk_erasures",),
        ("tk_uptime",),
        ("tk_tombstones",),
    }
    assert len(execute(postgres_url, "select distinct tableoid from tk_entries")) > 1
    with Memory(postgres_url, embedder=Model()) as memory:
        say(memory, "登录前说的话", user=None, session="guest")
        memory.session("guest").assign("u1")
        memory.remember("住在杭州", user="u1")
        memory.forget(user="u2")
        assert memory.flush()
        assert memory.search("小狗", user="u1")[0].text == "我的小狗叫1号"
        assert (len(embedded(memory, "u1")), texts(memory, "u2")) == (2, [])
        assert memory._core.store.database.verify() == []
    execute(postgres_url, "analyze")
    assert not execute(postgres_url, "select 1 from pg_stats where attname in ('message', 'embedding')")


def test_erasure_leaves_no_dead_row_and_no_sample_in_the_statistics(postgres_url):
    with Memory(postgres_url) as memory:
        say(memory, *["我的密码是芝麻开门"] * 100)
        say(memory, "你好", user="li")
        execute(postgres_url, "analyze")
        memory.forget(user="zhao")
    sampled = "select attname from pg_stats where starts_with(tablename, 'tk_') and tablename <> 'tk_settings'"
    assert not {name for (name,) in execute(postgres_url, sampled)} & {"message", "user_name", "name", "block"}
    assert execute(postgres_url, "select reltuples from pg_class where relname = 'tk_entries'") == [(1,)]


def test_an_index_that_the_server_holds_invalid_is_reported(postgres_url):
    with Memory(postgres_url) as memory:
        execute(postgres_url, "update pg_index set indisvalid = false where indexrelid = 'tk_entries_key'::regclass")
        assert memory._core.store.database.verify() == ["The index tk_entries_key is not valid. Run REINDEX on it."]


def test_a_read_inside_a_write_shares_its_transaction(postgres_url):
    with Memory(postgres_url) as memory, memory._core.store.writing(ZHAO) as writer:
        writer.describe({"title": "周一"}, 1)
        with memory._core.store.reading(ZHAO) as reader:
            assert reader.info().metadata == {"title": "周一"}
