"""`/api/profile` gives what is known about a user, and `corrects` mends a statement."""

import pytest

from tests.support.extractors import Claims, claim, say
from tests.support.messages import user
from threadkeep import Memory

SCRIPT = {
    "in Leeds": claim("I live in Leeds", "Lives in Leeds"),
    "to York": claim("I moved to York", "Moved to York", replaces="Lives in Leeds"),
}


@pytest.fixture
def memory():
    with Memory(":memory:", extractor=Claims(SCRIPT)) as opened:
        yield opened


@pytest.fixture
def server(serve):
    return serve()


def known(server, **fields):
    return server.get("/api/profile", params={"user": "zhao"} | fields).json()


def test_a_fact_comes_with_its_history_and_its_evidence(server, memory):
    [first] = say(memory, "I live in Leeds", user="zhao")
    [second] = say(memory, "I moved to York", user="zhao", session="周二")
    for text, space in [("喝茶", None), ("喝咖啡", None), ("喝水", "work"), ("喝可乐", None)]:
        memory.remember(text, user="zhao", key="drink", space=space)
    facts = known(server, space="work")["facts"]
    texts = [[version["fact"]["text"] for version in history] for history in facts]
    assert texts == [["喝可乐", "喝咖啡", "喝茶"], ["喝水"], ["Moved to York", "Lives in Leeds"]]
    evidence = [(each["id"], each["session"], each["text"]) for version in facts[2] for each in version["evidence"]]
    assert evidence == [(second, "周二", "I moved to York"), (first, "monday", "I live in Leeds")]
    assert len(known(server)["facts"]) == 2


def test_statements_and_wishes_are_those_in_sight(server, memory, chat):
    chat.add([user("I'm allergic to peanuts."), user("以后请用中文回答我。"), user("What is 2 + 2?")])
    chat.add(user("I am a nurse."), searchable=False)
    memory.session("工作", "zhao", space="work").add(user("我女儿今年五岁。"))
    assert [each["text"] for each in known(server)["wishes"]] == ["以后请用中文回答我。"]
    likely = [each for each in known(server, space="work")["statements"] if each["score"] >= 0.5]
    assert [(each["text"], each["kind"], each["space"]) for each in likely] == [
        ("我女儿今年五岁。", "people", "work"),
        ("I'm allergic to peanuts.", "limit", None),
    ]
    assert known(server, space="work", offset=1, limit=1)["statements"] == likely[1:]
    assert known(server)["total"] == known(server, space="work")["total"] - 1
    nothing = {"facts": [], "wishes": [], "statements": [], "total": 0, "picture": "", "paused": False}
    assert known(server, user="nobody") == nothing


def test_a_correction_takes_a_statement_out_of_recall_and_leaves_it_in_the_log(server, memory, chat):
    [entry] = chat.add(said := user("I'm allergic to peanuts."))
    fact = {"user": "zhao", "text": "Allergic to walnuts", "corrects": entry}
    for elsewhere in ({"user": "ann"}, {"space": "work"}, {"replaces": 1}):
        server.post("/api/facts", json=fact | elsewhere)
        assert [each["dismissed"] for each in known(server)["statements"]] == [False]
    server.post("/api/facts", json=fact)
    prompt = str(memory.session("today", "zhao").context("What am I allergic to?", budget=1000).messages)
    assert ("walnuts" in prompt, "peanuts" in prompt) == (True, False)
    assert ([each["dismissed"] for each in known(server)["statements"]], chat.messages()) == ([True], [said])
