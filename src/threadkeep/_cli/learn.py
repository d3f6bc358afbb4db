"""`threadkeep learn`: have the extractor read a stored history."""

import sys
import threading
from collections.abc import Sequence
from datetime import UTC, datetime

import click

from threadkeep._base.checks import identifier, short_repr
from threadkeep._base.types import Address
from threadkeep._cli import options
from threadkeep._cli.display import counted, progress_bar, spent
from threadkeep._cli.spaces import every_fact
from threadkeep._cli.stores import open_existing
from threadkeep._cli.terminal import INTERRUPTED, printable
from threadkeep._engine.facts.learner import FactLearner
from threadkeep._internal import internal
from threadkeep._records import Fact
from threadkeep.errors import InputError

_FRUITLESS_ROUNDS = 6  # Each failure halves the batch, so this many get past one message that the model cannot read.


@click.command()
@options.option("--extractor", required=True, metavar="MODEL", help="The model that reads, named as for chat --model.")
@options.store
@options.option("--user", help="Only this user. Without it, every user.")
@options.option("--dry-run", is_flag=True, help="Print the estimate, and call no model.")
@options.option("--yes", is_flag=True, help="Do not ask first.")
@click.option("--afresh", is_flag=True, help="Drop what was learned, and read every message again.")
@options.timezone
def learn(
    extractor: str, store: str, user: str | None, afresh: bool, dry_run: bool, yes: bool, timezone: str | None
) -> None:
    """Learn facts from the messages that no extractor has read, as after an import.

    It tells how many calls that will take, and asks first. After Ctrl-C or a failure, the next run goes on where this
    one stopped. The exit status is not 0 if messages are left unread.

    It reads every space, each on its own, and a fact stays in the space where it was said.
    """
    with open_existing(store, extractor=extractor, timezone=timezone) as memory:
        learner = internal(memory).core.learner
        assert learner is not None
        if user is not None and identifier(user, "--user") not in memory.users():
            raise InputError(f"There is no user {short_repr(user)}. `threadkeep users` lists the users.")
        due = map(Address, memory.users()) if afresh else learner.users_behind()
        users = [each for each in due if user in (None, each.user)]
        messages, calls = learner.estimate(users, afresh=afresh)
        if not messages:
            click.echo(
                "No user has unread messages." if user is None else f"{short_repr(user)} has no unread messages."
            )
            if user is None and memory.sessions():
                click.echo("Anonymous sessions are not read. `threadkeep import --user` gives an owner.", err=True)
            return
        whose = counted(len(users), "user") if user is None else f"user {short_repr(user)}"
        click.echo(f"{counted(messages, 'message')} of {whose} to read, in about {counted(calls, 'call')}.")
        if dry_run:
            return
        if not yes:
            click.confirm(f"Send them to {printable(extractor)}?", abort=True, err=True)
        if afresh:
            learner.start_again(users)
        try:
            failures = _read(learner, users, messages)
        except KeyboardInterrupt:
            click.echo(f"Stopped. {_what_is_left(learner, users)}", err=True)
            sys.exit(INTERRUPTED)
        finally:
            click.echo(f"{spent(memory.usage(), 'extractor')}.")
        if failures:
            raise click.ClickException(printable(f"{_what_is_left(learner, users)} The last failure: {failures[-1]}"))
        facts = sum(_is_learned_and_current(fact) for each in users for fact in every_fact(memory, each.user or ""))
        click.echo(f"Read {counted(messages, 'message')}. Learned facts in all: {facts:,}.")


def _is_learned_and_current(fact: Fact) -> bool:
    has_lapsed = fact.expires_at is not None and fact.expires_at <= datetime.now(UTC)
    return bool(fact.sources) and fact.superseded_at is None and not has_lapsed


def _read(learner: FactLearner, users: Sequence[Address], total: int) -> list[Exception]:
    """Catch up, and try again after a failure for as long as that gets further. Returns the last failures."""
    done, counting = 0, threading.Lock()
    with progress_bar("Learning") as progress:

        def advanced(messages: int) -> None:
            nonlocal done
            with counting:
                done += messages
                progress(min(done, total), total)

        advanced(0)
        fruitless = 0
        while True:
            before = done
            failures = learner.catch_up(users, advanced)
            fruitless = 0 if done > before else fruitless + 1
            if not failures or fruitless == _FRUITLESS_ROUNDS:
                return failures


def _what_is_left(learner: FactLearner, users: Sequence[Address]) -> str:
    unread, _ = learner.estimate(users)
    return f"{counted(unread, 'message')} left unread. What was learned is kept: run it again to go on."
