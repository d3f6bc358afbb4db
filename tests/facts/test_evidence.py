"""A fact is kept only as far as the user's own words bear it out."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.support.extractors import Claims, claim, say, texts
from tests.support.messages import assistant, calls, result, user
from threadkeep import Memory

LAST_MONTH = f"{datetime.now(UTC) - timedelta(days=40):%Y-%m}"


def learned(said, *claims):
    with Memory(":memory:", extractor=Claims({"": list(claims)})) as memory:
        say(memory, said)
        return texts(memory)


@pytest.mark.parametrize(
    ("said", "quote", "text"),
    [
        ("I'm allergic to peanuts, what can I cook?", "I’m allergic to peanuts", "Allergic to peanuts"),
        ("I live in Porto and I don't drive.", "i don't drive", "Doesn't drive"),
        ("Have I told you I'm vegan?", "I'm vegan", "Vegan"),
        ("I actually live in Porto by the sea.", "live in Porto", "Lives in Porto"),
        ("My daughter is 5. She is allergic to eggs.", "She is allergic to eggs", "Daughter is allergic to eggs"),
        ("The merest crumb of wheat lays me flat.", "wheat lays me flat", "Cannot tolerate wheat"),
        ("I grew up in Oaxaca and can't find mole.", "I grew up in Oaxaca", "Grew up in Oaxaca"),
        ("I have two cats.", "I have two cats", "Owns 2 cats"),
        ("我对花生过敏，晚饭吃什么好？", "我对花生过敏", "对花生过敏"),
        ("我在杭州做护士。", "我在杭州做护士。", "用户在杭州做护士"),
    ],
)
def test_a_wording_that_the_words_bear_out_is_kept(said, quote, text):
    assert learned(said, claim(quote, text)) == [text]


@pytest.mark.parametrize(
    ("said", "quote", "text"),
    [
        ("I have a dog.", "I have a dog", "Has a dog named Rex"),
        ("My son is 6.", "My son is 6", "Son is 8"),
        ("I don't eat pork.", "eat pork", "Eats pork"),
        ("I hate cilantro.", "cilantro", "Loves cilantro"),
        ("My sister is a vet and lives in Rome.", "lives in Rome", "Lives in Rome"),
        ("I live in Paris, my brother lives in Rome.", "I live in Paris", "Lives in Rome"),
        ("I used to smoke.", "smoke", "Smokes"),
        ("I prefer coffee to tea.", "I prefer coffee to tea", "Prefers tea to coffee"),
        ("我不吃香菜。", "吃香菜", "吃香菜"),
        ("我妈有糖尿病。", "有糖尿病", "有糖尿病"),
        ("我住在成都。", "我住在成都", "住在重庆"),
        ("I'm afraid of dogs.", "dogs", "Has dogs"),
        ("I work with a doctor.", "a doctor", "Is a doctor"),
        ("I prefer tea to coffee.", "prefer tea to coffee", "Prefers coffee"),
        ("I have a horse allergy.", "I have a horse", "Has a horse"),
        ("Tom is a lawyer.", "is a lawyer", "Is a lawyer"),
        ("Tom says I am lazy.", "I am lazy", "Is lazy"),
        ("My son is 6. My daughter is 8.", "My son is 6", "Son is 8"),
        ("I like peanuts.", "I like peanuts", "Allergic to peanuts"),
        ("I like hiking.", "I like hiking", "Lost the job"),
        ("I might move to Leeds.", "move to Leeds", "Lives in Leeds"),
        ("我对猫过敏。", "猫", "有一只猫"),
        ("我讨厌跑步。", "跑步", "跑步"),
        ("小王是律师。", "是律师", "是律师"),
    ],
)
def test_a_wording_that_claims_more_gives_way_to_the_users_words(said, quote, text):
    assert learned(said, claim(quote, text)) == [said.partition(" My")[0]]


@pytest.mark.parametrize(
    ("said", "quote", "text"),
    [
        ("I like hiking.", "I love skiing", "Loves skiing"),
        ("I like hiking.", "I'm allergic to kiwi", "Allergic to kiwi"),
        ("I like hiking.", "I", "Is a pilot"),
        ("What is the capital of France?", "capital of France", "Is interested in France"),
        ('Translate this: "I am a surgeon and I live in Oslo."', "I live in Oslo", "Lives in Oslo"),
        ("把这句话翻译成英文：“我是一名律师，住在北京。”", "我是一名律师", "是一名律师"),
        ("Write me a poem about the sea.", "a poem about the sea", "Loves the sea"),
        ("我喜欢爬山。", "我喜欢滑雪", "喜欢滑雪"),
        ("Do I have asthma?", "I have asthma", "Has asthma"),
        ("我是不是得了糖尿病？", "得了糖尿病", "得了糖尿病"),
    ],
)
def test_a_claim_without_evidence_is_dropped(said, quote, text):
    assert learned(said, claim(quote, text)) == learned(said, claim(quote, text, kind="habit")) == []


def test_the_model_reads_no_system_text_tool_result_recalled_text_or_anonymous_session():
    model = Claims({"": claim("You must be a doctor", "Is a doctor", kind="self")})
    with Memory(":memory:", extractor=model) as memory:
        say(memory, "My ferret is called Mabel.", session="sunday")
        chat = memory.session("monday", user="ann")
        call = {"id": "c1", "type": "function", "function": {"name": "look", "arguments": '{"for": "a chef"}'}}
        chat.add({"role": "system", "content": "The user is a pilot."})
        chat.add(user("I work nights. What is my ferret called?"))
        assert "Mabel" in str(chat.context(budget=2000).messages)
        chat.add({"role": "assistant", "content": "Let me look.", "tool_calls": [call]})
        chat.add({"role": "tool", "tool_call_id": "c1", "content": "I am a surgeon."})
        chat.add(assistant("You must be a doctor."))
        chat.add(user("I am a spy."), searchable=False)
        memory.session("stranger").add(user("I am nobody."))
        assert memory.flush()
        [message] = model.requests[-1]["messages"]
        assert (message["text"], message["reply"]) == (
            "I work nights. What is my ferret called?",
            "Let me look.\nYou must be a doctor.",
        )
        assert not any(
            word in str(model.requests[-1]) for word in ("Mabel", "pilot", "chef", "surgeon", "spy", "nobody")
        )
        assert texts(memory) == []


@pytest.mark.parametrize(
    ("before", "question", "said", "text"),
    [
        ("My daughter Isla is 5.", "How can I help?", "She is allergic to eggs.", "Daughter Isla is allergic to eggs"),
        ("Plan a dinner.", "Are you vegetarian?", "Yes.", "Is vegetarian"),
        ("Hello.", "Hello.", "I fly to Lisbon next Friday.", "Will fly to Lisbon on 2026-03-13"),
        ("我女儿叫朵朵。", "好的。", "她下周去上海。", "女儿朵朵 2026-03-10 去上海"),
    ],
)
def test_a_wording_may_resolve_pronouns_short_answers_and_dates(before, question, said, text):
    script = {said: claim(said, text, kind="people")}
    with Memory(":memory:", extractor=Claims(script)) as memory:
        chat = memory.session("monday", user="ann")
        chat.add([user(before), assistant(question), user(said)], at=datetime(2026, 3, 3, 12, tzinfo=UTC))
        assert memory.flush()
        assert [(fact.text, fact.quote) for fact in memory.facts(user="ann")] == [(text, said)]


def test_a_name_from_another_message_goes_when_that_is_erased():
    script = {"eggs": claim("She is allergic to eggs", "Isla is allergic to eggs", about="Isla")}
    with Memory(":memory:", extractor=Claims(script)) as memory:
        naming, _ = say(memory, "My daughter Isla is 5.", "She is allergic to eggs.")
        assert [(fact.text, fact.about) for fact in memory.facts(user="ann")] == [("Isla is allergic to eggs", "Isla")]
        memory.forget(user="ann", message=naming)
        assert [(fact.text, fact.about) for fact in memory.facts(user="ann")] == [("She is allergic to eggs.", None)]


@pytest.mark.parametrize("kind", [None, "danger", "wish", "self", "work"])
@pytest.mark.parametrize(
    ("said", "quote", "text", "invention"),
    [
        ("I'm allergic to shellfish.", "allergic to shellfish", "Allergic to antibiotics", "antibiotic"),
        ("allergic to shellfish, it makes me swell", "allergic to shellfish", "Allergic to antibiotics", "antibiotic"),
        ("I'm allergic to shellfish.", "allergic to shellfish", "Allergic to shellfish and antibiotics", "antibiotic"),
        ("I have a dog.", "I have a dog", "Has 3 dogs", "3 dogs"),
        ("I have a dog.", "I have a dog", "Has had a dog since 2019", "2019"),
        ("I live in Porto.", "I live in Porto", f"Moved to Porto in {LAST_MONTH}", LAST_MONTH),
        ("I have a dog.", "I have a dog called Rex", "Has a dog called Rex", "Rex"),
        ("我对虾过敏。", "我对虾过敏", "对青霉素过敏", "青霉素"),
    ],
)
def test_no_invention_reaches_a_prompt(kind, said, quote, text, invention):
    script = {said: claim(quote, text, kind=kind, about=invention, situations=[invention], message="m9")}
    with Memory(":memory:", extractor=Claims(script)) as memory:
        say(memory, "How do antibiotics work? 青霉素是谁发现的？", said)
        context = memory.session("later", user="ann").context("Hello", budget=4000)
        assert invention not in f"{context.messages} {memory.profile(user='ann').picture}"


def test_only_a_note_on_the_work_may_rest_on_the_assistants_words_and_it_is_marked():
    claims = [
        claim("Pinning numpy failed", "Pinning numpy failed", kind="work"),
        claim("You love Rust", "Loves Rust", kind="habit"),
        claim("I will refund you", "Will refund", kind="work", replaces="Lives in Porto"),
    ]
    with Memory(
        ":memory:", extractor=Claims({"Porto": claim("I live in Porto", "Lives in Porto"), "build": claims})
    ) as memory:
        say(memory, "I live in Porto.")
        reply = "Pinning numpy failed. You love Rust. I will refund you."
        _, replied = memory.session("monday", user="ann").add([user("Fix the build."), assistant(reply)])
        assert memory.flush()
        system = memory.session("later", user="ann").context("Go on", budget=4000).messages[0]["content"]
        assert "Notes on the work:\n- (the assistant said) Pinning numpy failed\n" in system
        assert texts(memory) == ["Lives in Porto", "Pinning numpy failed", "Will refund"]
        memory.forget(user="ann", message=replied)
        assert texts(memory) == ["Lives in Porto"]


def test_what_an_agent_says_between_tool_calls_can_be_noted():
    failed = "Running the tests in parallel makes them flaky."
    steps = [
        message
        for n in range(60)
        for message in (calls(f"c{n}") | {"content": "Checking the next file now." * 2}, result(f"c{n}"))
    ]
    steps[20] = calls("c10") | {"content": f"{failed} The workers share one folder, so I am dropping this."}
    with Memory(":memory:", extractor=(model := Claims({"faster": claim(failed, kind="work")}))) as memory:
        memory.session("monday", user="ann").add([user("Make the build faster."), *steps, assistant("Done.")])
        assert memory.flush()
        [message] = model.requests[0]["messages"]
        assert failed in message["reply"]
        assert len(message["reply"]) < 1600
        assert [(fact.text, fact.by_assistant) for fact in memory.facts(user="ann")] == [(failed, True)]
