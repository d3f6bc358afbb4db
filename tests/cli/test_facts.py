import json

import pytest
from click.testing import CliRunner

from tests.support.extractors import Claims, claim, say
from threadkeep import Memory
from threadkeep._cli import cli
from threadkeep._facts.picture import HEADINGS


@pytest.fixture
def run(tmp_path):
    def run(*arguments, user="小明", answer=None):
        flags = ["--store", str(tmp_path / "memory.db"), *(["--user", user] if user else [])]
        return CliRunner().invoke(cli, [*arguments, *flags], input=answer, catch_exceptions=False)

    return run


def listed(run, *flags):
    return {fact["text"]: fact for fact in json.loads(run("facts", "--json", *flags).stdout)}


def test_a_fact_with_the_same_key_supersedes_the_old_one(run):
    run("remember", "喜欢蓝色", "--key", "颜色")
    said = run("remember", "喜欢绿色", "--key", "颜色").stdout
    assert list(listed(run)) == ["喜欢绿色"]
    assert said == f"Remembered as fact {listed(run)['喜欢绿色']['id']}.\n"
    assert listed(run, "--superseded")["喜欢蓝色"]["superseded_at"]
    old, new = run("facts", "--superseded").stdout.splitlines()
    assert ("superseded" in old, "superseded" in new, "key 颜色" in new) == (True, False, True)
    assert run("facts", user="li").stdout == "No facts yet.\n"


@pytest.mark.parametrize(
    ("flags", "answer", "erased"), [((), "y\n", True), ((), "\n", False), ((), "", False), (("--yes",), "", True)]
)
def test_forget_asks_first(run, flags, answer, erased):
    run("remember", "喜欢蓝色")
    result = run("forget", "--fact", str(listed(run)["喜欢蓝色"]["id"]), *flags, answer=answer)
    assert ("喜欢蓝色" in result.stderr, result.exit_code, not listed(run)) == (not flags, 0 if erased else 1, erased)


def test_another_users_fact_cannot_be_forgotten(run):
    run("remember", "喜欢蓝色")
    assert "has no fact" in run("forget", "--fact", str(listed(run)["喜欢蓝色"]["id"]), "--yes", user="li").stderr
    assert list(listed(run)) == ["喜欢蓝色"]


def test_a_fact_cannot_control_the_terminal(run):
    run("remember", "\x1b[2J[red]a", "--key", "\x1b[1m")
    assert "\\x1b[2J[red]a" in run("facts").stdout
    assert "\\x1b[2J[red]a" in run("forget", "--fact", "1", answer="n\n").stderr


@pytest.mark.parametrize("command", [["remember", "x"], ["facts"], ["forget", "--fact", "1"]])
def test_a_user_is_required(run, command, tmp_path):
    assert "--user" in run(*command, user=None).stderr
    assert list(tmp_path.iterdir()) == []


def test_facts_are_searched_and_a_learned_one_shows_its_evidence(run, tmp_path):
    with Memory(tmp_path / "memory.db", extractor=Claims({"花生": claim("我对花生过敏", "对花生过敏")})) as memory:
        [source] = say(memory, "我对花生过敏", user="小明")
    run("remember", "喜欢蓝色")
    fact, evidence = run("facts", "花生").stdout.splitlines()
    assert "对花生过敏" in fact
    assert evidence.strip() == f'"我对花生过敏" (#{source})'
    assert listed(run, "花生")["对花生过敏"]["sources"] == [source]
    assert run("facts", "tea").stdout == "No fact matches.\n"


def test_learned_facts_are_listed_under_the_heading_of_their_kind(run, tmp_path):
    claims = {"过敏": claim("我对花生过敏", kind="danger"), "工程师": claim("我是工程师", kind="self")}
    with Memory(tmp_path / "memory.db", extractor=Claims(claims)) as memory:
        say(memory, "我是工程师", "我对花生过敏", user="小明")
    lines = [line.strip() for line in run("facts").stdout.splitlines()]
    for kind, text in [("danger", "我对花生过敏"), ("self", "我是工程师")]:
        assert text in lines[lines.index(HEADINGS[kind]) + 1]
