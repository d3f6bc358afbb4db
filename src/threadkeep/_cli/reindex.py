"""`threadkeep reindex`: make the word index and the vectors again."""

import click
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from threadkeep._cli import options
from threadkeep._cli.stores import open_existing


@click.command()
@options.store
@options.embedder
@options.index
def reindex(store: str, embedder: str | None, index: str | None) -> None:
    """Rebuild the word index and the vectors from the log.

    Run it after a change of embedding model. Without --embedder, vectors are left as they are.
    """
    console = Console(stderr=True)
    bar = Progress(
        *Progress.get_default_columns(), MofNCompleteColumn(), console=console, disable=not console.is_terminal
    )
    with open_existing(store, embedder=embedder, index=index) as memory, bar:
        task = bar.add_task("Reindexing", total=None)
        memory.reindex(progress=lambda done, total: bar.update(task, completed=done, total=total))
    click.echo("Rebuilt the word index and the vectors." if embedder else "Rebuilt the word index.")
