"""`threadkeep remember` and `threadkeep facts`: a user's standing facts."""

import click

from threadkeep import Fact, Memory
from threadkeep._base.checks import short_repr
from threadkeep._cli import display, options
from threadkeep._cli.spaces import note_unread_spaces
from threadkeep._cli.stores import open_existing
from threadkeep._internal import internal


@click.command()
@click.argument("text")
@options.store
@options.required_user
@options.space
@options.option("--key", help="The fact's topic. It supersedes the fact with the same key.")
def remember(text: str, store: str, user: str, space: str | None, key: str | None) -> None:
    """Keep TEXT as a fact, for every prompt of a user, or with --space for those in one space."""
    with Memory(store) as memory:
        click.echo(remembered(memory.remember(text, user=user, key=key, space=space)))


def remembered(fact: Fact) -> str:
    place = "" if fact.space is None else f", in the space {short_repr(fact.space)}"
    return f"Remembered as fact {fact.id}{place}."


@click.command()
@click.argument("query", required=False)
@options.store
@options.required_user
@options.space
@options.option("--superseded", is_flag=True, help="Also list the facts that newer ones have replaced.")
@options.timezone
@options.as_json
def facts(
    query: str | None, store: str, user: str, space: str | None, superseded: bool, timezone: str | None, as_json: bool
) -> None:
    """List a user's facts, by kind, or those that match QUERY, best first.

    Under a learned fact are the user's words, and the ids of the messages that it came from. --space adds that
    space's facts to those in none.
    """
    with open_existing(store, timezone=timezone) as memory:
        found = memory.facts(user=user, superseded=superseded, query=query, space=space)
        note_unread_spaces(memory, user, space)
        zone = internal(memory).zone(user)
    if as_json:
        display.print_json(found)
    else:
        display.show_facts(display.console(), found, zone, searched=query is not None)
