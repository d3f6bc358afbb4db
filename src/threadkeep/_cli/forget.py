"""`threadkeep forget`: erase something for good."""

from collections.abc import Callable

import click

from threadkeep import InputError, Memory
from threadkeep._checks import shown
from threadkeep._cli import options
from threadkeep._cli.stores import open_existing
from threadkeep._cli.terminal import one_line
from threadkeep._context.clip import cut_middle

_MOST_SHOWN = 200


@click.command()
@options.store
@options.required_user
@options.option(
    "--fact", type=click.IntRange(1), required=True, metavar="ID", help="The fact's id, as `threadkeep facts` lists it."
)
@options.option("--yes", is_flag=True, help="Do not ask first.")
def forget(store: str, user: str, fact: int, yes: bool) -> None:
    """Erase one of a user's facts for good."""
    with open_existing(store) as memory:
        click.echo(
            forget_fact(memory, user, fact, lambda question: yes or click.confirm(question, abort=True, err=True))
        )


def forget_fact(memory: Memory, user: str, id: int, confirm: Callable[[str], bool]) -> str:
    """Erase a fact if `confirm` agrees, and say what happened."""
    fact = next((each for each in memory.facts(user=user, superseded=True) if each.id == id), None)
    if fact is None:
        raise InputError(f"{shown(user)} has no fact {id}. Take an id from the list of facts.")
    if not confirm(f'Erase "{one_line(cut_middle(fact.text, _MOST_SHOWN))}" for good?'):
        return "Nothing was erased."
    memory.forget(user=user, fact=id)
    return f"Erased fact {id}."
