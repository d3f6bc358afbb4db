"""Erasure and correction reach what repeats the erased text: replies, tool results and earlier wordings."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.extractors import Claims, claim
from tests.support.messages import assistant, user
from threadkeep import Memory
from threadkeep._internal import internal


def use_tool(memory, chat, name, tools=None, **arguments):
    call = {"id": f"call_{name}", "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
    chat.add({"role": "assistant", "tool_calls": [call]}, searchable=False)
    chat.add((tools or memory.tools(user=chat.user, session=chat.id)).call(call))


def recalled(memory, question):
    return str(memory.session("later", "zhao").context(question, budget=2000).messages)


@pytest.mark.parametrize("reader", ["zhao", "ann"])
@pytest.mark.parametrize("scope", [{"session": "monday"}, {}])
def test_a_stored_search_result_goes_with_what_it_quotes(store, reader, scope):
    with Memory(store) as memory:
        memory.session("monday", "zhao").add(user("My locker is number 778899."))
        chat = memory.session("tuesday", reader)
        chat.add(user("Do you have my locker?"))
        use_tool(memory, chat, "search_memory", memory.tools(user=reader, shared=["zhao"]), query="locker number")
        assert "778899" in str(chat.messages())
        memory.forget(user="zhao", **scope)
        assert "778899" not in str(chat.entries(superseded=True))


def test_the_reply_to_an_erased_message_is_not_recalled(memory, chat):
    said, _ = chat.add([user("I have bipolar disorder."), assistant("Bipolar disorder is treatable.")])
    chat.add([user("Is it raining?"), assistant("It is sunny.")])
    memory.forget(user="zhao", message=said)
    assert (memory.search("bipolar disorder", user="zhao"), len(memory.search("sunny", user="zhao"))) == ([], 1)


def test_a_correction_reaches_the_reply_and_the_learned_fact():
    with Memory(
        ":memory:", extractor=Claims({"sesame": claim("I'm allergic to sesame", "Allergic to sesame")})
    ) as memory:
        said, _ = memory.session("monday", "zhao").add([user("I'm allergic to sesame."), assistant("No sesame, then.")])
        memory.flush()
        internal(memory).remember("Allergic to soy only", user="zhao", key=None, corrects=said)
        assert "sesame" not in recalled(memory, "What am I allergic to? Is it a seed?")


def test_a_forgotten_fact_does_not_come_back_as_the_message_that_it_was_taken_from(memory, chat):
    chat.add(user("We're expecting a baby in June."))
    use_tool(memory, chat, "remember", text="The user is pregnant")
    chat.add(assistant("Noted."))
    memory.forget(user="zhao", fact=memory.facts(user="zhao")[0].id)
    assert "June" not in recalled(memory, "When is the baby due?")


def test_forgetting_a_keyed_fact_erases_its_earlier_wordings(memory):
    memory.remember("Lives in Leeds", user="zhao", key="home")
    memory.forget(user="zhao", fact=memory.remember("Lives in York", user="zhao", key="home").id)
    assert memory.facts(user="zhao", superseded=True) == []


def test_retention_leaves_a_session_in_its_space():
    with Memory(":memory:", retention=30) as memory:
        memory.session("night", "zhao", space="diary").add(
            user("Dear diary"), at=datetime.now(UTC) - timedelta(days=31)
        )
        memory.flush()
        memory.session("night", "zhao").add(user("I'm secretly interviewing elsewhere."))
        assert memory.search("interviewing", user="zhao", space="work") == []


def test_erasing_a_speaker_rewrites_each_block_of_the_index_once(memory, monkeypatch):
    for number in range(30):
        memory.session(f"s{number}", "club").add([user(f"note {n}", name=("ann", "bo")[n % 2]) for n in range(10)])
    pruned, prune = [], memory._core.words.stored.prune
    monkeypatch.setattr(memory._core.words.stored, "prune", lambda *given: pruned.append(prune(*given)))
    assert (memory.forget(user="club", speaker="ann"), len(pruned)) == (150, 1)
