"""Every kind of store gives the same prompts and ranking, and opens what earlier versions wrote."""

import gzip
import shutil
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from tests.support.messages import calls, exchanges, result, user
from threadkeep import Memory

FIXTURES = Path(__file__).parent / "fixtures"
START = datetime(2025, 3, 1, 9, tzinfo=UTC)


def fill(store):
    """What the fixtures hold. Change it only together with a new set of fixtures."""
    with Memory(store, summarizer=lambda _: "赵六在做算术。") as memory:
        chat = memory.session("monday", user="zhao")
        chat.add(user("我的猫叫年糕 \ud800\0", vendor={"a": [1]}), at=START, key="k", metadata={"from": "web"})
        chat.add([calls("a", reasoning_content="查一下"), result("a", "Sunny in Leeds")], at=START)
        chat.add(exchanges(40), at=START + timedelta(days=1))
        chat.rewind(chat.add(exchanges(2, start=40), at=START + timedelta(days=2))[1])
        chat.set_metadata({"title": "算术"})
        memory.session("visitor").add(user("off the record"), at=START, searchable=False)
        memory.remember("住在北京", user="zhao", key="city")
        memory.remember("住在上海", user="zhao", key="city")
        chat.context(budget=500)
        assert memory.flush()


def stored(memory):
    return (
        memory.session("monday", user="zhao").entries(superseded=True),
        memory.session("visitor").entries(),
        memory.sessions("zhao"),
        [(fact.id, fact.text, bool(fact.superseded_at)) for fact in memory.facts(user="zhao", superseded=True)],
        memory.session("monday", user="zhao").context(budget=500, recall=0).summary,
    )


def derived(memory):
    now, chat = START + timedelta(days=2), memory.session("monday", user="zhao")
    questions = ("我的猫叫什么？", "weather in Leeds", "昨天乘以三的答案", "plus 7")
    return [(chat.context(q, budget=700, now=now).messages, memory.search(q, user="zhao", now=now)) for q in questions]


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    fill(path := tmp_path_factory.mktemp("expected") / "memory.db")
    with Memory(path) as memory:
        assert memory.search("猫", user="zhao")[0].id == 1
        return stored(memory), derived(memory)


def test_the_same_calls_give_the_same_entries_prompts_and_scores(store, expected):
    fill(store)
    with Memory(store) as memory:
        assert (stored(memory), derived(memory)) == expected


@pytest.mark.parametrize("kind", ["sqlite", "jsonl", "postgres"])
def test_format_1_opens_whole_and_takes_more(make_store, kind, expected):
    store = make_store(kind)
    if kind == "jsonl":
        shutil.copytree(FIXTURES / "jsonl-1", store.removeprefix("jsonl:"))
    elif kind == "sqlite":
        Path(store).write_bytes(gzip.decompress((FIXTURES / "sqlite-1.db.gz").read_bytes()))
        with closing(sqlite3.connect(store)) as db:
            assert db.execute("select value from tk_settings where name = 'version'").fetchone() == ("1",)
    else:
        import psycopg

        with psycopg.connect(store) as db:
            db.execute(gzip.decompress((FIXTURES / "postgres-1.sql.gz").read_bytes()).decode())
    with Memory(store) as memory:
        assert stored(memory) == expected[0]
        assert memory.search("猫", user="zhao")[0].id == 1
        assert memory.session("monday", user="zhao").add(user("再见"))[0] > 90
