"""A request gets what it needs from the past, and nothing if it needs nothing."""

import pytest

from tests.support.embedders import Model
from tests.support.messages import sent_text
from tests.support.talk import CHINESE, ENGLISH, ask, live, quotes, tell, texts
from threadkeep import Memory

QUIET = [
    (ENGLISH, "Write a quicksort"),
    (ENGLISH, "Why is the sky blue?"),
    (ENGLISH, "Translate 'good morning' into Italian"),
    (CHINESE, "写一个快速排序"),
    (CHINESE, "天空为什么是蓝色的？"),
    (CHINESE, "把“早上好”翻译成意大利语"),
]


@pytest.mark.parametrize(("history", "asked"), QUIET)
def test_a_request_that_stands_alone_gets_only_the_standing_wishes(memory, history, asked):
    live(memory, history)
    context = ask(memory, asked)
    assert context.need == "nothing"
    assert "needs nothing from the past" in context.why
    assert context.messages[-1]["content"] == asked
    assert texts(context) == history["format"]


@pytest.mark.parametrize(("history", "asked"), QUIET[::3])
def test_a_quiet_request_does_not_call_the_embedder(history, asked):
    with Memory(":memory:", embedder=(model := Model())) as memory:
        live(memory, history)
        memory.flush()
        model.seen.clear()
        assert ask(memory, asked).need == "nothing"
        memory.flush()
        assert model.seen == []
        ask(memory, "我的狗叫什么？")
        assert "我的狗叫什么？" in model.seen


@pytest.mark.parametrize(
    ("history", "asked", "answer"),
    [(ENGLISH, "When does Kestrel go live?", "9 June"), (CHINESE, "青鸾系统什么时候上线？", "六月九号")],
)
def test_a_named_thing_is_recalled_without_a_pronoun(memory, history, asked, answer):
    live(memory, history)
    context = ask(memory, asked)
    assert context.need == "lookup"
    assert answer in quotes(context)


@pytest.mark.parametrize("options", [{"recall": 0}, {"session_only": True}])
@pytest.mark.parametrize(
    ("history", "asked"),
    [
        *(
            (ENGLISH, each)
            for each in ["What do you know about me?", "Recommend a restaurant", "Where did we leave off?"]
        ),
        *((CHINESE, each) for each in ["你了解我多少？", "推荐个餐厅", "我们上次聊了什么"]),
    ],
)
def test_nothing_comes_from_another_session_when_the_caller_says_so(memory, history, asked, options):
    live(memory, history)
    assert quotes(ask(memory, asked))
    context = ask(memory, asked, **options)
    assert context.recalled == []
    assert sent_text(context.messages) == asked


@pytest.mark.parametrize("embedder", [None, Model(dimensions=384)], ids=["words", "vectors"])
@pytest.mark.parametrize(
    ("history", "absent", "present"),
    [(ENGLISH, "submarine periscope repair", "Fresnel lens"), (CHINESE, "潜水艇的潜望镜", "菲涅尔透镜")],
)
def test_search_finds_nothing_for_an_absent_phrase(embedder, history, absent, present):
    with Memory(":memory:", embedder=embedder) as memory:
        live(memory, history)
        memory.flush()
        assert memory.search(absent, user="zhao") == []
        assert present in memory.search(present, user="zhao")[0].text


@pytest.mark.parametrize(("said", "query"), [("We adopted a puppy", "宠物"), ("家里来了一只小狗", "dog")])
def test_search_still_finds_what_is_near_in_meaning_alone(said, query):
    with Memory(":memory:", embedder=Model(dimensions=384)) as memory:
        live(memory, {})
        tell(memory, "news", said)
        memory.flush()
        assert [hit.text for hit in memory.search(query, user="zhao")] == [said]


@pytest.mark.parametrize(
    ("said", "asked"),
    [
        ("Project Kestrel ships on 4 March.", "Kestrel status?"),
        ("Mochi threw up twice this morning.", "Should Mochi see a vet?"),
        ("The refund policy is 30 days.", "Explain our refund policy to this customer"),
        ("这是花园的图纸，玫瑰种在东边。", "花园图纸？"),
    ],
)
def test_a_named_thing_is_recalled_from_a_history_of_one_exchange(memory, chat, said, asked):
    memory.session("sunday", "zhao").add([{"role": "user", "content": said}, {"role": "assistant", "content": "OK."}])
    assert said in [hit.text for hit in chat.context(asked, budget=4000).recalled]
