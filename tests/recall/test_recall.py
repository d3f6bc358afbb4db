"""Recall and search, through the public calls."""

import pytest

from tests.support.messages import assistant, exchanges, sent_text, system, user
from threadkeep import Memory

ABOUT_ZHAO = [
    ("我叫赵六，是一名数据科学家", "很高兴认识你，赵六！"),
    ("我最近在研究机器学习算法", "机器学习很有意思，祝研究顺利。"),
    ("我喜欢打篮球和看电影", "都是很好的爱好！"),
    ("我周末经常去电影院", "看电影是放松的好办法。"),
    ("我的职业是软件工程师", "软件工程师很有前景。"),
]


@pytest.mark.parametrize("same_session", [True, False])
@pytest.mark.parametrize(
    ("question", "exchange"),
    [("我从事什么职业？", 4), ("我喜欢的休闲活动是什么来着？", 2), ("我之前提到的机器学习项目进展如何？", 1)],
)
def test_an_exchange_is_recalled_after_500_unrelated_ones(memory, chat, question, exchange, same_session):
    chat.add([message for said, reply in ABOUT_ZHAO for message in (user(said), assistant(reply))])
    chat.add(exchanges(500))
    asking = chat if same_session else memory.session("later", user="zhao")
    context = asking.context(question, budget=1000)
    assert max(context.recalled, key=lambda hit: hit.score).text in ABOUT_ZHAO[exchange]
    assert ABOUT_ZHAO[exchange][0] in context.messages[-1]["content"]


@pytest.mark.parametrize(
    ("stored", "query"),
    [
        ("明天下午开项目评审会议", "评审"),
        ("家里的猫生病了", "猫"),
        ("我在用Python写爬虫", "python"),
        ("订单号是ＡＢ１２３", "ab123"),
        ("We bought two bicycles", "buying a bicycle"),
        ("東京でラーメンを食べた", "ラーメン"),
    ],
)
def test_search_finds_a_word_in_any_of_its_forms(memory, chat, stored, query):
    ids = chat.add([*exchanges(3), user(stored), *exchanges(3)])
    best = memory.search(query, user="zhao")[0]
    assert (best.id, best.text, best.session, best.at) == (ids[6], stored, "monday", chat.entries()[6].at)


@pytest.mark.parametrize("query", ["", "  ", '" OR * NEAR(', "\0\ud800", "%", "zeppelin"])
def test_a_query_is_only_ever_text(memory, chat, query):
    chat.add(exchanges(3))
    assert memory.search(query, user="zhao") == []


def test_one_users_memory_never_reaches_another(memory, chat):
    chat.add(user("我的密码提示是蓝鲸"))
    memory.session("visitor").add(user("访客也喜欢蓝鲸"))
    for stranger in (memory.session("monday", user="qian"), memory.session("monday"), memory.session("zhao")):
        assert stranger.context("蓝鲸是什么？", budget=1000).messages == [user("蓝鲸是什么？")]
    assert [hit.session for hit in memory.search("蓝鲸", user="zhao")] == ["monday"]
    assert [hit.session for hit in memory.search("蓝鲸", session="visitor")] == ["visitor"]
    assert memory.search("蓝鲸", session="monday") == []


def test_a_call_can_narrow_recall_to_its_session_or_cap_the_hits(memory, chat):
    chat.add([user(f"My tulip number {n} flowered") for n in range(9)])
    today = memory.session("today", user="zhao")
    assert len(today.context("tulips?", budget=2000).recalled) == 9
    assert len(today.context("tulips?", budget=2000, max_hits=2).recalled) == 2
    assert today.context("tulips?", budget=2000, session_only=True).recalled == []
    assert today.context("tulips?", budget=2000, recall=0).recalled == []
    assert memory.search("tulips", user="zhao", session="today") == []


def test_unsearchable_messages_and_instructions_are_sent_but_never_recalled(memory, chat):
    chat.add(system("Never mention walnuts."))
    chat.add(user("walnuts, off the record"), searchable=False)
    assert "off the record" in sent_text(chat.context(budget=500).messages)
    assert memory.search("walnuts", user="zhao") == []


def test_ranking_does_not_depend_on_how_messages_were_batched_or_on_other_users(store):
    history = [*exchanges(150), user("我的狗叫旺财"), *exchanges(30, start=150)]

    def ranking(memory):
        return [(hit.text, hit.score) for hit in memory.search("狗的名字，乘以三 plus 7", user="u", limit=30)]

    with Memory(":memory:") as alone, Memory(store) as shared:
        alone.session("s", user="u").add(history)
        for start in range(0, len(history), 7):
            shared.session("s", user="u").add(history[start : start + 7])
            shared.session("s", user="other").add(user("狗 狗 狗"))
            ranking(shared)
        with Memory(store) as reopened:
            assert ranking(alone) == ranking(shared) == ranking(reopened)
