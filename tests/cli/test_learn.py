"""The commands that run an extractor."""

import signal
import subprocess
import sys
import threading

import httpx
import pytest
from click.testing import CliRunner

from tests.support.extractors import Claims, claim, texts
from tests.support.messages import assistant, user
from tests.support.scripted import Fail, Say
from tests.support.server import command, until
from threadkeep import Memory
from threadkeep._cli import cli

LEARN = ["learn", "--extractor", "small"]


@pytest.fixture
def memory(tmp_path):
    with Memory(tmp_path / "memory.db") as opened:
        opened.session("s", user="赵六").add([user("我对花生过敏"), *(user(f"第{n}件小事") for n in range(29))])
        opened.session("s", user="ann").add(user("I live in York"))
        yield opened


@pytest.fixture
def run(memory, scripted, tmp_path, monkeypatch):
    claims = Claims({text: claim(text) for text in ("我对花生过敏", "I live in York", "I keep bees")})
    scripted.default = lambda sent: "OK" if sent.body.get("stream") else claims(sent.messages)
    monkeypatch.setenv("OPENAI_BASE_URL", scripted.url)
    monkeypatch.setenv("THREADKEEP_STORE", str(tmp_path / "memory.db"))
    return lambda *arguments, typed=None: CliRunner().invoke(cli, arguments, input=typed, catch_exceptions=False)


@pytest.mark.parametrize(("flags", "typed", "status"), [(["--dry-run"], None, 0), ([], "n\n", 1), ([], "", 1)])
def test_the_estimate_comes_before_any_call(run, scripted, flags, typed, status):
    result = run(*LEARN, *flags, typed=typed)
    assert "31 messages of 2 users to read, in about 3 calls." in result.stdout
    assert (result.exit_code, scripted.requests) == (status, [])


def test_one_user_is_read_and_then_the_rest_and_nothing_twice(run, scripted, memory):
    assert "Extractor calls in this run: 2 (0 failed)" in run(*LEARN, "--user", "赵六", typed="y\n").stdout
    assert (texts(memory, "赵六"), texts(memory)) == (["我对花生过敏"], [])
    assert run(*LEARN, "--yes").exit_code == 0
    assert run(*LEARN).stdout == "No user has unread messages.\n"
    assert (texts(memory), len(scripted.requests)) == (["I live in York"], 3)
    assert "There is no user 'an'" in run(*LEARN, "--user", "an").stderr


def test_afresh_drops_what_was_learned_only_after_a_yes_and_keeps_what_was_remembered(run, scripted, memory):
    run(*LEARN, "--yes")
    memory.remember("Likes tea", user="ann")
    again = Claims({"York": claim("I live in York", "Lives in York")})
    scripted.default = lambda sent: again(sent.messages)
    for flags, typed in [(["--dry-run"], None), ([], "n\n")]:
        assert "1 message of user 'ann'" in run(*LEARN, "--afresh", "--user", "ann", *flags, typed=typed).stdout
        assert sorted(texts(memory)) == ["I live in York", "Likes tea"]
    assert run(*LEARN, "--afresh", "--user", "ann", "--yes").exit_code == 0
    assert (sorted(texts(memory)), texts(memory, "赵六")) == (["Likes tea", "Lives in York"], ["我对花生过敏"])


def test_one_bad_answer_does_not_end_the_run(run, scripted, memory):
    scripted.script("Nonsense")
    assert run(*LEARN, "--yes", "--user", "赵六").exit_code == 0
    assert texts(memory, "赵六") == ["我对花生过敏"]


@pytest.mark.parametrize("answer", [Fail(401, "Bad key"), "Nonsense"])
def test_a_model_that_never_answers_well_leaves_every_message_for_the_next_run(run, scripted, memory, answer):
    working, scripted.default = scripted.default, answer
    result = run(*LEARN, "--yes")
    assert result.exit_code == 1
    assert "31 messages left unread" in result.stderr
    scripted.default = working
    assert run(*LEARN, "--yes").exit_code == 0
    assert (texts(memory, "赵六"), texts(memory)) == (["我对花生过敏"], ["I live in York"])


def test_ctrl_c_keeps_what_was_learned(run, scripted, memory, tmp_path):
    waiting = threading.Event()
    scripted.script(scripted.default, lambda sent: waiting.set() or Say(hold_after=0))
    command = [sys.executable, "-m", "threadkeep", *LEARN, "--yes", "--user", "赵六"]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as process:
        assert waiting.wait(60)
        process.send_signal(signal.SIGINT)
        assert "10 messages left unread" in process.communicate(timeout=60)[1]
    assert (process.returncode, texts(memory, "赵六")) == (130, ["我对花生过敏"])
    assert "Read 10 messages" in run(*LEARN, "--yes", "--user", "赵六").stdout


@pytest.mark.parametrize("flags", [[], ["--summarize"]])
def test_leaving_a_chat_learns_from_its_user_alone(run, scripted, memory, flags):
    result = run(
        "chat", "--model", "m", "--extractor", "small", "--user", "ann", *flags, typed="I keep bees\n/context\n"
    )
    assert "Extractor calls in this run: " in result.stdout
    assert (result.exit_code, texts(memory)) == (0, ["I live in York", "I keep bees"])
    assert "30 messages of 1 user" in run(*LEARN, "--dry-run").stdout


def test_an_anonymous_chat_is_told_that_nothing_is_learned(run, scripted):
    assert "none will be learned" in run("chat", "--model", "m", "--extractor", "small", typed="你好\n").stderr
    assert len(scripted.requests) == 1


def test_a_chat_lists_the_facts_that_match_a_query(run):
    run(*LEARN, "--yes")
    run("remember", "喜欢喝绿茶", "--user", "ann")
    chat = ["chat", "--model", "m", "--user", "ann"]
    york, tea, peanuts = (run(*chat, typed=f"/facts {query}\n").stdout for query in ("York", "绿茶", "花生过敏"))
    assert ("I live in York" in york, "绿茶" in york) == (True, False)
    assert ("喜欢喝绿茶" in tea, "York" in tea) == (True, False)
    assert peanuts.startswith("No fact")


def test_a_server_learns_from_a_full_batch_and_finds_the_fact(run, scripted, tmp_path):
    said = [user("我对花生过敏"), *(user(f"第{n}件小事") for n in range(19)), assistant("好的")]
    with command("--extractor", "small") as (url, _), httpx.Client(base_url=f"{url}/api", trust_env=False) as api:

        def found():
            return api.get("/facts", params={"user": "li", "query": "花生"}).json()["facts"]

        api.post("/messages", json={"user": "li", "session": "s", "messages": said}).raise_for_status()
        until(found)
        assert [fact["quote"] for fact in found()] == ["我对花生过敏"]
    assert len(scripted.requests) == 1
