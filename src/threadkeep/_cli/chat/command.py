"""`threadkeep chat`: talk to a model that remembers."""

import math
import sys
from collections.abc import Callable
from concurrent.futures import wait
from contextlib import suppress
from functools import partial
from typing import Any

import click

from threadkeep import Agent, Memory
from threadkeep._agent.agent import OLLAMA_BUDGET
from threadkeep._agent.turns import TurnScope
from threadkeep._base.checks import needs
from threadkeep._base.concurrency import start_daemon
from threadkeep._base.types import Address
from threadkeep._cli import options
from threadkeep._cli.chat.input import Keyboard, Pipe
from threadkeep._cli.chat.loop import COMMANDS, Loop, new_session_id
from threadkeep._cli.chat.output import Screen
from threadkeep._cli.terminal import INTERRUPTED
from threadkeep._internal import internal
from threadkeep._models.endpoints import endpoint_for
from threadkeep._session import BUDGET
from threadkeep.errors import ThreadkeepError

_FLUSH_SECONDS = 30.0
_QUIET_SECONDS = 0.5


@click.command()
@options.option(
    "--model",
    also="MODEL_NAME",
    required=True,
    help="openai:NAME, deepseek:NAME, dashscope:NAME, ollama:NAME, or a bare name on OPENAI_BASE_URL.",
)
@options.system
@options.option(
    "--budget",
    type=click.IntRange(1),
    metavar="TOKENS",
    help=f"The most tokens in a prompt: by default {BUDGET}, or {OLLAMA_BUDGET} with ollama:NAME.",
)
@options.option("--temperature", type=click.FloatRange(0, 2), help="By default, the model's own.")
@options.provider
@options.option("--summarize", is_flag=True, help="Keep a summary, with --model as the summarizer.")
@options.store
@options.user
@options.session
@options.space
@options.shared
@options.where
@options.tokenizer
@options.summarizer
@options.extractor
@options.embedder
@options.index
@options.secrets
@options.profile
@options.option("--temporary", is_flag=True, help="Read no memory and leave none.")
@options.save
@options.timezone
def chat(
    model: str,
    system: str | None,
    budget: int | None,
    temperature: float | None,
    provider: str | None,
    summarize: bool,
    user: str | None,
    session: str | None,
    space: str | None,
    shared: tuple[str, ...],
    where: dict[str, Any] | None,
    summarizer: str | None,
    profile: int | None,
    temporary: bool,
    **memory_options: Any,
) -> None:
    """Talk to a model that remembers.

    Resumes the most recent session in --space, or in none, unless --session names one. Type /help for the
    commands. From a pipe, each line is one message or command, and only replies and results go to standard output.
    """
    if temperature is not None and math.isnan(temperature):
        raise click.BadParameter("nan is not a number from 0 to 2.", param_hint="--temperature")
    endpoint_for(model)  # A bad model string leaves no new store behind.
    with needs("chat"):
        import openai  # noqa: F401 (asked for here, so that the error names the extra that has all of chat)
    source = Keyboard(COMMANDS) if sys.stdin.isatty() else Pipe()
    screen = Screen()
    summarizer = summarizer or (model if summarize else None)
    if temporary:
        summarizer, shared = None, ()
        memory_options |= {"store": ":memory:", "extractor": None, "embedder": None, "index": None}
    with (
        Memory(summarizer=summarizer, **memory_options) as memory,
        Agent(
            model,
            instructions=system,
            memory=memory,
            budget=budget,
            profile=profile,
            provider=provider,
            temperature=temperature,
        ) as agent,
    ):
        if session is None:
            session = next((info.id for info in memory.sessions(user) if info.space == space), None)
            session = session or new_session_id()
        if info := memory.session(session, user, space=space).info():
            space = info.space  # So that /new, /clear and /remember stay in it.
        learner = internal(memory).core.learner
        if learner and user is None:
            screen.warn("Facts belong to a user, so none will be learned. Start the chat with --user NAME.")
        status = Loop(agent, TurnScope(session, user, space, shared, where), source, screen).run()
        if status != INTERRUPTED and (summarizer or (learner and user is not None)):
            work = "the summary" if summarizer and not learner else "the search for facts"
            _finish(work, partial(internal(memory).core.catch_up, Address(user, session)), screen)
    sys.exit(status)


def _finish(name: str, work: Callable[[], list[Exception]], screen: Screen) -> None:
    """Wait a while for `work`, which returns its failures. Leaving without it loses nothing."""
    failures = start_daemon("flush", work)
    with suppress(TimeoutError, KeyboardInterrupt, ThreadkeepError):
        if not wait([failures], _QUIET_SECONDS).done:
            screen.note(f"Finishing {name}, for up to {_FLUSH_SECONDS:g} s. Ctrl-C skips it.")
        if not failures.result(_FLUSH_SECONDS):
            return
    screen.warn(f"{name.capitalize()} is not finished. Every message is saved, and the next run takes it up.")
