"""`MemorySession`: the SDK's session protocol, and the run configuration that budgets the model's input."""

import inspect
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any, cast

from agents import (
    Agent,
    AgentOutputSchema,
    AgentOutputSchemaBase,
    FunctionTool,
    RunConfig,
    RunContextWrapper,
    SessionSettings,
    Tool,
    TResponseInputItem,
    function_tool,
    handoff,
)
from agents.memory import resolve_session_limit
from agents.run import CallModelData, ModelInputData

from threadkeep._async import AsyncMemory
from threadkeep._base import checks
from threadkeep._base.secrets import redacted
from threadkeep._base.types import Anchor, Row, now_micros
from threadkeep._codecs.responses.items import FORMAT, Item, by_model, checked_items, items_of, kind, to_rows
from threadkeep._context.options import PromptOptions
from threadkeep._context.providers import PORTABLE, in_format
from threadkeep._internal import internal, log_of
from threadkeep._memory import Memory
from threadkeep.adapters._settings import PromptSettings, Reach, blocking, function_schema
from threadkeep.adapters.openai_agents._prompt import Prompt, prompt_for
from threadkeep.errors import InputError

_HISTORY_ITEMS = 200  # What the SDK reads for a run. The model's window comes from the log and can be longer.


class MemorySession:
    """The conversation (`user`, `session`), as a session for `Runner`. Items come back as they went in.

    Alone, it gives the model the whole history. `run_config` adds the budget, the summary, facts and recall.
    `space` is the session's. A `temporary` one reads no memory and leaves none, and goes on only within this process.
    """

    session_settings: SessionSettings | None = None

    def __init__(
        self,
        memory: Memory | AsyncMemory,
        session: str,
        *,
        user: str | None = None,
        space: str | None = None,
        temporary: bool = False,
    ) -> None:
        self.session_id = session  # The SDK's name for it.
        self._memory, self._is_temporary = blocking(memory), temporary
        self._session = internal(self._memory).handle(session, user, space, temporary)
        self._log = log_of(self._session)

    async def get_items(self, limit: int | None = None) -> list[TResponseInputItem]:
        """The session's items, or the newest `limit` of them, oldest first."""
        limit = resolve_session_limit(limit, self.session_settings)
        return cast(list[TResponseInputItem], await self._log.in_order(partial(self._items, limit)))

    async def add_items(self, items: list[TResponseInputItem]) -> None:
        """Store `items`, all or none."""
        await self._log.in_order(partial(self._add, checked_items(items)))

    async def pop_item(self) -> TResponseInputItem | None:
        """Remove the newest item and return it, or None if there is none."""
        return cast(TResponseInputItem | None, await self._log.in_order(self._pop))

    async def clear_session(self) -> None:
        """Remove every item and all that derives from them."""
        await self._log.in_order(self._session.clear)

    def tools(self, *, shared: Sequence[str] | None = None) -> list[Tool]:
        """The memory tools, for an agent's `tools`. They work in this session's space, and read `shared` users too."""
        tools = self._memory.tools(
            user=self._session.user, session=self._session.id, space=self._log.space, shared=shared
        )
        return [] if self._is_temporary else [function_tool(function) for function in tools]

    def run_config(
        self,
        base: RunConfig | None = None,
        *,
        budget: int,
        recall: int | None = None,
        profile: int | None = None,
        shared: Sequence[str] | None = None,
        where: Mapping[str, Any] | None = None,
    ) -> RunConfig:
        """The configuration for a run with this session, in which every input of the model fits `budget`.

        Args:
            base: Your own settings, which are copied. Its `call_model_input_filter` runs first.
            budget: The most tokens for instructions, tools and input. Leave room for the reply yourself.
            recall: The most tokens for recall; by default up to a third of the budget, and 2,000.
            profile: The most tokens for the standing picture of facts.
            shared: Other users, such as a team, whose facts and messages in no space are read too.
            where: Recall only messages whose metadata has these values.
        """
        if not isinstance(base, RunConfig | None):
            raise InputError(f"base is {checks.short_repr(base)}. Pass a RunConfig, or leave it out.")
        settings = Reach(shared, where).applied(
            PromptSettings(budget, recall, None, profile=profile), None, self._session.user
        )
        config = RunConfig() if base is None else copy(base)
        earlier = config.call_model_input_filter

        async def budgeted(call: CallModelData[Any]) -> ModelInputData:
            data = earlier(call) if earlier else call.model_data
            data = await data if inspect.isawaitable(data) else data
            tools = await _schemas(call.agent, call.context)
            options = settings.options(data.instructions or "", tools or [], self._log.count)
            options = replace(options, provider=in_format(PORTABLE, "responses"), format="responses")
            instructions, items = await self._log.in_order(partial(self._prompt, options, list(data.input)))
            if config.reasoning_item_id_policy == "omit":
                for item in items:
                    if kind(item) == "reasoning":
                        item.pop("id", None)
            return ModelInputData(input=cast(list[TResponseInputItem], items), instructions=instructions)

        config.call_model_input_filter = budgeted
        config.session_settings = SessionSettings(limit=_HISTORY_ITEMS)
        return config

    def _prompt(self, options: PromptOptions, given: list[Any]) -> Prompt:
        rows = self._log.read(limit=_HISTORY_ITEMS)
        stored = [item for row in rows for item in items_of(row)][-_HISTORY_ITEMS:]
        bound = replace(options, anchor=Anchor(rows[-1].id if rows else 0))
        items = checked_items(given)
        return prompt_for(self._log, bound, redacted(items) if self._log.redacts else items, stored)

    def _items(self, limit: int | None) -> list[Item]:
        if limit is not None and limit <= 0:
            return []
        items = [item for row in self._log.read(limit=limit) for item in items_of(row)]
        return items if limit is None else items[-limit:]

    def _add(self, items: list[Item]) -> None:
        continues_a_step = items and by_model(items[0]) and any(map(_is_unfinished_step, self._log.read(limit=1)))
        if not continues_a_step:
            self._log.append(to_rows(items, now_micros()))
            return
        # The step arrives in pieces, and has to end up in one entry.
        with self._log.editing() as editor:
            last = editor.last()
            if last and _is_unfinished_step(last):
                items = items_of(last) + items
                editor.remove([last.id])
            editor.append(to_rows(items, now_micros()))

    def _pop(self) -> Item | None:
        with self._log.editing() as editor:
            last = editor.last()
            if last is None:
                return None
            items = items_of(last) if last.message else []
            editor.remove([last.id])
            editor.append(to_rows(items[:-1], last.at))
        return items[-1] if items else None


def _is_unfinished_step(row: Row) -> bool:
    """Whether the entry is a step of the model's with more than plain text, and has not ended in a reply."""
    if not row.message or row.format != FORMAT:
        return False
    item = row.original[-1]
    return by_model(item) and kind(item) != "message"


async def _schemas(agent: Agent[Any], context: Any) -> list[Item]:
    """What the agent declares to the model: tools, handoffs and the output type. Disabled ones count too."""
    schemas: list[Item] = []
    for tool in [*agent.tools, *await agent.get_mcp_tools(RunContextWrapper(context))]:
        if isinstance(tool, FunctionTool):
            schemas.append(function_schema(tool.name, tool.description, tool.params_json_schema))
        else:
            schemas.append({"type": tool.name, "description": getattr(tool, "description", "")})
    for target in agent.handoffs:
        way = handoff(target) if isinstance(target, Agent) else target
        schemas.append(function_schema(way.tool_name, way.tool_description, way.input_json_schema))
    if (output := agent.output_type) not in (None, str):
        schema = output if isinstance(output, AgentOutputSchemaBase) else AgentOutputSchema(cast(type, output))
        if not schema.is_plain_text():
            schemas.append(schema.json_schema())
    return schemas
