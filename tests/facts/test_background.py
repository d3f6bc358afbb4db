"""Learning runs behind the turns, in batches, and a bad model or server costs nothing but time."""

import json
import queue
import threading

import pytest

from tests.support.extractors import Claims, claim, say, texts
from tests.support.messages import assistant, user
from tests.support.scripted import Fail, Say
from threadkeep import Extractor, InputError, Memory
from threadkeep._facts.request import INSTRUCTIONS

SCRIPT = {"花生": claim("我对花生过敏", "对花生过敏"), "Porto": claim("I live in Porto", "Live in Porto")}
ANSWER = json.dumps({"facts": [claim("I live in Porto", "Live in Porto")]})


def add(memory, *said, session="monday"):
    for text in said:
        memory.session(session, user="ann").add([user(text), assistant("OK")])


def test_200_exchanges_take_at_most_15_calls():
    with Memory(":memory:", extractor=(model := Claims(SCRIPT))) as memory:
        said = [f"第 {n} 个问题：怎么煮米饭？" if n % 2 else f"Question {n}: how is rice cooked?" for n in range(199)]
        add(memory, *said, "我对花生过敏。")
        assert memory.flush()
        assert memory.usage()["extractor_calls"] == len(model.requests) <= 15
        assert [message["text"] for asked in model.requests for message in asked["messages"]][:-1] == said
        assert texts(memory) == ["对花生过敏"]


def test_a_turn_does_not_wait_and_a_message_erased_meanwhile_leaves_nothing():
    asked, go_on = threading.Event(), threading.Event()

    def model(request):
        asked.set()
        assert go_on.wait(60)
        return Claims(SCRIPT)(request)

    with Memory(":memory:", extractor=Extractor(model, batch=2)) as memory:
        add(memory, "I live in Porto.", "我对花生过敏。")
        assert asked.wait(60)
        chat = memory.session("monday", user="ann")
        assert chat.context("Hello", budget=1000).degraded == []
        memory.forget(user="ann", message=chat.entries()[0].id)
        go_on.set()
        assert memory.flush()
        assert texts(memory, superseded=True) == ["对花生过敏"]


def test_a_message_that_completes_a_batch_is_read_with_its_final_reply():
    requests = queue.SimpleQueue()

    def model(request):
        requests.put(json.loads(request[-1]["content"])["messages"])
        return '{"facts": []}'

    with Memory(":memory:", extractor=Extractor(model, batch=2)) as memory:
        add(memory, "Hello.")
        chat = memory.session("monday", user="ann")
        chat.add({"role": "user", "content": "Fix the build."})
        memory.session("tuesday", user="ann").add([user("Thanks."), assistant("Welcome.")])
        assert [message["text"] for message in requests.get(timeout=60)] == ["Hello.", "Thanks."]
        add(memory, "Goodbye.", session="tuesday")
        chat.add(assistant("Pinning numpy failed."))
        assert [message["reply"] for message in requests.get(timeout=60)] == ["Pinning numpy failed.", "OK"]


def test_a_message_that_gets_no_reply_is_read_after_the_wait():
    asked = threading.Event()
    with Memory(":memory:", extractor=Extractor(lambda request: asked.set() or ANSWER, wait=0.01)) as memory:
        memory.session("monday", user="ann").add(user("I live in Porto."))
        assert asked.wait(60)


def test_two_processes_read_each_message_once_and_resume_where_one_stopped(store):
    with Memory(store) as without_extractor:
        add(without_extractor, "I live in Porto.", *(f"Note {n}." for n in range(8)), "我对花生过敏。")
    model = Claims(SCRIPT)

    def dies_after_one_batch(request):
        return "" if model.requests else model(request)

    with Memory(store, extractor=Extractor(dies_after_one_batch, batch=2)) as first:
        assert not first.flush()
    with (
        Memory(store, extractor=Extractor(model, batch=2)) as one,
        Memory(store, extractor=Extractor(model, batch=2)) as two,
    ):
        other = threading.Thread(target=two.flush)
        other.start()
        assert one.flush()
        other.join()
        assert (len(model.requests), texts(one)) == (5, ["Live in Porto", "对花生过敏"])


@pytest.mark.parametrize(
    "answer",
    [
        "",
        "   ",
        "Sure!",
        "[]",
        '{"facts": 3}',
        '{"facts": [1, {"text": "x"}]}',
        '{"facts": [',
        "{" * 10**5,
        '{"a":' * 10**4,
    ],
    ids=lambda answer: answer[:12],
)
def test_bad_output_changes_nothing_and_shows_for_that_user_alone(answer):
    answers = [answer]
    with Memory(":memory:", extractor=lambda request: answers[0]) as memory:
        add(memory, "I live in Porto.")
        assert not any(memory.flush() for _ in range(4))
        assert texts(memory) == []
        assert "Learning facts is behind" in memory.session("monday", user="ann").context(budget=1000).degraded[0]
        assert memory.session("monday", user="bob").context("Hi", budget=1000).degraded == []
        assert memory.usage()["extractor_failures"] == memory.usage()["extractor_calls"]
        answers[0] = f"Here you are:\n```json\n{ANSWER}\n```"
        assert memory.flush()
        assert texts(memory) == ["Live in Porto"]
        assert memory.session("monday", user="ann").context(budget=1000).degraded == []


def test_a_model_that_echoes_its_instructions_leaves_no_fact():
    with Memory(":memory:", extractor=lambda request: INSTRUCTIONS) as memory:
        add(memory, "I like kiwi.")
        assert not memory.flush()
        assert texts(memory) == []


def test_one_message_that_is_always_refused_does_not_hold_up_the_rest():
    def model(request):
        if "forbidden" in request[-1]["content"]:
            raise RuntimeError("Content filter")
        return Claims(SCRIPT)(request)

    with Memory(":memory:", extractor=model) as memory:
        add(memory, "I live in Porto.", "Something forbidden.", "我对花生过敏。")
        assert any(memory.flush() for _ in range(8))
        assert texts(memory) == ["Live in Porto", "对花生过敏"]


def test_a_session_that_is_given_to_a_user_is_read():
    with Memory(":memory:", extractor=Claims(SCRIPT)) as memory:
        memory.session("visit").add({"role": "user", "content": "I live in Porto."})
        say(memory, "我对花生过敏。")
        memory.session("visit").assign("ann")
        assert memory.flush()
        assert texts(memory) == ["对花生过敏", "Live in Porto"]


@pytest.mark.parametrize(
    ("refusal", "sent"),
    [
        ("This response_format type is unavailable now", {"enable_thinking", "max_tokens"}),
        ("The value of the enable_thinking parameter is restricted to True", {"response_format"}),
        (
            "This model only support stream mode, please enable the stream parameter",
            {"enable_thinking", "max_tokens", "response_format", "stream", "stream_options"},
        ),
    ],
)
def test_an_option_that_the_server_refuses_is_changed_for_good(scripted, refusal, sent):
    scripted.script(Fail(400, refusal), Say(ANSWER), Say(ANSWER))
    with Memory(":memory:", extractor=Extractor("dashscope:any", base_url=scripted.url, api_key="key")) as memory:
        say(memory, "I live in Porto.")
        say(memory, "Thanks.")
        assert texts(memory) == ["Live in Porto"]
    first, *later = scripted.requests
    assert first.body["response_format"] == {"type": "json_object"}
    assert [request.body.keys() - {"model", "messages"} for request in later] == [sent, sent]


@pytest.mark.parametrize("settings", [{"batch": 0}, {"wait": -1}, {"input_tokens": 10}, {"timeout": "soon"}])
def test_bad_settings_are_refused(settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        Extractor("ollama:any", **settings)
