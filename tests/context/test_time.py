"""The zone of every date that is shown, and the marks on long gaps."""

import json
import time
from datetime import UTC, datetime, timedelta, tzinfo
from zoneinfo import ZoneInfo

import pytest
from click.testing import CliRunner

from tests.support.messages import assistant, exchanges, sent_text, system, user
from threadkeep import AsyncMemory, InputError, Memory
from threadkeep._cli import cli

at = datetime.fromisoformat
RUN = at("2025-03-25T07:00+08:00")
RUN_IN_UTC = RUN.astimezone(UTC)


@pytest.fixture(autouse=True)
def machine(monkeypatch):
    """Sets the machine's zone, which starts as UTC."""
    if not hasattr(time, "tzset"):
        pytest.skip("This system cannot change its zone.")

    def move(zone):
        monkeypatch.setenv("TZ", zone)
        time.tzset()

    move("UTC")
    yield move
    monkeypatch.undo()
    time.tzset()


def ran(memory, when, text="I went for a run 跑步"):
    return memory.session("old", user="zhao").add(user(text), at=when)[0]


def prompt(memory, question="When did I run?", **options):
    return sent_text(memory.session("new", user="zhao").context(question, budget=2000, **options).messages)


@pytest.mark.parametrize(
    ("now", "asked", "zone", "day"),
    [
        (at("2025-04-01T12:00-05:00"), at("2025-04-01T12:00+09:00"), "Asia/Tokyo", 24),
        (None, at("2025-04-01T12:00-05:00"), "Asia/Tokyo", 24),
        (at("2025-04-01T12:00"), at("2025-04-01T12:00-05:00"), "Asia/Tokyo", 24),
        (None, at("2025-04-01T12:00+08:00"), "UTC", 25),
        (None, at("2025-04-01T12:00"), "Europe/London", 24),
        (None, None, ZoneInfo("Asia/Tokyo"), 25),
        (None, None, None, 25),
    ],
)
def test_the_zone_is_that_of_now_the_question_the_memory_or_the_message(now, asked, zone, day):
    with Memory(":memory:", timezone=zone) as memory:
        ran(memory, RUN)
        memory.session("new", user="zhao").add(user("When did I run?"), at=asked)
        assert f"[2025-03-{day} " in prompt(memory, None, now=now)


def test_with_no_zone_each_message_is_dated_where_it_was_said_and_records_stay_in_utc(store):
    with Memory(store) as memory:
        ran(memory, RUN)
        ran(memory, at("2025-03-28T22:00-07:00"), "Another run, by the bay")
        context = memory.session("new", user="zhao").context("When did I run?", budget=2000)
        assert all(f"[2025-03-{day} " in sent_text(context.messages) for day in (25, 28))
        assert {hit.at.tzinfo for hit in context.recalled + memory.search("run", user="zhao")} == {UTC}


@pytest.mark.parametrize("given_by", ["memory", "machine"])
def test_a_named_zone_gives_the_right_day_across_daylight_saving(machine, given_by):
    if given_by == "machine":
        machine("America/New_York")
    with Memory(":memory:", timezone="America/New_York" if given_by == "memory" else None) as memory:
        ran(memory, at("2025-01-10T23:30"))
        ran(memory, at("2025-06-10T00:30"), "A summer run")
        assert memory.session("old", user="zhao").entries()[0].at == at("2025-01-10T23:30-05:00")
        for asked in (at("2025-07-01T12:00-04:00" if given_by == "memory" else "2025-07-01"), at("2025-12-01")):
            memory.session("new", user="zhao").clear()
            memory.session("new", user="zhao").add(user("When did I run?"), at=asked)
            assert all(f"[2025-{day} " in prompt(memory, None) for day in ("01-10", "06-10"))


def test_naive_times_are_read_in_the_zone_of_the_memory():
    with Memory(":memory:", timezone="Asia/Shanghai") as memory:
        wanted = ran(memory, at("2025-03-25T07:00"), "我去了公园")
        ran(memory, at("2025-03-26T07:00"), "我去了超市")
        assert memory.search("昨天我去了哪里", user="zhao", now=at("2025-03-26T23:00"))[0].id == wanted
        assert "2025-03-26 Wed" in prompt(memory, "我去了哪个公园", now=at("2025-03-26T23:00")).splitlines()[1]
        assert memory.forget(user="zhao", before=at("2025-03-26")) == 1


def test_a_stored_yesterday_is_read_in_the_offset_of_its_message(memory):
    wanted = ran(memory, RUN, "I swam yesterday")
    ran(memory, at("2025-03-26T07:00+08:00"), "I cycled yesterday")
    hits = memory.search("What did I do on 24 March?", user="zhao", now=at("2025-04-20T12:00+08:00"))
    assert hits[0].id == wanted


def test_a_fact_that_a_request_finds_is_dated(memory):
    wanted = memory.remember("Parked the car on level two", user="zhao")
    for n in range(80):
        memory.remember(f"Fact number {n} is rather long, and about nothing much", user="zhao")
    text = prompt(memory, "Where did I park the car yesterday?", now=wanted.at + timedelta(days=1))
    assert f"- [{wanted.at.date()}] {wanted.text}" in text


@pytest.mark.parametrize(("zone", "when"), [("Asia/Shanghai", RUN_IN_UTC), (None, RUN)])
def test_tools_summaries_and_commands_show_the_same_day(tmp_path, zone, when):
    requests, path = [], str(tmp_path / "memory.db")
    with Memory(path, timezone=zone, summarizer=lambda messages: requests.append(messages) or "摘要") as memory:
        entry, chat = ran(memory, when), memory.session("old", user="zhao")
        for name, arguments in (("search_memory", {"query": "跑步"}), ("read_memory", {"id": entry})):
            call = {"id": "c", "function": {"name": name, "arguments": json.dumps(arguments)}}
            assert json.loads(memory.tools(user="zhao").call(call)["content"])["messages"][0]["date"] == "2025-03-25"
        chat.add(exchanges(40), at=when)
        chat.context(budget=500)
        assert memory.flush()
    assert "[2025-03-25 Tue]" in sent_text(requests[0])
    mine = ["--user", "zhao"]
    for command in (
        ["users"],
        ["sessions", *mine],
        ["show", *mine, "--session", "old"],
        ["search", "跑步", *mine],
        ["context", "When did I run?", *mine, "--session", "new"],
    ):
        printed = CliRunner().invoke(cli, [*command, "--store", path, *(["--timezone", zone] if zone else [])]).output
        assert ("2025-03-25" in printed, "2025-03-24" in printed) == (True, False)


@pytest.mark.parametrize(
    "zone", ["Asia/Beijing", "北京", "Asia", "", "+08:00", "../x", "a/" * 900 + "b", 8, tzinfo()], ids=type
)
def test_a_bad_zone_is_refused_and_leaves_no_store(tmp_path, zone):
    for kind in (Memory, AsyncMemory):
        with pytest.raises(InputError, match=r"timezone is .*IANA"):
            kind(tmp_path / "memory.db", timezone=zone)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("question", "hours", "mark"),
    [
        ("早", 90 * 24, "[距上一条用户消息已过 90 天]\n\n"),
        ("Morning", 9, "[9 hours since the previous user message]\n\n"),
        ("早", 5, ""),
    ],
)
def test_a_long_gap_opens_the_next_user_message_and_is_not_stored(store, question, hours, mark):
    later = RUN + timedelta(hours=hours)
    with Memory(store) as memory:
        chat = memory.session("monday", user="zhao")
        chat.add([user("我明天有面试"), assistant("祝你顺利")], at=RUN)
        chat.add([system("Be kind."), assistant("欢迎回来")], at=later)
        unstored = chat.context(question, budget=500, now=later)
        chat.add(user(question), at=later)
        assert chat.context(budget=500).messages == unstored.messages
        assert (unstored.messages[-1], chat.messages()[-1]) == (user(mark + question), user(question))


def test_a_mark_is_not_searched_for(memory):
    ran(memory, RUN, "The previous user message took 90 days")
    memory.session("new", user="zhao").add([user("Hi"), assistant("Hello")], at=RUN)
    sent = prompt(memory, "Where is my umbrella?", now=RUN + timedelta(days=90))
    assert ("90 days since" in sent, "took 90 days" in sent) == (True, False)
