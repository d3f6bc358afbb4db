"""Every way to take a turn, behind one call: `connect(memory)` gives `say(text, session, temporary)`.

The user is "zhao", and the model is `scripted`. A framework is imported only for its own way.
"""

import asyncio
import warnings
from collections import defaultdict
from contextlib import ExitStack
from functools import partial

import httpx
import pytest

from tests.support.messages import user
from tests.support.server import serving
from threadkeep import Agent, AsyncMemory
from threadkeep._server.app import create_app
from threadkeep._server.settings import Settings

BUDGET = 3000
TOKEN = "a-token-for-these-tests-only"


def completion(client, messages, url="chat/completions", **options):
    answer = client.post(url, json={"model": "m", "messages": messages}, **options).raise_for_status().json()
    return answer["choices"][0]["message"], answer["usage"]


def library(memory, scripted, stack, tools):
    model, chats = stack.enter_context(httpx.Client(base_url=scripted.url, trust_env=False)), {}

    def say(text, session, temporary):
        chat = chats.setdefault(session, memory.session(session, "zhao", temporary=temporary))
        chat.add(user(text))
        context = chat.context(budget=BUDGET)
        reply, usage = completion(model, context.messages)
        chat.add(reply, context=context, usage=usage)

    return say


def awaited(memory, scripted, stack, tools):
    model, chats = stack.enter_context(httpx.Client(base_url=scripted.url, trust_env=False)), {}
    twin = AsyncMemory.__new__(AsyncMemory)
    twin.sync = memory

    async def say(text, session, temporary):
        chat = chats.setdefault(session, twin.session(session, "zhao", temporary=temporary))
        await chat.add(user(text))
        context = await chat.context(budget=BUDGET)
        reply, usage = completion(model, context.messages)
        await chat.add(reply, context=context, usage=usage)

    return lambda *turn: asyncio.run(say(*turn))


def scoped_client(memory, stack, upstream=None, **grant):
    url = stack.enter_context(serving(create_app(memory, Settings(upstream=upstream, budget=BUDGET, token=TOKEN))))
    client = stack.enter_context(httpx.Client(base_url=url, timeout=60, trust_env=False))
    issued = client.post("/api/tokens", json={"user": "zhao"} | grant, headers={"x-threadkeep-token": TOKEN})
    client.headers["x-threadkeep-token"] = issued.json()["token"]
    return client


def rest(memory, scripted, stack, tools):
    client = scoped_client(memory, stack)
    model = stack.enter_context(httpx.Client(base_url=scripted.url, trust_env=False))

    def say(text, session, temporary):
        def post(route, **fields):
            body = {"session": session, "temporary": temporary} | fields
            return client.post(f"/api/{route}", json=body).raise_for_status().json()

        post("messages", messages=[user(text)])
        context = post("context")
        reply, usage = completion(model, context["messages"])
        post("messages", messages=[reply], context=context, usage=usage)

    return say


def proxy(history, memory, scripted, stack, tools):
    client, chats = scoped_client(memory, stack, scripted.url), defaultdict(list)

    def say(text, session, temporary):
        headers = {"x-threadkeep-history": history, "x-threadkeep-temporary": str(temporary)}
        messages = [*chats[session], user(text)]
        reply, _ = completion(client, messages, f"/sessions/{session}/v1/chat/completions", headers=headers)
        chats[session] = [*messages, reply] if history == "full" else []

    return say


def agent(memory, scripted, stack, tools):
    made = stack.enter_context(Agent("m", base_url=scripted.url, memory=memory, tools=tools, memory_tools=True))
    return lambda text, session, temporary: made.run(text, session=session, user="zhao", temporary=temporary)


def agents_sdk(memory, scripted, stack, tools):
    import agents
    from openai import AsyncOpenAI

    from threadkeep.adapters.openai_agents import MemorySession

    async def say(text, session, temporary):
        chat = MemorySession(memory, session, user="zhao", temporary=temporary)
        async with AsyncOpenAI(base_url=scripted.url, api_key="none") as client:
            model = agents.OpenAIChatCompletionsModel("m", client)
            made = agents.Agent("a", model=model, tools=[*map(agents.function_tool, tools), *chat.tools()])
            await agents.Runner.run(made, text, session=chat, run_config=chat.run_config(budget=BUDGET))

    return lambda *turn: asyncio.run(say(*turn))


def pydantic_ai(memory, scripted, stack, tools):
    from pydantic_ai import Agent
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    from threadkeep.adapters.pydantic_ai import MemoryCapability

    model, chats = OpenAIChatModel("m", provider=OpenAIProvider(base_url=scripted.url, api_key="none")), {}

    def say(text, session, temporary):
        names = {"user": "zhao", "session": session, "temporary": lambda run: temporary}
        made = Agent(
            model, tools=tools, capabilities=[MemoryCapability(memory, budget=BUDGET, memory_tools=True, **names)]
        )
        chats[session] = made.run_sync(text, message_history=chats.get(session)).all_messages()

    return say


def chat_model(scripted):
    from langchain_openai import ChatOpenAI

    return ChatOpenAI(model="m", base_url=scripted.url, api_key="none")


def invoking(graph):
    def say(text, session, temporary):
        values = {"thread_id": session, "user_id": "zhao", "temporary": temporary}
        graph.invoke({"messages": [user(text)]}, {"configurable": values})

    return say


def middleware(saver, memory, scripted, stack, tools):
    from langchain.agents import create_agent
    from langgraph.checkpoint.memory import InMemorySaver

    from threadkeep.adapters.langchain import MemoryMiddleware
    from threadkeep.adapters.langgraph import Checkpointer

    checkpointer = {"ours": Checkpointer(memory), "another": InMemorySaver(), "none": None}[saver]
    ours = MemoryMiddleware(memory, budget=BUDGET, memory_tools=True)
    return invoking(create_agent(chat_model(scripted), tools, middleware=[ours], checkpointer=checkpointer))


def graph_node(memory, scripted, stack, tools):
    from langgraph.graph import START, MessagesState, StateGraph

    from threadkeep.adapters.langgraph import Checkpointer, with_memory

    model = with_memory(chat_model(scripted), memory, budget=BUDGET)
    graph = StateGraph(MessagesState).add_node("model", lambda state: {"messages": model.invoke(state["messages"])})
    return invoking(graph.add_edge(START, "model").compile(checkpointer=Checkpointer(memory)))


def message_history(memory, scripted, stack, tools):
    from langchain_core.runnables.history import RunnableWithMessageHistory

    from threadkeep.adapters.langchain import ChatMessageHistory

    def say(text, session, temporary):
        history = partial(ChatMessageHistory, memory, user="zhao", budget=BUDGET, temporary=temporary)
        with warnings.catch_warnings(action="ignore"):  # LangChain has deprecated the wrapper.
            chain = RunnableWithMessageHistory(chat_model(scripted), lambda id: history(id))
        chain.invoke(text, {"configurable": {"session_id": session}})

    return say


WAYS = {
    "library": library,
    "async": awaited,
    "rest": rest,
    "proxy": partial(proxy, "full"),
    "proxy_new": partial(proxy, "new"),
    "agent": agent,
    "agents_sdk": agents_sdk,
    "pydantic_ai": pydantic_ai,
    "middleware": partial(middleware, "ours"),
    "middleware_other_saver": partial(middleware, "another"),
    "middleware_no_saver": partial(middleware, "none"),
    "graph_node": graph_node,
    "message_history": message_history,
}


@pytest.fixture(params=WAYS)
def way(request):
    return request.param


@pytest.fixture
def connect(way, scripted):
    """Its `say` returns the text of the turn's last prompt. Only the agents among the ways run `tools`."""
    with ExitStack() as stack:

        def connected(memory, tools=()):
            take_turn = WAYS[way](memory, scripted, stack, list(tools))

            def say(text, session="monday", temporary=False):
                take_turn(text, session, temporary)
                return scripted.requests[-1].text

            return say

        yield connected


@pytest.fixture
def scoped(memory):
    """Gives a client with a scoped token for "zhao"."""
    with ExitStack() as stack:
        yield partial(scoped_client, memory, stack)
