"""Pausing, dismissing, records and spending: from Python, and by a scoped token on its own user."""

import asyncio

import pytest

from tests.support.agents import call
from tests.support.embedders import Model
from tests.support.extractors import Claims, claim
from tests.support.messages import assistant, exchanges, sent_text, user
from tests.support.talk import ask, tell
from threadkeep import AsyncMemory, InputError, Memory, Profile, Spending

WISH = "From now on, keep your answers short."
BOTH = "I live in Leeds. My son is allergic to peanuts."


def prompt(memory, request):
    return sent_text(ask(memory, request).messages)


def test_a_dismissed_wish_leaves_prompts_and_comes_back_with_undo(store):
    with Memory(store) as memory:
        [entry] = tell(memory, "monday", WISH)
        [wish] = memory.profile(user="zhao").wishes
        memory.dismiss(user="zhao", message=wish.id, text=wish.text)
    with Memory(store) as memory:
        assert WISH not in prompt(memory, "Explain binary search")
        profile = memory.profile(user="zhao")
        assert (profile.wishes, [(each.id, each.dismissed) for each in profile.statements]) == ([], [(entry, True)])
        assert memory.session("monday", "zhao").messages()[0] == user(WISH)
        memory.dismiss(user="zhao", message=entry, undo=True)
        assert WISH in prompt(memory, "Explain binary search")


def test_dismissing_one_sentence_spares_the_rest_of_its_message(memory):
    [entry] = tell(memory, "monday", BOTH)
    memory.dismiss(user="zhao", message=entry, text="I live in Leeds.")
    assert "Leeds" not in prompt(memory, "Where do I live?")
    assert "peanuts" in prompt(memory, "What is my son allergic to?")
    read = memory.tools(user="zhao").call(call("read_memory", id=entry))["content"]
    assert ("Leeds" in read, "peanuts" in read) == (False, True)


def test_dismissing_a_learned_fact_spares_the_others_from_its_message():
    claims = [claim("I live in Leeds.", "Lives in Leeds"), claim("My son is allergic to peanuts.", "Son: peanuts")]
    with Memory(":memory:", extractor=Claims({"Leeds": claims})) as memory:
        tell(memory, "monday", BOTH)
        memory.flush()
        home, son = memory.facts(user="zhao")
        memory.dismiss(user="zhao", fact=home.id)
        memory.flush()
        assert memory.facts(user="zhao") == [son]
        assert "Leeds" not in prompt(memory, "Where do I live?")
        memory.dismiss(user="zhao", fact=home.id, undo=True)
        assert memory.facts(user="zhao") == [home, son]


def test_what_cannot_be_dismissed_is_refused_with_the_next_step(memory):
    [entry], fact = tell(memory, "monday", BOTH), memory.remember("对花生过敏", user="zhao")
    for options, step in [
        ({}, "Name one thing"),
        ({"message": entry, "fact": fact.id}, "Name one thing"),
        ({"message": entry, "text": "I live in York."}, "exact words"),
        ({"message": entry, "user": "li"}, "no message"),
        ({"message": entry, "space": "work"}, "no message"),
        ({"message": 10**30}, "message"),
        ({"fact": fact.id}, "forget"),
    ]:
        with pytest.raises(InputError, match=step):
            memory.dismiss(**{"user": "zhao"} | options)
    assert memory.users() == ["zhao"]


def test_a_pause_lasts_through_a_restart_and_an_erasure_and_is_one_users(store):
    with Memory(store) as memory:
        tell(memory, "monday", BOTH)
        memory.pause(user="zhao")
        memory.forget(user="zhao")
    with Memory(store) as memory:
        assert [memory.profile(user=name).paused for name in ("zhao", "li")] == [True, False]
        memory.resume(user="zhao")
        assert not memory.profile(user="zhao").paused
        assert memory.users() == []


def test_what_is_said_in_a_pause_is_never_learned_embedded_or_read_by_a_tool():
    extractor, embedder = Claims({}), Model()
    with Memory(":memory:", extractor=extractor, embedder=embedder) as memory:
        [before] = tell(memory, "monday", BOTH)
        memory.pause(user="zhao")
        [entry] = tell(memory, "monday", "I have gout.")
        tools = memory.tools(user="zhao", session="tuesday")
        for made in (call("search_memory", query="Leeds"), call("remember", text="Has gout")):
            assert "paused" in tools.call(made)["content"]
        assert "Leeds" not in tools.call(call("read_memory", id=before))["content"]
        memory.resume(user="zhao")
        tell(memory, "monday", "I am back, and I like tea.")
        memory.flush()
        memory.reindex()
        read = [tools.call(call("read_memory", id=each))["content"] for each in (before, entry)]
        assert "gout" not in str([extractor.requests, embedder.seen, read, memory.profile(user="zhao")])
    assert "tea" in str(extractor.requests)


def test_a_summary_does_not_carry_a_pause_into_another_session():
    with Memory(":memory:", summarizer=lambda request: request[-1]["content"][:400]) as memory:
        tell(memory, "monday", "Help me outline a talk on lighthouses.", days_ago=1)
        memory.pause(user="zhao")
        tell(memory, "monday", "I have gout.", days_ago=1)
        memory.resume(user="zhao")
        tell(memory, "monday", *(f"Put lens {n} in the talk on lighthouses." for n in range(9)), days_ago=1)
        memory.session("monday", "zhao").context(max_messages=4)
        memory.flush()
        assert "gout" in memory.session("monday", "zhao").context(max_messages=4).summary
        later = prompt(memory, "Where did we leave off?")
    assert "lighthouses" in later
    assert "gout" not in later


def test_a_temporary_session_lives_in_its_handle_alone(memory):
    chat = memory.session("monday", "zhao", temporary=True)
    chat.add(user("我得了痛风"))
    assert chat.messages() == [user("我得了痛风")]
    assert memory.session("monday", "zhao", temporary=True).messages() == []
    with pytest.raises(InputError, match="not kept"):
        memory.session("guest", temporary=True).assign("zhao")


def test_the_controls_can_be_awaited():
    async def main():
        async with AsyncMemory(":memory:") as memory:
            [entry, _] = await memory.session("monday", "zhao").add([user(WISH), assistant("OK.")])
            await memory.dismiss(user="zhao", message=entry)
            await memory.pause(user="zhao")
            paused = await memory.profile(user="zhao")
            await memory.resume(user="zhao")
            return paused, await memory.profile(user="zhao"), await memory.spending()

    paused, resumed, spent = asyncio.run(main())
    assert isinstance(paused, Profile)
    assert (paused.paused, resumed.paused, resumed.wishes, spent) == (True, False, [], Spending())


def answered(chat, question, usage=None):
    chat.add(user(question))
    context = chat.context(budget=400)
    return chat.add(assistant("OK."), context=context, usage=usage)[0], context


@pytest.mark.parametrize(
    "usage",
    [
        {"prompt_tokens": 90, "completion_tokens": 7, "prompt_tokens_details": {"cached_tokens": 60}},
        {"input_tokens": 90, "output_tokens": 7, "input_tokens_details": {"cached_tokens": 60}},
        {"input_tokens": 10, "output_tokens": 7, "cache_read_input_tokens": 60, "cache_creation_input_tokens": 20},
    ],
    ids=["chat", "responses", "anthropic"],
)
def test_spending_adds_up_the_records_of_a_user_or_a_store(store, usage):
    with Memory(store) as memory:
        chat = memory.session("monday", "zhao")
        chat.add(exchanges(100))
        _, context = answered(chat, "What now?", usage)
        answered(memory.session("guest"), "Hello")
    with Memory(store) as memory:
        spent = memory.spending(user="zhao")
        assert (spent.turns, spent.prompt_tokens, memory.spending().turns) == (1, context.tokens, 2)
        assert (spent.input_tokens, spent.output_tokens, spent.cached_tokens) == (90, 7, 60)
        assert spent.saved_tokens == context.history_tokens - context.parts["window"] - spent.memory_tokens > 1000


def test_usage_without_its_context_is_refused_and_not_lost(chat):
    with pytest.raises(InputError, match="context"):
        chat.add(assistant("OK."), usage={"prompt_tokens": 90})
    assert chat.messages() == []


def test_a_past_turn_shows_what_it_saw_until_that_is_erased(memory, chat, scoped):
    [source], fact = tell(memory, "march", "My cat is called Mochi."), memory.remember("对花生过敏", user="zhao")
    reply, _ = answered(chat, "What is my cat called?")
    tell(memory, "april", "My other cat is called Tofu.")
    client, query = scoped(), {"session": "monday", "message": reply}
    turn = client.get("/api/turn", params=query).json()
    assert (turn["recalled"][0]["text"], turn["facts"][0]["text"]) == ("My cat is called Mochi.", "对花生过敏")
    assert "Tofu" not in str(turn)
    memory.forget(user="zhao", message=source)
    memory.forget(user="zhao", fact=fact.id)
    after = client.get("/api/turn", params=query).json()
    assert (after["record"], after["facts"], after["gone"]) == (turn["record"], [], 2)
    assert "Mochi" not in str(after)
    for other in (reply - 1, 10**30):
        assert client.get("/api/turn", params=query | {"message": other}).status_code == 404


def test_a_record_that_names_another_users_entry_shows_nothing_of_it(memory, scoped):
    [theirs], fact = memory.session("s", "li").add(user("I have gout.")), memory.remember("Has gout", user="li")
    tell(memory, "march", "My cat is called Mochi.")
    memory.remember("对花生过敏", user="zhao")
    client = scoped()
    context = client.post("/api/context", json={"session": "s", "question": "What is my cat called?"}).json()
    context["recalled"][0]["id"], context["facts"][0]["id"] = theirs, fact.id
    added = client.post("/api/messages", json={"session": "s", "messages": [assistant("OK.")], "context": context})
    turn = client.get("/api/turn", params={"session": "s", "message": added.json()["ids"][0]})
    assert turn.json()["gone"] == 2
    assert "gout" not in turn.text
    body = {"session": "s", "messages": [assistant("OK.")], "context": {"tokens": "many"}}
    assert client.post("/api/messages", json=body).status_code == 409


def test_a_scoped_token_has_the_controls_of_its_own_user_alone(memory, chat, scoped):
    [entry], client = tell(memory, "march", WISH), scoped()
    answered(chat, "Hello")
    answered(memory.session("s", "li"), "Hello")

    def post(route, client=client, **body):
        return client.post(f"/api/{route}", json={"user": "zhao"} | body).status_code

    assert [post("dismiss", message=entry), post("pause")] == [200, 200]
    profile = client.get("/api/profile", params={"user": "zhao"}).json()
    assert (profile["paused"], profile["wishes"]) == (True, [])
    assert [post("dismiss", message=entry, undo=True), post("resume"), post("dismiss", message=999)] == [200, 200, 409]
    assert client.get("/api/spending").json()["turns"] == 1
    assert client.get("/api/spending", params={"user": "li"}).status_code == 403
    for other, whose in [(client, "li"), (scoped(read_only=True), "zhao")]:
        assert {post("pause", other, user=whose), post("dismiss", other, user=whose, message=entry)} == {403}
    in_space = scoped(space="work")
    assert [post("pause", in_space), post("dismiss", in_space, message=entry)] == [403, 409]
    assert [each.text for each in memory.profile(user="zhao").wishes] == [WISH]
    assert not memory.profile(user="zhao").paused


@pytest.mark.parametrize(
    ("route", "headers"),
    [
        ("/v1/chat/completions", {"X-Threadkeep-Temprary": "true"}),
        ("/v1/chat/completions", {"X-Threadkeep-Temporary": "ture"}),
        ("/api/messages", {"X-Threadkeep-Temporary": "true"}),
    ],
)
def test_a_misspelt_or_misplaced_switch_is_refused(memory, scoped, scripted, route, headers):
    body = {"session": "monday", "messages": [user("我得了痛风")]}
    response = scoped(scripted.url).post(route, json=body, headers=headers)
    assert response.status_code == 400
    assert "Temporary" in response.json()["error"]["message"]
    assert (memory.users(), scripted.requests) == ([], [])
