"""What the commands that span a user's spaces need to know of them."""

import click

from threadkeep._base.checks import identifier, short_repr
from threadkeep._base.types import Address
from threadkeep._internal import internal
from threadkeep._memory import Memory
from threadkeep._records import Fact

_MOST_NAMED = 5


def spaces_of(memory: Memory, user: str) -> list[str]:
    with internal(memory).log(Address(identifier(user, "user"))).reading() as reader:
        return reader.spaces()


def every_fact(memory: Memory, user: str) -> list[Fact]:
    """In all the user's spaces, with those that were superseded."""
    with internal(memory).log(Address(identifier(user, "user"))).reading() as reader:
        return reader.facts(superseded=True)


def listed(spaces: list[str]) -> str:
    more = f" and {len(spaces) - _MOST_NAMED:,} more" if len(spaces) > _MOST_NAMED else ""
    return ", ".join(map(short_repr, spaces[:_MOST_NAMED])) + more


def note_unread_spaces(memory: Memory, user: str, space: str | None) -> None:
    """A space that was left out or mistyped would otherwise look like a memory with nothing in it."""
    spaces = spaces_of(memory, user)
    if space is None and spaces:
        click.echo(f"The user's spaces are left out: {listed(spaces)}. --space reads one.", err=True)
    elif space is not None and space not in spaces:
        click.echo(f"The user has nothing in the space {short_repr(space)}.", err=True)
