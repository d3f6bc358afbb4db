import json
import time
from urllib.parse import quote

import openai
import pytest

from tests.support import loops
from tests.support.scripted import Fail, Say, chunk
from tests.support.server import serving, until
from tests.support.services import free_port
from threadkeep import Memory
from threadkeep._engine import session_log
from threadkeep._server.app import create_app
from threadkeep._server.settings import Settings

PATH = "/v1/chat/completions"
FULL = {"X-Threadkeep-User": "zhao", "X-Threadkeep-Session": "monday"}
NEW = FULL | {"X-Threadkeep-History": "new"}
CALL = {"id": "c1", "type": "function", "function": {"name": "weather", "arguments": '{"city": "北京", "days": 1}'}}
both_ways = pytest.mark.parametrize("stream", [False, True])
both_modes = pytest.mark.parametrize("headers", [FULL, NEW], ids=["full", "new"])


def body(*turns, **fields):
    """Texts are the user's and the assistant's in turn."""
    roles = ("user", "assistant")
    messages = [{"role": roles[n % 2], "content": t} if isinstance(t, str) else t for n, t in enumerate(turns)]
    return {"model": "m", "messages": messages} | fields


def ask(proxy, *turns, headers=FULL, path=PATH, **fields):
    return proxy.post(path, json=body(*turns, **fields), headers=headers)


def live(chat):
    return [message["content"] for message in chat.messages()]


def log(chat):
    return [entry.message["content"] for entry in chat.entries(superseded=True)]


def sdk(proxy, headers=FULL, **options):
    return openai.OpenAI(base_url=f"{proxy.base_url}/v1", api_key="sk-secret", default_headers=headers, **options)


class TestNaming:
    def test_a_request_that_names_nobody_passes_unchanged_and_is_not_stored(self, proxy, scripted, memory):
        sent = body("你好", {"role": "function", "content": "x" * 9000}, top_k=3)
        assert proxy.post(PATH, json=sent).json()["choices"][0]["message"]["content"] == "OK"
        assert scripted.requests[0].body == sent
        assert (memory.users(), memory.sessions()) == ([], [])

    @pytest.mark.parametrize("user", ["赵", "a/sessions/b", "100% v1?"])
    def test_ids_are_percent_encoded_in_headers_and_paths(self, proxy, memory, user):
        encoded = quote(user, safe="")
        ask(proxy, "一", headers=NEW | {"X-Threadkeep-User": encoded})
        ask(proxy, "一", "OK", "二", headers={}, path=f"/users/{encoded}/sessions/monday{PATH}")
        assert live(memory.session("monday", user)) == ["一", "OK", "二", "OK"]

    def test_a_header_may_be_plain_utf8_and_a_session_alone_is_anonymous(self, proxy, memory):
        ask(proxy, "hi", headers={"X-Threadkeep-Session": "周一".encode()})
        assert live(memory.session("周一")) == ["hi", "OK"]

    def test_with_a_user_alone_a_session_that_a_program_named_is_left_as_it_is(self, proxy, memory):
        named = memory.session("chat-1", "zhao")
        named.add(body("你好", "你好！", "我是兽医", "好的")["messages"])
        ask(proxy, "你好", "你好！", "今天几号？", headers={}, path=f"/users/zhao{PATH}")
        assert live(named) == ["你好", "你好！", "我是兽医", "好的"]
        assert len(memory.sessions("zhao")) == 2

    def test_with_a_user_alone_each_conversation_finds_its_own_session(self, proxy, scripted, memory):
        scripted.default = lambda request: f"r{len(scripted.requests)}"
        for turns in (
            ["你好"],
            ["你好", "r1", "我是兽医"],
            ["你好"],
            ["你好", "r3", "当兽医真的很累吗"],
            ["我是兽医", "r2", "对"],
            ["你好", "r3", "当兽医真的很累不"],
        ):
            ask(proxy, *turns, headers={}, path=f"/users/zhao{PATH}")
        assert [live(memory.session(info.id, "zhao")) for info in memory.sessions("zhao")] == [
            ["你好", "r3", "当兽医真的很累不", "r6"],
            ["你好", "r1", "我是兽医", "r2", "对", "r5"],
        ]
        assert "r1" not in str(scripted.requests[3].messages[:-1])

    def test_one_users_memory_never_reaches_another(self, proxy, scripted):
        ask(proxy, "我的密码是 7391")
        ask(proxy, "我的密码是什么", headers=FULL | {"X-Threadkeep-User": "qian"})
        assert "7391" not in scripted.requests[1].text

    @pytest.mark.parametrize(
        ("headers", "path", "content", "told"),
        [
            (FULL | {"X-Threadkeep-User": ""}, PATH, body("hi"), "non-empty"),
            (FULL | {"X-Threadkeep-User": "%ff"}, PATH, body("hi"), "UTF-8"),
            (FULL | {"X-Threadkeep-History": "some"}, PATH, body("hi"), "'some'"),
            (FULL, f"/users/qian{PATH}", body("hi"), "more than one user"),
            (FULL, PATH, [], "messages"),
            (FULL, PATH, body(), "no message"),
            (FULL, PATH, body("hi", {"role": "robot"}), "messages[1].role"),
            (FULL, PATH, body("hi", tools={"type": "function"}), "tool schemas"),
            (NEW, PATH, body("hi", tools=["天气"]), "tool schemas"),
        ],
    )
    def test_a_bad_request_is_explained_and_goes_nowhere(self, proxy, scripted, memory, headers, path, content, told):
        response = proxy.post(path, json=content, headers=headers)
        assert response.status_code == 400
        assert told in response.json()["error"]["message"]
        assert (scripted.requests, memory.users()) == ([], [])


class TestHistory:
    @both_ways
    def test_a_resent_history_stores_its_tail_and_two_oks_both_stay(self, proxy, chat, stream):
        for turns in (["ok"], ["ok", "OK", "ok"], ["ok", "OK", "ok", "OK", "ok"]):
            ask(proxy, *turns, stream=stream)
        assert log(chat) == live(chat) == ["ok", "OK"] * 3

    def test_a_client_may_send_only_what_is_new(self, proxy, scripted, chat):
        for _ in range(2):
            ask(proxy, "好", headers=NEW)
        assert log(chat) == ["好", "OK"] * 2
        assert scripted.requests[1].messages == body("好", "OK", "好")["messages"]

    def test_an_edit_and_a_regeneration_follow_the_client_and_lose_nothing(self, proxy, scripted, chat):
        scripted.script("a", "b", "c", "d")
        for turns in (["hi"], ["hi", "a", "去北京"], ["hi", "a", "去上海"], ["hi", "a", "去上海"]):
            ask(proxy, *turns)
        assert scripted.requests[3].messages == body("hi", "a", "去上海")["messages"]
        assert live(chat) == ["hi", "a", "去上海", "d"]
        assert log(chat) == ["hi", "a", "去北京", "b", "去上海", "c", "d"]

    def test_a_changing_system_message_is_sent_and_disturbs_nothing(self, proxy, scripted, chat):
        for clock, turns in (("9:00", ["一"]), ("9:01", ["一", "OK", "二"])):
            ask(proxy, {"role": "system", "content": clock}, *body(*turns)["messages"])
        assert scripted.requests[1].messages[0] == {"role": "system", "content": "9:01"}
        assert log(chat) == ["一", "OK", "二", "OK"]

    @both_ways
    def test_a_tool_call_is_recognised_however_it_is_echoed(self, proxy, scripted, chat, stream):
        scripted.script(Say("查一下", {"tool_calls": [CALL], "reasoning_content": "hmm"}, "tool_calls"))
        ask(proxy, "天气？", stream=stream)
        call = CALL | {"function": {"name": "weather", "arguments": '{"days":1,"city":"\\u5317\\u4eac"}'}}
        echo = {"role": "assistant", "content": [{"type": "text", "text": "查一下"}], "refusal": None}
        ask(proxy, "天气？", echo | {"tool_calls": [call]}, {"role": "tool", "tool_call_id": "c1", "content": "晴"})
        assert log(chat) == ["天气？", "查一下", "晴", "OK"]
        assert scripted.requests[1].messages[1]["reasoning_content"] == "hmm"

    def test_a_long_history_is_cut_to_the_budget_and_recalled(self, proxy, scripted):
        filler = [f"Some talk about nothing, number {n}." for n in range(400)]
        ask(proxy, "我的猫叫团子", "好", *filler, "我的猫叫什么？")
        assert len(scripted.requests[0].messages) < 100
        assert "团子" in scripted.requests[0].messages[-1]["content"]


class TestFaithfulness:
    def test_fields_usage_and_the_key_pass_through(self, proxy, scripted):
        scripted.script(Say("好", {"mood": "glad"}, prompt_tokens=7))
        reply = sdk(proxy).chat.completions.create(**body("hi"), extra_body={"top_k": 3})
        assert (reply.usage.prompt_tokens, reply.choices[0].message.mood) == (7, "glad")
        request = scripted.requests[0]
        assert request.body == body("hi", top_k=3)
        assert request.headers["authorization"] == "Bearer sk-secret"
        assert not [name for name in request.headers if "threadkeep" in name]

    def test_a_cache_marker_on_the_system_message_is_kept_before_older_ones(self, proxy, scripted):
        def marked(role, text):
            return {"role": role, "content": [{"type": "text", "text": text, "cache_control": {"type": "ephemeral"}}]}

        for text in "一二三四五":
            ask(proxy, marked("system", "Be brief."), marked("user", text), headers=NEW)
        sent = [message for message in scripted.requests[-1].messages if "cache_control" in str(message)]
        assert sent == [marked("system", "Be brief."), *(marked("user", text) for text in "三四五")]

    def test_the_schema_of_the_reply_counts_against_the_budget(self, proxy, scripted):
        talk = [f"Some talk about nothing, number {n}." for n in range(401)]
        form = {"type": "json_schema", "json_schema": {"name": "a", "description": "word " * 250, "schema": {}}}
        ask(proxy, *talk)
        ask(proxy, *talk, response_format=form)
        plain, formed = scripted.requests
        assert formed.body["response_format"] == form
        assert "tools" not in formed.body
        assert len(formed.messages) < len(plain.messages)
        form["json_schema"]["description"] *= 100
        refused = ask(proxy, "hi", response_format=form)
        assert (refused.status_code, refused.json()["error"]["type"]) == (422, "budget_error")

    def test_a_stream_arrives_byte_for_byte(self, proxy, scripted):
        chunks = [chunk(content="你"), {"odd": 1}, chunk("stop"), chunk() | {"choices": [], "usage": {"n": 1}}]
        scripted.script(Say(chunks=chunks))
        events = [*map(json.dumps, chunks), "[DONE]"]
        assert ask(proxy, "hi", stream=True).text == "".join(f"data: {event}\n\n" for event in events)

    @pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
    def test_a_stream_is_stored_with_any_line_ending_that_clients_read(self, proxy, scripted, chat, end):
        events = [json.dumps(chunk(content="你")), json.dumps(chunk("stop", content="好")), "[DONE]"]
        stream = "".join(f"data: {event}{end}{end}" for event in events).encode()
        scripted.script(Fail(200, body=stream, headers={"Content-Type": "text/event-stream"}))
        chunks = sdk(proxy).chat.completions.create(**body("hi"), stream=True)
        assert "".join(each.choices[0].delta.content for each in chunks) == "你好"
        assert live(chat) == ["hi", "你好"]

    def test_the_first_token_is_not_held_back(self, proxy, scripted):
        scripted.script(Say("第一块儿第二块儿", hold_after=1))
        with sdk(proxy).chat.completions.create(**body("hi"), stream=True) as stream:
            assert next(stream).choices[0].delta.content == "第一块儿"

    def test_the_reply_is_stored_before_its_end_is_seen_and_what_comes_later_is_added(self, proxy, scripted, chat):
        scripted.script(Say(chunks=[chunk("stop", content="好"), chunk(signature="s")], hold_after=1))
        stream = sdk(proxy).chat.completions.create(**body("hi"), stream=True)
        assert next(stream).choices[0].finish_reason == "stop"
        assert live(chat) == ["hi", "好"]
        scripted.release.set()
        list(stream)
        assert chat.messages()[1:] == [{"role": "assistant", "content": "好", "signature": "s"}]

    @pytest.mark.parametrize("base", ["/v1", "/users/zhao/sessions/monday/v1"])
    def test_models_are_listed(self, proxy, base):
        assert proxy.get(f"{base}/models").json()["data"][0]["id"] == "scripted"

    @both_ways
    def test_an_upstream_error_passes_as_it_is(self, proxy, scripted, stream):
        scripted.script(Fail(429, body=b'[{"error": "slow"}]', headers={"Retry-After": "7"}))
        response = ask(proxy, "hi", stream=stream)
        assert (response.status_code, response.text) == (429, '[{"error": "slow"}]')
        assert response.headers["retry-after"] == "7"

    def test_a_redirect_is_not_followed(self, proxy, scripted):
        scripted.script(Fail(307, headers={"Location": f"{scripted.url}/chat/completions"}))
        assert ask(proxy, "hi").status_code == 502
        assert len(scripted.requests) == 1

    def test_another_of_openais_routes_is_told_which_ones_there_are(self, proxy):
        with pytest.raises(openai.NotFoundError, match=r"/v1/batches.*/v1/chat/completions"):
            sdk(proxy).batches.list()

    def test_without_an_upstream_the_routes_say_so(self, serve):
        assert "--upstream" in ask(serve(), "hi").json()["error"]["message"]


class TestFaults:
    @both_modes
    @pytest.mark.parametrize("fault", [Fail(500), Say(drop_after=0)])
    def test_a_retry_after_a_failure_adds_no_duplicate(self, proxy, scripted, chat, headers, fault):
        scripted.script(fault)
        assert ask(proxy, "你好", headers=headers).status_code in (500, 502)
        ask(proxy, "你好", headers=headers)
        assert log(chat) == ["你好", "OK"]

    @both_modes
    def test_a_stream_that_breaks_is_an_error_and_can_be_retried(self, proxy, scripted, chat, headers):
        scripted.script(Say("一二三四五六", drop_after=1))
        with pytest.raises(openai.APIError, match="connection"):
            list(sdk(proxy, headers).chat.completions.create(**body("hi"), stream=True))
        assert chat.entries()[-1].metadata == {"cut_short": "interrupted"}
        ask(proxy, "hi", headers=headers)
        assert (live(chat), log(chat)) == (["hi", "OK"], ["hi", "一二三四", "OK"])

    @both_modes
    def test_a_client_that_hangs_up_leaves_what_it_saw_and_can_retry(self, proxy, scripted, chat, headers):
        scripted.script(Say("一二三四五六", hold_after=1))
        with sdk(proxy, headers).chat.completions.create(**body("hi"), stream=True) as stream:
            next(stream)
        until(lambda: live(chat) == ["hi", "一二三四"])
        ask(proxy, "hi", headers=headers)
        assert live(chat) == ["hi", "OK"]

    @both_modes
    def test_a_retry_that_overtakes_its_first_try_leaves_one_reply(self, proxy, scripted, chat, headers):
        scripted.script(Say("一二三四五六", hold_after=1))
        with sdk(proxy, headers).chat.completions.create(**body("hi"), stream=True) as stream:
            next(stream)
            ask(proxy, "hi", headers=headers)
        until(lambda: len(log(chat)) == 3)
        assert live(chat) == ["hi", "OK"]

    @pytest.mark.parametrize(
        ("first", "second", "count"),
        [
            ({}, {"X-Stainless-Retry-Count": "1"}, 1),
            ({"Idempotency-Key": "a"}, {"Idempotency-Key": "a"}, 1),
            ({"Idempotency-Key": "a"}, {"Idempotency-Key": "b"}, 2),
        ],
    )
    def test_a_client_can_mark_a_retry_of_what_was_answered(self, proxy, chat, first, second, count):
        ask(proxy, "ok", headers=NEW | first)
        ask(proxy, "ok", headers=NEW | second)
        assert live(chat) == ["ok", "OK"] * count

    def test_overlapping_questions_each_keep_their_reply(self, proxy, scripted, chat):
        def after_the_first_reply(request):
            scripted.release.set()
            until(lambda: "第一个回答" in live(chat))
            return "第二个回答"

        scripted.script(Say("第一个回答", hold_after=1), after_the_first_reply)
        with sdk(proxy, NEW).chat.completions.create(**body("一"), stream=True):
            ask(proxy, "二", headers=NEW)
        assert live(chat) == ["一", "二", "第一个回答", "第二个回答"]

    def test_a_message_that_the_upstream_refuses_does_not_spoil_the_session(self, proxy, scripted, chat):
        scripted.script("OK", Fail(400, "Content not allowed"))
        for text in ("一", "bad", "二"):
            ask(proxy, text, headers=NEW)
        assert "bad" not in scripted.requests[2].text
        assert log(chat) == ["一", "OK", "bad", "二", "OK"]

    @both_modes
    def test_a_prompt_that_cannot_fit_is_not_retried_and_does_not_spoil_the_session(self, proxy, scripted, headers):
        too_long = body({"role": "system", "content": "规则。" * 1000}, {"role": "user", "content": "一"})
        with pytest.raises(openai.UnprocessableEntityError) as refused:
            sdk(proxy, headers).chat.completions.create(**too_long)
        assert (refused.value.type, refused.value.request.headers["x-stainless-retry-count"]) == ("budget_error", "0")
        ask(proxy, "二", headers=headers)
        assert [sent.text for sent in scripted.requests] == ["二"]

    def test_a_server_that_stops_keeps_the_replies_that_it_cuts_short(self, scripted, tmp_path, monkeypatch):
        monkeypatch.setattr(session_log, "count_tokens", lambda rows: time.sleep(0.2))  # As on a busy machine.
        scripted.script(Say("一二三四五六", hold_after=1))
        app = create_app(Memory(tmp_path / "memory.db"), Settings(upstream=scripted.url), closes=True)
        with serving(app, seconds_to_finish=0) as url:
            client = openai.OpenAI(base_url=f"{url}/v1", api_key="none", default_headers=FULL)
            next(stream := client.chat.completions.create(**body("hi"), stream=True))
        stream.close()
        with Memory(tmp_path / "memory.db") as memory:
            assert live(memory.session("monday", "zhao")) == ["hi", "一二三四"]

    def test_a_prompt_that_is_too_long_is_shortened_while_it_can_be(self, proxy, scripted):
        too_long = Fail(400, "maximum context length is 500 tokens")
        scripted.script(too_long, "OK", too_long)
        assert ask(proxy, *[f"message number {n}" for n in range(201)]).status_code == 200
        assert len(scripted.requests[1].messages) < len(scripted.requests[0].messages)
        assert "500 tokens" in ask(proxy, "hi", headers={"X-Threadkeep-Session": "short"}).text

    def test_a_user_erased_during_a_reply_stays_erased(self, proxy, scripted, memory):
        scripted.script(Say("一二三四五六", hold_after=1))
        stream = sdk(proxy).chat.completions.create(**body("hi"), stream=True)
        memory.forget(user="zhao")
        scripted.release.set()
        list(stream)
        assert memory.users() == []

    @both_ways
    def test_a_reply_that_cannot_be_stored_is_not_reported_as_finished(self, proxy, scripted, memory, stream):
        scripted.script(lambda request: memory.close() or "OK")
        response = ask(proxy, "hi", stream=stream)
        assert "unavailable_error" in response.text
        assert '"stop"' not in response.text

    def test_an_upstream_that_is_down_is_named(self, serve, chat):
        host = f"127.0.0.1:{free_port()}"
        response = ask(serve(upstream=f"http://{host}/v1"), "hi")
        assert response.status_code == 502
        assert host in response.json()["error"]["message"]
        assert live(chat) == ["hi"]


def test_the_python_sdk_talks_to_real_ollama(serve, ollama, chat):
    client = sdk(serve(upstream=ollama.url, budget=500, provider="ollama"))
    assert f"{ollama.model}:latest" in [model.id for model in client.models.list()]
    messages = [{"role": "user", "content": "Hello, I am a vet."}]
    first = client.chat.completions.create(model=ollama.model, messages=messages).choices[0].message
    messages += [first, {"role": "user", "content": "What is my job?"}]
    options = {"stream": True, "stream_options": {"include_usage": True}}
    *chunks, last = client.chat.completions.create(model=ollama.model, messages=messages, **options)
    assert last.usage.prompt_tokens
    second = "".join(each.choices[0].delta.content or "" for each in chunks)
    assert log(chat) == ["Hello, I am a vet.", first.content, "What is my job?", second]
    with pytest.raises(openai.NotFoundError, match="absent"):
        client.chat.completions.create(model="absent", messages=messages)


def test_a_long_tool_run_is_condensed_and_stays_whole_in_the_log(serve, scripted, chat):
    steps = [message for n in range(20) for message in loops.step(n)]
    ask(serve(upstream=scripted.url, budget=4000), loops.RULE, "好的", loops.REQUEST, *steps)
    sent = [message["content"] for message in scripted.requests[0].messages]
    assert sent[:4] == [loops.RULE, "好的", loops.REQUEST, "笔记 0。"]
    assert "lines cut" in sent[4]
    assert chat.messages()[3:-1] == steps
