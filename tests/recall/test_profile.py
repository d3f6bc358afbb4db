"""What users say about themselves, and how they want to be answered."""

from datetime import timedelta

import pytest

from tests.support.messages import exchanges, sent_text, user
from tests.support.talk import CHINESE, ENGLISH, NOW, ask, live, opening, quotes, tell, texts
from threadkeep import Memory

WHO_AM_I, WHO_AM_I_ZH = "What do you know about me?", "你了解我多少？"
HOTPOT = {"party": ["火锅底料怎么炒？虾滑就不放了，我海鲜过敏。"]}
GAME_ZH = ["我们来玩角色扮演，你是客栈掌柜。", "我是个镖师，我腿上有旧伤。", "好了，退出角色扮演。"]
WISHES = ["Stop using bullet points.", "以后回答别用列表。"]


@pytest.mark.parametrize(
    ("history", "asked", "known"),
    [
        (ENGLISH, WHO_AM_I, ["midwife", "greyhound", "shellfish"]),
        (CHINESE, WHO_AM_I_ZH, ["小学老师", "柯基"]),
        (CHINESE, WHO_AM_I_ZH, ["虾蟹过敏"]),
    ],
)
def test_a_question_about_the_user_gets_the_broad_picture(memory, history, asked, known):
    live(memory, history)
    context = ask(memory, asked)
    assert context.need == "profile"
    assert [each for each in known if each not in quotes(context)] == []
    assert "Python" not in quotes(context)


@pytest.mark.parametrize(
    ("history", "allergy", "asked"),
    [
        (ENGLISH, "allergic to shellfish", "Recommend a restaurant"),
        (ENGLISH, "allergic to shellfish", "推荐个餐厅"),
        (CHINESE | HOTPOT, "我海鲜过敏", "推荐个餐厅"),
        (CHINESE | HOTPOT, "我海鲜过敏", "Recommend a restaurant"),
        (CHINESE, "我对虾蟹过敏", "推荐个餐厅"),
        (ENGLISH, "allergic to shellfish", "Suggest a restaurant"),
    ],
)
def test_advice_gets_an_allergy_said_in_passing_in_either_language(memory, history, allergy, asked):
    live(memory, history)
    context = ask(memory, asked)
    assert context.need == "advice"
    assert any(allergy in text for text in texts(context, "about_user"))
    assert {hit.session for hit in context.recalled}.isdisjoint({"sums", "code"})


@pytest.mark.parametrize(
    ("history", "asked", "said", "untrue"),
    [
        (ENGLISH, WHO_AM_I, ["Suppose I were a millionaire living in Monaco."], "Monaco"),
        (ENGLISH, WHO_AM_I, ["If I had a horse, I would ride it to work."], "horse"),
        (
            ENGLISH,
            WHO_AM_I,
            ["Let's role-play. You are an innkeeper.", "I am a knight and I have a bad leg."],
            "knight",
        ),
        (ENGLISH, WHO_AM_I, ["Proofread this email from a customer:\nI am a dentist and I live in Oslo."], "Oslo"),
        (ENGLISH, WHO_AM_I, ['Translate into French: "I am diabetic and I have three cats."'], "diabetic"),
        (CHINESE, WHO_AM_I_ZH, ["假如我是个住在摩纳哥的富翁。"], "摩纳哥"),
        (CHINESE, WHO_AM_I_ZH, ["要是我有一匹马，我就骑着去上班。"], "一匹马"),
        (CHINESE, WHO_AM_I_ZH, ["我们来玩角色扮演，你是客栈掌柜。", "我是个镖师，我腿上有旧伤。"], "镖师"),
        (CHINESE, WHO_AM_I_ZH, ["帮我校对这封客户的邮件：\n我是一名牙医，住在青岛。"], "青岛"),
        (CHINESE, WHO_AM_I_ZH, ["翻译成英文：“我有糖尿病，家里养了三只猫。”"], "糖尿病"),
    ],
)
def test_what_is_supposed_played_or_pasted_is_not_about_the_user(memory, history, asked, said, untrue):
    live(memory, history)
    tell(memory, "other", *said, days_ago=35)
    given = sent_text(ask(memory, asked).messages)
    assert history["intro"][0] in given
    assert untrue not in given


@pytest.mark.parametrize(
    ("asked", "start", "played", "end", "true"),
    [
        (
            WHO_AM_I,
            "Let's role-play. You are an innkeeper.",
            "I am a knight and I have a bad leg.",
            "OK, let's stop the role-play.",
            "I have asthma and I live in Cardiff.",
        ),
        (WHO_AM_I_ZH, *GAME_ZH, "我在南宁上班，是个会计。"),
        (WHO_AM_I_ZH, *GAME_ZH, "我有哮喘，住在南宁。"),
    ],
)
def test_the_user_is_believed_again_after_stepping_out_of_a_role(memory, asked, start, played, end, true):
    tell(memory, "game", start, played, end, true)
    given = quotes(ask(memory, asked))
    assert true in given
    assert played not in given


@pytest.mark.parametrize(
    ("said", "asked", "whose"),
    [
        ("My friend Bram is visiting on Friday. He is allergic to peanuts.", "What should I cook?", "My friend Bram"),
        ("我朋友老潘周五来做客。他对花生过敏。", "晚饭做什么好？", "我朋友老潘"),
        (
            "The trains were a mess again and the whole day ran late, so nothing on the list got done. "
            "Bram is visiting on Friday. He is allergic to peanuts and can't eat dairy. "
            "Anyway, the weather is supposed to clear up by then, which would be a nice change.",
            "What should I cook?",
            "Bram",
        ),
        (
            "今天地铁又晚点了，一整天都乱糟糟的，什么事也没办成。老潘周五来做客。对花生过敏，也不能喝牛奶。"
            "不过天气预报说到时候会放晴，总算有点好消息。",
            "晚饭做什么好？",
            "老潘",
        ),
    ],
    ids=["short", "short-zh", "long", "long-zh"],
)
def test_a_friends_allergy_is_quoted_with_whose_it_is(memory, said, asked, whose):
    live(memory, {"visit": [said]})
    [allergy] = [text for text in texts(ask(memory, asked)) if "peanuts" in text or "花生" in text]
    assert whose in allergy


@pytest.mark.parametrize(
    ("earlier", "later", "asked"),
    [
        ("I'm a vegetarian.", "I've started eating fish again.", "Recommend a restaurant"),
        ("我是吃素的。", "我不吃素了，最近开始吃鱼。", "推荐个餐厅"),
        ("我是吃素的。", "我现在开始吃鱼了。", "推荐个餐厅"),
    ],
)
def test_a_later_statement_comes_after_an_earlier_one_whichever_was_stored_first(memory, earlier, later, asked):
    tell(memory, "later", later, days_ago=5)
    tell(memory, "earlier", earlier, days_ago=100)
    assert f"[2025-12-08 Mon]\nuser: {earlier}\n[2026-03-13 Fri]\nuser: {later}\n" in quotes(
        ask(memory, asked, recall=4000)
    )


@pytest.mark.parametrize(
    ("earlier", "later", "asked"),
    [
        ("My dentist appointment is on Tuesday.", "The dentist appointment moved to Friday.", "Help me plan my week"),
        ("My sister's wedding is in Porto.", "Actually the wedding is in Braga now.", "Where should I travel?"),
        ("我每周三晚上有陶艺课。", "陶艺课改到周六了。", "周末去哪玩？"),
    ],
)
def test_advice_does_not_get_a_statement_without_its_change(memory, earlier, later, asked):
    tell(memory, "earlier", earlier, days_ago=100)
    tell(memory, "later", later, days_ago=5)
    quoted = quotes(ask(memory, asked))
    assert quoted.index(earlier) < quoted.index(later)


@pytest.mark.parametrize(
    ("asker", "own", "other", "asked"),
    [
        ("张三", "我芒果过敏，一吃就起疹子。", "我对海鲜过敏。", "推荐个餐厅"),
        ("王五", "我对海鲜过敏。", "我芒果过敏，一吃就起疹子。", "推荐个餐厅"),
        ("张三", "I'm allergic to peanuts.", "I'm allergic to shellfish.", "Suggest a restaurant for me"),
        ("王五", "I'm allergic to shellfish.", "I'm allergic to peanuts.", "Recommend a restaurant"),
        ("张三", "我对花生过敏。", "我对海鲜过敏。", "推荐个餐厅"),
    ],
)
def test_in_a_group_the_askers_own_allergy_comes_first(memory, asker, own, other, asked):
    group = [user(own if name == asker else other, name=name) for name in ["张三", "王五"]]
    memory.session("group", "zhao").add(group, at=NOW - timedelta(days=30))
    memory.session("new", "zhao").add(user(asked, name=asker), at=NOW)
    hits = sorted(ask(memory, None).recalled, key=lambda hit: -hit.score)
    assert [(hit.speaker, hit.text) for hit in hits[:1]] == [(asker, own)]


@pytest.mark.parametrize("history", [ENGLISH, CHINESE])
def test_a_wish_is_in_the_system_message_which_is_the_same_for_every_request(memory, history):
    live(memory, history)
    [wish] = history["format"]
    requests = ["Write a quicksort", "推荐个餐厅", WHO_AM_I, "我们上次聊了什么", "谢谢", wish[:-3] + "?"]
    contexts = [ask(memory, each, system="Be kind.") for each in requests]
    [system] = set(map(opening, contexts))
    assert system.startswith("Be kind.")
    assert wish in system
    for context in contexts:
        assert texts(context, "standing_wish") == [wish]
        assert wish not in quotes(context)


@pytest.mark.parametrize("wish", WISHES)
def test_a_wish_is_not_repeated_while_the_window_shows_it(memory, wish):
    live(memory, {"new": [wish]})
    context = ask(memory, "Write a quicksort")
    assert (opening(context), sent_text(context.messages).count(wish)) == ("", 1)

    memory.session("new", "zhao").add(exchanges(200), at=NOW)
    context = ask(memory, "Write a quicksort", budget=2000)
    assert wish in opening(context)
    assert sent_text(context.messages).count(wish) == 1


ERASERS = {
    "forget a message": lambda memory, session, entry: memory.forget(user="zhao", message=entry),
    "forget a session": lambda memory, session, entry: memory.forget(user="zhao", session=session.id),
    "pop": lambda memory, session, entry: (session.pop(), session.pop()),
    "rewind": lambda memory, session, entry: session.rewind(0),
}
SAID = [
    ("I'm allergic to shellfish.", WISHES[0], "Recommend a restaurant"),
    ("我对虾蟹过敏。", WISHES[1], "推荐个餐厅"),
]


@pytest.mark.parametrize("erase", ERASERS.values(), ids=ERASERS)
@pytest.mark.parametrize(("statement", "wish", "asked"), SAID, ids=["en", "zh"])
def test_erasure_reaches_statements_and_wishes(store, erase, statement, wish, asked):
    kept = "I don't eat pork."
    with Memory(store) as memory:
        tell(memory, "kept", kept, days_ago=40)
        entries = {session: tell(memory, session, text)[0] for session, text in [("a", statement), ("b", wish)]}
        assert texts(ask(memory, asked)) == [kept, statement, wish]
        for session, entry in entries.items():
            erase(memory, memory.session(session, "zhao"), entry)
        context = ask(memory, asked)
        assert (texts(context), opening(context)) == ([kept], "")
    with Memory(store) as memory:
        assert texts(ask(memory, asked)) == [kept]


@pytest.mark.parametrize(("statement", "wish", "asked"), SAID, ids=["en", "zh"])
def test_an_unsearchable_message_is_neither_a_statement_nor_a_wish(store, statement, wish, asked):
    with Memory(store) as memory:
        tell(memory, "private", statement, wish, searchable=False)
        assert sent_text(ask(memory, asked).messages) == asked
        tell(memory, "open", statement, wish)
        assert [hit.session for hit in ask(memory, asked).recalled] == ["open", "open"]
