"""Erasure, on every kind of store."""

import asyncio
from datetime import UTC, datetime

import pytest

from tests.support.messages import assistant, exchanges, sent_text, user
from tests.support.scripted import vector
from threadkeep import AsyncMemory, InputError, Memory
from threadkeep._base.types import Address
from threadkeep._recall.index import block

SECRET = "紫罗兰花园zq7731"
OLD, NEW, BETWEEN = (datetime(year, 1, 1, tzinfo=UTC) for year in (2020, 2024, 2022))


def echo(messages):
    return SECRET if SECRET in messages[-1]["content"] else "闲聊"


def open_memory(store):
    return Memory(store, summarizer=echo, embedder=lambda texts: list(map(vector, texts)))


def fill(memory):
    """The secret is in one old message of Alice's, among Bob's, and in all that derives from it."""
    diary, bob = memory.session("diary", user="alice"), memory.session("diary", user="bob")
    for n in range(12):
        if n == 3:
            [entry] = diary.add(user(f"记住：{SECRET}"), at=OLD, key=SECRET, metadata={"note": SECRET})
        diary.add(exchanges(8, start=8 * n), at=NEW)
        bob.add(exchanges(8, start=8 * n), at=NEW)
    memory.session("other", user="alice").add([user("I keep bees"), assistant("Nice")], at=NEW)
    memory.remember("Likes tea", user="bob")
    with memory._core.writing(Address("alice", "diary")) as writer:
        writer.put_blobs("test", {"state": SECRET.encode()})
    diary.context(budget=500)
    assert memory.flush()
    assert diary.context(budget=500).summary == SECRET
    return entry


def traces(store, folder):
    if not store.startswith("postgres"):
        return [path.name for path in folder.rglob("*") if path.is_file() and b"zq7731" in path.read_bytes()]
    import psycopg

    with psycopg.connect(store) as db:
        tables = [name for (name,) in db.execute("select tablename from pg_tables where tablename like 'tk%'")]
        return [name for name in tables if "zq7731" in repr(db.execute(f"select * from {name}").fetchall())]


@pytest.mark.parametrize(
    ("scope", "erased", "left"),
    [
        (lambda entry: {"user": "alice"}, 195, {}),
        (lambda entry: {"user": "alice", "session": "diary"}, 193, {"other": 2}),
        (lambda entry: {"user": "alice", "message": entry}, 1, {"diary": 192, "other": 2}),
        (lambda entry: {"user": "alice", "before": BETWEEN}, 1, {"diary": 192, "other": 2}),
        (lambda entry: {"everyone": True, "before": BETWEEN}, 1, {"diary": 192, "other": 2}),
    ],
    ids=["user", "session", "message", "before", "everyone"],
)
def test_erased_text_is_in_no_file_and_no_view_and_others_are_untouched(store, tmp_path, scope, erased, left):
    with open_memory(store) as memory, Memory(store) as other:
        entry = fill(memory)
        bobs = memory.session("diary", user="bob").context("12乘以三", budget=500, preview=True)
        assert other.search("紫罗兰", user="alice")[0].id == entry
        assert traces(store, tmp_path)

        assert memory.forget(**scope(entry)) == erased

        assert traces(store, tmp_path) == []
        for each in (memory, other):
            prompt = each.session("diary", user="alice").context("紫罗兰", budget=500, preview=True)
            assert SECRET not in sent_text(prompt.messages)
            assert entry not in [hit.id for hit in each.search("紫罗兰", user="alice")]
            assert {info.id: info.messages for info in each.sessions("alice")} == left
        assert memory.flush()
        assert not any(memory._core.vectors.audit(Address("alice")))
        assert memory.session("diary", user="bob").context("12乘以三", budget=500, preview=True) == bobs
        assert memory.users() == (["alice", "bob"] if left else ["bob"])


def test_a_users_name_facts_and_session_titles_go_too(store, tmp_path):
    async def run():
        async with AsyncMemory(store) as memory:
            await memory.remember(SECRET, user=SECRET, key="k")
            await memory.remember("新的", user=SECRET, key="k")
            await memory.session(SECRET, user=SECRET).set_metadata({"title": SECRET})
            await memory.session("s", user="bob").add(user("hi"))
            return await memory.forget(user=SECRET), await memory.users()

    assert asyncio.run(run()) == (2, ["bob"])
    assert traces(store, tmp_path) == []
    assert list(tmp_path.rglob("*zq7731*")) == []


def test_forgetting_what_is_old_takes_old_facts_and_emptied_sessions(store):
    with Memory(store) as memory:
        memory.session("old", user="u").add(user("去年"), at=OLD)
        memory.session("old", user="u").set_metadata({"title": "旧事"})
        memory.session("visitor").add([user("a"), assistant("b")], at=OLD)
        memory.remember("Has a cat", user="u")
        assert memory.forget(user="u", before=BETWEEN) == 1
        assert (memory.sessions("u"), len(memory.facts(user="u")), len(memory.sessions())) == ([], 1, 1)
        assert memory.forget(everyone=True, before=datetime.now()) == 3
        assert memory.users() == memory.sessions() == []


def test_a_scope_never_reaches_past_its_owner(store):
    with Memory(store) as memory:
        [entry] = memory.session("s", user="bob").add(user("mine"))
        memory.session("t", user="bob").add(user("also mine"))
        memory.session("s", user="alice").add(user("hers"))
        for scope in ({"user": "alice", "message": entry}, {"user": "bob", "session": "t", "message": entry}):
            assert memory.forget(**scope) == 0
        assert memory.forget(session="s") == memory.forget(user="bob", session="unknown") == 0
        assert [info.messages for info in memory.sessions("bob")] == [1, 1]


@pytest.mark.parametrize(
    "scope",
    [
        {},
        {"user": None},
        {"user": ""},
        {"message": 1},
        {"before": BETWEEN},
        {"everyone": True},
        {"everyone": True, "user": "zhao", "before": BETWEEN},
        {"user": "zhao", "message": 1, "before": BETWEEN},
        {"session": "monday", "fact": 1},
    ],
)
def test_a_scope_that_is_missing_or_unclear_erases_nothing(memory, chat, scope):
    chat.add(user("你好"), at=OLD)
    with pytest.raises(InputError):
        memory.forget(**scope)
    assert chat.messages() == [user("你好")]


def test_forgetting_by_date_rewrites_the_word_index_once_however_many_sessions_it_reaches(store, monkeypatch):
    pruned, prune = [], block.prune
    monkeypatch.setattr(block, "prune", lambda stored, ids: pruned.append(ids) or prune(stored, ids))
    with Memory(store) as memory:
        for n in range(30):
            memory.session(str(n), user="alice").add([user(SECRET)] * 10, at=OLD)
        memory.session("0", user="alice").add(user("我养蜜蜂"), at=NEW)
        assert memory.forget(user="alice", before=BETWEEN) == 300
        assert 0 < len(pruned) < 10
        assert memory.search(SECRET, user="alice") == []
        assert memory.search("蜜蜂", user="alice")
        assert memory._core.words.stored.matches_log(Address("alice"))
