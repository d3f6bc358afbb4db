"""`threadkeep dismiss`, `pause`, `resume` and `spending`."""

import json

import pytest
from click.testing import CliRunner

from tests.support.extractors import Claims, claim, say
from tests.support.messages import user
from tests.support.scripted import Say
from threadkeep import Memory
from threadkeep._cli import cli

QUESTION = "青鸾系统什么时候上线？"
SAID = "青鸾系统定在六月九号上线。"


@pytest.fixture
def memory(tmp_path):
    with Memory(tmp_path / "memory.db") as opened:
        yield opened


@pytest.fixture
def run(memory, tmp_path):
    flags = ["--store", str(tmp_path / "memory.db"), "--user", "ann"]
    return lambda *words, typed=None: CliRunner().invoke(cli, [*words, *flags], input=typed, catch_exceptions=False)


def prompt(memory):
    return str(memory.session("new", user="ann").context(QUESTION, budget=2000).messages)


@pytest.mark.parametrize("words", [[], [SAID]])
def test_a_dismissed_statement_stays_in_the_log_and_out_of_prompts_until_that_is_undone(run, memory, words):
    [entry] = say(memory, SAID)
    assert run("dismiss", *words, "--message", str(entry)).stdout.startswith("Dismissed.")
    assert "六月九号" not in prompt(memory)
    assert memory.session("monday", user="ann").messages()[0] == user(SAID)
    run("dismiss", *words, "--message", str(entry), "--undo")
    assert "六月九号" in prompt(memory)


def test_a_dismissed_fact_leaves_the_prompt(run, memory, tmp_path):
    with Memory(tmp_path / "memory.db", extractor=Claims({"花生": claim("我对花生过敏", kind="danger")})) as learning:
        say(learning, "我对花生过敏")
    assert "花生" in prompt(memory)
    run("dismiss", "--fact", str(memory.facts(user="ann")[0].id))
    assert "花生" not in prompt(memory)


@pytest.mark.parametrize("arguments", [[], [SAID], ["--message", "999"], ["别的话", "--message", "1"]])
def test_naming_nothing_that_is_there_is_an_error(run, memory, arguments):
    say(memory, SAID)
    result = run("dismiss", *arguments)
    assert (result.exit_code, result.stdout, result.stderr[:7]) == (1, "", "Error: ")


def test_a_pause_hides_the_past_for_now_and_what_is_said_meanwhile_for_good(run, memory):
    say(memory, SAID)
    assert run("pause").stdout.startswith("Paused")
    say(memory, "青鸾系统改在八月一号上线。", session="tuesday")
    assert "六月九号" not in prompt(memory)
    assert run("resume").stdout == "Resumed.\n"
    assert ("六月九号" in prompt(memory), "八月一号" in prompt(memory)) == (True, False)


def test_spending_adds_up_the_turns_of_a_chat(run, scripted, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", scripted.url)
    scripted.script(Say(prompt_tokens=30), Say(prompt_tokens=45))
    run("chat", "--model", "m", typed="你好\n再见\n")
    totals = json.loads(run("spending", "--json").stdout)
    assert (totals["turns"], totals["input_tokens"]) == (2, 75)
    lines = [line.split() for line in run("spending").stdout.splitlines()]
    assert lines[:2] == [["Turns", "2"], ["Prompt", "tokens", str(totals["prompt_tokens"])]]
