"""`threadkeep dismiss`, `pause`, `resume` and `spending`."""

from dataclasses import asdict
from typing import Any

import click

from threadkeep._cli import display, options
from threadkeep._cli.stores import open_existing


@click.command()
@click.argument("text", required=False)
@options.store
@options.required_user
@click.option("--message", type=click.IntRange(0), metavar="ID", help="The message that has TEXT, or to dismiss whole.")
@click.option("--fact", type=click.IntRange(0), metavar="ID", help="A learned fact.")
@click.option("--undo", is_flag=True, help="Put it back.")
def dismiss(store: str, **named: Any) -> None:
    """Keep a statement, a wish or a learned fact out of other prompts. Give --message or --fact."""
    with open_existing(store) as memory:
        memory.dismiss(**named)
    click.echo("It can be recalled again." if named["undo"] else "Dismissed. --undo puts it back.")


@click.command()
@options.store
@options.required_user
def pause(store: str, user: str) -> None:
    """Have each of a user's sessions see only itself, and never recall or learn what is said meanwhile."""
    with open_existing(store) as memory:
        memory.pause(user=user)
    click.echo("Paused, until `threadkeep resume`.")


@click.command()
@options.store
@options.required_user
def resume(store: str, user: str) -> None:
    """End a pause."""
    with open_existing(store) as memory:
        memory.resume(user=user)
    click.echo("Resumed.")


@click.command()
@options.store
@options.option("--user", help="Only this user. Without it, the whole store.")
@options.as_json
def spending(store: str, user: str | None, as_json: bool) -> None:
    """Add up the tokens spent and saved on the replies that have a record."""
    with open_existing(store) as memory:
        totals = memory.spending(user=user)
    if as_json:
        display.print_json(totals)
    for name, total in () if as_json else asdict(totals).items():
        click.echo(f"{name.replace('_', ' ').capitalize():<14}{total:>14,}")
