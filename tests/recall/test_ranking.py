"""What comes first, in small conversations."""

import math

import pytest

from benchmarks import baselines, chinese
from tests.support.messages import assistant, calls, exchanges, result, user
from threadkeep._base.types import END, Row
from threadkeep._recall.index.block import from_documents
from threadkeep._recall.index.corpus import Corpus, Snapshot
from threadkeep._recall.index.documents import analyse
from threadkeep._recall.language.terms import terms
from threadkeep._recall.matching import match

PARCEL = '{"carrier":"DHL","tracking_number":"JD0146000","status":"held at customs","网点":"浦东转运中心"}'


@pytest.fixture
def parcel(past):
    past.talk(9, "Where is it?", calls("c", arguments='{"order":"ZX-48213"}'), result("c", PARCEL), "It is late.")
    for n, text in enumerate(["I lost my gym number", "I am tracking my sleep", "I love customs", "我住在市中心"]):
        past.talk(8 - n, text, "Noted")
    return past


@pytest.mark.parametrize(
    ("question", "old", "new"),
    [
        (
            "When is my dentist appointment?",
            "My dentist appointment is on Tuesday at 3pm with Dr. Okafor",
            "Actually the dentist appointment moved to Friday",
        ),
        ("我的手机号是多少？", "我的手机号是13800001111", "手机号换成13900002222了"),
        ("评审会在哪里开？", "我们的评审会在三楼的大会议室开", "更正一下，评审会在线上开"),
    ],
)
def test_a_correction_outranks_what_it_corrects_and_both_carry_dates(past, question, old, new):
    past.talk(40, old, "Noted")
    past.talk(5, "hi", "Hello", new, "Noted")
    assert [hit.text for hit in past.search(question)][:2] == [new, old]
    assert set(past.recalled(question)[:2]) == {new, old}
    assert past.recalled(question, max_hits=1) == [new]
    prompt = past.context(question).messages[-1]["content"]
    places = [prompt.index(part) for part in ("[2025-05-09 Fri]", old, "[2025-06-13 Fri]", new)]
    assert places == sorted(places)


@pytest.mark.parametrize(
    ("question", "subject", "framing"),
    [
        ("Any advice or tips on sourdough?", "My sourdough came out flat", "I need advice and tips"),
        ("Could you suggest something for insomnia?", "My insomnia is back again", "I can suggest something"),
        ("失眠有什么建议或推荐？", "我又失眠了", "我需要建议和推荐"),
    ],
)
def test_the_subject_of_a_request_outranks_the_words_that_frame_it(past, question, subject, framing):
    past.talk(9, subject, "Noted")
    past.talk(5, framing, "Noted")
    assert past.search(question)[0].text == subject


def test_a_change_to_something_else_corrects_nothing(past):
    past.talk(40, "My dentist appointment is on Tuesday")
    past.talk(5, "My hair appointment moved to Friday")
    assert "Tuesday" in past.recalled("When is my dentist appointment?")[0]


@pytest.mark.parametrize(
    ("question", "answer"),
    [("What was the tracking number?", PARCEL), ("哪个转运中心？", PARCEL), ("Which order was ZX-48213?", "ZX-48213")],
)
def test_tool_results_and_arguments_beat_weaker_matches_by_the_user(parcel, question, answer):
    assert answer in parcel.search(question)[0].text
    assert answer in parcel.recalled(question, recall=110)[0]


@pytest.mark.parametrize(
    ("query", "exact", "loose"),
    [
        ("三体", "推荐《三体》，刘慈欣写的", "我身体不好，三天没上班"),
        ("科幻小说", "这是一本科幻小说", "我喜欢小说，也喜欢科幻电影"),
        ("Red  Car", "The red car is outside", "I bought a red helmet and a car for my daughter"),
    ],
)
def test_an_exact_match_is_first_in_search(past, query, exact, loose):
    past.talk(9, "Go on", exact)
    past.talk(1, loose, "Noted")
    hits = past.search(query)
    assert [hit.text for hit in hits] == [exact, loose]
    assert hits[0].score > hits[1].score


@pytest.mark.parametrize("query", ["tracking number", "held at customs", "my sleep last week", "中心"])
def test_the_reasons_add_up_to_the_score(parcel, query):
    hits = parcel.search(query) + parcel.context(query).recalled
    assert hits
    for hit in hits:
        assert sum(hit.reasons.values()) == pytest.approx(math.log(hit.score / (1 - hit.score)), abs=0.02)
        assert list(hit.reasons.values()) == sorted(hit.reasons.values(), reverse=True)


@pytest.mark.parametrize(
    ("question", "link", "answer", "decoy"),
    [
        ("我上司的生日是哪天？", "我的上司叫张伟", "张伟的生日是三月五号", "李娜的生日是六月一号"),
        (
            "What is my manager allergic to?",
            "My manager is Priya",
            "Priya is allergic to eggs",
            "Tom is allergic to cats",
        ),
    ],
)
def test_a_fact_two_hops_away_beats_its_lookalike(past, question, link, answer, decoy):
    for days, text in [(9, link), (7, answer), (5, decoy)]:
        past.talk(days, text, "ok", *exchanges(3, start=10 * days))
    recalled = past.recalled(question)
    assert link in recalled
    assert answer in recalled[: recalled.index(decoy) if decoy in recalled else None]


@pytest.mark.parametrize("question", ["好吃吗？", "why?", "Is it safe for me?", "我能吃吗？", "tell me more"])
def test_a_short_follow_up_borrows_the_previous_turn(past, question):
    past.talk(9, "Durian gave me a rash. 榴莲让我过敏", "Sorry to hear")
    past.talk(8, "The bus was late", "Annoying")
    past.today.add([user("Someone brought durian. 有人带了榴莲"), assistant("Quite a smell")])
    assert "rash" in past.recalled(question)[0]


@pytest.mark.parametrize(
    ("question", "answer"), [("房租是多少？", "房租四千二"), ("Who is Priya?", "Priya runs sales")]
)
def test_a_short_question_on_a_new_subject_is_not_drowned_by_the_previous_turn(past, question, answer):
    past.talk(9, answer)
    past.talk(8, "My sourdough starter needs rye flour and warm water. 我的酵母要用黑麦粉")
    past.today.add([user("How do I feed a sourdough starter? 酵母怎么养"), assistant("Rye flour, warm water. 黑麦粉")])
    assert past.recalled(question)[0] == answer


def test_a_follow_up_to_a_greeting_by_the_assistant_works(past):
    past.talk(9, "Durian gave me a rash")
    past.today.add(assistant("Fancy some durian?"))
    assert past.recalled("why?") == ["Durian gave me a rash"]


@pytest.mark.parametrize(
    "said", ["ok", "OK!", "谢谢", "好嘞👌", "嗯嗯", "thanks for your help", "谢谢你的帮助", "cheers", "👍", "👍" * 90]
)
def test_small_talk_recalls_nothing(past, said):
    past.talk(9, f"{said} I love durian", said)
    past.today.add([user("durian?"), assistant("A fruit")])
    assert past.recalled(said) == []


def test_word_scores_equal_those_of_an_independent_bm25():
    history = chinese.histories()[0]
    reference = baselines.BM25((m["content"] for _, messages in history.sessions for m in messages), b=0.6)
    said, corpus = (m for _, messages in history.sessions for m in messages), Corpus()
    corpus.add(from_documents([analyse(Row(message, 0, id=n, tokens=9)) for n, message in enumerate(said, 1)]))
    for question in history.questions[:20]:
        wanted = dict.fromkeys(terms(question.text), 1.0)
        scores = match(Snapshot(corpus, END), wanted, most_terms=1000, most_postings=10**6).scores[1:]
        expected = reference.scores(question.text)
        assert scores.tolist() == pytest.approx([expected[n] for n in range(len(scores))], rel=1e-4)


def test_no_kind_of_chinese_question_fares_worse_than_with_plain_bm25():
    histories = chinese.histories()
    plain, ours = (baselines.by_kind(method, histories) for method in (baselines.bm25, baselines.threadkeep))
    assert len(plain) == 6
    assert [kind for kind in plain if sum(ours[kind]) < sum(plain[kind])] == []
