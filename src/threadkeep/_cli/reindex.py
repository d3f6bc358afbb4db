"""`threadkeep reindex`: make the word index and the vectors again."""

import click

from threadkeep._cli import options
from threadkeep._cli.progress import bar
from threadkeep._cli.stores import open_existing


@click.command()
@options.store
@options.embedder
@options.index
def reindex(store: str, embedder: str | None, index: str | None) -> None:
    """Rebuild the word index and the vectors from the log.

    Run it after a change of embedding model. Without --embedder, vectors are left as they are.
    """
    with open_existing(store, embedder=embedder, index=index) as memory, bar("Reindexing") as progress:
        memory.reindex(progress=progress)
    click.echo("Rebuilt the word index and the vectors." if embedder else "Rebuilt the word index.")
