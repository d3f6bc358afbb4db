"""The arguments with which every adapter names its memory and shapes its prompts."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any
from uuid import UUID

from threadkeep._async import AsyncMemory
from threadkeep._base import checks
from threadkeep._base.checks import short_repr
from threadkeep._base.filters import Where, checked_shared, checked_where
from threadkeep._base.json import without_surrogates
from threadkeep._base.tokens import Count
from threadkeep._base.types import END
from threadkeep._context.options import PromptOptions
from threadkeep._context.providers import provider_named
from threadkeep._memory import Memory
from threadkeep.errors import InputError


@dataclass(frozen=True)
class PromptSettings:
    """The arguments are checked at once, so that a mistake does not wait for the first run."""

    budget: int
    recall: int | None
    provider: str | None
    max_hits: int | None = None
    now: datetime | Callable[[], datetime] | None = None
    profile: int | None = None
    shared: tuple[str, ...] = ()
    where: Where = ()

    def __post_init__(self) -> None:
        self.options("", [], len)

    def options(self, system: str, schemas: list[Any], count: Count) -> PromptOptions:
        now = self.now() if callable(self.now) else self.now
        max_hits = checks.optional_number(self.max_hits, "max_hits")
        return PromptOptions(
            budget=checks.number(self.budget, "budget"),
            max_messages=END,
            system=without_surrogates(system),
            tools=checks.tools(schemas) if schemas else None,
            recall=checks.optional_number(self.recall, "recall"),
            provider=provider_named(self.provider),
            count=count,
            max_hits=END if max_hits is None else max_hits,
            now=None if now is None else checks.moment_as_given(now, "now"),
            shared=self.shared,
            where=self.where,
            profile=checks.optional_number(self.profile, "profile"),
            is_recorded=True,
        )


@dataclass(frozen=True)
class Reach:
    """`shared` and `where` as they were given. Either may be a function of the framework's run."""

    shared: Sequence[str] | Callable[[Any], Sequence[str] | None] | None
    where: Mapping[str, Any] | Callable[[Any], Mapping[str, Any] | None] | None

    def __post_init__(self) -> None:
        if not callable(self.shared):
            checked_shared(self.shared, None)
        if not callable(self.where):
            checked_where(self.where)

    def shared_for(self, run: object, user: str | None) -> tuple[str, ...]:
        return checked_shared(self.shared(run) if callable(self.shared) else self.shared, user)

    def applied(self, settings: PromptSettings, run: object, user: str | None) -> PromptSettings:
        where = checked_where(self.where(run) if callable(self.where) else self.where)
        return replace(settings, shared=self.shared_for(run, user), where=where)


def function_schema(name: str, description: str | None, parameters: dict[str, Any]) -> dict[str, Any]:
    """A framework's tool as it will be declared to the model, so that it can be counted."""
    function = {"name": name, "description": description or "", "parameters": parameters, "strict": True}
    return {"type": "function", "function": function}


def blocking(memory: Memory | AsyncMemory) -> Memory:
    found = memory.sync if isinstance(memory, AsyncMemory) else memory
    if not isinstance(found, Memory):
        raise InputError(
            f'memory is {short_repr(memory)}. Pass a Memory or an AsyncMemory, such as Memory("memory.db").'
        )
    return found


def name_of(value: object, what: str) -> str:
    return checks.identifier(str(value) if isinstance(value, str | int | UUID) else value, what)
