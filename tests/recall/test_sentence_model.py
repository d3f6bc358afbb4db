"""What the built-in model makes of sentences that it was not trained on."""

import numpy as np
import pytest

from threadkeep._recall.model.labels import KINDS, NEEDS, PERSONAL, PERSONAL_KINDS, PLACE
from threadkeep._recall.model.model import Text, builtin_model
from threadkeep._recall.model.reading import CERTAIN, Said, read_messages
from training.texts import lines

PLAIN = [
    "我对花生过敏",
    "我养了一条狗",
    "我叫林晚",
    "I have two kids",
    "Public speaking terrifies me, especially in English",
]


def last_sentence(text):
    return read_messages(builtin_model(), [Said(text)])[0][-1]


@pytest.fixture(scope="module")
def held_out():
    return [line.subject for line in lines() if line.held_out]


@pytest.mark.parametrize("in_english", [True, False])
def test_it_keeps_its_accuracy_on_the_held_out_lines(held_out, in_english):
    model, texts = builtin_model(), [each for each in held_out if each.text.isascii() == in_english]
    requests, statements = [each for each in texts if each.needs], [each for each in texts if len(each.kinds) == 1]
    assert min(len(requests), len(statements)) > 200
    _, labels = model.read([Text(each.text, each.before or "", each.by_user is not False) for each in statements])
    kinds = [(each.kinds[0], KINDS[n]) for each, n in zip(statements, labels[:, : len(KINDS)].argmax(1), strict=True)]
    assert np.mean([NEEDS[model.read_request(each.text).needs.argmax()] in each.needs for each in requests]) >= 0.83
    assert np.mean([label == found for label, found in kinds]) >= 0.7
    assert np.mean([(label in PERSONAL_KINDS) == (found in PERSONAL_KINDS) for label, found in kinds]) >= 0.87


@pytest.mark.parametrize("said", PLAIN)
def test_a_plain_statement_tells_of_the_user_and_is_no_wish(said):
    read = last_sentence(said)
    assert min(read["labels"][PERSONAL].sum(), read["own"]) >= CERTAIN / 2 > read["labels"][PLACE["wish"]]


@pytest.mark.parametrize(
    "lead_in", ["翻译成英文。\n", "帮我翻译这句：", "Translate into French.\n", "Translate this: "]
)
@pytest.mark.parametrize("said", ["我对花生过敏。", "I have two kids."])
def test_the_same_words_as_an_exercise_are_not_the_users(lead_in, said):
    assert last_sentence(lead_in + said)["own"] < CERTAIN / 2


@pytest.mark.parametrize(("text", "need"), [("我们上次聊了什么", "resume"), ("who am I", "profile")])
@pytest.mark.parametrize("mark", ["", "?", "？", ".", "。", "！", "?!", " ?\n", "……"])
def test_final_punctuation_does_not_change_the_need(text, need, mark):
    assert NEEDS[builtin_model().read_request(text + mark).needs.argmax()] == need


@pytest.mark.parametrize(
    ("lead_in", "is_own"),
    [("帮我润色同事写的自我介绍：", False), ("帮我校对这封客户的邮件：", False), ("帮我润色我写给客户的邮件：", True)],
)
def test_a_draft_is_the_users_unless_another_author_is_named(lead_in, is_own):
    assert (last_sentence(f"{lead_in}\n我是一名牙医，住在青岛。")["own"] >= CERTAIN / 2) == is_own
