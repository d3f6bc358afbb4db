"""The blocks of the word index in the store: adding, merging, pruning, checking and repairing them."""

import logging
from collections.abc import Sequence

import numpy as np

from threadkeep._base.types import Address
from threadkeep._engine.derived.words.analysis import Analyser, next_batch
from threadkeep._recall.index import block as blocks
from threadkeep._recall.index.block import Block
from threadkeep._recall.index.documents import FIELDS, VERSION, analyse
from threadkeep._stores.sql import terms
from threadkeep._stores.sql.reader import Reader
from threadkeep._stores.sql.terms import Span
from threadkeep._stores.sql.writer import Writer
from threadkeep._stores.store import Store
from threadkeep.errors import StoreError

SEAL_AT = 64
"""Entries wait in the log until this many can go into a block. Recall reads the waiting ones from the log."""

_SIZE_RATIO = 3  # Each stored block is over this many times the size of the next.

_logger = logging.getLogger("threadkeep")


class _UnreadableBlockError(Exception):
    pass


def read_block(reader: Reader, span: Span) -> Block | None:
    """None if it is damaged, of another version, or no longer there."""
    data = terms.load(reader, span) if span.version == VERSION else None
    try:
        return None if data is None else blocks.from_bytes(data)
    except ValueError:
        return None


class StoredBlocks:
    """An owner's blocks cover their entries from the first on, with no gap. The entries after them are waiting."""

    def __init__(self, store: Store, analyser: Analyser) -> None:
        self._store, self._analyser = store, analyser

    def seal(self, address: Address) -> bool:
        """Store blocks for the owner's waiting entries. A failure only leaves them waiting.

        Returns False if a stored block cannot be read, so that `repair` is due.
        """
        try:
            least = SEAL_AT
            while self._seal_batch(address, least):
                least = 1  # What is left after a full batch may be few entries, but long ones.
        except _UnreadableBlockError:
            return False
        except StoreError as error:
            _logger.warning("The word index was not updated: %s", error)
        return True

    def matches_log(self, address: Address) -> bool:
        """Whether each stored block is readable and holds the entries that it should."""
        with self._store.reading(address) as reader:
            state, spans = reader.state, terms.spans(reader)
        rows = self._analyser.rows_after(state, 0)
        row = next(rows, None)
        for span in spans:
            with self._store.reading_on(state) as reader:
                block = read_block(reader, span)
            expected = []
            while row and row.id <= span.last_id:
                if document := analyse(row):
                    expected.append(document.fields)
                row = next(rows, None)
            if block is None or block.documents.tobytes() != np.array(expected, FIELDS).tobytes():
                return False
        return True

    def prune(self, writer: Writer, ids: Sequence[int]) -> None:
        """Take entries out of their blocks, in the transaction that erases them."""
        for span in terms.spans(writer):
            if inside := [entry for entry in ids if span.first_id <= entry <= span.last_id]:
                if (block := read_block(writer, span)) is None:  # Unreadable, so it is made again from the log.
                    terms.drop_from(writer, span.first_id)
                    break
                terms.replace(writer, span, blocks.prune(block, inside).to_bytes())
        terms.recount(writer)

    def rebuild(self, address: Address) -> None:
        with self._store.writing(address) as writer:
            terms.drop_from(writer, 0)
            terms.recount(writer)
            writer.new_epoch()
        self.seal(address)

    def repair(self, address: Address) -> None:
        """Make the blocks again, from the first that cannot be read."""
        try:
            with self._store.writing(address) as writer:
                if bad := next((span for span in terms.spans(writer) if read_block(writer, span) is None), None):
                    terms.drop_from(writer, bad.first_id)
                    terms.recount(writer)
        except StoreError as error:
            _logger.warning("The word index was not repaired: %s", error)
        else:
            self.seal(address)

    def _seal_batch(self, address: Address, least: int) -> bool:
        """Store one block, merged with the small ones before it. Returns whether there may be more to do.

        The work is done outside the lock, and is thrown away if the owner's epoch or blocks change meanwhile.
        """
        with self._store.reading(address) as reader:
            state, spans = reader.state, terms.spans(reader)
        if state.unindexed < least:
            return False
        waiting = self._analyser.rows_after(state, spans[-1].last_id if spans else 0)
        batch = next_batch(self._analyser.documents(state, waiting))
        if batch is None:
            return False
        kept = len(spans) + 1 - blocks.to_merge([span.size for span in (*spans, batch.span)], fall=_SIZE_RATIO)
        with self._store.reading_on(state) as reader:
            earlier = [read_block(reader, span) for span in spans[kept:]]
        intact = [block for block in earlier if block is not None]
        if len(intact) < len(earlier):
            raise _UnreadableBlockError
        merged = [*spans[kept:], batch.span]
        span = batch.span._replace(first_id=merged[0].first_id, size=sum(each.size for each in merged))
        data = blocks.merge([*intact, batch.block]).to_bytes()
        with self._store.writing(address) as writer:
            if writer.state.epoch != state.epoch or terms.spans(writer) != spans:
                return batch.is_full
            terms.put(writer, span, data)
            terms.recount(writer)
        return batch.is_full
