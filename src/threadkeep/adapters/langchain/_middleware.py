"""`MemoryMiddleware`, for `create_agent`."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from datetime import datetime
from functools import partial
from typing import Any
from uuid import uuid4

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain_core.messages import SystemMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import tool
from langgraph.config import get_config

from threadkeep._async import AsyncMemory
from threadkeep._base.concurrency import run_in_thread
from threadkeep._internal import internal
from threadkeep._memory import Memory
from threadkeep._tools.arguments import TOOLS
from threadkeep._tools.functions import as_function
from threadkeep.adapters._settings import PromptSettings, Reach, blocking
from threadkeep.adapters.langchain._prompting import Prompter
from threadkeep.adapters.langchain._threads import address_of, is_temporary, space_of, threads_of


class MemoryMiddleware(AgentMiddleware[Any, Any]):
    """Stores an agent's messages and gives its model the best prompt that fits. The state is left whole.

    The session is the run's `thread_id`. Its `user_id`, `space` and `temporary`, if any, are in its config or context.

    Args:
        budget: The most tokens for the prompt, system text and tools included.
        recall: The most tokens for recall; by default up to a third of the budget, and 2,000.
        profile: The most tokens for the standing picture of facts.
        provider: Apply this provider's rules in place of the portable shape.
        memory_tools: Give the agent the memory tools, which reach the user of each run.
        max_hits: The most messages to recall.
        now: What "yesterday" is relative to, or a function that gives that; by default the question's time.
        shared: Other users, such as a team, who are read too, or a function that gives them from the run's config.
        where: Recall only messages whose metadata has these values. It may be such a function too.
    """

    def __init__(
        self,
        memory: Memory | AsyncMemory,
        *,
        budget: int,
        recall: int | None = None,
        profile: int | None = None,
        provider: str | None = None,
        memory_tools: bool = False,
        max_hits: int | None = None,
        now: datetime | Callable[[], datetime] | None = None,
        shared: Sequence[str] | Callable[[RunnableConfig], Sequence[str] | None] | None = None,
        where: Mapping[str, Any] | Callable[[RunnableConfig], Mapping[str, Any] | None] | None = None,
    ) -> None:
        self._memory = blocking(memory)
        self._prompter = Prompter(
            threads_of(memory), PromptSettings(budget, recall, provider, max_hits, now, profile), Reach(shared, where)
        )
        self.tools = [tool(as_function(name, self._run_tool)) for name in TOOLS] if memory_tools else []
        internal(self._memory).core.memory_tool_steps.expect_calls(each.name for each in self.tools)

    def _run_tool(self, name: str, arguments: dict[str, Any]) -> str:
        config = get_config()
        if is_temporary(config):
            return "Error: This chat is temporary, so it has no memory. Go on without it."
        user, session = address_of(config)
        shared = self._prompter.reach.shared_for(config, user)
        tools = self._memory.tools(user=user, session=session, space=space_of(config), shared=shared)
        return tools._run_for_framework(name, arguments)

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        config = get_config()
        return self._kept(config, request, handler(self._prompted(config, request)))

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]
    ) -> ModelResponse[Any]:
        config = get_config()
        response = await handler(await run_in_thread(partial(self._prompted, config, request)))
        return await run_in_thread(partial(self._kept, config, request, response))

    def after_agent(self, state: Any, runtime: Any) -> None:
        """Other middleware may have rewritten the last reply since it was stored, as to redact it."""
        self._prompter.revise(get_config(), state["messages"])

    async def aafter_agent(self, state: Any, runtime: Any) -> None:
        await run_in_thread(partial(self._prompter.revise, get_config(), state["messages"]))

    def _prompted(self, config: RunnableConfig, request: ModelRequest[Any]) -> ModelRequest[Any]:
        tools = [*request.tools, *_output_schemas(request.response_format)]
        messages: list[Any] = self._prompter.prompt(config, request.state["messages"], request.system_message, tools)
        system = messages.pop(0) if messages and isinstance(messages[0], SystemMessage) else None
        return request.override(messages=messages, system_message=system)

    def _kept(
        self, config: RunnableConfig, request: ModelRequest[Any], response: ModelResponse[Any]
    ) -> ModelResponse[Any]:
        for message in response.result:  # The state would give it an id only after it was stored.
            message.id = message.id or str(uuid4())
        self._prompter.keep(config, [*request.state["messages"], *response.result])
        return response


def _output_schemas(response_format: Any) -> list[Any]:
    """The schemas of a structured output, which take room as tools do. Each strategy has them under another name."""
    specs = getattr(response_format, "schema_specs", None) or [getattr(response_format, "schema_spec", None)]
    if any(specs):
        return [spec.json_schema for spec in specs if spec]
    schema = getattr(response_format, "schema", None)
    return [schema] if schema else []
