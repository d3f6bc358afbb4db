"""`MemoryCapability`, for an agent's `capabilities`."""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from datetime import datetime
from functools import partial
from typing import Any

from pydantic_ai import AgentRunResult, CallToolsNode, FunctionToolset, RunContext
from pydantic_ai.capabilities import AbstractCapability, AgentNode, WrapRunHandler
from pydantic_ai.messages import ModelMessage
from pydantic_ai.models import ModelRequestContext

from threadkeep._async import AsyncMemory
from threadkeep._internal import internal, log_of
from threadkeep._memory import Memory
from threadkeep.adapters._settings import PromptSettings, Reach, blocking, name_of
from threadkeep.adapters.pydantic_ai._convert import Dumped
from threadkeep.adapters.pydantic_ai._prompt import Recorder, budgeted

_Name = str | Callable[[RunContext[Any]], object] | None


class MemoryCapability(AbstractCapability[Any]):
    """Stores an agent's messages and gives its model the best prompt that fits. The run's history is left whole.

    Args:
        budget: The most tokens for the prompt, instructions and tools included.
        user: The user's id, or a function that gives it from the run's context.
        session: The session's id, or such a function; by default the run's `conversation_id`.
        recall: The most tokens for recall; by default up to a third of the budget, and 2,000.
        profile: The most tokens for the standing picture of facts.
        provider: Apply this provider's rules in place of the portable shape.
        memory_tools: Give the agent the memory tools, which reach the user of each run.
        max_hits: The most messages to recall.
        now: What "yesterday" is relative to, or a function that gives that; by default the question's time.
        space: The session's space, or a function that gives it from the run's context.
        shared: Other users, such as a team, who are read too, or such a function.
        where: Recall only messages whose metadata has these values. It may be such a function too.
        temporary: Read no memory and leave none. It may be such a function too.
    """

    _recorder: Recorder  # Only the copy for a run has one.

    def __init__(
        self,
        memory: Memory | AsyncMemory,
        *,
        budget: int,
        user: _Name = None,
        session: _Name = None,
        recall: int | None = None,
        profile: int | None = None,
        provider: str | None = None,
        memory_tools: bool = False,
        max_hits: int | None = None,
        now: datetime | Callable[[], datetime] | None = None,
        space: _Name = None,
        shared: Sequence[str] | Callable[[RunContext[Any]], Sequence[str] | None] | None = None,
        where: Mapping[str, Any] | Callable[[RunContext[Any]], Mapping[str, Any] | None] | None = None,
        temporary: bool | Callable[[RunContext[Any]], bool] = False,
    ) -> None:
        super().__init__()
        self._memory = blocking(memory)
        self._settings = PromptSettings(budget, recall, provider, max_hits, now, profile)
        self._user = user if user is None or callable(user) else name_of(user, "user")
        self._session = session if session is None or callable(session) else name_of(session, "session")
        self._space = space if space is None or callable(space) else name_of(space, "space")
        self._reach, self._has_tools, self._temporary = Reach(shared, where), memory_tools, temporary
        self._toolset: FunctionToolset[Any] | None = None
        self._history: list[ModelMessage] = []

    @classmethod
    def get_serialization_name(cls) -> None:
        """An agent's spec cannot hold a `Memory`."""

    async def for_run(self, ctx: RunContext[Any]) -> "MemoryCapability":
        user = self._user(ctx) if callable(self._user) else self._user
        named = self._session(ctx) if callable(self._session) else self._session
        space = self._space(ctx) if callable(self._space) else self._space
        is_temporary = self._temporary(ctx) if callable(self._temporary) else self._temporary
        session = internal(self._memory).handle(
            name_of(ctx.conversation_id if named is None else named, "session"),
            None if user is None else name_of(user, "user"),
            None if space is None else name_of(space, "space"),
            is_temporary,
        )
        own = copy(self)
        own._recorder, own._history = Recorder(log_of(session)), []
        own._settings = self._reach.applied(self._settings, ctx, session.user)
        if self._has_tools and not is_temporary:
            tools = self._memory.tools(
                user=session.user, session=session.id, space=log_of(session).space, shared=own._settings.shared
            )
            own._toolset = FunctionToolset(list(tools))
        return own

    def get_toolset(self) -> FunctionToolset[Any] | None:
        return self._toolset

    async def prepare_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        """Of the hooks, this is the one whose changes never reach the run's history."""
        self._history = ctx.messages
        build = partial(budgeted, request_context, list(ctx.messages), self._recorder, self._settings)
        return await self._recorder.log.in_order(build)

    async def before_node_run(self, ctx: RunContext[Any], *, node: "AgentNode[Any]") -> "AgentNode[Any]":
        if isinstance(node, CallToolsNode):  # A resumed run calls tools before it calls the model.
            self._history = ctx.messages
        return node

    async def wrap_run(self, ctx: RunContext[Any], *, handler: WrapRunHandler) -> AgentRunResult[Any]:
        """However the run ends, store what it has added. `ctx.messages` here is the history from before it began."""
        try:
            result = await handler()
            self._history = result.all_messages()
            return result
        finally:
            if history := list(self._history):
                await self._recorder.log.in_order(lambda: self._recorder.store(Dumped(history).rows))
