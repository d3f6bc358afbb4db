"""`threadkeep connect` and `threadkeep hook`: memory for Claude Code and Codex."""

import sys
from importlib.util import find_spec
from pathlib import Path

import click

from threadkeep._base.project import local_user, project_of
from threadkeep._cli import options
from threadkeep._cli.display import counted
from threadkeep._cli.terminal import printable
from threadkeep._coding.hook import main as handle
from threadkeep._coding.settings import Setup, edits, past_logs
from threadkeep._memory import Memory
from threadkeep._open import Location, locate
from threadkeep._transfer.writers.destination import replacing
from threadkeep.errors import InputError

_login = options.option("--user", help="Whose memory it is; by default your login name.")


@click.command()
@click.argument("agent", type=click.Choice(["claude-code", "codex"], case_sensitive=False))
@options.option("--store", default="~/.threadkeep/memory.db", help="A path, jsonl:FOLDER or postgresql://…")
@_login
@options.extractor
@options.embedder
@click.option("--remove", is_flag=True, help="Take the hooks and tools out. What is stored stays.")
@click.option("--yes", is_flag=True, help="Do not ask, and import this project's past logs.")
def connect(
    agent: str, store: str, user: str | None, extractor: str | None, embedder: str | None, remove: bool, yes: bool
) -> None:
    """Give a coding agent a memory in every project, with hooks and the memory tools."""
    location, user, asks = locate(store), user or local_user(), sys.stdin.isatty() and not yes
    if location.kind == "memory" or location.read_only:
        raise InputError("Each hook is a process of its own, so it needs a store that it can write and that lasts.")
    setup = Setup(location.absolute() or store, user, extractor, embedder, has_tools=find_spec("mcp") is not None)
    if not (planned := edits(agent, None if remove else setup)):
        click.echo("There is nothing to take out." if remove else "It is set up already.")
    for edit in planned:
        change = f"Taking the {edit.what} out of" if remove else f"Putting the {edit.what} in"
        click.echo(printable(f"{change} {edit.path}"))
    if planned and not remove:
        click.echo(printable(f"Each prompt and reply will be stored in {location.absolute() or 'the database'}"))
    if planned and asks:
        click.confirm("Go on?", default=True, abort=True)
    if not remove:
        _try_out(setup, location)
    for edit in edits(agent, None if remove else setup):  # The agent may have written its settings meanwhile.
        edit.path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(edit.path.resolve()) as file:
            file.write(edit.text.encode())
    if remove:
        return
    if not setup.has_tools:
        click.echo("The memory tools need the `mcp` extra. Install it, and run this again.")
    if agent == "codex" and planned:
        click.echo("Codex skips new hooks until you trust them. Start it, and type /hooks.")
    logs = past_logs(agent, project_of("."))
    offer = f"This project has {counted(len(logs), 'past conversation')}."
    if logs and (yes or (asks and click.confirm(f"{offer} Import them?", default=True))):
        _import(logs, setup)
    elif logs:
        click.echo(f"{offer} --yes imports them.")


def _try_out(setup: Setup, location: Location) -> None:
    """A hook hides its failures, so a bad store or model must show here. A hook has no time for a download either."""
    if location.path:
        location.path.expanduser().parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    Memory(setup.store, extractor=setup.extractor).close()
    with Memory(setup.store, embedder=setup.embedder) as memory:
        if not memory.flush():
            raise InputError("The embedder could not be used, so nothing was changed.")


def _import(logs: list[Path], setup: Setup) -> None:
    added = 0
    with Memory(setup.store, embedder=setup.embedder) as memory:
        for log in logs:
            try:
                added += memory.import_file(log, user=setup.user).added
            except InputError as error:
                click.echo(printable(str(error)), err=True)
        memory.flush()
    click.echo(f"Added {counted(added, 'message')}.")


@click.command()
@options.option("--store", required=True, help="The store that `connect` set up.")
@_login
@options.extractor
@options.embedder
def hook(**flags: str | None) -> None:
    """Handle one hook event of Claude Code or Codex, from standard input. `threadkeep connect` sets it up."""
    handle([f"--{name}={value}" for name, value in flags.items() if value])
