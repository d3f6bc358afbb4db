"""The `threadkeep` command."""

import sys
from importlib import import_module
from typing import Any

import click
from dotenv import load_dotenv

from threadkeep import __version__
from threadkeep._cli.terminal import printable, spell_out_unencodable
from threadkeep.errors import ThreadkeepError

# Each command and the module that defines it, which is imported only when it is needed.
_COMMANDS = {
    "demo": "demo",
    "chat": "chat.command",
    "users": "browse",
    "sessions": "browse",
    "show": "browse",
    "search": "browse",
    "context": "browse",
    "remember": "facts",
    "facts": "facts",
    "learn": "learn",
    "dismiss": "controls",
    "pause": "controls",
    "resume": "controls",
    "spending": "controls",
    "forget": "forget",
    "import": "transfer",
    "export": "transfer",
    "reindex": "maintenance",
    "check": "maintenance",
    "serve": "serve",
    "token": "token",
    "mcp": "mcp",
    "connect": "connect",
    "hook": "connect",
}


class _Commands(click.Group):
    """The group of all `threadkeep` commands."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        defined = vars(import_module(f"threadkeep._cli.{_COMMANDS[cmd_name]}")).values()
        return next(each for each in defined if isinstance(each, click.Command) and each.name == cmd_name)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except ThreadkeepError as error:
            raise click.ClickException(printable(str(error))) from error


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="threadkeep")
def cli() -> None:
    """Memory for LLM agents: keep every message, and build the best prompt that fits."""


def main() -> None:
    spell_out_unencodable()
    try:
        # These two run in any repository, whose `.env` must not choose where a coding agent's memory goes.
        if sys.argv[1:2] != ["connect"] and "--project" not in sys.argv:
            load_dotenv(".env", encoding="utf-8-sig")
    except (UnicodeError, ValueError, OSError) as error:
        raise SystemExit(f"Error: Cannot read .env: {error}. Save it as UTF-8 text.") from error
    cli(prog_name="threadkeep")
