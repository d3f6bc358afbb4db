"""`Agent`: a model, a memory and some tools."""

import os
from asyncio import CancelledError
from collections import Counter
from collections.abc import AsyncGenerator, Callable, Generator, Iterable, Mapping, Sequence
from concurrent.futures import wait
from contextlib import aclosing, closing
from datetime import tzinfo
from functools import partial
from typing import Any, Self

from threadkeep._agent.async_bridge import Runner, in_threads
from threadkeep._agent.session_lock import SessionLocks
from threadkeep._agent.toolbox import Function, Toolbox
from threadkeep._agent.turns import AgentLoop, Answer, TurnHandles, TurnScope
from threadkeep._async import AsyncMemory
from threadkeep._base import checks
from threadkeep._base.concurrency import run_in_thread, start_daemon
from threadkeep._base.filters import checked_shared, checked_where
from threadkeep._base.json import json_copy
from threadkeep._base.messages import check_message
from threadkeep._base.secrets import Mode
from threadkeep._codecs.chat.stream import Delta
from threadkeep._context.providers import provider_named
from threadkeep._internal import internal, log_of, start_turn
from threadkeep._memory import Memory
from threadkeep._models.chat import ChatModel
from threadkeep._models.endpoints import endpoint_for
from threadkeep._open import locate
from threadkeep._records import Context
from threadkeep._session import BUDGET, Session
from threadkeep._tools.arguments import TOOLS
from threadkeep._tools.memory import MemoryTools
from threadkeep.errors import InputError

Content = str | Sequence[Mapping[str, Any]]

CLOSING_SECONDS = 30.0
OLLAMA_BUDGET = 3000  # Ollama serves 4,096 tokens on most machines, and the reply needs room too.
_RESULT_SHARE = 5  # A memory tool's result takes one part in this many of the budget, so that it is not clipped.

# Names that would go to the server as options, though they are surely meant for something else.
_MISPLACED = {
    "system": "Pass instructions=",
    "stream": "Call stream() or astream()",
    "messages": "Add them to a session of the memory",
    **dict.fromkeys(["session", "user", "space", "shared", "where", "temporary"], "Pass it with each call"),
    **dict.fromkeys(
        ["summarizer", "embedder", "tokenizer", "index", "save", "retention", "keep_facts", "telemetry"],
        "Give it to Memory, and pass memory=",
    ),
    **dict.fromkeys(
        ["question", "recall", "max_messages", "max_hits", "session_only", "now", "preview"],
        "Build prompts with Session.context",
    ),
    **dict.fromkeys(["extra_headers", "extra_query", "default_headers", "max_retries"], "Pass only fields of the body"),
}


class Agent:
    """Talks to a model and remembers. One agent serves many people, from many threads or tasks at once.

    Args:
        model: `"openai:NAME"`, `"deepseek:NAME"`, `"dashscope:NAME"`, `"ollama:NAME"`, or a bare name.
        instructions: The system text.
        memory: A `Memory`, an `AsyncMemory`, or a store to open, which then closes with the agent.
        extractor: Learns facts, as for `Memory`. It goes with a store to open: a `Memory` has its own.
        timezone: The zone of the prompts' dates, likewise.
        secrets: As for `Memory`, likewise.
        tools: Plain or async functions that the model may call.
        memory_tools: Also give the model `Memory.tools`, bound to the user of each call.
        budget: The most tokens in a prompt; by default 8,000, or 3,000 on Ollama.
        profile: The most tokens for the standing picture of facts.
        max_steps: The most calls to the model in one turn. The last is told to answer without tools.
        provider: Whose rules the prompt follows, if `model` does not tell.
        base_url: The server, if it is not the provider's usual one.
        api_key: By default, the provider's usual variable.
        timeout: The seconds of silence after which to give up on the server.
        options: Fields of every request, such as `temperature`.
    """

    def __init__(
        self,
        model: str,
        *,
        instructions: str | None = None,
        memory: Memory | AsyncMemory | str | os.PathLike[str] = ":memory:",
        extractor: Any = None,
        timezone: str | tzinfo | None = None,
        secrets: Mode | None = None,
        tools: Iterable[Callable[..., Any]] = (),
        memory_tools: bool = False,
        budget: int | None = None,
        profile: int | None = None,
        max_steps: int = 10,
        provider: str | None = None,
        base_url: str | None = None,
        api_key: str | None = None,
        timeout: float = 300.0,
        **options: Any,
    ) -> None:
        checks.secret(api_key, "api_key")
        endpoint = endpoint_for(model, base_url=checks.optional_identifier(base_url, "base_url"), api_key=api_key)
        provider_named(provider)
        for name, option in (("extractor", extractor), ("timezone", timezone), ("secrets", secrets)):
            if option is not None and isinstance(memory, Memory | AsyncMemory):
                raise InputError(f"memory is open already, so it cannot take that option. Give {name}= to Memory.")
        usual_budget = OLLAMA_BUDGET if endpoint.provider == "ollama" else BUDGET
        self._functions = _functions(tools, TOOLS if memory_tools else ())
        self._memory_tools, self._locks = bool(memory_tools), SessionLocks()
        self._loop = AgentLoop(
            budget=checks.optional_number(budget, "budget", 1) or usual_budget,
            system=None if instructions is None else checks.text(instructions, "instructions"),
            provider=provider or endpoint.provider,
            profile=checks.optional_number(profile, "profile"),
            max_steps=checks.number(max_steps, "max_steps", 1),
            options=_request_fields(options),
            model=ChatModel(endpoint, timeout=checks.seconds(timeout, "timeout")),
        )
        given = memory.sync if isinstance(memory, AsyncMemory) else memory
        self._memory = (
            given
            if isinstance(given, Memory)
            else Memory(given, extractor=extractor, timezone=timezone, secrets=secrets or "mask")
        )
        self._owns_memory = self._memory is not given
        self._learns_on_close = not isinstance(given, Memory) and locate(given).kind != "memory"

    @property
    def memory(self) -> Memory:
        return self._memory

    def run(
        self,
        text: Content,
        *,
        session: str,
        user: str | None = None,
        space: str | None = None,
        shared: Sequence[str] | None = None,
        where: Mapping[str, Any] | None = None,
        temporary: bool = False,
    ) -> str:
        """Take one turn, and return the model's answer. `text` is a string or a list of content parts.

        Args:
            space: The session's, as for `Memory.session`. The memory tools work in it too.
            shared: Other users, such as a team, whom the prompts and the memory tools read too.
            where: Recall only messages whose metadata has these values.
            temporary: Read no memory and leave none. The chat goes on only within this process.

        Raises:
            ModelError: The model failed, or reached `max_steps`. What was said so far is stored.
        """
        return "".join(self._pieces(text, TurnScope(session, user, space, shared, where, temporary), Answer, Runner()))

    def stream(
        self,
        text: Content,
        *,
        session: str,
        user: str | None = None,
        space: str | None = None,
        shared: Sequence[str] | None = None,
        where: Mapping[str, Any] | None = None,
        temporary: bool = False,
    ) -> Generator[str, None, None]:
        """As `run`, but yields all that the model says as it comes. Closing it early keeps the part that came."""
        return self._pieces(text, TurnScope(session, user, space, shared, where, temporary), Delta, Runner())

    async def arun(
        self,
        text: Content,
        *,
        session: str,
        user: str | None = None,
        space: str | None = None,
        shared: Sequence[str] | None = None,
        where: Mapping[str, Any] | None = None,
        temporary: bool = False,
    ) -> str:
        """`run`, awaited. A cancellation keeps the part of the reply that came."""
        turn = partial(self._pieces, text, TurnScope(session, user, space, shared, where, temporary), Answer)
        async with aclosing(in_threads(turn)) as pieces:
            return "".join([piece async for piece in pieces])

    def astream(
        self,
        text: Content,
        *,
        session: str,
        user: str | None = None,
        space: str | None = None,
        shared: Sequence[str] | None = None,
        where: Mapping[str, Any] | None = None,
        temporary: bool = False,
    ) -> AsyncGenerator[str, None]:
        """`stream`, for `async for`."""
        return in_threads(partial(self._pieces, text, TurnScope(session, user, space, shared, where, temporary), Delta))

    def close(self) -> None:
        """Release the connections, and the store if the agent opened it. Closing twice does no harm.

        The agent's own `extractor` first gets up to 30 seconds to read what was said.
        """
        try:
            self._locks.end_unread()
            self._finish_learning()
        finally:
            self._loop.model.close()
            if self._owns_memory:
                self._memory.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None = None, *_: object) -> None:
        self._learns_on_close &= not _is_interruption(kind)
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: type[BaseException] | None = None, *_: object) -> None:
        self._learns_on_close &= not _is_interruption(kind)
        await run_in_thread(self.close)

    def _finish_learning(self) -> None:
        """A short program never fills a batch. What is left unread loses nothing: the next run takes it up."""
        is_due, self._learns_on_close = self._learns_on_close, False
        learner = internal(self._memory).core.learner
        if is_due and learner and (users := learner.users_waiting()):
            wait([start_daemon("flush", partial(learner.catch_up, users))], CLOSING_SECONDS)

    def _pieces(
        self, text: Content, scope: TurnScope, kind: type[Delta | Answer], runner: Runner
    ) -> Generator[str, None, None]:
        with closing(self._events(text, scope, runner)) as events:
            yield from (event.text for event in events if isinstance(event, kind) and event.text)

    def _events(self, text: Content, scope: TurnScope, runner: Runner) -> Generator[Delta | Answer, None, None]:
        question = check_message({"role": "user", "content": text}, "text")
        if not question["content"]:
            raise InputError("text is empty. Pass a string or a list of content parts.")
        turn = self._turn(scope, runner)
        return self._locks.holding((scope.user, scope.session), self._loop.take(turn, question), runner)

    def _send_warnings_to(self, warn: Callable[[str], None]) -> None:
        """Use `warn` in place of the logger."""
        self._loop.warn = warn

    def _preview(self, question: str | None, scope: TurnScope) -> Context:
        turn = self._turn(scope, Runner())
        return self._loop.context(turn, self._loop.budget_for(turn.session), question=question, preview=True)

    def _session(self, scope: TurnScope) -> Session:
        return internal(self._memory).handle(scope.session, scope.user, scope.space, scope.temporary)

    def _turn(self, scope: TurnScope, runner: Runner) -> TurnHandles:
        handle, shared = self._session(scope), checked_shared(scope.shared, scope.user)
        checked_where(scope.where)  # Before the question is stored.
        bound = None
        if self._memory_tools and not scope.temporary:
            result_tokens = self._loop.budget_for(handle) // _RESULT_SHARE
            bound = MemoryTools(
                internal(self._memory), log_of(handle).address, result_tokens, space=scope.space, shared=shared
            )
        start_turn(handle)
        return TurnHandles(handle, Toolbox(self._functions, bound), runner, shared, scope.where)


def _is_interruption(kind: type[BaseException] | None) -> bool:
    return kind is not None and issubclass(kind, KeyboardInterrupt | CancelledError)


def _functions(tools: Iterable[Callable[..., Any]], taken: Iterable[str]) -> list[Function]:
    if not isinstance(tools, Iterable):
        raise InputError(f"tools is {checks.short_repr(tools)}. Pass a list of functions.")
    functions = [Function(tool) for tool in tools]
    for name, times in Counter([*taken, *(each.name for each in functions)]).items():
        if times > 1:
            raise InputError(f"Two tools are named {name}. Rename one.")
    return functions


def _request_fields(options: dict[str, Any]) -> dict[str, Any]:
    """`extra_body` is unpacked, as the OpenAI SDK does."""
    if misplaced := options.keys() & _MISPLACED:
        name = min(misplaced)
        raise InputError(f"Agent has no option {name}. {_MISPLACED[name]}.")
    if not isinstance(options.get("store"), bool | None):  # OpenAI has a field of this name, which is a flag.
        raise InputError("Agent has no option store. Pass memory=.")
    fields: dict[str, Any] = json_copy(options, "options")
    if isinstance(fields.get("extra_body"), dict):
        fields |= fields.pop("extra_body")
    return fields
