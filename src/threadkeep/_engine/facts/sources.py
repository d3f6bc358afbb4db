"""A learned fact goes when its evidence goes, whether or not this process has an extractor."""

from collections.abc import Sequence

from threadkeep._base.types import Address
from threadkeep._engine.derived.protocol import DerivedData
from threadkeep._facts.wording import bears_out
from threadkeep._stores import provenance
from threadkeep._stores.sql.writer import Writer
from threadkeep._stores.store import Store


class FactSources(DerivedData):
    """Takes erased and superseded entries out of the facts that were learned from them."""

    name = "facts"

    def __init__(self, store: Store) -> None:
        self._store = store

    def check(self, address: Address) -> str | None:
        with self._store.writing(address) as writer:
            repaired = provenance.repair(writer, bears_out)
            writer.erased = bool(repaired)
        return f"learned facts that had lost a source were mended or removed ({repaired})." if repaired else None

    def erase(self, writer: Writer, ids: Sequence[int]) -> None:
        if writer.facts_from(ids):
            provenance.repair(writer, bears_out, ids)
            writer.erased = True  # A folder store's file has the quotes, and must be written again.
