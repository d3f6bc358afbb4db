"""What a client leaves out stays in memory, and each request is answered for its own question."""

import gzip
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from random import Random

import pytest
import zstandard

from tests.support.clients import COMPACTIONS, SUMMARY
from tests.support.messages import assistant, calls, exchanges, result, system, user
from tests.support.scripted import Fail
from threadkeep._base.json import to_json
from threadkeep._server.guard import MAX_BODY

PATH = "/v1/chat/completions"
MONDAY = "/users/zhao/sessions/monday"
MARK = re.compile(r"mark\d+x")


def last_mark(request):
    return (MARK.findall(str(request.messages[-1]["content"])) or ["none"])[-1]


@pytest.fixture
def ask(proxy, scripted):
    numbers = count()
    scripted.default = lambda request: f"Reply {next(numbers)}, which is about {last_mark(request).upper()[::-1]}."

    def ask(messages, base=MONDAY):
        response = proxy.post(base + PATH, json={"model": "m", "messages": messages})
        assert response.status_code == 200, response.text
        return response.json()["choices"][0]["message"]

    return ask


@pytest.mark.parametrize("base", ["/users/{}/sessions/monday", "/users/{}"])
@pytest.mark.parametrize("seed", range(8))
def test_nothing_said_leaves_search_without_an_edit_or_a_deletion(ask, scripted, memory, base, seed):
    random, base, marks, history, said = Random(seed), base.format("zhao"), count(), [], []

    def new_mark():
        said.append(f"mark{next(marks)}x")
        return said[-1]

    def answered(messages):
        reply = ask(messages, base)
        assert MARK.findall(messages[-1]["content"])[-1].upper()[::-1] in reply["content"], (
            messages,
            scripted.requests[-1].messages,
        )
        return [*messages, reply]

    def overlapping(requests):
        all_in, plain = threading.Barrier(len(requests), timeout=60), scripted.default
        scripted.script(*[lambda request: (all_in.wait(), plain(request))[1]] * len(requests))
        with ThreadPoolExecutor(len(requests)) as pool:
            return list(pool.map(answered, requests))

    for _ in range(14):
        habit = random.choice(["talk", "talk", "tools", "compact", "overlap", "side"])
        if habit == "compact" and history:
            history = random.choice(COMPACTIONS)(history)
        if habit == "side":
            answered([user(f"顺便问一下 {new_mark()}")])
        if habit == "overlap":
            history = random.choice(overlapping([[*history, user(f"And {new_mark()}?")] for _ in range(3)]))
        asked = [user(f"请记下 {new_mark()}")]
        if habit == "tools":
            asked += [calls(said[-1].upper()), result(said[-1].upper(), f"The file says {new_mark()}")]
        history = answered([*history, *asked])
        found = {mark: [hit for hit in memory.search(mark, user="zhao") if mark in hit.text] for mark in said}
        assert [mark for mark, hits in found.items() if not hits] == []
        if "sessions" in base:
            assert [mark for mark, hits in found.items() if len(hits) > 1] == []


@pytest.mark.parametrize("compact", COMPACTIONS[1:4])
def test_after_a_compaction_the_window_follows_the_client_and_recall_has_the_rest(ask, scripted, compact):
    history = [user("Where is the key?"), assistant("The spare key is under the blue flowerpot."), *exchanges(4)]
    history.append(ask([*history, user("Thanks")]))
    history = compact([*history[:-1], user("Thanks"), history[-1]])
    for question in ("Go on", "Where did you say the spare key is?"):
        history += [user(question), ask([*history, user(question)])]
    *window, last = scripted.requests[-1].messages
    assert ("flowerpot" in str(window), "flowerpot" in last["content"], SUMMARY in str(window)) == (False, True, True)


def test_blanked_results_are_stored_once_and_stay_blank_in_the_window(ask, scripted, chat):
    for done in range(1, 7):
        steps = [(calls(f"c{n}"), result(f"c{n}", f"Body {n}" if n >= done - 2 else "[cleared]")) for n in range(done)]
        ask([user("Fix it"), *(message for step in steps for message in step)])
    stored = [entry for entry in chat.entries(superseded=True) if entry.message["role"] == "tool"]
    assert [(entry.message["content"], entry.superseded) for entry in stored] == [
        (f"Body {n}", False) for n in range(6)
    ]
    sent = [message["content"] for message in scripted.requests[-1].messages if message["role"] == "tool"]
    assert sent == ["[cleared]"] * 4 + ["Body 4", "Body 5"]


def test_chats_that_open_with_the_same_greeting_are_kept_apart(ask, scripted, memory):
    for opening in ([assistant("Hi, I'm Mia."), user("hi")], [user("hello")]):
        scripted.script("Hello! How can I help you today?")
        history = [*opening, ask(opening, "/users/zhao")]
        greeted = list(history)
        for question in ("My locker code is 4471.", "Thanks"):
            history += [user(question), ask([*history, user(question)], "/users/zhao")]
        ask(opening, "/users/zhao")
        ask([*greeted, user("What is 2+2?")], "/users/zhao")
    assert sorted(info.messages for info in memory.sessions("zhao")) == [2, 3, 4, 5, 6, 7]


def test_a_shorter_retry_keeps_its_own_question_when_another_request_came_between(ask, serve, scripted):
    history, other = exchanges(30), serve(upstream=scripted.url, budget=1000)

    def overtaken(request):
        other.post(MONDAY + PATH, json={"messages": [*history, user("mark2x")]}).raise_for_status()
        return Fail(400, "This model's maximum context length is 4096 tokens")

    scripted.script(overtaken)
    ask([*history, user("mark1x")])
    assert [MARK.findall(request.text) for request in scripted.requests] == [["mark1x"], ["mark2x"], ["mark1x"]]


def test_erasure_reaches_the_copies_that_an_edit_made(ask, memory, chat):
    history = []
    for question in ("Hello there", "I like trams a lot", "My PIN is 778899.", "thanks"):
        history += [user(question), ask([*history, user(question)])]
    history[3] = assistant("An edited reply")
    ask([*history, user("more")])
    assert memory.forget(user="zhao", message=memory.search("PIN 778899", user="zhao")[0].id) == 1
    assert "778899" not in str(chat.entries(superseded=True))


@pytest.mark.parametrize("base", [MONDAY, "/users/zhao"])
@pytest.mark.parametrize("whole_user", [False, True])
def test_an_erased_session_does_not_come_back_when_the_client_resends_it(ask, scripted, memory, base, whole_user):
    history = []
    for question in ("My PIN is 778899.", "我的密码是 4417", "thanks"):
        history += [user(question), ask([*history, user(question)], base)]
    memory.forget(user="zhao", session=None if whole_user else memory.sessions("zhao")[0].id)
    for question in ("Anything else?", "And now?"):
        history += [user(question), ask([*history, user(question)], base)]
    [info] = memory.sessions("zhao")
    assert memory.session(info.id, "zhao").messages() == history[-4:]
    assert "778899" not in scripted.requests[-1].text


def test_a_system_message_in_mid_conversation_keeps_its_place(ask, scripted):
    sent = [system("Be brief."), user("你好"), system("It is raining."), assistant("你好"), user("带伞吗")]
    ask(sent)
    assert scripted.requests[-1].messages == sent


def test_a_temporary_chat_is_not_stored_with_a_scoped_token(serve, scripted, memory):
    server = serve(upstream=scripted.url, token=(token := "a-token-for-this-test"))
    scoped = server.post("/api/tokens", json={"user": "zhao"}, headers={"X-Threadkeep-Token": token}).json()["token"]
    headers = {"X-Threadkeep-Token": scoped, "X-OpenWebUI-Chat-Id": "local:a"}
    assert server.post(PATH, json={"messages": [user("秘密")]}, headers=headers).status_code == 200
    naming = {"input": "Go on", "previous_response_id": "resp_of_another"}
    assert server.post("/v1/responses", json=naming, headers=headers).status_code == 403
    assert memory.users() == []


@pytest.mark.parametrize(("encoding", "compress"), [("gzip", gzip.compress), ("zstd", zstandard.compress)])
def test_a_compressed_body_is_read_within_the_size_limit(proxy, scripted, chat, encoding, compress):
    def status(body, named=encoding):
        return proxy.post(MONDAY + PATH, content=body, headers={"Content-Encoding": named}).status_code

    assert status(compress(to_json({"messages": [user("你好")]}))) == 200
    assert (chat.messages()[0], "content-encoding" in scripted.requests[0].headers) == (user("你好"), False)
    assert [status(compress(b" " * (MAX_BODY + 1))), status(b"not that"), status(b"{}", "br")] == [413, 400, 415]
