"""When a model's claim that one fact replaces another is believed."""

import pytest

from tests.support.extractors import Claims, claim, say, texts
from threadkeep import Memory


def current_after(old, new):
    with Memory(":memory:", extractor=Claims({old: claim(old), new: claim(new, replaces=old)})) as memory:
        say(memory, old)
        say(memory, new)
        return texts(memory)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("I live in York", "I moved to <b>Leeds</b> $& {day}"),
        ("I live in York", "I moved to **Leeds**"),
        ("I live in York", "I'm in Leeds now"),
        ("I live in York", "My wife and I moved to Leeds"),
        ("I work as a nurse", "I'm a teacher now"),
        ("I use an iPhone", "I switched to a Pixel"),
        ("I am single", "I got married in June"),
        ("I am allergic to eggs", "I am no longer allergic to eggs"),
        ("I'm engaged to Tom", "we broke up"),
        ("My dog Biscuit is a beagle", "we had to put him down today"),
        ("我俩准备明年五一领证", "我们分手了"),
        ("我住在杭州", "我搬到<b>成都</b>了"),
        ("我住在杭州", "我老婆和我搬到成都了"),
        ("我妈住在杭州", "我妈搬到成都了"),
        ("我在腾讯上班", "我跳槽到字节了"),
        ("我吃素", "我又开始吃肉了"),
        ("我对鸡蛋过敏", "我现在对鸡蛋不过敏了"),
    ],
)
def test_a_change_supersedes_whatever_its_words(old, new):
    assert current_after(old, new) == [new]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("I am allergic to peanuts", "I am allergic to shrimp"),
        ("I am allergic to peanuts", "I can't eat shrimp"),
        ("I am allergic to peanuts", "I moved to Leeds"),
        ("I play the cello", "I also play the piano"),
        ("I live in York", "My sister moved to Leeds"),
        ("I live in York", "I might move to Leeds"),
        ("我对花生过敏", "我对虾过敏"),
        ("我对花生过敏", "我搬到成都了"),
        ("我喜欢爬山", "我也喜欢游泳"),
        ("我住在杭州", "我妈住在成都"),
        ("我住在杭州", "我可能搬到成都"),
    ],
)
def test_an_addition_a_maybe_or_news_of_someone_else_ends_nothing(old, new):
    assert current_after(old, new) == [old, new]


def danger_after(old, said, text, **fields):
    script = {
        old: claim(old, kind="danger", situations=["baby", "snack"]),
        said: claim(said, text, replaces=old, **fields),
    }
    with Memory(":memory:", extractor=Claims(script)) as memory:
        say(memory, old)
        say(memory, said)
        return old in texts(memory)


@pytest.mark.parametrize(
    ("old", "said", "text"),
    [
        ("I am allergic to peanuts", "I outgrew my peanut allergy", "Outgrew the peanut allergy"),
        ("I am allergic to peanuts", "I can eat peanuts now", "Can eat peanuts"),
        ("I take warfarin", "The doctor took me off it", "Doctor took them off warfarin"),
        ("I am pregnant", "I had the baby", "Had the baby"),
        ("我在吃华法林", "华法林我已经停了", "华法林已停"),
    ],
)
def test_a_danger_ends_when_the_user_says_so(old, said, text):
    assert not danger_after(old, said, text)


@pytest.mark.parametrize(
    ("old", "said", "text"),
    [
        ("I am allergic to peanuts", "I bought peanuts for the party", "No longer allergic to peanuts"),
        ("I am allergic to peanuts", "I don't like peanut butter", "Dislikes peanut butter"),
        ("I am allergic to peanuts", "I don't snack any more", "Doesn't snack"),
        ("I am allergic to peanuts", "I stopped jogging", "No longer allergic to peanuts"),
        ("I take warfarin", "I might come off warfarin", "Might come off warfarin"),
        ("I take warfarin", "I started taking aspirin", "Takes aspirin"),
        ("我对花生过敏", "我不住杭州了", "对花生不过敏了"),
    ],
)
def test_a_danger_outlasts_a_models_guess(old, said, text):
    assert danger_after(old, said, text)
    assert danger_after(old, said, text, forget=True)


def test_one_message_replaces_several_facts():
    script = {
        "Acme": [claim("I work at Acme", "Works at Acme"), claim("I take the tram there", "Takes the tram to Acme")],
        "retired": claim("I retired", "Retired from Acme", replaces=["Works at Acme", "Takes the tram to Acme"]),
    }
    with Memory(":memory:", extractor=Claims(script)) as memory:
        say(memory, "I work at Acme. I take the tram there.")
        say(memory, "I retired from there.")
        assert texts(memory) == ["Retired from Acme"]
        [history] = memory.profile(user="ann").facts
        assert len(history) == 3


def test_repeats_are_merged_with_their_sources_but_a_further_allergy_is_not():
    script = {
        "play the cello": claim("I play the cello", "Plays the cello"),
        "own a cello": claim("I own a cello", "Owns a cello"),
        "my cello": claim("my cello", "Plays the cello", repeats=["Plays the cello", "Owns a cello"]),
        "nuts and eggs": claim("allergic to nuts and eggs", "Allergic to nuts and eggs"),
        "kiwi": claim(
            "allergic to nuts, eggs and kiwi", "Allergic to nuts, eggs, kiwi", repeats="Allergic to nuts and eggs"
        ),
    }
    with Memory(":memory:", extractor=Claims(script)) as memory:
        ids = say(memory, "I play the cello.", "I own a cello.", "I'm allergic to nuts and eggs.")
        ids += say(memory, "I love my cello.", "I'm allergic to nuts, eggs and kiwi.")
        cello, *allergies = memory.facts(user="ann", superseded=True)
        assert cello.sources == [ids[0], ids[1], ids[3]]
        assert "kiwi" in allergies[-1].text
