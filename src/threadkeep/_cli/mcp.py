"""`threadkeep mcp`: the memory tools for an MCP client."""

import asyncio
import signal
from typing import Any

import click

from threadkeep import Memory
from threadkeep._base.project import project_of
from threadkeep._cli import options


@click.command()
@options.store
@options.required_user
@options.space
@click.option("--project", is_flag=True, help="The space is the project that the current folder is in.")
@options.shared
@options.embedder
@options.index
@options.secrets
@options.timezone
def mcp(user: str, space: str | None, project: bool, shared: tuple[str, ...], **memory_options: Any) -> None:
    """Offer one user's memory as MCP tools. It speaks on standard input and output."""
    from threadkeep._mcp import Caller, serve

    # The SDK's read of standard input cannot be cancelled, so Ctrl-C would hang. Every write is already on disk.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    with Memory(**memory_options) as memory:
        asyncio.run(serve(memory, Caller(user, project_of(".") if project else space, shared)))
