import json
import os
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import pytest
from click.testing import CliRunner
from rich.cells import cell_len

from threadkeep import Memory
from threadkeep._cli import cli

AT = datetime(2025, 3, 4, 12, tzinfo=UTC)
MONDAY = [
    {"role": "user", "content": "我的职业是软件工程师"},
    {"role": "assistant", "content": "好的，记住了。", "provider_field": {"kept": True}},
    {"role": "user", "content": "I play basketball on Sundays."},
    {"role": "assistant", "content": "That sounds fun."},
]
ZHAO = ("--user", "赵六")
READERS = [
    ["users"],
    ["sessions", *ZHAO],
    ["show", *ZHAO, "--session", "周一"],
    ["search", "职业", *ZHAO],
    ["context", "我从事什么职业？", *ZHAO, "--session", "tuesday"],
]
each_reader = pytest.mark.parametrize("command", READERS, ids=lambda command: command[0])


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Memory("memory.db") as memory:
        memory.session("周一", user="赵六").add(MONDAY, at=AT)
        memory.session("tuesday", user="赵六").add(
            [{"role": "user", "content": "早"}, {"role": "assistant", "content": "早！"}]
        )
        memory.session("周一", user="ann").add({"role": "user", "content": "我的职业是护士"})


def add(messages, session="odd", user=None):
    with Memory("memory.db") as memory:
        memory.session(session, user).add(messages)


def run(*arguments, status=0, **env):
    result = CliRunner().invoke(cli, arguments, env={"COLUMNS": "80", **env}, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def parsed(*arguments, **env):
    return json.loads(run(*arguments, "--json", **env).stdout_bytes.decode("utf-8"))


def process(*arguments, stdout=subprocess.PIPE, **env):
    command = [sys.executable, "-m", "threadkeep", *arguments]
    return subprocess.run(command, stdout=stdout, stderr=subprocess.PIPE, env=os.environ | env, timeout=60)


def test_users_are_listed_with_their_sizes():
    assert parsed("users") == ["ann", "赵六"]
    assert run("users").stdout.splitlines()[-1].split()[:3] == ["赵六", "2", "6"]


def test_sessions_line_up_in_chinese_and_english():
    rows = run("sessions", *ZHAO).stdout.splitlines()[2:]
    assert [row.split()[:2] for row in rows] == [["tuesday", "2"], ["周一", "4"]]
    assert len({cell_len(row.rstrip()) for row in rows}) == 1


def test_json_has_iso_times_and_readable_chinese():
    assert '"id": "周一"' in run("sessions", *ZHAO, "--json").stdout
    assert parsed("sessions", *ZHAO)[1]["updated_at"] == "2025-03-04T12:00:00+00:00"


def test_without_a_user_only_anonymous_sessions_are_listed():
    result = run("sessions", "--json")
    assert json.loads(result.stdout) == []
    assert "--user" in result.stderr
    assert "threadkeep users" in result.stderr
    add({"role": "user", "content": "hi"}, session="guest")
    assert [info["id"] for info in parsed("sessions")] == ["guest"]


def test_show_gives_the_messages_as_stored_or_the_last_few():
    command = ["show", *ZHAO, "--session", "周一"]
    assert [entry["message"] for entry in parsed(*command)] == MONDAY
    assert [line.strip() for line in run(*command, "--last", "2").stdout.splitlines()[1::2]] == [
        "I play basketball on Sundays.",
        "That sounds fun.",
    ]


def test_show_names_tool_calls_and_images():
    call = {"id": "1", "type": "function", "function": {"name": "weather", "arguments": '{"city": "杭州"}'}}
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    add([{"role": "user", "content": [image]}, {"role": "assistant", "content": None, "tool_calls": [call]}])
    output = run("show", "--session", "odd").stdout
    assert "[image_url]" in output
    assert 'weather({"city": "杭州"})' in output


def test_search_finds_one_users_messages_only():
    [hit] = parsed("search", "职业", *ZHAO, "--limit", "1")
    assert (hit["text"], hit["session"]) == ("我的职业是软件工程师", "周一")
    output = run("search", "职业", *ZHAO).stdout
    assert "软件工程师" in output
    assert "护士" not in output


def test_search_says_why_it_found_nothing():
    assert "Nothing matches" in run("search", "zebra", *ZHAO).stdout
    assert "'zaho' has no sessions" in run("search", "职业", "--user", "zaho").stderr
    assert "--user" in run("search", "职业", status=2).stderr


def test_context_shows_the_prompt_and_its_sources():
    output = run(*READERS[-1], "--system", "Be brief.").stdout
    for expected in ("Be brief.", "user: 我的职业是软件工程师", "周一 (2025-03-0", "of 8,000"):
        assert expected in output


def test_context_passes_on_its_options():
    command = [*READERS[-1], "--system", "Be brief."]
    assert parsed(*command, "--recall", "0")["recalled"] == []
    assert parsed(*command, "--budget", "40")["tokens"] <= 40 < parsed(*command)["tokens"]
    assert [m["role"] for m in parsed(*command, "--max-messages", "1")["messages"]] == ["system", "user"]
    assert parsed(*command, "--provider", "gemma")["messages"][0]["role"] == "user"
    assert "deepseek" in run(*command, "--provider", "nobody", status=2).stderr
    assert parsed(*command, "--session-only")["recalled"] == parsed(*command, "--max-hits", "0")["recalled"] == []
    assert parsed(*command, "--tokenizer", "o200k_base")["tokens"] < parsed(*command)["tokens"]


def test_context_counts_the_tools_in_a_file():
    Path("tools.json").write_text('[{"type": "function", "function": {"name": "天气"}}]', "utf-8")
    assert parsed(*READERS[-1], "--tools", "tools.json")["parts"]["tools"] > 0
    assert "not JSON" in run(*READERS[-1], "--tools", "memory.db", status=1).stderr


def test_context_answers_a_question_in_a_new_session_of_a_known_user():
    command = ["context", "我从事什么职业？", "--session", "周五"]
    result = run(*command, *ZHAO)
    assert ("软件工程师" in result.stdout, result.stderr) == (True, "Session '周五' is new.\n")
    assert "no session" in run(*command, "--user", "zaho", status=1).stderr


def test_now_says_when_yesterday_was():
    def best(*command):
        found = parsed(*command, "昨天我说了什么？", *ZHAO, "--now", "2025-03-05T12:00Z")
        return max(found if command == ("search",) else found["recalled"], key=lambda hit: hit["score"])["session"]

    assert best("search") == best("context", "--session", "tuesday") == "周一"


@pytest.mark.parametrize("command", [["show"], ["context"], ["search", "职业"]])
def test_an_unknown_session_is_an_error(command):
    assert "has no session '周三'" in run(*command, *ZHAO, "--session", "周三", status=1).stderr
    assert "--user" in run(*command, "--session", "周一", status=1).stderr


@each_reader
def test_reading_changes_nothing(command):
    before = Path("memory.db").read_bytes()
    run(*command)
    assert Path("memory.db").read_bytes() == before


@each_reader
@pytest.mark.parametrize("store", ["typo/memory.db", "file:./typo.db", "jsonl:typo"])
def test_a_mistyped_store_is_not_created(command, store, tmp_path):
    error = run(*command, "--store", store, status=1).stderr
    assert "no store at" in error
    assert "typo" in error
    assert [path.name for path in tmp_path.iterdir()] == ["memory.db"]


def test_a_folder_that_is_not_a_store_is_left_alone():
    Path("文档").mkdir()
    assert "no store at" in run("users", "--store", "jsonl:文档", status=1).stderr
    assert list(Path("文档").iterdir()) == []


@pytest.mark.parametrize("store", ["file:notes#1.db", "file:jsonl:a.db", "file://{}/a.db", "file://localhost{}/a.db"])
def test_a_command_finds_a_store_where_the_library_made_it(store, tmp_path):
    with Memory(store := store.format(tmp_path)) as memory:
        memory.remember("喜欢蓝色", user="小明")
    assert parsed("users", "--store", store) == ["小明"]
    assert len(list(tmp_path.glob("*.db"))) == 2


@pytest.mark.parametrize("store", ["file:/{}/a.db", "postgresql:/me:secret@localhost/db", "sqlite:a.db"])
def test_a_mistyped_url_does_not_become_a_file(store, tmp_path):
    error = run("remember", "喜欢蓝色", *ZHAO, "--store", store.format(tmp_path), status=1).stderr
    assert "secret" not in error
    assert [path.name for path in tmp_path.iterdir()] == ["memory.db"]


@pytest.mark.parametrize("content", [b"", b"a shopping list, not a database"])
def test_another_file_is_left_alone(content):
    Path("notes").write_bytes(content)
    assert "notes" in run("users", "--store", "notes", status=1).stderr
    assert Path("notes").read_bytes() == content


@pytest.mark.parametrize("store", ["~no-such-user/memory.db", "file://[", "x" * 5000, ""])
def test_an_impossible_store_is_one_line_of_error(store):
    assert run("users", "--store", store, status=1).stderr.count("\n") == 1


@pytest.mark.parametrize("command", [["users"], ["sessions"], ["show"], ["search", "cat"], ["context", "cat"]])
def test_stored_text_stays_text(command):
    odd = "[/b]:cat:\x1b[2J"
    add({"role": "user", "name": odd, "content": f"cat {odd} \x9b\u202e\r\x07\ud83d"}, session=odd, user=odd)
    env = {"THREADKEEP_USER": odd, "THREADKEEP_SESSION": odd}
    output = run(*command, **env).stdout
    assert "[/b]:cat:\\x1b[2J" in output
    assert not set(output + run(*command, "--json", **env).stdout) & set("\x1b\x9b\u202e\r\x07🐈")


def test_json_gives_back_any_text_unchanged():
    message = {"role": "user", "content": "半个\ud83d \\\udc00 \x9b 😀"}
    add(message)
    assert parsed("show", "--session", "odd")[0]["message"] == message


def test_long_chinese_text_wraps_and_loses_nothing():
    add({"role": "user", "content": "猫" * 200})
    for command in (["show"], ["search", "猫猫"]):
        output = run(*command, "--session", "odd").stdout
        assert output.count("猫") == 200
        assert max(map(cell_len, output.splitlines())) <= 80


def test_an_output_that_is_not_utf8_gets_escapes_and_json_stays_utf8():
    table = process(*READERS[3], PYTHONIOENCODING="ascii")
    assert (table.returncode, table.stderr) == (0, b"")
    assert b"\\u804c\\u4e1a" in table.stdout
    assert "职业" in process(*READERS[3], "--json", PYTHONIOENCODING="gbk").stdout.decode("utf-8")


@pytest.mark.parametrize("form", [[], ["--json"]])
def test_a_closed_pipe_ends_the_command_quietly(form):
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing, "wb") as pipe:
        assert process(*READERS[2], *form, stdout=pipe).stderr == b""


def test_a_variable_stands_in_for_a_flag_and_the_flag_wins():
    env = {"THREADKEEP_USER": "赵六", "THREADKEEP_SESSION": "周一", "THREADKEEP_LAST": "1", "THREADKEEP_JSON": "1"}
    assert len(json.loads(run("show", **env).stdout)) == 1
    assert len(parsed("show", "--last", "3", **env)) == 3
    assert "THREADKEEP_LAST" in run("show", status=2, **env | {"THREADKEEP_LAST": "many"}).stderr


def test_a_dotenv_file_from_windows_is_read_and_the_environment_wins():
    Path("memory.db").rename("记忆.db")
    Path(".env").write_bytes("THREADKEEP_STORE=记忆.db\r\nTHREADKEEP_USER=赵六\r\n".encode("utf-8-sig"))
    assert json.loads(process("sessions", "--json").stdout)[0]["user"] == "赵六"
    assert json.loads(process("sessions", "--json", THREADKEEP_USER="ann").stdout)[0]["user"] == "ann"


def test_a_dotenv_file_that_is_not_utf8_is_one_clear_error():
    Path(".env").write_bytes("THREADKEEP_USER=赵六\r\n".encode("utf-16"))
    result = process("users")
    assert result.returncode == 1
    assert result.stderr.endswith(b"Save it as UTF-8 text.\n")
