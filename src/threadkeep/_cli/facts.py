"""`threadkeep remember` and `threadkeep facts`: a user's standing facts."""

from collections.abc import Sequence

import click
from rich.console import Console
from rich.text import Text

from threadkeep import Fact, Memory
from threadkeep._cli import display, options
from threadkeep._cli.stores import open_existing
from threadkeep._cli.terminal import one_line, printable
from threadkeep._wire import to_json


@click.command()
@click.argument("text")
@options.store
@options.required_user
@options.option("--key", help="The fact's topic. It supersedes the fact with the same key.")
def remember(text: str, store: str, user: str, key: str | None) -> None:
    """Keep TEXT as a fact, for every prompt of a user."""
    with Memory(store) as memory:
        click.echo(f"Remembered as fact {memory.remember(text, user=user, key=key).id}.")


@click.command()
@options.store
@options.required_user
@options.option("--superseded", is_flag=True, help="Also list the facts that newer ones have replaced.")
@options.as_json
def facts(store: str, user: str, superseded: bool, as_json: bool) -> None:
    """List a user's facts, oldest first."""
    with open_existing(store) as memory:
        found = memory.facts(user=user, superseded=superseded)
    if as_json:
        click.echo(to_json(found, indent=2))
    else:
        show_facts(display.console(), found)


def show_facts(console: Console, facts: Sequence[Fact]) -> None:
    if not facts:
        console.print("No facts yet.")
        return
    table = display.grid()
    for fact in facts:
        notes = [f"{fact.at.astimezone():%Y-%m-%d}"]
        notes += [f"superseded {fact.superseded_at.astimezone():%Y-%m-%d}"] if fact.superseded_at else []
        notes += [f"key {one_line(fact.key)}"] if fact.key else []
        table.add_row(str(fact.id), Text.assemble(printable(fact.text), (f"  ({', '.join(notes)})", "dim")))
    console.print(table)
