"""`threadkeep serve`: the proxy, REST and the inspector page."""

import re
from typing import Any
from urllib.parse import urlsplit

import click

from threadkeep import Memory
from threadkeep._base.checks import needs, short_repr
from threadkeep._cli import options
from threadkeep._models.endpoints import checked_url
from threadkeep._open import locate
from threadkeep._server.clients import CLIENTS, Sources, checked_source
from threadkeep._server.settings import Settings
from threadkeep._session import BUDGET
from threadkeep.errors import InputError

_CODING_BUDGET = 100_000  # Their own instructions and tools take more than the usual budget.
_OLLAMA_CONTEXT = 4096
_OLLAMA_WARNING = (
    "Ollama may read only 4,096 tokens, and drops the rest in silence. "
    "Start it with an OLLAMA_CONTEXT_LENGTH above the budget, or lower --budget."
)


@click.command()
@options.store
@options.option("--upstream", metavar="URL", help="The model server's base URL, such as http://localhost:11434/v1.")
@options.option(
    "--budget",
    type=click.IntRange(1),
    metavar="TOKENS",
    help=f"The most tokens in a prompt: by default {BUDGET}, or {_CODING_BUDGET} for a coding agent's --client.",
)
@options.provider
@options.option("--host", default="127.0.0.1", help="The address to listen on. Beyond loopback it needs --token.")
@options.option("--port", type=click.IntRange(1, 65535), default=8000, help="The port to listen on.")
@options.option("--token", help="A secret that every request must carry. Its holder is trusted for all users.")
@options.option(
    "--allow-origin", "origins", multiple=True, metavar="URL", help="A web page that may call with a token. Repeat it."
)
@options.option("--workers", type=click.IntRange(min=1), default=1, help="The number of processes.")
@options.option(
    "--client",
    type=click.Choice(list(CLIENTS), case_sensitive=False),
    metavar="NAME",
    help=f"Read the user and the chat where this client names them: {', '.join(CLIENTS)}.",
)
@options.option("--user-from", metavar="SOURCE", help="Read the user from header:NAME or body:FIELD.")
@options.option("--session-from", metavar="SOURCE", help="Read the session from header:NAME or body:FIELD.")
@options.tokenizer
@options.summarizer
@options.extractor
@options.embedder
@options.index
@options.secrets
@options.save
@options.timezone
@options.option("--retention", type=click.FloatRange(0, min_open=True), metavar="DAYS", help="Erase what is older.")
@options.option("--keep-facts", is_flag=True, help="The retention period spares remembered facts.")
@options.option("--telemetry", is_flag=True, help="Export spans and metrics by OTLP, as the OTEL_ variables say.")
def serve(
    upstream: str | None,
    budget: int | None,
    provider: str | None,
    host: str,
    port: int,
    token: str | None,
    origins: tuple[str, ...],
    workers: int,
    client: str | None,
    user_from: str | None,
    session_from: str | None,
    **memory_options: Any,
) -> None:
    """Serve memory over HTTP.

    A proxy for the APIs of OpenAI and Anthropic at /v1, REST at /api, and the inspector page at /.
    """
    with needs("server"):
        from threadkeep._server import guard
        from threadkeep._server.serve import run
    if token is None and not guard.is_loopback(host):
        raise InputError(f"Other machines could reach {short_repr(host)}. Set --token, or leave --host out.")
    if token is not None and not re.fullmatch(r"[!-9;-~]+", token):
        raise InputError("The token does not fit in a header. Use visible ASCII characters other than a colon.")
    if workers > 1 and locate(memory_options["store"]).kind == "memory":
        raise InputError("Workers cannot share a store in memory. Use a file or PostgreSQL.")
    if origins and token is None:
        raise InputError("--allow-origin would open every user's memory to that page. Set --token too.")
    preset = CLIENTS[client] if client else Sources()
    budget = budget or (_CODING_BUDGET if client in ("claude-code", "codex") else BUDGET)
    settings = Settings(
        budget=budget,
        provider=provider,
        upstream=upstream and _base_url(upstream),
        token=token,
        user_from=checked_source(user_from, "--user-from") or preset.user,
        session_from=checked_source(session_from, "--session-from") or preset.session,
        origins=[_origin(origin) for origin in origins],
        store=locate(memory_options["store"]).absolute(),
    )
    if memory_options["telemetry"]:
        with needs("telemetry"):
            from threadkeep._server.telemetry import exporter_classes
        exporter_classes()
    Memory(**memory_options).close()  # A bad option is told once and plainly, not as a traceback from each worker.
    url_host = f"[{host}]" if ":" in host else host
    click.echo(f"Starting on http://{url_host}:{port}. Ctrl-C stops it.", err=True)
    if provider == "ollama" and budget > _OLLAMA_CONTEXT:
        click.echo(_OLLAMA_WARNING, err=True)
    run(memory_options, settings, host=host, port=port, workers=workers)


def _base_url(upstream: str) -> str:
    if re.search(r"^[^/]*(//)?[^/]*@|[?#]", upstream):  # It may hold a secret, so it is not shown.
        raise InputError("--upstream has a password or a query. Give the base URL alone: clients send their own key.")
    url = checked_url(upstream, "--upstream")
    return url if urlsplit(url).path else f"{url}/v1"


def _origin(origin: str) -> str:
    """The origin as a browser sends it: in lower case, and without a default port."""
    if not (found := re.fullmatch(r"([a-z][a-z0-9+.-]*://[^/?#*@\s]+)/?", origin.lower())):
        raise InputError(
            f"--allow-origin is {short_repr(origin)}. Write it like https://app.example.com, with no path."
        )
    return re.sub(r"^(https://.*):443$|^(http://.*):80$", r"\1\2", found[1])
