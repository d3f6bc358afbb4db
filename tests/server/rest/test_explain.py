"""`/api/explain` names what decided a message's fate."""

import pytest

from tests.support.messages import calls, result, user

ASKED = {"user": "zhao", "session": "today", "question": "What is the locker code?"}


@pytest.fixture
def explain(serve):
    server = serve(budget=1000)
    return lambda entry, **fields: server.post("/api/explain", json=ASKED | {"message": entry} | fields).json()


def test_it_names_what_keeps_a_message_from_every_prompt(explain, memory, chat):
    said = user("The locker code is 4417.")
    [draft] = chat.add(said)
    chat.rewind(0)
    entries = {
        "superseded": [draft],
        "unsearchable": chat.add(said, searchable=False),
        "instruction": chat.add({"role": "system", "content": "The locker code is secret."}),
        "no_text": chat.add(user([{"type": "image_url", "image_url": {"url": "https://example.com/a.png"}}])),
        "other_space": memory.session("工作", "zhao", space="work").add(said),
        "unknown": memory.session("monday", "ann").add(said),
    }
    assert [explain(entry)["verdict"] for [entry] in entries.values()] == list(entries)


@pytest.mark.parametrize(
    ("fields", "verdict"),
    [
        ({}, "recalled"),
        ({"session": "monday"}, "sent"),
        ({"recall": 0}, "not_run"),
        ({"session_only": True}, "other_session"),
        ({"where": {"app": "客服"}}, "filtered"),
        ({"question": "谢谢"}, "not_needed no_match weak"),
        ({"question": "What did you say about the ferry timetable?"}, "no_match weak"),
        ({"question": "What did I tell you my locker code was?", "recall": 20}, "no_room"),
    ],
)
def test_it_follows_the_options_of_the_prompt(explain, memory, chat, fields, verdict):
    [entry] = chat.add(user("The locker code is 4417."))
    memory.session("today", "zhao").add([user("早"), {"role": "assistant", "content": "早上好"}] * 200)
    assert explain(entry, **fields)["verdict"] in verdict.split()


def test_it_agrees_with_the_prompt_and_ranks_what_had_no_room(explain, memory, chat):
    ids = chat.add([user(f"我的储物柜 {n} 的密码是 {n * 37}") for n in range(12)])
    options = {"question": "我的储物柜密码是多少？", "max_hits": 3}
    recalled = memory.session("today", "zhao").context(budget=1000, **options).recalled
    found = {entry: explain(entry, **options) for entry in ids}
    assert {entry for entry in ids if found[entry]["verdict"] == "recalled"} == {hit.id for hit in recalled}
    others = [each for each in found.values() if each["verdict"] != "recalled"]
    assert {each["verdict"] for each in others} == {"no_room"}
    assert all(3 <= each["rank"] <= each["candidates"] == 12 and each["reasons"] for each in others)


def test_a_text_is_quoted_once(explain, chat):
    ids = chat.add([user("The locker code is 4417.")] * 2)
    assert sorted(explain(entry)["verdict"] for entry in ids) == ["recalled", "repeat"]


def test_in_a_tool_loop_it_reads_the_recall_of_the_question(explain, memory, chat):
    [_, other] = chat.add([user("The locker code is 4417."), user("The locker code was 9 last year.")])
    today = memory.session("today", "zhao")
    today.add([user(ASKED["question"]), calls("1"), result("1")])
    [later] = chat.add(user("The locker code is 5 now."))
    for _ in range(2):
        assert explain(later, question=None)["verdict"] == "after_question"
    assert explain(other, question=None)["score"]


def test_it_says_what_cut_a_message_from_the_window(explain, memory):
    today = memory.session("today", "zhao")
    pins = today.add([user(f"规矩 {n}：" + "不要改旧代码。" * 30) for n in range(20)], pinned=True)
    steps = [each for n in range(150) for each in (calls(f"c{n}"), result(f"c{n}"))]
    old, _, first, *_, last, orphan = today.add([user("早"), user("Go on"), *steps, result("never called")])
    cuts = {pins[0]: "pin_share", first: "dropped_step", orphan: "repair", old: None, last: None}
    assert {entry: explain(entry, question=None)["cut"] for entry in cuts} == cuts


def test_a_token_for_one_space_is_not_told_that_another_has_the_message(serve, memory):
    [entry] = memory.session("s", "zhao", space="counsellor").add(user("The locker code is 4417."))
    server, owner = serve(token=(secret := "a-secret-of-some-length")), {"X-Threadkeep-Token": secret}
    token = server.post("/api/tokens", json={"user": "zhao", "space": "work"}, headers=owner).json()["token"]
    answer = server.post("/api/explain", json=ASKED | {"message": entry}, headers={"X-Threadkeep-Token": token})
    assert answer.json()["verdict"] == "unknown"
