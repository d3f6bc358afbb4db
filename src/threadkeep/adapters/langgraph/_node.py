"""`with_memory`, for the model in a hand-built graph's node."""

from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from functools import partial
from typing import Any

from langchain_core.messages import BaseMessage, SystemMessage
from langchain_core.runnables import Runnable, RunnableConfig, RunnableLambda

from threadkeep._async import AsyncMemory
from threadkeep._base import checks
from threadkeep._base.concurrency import run_in_thread
from threadkeep._memory import Memory
from threadkeep.adapters._settings import PromptSettings, Reach
from threadkeep.adapters.langchain._prompting import Prompter
from threadkeep.adapters.langchain._threads import threads_of
from threadkeep.errors import InputError


def with_memory(
    model: Runnable[Any, Any],
    memory: Memory | AsyncMemory,
    *,
    budget: int,
    system: str | None = None,
    recall: int | None = None,
    profile: int | None = None,
    provider: str | None = None,
    max_hits: int | None = None,
    now: datetime | Callable[[], datetime] | None = None,
    shared: Sequence[str] | Callable[[RunnableConfig], Sequence[str] | None] | None = None,
    where: Mapping[str, Any] | Callable[[RunnableConfig], Mapping[str, Any] | None] | None = None,
) -> Runnable[Sequence[Any], BaseMessage]:
    """A chat model that is given the state's messages, stores them and its reply, and sees the best prompt that fits.

    The session is the run's `thread_id`. Its `user_id`, `space` and `temporary`, if any, are in its config or context.

    Args:
        model: A chat model. Bind its tools first, so that they are counted.
        budget: The most tokens for the prompt, system text and tools included.
        system: Text that opens the system message, and is not stored.
        recall: The most tokens for recall; by default up to a third of the budget, and 2,000.
        profile: The most tokens for the standing picture of facts.
        provider: Apply this provider's rules in place of the portable shape.
        max_hits: The most messages to recall.
        now: What "yesterday" is relative to, or a function that gives that; by default the question's time.
        shared: Other users, such as a team, who are read too, or a function that gives them from the run's config.
        where: Recall only messages whose metadata has these values. It may be such a function too.
    """
    prompter = Prompter(
        threads_of(memory), PromptSettings(budget, recall, provider, max_hits, now, profile), Reach(shared, where)
    )
    opening = None if system is None else SystemMessage(checks.text(system, "system"))
    tools = getattr(model, "kwargs", {}).get("tools", ())

    def prompt(messages: Sequence[Any], config: RunnableConfig) -> list[BaseMessage]:
        if not isinstance(messages, list | tuple):
            raise InputError(f'The input is {checks.short_repr(messages)}. Pass a list, such as state["messages"].')
        return prompter.prompt(config, messages, opening, tools)

    def call(messages: Sequence[Any], config: RunnableConfig) -> BaseMessage:
        reply: BaseMessage = model.invoke(prompt(messages, config), config)
        prompter.keep(config, [*messages, reply])
        return reply

    async def acall(messages: Sequence[Any], config: RunnableConfig) -> BaseMessage:
        reply: BaseMessage = await model.ainvoke(await run_in_thread(partial(prompt, messages, config)), config)
        await run_in_thread(partial(prompter.keep, config, [*messages, reply]))
        return reply

    return RunnableLambda(call, acall, name="with_memory")
