"""The tools of one turn: the user's functions, and the memory tools bound to whoever is speaking."""

import inspect
import logging
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from threadkeep._agent.async_bridge import Runner
from threadkeep._base.checks import needs, short_repr
from threadkeep._base.messages import Message, call_parts, check_message
from threadkeep._context.clip import cut_middle
from threadkeep._context.providers import ASCII_NAME
from threadkeep._engine.memory_tool_steps import only_calls
from threadkeep._tools.calls import failure, result, schema, unknown
from threadkeep._tools.memory import MemoryTools
from threadkeep.errors import InputError

_MOST_DETAIL = 1000
_logger = logging.getLogger("threadkeep")


class Function:
    """Its signature gives the schema and checks the arguments; its docstring is the description."""

    def __init__(self, function: Callable[..., Any]) -> None:
        with needs("openai"):
            from pydantic import PydanticUserError, TypeAdapter

        named = function.func if isinstance(function, partial) else function
        self.name: str = getattr(named, "__name__", type(named).__name__)
        if not callable(function) or not ASCII_NAME.fullmatch(self.name):
            raise InputError(
                f"The tool {short_repr(function)} cannot be used. Pass a function whose name is up to 64 ASCII "
                "letters, digits and underscores."
            )
        self._function = function
        try:
            self._arguments: TypeAdapter[dict[str, Any]] = TypeAdapter(_collector(function))
            parameters = self._arguments.json_schema()
        except (PydanticUserError, NameError, TypeError, ValueError) as error:
            reason = str(error).partition("\n")[0].partition(". ")[0]
            raise InputError(
                f"The tool {self.name} has no schema: {reason}. Give it parameters of JSON types."
            ) from error
        for each in parameters["properties"].values():
            each.pop("title", None)  # The name again, which every prompt would pay for.
        self.schema = schema(self.name, inspect.getdoc(named) or "", parameters)

    def call(self, call: dict[str, Any], runner: Runner) -> Message:
        """The tool message for a call. Whatever goes wrong is told to the model."""
        from pydantic import ValidationError
        from pydantic_core import to_json

        try:
            try:
                arguments = self._arguments.validate_json(call_parts(call)[1].strip() or "{}")
            except ValidationError as error:
                faults = (f"{'.'.join(map(str, each['loc'])) or 'arguments'}: {each['msg']}" for each in error.errors())
                return failure(call, cut_middle(f"Bad arguments. {'; '.join(faults)}.", _MOST_DETAIL))
            value = runner.call(partial(self._function, **arguments))
            value = runner.awaited(value) if inspect.isawaitable(value) else value
            text = value if isinstance(value, str) else to_json(value, fallback=str).decode()
            return check_message(result(call, text), "The result")
        except Exception as error:  # The user's code, whose failure the model may be able to work around.
            _logger.warning("The tool %s failed.", self.name, exc_info=True)
            return failure(call, cut_middle(f"{type(error).__name__}: {error}", _MOST_DETAIL))


def _collector(function: Callable[..., Any]) -> Any:
    """A function with the same parameters that returns its arguments, so that checking them runs nothing."""

    def collect(**arguments: Any) -> dict[str, Any]:
        return arguments

    fixed = function.keywords if isinstance(function, partial) else {}  # The model must not override these.
    parameters = []
    for each in inspect.signature(function, eval_str=True).parameters.values():
        if each.kind is each.POSITIONAL_ONLY:
            raise TypeError(f"{each.name} cannot be passed by name")
        if each.name not in fixed and each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            parameters.append(each.replace(kind=each.KEYWORD_ONLY))
    vars(collect)["__signature__"] = inspect.Signature(parameters)
    collect.__annotations__ = {each.name: each.annotation for each in parameters if each.annotation is not each.empty}
    return collect


class Toolbox:
    """Has the tools' schemas, and runs a call with the tool that it names."""

    def __init__(self, functions: Sequence[Function], memory: MemoryTools | None) -> None:
        self._functions, self._memory = {each.name: each for each in functions}, memory
        self._memory_names = memory.names if memory else ()
        self.schemas = [*(each.schema for each in functions), *(memory.schemas if memory else ())] or None

    def call(self, call: dict[str, Any], runner: Runner) -> Message:
        name = call_parts(call)[0]
        if name in self._functions:
            return self._functions[name].call(call, runner)
        if self._memory and name in self._memory_names:
            return self._memory.call(call)
        return unknown(call, name, [*self._functions, *self._memory_names])

    def has_searchable_result(self, call: dict[str, Any]) -> bool:
        """Whether a result is worth finding again. Those of the memory tools only repeat what is stored."""
        return call_parts(call)[0] in self._functions

    def only_consults_memory(self, message: Message) -> bool:
        return only_calls(message, self._memory_names)
