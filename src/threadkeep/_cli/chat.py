"""`threadkeep chat`: talk to a model that remembers."""

import math
import sys
from contextlib import closing

import click

from threadkeep import Memory
from threadkeep._cli import options
from threadkeep._cli.chat_input import Keyboard, Pipe
from threadkeep._cli.chat_loop import COMMANDS, Loop, Screen, new_session_id
from threadkeep._extras import needs
from threadkeep._models.chat import ChatModel
from threadkeep._models.endpoints import endpoint_for
from threadkeep._turns import Turns

_BUDGET = 8000
_OLLAMA_BUDGET = 3000  # Ollama serves 4,096 tokens on most machines, and the reply needs room too.


@click.command()
@options.option(
    "--model",
    also="MODEL_NAME",
    required=True,
    help="openai:NAME, deepseek:NAME, dashscope:NAME, ollama:NAME, or a bare name on OPENAI_BASE_URL.",
)
@options.option("--system", help="The system prompt.")
@options.option(
    "--budget",
    type=click.IntRange(min=1),
    help=f"The most tokens in a prompt: by default {_BUDGET}, or {_OLLAMA_BUDGET} with ollama:NAME.",
)
@options.option("--temperature", type=click.FloatRange(0, 2), help="By default, the model's own.")
@options.store
@options.user
@options.session
@options.embedder
@options.index
def chat(
    model: str,
    system: str | None,
    budget: int | None,
    temperature: float | None,
    store: str,
    user: str | None,
    session: str | None,
    embedder: str | None,
    index: str | None,
) -> None:
    """Talk to a model that remembers.

    Resumes the most recent session unless --session names one. Type /help for the commands. From a pipe,
    each line is one message or command, and only replies and results go to standard output.
    """
    if temperature is not None and math.isnan(temperature):
        raise click.BadParameter("nan is not a number from 0 to 2.", param_hint="--temperature")
    endpoint = endpoint_for(model)
    with needs("chat"):
        import openai  # noqa: F401 (asked for here, so that the error names the extra that has all of chat)
    source = Keyboard(COMMANDS) if sys.stdin.isatty() else Pipe()
    screen = Screen()
    with closing(ChatModel(endpoint)) as client, Memory(store, embedder=embedder, index=index) as memory:
        if session is None:
            session = next((info.id for info in memory.sessions(user)), None) or new_session_id()
        turns = Turns(
            client,
            budget=budget or (_OLLAMA_BUDGET if endpoint.provider == "ollama" else _BUDGET),
            system=system,
            options={"temperature": temperature},
            warn=screen.warn,
        )
        status = Loop(memory, memory.session(session, user), turns, source, screen).run()
    sys.exit(status)
