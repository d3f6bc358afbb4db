import anthropic
import pytest

from tests.support import native
from tests.support.messages import assistant, exchanges, user
from tests.support.native import text, thinking, tool_result, tool_use
from tests.support.scripted import Fail

ASKING = {"model": "m", "max_tokens": 100}
both_ways = pytest.mark.parametrize("stream", [False, True])


def sdk(server, session="monday", **options):
    url = f"{server.base_url}/users/zhao/sessions/{session}"
    return anthropic.Anthropic(**{"base_url": url, "api_key": "sk-secret", "max_retries": 0} | options)


def reply(client, messages, stream, **fields):
    if not stream:
        return client.messages.create(**ASKING | fields, messages=messages)
    with client.messages.stream(**ASKING | fields, messages=messages) as events:
        return events.get_final_message()


def looks_up_twice(body):
    """A model that thinks, makes two rounds of calls for each question, and then answers."""
    last = body["messages"][-1]["content"]
    step = int(last[0]["tool_use_id"].rpartition("_")[2]) if isinstance(last, list) and "tool_use_id" in last[0] else 0
    looks_up_twice.calls += 1
    calls = [tool_use(f"toolu_{looks_up_twice.calls}{side}_{step + 1}", city="杭州") for side in "ab"]
    return [thinking(), *(calls if step < 2 else [text(f"第{looks_up_twice.calls}个回答")])]


looks_up_twice.calls = 0


@both_ways
def test_a_conversation_with_tools_outgrows_the_budget_and_is_recalled_in_a_new_session(serve, claude, chat, stream):
    server, messages = serve(upstream=claude.url, budget=900), []
    claude.default = looks_up_twice
    for question in ["我的储物柜密码是 4417。", *(f"第{n}天的天气？" for n in range(5))]:
        messages.append(user(question))
        while messages[-1]["role"] == "user":
            answer = reply(sdk(server), messages, stream, tools=native.TOOLS["anthropic"], system="简短。")
            messages.append(assistant(answer.content))
            if calls := [block for block in answer.content if block.type == "tool_use"]:
                messages.append(user([tool_result(call.id, "多云转晴，" * 15) for call in calls]))
    assert len(chat.entries(superseded=True)) == len(chat.messages()) == len(messages) == 36
    assert max(native.size(request.body) for request in claude.requests) <= 900 < chat.info().tokens
    assert any("signature" in str(request.messages) for request in claude.requests)
    reply(sdk(server, "tuesday"), [user("我的储物柜密码是多少？")], stream)
    assert "4417" in claude.requests[-1].text


def test_the_library_and_the_sdk_need_no_glue(chat, claude):
    client = anthropic.Anthropic(base_url=claude.host, api_key="none")
    claude.script(step := [thinking(), text("我查一下"), tool_use("toolu_1", city="杭州")])
    for said in (user("天气？"), user([tool_result("toolu_1", "晴")])):
        chat.add(said, format="anthropic")
        context = chat.context(budget=500, system="简短。", format="anthropic")
        with client.messages.stream(**context.request, **ASKING) as events:
            chat.add(events.get_final_message(), format="anthropic")
    assert claude.requests[1].messages[1] == assistant(step)


def test_the_system_blocks_and_the_apis_headers_pass_untouched(serve, claude, memory):
    memory.remember("吃素", user="zhao")
    system = [text("x-anthropic-billing-header: cc"), text("Be brief.", cache_control={"type": "ephemeral"})]
    client = sdk(serve(upstream=claude.url), default_query={"beta": "true"})
    answer = client.beta.messages.with_raw_response.create(**ASKING, messages=[user("hi")], system=system, betas=["b1"])
    [request] = claude.requests
    assert request.body["system"][:2] == system
    assert "吃素" in request.body["system"][2]["text"]
    assert (request.path, request.headers["anthropic-beta"]) == ("/v1/messages?beta=true", "b1")
    assert "anthropic-version" in request.headers
    assert answer.headers["x-threadkeep-session"] == "monday"


def test_cache_markers_may_move_and_stay_within_four(serve, claude, chat):
    client, messages = sdk(serve(upstream=claude.url)), []
    for n in range(7):
        marked = user([text(f"问题{n}", cache_control={"type": "ephemeral"})])
        reply(client, [*messages, marked], False, system=[text("简短", cache_control={"type": "ephemeral"})])
        messages += [user([text(f"问题{n}")]), assistant("OK")]
    assert len(chat.entries(superseded=True)) == 14
    assert claude.requests[-1].messages[-1] == marked


def test_the_token_may_come_as_either_kind_of_key(serve, claude):
    server = serve(upstream=claude.url, token="t0ken")
    reply(sdk(server, api_key="t0ken:sk-secret"), [user("hi")], False)
    server.post("/v1/messages", json=ASKING | {"messages": [user("hi")]}, headers={"X-Api-Key": "t0ken:sk-old"})
    first, second = (request.headers for request in claude.requests)
    assert ("sk-secret" in str(first), second["x-api-key"]) == (True, "sk-old")
    assert "t0ken" not in str([first, second])
    with pytest.raises(anthropic.AuthenticationError) as refused:
        reply(sdk(server), [user("hi")], False)
    assert (refused.value.body["type"], refused.value.body["error"]["type"]) == ("error", "authentication_error")


def test_counting_tokens_stores_nothing(serve, claude, memory):
    counted = sdk(serve(upstream=claude.url)).messages.count_tokens(model="m", messages=[user("hello")])
    assert (counted.input_tokens, memory.users()) == (1, [])


def test_an_overflow_is_tried_again_and_another_error_passes_as_it_is(serve, claude):
    client, talk = (
        sdk(serve(upstream=claude.url)),
        [each(f"message {n}") for n in range(60) for each in (user, assistant)],
    )
    claude.script(Fail(400, "input length and `max_tokens` exceed context limit"), "OK", Fail(529, "Overloaded"))
    reply(client, [*talk, user("好")], False)
    assert len(claude.requests[1].messages) < len(claude.requests[0].messages)
    with pytest.raises(anthropic.APIStatusError, match="Overloaded"):
        reply(client, [*talk, user("好")], False)


def test_a_stream_that_breaks_is_an_error_and_keeps_no_half_call(serve, claude, chat):
    claude.script([text("我查一下"), tool_use("toolu_1", city="杭州")])
    claude.drop_after = 7
    with pytest.raises(anthropic.APIStatusError, match="connection"):
        reply(sdk(serve(upstream=claude.url)), [user("天气？")], True)
    assert chat.messages()[1:] == [assistant([text("我查一下")])]
    assert chat.entries()[1].metadata == {"cut_short": "interrupted"}


def test_a_prefilled_reply_is_sent_last(serve, claude):
    reply(sdk(serve(upstream=claude.url)), sent := [user("列出来"), assistant("[")], False)
    assert claude.requests[0].messages == sent


def test_the_sdk_talks_to_real_ollama(serve, ollama, chat):
    client, messages = sdk(serve(upstream=ollama.url, budget=500, provider="ollama")), []
    for stream, question in enumerate(["Hello, I am a vet.", "What is my job?"]):
        messages.append(user(question))
        messages.append(assistant([text(reply(client, messages, stream, model=ollama.model).content[0].text)]))
    assert [entry.message for entry in chat.entries(superseded=True)] == messages


def post(server, messages, **fields):
    return server.post("/users/zhao/sessions/monday/v1/messages", json=ASKING | fields | {"messages": messages})


def test_system_messages_among_the_others_keep_their_place_and_a_tools_removal_outlasts_the_window(serve, claude):
    claude.faults = lambda body: []
    server = serve(upstream=claude.url, budget=500)
    removal = {"role": "system", "content": [{"type": "tool_removal", "name": "rm"}]}
    note = {"role": "system", "content": "Be terse.", "clear_at": "next_user_message"}
    post(server, sent := [user("你好"), removal, assistant("好"), user("再见"), note], system="Hi.").raise_for_status()
    assert (claude.requests[0].body["system"], claude.requests[0].messages) == ("Hi.", sent)
    post(server, [*sent, assistant("好"), *exchanges(60), user("最后")]).raise_for_status()
    assert [each for each in claude.requests[1].messages if each["role"] == "system"] == [removal]


def test_a_compaction_block_comes_first_and_what_it_stands_for_is_recalled(serve, claude):
    claude.faults = lambda body: []
    server, block = serve(upstream=claude.url), {"type": "compaction", "content": "We talked.", "signature": "s"}
    post(server, [user("My locker code is 4471."), assistant("Noted."), user("Thanks")])
    post(server, [assistant([block]), user("What is my locker code?")]).raise_for_status()
    first, last = claude.requests[1].messages
    assert (first, "4471" in str(last)) == (assistant([block]), True)


def test_a_server_tools_call_and_result_are_sent_together_or_both_as_text(serve, claude):
    claude.faults = lambda body: []
    fetch = {"type": "server_tool_use", "id": "srv_1", "name": "web_fetch", "input": {"url": "https://example.com"}}
    for words, is_whole in ((5, True), (3000, False)):
        page = {"type": "web_fetch_tool_result", "tool_use_id": "srv_1", "content": {"text": "word " * words}}
        messages = [user(f"Fetch {words}"), assistant([fetch]), assistant([page, text("Done.")]), user("And?")]
        post(serve(upstream=claude.url, budget=600), messages).raise_for_status()
        sent = str(claude.requests[-1].messages)
        assert ["'type': 'server_tool_use'" in sent, "'type': 'web_fetch_tool_result'" in sent] == [is_whole] * 2


def test_deferred_tools_take_no_room_and_a_thread_is_refused(serve, claude):
    server = serve(upstream=claude.url, budget=500)
    tools = [
        {"name": f"t{n}", "description": "word " * 50, "input_schema": {}, "defer_loading": True} for n in range(99)
    ]
    assert post(server, [user("你好")], tools=tools).status_code == 200
    assert claude.requests[0].body["tools"] == tools
    assert post(server, [user("你好")], thread={"type": "continue", "previous_message_id": "m"}).status_code == 400
