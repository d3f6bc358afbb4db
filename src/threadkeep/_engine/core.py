"""The parts behind one `Memory`, wired together."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import tzinfo
from functools import lru_cache

from threadkeep._base.facts import Remembered
from threadkeep._base.tokens import Count
from threadkeep._base.types import Address
from threadkeep._engine.autosave import Autosave
from threadkeep._engine.derived.protocol import DerivedData
from threadkeep._engine.derived.sentences import SentenceIndex
from threadkeep._engine.derived.summaries.job import Summaries
from threadkeep._engine.derived.vectors.search import StoredVectors, VectorSearch
from threadkeep._engine.derived.words.index import WordIndex
from threadkeep._engine.facts.indexes import FactIndexes
from threadkeep._engine.facts.learner import FactLearner
from threadkeep._engine.facts.sources import FactSources
from threadkeep._engine.memory_tool_steps import MemoryToolSteps
from threadkeep._engine.prompts import Prompts
from threadkeep._engine.recall.recaller import Recaller
from threadkeep._engine.telemetry.protocol import Name, Telemetry
from threadkeep._engine.turn_records import PendingRecords
from threadkeep._engine.vacuum import DeferredVacuum
from threadkeep._models.text_model import USAGE_KEYS
from threadkeep._stores.changes import Appended
from threadkeep._stores.sql import quotes
from threadkeep._stores.sql.erasure import Eraser
from threadkeep._stores.sql.writer import Writer
from threadkeep._stores.store import Store

_LONGEST_CACHED = 50_000  # In characters: the token count of a longer text is not cached.


class Core:
    """A store, the data derived from it, and the transactions that keep the two in step."""

    is_temporary = False

    def __init__(
        self,
        store: Store,
        count: Count,
        timezone: tzinfo | None,
        telemetry: Telemetry,
        words: WordIndex,
        sentences: SentenceIndex,
        vectors: VectorSearch | None = None,
        summaries: Summaries | None = None,
        learner: FactLearner | None = None,
        autosave: Autosave | None = None,
    ) -> None:
        self.timezone, self.telemetry, self.tokenizer = timezone, telemetry, count
        self._vacuum = DeferredVacuum(store)
        self.store, self.vectors, self.summaries, self._autosave = store, vectors, summaries, autosave
        # System text, tool schemas and facts come back every turn.
        self._cached_count = cached = lru_cache(maxsize=512)(count)
        # Without `self`, so that no cycle keeps a dropped memory's files open.
        self.count: Count = lambda text: cached(text) if len(text) < _LONGEST_CACHED else count(text)
        self.words, self.learner, self.memory_tool_steps = words, learner, MemoryToolSteps()
        kinds = (summaries, words, sentences, vectors or StoredVectors(), learner or FactSources(store))
        self.derived: list[DerivedData] = [kind for kind in kinds if kind]
        self.records = PendingRecords(store)
        self.facts, self.sentences = FactIndexes(store), sentences
        self.recaller = Recaller(store, words, sentences, vectors, self.facts, count)
        self.prompts = Prompts(store, self.recaller, self.facts, summaries, self.derived, timezone)

    @contextmanager
    def writing(self, address: Address, *others: Address, name: Name = "create_memory") -> Iterator[Writer]:
        """A transaction, followed by the upkeep of what derives from the log."""
        with self.telemetry.operation(name) as operation:
            with self.store.writing(address, *others) as writer:
                writer.redacts = self.store.secrets == "redact"
                yield writer
            operation.counted(_records_stored(writer))
            if self._autosave:
                self._autosave.written()
            for kind in self.derived:
                kind.written(writer)
            if writer.erased and name != "update_memory":  # Storing the result of `forget_fact` hides its turn.
                self._after_erasing(address)

    @contextmanager
    def erasing(self, address: Address, *others: Address) -> Iterator[tuple[Writer, Eraser]]:
        """A transaction that may also remove entries, or with `others` move a session to this owner."""
        with self.writing(address, *others, name="update_memory") as writer:
            yield writer, Eraser(writer, self._erase_derived)
        self._after_erasing(address, moved=bool(others))
        if writer.erased:
            self._erase_quoting_entries()

    def _after_erasing(self, address: Address, *, moved: bool = False) -> None:
        if self._autosave:  # What was removed must not come back after a power cut.
            self.store.save()
        for kind in self.derived:
            kind.erased(address, moved=moved)

    def _erase_quoting_entries(self) -> None:
        """Erase the memory tools' results that hold erased text, in any owner's log."""
        with self.store.database.reading() as db:
            due = quotes.due(db)
        for owner, ids in due.items():
            with self.erasing(owner) as (writer, eraser):
                rows = writer.texts_by_id(ids).values()
                for session, name in writer.session_names([row.session_pk for row in rows]).items():
                    writer.move_to(Address(owner.user, name))
                    eraser.entries([row.id for row in rows if row.session_pk == session])
            self.drop_caches(owner)

    def reindex(self, progress: Callable[[int, int], object]) -> None:
        """Make the derived data again, as far as that needs no chat model."""
        owners = self.store.owners()
        done, total = 0, sum(kind.rebuild_steps(owners) for kind in self.derived)

        def advanced(steps: int) -> None:
            nonlocal done
            done = min(done + steps, total)
            progress(done, total)

        advanced(0)
        for kind in self.derived:
            kind.rebuild(owners, advanced)
        if done < total:  # Other processes did the rest.
            advanced(total)

    def flush(self) -> bool:
        failures = [failure for kind in self.derived for failure in kind.flush()]
        self.store.save()
        failures += self._vacuum.flush()
        return not failures

    def catch_up(self, address: Address, *, least: int = 1) -> list[Exception]:
        """Like `flush`, but the extractor reads this user alone, and only if at least so many messages wait."""
        self.sentences.read_soon(address)
        failures = [failure for kind in self.derived if kind is not self.learner for failure in kind.flush()]
        if self.learner and address.user is not None and self.learner.estimate([address.owner])[0] >= least:
            failures += self.learner.catch_up([address.owner])
        self.store.save()
        return failures

    def usage(self) -> dict[str, int]:
        """What the background models have been asked for."""
        usage = {f"summary_{key}": self.summaries.model.usage[key] if self.summaries else 0 for key in USAGE_KEYS}
        if self.learner:
            usage |= {f"extractor_{key}": self.learner.model.usage[key] for key in USAGE_KEYS}
        return usage

    def close(self) -> None:
        for kind in self.derived:
            kind.close()
        try:
            if self._autosave:
                self._autosave.close()
            self._vacuum.close()
        finally:
            self.store.close()
            self.drop_caches()

    def drop_caches(self, address: Address | None = None) -> None:
        """Keep nothing in memory that came from the log of the address's owner, or from any log."""
        self._cached_count.cache_clear()
        self.store.caches.drop(address)
        for kind in self.derived:
            kind.forgotten(address)

    def scrub(self, *, defer: bool) -> None:
        """Remove what erasures left in the store's files. With `defer`, the slow part is left for later."""
        self.store.scrub(defer=defer)
        if defer:
            self._vacuum.deferred()

    def _erase_derived(self, writer: Writer, ids: Sequence[int]) -> None:
        for kind in self.derived:
            kind.erase(writer, ids)


def _records_stored(writer: Writer) -> int:
    """How many messages and facts the transaction stored."""
    changes = [change for _, change in writer.changes]
    messages = sum(len(change.rows) for change in changes if isinstance(change, Appended))
    return messages + sum(isinstance(change, Remembered) for change in changes)
