"""The public surface as text. After adding to it, run `python -m tests.support.surface` to write the two files."""

import dataclasses
import inspect
from importlib import import_module
from pathlib import Path

import click

from tests.cli.page import CLI_PAGE, cli_page
from threadkeep import AsyncSession, BudgetError, Memory
from threadkeep._cli import cli
from threadkeep._engine.integrity import Findings
from threadkeep._transfer.reports import Skipped

PINNED = Path(__file__).parents[1] / "surface.txt"

_MODULES = [
    "threadkeep",
    *(f"threadkeep.adapters.{name}" for name in ("langchain", "langgraph", "openai_agents", "pydantic_ai")),
]


def _signature(function):
    def bare(parameter):
        plain = isinstance(parameter.default, str | int | float | tuple | None) or parameter.default is parameter.empty
        return parameter.replace(annotation=parameter.empty, default=parameter.default if plain else ...)

    parameters = [bare(each) for each in inspect.signature(function).parameters.values() if each.name != "self"]
    return str(inspect.Signature(parameters))


def _members(name, kind):
    if issubclass(kind, Exception):
        yield f"{name} < {', '.join(base.__name__ for base in kind.__bases__)}"
    elif "__dataclass_fields__" in vars(kind):  # Those of a framework's base class are not ours.
        yield from (f"{name}.{field.name}" for field in dataclasses.fields(kind))
    else:
        yield from (f"{name}.{field}" for field in vars(kind).get("__annotations__", ()) if not field.startswith("_"))
    # A handle's constructor takes private parts, so only its methods are public.
    handle = kind.__name__ in ("Session", "AsyncSession", "MemoryTools") or issubclass(kind, Exception)
    for member, value in sorted(vars(kind).items()):
        if member == "__init__" and not handle:
            yield name + _signature(value)
        elif not member.startswith("_") and inspect.isfunction(value):
            yield f"{name}.{member}{_signature(value)}"
        elif not member.startswith("_") and isinstance(value, property):
            yield f"{name}.{member}"


def _python():
    for module in map(import_module, _MODULES):
        for name in module.__all__:
            value, full = getattr(module, name), f"{module.__name__}.{name}"
            yield from _members(full, value) if inspect.isclass(value) else [full + _signature(value)]


def _commands():
    root = click.Context(cli, info_name="threadkeep", **cli.context_settings)
    return [(name, cli.get_command(root, name), root) for name in cli.list_commands(root)]


def _flags():
    for name, command, _ in _commands():
        yield from (f"threadkeep {name} {'/'.join(each.opts + each.secondary_opts)}" for each in command.params)


def _routes(memory):
    from threadkeep._server.app import create_app
    from threadkeep._server.proxy import routes as proxy
    from threadkeep._server.settings import Settings

    for route in proxy.router(memory, Settings()).routes:  # The OpenAPI document leaves these out.
        yield f"{' '.join(sorted(route.methods))} {route.path_format}"
    document = create_app(memory, Settings()).openapi()
    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            yield " ".join([method.upper(), path, *(each["name"] for each in operation.get("parameters", ()))])
    for name, schema in document["components"]["schemas"].items():
        yield f"schema {name} {' '.join(schema.get('properties', ()))}".strip()


def _attributes(memory):
    """Those that only an instance has."""
    instances = [memory.tools(user="u"), BudgetError(2, 1), AsyncSession(memory.session("s"))]
    for each in instances:
        yield from (f"threadkeep.{type(each).__name__}.{name}" for name in vars(each) if not name.startswith("_"))


def _keys(memory):
    """Of the values that have no exported class."""
    yield f"keys Memory.usage {' '.join(memory.usage())}"
    yield f"keys Context.parts {' '.join(memory.session('s').context('你好', budget=100).parts)}"
    for name, kind in (("skipped", Skipped), ("check", Findings)):
        yield f"keys {name} {' '.join(field.name for field in dataclasses.fields(kind))}"


def _tools(memory):
    for schema in memory.tools(user="u").schemas:
        yield f"tool {schema['function']['name']} {' '.join(schema['function']['parameters']['properties'])}"


def surface():
    with Memory(":memory:") as memory:
        return [*_python(), *_attributes(memory), *_keys(memory), *_flags(), *_routes(memory), *_tools(memory)]


if __name__ == "__main__":
    PINNED.write_text("\n".join(surface()) + "\n", "utf-8")
    CLI_PAGE.write_text(cli_page(), "utf-8")
