"""What a store keeps beside the messages, on every kind of store: readings, pause, notes, quotes and tombstones."""

import json
from pathlib import Path

import pytest

from tests.support.extractors import Claims, claim, say
from tests.support.messages import assistant, exchanges, sent_text, user
from threadkeep import Memory
from threadkeep._base.types import Row, now_micros
from threadkeep._engine.history_sync.sync import sync_of
from threadkeep._stores.sql.schema import OWNER_TABLES


def query(memory, sql):
    with memory._core.store.database.reading() as db:
        return db.run(sql)


def read_entries(memory):
    """The ids of the entries whose sentences are stored."""
    return {entry for (entry,) in query(memory, "select id from tk_readings where length(sentences) > 0")}


@pytest.fixture
def reopen(store):
    """Opens the store anew. A folder store has only its files to go by."""

    def reopen(**options):
        if store.startswith("jsonl:"):
            for cache in Path(store.removeprefix("jsonl:")).glob("cache.db*"):
                cache.unlink()
        return Memory(store, **options)

    return reopen


@pytest.fixture(params=["reopened", "exported and imported"])
def carried(request, reopen, tmp_path):
    """Opens what the store holds: as it is, or in another store under other ids."""

    def carried():
        if request.param == "reopened":
            return reopen()
        with reopen() as source:
            source.export(tmp_path / "all.jsonl", everyone=True)
        copy = Memory(":memory:")
        copy.session("s", "someone").add(exchanges(3))
        copy.import_file(tmp_path / "all.jsonl")
        return copy

    return carried


ERASURES = {
    "user": lambda memory, ids: memory.forget(user="ann"),
    "session": lambda memory, ids: memory.forget(user="ann", session="monday"),
    "message": lambda memory, ids: memory.forget(user="ann", message=ids[0]),
    "clear": lambda memory, ids: memory.session("monday", "ann").clear(),
    "pop": lambda memory, ids: memory.session("monday", "ann").pop(),
    "rewind": lambda memory, ids: memory.session("monday", "ann").rewind(ids[0]),
}


@pytest.mark.parametrize("erase", ERASURES)
def test_no_reading_outlasts_its_message(store, erase):
    with Memory(store) as memory:
        ids = memory.session("monday", "ann").add([user("我对花生过敏。"), assistant("记住了。"), user("I keep bees.")])
        memory.session("tuesday", "ann").add(exchanges(32))
        others = memory.session("monday", "bob").add(exchanges(32))
        memory.reindex()
        assert read_entries(memory) >= {*ids, *others}
        ERASURES[erase](memory, ids)
        assert memory.flush()
        left = {entry for (entry,) in query(memory, "select id from tk_entries where superseded = 0")}
        assert not left >= set(ids)
        assert set(others) <= read_entries(memory) <= left


def test_a_session_that_moves_to_a_user_leaves_no_reading_behind(store):
    with Memory(store) as memory:
        memory.session("guest").add(user("I keep bees."))
        memory.reindex()
        assert read_entries(memory)
        memory.session("guest").assign("ann")
        memory.forget(user="ann")
        assert [table for table in OWNER_TABLES if query(memory, f"select 1 from {table}")] == []


def test_every_table_with_an_owner_is_known_to_erasure(tmp_path):
    sql = "select t.name from sqlite_master t, pragma_table_info(t.name) c where t.type = 'table' and c.name = 'owner'"
    with Memory(tmp_path / "memory.db") as memory:
        assert {table for (table,) in query(memory, sql)} == set(OWNER_TABLES)


def test_a_pause_is_kept_and_what_was_said_during_it_stays_out_of_search(store, carried):
    with Memory(store) as memory:
        say(memory, "I keep bees.")
        for name in ("ann", "new"):
            memory.pause(user=name)
        say(memory, "我养了一只乌龟。", session="tuesday")
    with carried() as memory:
        assert [memory.profile(user=name).paused for name in ("ann", "new")] == [True, True]
        memory.resume(user="ann")
        assert [hit.text for hit in memory.search("bees", user="ann")][:1] == ["I keep bees."]
        assert "我养了一只乌龟。" not in [hit.text for hit in memory.search("乌龟", user="ann")]


def test_a_pause_outlasts_erasing_the_user_and_resuming_leaves_no_trace(reopen):
    with reopen() as memory:
        say(memory, "I keep bees.")
        memory.pause(user="ann")
        memory.forget(user="ann")
    with reopen() as memory:
        assert memory.profile(user="ann").paused
        memory.resume(user="ann")
    with reopen() as memory:
        assert memory.users() == []


def test_a_dismissal_is_kept_and_can_be_undone(store, carried):
    def prompt(memory):
        return sent_text(memory.session("new", "ann").context("Do I keep bees?", budget=1000).messages)

    with Memory(store) as memory:
        [entry] = say(memory, "I live in Leeds. I keep bees on the roof.")
        memory.dismiss(user="ann", message=entry, text="I keep bees on the roof.")
    with carried() as memory:
        assert "on the roof" not in prompt(memory)
        memory.dismiss(user="ann", message=memory.session("monday", "ann").entries()[0].id, undo=True)
        assert "on the roof" in prompt(memory)


def test_a_turns_record_is_kept_and_names_the_same_messages(store, carried):
    with Memory(store) as memory:
        say(memory, "My cat is called Mochi.")
        chat = memory.session("tuesday", "ann")
        chat.add(user("What is my cat called?"))
        usage = {"prompt_tokens": 70, "completion_tokens": 3}
        chat.add(assistant("Mochi."), context=chat.context(budget=1000), usage=usage)
        spent = memory.spending(user="ann")
    with carried() as memory:
        assert memory.spending(user="ann") == spent
        assert (spent.turns, spent.input_tokens, spent.output_tokens) == (1, 70, 3)
        question, reply = memory.session("tuesday", "ann")._log.read()
        assert reply.record["window"] == [question.id]
        assert memory.session("monday", "ann").entries()[0].id in [hit["id"] for hit in reply.record["recalled"]]


def test_all_the_details_of_a_learned_fact_are_kept(store, carried):
    def details(memory):
        return [
            (fact.text, fact.kind, fact.about, fact.private, fact.by_assistant, fact.quote, bool(fact.superseded_at))
            for fact in memory.facts(user="ann", superseded=True)
        ]

    script = {
        "Rosa": claim("My sister Rosa is in debt", "Sister Rosa is in debt", kind="people", about="Rosa", private=True),
        "花生": claim("我对花生过敏", "对花生过敏", kind="danger"),
        "database": claim("We will use SQLite for the cache", "Will use SQLite for the cache", kind="work"),
    }
    with Memory(store, extractor=Claims(script)) as memory:
        say(memory, "My sister Rosa is in debt.", "我对花生过敏。")
        memory.session("work", "ann").add([user("Pick a database."), assistant("We will use SQLite for the cache.")])
        assert memory.flush()
        memory.dismiss(user="ann", fact=(nuts := memory.facts(user="ann")[1]).id)
        learned = details(memory)
    assert [fact[1:5] + fact[6:] for fact in learned] == [
        ("people", "Rosa", True, False, False),
        ("danger", None, False, False, True),
        ("work", None, False, True, False),
    ]
    with carried() as memory:
        assert details(memory) == learned
        memory.dismiss(user="ann", fact=memory.facts(user="ann", superseded=True)[1].id, undo=True)
        assert nuts.text in [fact.text for fact in memory.facts(user="ann")]


def test_a_tool_result_that_quotes_a_message_is_erased_with_it(store, carried):
    call = {"id": "c", "type": "function", "function": {"name": "search_memory", "arguments": '{"query": "bees"}'}}
    with Memory(store) as memory:
        [entry] = say(memory, "I keep bees on the roof.")
        found = json.dumps({"messages": [{"id": entry, "text": "I keep bees on the roof."}]}, separators=(",", ":"))
        steps = [assistant(None, tool_calls=[call]), {"role": "tool", "tool_call_id": "c", "content": found}]
        memory.session("tuesday", "ann").add([user("What do I keep?"), *steps])
    with carried() as memory:
        memory.forget(user="ann", session="monday")
        assert "on the roof" not in str(memory.session("tuesday", "ann").messages())


def test_a_client_cannot_store_erased_messages_again_after_a_restart(store):
    def send(memory, history):
        sync_of(memory._core).follow(
            memory.session("monday", "ann")._log, [Row(each, now_micros()) for each in history]
        )

    history = [user("我对花生过敏。"), assistant("记住了。"), user("I keep bees."), assistant("How lovely.")]
    with Memory(store) as memory:
        send(memory, history[:1])
        send(memory, history)
    with Memory(store) as memory:
        memory.forget(user="ann")
    with Memory(store) as memory:
        send(memory, [*history, user("Hello again")])
        assert memory.session("monday", "ann").messages() == [user("Hello again")]
