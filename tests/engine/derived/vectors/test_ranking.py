"""What comes first when an embedder joins the words."""

import math
from itertools import permutations

import pytest

from tests.support.embedders import Model, say
from tests.support.messages import assistant, user
from threadkeep import Embedder, Memory


@pytest.fixture
def memory():
    with Memory(":memory:", embedder=Embedder(Model(dimensions=256), timeout=30)) as opened:
        yield opened


@pytest.mark.parametrize("texts", list(permutations(["我养了一只小狗", "四月要报税", "We fly to Rome"])))
def test_the_only_match_by_meaning_comes_first_wherever_it_stands(memory, texts):
    say(memory, *texts)
    assert memory.flush()
    assert memory.search("taxes", user="zhao")[0].text == "四月要报税"


def test_a_reply_that_matches_by_meaning_beats_the_users_unrelated_news(memory):
    memory.session("monday", "zhao").add([user("我今天刚刚搬进了杭州西湖边的新家"), assistant("记得报税")])
    assert memory.flush()
    best = memory.search("taxes", user="zhao")[0]
    assert (best.text, best.reasons["nearest"] > 0) == ("记得报税", True)
    assert sum(best.reasons.values()) == pytest.approx(math.log(best.score / (1 - best.score)), abs=0.02)


def test_a_message_with_the_words_stays_ahead_of_one_that_is_only_as_near(memory):
    say(memory, "My taxes are due in April")
    say(memory, "我四月要报税", session="tuesday")
    assert memory.flush()
    assert memory.search("When are my taxes due?", user="zhao")[0].text == "My taxes are due in April"


def test_a_question_that_is_stored_and_embedded_recalls_as_one_that_is_only_shown():
    question = "Which companion greets me at the door?"

    def model(texts):
        cosines = [1 if text == question else 0.5 if "beagle" in text else 0.2 + len(text) / 1000 for text in texts]
        return [[cosine, math.sqrt(1 - cosine**2)] for cosine in cosines]

    with Memory(":memory:", embedder=Embedder(model, timeout=30)) as memory:
        say(memory, "We adopted a beagle", "The door code changed", "My errands are done")
        chat = memory.session("tuesday", "zhao")
        assert memory.flush()
        shown = chat.context(question, budget=1000).recalled
        chat.add(user(question))
        assert memory.flush()
        assert chat.context(budget=1000).recalled == shown
        assert (shown[0].text, shown[0].reasons["nearest"] > 0) == ("We adopted a beagle", True)
