import asyncio
import json
from contextvars import ContextVar
from datetime import date
from functools import partial
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field

from tests.support import loops
from tests.support.agents import ZHAO, call, calling, each_way
from tests.support.legal import faults
from tests.support.scripted import Say, chunk
from threadkeep import InputError, ModelError


def weather(city: str, days: int = 1):
    """The forecast for a city."""
    if city == "亚特兰蒂斯":
        raise LookupError("没有这个城市")
    return {"city": city, "sky": ["晴"] * days}


async def time_in(city: "str") -> str:
    await asyncio.sleep(0)
    return f"{city}: noon"


def results(sent, provider=None):
    assert faults(sent.messages, provider) == []
    return [message["content"] for message in sent.messages if message["role"] == "tool"]


@each_way
def test_plain_and_async_tools_are_run_and_their_results_sent(make, scripted, chat, ask):
    scripted.script(calling(call("weather", city="北京", days=2), call("time_in", "c2", city="Oslo")), "晴天")
    assert ask(make(tools=[weather, time_in]), "天气？") == "晴天"
    assert results(scripted.requests[1]) == ['{"city":"北京","sky":["晴","晴"]}', "Oslo: noon"]
    assert [message["role"] for message in chat.messages()] == ["user", "assistant", "tool", "tool", "assistant"]


def test_run_gives_the_answer_and_stream_all_that_was_said(make, scripted):
    scripted.script(*[calling(call("weather", city="北京"), text="我查一下。"), "今天北京是晴天。"] * 2)
    agent = make(tools=[weather])
    assert agent.run("天气？", **ZHAO) == "今天北京是晴天。"
    assert list(agent.stream("天气？", **ZHAO)) == ["我查一下", "。", "\n\n今天北京", "是晴天。"]


def test_run_works_inside_an_event_loop_with_an_async_tool(make, scripted):
    async def notebook():
        make(tools=[time_in]).run("Time?", **ZHAO)

    scripted.script(calling(call("time_in", city="Oslo")))
    asyncio.run(notebook())
    assert results(scripted.requests[1]) == ["Oslo: noon"]


def test_the_schema_comes_from_the_signature_and_arguments_arrive_as_its_types(make, scripted):
    class Guest(BaseModel):
        name: str

    def book(account, guest: Guest, day: Annotated[date, Field(description="入住日")], bed: Literal[1, 2] = 1):
        """Book a room."""
        return f"{account} {guest.name} {day.year} {bed}"

    good = {"guest": {"name": "赵六"}, "day": "2026-05-01"}
    scripted.script(calling(call("book", **good), call("book", "c2", account="other", **good)))
    make(tools=[partial(book, account="mine")]).run("订房", **ZHAO)
    [tool] = [each["function"] for each in scripted.requests[0].body["tools"]]
    assert (tool["name"], tool["description"]) == ("book", "Book a room.")
    assert (list(tool["parameters"]["properties"]), tool["parameters"]["required"]) == ([*good, "bed"], [*good])
    assert tool["parameters"]["properties"]["day"]["description"] == "入住日"
    booked, refused = results(scripted.requests[1])
    assert (booked, refused[:29]) == ("mine 赵六 2026 1", "Error: Bad arguments. account")


def test_a_function_with_no_schema_is_refused(make):
    def drain(queue: asyncio.Queue): ...

    with pytest.raises(InputError, match="drain has no schema"):
        make(tools=[drain])


@each_way
def test_context_variables_reach_tools(make, scripted, ask):
    asking = ContextVar("asking")

    def plain():
        return asking.get()

    async def awaited():
        return asking.get()

    scripted.script(calling(call("plain"), call("awaited", "c2")))
    asking.set("赵六")
    ask(make(tools=[plain, awaited]), "Who?")
    assert results(scripted.requests[1]) == ["赵六", "赵六"]


@pytest.mark.parametrize(
    ("made", "says"),
    [
        (call("weather", city="亚特兰蒂斯"), "LookupError: 没有这个城市"),
        (call("weather", days="many"), "city: Missing"),
        (call("wether"), "There is no tool 'wether'. Use one of: weather."),
        ({"id": "c1", "function": {"name": "weather", "arguments": '{"city": '}}, "Invalid JSON"),
        ({"id": "c1", "function": {"name": "weather", "arguments": '["北京"]'}}, "Bad arguments"),
    ],
)
def test_a_call_that_fails_becomes_an_error_result(make, scripted, made, says):
    scripted.script(calling(made), "抱歉")
    assert make(tools=[weather]).run("天气？", **ZHAO) == "抱歉"
    [told] = results(scripted.requests[1])
    assert told.startswith("Error: ")
    assert says in told


@each_way
def test_the_loop_is_bounded_and_the_session_goes_on(make, scripted, chat, ask):
    scripted.script(*[calling(call("weather", city="北京"))] * 3)
    agent = make(tools=[weather], max_steps=3)
    with pytest.raises(ModelError, match="after 3 steps"):
        ask(agent, "天气？")
    assert [sent.body.get("tool_choice") for sent in scripted.requests] == [None, None, "none"]
    assert chat.messages()[-1]["content"] == "Error: This call was not run."
    assert faults(chat.messages(), "openai") == []
    assert ask(agent, "继续") == "OK"


def test_fragments_without_ids_or_indexes_are_joined_and_a_signature_goes_back(make, scripted):
    signed = {"extra_content": {"google": {"thought_signature": "c2ln"}}}
    fragments = [
        {"function": {"name": "weather", "arguments": '{"city":'}} | signed,
        {"id": "", "function": {"name": "", "arguments": '"北京"}'}},
        {"id": "", "function": {"name": "", "arguments": "{}"}},
        {"function": {"name": "time_in", "arguments": '{"city":"Oslo"}'}},
    ]
    usage = chunk() | {"choices": [], "usage": {"prompt_tokens": 200}}
    scripted.script(Say(chunks=[*(chunk(tool_calls=[each]) for each in fragments), chunk("stop"), usage]))
    make(tools=[weather, time_in], provider="gemini").run("天气？", **ZHAO)
    first, second = scripted.requests[1].messages[1]["tool_calls"]
    assert (first["extra_content"], "extra_content" in second) == (signed["extra_content"], False)
    assert "" != first["id"] != second["id"]
    assert results(scripted.requests[1], "gemini") == ['{"city":"北京","sky":["晴"]}', "Oslo: noon"]


def test_interleaved_calls_are_joined_and_reasoning_goes_back_unshown(make, scripted):
    fragments = [(0, "a", "weather", '{"ci'), (1, "b", "time_in", '{"city":'), (0, None, None, 'ty":"北京"}')]
    chunks = [
        chunk(tool_calls=[{"index": index, "id": id, "function": {"name": name, "arguments": text}}])
        for index, id, name, text in [*fragments, (1, None, None, '"Oslo"}')]
    ]
    scripted.script(Say(chunks=[chunk(reasoning_content="想"), chunk(reasoning_content="想"), *chunks, chunk("stop")]))
    assert list(make(tools=[weather, time_in], provider="deepseek").stream("天气？", **ZHAO)) == ["OK"]
    assert scripted.requests[1].messages[1]["reasoning_content"] == "想想"
    assert results(scripted.requests[1]) == ['{"city":"北京","sky":["晴"]}', "Oslo: noon"]


def test_the_model_reads_the_clipped_part_of_a_result(make, scripted, memory):
    def logs():
        return "一切正常。" * 3000 + "错误码 E4711。" + "一切正常。" * 3000

    scripted.script(calling(call("logs")), calling(call("read_memory", "c2", tool_call_id="c1", find="错误码")))
    make(tools=[logs], memory_tools=True, budget=2000).run("查日志", **ZHAO)
    assert "clipped" in results(scripted.requests[1])[0]
    assert "E4711" not in scripted.requests[1].text
    assert "E4711" in json.loads(results(scripted.requests[2])[-1])["messages"][0]["text"]
    assert [hit.speaker for hit in memory.search("错误码 E4711", user="zhao")] == ["tool"]


def test_an_anonymous_session_has_no_fact_tools(make, scripted, memory):
    scripted.script(calling(call("remember", text="秘密")))
    make(memory_tools=True).run("Hi", session="s")
    assert [tool["function"]["name"] for tool in scripted.requests[0].body["tools"]] == ["search_memory", "read_memory"]
    assert "There is no tool" in results(scripted.requests[1])[0]
    assert memory.users() == []


def test_through_a_long_run_the_agent_keeps_its_notes_and_the_users_rule(make, scripted, chat):
    def read_file(path: str):
        return loops.listing(int(path))

    chat.add([{"role": "user", "content": loops.RULE}, {"role": "assistant", "content": "好的"}])
    steps = [calling(call("read_file", f"c{n}", path=str(n)), text=f"笔记 {n}。") for n in range(20)]
    scripted.script(*steps, "Done.")
    assert make(tools=[read_file], budget=4000, max_steps=25).run(loops.REQUEST, **ZHAO) == "Done."
    last = scripted.requests[-1]
    assert "lines cut" in results(last)[0]
    assert results(last)[-1] == loops.listing(19)
    assert {loops.RULE, *(f"笔记 {n}。" for n in range(20))} <= {message["content"] for message in last.messages}


def test_a_turn_keeps_its_own_question_when_another_process_adds_to_the_session(make, scripted, chat):
    def interrupt() -> str:
        chat.add([{"role": "user", "content": "Another question"}, {"role": "assistant", "content": "Its answer"}])
        return "done"

    scripted.script(calling(call("interrupt")), "Finished.")
    make(tools=[interrupt]).run("My question", **ZHAO)
    assert [message["role"] for message in scripted.requests[1].messages] == ["user", "assistant", "tool"]
