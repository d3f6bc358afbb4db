"""Every kind of store gives the same prompts and ranking, and opens what earlier versions wrote."""

import ctypes
import gzip
import io
import json
import os
import shutil
import sqlite3
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from subprocess import PIPE, Popen

import pytest

from tests.support.extractors import Claims, claim, say, texts
from tests.support.messages import calls, exchanges, result, user
from tests.support.stores import KINDS
from threadkeep import InputError, Memory, StoreError
from threadkeep._recall.index.documents import VERSION

FIXTURES = Path(__file__).parent / "fixtures"
START = datetime(2025, 3, 1, 9, tzinfo=UTC)
IN_BEIJING = datetime.fromisoformat("2025-03-25T07:00+08:00")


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


def earlier(make_store, kind, version):
    """A store that `fill` made with an earlier release. That of version 2 has a user ann too."""
    store = make_store(kind)
    if kind == "jsonl" and version == 1:
        shutil.copytree(FIXTURES / "jsonl-1", store.removeprefix("jsonl:"))
    elif kind == "jsonl":
        shutil.unpack_archive(FIXTURES / f"folder-{version}.tar.gz", store.removeprefix("jsonl:"), filter="data")
    elif kind == "sqlite":
        Path(store).write_bytes(unpacked(f"sqlite-{version}.db.gz"))
        with closing(sqlite3.connect(store)) as db:
            assert db.execute("select value from tk_settings where name = 'version'").fetchone() == (str(version),)
    else:
        import psycopg

        with psycopg.connect(store) as db:
            db.execute(unpacked(f"postgres-{version}.sql.gz").decode())
    return store


def unpacked(name):
    return gzip.decompress((FIXTURES / name).read_bytes())


def format_1(make_store, kind):
    return earlier(make_store, kind, 1)


def exported(memory):
    memory.export(file := io.BytesIO(), user="zhao")
    return [json.loads(line) for line in file.getvalue().splitlines()]


def offsets(memory):
    return [line.get("utc_offset") for line in exported(memory) if line.get("type") == "message"]


@pytest.mark.parametrize("kind", KINDS)
def test_format_1_opens_whole_and_takes_more(make_store, kind, expected):
    with Memory(format_1(make_store, kind)) as memory:
        assert stored(memory) == expected[0]
        assert memory.search("猫", user="zhao")[0].id == 1
        assert memory.session("monday", user="zhao").add(user("再见"), at=IN_BEIJING)[0] > 90
        assert offsets(memory) == [None] * 87 + [28800]


@pytest.mark.parametrize("kind", KINDS)
def test_a_fact_of_format_1_is_superseded_by_its_key(make_store, kind):
    with Memory(format_1(make_store, kind)) as memory:
        memory.remember("住在杭州", user="zhao", key="city")
        assert [fact.text for fact in memory.facts(user="zhao")] == ["住在杭州"]


def check_ann(memory):
    """The user that only the fixtures of version 2 have: with learned facts, a pin, a space and a tool step."""
    facts = memory.facts(user="ann", space="work", superseded=True)
    entries = {entry.id: entry for info in memory.sessions("ann") for entry in memory.session(info.id, "ann").entries()}
    assert [(fact.text, bool(fact.superseded_at), fact.space) for fact in facts] == [
        ("Lives in Porto", True, None),
        ("对花生过敏", False, None),
        ("Lives in Oslo", False, None),
        ("Desk 14", False, "work"),
        ("Writes Rust at work", False, "work"),
    ]
    assert all(entries[fact.sources[0]].message["content"] == fact.quote for fact in facts if fact.key is None)
    assert [entry.message["content"] for entry in entries.values() if entry.pinned] == ["I write Rust at work."]
    assert (len(entries), memory.search("Rust", user="ann")) == (11, [])
    sent = memory.session("new", "ann").context("晚饭吃什么好？", budget=2000).facts
    assert {fact.text for fact in sent} == {"对花生过敏", "Lives in Oslo"}
    memory.forget(user="ann", session="tuesday")
    assert texts(memory) == ["Lives in Porto", "对花生过敏"]


@pytest.mark.parametrize("kind", [*KINDS, "jsonl without its cache"])
def test_format_2_opens_whole_and_takes_more(make_store, kind, expected):
    store, extractor = earlier(make_store, kind.split()[0], 2), Claims({})
    if kind not in KINDS:
        Path(store.removeprefix("jsonl:"), "cache.db").unlink()
    with Memory(store, extractor=extractor) as memory:
        assert (stored(memory), derived(memory)) == expected
        assert memory.flush()
        assert extractor.requests == []
        with memory._core.store.database.reading() as db:
            assert db.run("select version from tk_terms where version <> ?", (VERSION,)) == []
        assert "Oslo" in str(memory.session("wednesday", "ann").messages())
        check_ann(memory)
        if kind in KINDS:  # Only a database's migration finds what a tool's result quotes.
            assert "Oslo" not in str(memory.session("wednesday", "ann").messages())
        assert memory.session("monday", user="zhao").add(user("再见"))[0] > 106
    with Memory(store) as memory:
        assert texts(memory) == ["Lives in Porto", "对花生过敏"]
        assert len(offsets(memory)) == 88


def test_an_export_of_format_2_imports_whole_and_once(store, tmp_path, expected):
    (path := tmp_path / "all.jsonl").write_bytes(unpacked("export-2.jsonl.gz"))
    with Memory(store) as memory:
        reports = [memory.import_file(path) for _ in range(2)]
        assert [(report.added, report.facts) for report in reports] == [(99, 7), (0, 0)]
        chat = memory.session("monday", user="zhao")
        assert [replace(entry, id=0) for entry in chat.entries(superseded=True)] == [
            replace(entry, id=0) for entry in expected[0][0]
        ]
        assert chat.context(budget=500, recall=0).summary == "赵六在做算术。"
        check_ann(memory)


ADD_ON_SIGNAL = """
import sys, datetime, threadkeep
print(flush=True)
sys.stdin.read()
with threadkeep.Memory(sys.argv[1]) as memory:
    at = datetime.datetime.fromisoformat("2025-03-25T07:00+08:00")
    memory.session("monday", user="zhao").add({"role": "user", "content": "早"}, at=at)
"""


@pytest.mark.parametrize("kind", KINDS)
def test_several_processes_can_open_format_1_at_once(make_store, kind):
    store = format_1(make_store, kind)
    with ExitStack() as running:
        command = [sys.executable, "-c", ADD_ON_SIGNAL, store]
        children = [running.enter_context(Popen(command, stdin=PIPE, stdout=PIPE)) for _ in range(3)]
        for child in children:
            child.stdout.readline()
        for child in children:
            child.stdin.close()
    assert [child.returncode for child in children] == [0] * 3
    with Memory(store) as memory:
        assert offsets(memory) == [None] * 87 + [28800] * 3


def give_up_roots_powers():
    """Make this thread, and no other, obey file permissions."""
    if sys.platform != "linux":
        pytest.skip("This user can write to any file.")
    header, no_capabilities = (ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)()
    assert ctypes.CDLL(None).capset(header, no_capabilities) == 0


@pytest.mark.parametrize("by", ["address", "permissions"])
@pytest.mark.parametrize("version", [1, 2])
def test_a_read_only_sqlite_store_of_an_earlier_format_opens_whole_and_unchanged(make_store, expected, version, by):
    path = Path(earlier(make_store, "sqlite", version))
    before = path.read_bytes()

    def check():
        if by == "permissions":
            path.chmod(0o400)
            if os.access(path, os.W_OK):
                give_up_roots_powers()
        with Memory(f"file:{path}?mode=ro" if by == "address" else path) as memory:
            assert (stored(memory), derived(memory)) == expected
            chat = memory.session("monday", user="zhao")
            for write in (lambda: chat.add(user("再见")), chat.pop, lambda: memory.forget(user="zhao")):
                with pytest.raises(StoreError, match="read-only"):
                    write()
            assert len(offsets(memory)) == 87
            assert memory.flush()

    with ThreadPoolExecutor(1) as thread:
        thread.submit(check).result()
    assert path.read_bytes() == before


def test_a_read_only_reader_sees_what_is_stored_after_a_migration(make_store):
    path = format_1(make_store, "sqlite")
    with Memory(f"file:{path}?mode=ro") as reader, Memory(path) as writer:
        writer.session("monday", user="zhao").add(user("再见"), at=IN_BEIJING)
        assert offsets(reader)[-1] == 28800


@pytest.mark.parametrize("version", [1, 2])
def test_no_line_of_a_later_format_stands_under_an_earlier_header(make_store, version):
    store = earlier(make_store, "jsonl", version)
    folder = Path(store.removeprefix("jsonl:"))
    with Memory(store) as memory:
        memory.session("monday", user="zhao").add(user("再见"), at=IN_BEIJING)
        before = exported(memory)
    for path in (folder / "store.json", *folder.glob("users/zhao-*")):
        assert json.loads(path.read_bytes().splitlines()[0])["threadkeep"] == 3
    (folder / "cache.db").unlink()
    with Memory(store) as memory:
        assert exported(memory) == before


def test_lines_of_format_1_import_once_even_into_a_store_that_knows_their_offsets(memory, tmp_path):
    [lines] = (FIXTURES / "jsonl-1" / "users").iterdir()
    assert [memory.import_file(lines).added for _ in range(2)] == [87, 0]
    fill(tmp_path / "filled.db")
    with Memory(tmp_path / "filled.db") as filled:
        assert filled.import_file(lines).added == 0


def test_the_offset_of_an_aware_time_survives_storing_and_an_export(store, memory, tmp_path):
    with Memory(store) as source:
        for at in (IN_BEIJING, START, datetime.fromisoformat("2025-03-01T09:00-03:30"), datetime(2025, 3, 1), None):
            source.session("monday", user="zhao").add(user("早"), at=at)
        source.export(tmp_path / "backup.jsonl", user="zhao")
    assert [memory.import_file(tmp_path / "backup.jsonl").added for _ in range(2)] == [5, 0]
    assert offsets(memory) == [28800, 0, -12600, None, None]


@pytest.mark.parametrize("offset", [86400, "+08:00", True, 1.5])
def test_an_offset_that_is_no_offset_is_refused(memory, tmp_path, offset):
    line = {"type": "message", "id": 1, "session": "s", "at": START.isoformat(), "message": user("早")}
    path = tmp_path / "backup.jsonl"
    path.write_text(f'{{"threadkeep":2,"user":"zhao"}}\n{json.dumps(line | {"utc_offset": offset})}\n')
    with pytest.raises(InputError, match="line 2: utc_offset is"):
        memory.import_file(path)


CAT = {"年糕": claim("我的猫叫年糕"), "花生": claim("我对花生过敏")}


@pytest.mark.parametrize("kind", KINDS)
def test_facts_are_learned_in_a_store_of_format_1(make_store, kind):
    store = format_1(make_store, kind)
    with Memory(store, extractor=Claims(CAT)) as memory:
        [entry] = say(memory, "我对花生过敏。", user="zhao")
    with Memory(store) as memory:
        assert [fact.sources for fact in memory.facts(user="zhao")] == [[], [1], [entry]]
        memory.forget(user="zhao", session="monday")
        assert texts(memory, user="zhao") == ["住在上海"]


def test_a_postgres_role_for_daily_use_can_use_the_tables_that_an_upgrade_adds(make_store):
    import psycopg

    store, rights = format_1(make_store, "postgres"), "select, insert, update, delete"
    with psycopg.connect(store, autocommit=True) as db:
        db.execute("create role daily login password 'secret'; grant usage on schema public to daily")
        db.execute(f"grant {rights} on all tables in schema public to daily")
        db.execute("grant usage, update on all sequences in schema public to daily")
        with Memory(store) as owner:
            assert owner.users() == ["zhao"]
        daily = store.replace("postgres@", "daily:secret@")
        granted = """select table_name, array_agg(privilege_type::text order by privilege_type)
            from information_schema.table_privileges where grantee = 'daily' group by 1"""
        tables = dict(db.execute(granted).fetchall())
        assert tables["tk_fact_sources"] == tables["tk_texts"] == sorted(rights.upper().split(", "))
    with Memory(daily, extractor=Claims(CAT)) as memory:
        [entry] = say(memory, "我对花生过敏。")
        assert [fact.sources for fact in memory.facts(user="ann")] == [[entry]]
        memory.forget(user="ann", message=entry)
        assert texts(memory) == []
        with psycopg.connect(store, autocommit=True) as db:
            db.execute("revoke all on tk_fact_sources from daily")
        with pytest.raises(StoreError, match="Grant the role"):
            memory.remember("喜欢猫", user="zhao")
