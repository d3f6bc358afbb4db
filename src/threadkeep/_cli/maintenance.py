"""`threadkeep check` and `threadkeep reindex`: verify a store, and make its derived data again."""

import sys

import click

from threadkeep._cli import display, options
from threadkeep._cli.stores import open_existing
from threadkeep._cli.terminal import printable
from threadkeep._engine import integrity
from threadkeep._internal import internal


@click.command()
@options.store
@options.embedder
@options.index
def reindex(store: str, embedder: str | None, index: str | None) -> None:
    """Rebuild the word index and the vectors from the log.

    Run it after a change of embedding model. Without --embedder, vectors are left as they are.
    """
    with open_existing(store, embedder=embedder, index=index) as memory, display.progress_bar("Reindexing") as progress:
        memory.reindex(progress=progress)
    click.echo("Rebuilt the word index and the vectors." if embedder else "Rebuilt the word index.")


@click.command()
@options.store
@options.embedder
@options.index
@options.as_json
def check(store: str, embedder: str | None, index: str | None, as_json: bool) -> None:
    """Verify a store, and repair what is derived from its log.

    The log itself is never changed. Vectors are checked with --embedder. The exit status is 1 if a problem remains.
    """
    with open_existing(store, embedder=embedder, index=index) as memory, display.progress_bar("Checking") as progress:
        found = integrity.check(internal(memory).core, progress)
    if as_json:
        display.print_json(found)
    else:
        for label, sentences in (("Repaired", found.repaired), ("Problem", found.problems)):
            for sentence in sentences:
                click.echo(printable(f"{label}: {sentence}"))
        verdict = f"Problems left: {len(found.problems)}." if found.problems else "The store is sound."
        click.echo(f"Entries checked: {found.entries:,}. {verdict}")
    sys.exit(bool(found.problems))
