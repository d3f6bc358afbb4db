"""The flags that the commands share. Every flag has a `THREADKEEP_*` variable."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

F = TypeVar("F", bound=Callable[..., Any])


def option(flag: str, *names: str, also: str | None = None, **settings: Any) -> Callable[[F], F]:
    """A flag that falls back on its variable, and then on the variable `also`."""
    variable = "THREADKEEP_" + flag.partition("/")[0].removeprefix("--").replace("-", "_").upper()
    envvar = [variable, also] if also else variable
    return click.option(flag, *names, envvar=envvar, show_default=True, show_envvar=True, **settings)


store = option("--store", default="memory.db", help="A path, or file:PATH.")
user = option("--user", help="Whose memory it is. Without it, sessions are anonymous.")
required_user = option("--user", required=True, help="Whose memory it is.")
session = option("--session", help="The session's id.")
embedder = option(
    "--embedder", help="Recall by meaning too: openai:MODEL, dashscope:MODEL, ollama:MODEL or local:REPO."
)
index = option("--index", help="Where vectors live, if not in the store: milvus:FILE_OR_URI or chroma:FOLDER_OR_URL.")
as_json = option("--json", "as_json", is_flag=True, help="Print JSON.")
