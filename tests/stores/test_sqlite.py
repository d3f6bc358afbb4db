import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.messages import assistant, exchanges, user
from threadkeep import InputError, Memory, StoreError
from threadkeep._stores.sql import schema


def execute(path, *statements):
    with closing(sqlite3.connect(path)) as db, db:
        return [db.execute(statement).fetchall() for statement in statements][-1]


@pytest.fixture
def path(tmp_path):
    with Memory(tmp_path / "memory.db") as memory:
        memory.session("s").add([user("我养了一只猫"), *exchanges(40)])
    return tmp_path / "memory.db"


@pytest.mark.parametrize("spelling", ["a b/记忆.db", "./a b/记忆.db", "file:./a b/记忆.db", "file:a%20b/记忆.db"])
def test_a_path_can_be_spelled_in_several_ways(tmp_path, monkeypatch, spelling):
    monkeypatch.chdir(tmp_path)
    with Memory(spelling) as memory:
        memory.session("s").add(user("hi"))
    with Memory(Path("a b", "记忆.db")) as memory:
        assert memory.session("s").messages() == [user("hi")]
    assert Path("a b", "记忆.db").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("store", ["", "  ", None, "mysql://me:secret@localhost/db", "file:a.db?cache=shared"])
def test_an_unusable_store_argument_is_refused_without_showing_a_password(store):
    with pytest.raises(InputError) as caught:
        Memory(store)
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda path: path.write_text("我的日记\n" * 100, "utf-8"), "not a threadkeep store"),
        (lambda path: path.write_text("x"), "not a threadkeep store"),
        (lambda path: (path.unlink(), execute(path, "create table notes (text)")), "another program's database"),
        (lambda path: execute(path, "update tk_settings set value = '99' where name = 'version'"), "format 99"),
    ],
)
def test_a_file_that_is_not_ours_or_is_newer_is_refused_untouched(path, spoil, cause):
    spoil(path)
    before = path.read_bytes()
    with pytest.raises(StoreError, match=cause):
        Memory(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_a_folder_is_not_a_store(tmp_path):
    with pytest.raises(StoreError, match="Check the path"):
        Memory(tmp_path)


def test_a_read_only_store_can_be_read_and_refuses_writes(path):
    with Memory(f"file:{path}?mode=ro") as memory:
        chat = memory.session("s")
        with pytest.raises(StoreError, match="read-only"):
            chat.add(user("hi"))
        assert len(chat.messages()) == 81
        assert chat.context("我的猫", budget=400).recalled[0].text == "我养了一只猫"


FULL_DISK = """
import resource, signal, sys
from threadkeep import Memory, StoreError
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
with Memory(sys.argv[1]) as memory:
    chat = memory.session("s")
    chat.context(budget=100)
    resource.setrlimit(resource.RLIMIT_FSIZE, (400_000, resource.RLIM_INFINITY))
    try:
        chat.add([{"role": "user", "content": "long text " * 2000}] * 100)
    except StoreError as error:
        print(error)
    chat.add({"role": "user", "content": "there is room for this"})
"""


def test_a_full_disk_stores_nothing_of_the_batch_and_leaves_a_usable_store(path):
    printed = subprocess.check_output([sys.executable, "-c", FULL_DISK, path], text=True)
    assert "free" in printed
    with Memory(path) as memory:
        assert memory.session("s").messages()[80:] == [exchanges(40)[-1], user("there is room for this")]
    assert execute(path, "pragma integrity_check") == [("ok",)]


def test_an_older_schema_is_migrated_with_its_rows(path, monkeypatch):
    monkeypatch.setattr("threadkeep._stores.sql.rows.VERSION", len(schema.MIGRATIONS) + 1)
    monkeypatch.setattr(schema, "MIGRATIONS", [*schema.MIGRATIONS, ("alter table tk_entries add column mood text",)])
    for _ in range(2):
        with Memory(path) as memory:
            assert len(memory.session("s").messages()) == 81
    assert execute(path, "select count(*) from tk_entries where mood is null") == [(81,)]


def test_a_migration_that_fails_changes_nothing(path, monkeypatch):
    monkeypatch.setattr(schema, "MIGRATIONS", [*schema.MIGRATIONS, ("delete from tk_entries", "not sql")])
    with pytest.raises(StoreError):
        Memory(path)
    monkeypatch.undo()
    with Memory(path) as memory:
        assert len(memory.session("s").messages()) == 81


def test_a_damaged_row_is_reported_and_does_not_use_up_the_limit(tmp_path):
    with Memory(tmp_path / "m.db") as memory:
        chat = memory.session("s")
        *_, newest = chat.add([user("一"), assistant("二"), user("三"), assistant("四")])
        execute(tmp_path / "m.db", f"update tk_entries set message = x'7b22ff' where id = {newest}")
        with pytest.warns(RuntimeWarning, match=rf"\[{newest}\].*damaged"):
            assert chat.messages(last=2) == [assistant("二"), user("三")]
        context = chat.context(budget=100)
    assert context.messages == [user("一"), assistant("二"), user("三")]
    assert context.degraded == [f"Entry {newest} is damaged and was left out."]


@pytest.mark.parametrize("spoil", ["update tk_terms set block = x'00'", "update tk_terms set version = 0"])
def test_recall_comes_from_the_log_when_the_word_index_is_unreadable(path, spoil):
    execute(path, spoil)
    with Memory(path) as memory:
        assert memory.search("猫", session="s")[0].text == "我养了一只猫"


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_memory_opened_before_a_fork_works_on_both_sides(path):
    with Memory(path) as memory:
        chat = memory.session("forked")
        if (child := os.fork()) == 0:
            try:
                chat.add(user("child"))
            finally:
                os._exit(0)
        os.waitpid(child, 0)
        chat.add(user("parent"))
        assert chat.messages() == [user("child"), user("parent")]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="This system has no fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_forked_from_inside_a_call_is_refused_and_the_parent_goes_on(path):
    with Memory(path) as memory:
        with memory._core.store.database.reading():
            if (child := os.fork()) == 0:
                try:
                    memory.session("forked").add(user("child"))
                except StoreError as error:
                    os._exit("Fork between calls" not in str(error))
                finally:
                    os._exit(2)
        assert os.waitpid(child, 0)[1] == 0
        memory.session("forked").add(user("parent"))
        assert memory.session("forked").messages() == [user("parent")]
