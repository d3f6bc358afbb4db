"""The commands that read a store and change nothing in its log."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

import click

from threadkeep._base.types import END
from threadkeep._cli import display, options
from threadkeep._cli.options import option
from threadkeep._cli.spaces import note_unread_spaces
from threadkeep._cli.stores import open_existing
from threadkeep._context.providers import FORMATS
from threadkeep._internal import internal
from threadkeep._memory import Memory, in_utc
from threadkeep._session import Session
from threadkeep.errors import InputError

_required_session = option("--session", required=True, help="The session's id, as `threadkeep sessions` lists it.")


@click.command()
@options.store
@options.timezone
@options.as_json
def users(store: str, timezone: str | None, as_json: bool) -> None:
    """List the users who have something stored."""
    with open_existing(store, timezone=timezone) as memory:
        names = memory.users()
        if as_json:
            display.print_json(names)
        elif names:
            display.show_users(
                display.console(), ((name, memory.sessions(name), internal(memory).zone(name)) for name in names)
            )
        else:
            click.echo("No users. `threadkeep sessions` lists the anonymous sessions.", err=True)


@click.command()
@options.store
@options.user
@option("--space", help="Only the sessions in this space. By default, all of them.")
@options.timezone
@options.as_json
def sessions(store: str, user: str | None, space: str | None, timezone: str | None, as_json: bool) -> None:
    """List a user's sessions, or the anonymous ones, newest first."""
    with open_existing(store, timezone=timezone) as memory:
        infos, zone = memory.sessions(user, space=space), internal(memory).zone(user)
    if as_json:
        display.print_json(infos)
    elif infos:
        display.show_sessions(display.console(), infos, zone)
    if not infos:
        click.echo(_no_sessions(user) if space is None else f"No sessions in the space {space!r}.", err=True)


@click.command()
@options.store
@options.user
@_required_session
@options.space
@option("--last", type=click.IntRange(1), metavar="N", help="Only the newest N messages.")
@options.timezone
@options.as_json
def show(
    store: str, user: str | None, session: str, space: str | None, last: int | None, timezone: str | None, as_json: bool
) -> None:
    """Print a session's messages, oldest first."""
    with open_existing(store, timezone=timezone) as memory:
        chat = _require_stored(memory.session(session, user, space=space))
        entries, info, zone = chat.entries(before=END, limit=last), chat.info(), internal(memory).zone(user, session)
    if as_json:
        display.print_json(entries)
    elif entries:
        display.show_entries(display.console(), entries, zone, info.space if info else None)
    else:
        click.echo("The session has no messages.", err=True)


@click.command()
@click.argument("query")
@options.store
@options.user
@option("--session", help="Search this session alone.")
@options.space
@options.shared
@options.where
@options.after
@options.before
@option("--limit", type=click.IntRange(1), default=5, metavar="N", help="The most hits to list.")
@options.now
@options.embedder
@options.index
@options.timezone
@options.as_json
def search(
    query: str,
    store: str,
    user: str | None,
    session: str | None,
    space: str | None,
    embedder: str | None,
    index: str | None,
    timezone: str | None,
    as_json: bool,
    **search_options: Any,
) -> None:
    """Find the messages that best match QUERY.

    Give --user to search a user's sessions, --session for an anonymous one, or both. A search in a space also sees
    what is in none.
    """
    if user is None and session is None:
        raise click.UsageError("Pass --user, --session or both. `threadkeep users` lists the users.")
    with _open_for_recall(store, embedder, index=index, timezone=timezone) as memory:
        if session is not None:
            _require_stored(memory.session(session, user, space=space))
        elif user is not None:
            note_unread_spaces(memory, user, space)
        hits = internal(memory).search(query, user=user, session=session, space=space, **search_options)
        if not hits and not memory.sessions(user):
            click.echo(_no_sessions(user), err=True)
    if as_json:
        display.print_json(in_utc(hits))
    else:
        display.show_hits(display.console(), hits, user)


@click.command()
@click.argument("question", required=False)
@options.store
@options.user
@_required_session
@options.space
@options.shared
@options.where
@options.budget
@options.system
@option("--tools", type=click.File("rb"), metavar="FILE", help="A JSON list of tool schemas, so that they are counted.")
@options.provider
@click.option(  # Without a variable: THREADKEEP_FORMAT is that of `export`.
    "--format", type=click.Choice(FORMATS), default="chat", help="That of --tools, and of the request in --json."
)
@option("--max-messages", type=click.IntRange(1), metavar="N", help="The most messages besides the system message.")
@option(
    "--recall",
    type=click.IntRange(0),
    metavar="TOKENS",
    help="The most tokens for recall: by default up to a third of the budget, and 2,000. 0 turns it off.",
)
@options.profile
@option("--max-hits", type=click.IntRange(0), metavar="N", help="The most messages to recall.")
@option("--session-only", is_flag=True, help="Recall from this session and not from the user's others.")
@options.now
@options.tokenizer
@options.embedder
@options.index
@options.timezone
@options.as_json
def context(
    question: str | None,
    store: str,
    user: str | None,
    session: str,
    space: str | None,
    tools: IO[bytes] | None,
    tokenizer: str | None,
    embedder: str | None,
    index: str | None,
    timezone: str | None,
    as_json: bool,
    **context_options: Any,
) -> None:
    """Show the prompt that a session would send next.

    QUESTION is taken as the next user turn, and is not stored. With it, the session may be a new one of the user's.
    """
    schemas = _schemas(tools) if tools else None
    with _open_for_recall(store, embedder, index=index, tokenizer=tokenizer, timezone=timezone) as memory:
        chat = memory.session(session, user, space=space)
        if question is None or not (context_options["shared"] or user in memory.users()):
            _require_stored(chat)
        elif chat.info() is None:
            click.echo(f"Session {session!r} is new.", err=True)
        built = chat.context(question, tools=schemas, preview=True, **context_options)
        zone = getattr(context_options["now"], "tzinfo", None) or internal(memory).zone(user, session)
    if as_json:
        display.print_json(built)
    else:
        display.show_context(display.console(), built, zone, user)


@contextmanager
def _open_for_recall(store: str, embedder: str | None, **opening: Any) -> Iterator[Memory]:
    """A command has no later turn to wait for, so it loads the model and embeds what is due first."""
    with open_existing(store, embedder=embedder, **opening) as memory:
        if embedder:
            memory.flush()
        yield memory


def _schemas(file: IO[bytes]) -> Any:
    try:
        return json.load(file)
    except (ValueError, RecursionError) as error:
        raise InputError(f"--tools is not JSON: {error}. Give it a file that holds a list of tool schemas.") from error


def _require_stored(session: Session) -> Session:
    """`session`, if it is there: a mistyped id would otherwise look like an empty conversation."""
    id, user = session.id, session.user
    if session.info() is not None:
        return session
    if user is None:
        raise InputError(
            f"There is no anonymous session {id!r}. Check `threadkeep sessions`, "
            "or pass --user with a name from `threadkeep users`."
        )
    raise InputError(f"User {user!r} has no session {id!r}. `threadkeep sessions` with this --user lists theirs.")


def _no_sessions(user: str | None) -> str:
    if user is None:
        return "No anonymous sessions. Pass --user NAME for a user's; `threadkeep users` lists the names."
    return f"User {user!r} has no sessions. `threadkeep users` lists the names."
