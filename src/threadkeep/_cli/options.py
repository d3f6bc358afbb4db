"""The flags that the commands share. Each has a `THREADKEEP_*` variable."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from typing import Any, TypeVar

import click
from click.core import ParameterSource

from threadkeep._base.checks import short_repr
from threadkeep._base.filters import checked_where
from threadkeep._context.providers import PROVIDERS
from threadkeep._session import BUDGET
from threadkeep.errors import InputError

F = TypeVar("F", bound=Callable[..., Any])


def option(flag: str, *names: str, also: str | None = None, **settings: Any) -> Callable[[F], F]:
    """A flag that falls back on its variable, and then on the variable `also`."""
    variable = "THREADKEEP_" + flag.partition("/")[0].removeprefix("--").replace("-", "_").upper()
    envvar = [variable, also] if also else variable
    return click.option(flag, *names, envvar=envvar, show_default=True, show_envvar=True, **settings)


def moment(flag: str, help: str) -> Callable[[F], F]:
    def parse(context: click.Context, parameter: click.Parameter, value: str | None) -> datetime | None:
        try:
            return None if value is None else datetime.fromisoformat(value)
        except ValueError as error:
            raise click.BadParameter(
                f"{short_repr(value)} is not like 2025-03-04 or 2025-03-04T12:00+08:00."
            ) from error

    return option(flag, callback=parse, metavar="DATE", help=help)


def unless_everyone(user: str | None, session: str | None, space: str | None) -> list[str | None]:
    """The three flags' values. A typed `--everyone` outranks their variables, so those give None."""
    source = click.get_current_context().get_parameter_source
    is_typed = source("everyone") is ParameterSource.COMMANDLINE
    given = {"user": user, "session": session, "space": space}
    return [None if is_typed and source(name) is ParameterSource.ENVIRONMENT else given[name] for name in given]


class _Condition(click.ParamType[dict[str, Any]]):
    """`KEY=VALUE`, or a JSON object."""

    name = "condition"
    envvar_list_splitter = "\n"  # A value may have spaces.

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> dict[str, Any]:
        key, equals, text = value.partition("=")
        found: dict[str, Any] = {}
        if value.lstrip().startswith("{"):
            with suppress(ValueError, RecursionError):
                found = json.loads(value)
        elif key and equals:
            found = {key: _readings(text)}
        if not found:
            self.fail(f'{short_repr(value)} is not like app=crm or {{"app": "crm"}}.', param, ctx)
        return found


def _readings(text: str) -> list[Any]:
    """A shell has no types, so `3` is both the text and the number, and `true` both the text and the boolean."""
    is_json = re.fullmatch(r"true|false|-?(0|[1-9][0-9]{0,30})(\.[0-9]+)?", text)
    return [text, json.loads(text)] if is_json else [text]


def _joined(
    context: click.Context, parameter: click.Parameter, conditions: tuple[dict[str, Any], ...]
) -> dict[str, Any] | None:
    """A key that is given twice may have either value."""
    where: dict[str, list[Any]] = {}
    for condition in conditions:
        for key, value in condition.items():
            where.setdefault(key, []).extend(value if isinstance(value, list) else [value])
    try:
        checked_where(where)
    except InputError as error:
        raise click.BadParameter(str(error)) from error
    return where or None


store = option("--store", default="memory.db", help="A path, jsonl:FOLDER or postgresql://…")
user = option("--user", help="Whose memory it is. Without it, sessions are anonymous.")
required_user = option("--user", required=True, help="Whose memory it is.")
session = option("--session", help="The session's id.")
space = option("--space", help="One character, app or project of the user's.")
shared = option("--shared", multiple=True, metavar="USER", help="Read this user too, outside their spaces. Repeat it.")
where = option(
    "--where",
    type=_Condition(),
    multiple=True,
    callback=_joined,
    metavar="KEY=VALUE",
    help="Only messages with this metadata. Repeat it, or give a JSON object.",
)
after = moment("--after", help="Only from this local date or time on.")
before = moment("--before", help="Only before this local date or time.")
budget = option(
    "--budget", type=click.IntRange(1), default=BUDGET, metavar="TOKENS", help="The most tokens in a prompt."
)
system = option("--system", help="Text that opens the system message.")
provider = option(
    "--provider",
    type=click.Choice(list(PROVIDERS), case_sensitive=False),
    metavar="NAME",
    help=f"Whose rules a prompt follows: {', '.join(PROVIDERS)}.",
)
now = moment("--now", help='The local date or time that "yesterday" is relative to.')
timezone = option(
    "--timezone",
    metavar="ZONE",
    help="The zone of dates, such as Asia/Shanghai. By default the messages' or the machine's.",
)
tokenizer = option("--tokenizer", help="Count tokens with cl100k_base (the default), o200k_base or hf:REPO_OR_FILE.")
summarizer = option("--summarizer", metavar="MODEL", help="Have this model keep a summary of what leaves the prompt.")
extractor = option("--extractor", metavar="MODEL", help="Have this model learn facts from what users say.")
embedder = option(
    "--embedder", help="Understand more: local, or else openai:MODEL, dashscope:MODEL, ollama:MODEL or local:REPO."
)
secrets = option(
    "--secrets",
    type=click.Choice(["mask", "redact", "send"]),
    default="mask",
    help="Mask keys and passwords outside their own window, keep them out of the store, or leave them.",
)
profile = option(
    "--profile",
    type=click.IntRange(0),
    metavar="TOKENS",
    help="The most tokens for the profile: the learned facts that every prompt has.",
)
index = option("--index", help="Where vectors live, if not in the store: milvus:FILE_OR_URI or chroma:FOLDER_OR_URL.")
save = option(
    "--save",
    default="always",
    callback=lambda _, __, when: float(when) if re.fullmatch(r"\d+(\.\d+)?", when) else when,
    metavar="WHEN",
    help="Force writes to disk: always, flush (at exit, and on /save in a chat), or a number of seconds.",
)
as_json = option("--json", "as_json", is_flag=True, help="Print JSON.")
