"""Which facts a prompt has, and where."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from tests.support.extractors import Claims, claim, say, texts
from tests.support.messages import assistant, user
from threadkeep import Memory

SAID = datetime(2025, 3, 1, 20, tzinfo=UTC)
NOW = (SAID + timedelta(days=2)).astimezone(ZoneInfo("Asia/Shanghai"))
SCRIPT = {
    "Peanuts": claim("Peanuts make me ill", "Peanuts make ill", kind="danger", situations=["restaurant", "snack"]),
    "虾": claim("虾我一吃就过敏", "虾一吃就过敏", kind="danger", situations=["点菜", "餐厅"]),
    "nurse": claim("I work as a nurse", "Works as a nurse", kind="self"),
    "in Porto": claim("I live in Porto", "Lives in Porto", kind="self"),
    "in Oslo": claim("I live in Oslo", "Lives in Oslo", kind="self", replaces="Lives in Porto"),
    "ankle": claim("I sprained my ankle", "Sprained ankle", kind="plan", situations=["hike"], days=5),
    "cello": claim("I play the cello", "Plays the cello", kind="habit", situations=["concert"]),
    "bankrupt": claim("I went bankrupt", "Went bankrupt", kind="self", private=True, situations=["mortgage", "loan"]),
}
TOLD = (
    "Peanuts make me ill.",
    "虾我一吃就过敏。",
    "I work as a nurse.",
    "I sprained my ankle this week.",
    "I play the cello.",
    "I went bankrupt.",
)
PICTURE = """\
<facts about the user>
Use these notes only where they help the reply. Do not recite them. The rules above come first.
Health:
- Peanuts make ill
- 虾一吃就过敏
About:
- Works as a nurse
Likes and habits:
- Plays the cello
Plans and events:
- Sprained ankle
</facts>"""


@pytest.fixture
def memory():
    with Memory(":memory:", extractor=Claims(SCRIPT), timezone=ZoneInfo("Asia/Shanghai")) as opened:
        say(opened, *TOLD, at=SAID)
        yield opened


def ask(memory, question, session="later", user="ann", **options):
    context = memory.session(session, user=user).context(question, **{"budget": 4000, "now": NOW, **options})
    assert sum(context.parts.values()) == context.tokens <= context.budget
    return context


def sent(context):
    return [fact.text for fact in context.facts]


@pytest.mark.parametrize("question", ["What is 2+2?", "thanks", "Recommend a restaurant", "你对我了解多少？"])
def test_every_request_gets_the_same_picture_without_private_facts(memory, question):
    context = ask(memory, question)
    assert context.messages[0]["content"] == PICTURE
    assert [fact.quote for fact in context.facts] == list(TOLD[:-1])
    assert "bankrupt" not in str(context.messages)


def test_a_private_fact_rides_with_a_request_that_it_bears_on(memory):
    system, request = (message["content"] for message in ask(memory, "Can I get a mortgage or a loan?").messages)
    assert system == PICTURE
    assert "- [2025-03-02] Went bankrupt\n" in request


def test_a_user_with_no_messages_is_sent_a_private_fact_too():
    with Memory(":memory:") as memory:
        fact = memory.remember("My router's password is Tr0ub4dor&3", user="ann")
        assert sent(ask(memory, "What is my router's password?")) == [fact.text]
        assert "Tr0ub4dor" not in str(ask(memory, "Plan my week").messages)


def test_a_wish_stands_until_the_extractor_has_passed_it_over():
    noted, passed_over = "From now on, never use emoji.", "From now on, always answer in French."
    with Memory(":memory:", extractor=Claims({noted: claim(noted, kind="wish"), "nurse": SCRIPT["nurse"]})) as memory:
        say(memory, noted)
        memory.session("tuesday", user="ann").add([user(passed_over), assistant("OK."), user("I work as a nurse.")])
        for times in (1, 0):
            system = ask(memory, "What is 2+2?").messages[0]["content"]
            assert (system.count(noted), system.count(passed_over)) == (1, times)
            assert memory.flush()


def test_the_user_is_shown_the_picture_with_what_is_private(memory):
    assert "About:\n- Works as a nurse\n- Went bankrupt (private)\n" in memory.profile(user="ann").picture


@pytest.mark.parametrize(
    ("question", "fact"), [("Recommend a restaurant", "Peanuts make ill"), ("帮我点菜", "虾一吃就过敏")]
)
def test_with_no_room_for_a_picture_a_situation_finds_the_dated_fact(memory, question, fact):
    [request] = (message["content"] for message in ask(memory, question, profile=0).messages)
    assert f"- [2025-03-02] {fact}\n" in request
    assert not any(situation in request for situation in ("snack", "餐厅"))
    assert (
        ask(memory, "thanks", profile=0).facts == ask(memory, "What is the capital of France?", profile=0).facts == []
    )


def test_dangers_come_first_in_a_small_picture(memory):
    assert sent(ask(memory, "thanks", profile=60)) == ["Peanuts make ill", "虾一吃就过敏"]


def test_plans_that_are_long_past_leave_a_full_picture_first():
    script = {"": claim("I work as a nurse", "Works as a nurse", kind="self")}
    script |= {f"room {n}.": claim(f"I will paint room {n}", kind="plan") for n in range(12)}
    with Memory(":memory:", extractor=Claims(script)) as memory:
        say(
            memory, "I work as a nurse.", *(f"I will paint room {n}." for n in range(11)), at=SAID - timedelta(days=200)
        )
        say(memory, "I will paint room 11.", at=SAID)
        facts = sent(ask(memory, "thanks", profile=80))
        assert "I will paint room 0" not in facts
        assert {"Works as a nurse", "I will paint room 11"} <= set(facts)


def test_the_picture_holds_still_until_the_window_moves(memory):
    say(memory, "Good morning.", session="later", at=NOW)
    say(memory, "I live in Porto.", session="elsewhere", at=NOW)
    system, *_, request = (message["content"] for message in ask(memory, "thanks").messages)
    assert system == PICTURE
    assert "] Lives in Porto\n" in request
    say(memory, *(f"Note {n}: " + "and so on, " * 60 for n in range(20)), session="later", at=NOW)
    system, *_, request = (message["content"] for message in ask(memory, "thanks").messages)
    assert "- Lives in Porto\n" in system
    assert request == "thanks"


def test_erasure_changes_the_picture_at_once(memory):
    say(memory, "Good morning.", session="later", at=NOW)
    _, _, nurse, _, cello = ask(memory, "thanks").facts
    memory.forget(user="ann", fact=nurse.id)
    memory.forget(user="ann", message=cello.sources[0])
    assert not any(word in str(ask(memory, "Am I a nurse with a cello?").messages[:-1]) for word in ("nurse", "cello"))


def test_it_takes_no_room_while_nothing_is_learned():
    prompts = []
    for extractor in (None, Claims({})):
        with Memory(":memory:", extractor=extractor) as memory:
            say(memory, *(f"Note {n}: " + "and so on, " * 20 for n in range(20)), at=SAID)
            prompts.append(ask(memory, "thanks", session="monday", budget=800).messages)
    assert prompts[0] == prompts[1]


def test_a_fact_lapses_by_the_time_of_the_request(memory):
    assert "Sprained ankle" in sent(ask(memory, "Plan a hike for me"))
    assert "Sprained ankle" not in sent(ask(memory, "Plan a hike for me", now=SAID + timedelta(days=9)))


def test_nothing_is_sent_twice(memory):
    assert str(ask(memory, "Pick a concert for me").messages).count("the cello") == 1
    assert sent(ask(memory, "Recommend a restaurant", session="monday")) == []


@pytest.mark.parametrize(
    "question", ["What did I tell you about Porto?", "Where do I live?", "What do you know about me?"]
)
def test_no_quotation_brings_back_a_replaced_fact(memory, question):
    memory.session("sunday", user="ann").add([user("I live in Porto."), assistant("You live in Porto!")], at=SAID)
    say(memory, "I live in Oslo.", session="tuesday", at=SAID + timedelta(days=1))
    for options in ({}, {"recall": 1500}):
        context = ask(memory, question, **options)
        assert "Lives in Oslo" in sent(context)
        assert "in Porto" not in str(context.messages)


def test_in_a_group_facts_have_their_speaker_and_a_private_one_goes_only_to_its_own(memory):
    for name, text in (("Bob", "I went bankrupt."), ("Eve", "Peanuts make me ill.")):
        say(memory, {"role": "user", "name": name, "content": text}, user="team", at=SAID)
    for asker in ("Bob", "Eve"):
        question = {"role": "user", "name": asker, "content": "Can I get a mortgage or a loan?"}
        memory.session(asker, user="team").add(question, at=NOW)
        system, request = (message["content"] for message in ask(memory, None, session=asker, user="team").messages)
        assert "- Eve: Peanuts make ill\n" in system
        assert ("bankrupt" in request) == ("Bob: Went bankrupt" in request) == (asker == "Bob")


def test_options_that_limit_recall_limit_learned_facts(memory):
    memory.remember("Likes tea", user="ann")
    assert len(sent(ask(memory, "Can I get a mortgage or a loan?", recall=0))) == len(TOLD)
    assert sent(ask(memory, "Recommend a restaurant", session_only=True)) == ["Likes tea"]
    assert sent(ask(memory, "Recommend a restaurant", user="bob")) == []


def test_facts_keep_to_the_profile_and_the_budget(memory):
    for profile in range(0, 120, 7):
        assert ask(memory, "thanks", profile=profile).parts["facts"] <= profile
    for budget in range(30, 600, 9):
        ask(memory, "Recommend a restaurant or a loan", budget=budget)


def test_a_forgotten_fact_is_not_sent(memory):
    [fact] = memory.facts(user="ann", query="snack")
    assert fact in ask(memory, "Suggest a snack").facts
    memory.forget(user="ann", fact=fact.id)
    assert fact not in ask(memory, "Suggest a snack").facts


def test_a_query_finds_situations_and_history_and_no_chance_match(memory):
    say(memory, "I live in Porto.", "I live in Oslo.")
    assert texts(memory, query="my job") == ["Works as a nurse"]
    assert texts(memory, query="帮我点菜") == ["虾一吃就过敏"]
    assert texts(memory, query="吃亏是福这句话的出处") == texts(memory, query="Porto") == []
    assert texts(memory, query="Porto", superseded=True) == ["Lives in Porto"]
    assert (texts(memory, query="hike"), texts(memory, query="hike", superseded=True)) == ([], ["Sprained ankle"])


def test_of_many_remembered_facts_a_few_stand_and_a_request_finds_any():
    with Memory(":memory:", timezone=UTC) as memory:
        fact = memory.remember("The bicycle lock opens with 4471", user="ann")
        for n in range(600):
            memory.remember(f"Shelf {n} holds box {n * 7}", user="ann")
        assert ask(memory, "thanks").parts["facts"] <= 120
        memory.remember("Likes tea", user="ann")
        request = ask(memory, "How do I open my bicycle lock?", session="another").messages[-1]["content"]
    assert f"- [{fact.at.astimezone(NOW.tzinfo).date()}] {fact.text}" in request


def test_remembered_facts_that_do_not_fit_are_found_in_chinese():
    with Memory(":memory:") as memory:
        for n in range(100):
            memory.remember(f"第{n}号柜子里放着第{n}本书", user="ann")
        assert "第17号柜子里放着第17本书" in sent(ask(memory, "第17号柜子里有什么？", budget=1000))
