import openai
import pytest

from tests.support import native
from tests.support.messages import user
from tests.support.responses import call, reasoning, reply, result

both_ways = pytest.mark.parametrize("stream", [False, True])


@pytest.fixture
def server(serve, responses):
    return serve(upstream=responses.url, budget=900)


def sdk(server, base="/users/zhao/sessions/monday"):
    return openai.OpenAI(base_url=f"{server.base_url}{base}/v1", api_key="none", max_retries=0)


def ask(client, input, stream=False, **fields):
    if not stream:
        return client.responses.create(**{"model": "m"} | fields, input=input)
    with client.responses.stream(**{"model": "m"} | fields, input=input) as events:
        return events.get_final_response()


def said(chat):
    return [message["content"] for message in chat.messages()]


def looks_up(body):
    is_answered = body["input"][-1].get("type") == "function_call_output"
    return [reasoning(), reply("多云。")] if is_answered else [reasoning(), call("look_up"), call("look_up")]


@both_ways
@pytest.mark.parametrize("way", ["history", "previous_response_id", "conversation"])
def test_a_conversation_with_tools_outgrows_the_budget_and_is_recalled_in_a_new_session(
    server, responses, memory, stream, way
):
    responses.default, client, history, naming = looks_up, sdk(server, "/users/zhao"), [], {}
    for question in ["我的储物柜密码是 4417。", *(f"第{n}天的天气？" for n in range(5))]:
        new = [user(question)]
        while new:
            naming = {"conversation": "conv_1"} if way == "conversation" else naming
            answer = ask(client, history + new, stream, tools=native.TOOLS["responses"], **naming)
            if way == "history":
                history += new + answer.output
            else:
                naming = {"previous_response_id": answer.id}
            calls = (item.to_dict() for item in answer.output if item.type == "function_call")
            new = [result(each, "多云转晴，" * 15) for each in calls]
    [info] = memory.sessions("zhao")
    assert len(memory.session(info.id, "zhao").entries(superseded=True)) == info.messages == 30
    assert max(map(native.size, responses.requests)) <= 900 < info.tokens
    assert not {"previous_response_id", "conversation"} & responses.requests[-1].keys()
    assert responses.outputs[-2][0] in responses.requests[-1]["input"]
    ask(client, "我的储物柜密码是多少？", stream)
    assert "4417" in str(responses.requests[-1]["input"])


def test_an_older_response_starts_a_branch_and_the_first_branch_can_go_on(server, responses, chat):
    client = sdk(server)
    responses.script(*"ABCDE")
    first = ask(client, "一")
    second = ask(client, "二", previous_response_id=first.id)
    third = ask(client, "三", previous_response_id=second.id)
    ask(client, "另外", previous_response_id=first.id)
    assert said(chat) == ["一", "A", "另外", "D"]
    ask(client, "四", previous_response_id=third.id)
    assert said(chat) == ["一", "A", "二", "B", "三", "C", "四", "E"]
    assert "另外" not in str(responses.requests[-1])


def test_instruction_items_last_through_a_chain_and_instructions_do_not(server, responses):
    first = ask(sdk(server), [{"role": "developer", "content": "说中文"}, user("hi")], instructions="Be brief.")
    ask(sdk(server), "again", previous_response_id=first.id)
    assert [request["instructions"] for request in responses.requests] == ["Be brief.\n\n说中文", "说中文"]


def test_another_users_or_an_erased_response_is_not_found(server, responses, memory):
    first = ask(sdk(server), "我的工资是 9000")
    for base in ("/users/qian", "/users/zhao/sessions/tuesday", "/users/zhao"):
        with pytest.raises(openai.BadRequestError) as refused:
            ask(sdk(server, base), "多少？", previous_response_id=first.id)
        assert refused.value.code == "previous_response_not_found"
        if "tuesday" in base:
            memory.forget(user="zhao", session="monday")
    assert len(responses.requests) == 1


def test_references_are_replaced_by_the_items_that_they_name(server, responses, chat):
    responses.script(output := [reasoning(), reply("你好！")])
    ask(sdk(server), "你好")
    ask(sdk(server), [user("你好"), *({"type": "item_reference", "id": item["id"]} for item in output), user("再见")])
    assert responses.requests[1]["input"] == [user("你好"), *output, user("再见")]
    assert len(chat.entries(superseded=True)) == 4


def test_reasoning_that_the_upstream_has_not_kept_is_left_out_with_the_ids(server, responses):
    thought = {key: value for key, value in reasoning().items() if key != "encrypted_content"}
    responses.script([thought, said := reply("你好！")])
    ask(sdk(server), "你好", store=False)
    ask(sdk(server), [user("你好"), thought, said, user("再见")], store=False)
    assert responses.requests[1]["input"][1:-1] == [{key: value for key, value in said.items() if key != "id"}]


def test_a_response_that_is_cut_short_says_so(server, responses, chat):
    responses.ending = {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
    answer = ask(sdk(server), "你好")
    assert chat.entries()[-1].metadata == {"response_id": answer.id, "cut_short": "max_output_tokens"}


def test_a_response_that_would_come_later_is_refused(server, memory):
    with pytest.raises(openai.BadRequestError, match="background"):
        ask(sdk(server), "你好", background=True)
    assert memory.users() == []


def test_the_sdk_talks_to_real_ollama(serve, ollama, chat):
    client = sdk(serve(upstream=ollama.url, budget=500, provider="ollama"))
    first = ask(client, "Hello, I am a vet.", model=ollama.model)
    events = client.responses.create(model=ollama.model, input="My job?", previous_response_id=first.id, stream=True)
    second = "".join(event.delta for event in events if event.type == "response.output_text.delta")
    assert said(chat) == ["Hello, I am a vet.", first.output_text, "My job?", second]


def test_developer_items_and_settings_keep_their_place_and_are_not_speech(server, responses, chat):
    note, setting = {"role": "developer", "content": "Hook context."}, {"type": "configuration_update", "tools": []}
    first = ask(sdk(server), [user("你好"), note, setting], instructions="Be brief.")
    assert (responses.requests[0]["instructions"], responses.requests[0]["input"][1:]) == (
        "Be brief.",
        [note, setting],
    )
    ask(sdk(server), "再见", previous_response_id=first.id)
    assert setting in responses.requests[1]["input"]
    assert len(chat.messages()) == 4


def test_items_that_only_the_upstream_would_keep_are_refused(server):
    assert server.post("/users/zhao/v1/conversations", json={"items": [user("你好")]}).status_code == 400


def test_a_request_to_compact_passes_through(server, memory):
    ask(sdk(server), [user("Summarise.")], extra_headers={"x-codex-turn-metadata": '{"request_kind":"compaction"}'})
    assert memory.users() == []
