import asyncio
import subprocess
import sys

import pytest
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage, ToolMessage
from langgraph.checkpoint.conformance import checkpointer_test, validate
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, interrupt

from threadkeep import InputError, Memory
from threadkeep._log import Address
from threadkeep.adapters.langgraph import Checkpointer


def config(user="zhao"):
    return {"configurable": {"thread_id": "monday", "user_id": user}}


def echo(state):
    return {"messages": [AIMessage(f"收到 {state['messages'][-1].content}")]}


def graph_of(memory, node=echo):
    builder = StateGraph(MessagesState).add_node("node", node).add_edge(START, "node")
    return builder.compile(checkpointer=Checkpointer(memory) if memory else None)


def say(graph, *texts, to=None):
    for text in texts:
        state = graph.invoke({"messages": [{"role": "user", "content": text}]}, to or config())
    return state["messages"]


def contents(messages):
    return [message["content"] if isinstance(message, dict) else message.content for message in messages]


def blobs(memory):
    with memory._core.store.reading(Address("zhao", "monday")) as reader:
        return b"".join(value for _, value in reader.blobs("langgraph"))


def test_it_passes_the_conformance_suite(store):
    with Memory(store) as memory:

        @checkpointer_test(name="threadkeep")
        async def checkpointer():
            yield Checkpointer(memory)

        report = asyncio.run(validate(checkpointer))
    assert report.passed_all_base(), report.to_dict()


def test_another_process_resumes_the_thread(store):
    script = "import sys, threadkeep, tests.adapters.test_checkpointer as t\n"
    script += "with threadkeep.Memory(sys.argv[1]) as m: assert len(t.say(t.graph_of(m), '六')) == 12"
    with Memory(store) as memory:
        graph = graph_of(memory)
        before = say(graph, *"一二三四五")
        subprocess.run([sys.executable, "-c", script, store], check=True)
        after = say(graph, "七")
        assert after[:10] == before
        assert contents(after[10:]) == ["六", "收到 六", "七", "收到 七"]
        assert contents(memory.session("monday", "zhao").entries(superseded=True)[n].message for n in range(14)) == (
            contents(after)
        )


def test_a_message_is_searchable_and_no_checkpoint_repeats_it(memory):
    say(graph_of(memory), *(f"Note {n}: the spare key is under the blue flowerpot by the door" for n in range(7)))
    assert memory.search("flowerpot", user="zhao")
    assert b"flowerpot" not in blobs(memory)


def test_checkpoints_grow_linearly(memory):
    graph = graph_of(memory)
    say(graph, *map(str, range(25)))
    half = len(blobs(memory))
    say(graph, *map(str, range(25, 50)))
    assert len(blobs(memory)) < 2.1 * half


def test_every_fork_survives_export_and_import(memory, chat, store, tmp_path):
    memory.session("other", "zhao").add({"role": "user", "content": "This takes an id."})
    graph = graph_of(memory)
    say(graph, *"abcde")
    fork = graph.get_state(config()).config
    left = say(graph, "left")
    tip = graph.get_state(config()).config
    right = say(graph, "right", to=fork)
    assert contents(chat.messages()) == contents(right)
    history = [(each.values, each.tasks) for each in graph.get_state_history(config())]
    memory.export(tmp_path / "backup.jsonl", user="zhao", session="monday")
    with Memory(store) as restored:
        restored.import_file(tmp_path / "backup.jsonl")
        graph = graph_of(restored)
        assert [(each.values, each.tasks) for each in graph.get_state_history(config())] == history
        back = say(graph, "again", to=tip)
        assert back[:-2] == left
        assert contents(restored.session("monday", "zhao").messages()) == contents(back)


def test_users_do_not_share_a_thread(memory):
    graph = graph_of(memory)
    say(graph, "秘密")
    assert contents(say(graph, "hi", to=config("li"))) == ["hi", "收到 hi"]
    assert graph.get_state(config(None)).values == {}
    assert list(graph.checkpointer.list(None)) == []


def test_forgetting_a_user_reaches_their_checkpoints(store):
    with Memory(store) as memory:
        graph = graph_of(memory)
        say(graph, "秘密")
        memory.forget(user="zhao")
        assert list(graph.get_state_history(config())) == []
        assert contents(say(graph, "hi")) == ["hi", "收到 hi"]


def test_after_one_message_is_forgotten_the_thread_goes_on_from_the_rest(memory, chat):
    graph = graph_of(memory)
    before = say(graph, *"abcdef")
    memory.forget(user="zhao", message=chat.entries()[2].id)
    after = say(graph, "g")
    assert after[:-2] == before[:2] + before[3:]
    assert len(chat.entries(superseded=True)) == 13


def test_a_session_from_elsewhere_becomes_a_thread(memory, chat):
    chat.add([{"role": role, "content": "你好"} for role in ("user", "assistant") * 5])
    assert len(say(graph_of(memory), "a", "b")) == len(chat.entries(superseded=True)) == 14


def test_deleting_a_thread_finds_its_user_and_never_guesses(memory):
    graph = graph_of(memory)
    say(graph, "a")
    say(graph, "b", to=config("li"))
    with pytest.raises(InputError, match="2 users"):
        graph.checkpointer.delete_thread("monday")
    memory.forget(user="li")
    graph.checkpointer.delete_thread("monday")
    assert memory.users() == []


def test_messages_removed_from_the_state_stay_in_the_log(memory, chat):
    def trimming(state):
        return {"messages": [RemoveMessage(old.id) for old in state["messages"][:-1]] + echo(state)["messages"]}

    assert len(say(graph_of(memory, trimming), *"abc")) == 2
    assert len(chat.messages()) == len(chat.entries(superseded=True)) == 6


def test_a_message_that_json_cannot_hold_comes_back_whole(memory):
    result = ToolMessage("图", tool_call_id="c", artifact={"png": b"\x89\xff"}, id="t")
    graph = graph_of(memory, lambda state: {"messages": [result]})
    say(graph, "a")
    assert graph.get_state(config()).values["messages"][-1] == result


def test_changing_a_returned_message_changes_no_checkpoint(memory):
    graph = graph_of(memory)
    say(graph, *"abcde")
    graph.get_state(config()).values["messages"][0].additional_kwargs["x"] = 1
    assert graph.get_state(config()).values["messages"][0].additional_kwargs == {}


def test_a_users_subgraph_can_be_inspected_and_resumed(memory, chat):
    graph = graph_of(memory, graph_of(None, lambda state: {"messages": [HumanMessage(interrupt("确定？"))]}))
    say(graph, "a")
    assert contents(graph.get_state(config(), subgraphs=True).tasks[0].state.values["messages"]) == ["a"]
    graph.invoke(Command(resume="好"), config())
    assert contents(chat.messages()) == ["a", "好"]
