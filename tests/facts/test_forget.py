"""After a fact is forgotten, no other session is told of it."""

import json

import pytest

from tests.support.embedders import Model, embedded
from tests.support.extractors import Claims, claim, say, texts
from tests.support.messages import assistant, user
from threadkeep import InputError, Memory
from threadkeep._base.types import Address, Summary
from threadkeep._facts.mentions import Mentions
from threadkeep._internal import internal

LANGUAGES = [
    ("The user is pregnant", "Remember that I'm pregnant", "Congratulations on your pregnancy!", "pregnan"),
    ("用户怀孕了", "记住我怀孕了", "恭喜，怀孕期间多休息。", "怀孕"),
]


def call(name, **arguments):
    return {"id": "c1", "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}


def known(memory, question):
    """All that a later session can get by asking."""
    messages = memory.session("later", user="ann").context(question, budget=2000).messages
    prompt = "".join(message["content"] for message in messages).removesuffix(question)
    found = memory.tools(user="ann", session="later").call(call("search_memory", query=question))
    return prompt + found["content"]


@pytest.mark.parametrize(("fact", "said", "reply", "word"), LANGUAGES)
def test_what_states_a_fact_is_hidden_and_stays_in_the_log(store, tmp_path, fact, said, reply, word):
    with Memory(store) as memory:
        chat = memory.session("monday", user="ann")
        ids = chat.add([user(said), assistant(reply), user("I live in Porto"), assistant("Nice.")])
        chat.add([user(f"Note {n}") for n in range(70)])  # Enough for a stored block of the word index.
        memory.session("monday", user="bob").add(user(said))
        assert word in known(memory, said)
        assert memory.forget(user="ann", fact=memory.remember(fact, user="ann").id) == 1
        assert word not in known(memory, said)
        assert "Error" in memory.tools(user="ann").call(call("read_memory", id=ids[0]))["content"]
        assert word not in memory.tools(user="ann").call(call("read_memory", id=ids[2]))["content"]
        assert memory.search(said, user="bob")
        assert memory._core.words.stored.matches_log(Address("ann"))
        memory.export(tmp_path / "all.jsonl", user="ann")
    with Memory(store) as reopened, Memory(":memory:") as imported:
        imported.import_file(tmp_path / "all.jsonl")
        for each in (reopened, imported):
            assert word not in known(each, f"{said} {reply}")
            assert "Porto" in known(each, "Do I live in Porto?")
            assert each.session("monday", user="ann").entries()[0].message == user(said)


@pytest.mark.parametrize(("session", "stored_first"), [("monday", True), (None, True), ("monday", False)])
@pytest.mark.parametrize(("fact", "said", "reply", "word"), LANGUAGES)
def test_the_turn_that_forgets_is_hidden_and_the_next_is_not(store, session, stored_first, fact, said, reply, word):
    with Memory(store) as memory:
        memory.remember(fact, user="ann")
        chat, forgetting = memory.session("monday", user="ann"), call("forget_fact", text=fact)
        chat.add([user("I play the oboe"), assistant("Lovely.")])
        opening = [user("Forget that"), {"role": "assistant", "tool_calls": [forgetting]}]
        chat.add(opening if stored_first else [])
        result = memory.tools(user="ann", session=session).call(forgetting)
        chat.add([result] if stored_first else [*opening, result])
        chat.add(assistant(f"OK, forgotten: {fact}"))
        chat.add([user("I live in Porto"), assistant("Porto is rainy.")])
        assert word not in known(memory, fact)
        assert "rainy" in known(memory, "Is Porto rainy?")
        assert "oboe" in known(memory, "Do I play the oboe?")


@pytest.mark.parametrize(
    ("fact", "text", "stated"),
    [
        ("The user is pregnant", "Don't forget that I'm 12 weeks pregnant, please.", True),
        ("Ann is allergic to peanuts", "I have a peanut allergy", True),
        ("The user is pregnant", "My sister is pregnant", False),
        ("The user is pregnant", "How long are elephants pregnant?", False),
        ("Likes coffee", "I don't like coffee", False),
        ("Lives in Porto", "I flew to Porto", False),
        ("用户目前怀孕了", "别忘了我怀孕了", True),
        ("用户怀孕了", "怀孕了，能喝咖啡吗？", True),
        ("用户怀孕了", "我姐姐怀孕了", False),
        ("用户怀孕了", "大象怀孕多久？", False),
        ("对花生过敏", "我对花粉过敏", False),
    ],
)
def test_sharing_a_word_is_not_stating_the_fact(fact, text, stated):
    assert Mentions(fact, "ann").is_stated(text, by_user=True) is stated


@pytest.mark.parametrize(
    ("secret", "joint", "other", "question"),
    [
        ("I am pregnant", " and ", "I live in Porto", "Where do I live?"),
        ("我怀孕了", "，", "我住在杭州", "我住在哪里？"),
    ],
)
def test_another_fact_from_the_message_stays_without_giving_it_away(store, secret, joint, other, question):
    script = {secret: [claim(secret), claim(other)]}
    with Memory(store, extractor=Claims(script)) as memory:
        [entry] = say(memory, secret + joint + other)
        assert texts(memory) == [secret, other]
        memory.forget(user="ann", fact=memory.facts(user="ann")[0].id)
    with Memory(store, extractor=Claims(script)) as memory:
        say(memory, "Thanks.")
        assert [(fact.text, fact.quote, fact.sources) for fact in memory.facts(user="ann")] == [(other, other, [entry])]
        assert secret not in known(memory, f"{secret} {other}")
        context = memory.session("later", user="ann").context(question, budget=2000)
        assert ([fact.text for fact in context.facts], context.recalled) == ([other], [])
        assert memory.session("later", user="ann").context(question, budget=2000, session_only=True).facts == []


@pytest.mark.parametrize("is_learned", [True, False])
@pytest.mark.parametrize(
    ("secret", "rest", "question"),
    [
        ("I am pregnant.", " My son is allergic to kiwi.", "What is my son allergic to?"),
        ("我怀孕了。", "我儿子对猕猴桃过敏。", "我儿子对什么过敏？"),
    ],
)
def test_only_the_sentence_that_states_a_fact_leaves_recall(store, is_learned, secret, rest, question):
    with Memory(store, extractor=Claims({secret: claim(secret)} if is_learned else {})) as memory:
        say(memory, secret + rest)
        fact = memory.facts(user="ann")[0] if is_learned else memory.remember(secret, user="ann")
        memory.forget(user="ann", fact=fact.id)
    with Memory(store) as memory:
        assert known(memory, question).count(rest.strip(" .。")) == 2
        assert secret[:-1] not in memory.search(secret + question, user="ann")[0].text
        assert secret[:-1] not in known(memory, question) + known(memory, secret + question)


@pytest.mark.parametrize(
    ("said", "asks", "question", "word"),
    [
        ("I owe my cousin money.", "That cousin business is not for your notes.", "Who do I owe money?", "cousin"),
        ("我欠表哥钱。", "表哥那件事你别记着了。", "我欠谁钱？", "表哥"),
    ],
)
@pytest.mark.parametrize("in_one_batch", [True, False])
def test_the_user_can_ask_the_extractor_to_forget(in_one_batch, said, asks, question, word):
    with Memory(
        ":memory:", extractor=Claims({said: claim(said), asks: claim(asks, replaces=said, forget=True)})
    ) as memory:
        for texts_of_batch in [(said, asks)] if in_one_batch else [(said,), (asks,)]:
            say(memory, *texts_of_batch)
        assert texts(memory) == []
        assert word not in known(memory, question)
        assert [version.dismissed for [version] in memory.profile(user="ann").facts] == [True]


@pytest.mark.parametrize("said", ["I am pregnant", "我怀孕了"])
def test_the_vectors_of_what_states_a_fact_go_and_are_not_made_again(store, said):
    with Memory(store, embedder=Model()) as memory:
        stating, other = memory.session("monday", user="ann").add([user(said), user("I live in Porto")])
        assert memory.flush()
        assert embedded(memory, "ann") == [stating, other]
        memory.forget(user="ann", fact=memory.remember(said, user="ann").id)
        assert embedded(memory, "ann") == [other]
        memory.reindex()
        assert embedded(memory, "ann") == [other]


def test_a_batch_in_flight_does_not_learn_it_again(store):
    claims = Claims({"pregnant": claim("I am pregnant")})

    def forgets_meanwhile(request):
        assert memory.forget(user="ann", fact=fact.id) == 1
        return claims(request)

    with Memory(store, extractor=forgets_meanwhile) as memory:
        fact = memory.remember("The user is pregnant", user="ann")
        say(memory, "I am pregnant.")
        assert (len(claims.requests), texts(memory)) == (1, [])


def test_no_summary_carries_it_to_another_session(store):
    address, question = Address("ann", "monday"), "What did we talk about last time?"

    def summarise():
        with memory._core.writing(address) as writer:
            writer.put_summary(Summary(ids[-1], "She is expecting a baby."))

    with Memory(store) as memory:
        said = [user("I'm pregnant"), assistant("Noted."), user("Plan a trip to Porto"), assistant("Go in May.")]
        ids = memory.session("monday", user="ann").add(said)
        summarise()
        assert "expecting" in known(memory, question)
        memory.forget(user="ann", fact=memory.remember("Is pregnant", user="ann").id)
        with memory._core.store.reading(address) as reader:
            assert reader.summaries() == []
        summarise()
        assert "expecting" not in known(memory, question)


def test_rewording_a_fact_erases_the_old_wording_and_hides_no_message(store):
    with Memory(store) as memory:
        memory.session("monday", user="ann").add(user("我喜欢绿茶"))
        old, bobs = (memory.remember("喜欢绿茶", user=name) for name in ("ann", "bob"))
        new = internal(memory).remember("喜欢龙井", user="ann", key=None, replaces=old.id)
        for gone_or_anothers in (old.id, bobs.id):
            with pytest.raises(InputError, match="There is no fact"):
                internal(memory).remember("喜欢红茶", user="ann", key=None, replaces=gone_or_anothers)
        assert internal(memory).remember("喜欢龙井", user="ann", key=None, replaces=new.id) == new
    with Memory(store) as memory:
        assert (memory.facts(user="ann", superseded=True), memory.facts(user="bob")) == ([new], [bobs])
        assert memory.search("绿茶", user="ann")[0].text == "我喜欢绿茶"
