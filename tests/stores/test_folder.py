"""The folder store: its files are the truth."""

import json
import os
import random
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from tests.stores.test_sqlite import FULL_DISK
from tests.support.messages import assistant, exchanges, user
from threadkeep import Memory, StoreError
from threadkeep._engine.integrity import check
from threadkeep._stores.folder.files import Folder

TALK = [user("我养了一只猫"), assistant("它叫什么？"), user("叫年糕"), assistant("好名字")]


@pytest.fixture
def folder(tmp_path):
    with Memory(f"jsonl:{tmp_path / 'memory'}") as memory:
        memory.session("s", user="zhao").add(TALK[:2])
        memory.session("s", user="zhao").add(TALK[2:])
        memory.session("s", user="qian").add(user("hello"))
    return tmp_path / "memory"


@pytest.fixture
def file(folder):
    return next(folder.glob("users/zhao-*.jsonl"))


def read(folder, owner="zhao"):
    with Memory(f"jsonl:{folder}") as memory:
        return memory.session("s", user=owner).messages()


def drop_cache(folder):
    for path in folder.glob("cache.db*"):
        path.unlink()


def test_history_is_readable_utf8_that_is_only_appended_to_and_private(folder, file):
    before = file.read_bytes()
    with Memory(f"jsonl:{folder}") as memory:
        chat = memory.session("s", user="zhao")
        chat.rewind(chat.add(user("再见"))[0] - 2)
        memory.remember("喜欢猫", user="zhao")
    assert file.read_bytes().startswith(before)
    assert "我养了一只猫" in file.read_text("utf-8")
    assert [json.loads(line).get("message") for line in file.read_text("utf-8").splitlines()][2:6] == TALK
    assert all(path.stat().st_mode & 0o077 == 0 for path in [folder, *folder.rglob("*")])


def test_chinese_survives_a_locale_that_is_not_utf8(folder):
    program = "import sys, threadkeep; s = threadkeep.Memory(sys.argv[1]).session('\\u4e2d'); s.add(%a)"
    environment = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    drop_cache(folder)
    subprocess.run([sys.executable, "-c", program % user("你好"), f"jsonl:{folder}"], env=environment, check=True)
    assert "你好" in next(folder.glob("anonymous/*")).read_text("utf-8")


@pytest.mark.parametrize("name", ["../outside", "/tmp/outside", "..", "a\\b", "CON", "x" * 5000])
def test_an_id_never_acts_as_a_path(folder, name):
    with Memory(f"jsonl:{folder}") as memory:
        memory.session(name).add(user("hi"))
        memory.session(name, user=name).add(user("hi"))
    assert list(folder.parent.iterdir()) == [folder]
    assert len(list(folder.glob("*/*.jsonl"))) == 4


@pytest.mark.parametrize("spoil", [drop_cache, lambda folder: (folder / "cache.db").write_bytes(b"junk" * 2000)])
def test_the_cache_rebuilds_itself_with_the_same_results(folder, spoil):
    def view(memory):
        chat = memory.session("s", user="zhao")
        return (
            chat.entries(superseded=True),
            chat.context("我的猫叫什么？", budget=500, preview=True),
            memory.sessions("zhao"),
            memory.facts(user="zhao", superseded=True),
        )

    with Memory(f"jsonl:{folder}", summarizer=lambda _: "摘要") as memory:
        chat = memory.session("s", user="zhao")
        memory.remember("住在北京", user="zhao", key="city")
        memory.session("visit").add(user("\ud83d\ude00 \ud800 \u2028"), metadata={"a": 1}, key="k", searchable=False)
        memory.session("visit").assign("zhao").set_metadata({"title": "访客"})
        chat.add(exchanges(50))
        chat.pop()
        chat.rewind(chat.add(exchanges(2))[1])
        memory.remember("住在上海", user="zhao", key="city")
        chat.context(budget=500)
        memory.flush()
        [erased] = memory.session("s", user="qian").add(user("the highest id"))
        memory.forget(user="qian")
        before, visit = view(memory), memory.session("visit", user="zhao").entries()
    spoil(folder)
    with Memory(f"jsonl:{folder}") as memory:
        assert view(memory) == before
        assert memory.session("visit", user="zhao").entries() == visit
        assert memory.session("new").add(user("hi"))[0] > erased


@pytest.mark.parametrize(
    "resave",
    [
        lambda data: b"\xef\xbb\xbf" + data,
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: b"\n" + data.replace(b"\n", b"\n \n"),
        lambda data: data.rstrip(),
    ],
    ids=["bom", "crlf", "blank lines", "no last line end"],
)
def test_a_file_that_an_editor_saved_gives_the_same_history(folder, file, resave):
    file.write_bytes(resave(file.read_bytes()))
    with Memory(f"jsonl:{folder}") as memory:
        memory.session("s", user="zhao").add(user("再见"))
    drop_cache(folder)
    assert read(folder) == [*TALK, user("再见")]


def test_an_edit_or_a_deletion_by_hand_shows_in_an_open_memory(folder, file):
    with Memory(f"jsonl:{folder}") as memory:
        assert memory.search("年糕", user="zhao")
        file.write_text(file.read_text("utf-8").replace("年糕", "小汤圆"), "utf-8")
        assert memory.search("年糕", user="zhao") == []
        assert memory.search("汤圆", user="zhao")[0].text == "叫小汤圆"
        file.unlink()
        assert memory.users() == ["qian"]


def test_a_write_torn_at_any_byte_leaves_whole_batches_and_a_usable_file(folder, file):
    whole = file.read_bytes()
    start = len(b"".join(whole.splitlines(keepends=True)[:4]))
    with Memory(f"jsonl:{folder}") as memory:
        chat = memory.session("s", user="zhao")
        for data in [*(whole[:size] for size in range(start, len(whole) - 1, 7)), whole[:start] + b"\0" * 99]:
            file.write_bytes(data)
            chat.add(user("再见"))
            assert chat.messages() == [*TALK[:2], user("再见")]
            assert len([json.loads(line) for line in file.read_bytes().splitlines()]) == 5


@pytest.mark.parametrize(
    ("spoil", "place"),
    [
        (lambda rows: [*rows[:3], b"{oops\n", *rows[3:]], "line 4.*not JSON"),
        (lambda rows: [*rows, b"my notes"], "line 7.*not JSON"),
        (lambda rows: [*rows[:-1], rows[-1][:30] + b"\n"], "line 6.*not JSON"),
        (lambda rows: [row.replace(b'"assistant"', b'"robot"') for row in rows], "line 4.*robot"),
        (lambda rows: [*rows, rows[-1]], "line 7.*not above"),
        (lambda rows: [row.decode().encode("gbk") for row in rows], "line 3.*UTF-8"),
        (lambda rows: [b"".join(rows).decode().encode("utf-16")], "line 1.*UTF-8"),
        (lambda rows: [rows[0].replace(b":3,", b":4,"), *rows[1:]], "format 4"),
        (lambda rows: [], "line 1"),
    ],
)
def test_other_damage_is_named_by_file_and_line_and_is_never_an_empty_history(folder, file, spoil, place):
    damaged = b"".join(spoil(file.read_bytes().splitlines(keepends=True)))
    file.write_bytes(damaged)
    with Memory(f"jsonl:{folder}") as memory:
        chat = memory.session("s", user="zhao")
        for call in (chat.messages, lambda: chat.add(user("hi")), lambda: chat.context(budget=99), memory.users):
            with pytest.raises(StoreError, match=f"{file.name}.*{place}"):
                call()
        assert memory.session("s", user="qian").messages() == [user("hello")]
    assert file.read_bytes() == damaged


def test_a_file_with_random_damage_is_read_or_refused(folder, file):
    chance, whole, outcomes = random.Random(0), file.read_bytes(), set()
    junk = [b"null", b"[]", b"{}", b'"', b"-1", b"1e999", b"9" * 30, b"\xff", b"\n", b'"fact"', b'"summary"', b"0"]
    with Memory(f"jsonl:{folder}") as memory:
        for _ in range(300):
            start = chance.randrange(len(whole))
            file.write_bytes(whole[:start] + chance.choice(junk) + whole[start + chance.choice([0, 1, 2, 9]) :])
            try:
                outcomes.add(bool(memory.session("s", user="zhao").context("猫", budget=500).messages))
            except StoreError as error:
                outcomes.add(file.name in str(error) and "refused")
    assert outcomes == {True, "refused"}


def test_a_copy_of_a_file_or_one_from_another_store_is_refused(folder, file, tmp_path):
    shutil.copy(file, file.with_name("copy.jsonl"))
    with Memory(f"jsonl:{tmp_path / 'other'}") as other:
        other.session("s", user="sun").add(user("hi"))
    shutil.copy(next(tmp_path.glob("other/users/*")), folder / "users")
    with Memory(f"jsonl:{folder}") as memory:
        with pytest.raises(StoreError, match=r"copy\.jsonl should be named"):
            memory.users()
        with pytest.raises(StoreError, match="threadkeep import"):
            memory.session("s", user="sun").messages()
    assert read(folder) == TALK


def test_an_assignment_cut_short_between_its_two_files_is_completed(folder, monkeypatch):
    move = Folder._move

    def crash(self, plan):
        move(self, dict(list(plan.items())[:1]))
        raise KeyboardInterrupt

    with Memory(f"jsonl:{folder}") as memory, monkeypatch.context() as patched:
        memory.session("visit").add(user("访客的话"))
        patched.setattr(Folder, "_move", crash)
        with pytest.raises(KeyboardInterrupt):
            memory.session("visit").assign("zhao")
    with Memory(f"jsonl:{folder}") as memory:
        assert memory.session("visit", user="zhao").messages() == [user("访客的话")]
        assert memory.sessions() == []


def test_a_full_disk_stores_nothing_of_the_batch(folder):
    with Memory(f"jsonl:{folder}") as memory:
        memory.session("s").add(user("first"))
    assert "free" in subprocess.check_output([sys.executable, "-c", FULL_DISK, f"jsonl:{folder}"], text=True)
    drop_cache(folder)
    assert read(folder, None) == [user("first"), user("there is room for this")]


def spoil_table(folder, table):
    with closing(sqlite3.connect(folder / "cache.db")) as db:
        [(page,)] = db.execute("select rootpage from sqlite_master where name = ?", (table,))
        [(size,)] = db.execute("pragma page_size")
    with (folder / "cache.db").open("r+b") as cache:
        cache.seek((page - 1) * size)
        cache.write(b"\xff" * size)


@pytest.mark.parametrize("table", ["tk_files", "tk_settings"])
def test_a_cache_that_is_damaged_within_does_not_stop_the_store_from_opening(folder, table):
    spoil_table(folder, table)
    assert read(folder) == TALK


def test_a_cache_cut_down_to_one_byte_is_made_again(folder):
    (folder / "cache.db").write_bytes(b"S")
    assert read(folder) == TALK


def test_damage_met_later_in_the_cache_names_the_command_that_mends_it(folder):
    spoil_table(folder, "tk_entries")
    with Memory(f"jsonl:{folder}") as memory:
        with pytest.raises(StoreError, match="threadkeep check"):
            memory.session("s", user="zhao").messages()
        assert check(memory._core, lambda *_: None).problems == []
        assert memory.session("s", user="zhao").messages() == TALK


@pytest.mark.parametrize("plan", [b"", b"[1]", b"3", b"\xff"])
def test_a_plan_that_cannot_be_read_is_named(folder, plan):
    (folder / "rewrite.json").write_bytes(plan)
    with Memory(f"jsonl:{folder}") as memory, pytest.raises(StoreError, match=r"rewrite\.json"):
        memory.session("s").add(user("hi"))


@pytest.mark.parametrize("last", ["1e999", "9" * 30])
def test_a_last_id_out_of_range_is_worked_out_again(folder, last):
    (folder / "store.json").write_text(f'{{"threadkeep": 1, "id": "a", "last_id": {last}}}')
    with Memory(f"jsonl:{folder}") as memory:
        assert memory.session("s").add(user("hi")) == [6]


def test_forgetting_a_user_reaches_what_an_edit_by_hand_left_of_the_file(folder, file):
    summary = b'{"type":"summary","session":"s","through":2,"text":"zq7731"}\n'
    file.write_bytes(file.read_bytes().splitlines(keepends=True)[0] + summary)
    with Memory(f"jsonl:{folder}") as memory:
        memory.forget(user="zhao")
    assert not file.exists()
    assert not [path for path in folder.rglob("*") if path.is_file() and b"zq7731" in path.read_bytes()]
