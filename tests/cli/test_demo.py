import os
import re
import socket
import sys
from datetime import date, datetime, timedelta

import pexpect
import pytest
from click.testing import CliRunner
from rich.cells import cell_len

from threadkeep._cli import cli, demo


def run(*arguments, width=200):
    result = CliRunner().invoke(cli, ["demo", *arguments], env={"COLUMNS": str(width)})
    assert result.exit_code == 0, result.output
    return result.stdout


def quotes(output):
    return output.partition("<recalled>")[2].partition("</recalled>")[0]


def tokens(output, label):
    return int(re.search(rf"{label} +█+ ([\d,]+) tokens", output)[1].replace(",", ""))


def test_the_default_run_recalls_from_months_ago_with_no_network_and_no_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("The demo opened a connection."))
    output = run()
    assert "allergic to shellfish.  ← match: " in quotes(output)
    said_on = date.fromisoformat(re.search(r"family-dinner \((.+?)\)", output)[1])
    assert (date.today() - said_on).days > 150
    assert tokens(output, "All sessions") > 5 * 600
    assert tokens(output, "This prompt") <= 600
    assert list(tmp_path.iterdir()) == []


SUGGESTED = {
    "Recommend a restaurant": ("could bear on it", "allergic to shellfish.  ← match: "),
    "推荐个餐厅": ("could bear on it", "我不吃香菜，闻到就难受。  ← match: "),
    "What do you know about me?": ("the broad picture", "数据工程师，在一家物流公司。  ← match: "),
    "我是个什么样的人？": ("the broad picture", "我叫林晚，刚从成都搬到杭州。  ← match: "),
    "Where did we leave off?": ("goes on from the last", "living on congee.  ← last conversation"),
    "接着上次的聊": ("goes on from the last", "living on congee.  ← last conversation"),
    "When is my flight to Lisbon?": ("a particular thing", "now on the 19th, not the 12th."),
    "我的猫叫什么名字？": ("a particular thing", "名字叫年糕！  ← match: shared words"),
    "Explain binary search": ("needs nothing from the past", None),
    "写一个快速排序": ("needs nothing from the past", None),
}


def test_these_are_the_suggested_questions():
    assert re.findall('"(.+?)"', run().partition('"QUESTION":')[2]) == list(SUGGESTED)


@pytest.mark.parametrize("question", SUGGESTED)
def test_a_suggested_question_shows_what_is_recalled_and_why_within_two_screens(question):
    why, quote = SUGGESTED[question]
    output = run(question)
    assert re.search(f"Why .*{why}", output)
    assert "keep your answers short.  ← standing wish" in output.partition("</recalled wishes>")[0]
    assert quote in quotes(output) if quote else "<recalled>" not in output
    assert len(run(question, width=80).splitlines()) <= 48


@pytest.mark.parametrize(
    ("question", "answer"),
    [
        ("房租是多少？", "四千二"),
        ("Who is my manager?", "Priya"),
        ("I'm baking for my sister. What is she allergic to?", "peanuts and sesame"),
        ("我上周说的婚礼在哪里办？", "厦门"),
        ("我妈妈的降压药怎么吃？", "每天早饭后吃一片"),
        ("Where did I put the spare key?", "blue tin"),
    ],
)
def test_a_question_of_ones_own_is_answered_too(question, answer):
    assert answer in quotes(run(question))


@pytest.mark.parametrize("monday_plus", [0, 3, 6])
def test_last_week_means_the_same_session_on_any_weekday(monkeypatch, monday_plus):
    class Clock(datetime):
        @classmethod
        def now(cls):
            return datetime(2025, 12, 29, 0, 5) + timedelta(days=monday_plus)

    monkeypatch.setattr(demo, "datetime", Clock)
    assert "婚礼 (2025-12-24)" in run("我上周说要参加什么？")


@pytest.mark.parametrize("question", ["What did we talk about last week?", "上周我们聊了什么？"])
def test_a_question_that_names_only_a_time_recalls_that_time(question):
    assert (
        re.findall(r"\[\d{4}.*?]", quotes(run(question)))
        == re.findall(r"\[\d{4}.*?]", quotes(run("苏晴的婚礼在哪里办？")))[-1:]
    )


@pytest.mark.parametrize("budget", [60, 250, 2000])
def test_the_prompt_fits_the_budget(budget):
    output = run("我的猫叫什么名字？", "--budget", str(budget))
    assert f" of {budget:,} (" in output
    assert tokens(output, "This prompt") <= budget


def test_too_small_a_budget_is_one_clear_error():
    result = CliRunner().invoke(cli, ["demo", "--budget", "5"])
    assert (result.exit_code, result.stdout) == (1, "")
    assert "the budget is 5" in result.stderr


def test_the_question_is_shown_as_text():
    assert run("[red]猫[/red] :cat: \x1b[2J").count("[red]猫[/red] :cat: \\x1b[2J") == 2


def test_it_fills_at_most_two_screens_of_a_real_terminal():
    env = {name: value for name, value in os.environ.items() if name not in ("COLUMNS", "LINES", "NO_COLOR")}
    command = ["-m", "threadkeep", "demo"]
    child = pexpect.spawn(sys.executable, command, dimensions=(24, 80), env=env | {"TERM": "xterm"}, encoding="utf-8")
    screen, colours = re.subn(r"\x1b\[[\d;]*m", "", child.read())
    assert child.wait() == 0
    assert colours
    assert len(screen.splitlines()) <= 48
    assert "it stays quiet" in screen
    assert max(map(cell_len, screen.splitlines())) <= 80
