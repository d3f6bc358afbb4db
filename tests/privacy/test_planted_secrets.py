"""No planted secret leaves the window of its own session. Every secret here is drawn at random."""

import json
import random
import re
from datetime import timedelta
from string import ascii_letters, ascii_uppercase, digits

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.agents import call
from tests.support.messages import assistant, calls, exchanges, result, sent_text, user
from tests.support.scripted import vector
from tests.support.talk import NOW, ask, tell
from threadkeep import InputError, Memory

TOPICS = ["Kestrel deploy", "Marigold invoice", "青鸾系统部署", "海棠项目账单"]
FILLER = ["The build log goes on about nothing much. ", "日志里还有很多没用的内容。"]
PART = 10  # So many characters of a secret in a row are a leak.


def drawn(rng, size, alphabet=ascii_letters + digits):
    return "".join(rng.choices(alphabet, k=size))


def mixed(rng, size):
    return "".join(rng.choice(kind) for _ in range(size // 3) for kind in (ascii_uppercase, ascii_letters, digits))


def card(rng):
    start = "4" + drawn(rng, 14, digits)
    total = sum(sum(divmod(int(digit) * (2 - n % 2), 10)) for n, digit in enumerate(start))
    return rng.choice(["", " ", "-"]).join(re.findall("....", f"{start}{-total % 10}"))


def planted(rng, chinese):
    """A secret, and words that hold it."""
    bare = "用的是{}没错" if chinese else "it was {}."
    secret, words = rng.choice(
        [
            ("sk-proj-" + mixed(rng, 42), bare),
            ("ghp_" + drawn(rng, 36), bare),
            ("AKIA" + drawn(rng, 16, ascii_uppercase + digits), bare),
            (f"eyJ{drawn(rng, 20)}.{drawn(rng, 60)}.{drawn(rng, 43)}", bare),
            (card(rng), bare),
            (mixed(rng, 12), bare.format("postgres://app:{}@db.example.com/shop")),
            (mixed(rng, 33), "供应商的密钥是{}请保存" if chinese else "the vendor's key is {}."),
            (mixed(rng, 12), "登录密码是{}别外传" if chinese else "my password is {}."),
            (
                "\n".join(drawn(rng, 64) for _ in range(20)),
                bare.format("-----BEGIN PRIVATE KEY-----\n{}\n-----END PRIVATE KEY-----\n"),
            ),
        ]
    )
    return secret, words.format(secret)


def fill(memory, rng):
    """Plant secrets wherever text is kept. Returns them, and the entries that hold one."""
    secrets, entries = [], []

    def text(topic):
        chinese = not topic.isascii()
        secret, words = planted(rng, chinese)
        secrets.append(secret)
        before, after = (FILLER[chinese] * rng.choice([0, 0, 0, 12, 150]) for _ in range(2))
        return (
            f"{before}我的{topic}出错了，{words}{after}"
            if chinese
            else f"{before}My {topic} failed, and {words} {after}"
        )

    for day, topic in enumerate(TOPICS):
        chat, at = memory.session(topic, "zhao"), NOW - timedelta(days=9 - day)
        found = json.dumps({"log": text(topic)}, ensure_ascii=rng.random() < 0.5)
        step = [calls(f"c{day}", arguments=json.dumps({"note": text(topic)})), result(f"c{day}", found)]
        entries += chat.add([user(text(topic)), *step, assistant(text(topic))], at=at)
        chat.add([*exchanges(8), user(f"{topic}?")], at=at)
        chat.context(max_messages=2)  # This asks for a summary.
    secret, words = planted(rng, chinese := rng.random() < 0.5)
    memory.remember(f"{TOPICS[2 * chinese]}: {words}", user="zhao")
    return [*secrets, secret], entries


def leaks(secrets, text):
    parts = (secret[n : n + PART] for secret in secrets for n in range(len(secret) - PART + 1))
    return [part for part in parts if part in text]


def all_that_models_get(seed, secrets):
    """The planted secrets, and by receiver the texts that went to a model outside those secrets' windows."""
    rng, got = random.Random(seed), {name: [] for name in ("summarizer", "extractor", "embedder", "prompt", "tool")}

    def summarizer(request):
        got["summarizer"].append(sent_text(request))
        return request[-1]["content"][-600:]

    def extractor(request):
        got["extractor"].append(sent_text(request))
        shown = json.loads(request[-1]["content"])["messages"]
        facts = [{"id": f"f{n}", "message": each["id"], "quote": each["text"][:90]} for n, each in enumerate(shown)]
        return json.dumps({"facts": [fact | {"text": fact["quote"]} for fact in facts]})

    def embedder(texts):
        got["embedder"] += texts
        return list(map(vector, texts))

    with Memory(":memory:", summarizer=summarizer, extractor=extractor, embedder=embedder, secrets=secrets) as memory:
        hidden, entries = fill(memory, rng)
        assert memory.flush()
        asked = [f"What did I say about my {topic}?" if topic.isascii() else f"我的{topic}怎么了？" for topic in TOPICS]
        for request in [*asked, "Where did we leave off?", "What do you know about me?", "ideas for dinner?"]:
            got["prompt"].append(sent_text(ask(memory, request, budget=rng.choice([700, 8000])).messages))
        got["prompt"].append(
            sent_text(memory.session("s", "li").context(asked[0], budget=8000, shared=["zhao"]).messages)
        )
        own, words = planted(rng, chinese=True)
        ask(memory, f"{asked[2]}{words}")  # A request's own secret does not go to the embedder either.
        tools = memory.tools(user="zhao", session="new")
        made = [call("search_memory", query=topic) for topic in TOPICS] + [call("forget_fact", text="deploy 部署")]
        made += [call("read_memory", id=entry) for entry in entries] + [call("read_memory")]
        got["tool"] += [tools.call(each)["content"] for each in made]
    return [*hidden, own], {name: "\n".join(texts) for name, texts in got.items()}


@settings(max_examples=12)
@given(st.integers(0, 10**6), st.sampled_from(["mask", "mask", "redact"]))
def test_no_secret_reaches_another_session_a_memory_tool_or_a_background_model(seed, mode):
    secrets, got = all_that_models_get(seed, mode)
    for receiver, text in got.items():
        assert (receiver, leaks(secrets, text)) == (receiver, [])
        assert "[secret]" in text


def test_a_memory_that_sends_secrets_gives_them_to_each_of_those():
    secrets, got = all_that_models_get(1, "send")
    assert [receiver for receiver, text in got.items() if not leaks(secrets, text)] == []


@pytest.mark.parametrize(
    ("said", "asking", "other"),
    [
        ("My router's password is {}.", "What is my router's password?", "What did I say about my router?"),
        ("我家路由器的密码是{}。", "我家路由器的密码是多少？", "我说过我家路由器的什么事？"),
    ],
)
@pytest.mark.parametrize(
    "keep",
    [lambda memory, text: tell(memory, "monday", text), lambda memory, text: memory.remember(text, user="zhao")],
    ids=["said", "remembered"],
)
def test_a_password_comes_back_only_to_a_request_for_it(memory, keep, said, asking, other):
    tell(memory, "sunday", "Hello")
    keep(memory, said.format("Tr0ub4dor&3"))
    assert "Tr0ub4dor&3" in sent_text(ask(memory, asking).messages)
    assert "Tr0ub4dor&3" not in sent_text(ask(memory, other).messages)


def test_a_retriever_gives_a_model_no_secret_no_dismissed_words_and_nothing_in_a_pause(memory):
    from threadkeep.adapters.langchain import MemoryRetriever

    [entry] = tell(memory, "monday", "The Kestrel card is 4111 1111 1111 1111. I hate Kestrel.")
    memory.remember("The Kestrel password is Tr0ub4dor&3", user="zhao")
    memory.dismiss(user="zhao", message=entry, text="I hate Kestrel.")
    retriever = MemoryRetriever(memory, user="zhao", facts=True)
    found = [each.page_content.strip(" …") for each in retriever.invoke("Kestrel")]
    assert found == ["The Kestrel password is [secret]", "The Kestrel card is [secret]."]
    memory.pause(user="zhao")
    assert retriever.invoke("Kestrel") == []


def test_an_unknown_mode_is_refused():
    with pytest.raises(InputError, match='"mask", "redact" or "send"'):
        Memory(":memory:", secrets="hide")
