"""The fact indexes of recent users, each shared by that user's sessions in one space."""

from threadkeep._base.filters import is_visible
from threadkeep._base.types import OwnerState
from threadkeep._facts.index import NO_FACTS, FactIndex
from threadkeep._stores.store import Store

_BYTES_PER_FACT = 3000  # With its details and its analysis.


class _Loaded:
    def __init__(self) -> None:
        self.index, self.version, self.bytes = NO_FACTS, (0, 0), 0


class FactIndexes:
    """Reads a user's facts again only when they may have changed."""

    def __init__(self, store: Store) -> None:
        self._store, self._loaded = store, store.caches.new(_Loaded, megabytes=64)

    def of(self, state: OwnerState, space: str | None) -> FactIndex:
        """Those in `space` and those in none."""
        if not state.revision or state.address.user is None:
            return NO_FACTS
        with self._loaded.holding(state.address, space, state.owner_pk) as loaded:
            index, version = loaded.index, loaded.version
        if version == (state.epoch, state.revision):
            return index
        with self._store.reading_on(state) as reader:
            stored = reader.stored_facts(superseded=True)
        stored = [each for each in stored if is_visible(each.fact.space, from_space=space)]
        if stored != index.stored:  # A summary changes the revision too.
            index = FactIndex(stored, index)
        with self._loaded.holding(state.address, space, state.owner_pk) as kept:
            if kept is loaded:  # Otherwise an erasure has emptied the cache meanwhile.
                kept.index, kept.version = index, (state.epoch, state.revision)
                kept.bytes = 500 + sum(_BYTES_PER_FACT + 8 * len(fact.text) for fact, _ in stored)
        return index
