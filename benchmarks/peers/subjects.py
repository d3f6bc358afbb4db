"""Each library, set up as its documentation advises for a 4,000-token prompt on SQLite, behind one interface."""

import asyncio
import json
import sqlite3
from pathlib import Path

from agents import SQLiteSession
from langchain.agents import create_agent
from langchain.agents.middleware import SummarizationMiddleware
from langchain_community.chat_message_histories import SQLChatMessageHistory
from langchain_core.language_models import BaseChatModel, FakeListChatModel
from langchain_core.messages import convert_to_messages, convert_to_openai_messages, trim_messages
from langchain_core.messages.utils import count_tokens_approximately
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import StructuredTool
from langgraph.checkpoint.sqlite import SqliteSaver
from llama_index.core.base.llms.types import ChatMessage, TextBlock, ToolCallBlock
from llama_index.core.memory import Memory as LlamaMemory
from llama_index.core.storage.chat_store.base_db import MessageStatus

from benchmarks.peers import embedding
from threadkeep import Memory

BUDGET = 4000
Message = dict

_loop = asyncio.new_event_loop()


class Subject:
    """`prompt` gives the library's own objects. `as_chat` converts them, outside the timed part."""

    name: str
    keeps_budget = True

    def add(self, messages: list[Message]) -> None:
        raise NotImplementedError

    def prompt(self) -> list:
        raise NotImplementedError

    def as_chat(self, prompt: list) -> list[Message]:
        return prompt

    def load(self, history: list[Message]) -> None:
        for start in range(0, len(history), 1000):
            self.add(history[start : start + 1000])

    def turn(self, messages: list[Message]) -> list[list]:
        """Play a question, its tool steps and its reply. Returns the prompt for each assistant message."""
        prompts, waiting = [], []
        for message in messages:
            if message["role"] == "assistant":
                self.add(waiting)
                prompts.append(self.prompt())
                waiting = []
            waiting.append(message)
        self.add(waiting)
        return prompts

    def close(self) -> None:
        """Leave the files as they would be after a shutdown."""


class Threadkeep(Subject):
    name, recall, embedder = "threadkeep, with recall", None, None

    def __init__(self, folder: Path) -> None:
        self._memory = Memory(folder / "memory.db", embedder=self.embedder)
        self._session = self._memory.session("s", user="u")

    def add(self, messages):
        self._session.add(messages)
        if len(messages) > 2:  # A history is read before any turn is timed.
            self._memory.flush()

    def prompt(self):
        return self._session.context(budget=BUDGET, recall=self.recall).messages

    def close(self):
        self._memory.close()


class ThreadkeepLocal(Threadkeep):
    name, embedder = "threadkeep, local model", "local"


class ThreadkeepWindow(Threadkeep):
    name, recall = "threadkeep, recall off", 0


class LangChainTrim(Subject):
    name = "LangChain SQL history, trim_messages"
    count = staticmethod(count_tokens_approximately)

    def __init__(self, folder: Path) -> None:
        self._history = SQLChatMessageHistory("s", connection=f"sqlite:///{folder}/history.db")

    def add(self, messages):
        self._history.add_messages(convert_to_messages(messages))

    def prompt(self):
        return trim_messages(
            self._history.messages,
            max_tokens=BUDGET,
            token_counter=self.count,
            strategy="last",
            start_on="human",
            end_on=("human", "tool"),
            include_system=True,
        )

    def as_chat(self, prompt):
        return convert_to_openai_messages(prompt)


class _Playback(BaseChatModel):
    """Answers at once with the next of its `replies`, and records what it was sent."""

    replies: list
    prompts: list

    @property
    def _llm_type(self) -> str:
        return "playback"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **options):
        self.prompts.append(messages)
        return ChatResult(generations=[ChatGeneration(message=self.replies.pop(0))])


class LangChainAgent(LangChainTrim):
    name = "LangChain create_agent, summary middleware"

    def __init__(self, folder: Path) -> None:
        self._model, self._results = _Playback(replies=[], prompts=[]), {}
        self._db = sqlite3.connect(folder / "checkpoints.db", check_same_thread=False)
        summarizer = FakeListChatModel(responses=[f"Summary number {n}. " * 40 for n in range(9)])
        limits = {"trigger": ("tokens", BUDGET), "keep": ("messages", 20), "token_counter": self.count}
        self._agent = create_agent(
            self._model,
            tools=[StructuredTool.from_function(lambda key: self._results[key], name="look_up", description="Look.")],
            middleware=[SummarizationMiddleware(summarizer, **limits)],
            checkpointer=SqliteSaver(self._db),
        )

    def _invoke(self, sent, replies):
        self._model.replies, self._model.prompts = convert_to_messages(replies), []
        self._agent.invoke({"messages": sent}, {"configurable": {"thread_id": "s"}})
        return self._model.prompts

    def add(self, messages):
        self._invoke(messages[:-1], messages[-1:])

    def turn(self, messages):
        self._results = {m["tool_call_id"]: m["content"] for m in messages if m["role"] == "tool"}
        return self._invoke(messages[:1], [m for m in messages if m["role"] == "assistant"])

    def close(self):
        self._db.close()


class LlamaIndex(Subject):
    name = "LlamaIndex Memory"

    def __init__(self, folder: Path) -> None:
        uri = f"sqlite+aiosqlite:///{folder}/memory.db"
        self._memory = LlamaMemory.from_defaults("s", token_limit=BUDGET, token_flush_size=400, async_database_uri=uri)

    def add(self, messages):
        _loop.run_until_complete(self._memory.aput_messages(list(map(self._native, messages))))

    def load(self, history):
        """Old messages go straight to its archive, where it would move them itself, but far more slowly."""
        old = list(map(self._native, history[:-200]))
        for start in range(0, len(old), 1000):
            adding = self._memory.sql_store.add_messages("s", old[start : start + 1000], MessageStatus.ARCHIVED)
            _loop.run_until_complete(adding)
        self.add(history[-200:])

    def prompt(self):
        return _loop.run_until_complete(self._memory.aget())

    def _native(self, message: Message) -> ChatMessage:
        blocks = [TextBlock(text=message["content"])] if message["content"] else []
        for call in message.get("tool_calls", ()):
            arguments = json.loads(call["function"]["arguments"])
            blocks.append(ToolCallBlock(tool_call_id=call["id"], tool_name="look_up", tool_kwargs=arguments))
        extra = {"tool_call_id": message["tool_call_id"]} if message["role"] == "tool" else {}
        return ChatMessage(role=message["role"], blocks=blocks, additional_kwargs=extra)

    def as_chat(self, prompt):
        return [
            {"role": message.role.value, "content": message.content or ""}
            | {key: value for key, value in message.additional_kwargs.items() if key == "tool_call_id"}
            | calling([block.tool_call_id for block in message.blocks if isinstance(block, ToolCallBlock)])
            for message in prompt
        ]

    def close(self):
        _loop.run_until_complete(self._memory.sql_store._async_engine.dispose())


class AgentsSdk(Subject):
    """Its session keeps items as opaque JSON, so Chat messages serve as well as Responses items."""

    name, limit, keeps_budget = "Agents SDK SQLiteSession", None, False

    def __init__(self, folder: Path) -> None:
        self._session = SQLiteSession("s", folder / "session.db")

    def add(self, messages):
        _loop.run_until_complete(self._session.add_items(messages))

    def prompt(self):
        return _loop.run_until_complete(self._session.get_items(self.limit))

    def close(self):
        self._session.close()


class AgentsSdkLimited(AgentsSdk):
    name, limit = "Agents SDK SQLiteSession, 40 items", 40


class Mem0(Subject):
    """It gives memories, not a prompt. It embeds each message and each question. Keyword search would slow it."""

    name, keeps_budget = "mem0, infer=False", False

    def __init__(self, folder: Path) -> None:
        self._memory = embedding.mem0(folder, embedding.Shared(f"local:{embedding.MODEL}"), keywords=False)

    def load(self, history):
        embedding.preload(self._memory, history)

    def turn(self, messages):
        found = self._memory.search(messages[0]["content"], filters={"user_id": "u"})
        self._memory.add(messages, user_id="u", infer=False)
        return [found["results"]]

    def close(self):
        self._memory.vector_store.client.close()


def calling(ids: list[str]) -> Message:
    """The fields of an assistant message that calls the one tool once for each id."""
    calls = [
        {"id": each, "type": "function", "function": {"name": "look_up", "arguments": json.dumps({"key": each})}}
        for each in ids
    ]
    return {"tool_calls": calls} if calls else {}


SUBJECTS = [
    Threadkeep,
    ThreadkeepLocal,
    ThreadkeepWindow,
    LangChainTrim,
    LangChainAgent,
    LlamaIndex,
    AgentsSdk,
    AgentsSdkLimited,
    Mem0,
]
