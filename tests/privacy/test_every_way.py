"""Secrets, temporary chats, pauses and records, by each way of taking a turn."""

import io
import json
from pathlib import Path

import pytest

from tests.support.agents import call, calling
from tests.support.embedders import Model
from tests.support.scripted import Say
from threadkeep import Memory

KEY = "sk-proj-" + "Qm4Zt8Lw2Xc9Vb7Nd1Hs5Jk3"
AGENTS = ["agent", "agents_sdk", "pydantic_ai", "middleware", "middleware_other_saver", "middleware_no_saver"]


def files(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def has_bytes(folder, text):
    return any(text.encode() in data for data in files(folder).values())


def log(memory, session="monday"):
    return memory.session(session, "zhao").entries(superseded=True)


def test_a_key_is_sent_in_its_own_window_and_masked_in_any_other(connect, memory, way):
    say = connect(memory)
    say(f"My Kestrel deploy script fails with {KEY} as its key.")
    assert KEY in say("Any idea why?")
    assert KEY in str(log(memory)[0].message)
    later = say("What did I say about my Kestrel deploy script?", "tuesday")
    assert KEY not in later
    assert ("fails with [secret] as" in later) is (way != "message_history")  # A history has no recall.


def test_a_redacting_memory_stores_each_message_once_and_still_remembers(connect, scripted, tmp_path):
    with Memory(tmp_path / "memory.db", secrets="redact") as memory:
        memory.remember("对花生过敏", user="zhao")
        say = connect(memory)
        scripted.script(f"别把{KEY}发给别人", "Second reply.", "Third reply.")
        prompts = [say(f"我的密钥是{KEY}"), say("My password is Tr0ub4dor&3."), say("Thanks, and what now?")]
        assert [(entry.message["content"], entry.superseded) for entry in log(memory)] == [
            (text, False)
            for text in (
                *("我的密钥是[secret]", "别把[secret]发给别人", "My password is [secret]."),
                *("Second reply.", "Thanks, and what now?", "Third reply."),
            )
        ]
    assert all("花生" in prompt for prompt in prompts)
    assert KEY not in prompts[-1]
    assert not has_bytes(tmp_path, KEY)
    assert not has_bytes(tmp_path, "Tr0ub4dor")


@pytest.mark.parametrize("way", AGENTS)
def test_a_redacting_memory_keeps_a_tool_loop_whole(connect, scripted, tmp_path):
    def log_in(password: str) -> str:
        """Get a token."""
        given.append(password)
        return json.dumps({"token": KEY, "note": "欢迎"})

    given = []
    with Memory(tmp_path / "memory.db", secrets="redact") as memory:
        memory.remember("对花生过敏", user="zhao")
        say = connect(memory, [log_in])
        scripted.script(calling(call("log_in", password="Tr0ub4dor&3")), "Logged in.", "Bye.")
        prompts = [say("Log me in"), say("Thanks")]
        roles = [entry.message["role"] for entry in log(memory) if not entry.superseded]
        assert roles == ["user", "assistant", "tool", "assistant", "user", "assistant"]
        assert len(log(memory)) == len(roles)
    assert given == ["Tr0ub4dor&3"]
    assert all("花生" in prompt and "欢迎" in prompt and KEY not in prompt for prompt in prompts)
    assert not has_bytes(tmp_path, KEY)
    assert not has_bytes(tmp_path, "Tr0ub4dor")


def test_a_temporary_chat_goes_on_reads_no_memory_and_changes_no_file(connect, tmp_path):
    with Memory(tmp_path / "memory.db") as memory:
        memory.remember("对花生过敏", user="zhao")
        say = connect(memory)
        say("My cat is called Mochi.")
        memory.flush()
        before = files(tmp_path)
        say("我得了痛风", "private", temporary=True)
        prompt = say("What is my cat called?", "private", temporary=True)
        memory.flush()
        assert [path.name for path, data in files(tmp_path).items() if data != before[path]] in ([], ["memory.db-shm"])
        assert "痛风" not in say("我得了什么病？", "tuesday")
    assert "痛风" in prompt
    assert "花生" not in prompt
    assert "Mochi" not in prompt


@pytest.mark.parametrize("way", AGENTS)
def test_the_memory_tools_reach_nothing_from_a_temporary_chat(connect, memory, scripted, way):
    memory.remember("对花生过敏", user="zhao")
    if way.startswith("middleware"):  # A graph's tools are fixed, so they are there, and refuse.
        scripted.script(calling(call("search_memory", query="花生"), call("remember", "c2", text="有痛风")))
    prompt = connect(memory)("Look it up", temporary=True)
    assert prompt.count("This chat is temporary") == 2 or not scripted.requests[-1].body.get("tools")
    assert [fact.text for fact in memory.facts(user="zhao")] == ["对花生过敏"]


def test_a_pause_hides_the_past_and_what_is_said_meanwhile(connect, memory):
    memory.remember("对花生过敏", user="zhao")
    say = connect(memory)
    say("My cat is called Mochi.")
    memory.pause(user="zhao")
    say("My parrot is called Kiwi.", "tuesday")
    paused = say("What are my cat and my parrot called?", "tuesday")
    assert [word for word in ("Kiwi", "Mochi", "花生") if word in paused] == ["Kiwi"]
    memory.resume(user="zhao")
    say("I am back.", "tuesday")
    resumed = say("What is my parrot called?", "friday")
    assert [word for word in ("Kiwi", "花生") if word in resumed] == ["花生"]
    assert memory.search("Kiwi", user="zhao") == []


def test_a_reply_keeps_a_record_of_its_prompt_without_any_text(connect, memory, scripted, way):
    scripted.default = Say("Noted.", prompt_tokens=700)
    fact = memory.remember("对花生过敏", user="zhao")
    say = connect(memory)
    say("My cat is called Mochi.")
    say("Hello there.", "tuesday")
    say("What is my cat called?", "tuesday")
    entries = log(memory, "tuesday")
    assert [bool(entry.record) for entry in entries] == [False, True, False, True]
    record = entries[-1].record
    assert record["facts"] == [fact.id]
    assert record["window"][:2] == [entries[0].id, entries[1].id]
    assert sum(record["parts"].values()) == record["tokens"]
    assert way == "message_history" or log(memory)[0].id in [hit["id"] for hit in record["recalled"]]
    assert not any(word in json.dumps(record, ensure_ascii=False) for word in ("Mochi", "花生", "Hello", "Noted"))
    spent = memory.spending(user="zhao")
    usage = (0, 0) if way == "agents_sdk" else (2100, 18)  # That SDK tells a session nothing of it.
    assert (spent.turns, spent.input_tokens, spent.output_tokens) == (3, *usage)
    assert 0 < spent.memory_tokens < spent.prompt_tokens


@pytest.mark.parametrize("way", ["library", "agent", "proxy_new", "middleware"])
def test_a_temporary_chat_leaves_nothing_in_any_store_and_asks_no_background_model(connect, store, tmp_path):
    def contents():
        if not store.startswith("postgres"):
            return {path: data for path, data in files(tmp_path).items() if not path.name.endswith("-shm")}
        import psycopg

        with psycopg.connect(store) as db:
            tables = db.execute("select tablename from pg_tables where schemaname = current_schema()").fetchall()
            return {table: db.execute(f"select * from {table}").fetchall() for (table,) in tables}

    asked, embedder = [], Model()
    with Memory(store, summarizer=asked.append, extractor=asked.append, embedder=embedder) as memory:
        say = connect(memory)
        memory.flush()
        before, probes = contents(), list(embedder.seen)
        for text in ("我得了痛风。" * 700, "I have gout. " * 700, "What do I have?"):
            say(text, temporary=True)
        memory.flush()
        assert contents() == before
        assert memory.users() == []
        with pytest.raises(ValueError, match="othing"):
            memory.export(io.BytesIO(), everyone=True)
    assert before
    assert (asked, embedder.seen) == ([], probes)
