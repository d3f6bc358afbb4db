"""Upkeep of the word index: storing blocks behind the writes, and loading an owner's corpus."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from threadkeep._engine.cache import Cache
from threadkeep._log import Address, Head, Row
from threadkeep._recall import block as blocks
from threadkeep._recall.block import Block
from threadkeep._recall.corpus import Corpus
from threadkeep._recall.documents import VERSION, analyse
from threadkeep._stores import terms
from threadkeep._stores.reader import Reader
from threadkeep._stores.store import Store
from threadkeep._stores.terms import Span
from threadkeep.errors import StoreError

SEAL_AT = 64
"""Entries wait in the log until this many can go into a block. Recall reads the waiting ones from the log."""

_BATCH = 2048
_FAR_BEHIND = 512
_CACHE_BYTES = 96 * 2**20

_logger = logging.getLogger("threadkeep")


class _Loaded:
    def __init__(self) -> None:
        self.corpus = Corpus()
        self.newest = 0

    @property
    def bytes(self) -> int:
        return self.corpus.bytes


class WordIndex:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._cache = Cache(_Loaded, _CACHE_BYTES)

    def seal(self, address: Address) -> None:
        """Store blocks for the owner's waiting entries. A failure only leaves them waiting."""
        try:
            while self._seal_batch(address):
                pass
        except StoreError as error:
            _logger.warning("The word index was not updated: %s", error)

    def rebuild(self, address: Address) -> None:
        with self._store.writing(address) as writer:
            terms.drop_from(writer, 0)
            terms.recount(writer)
            writer.new_epoch()
        self.seal(address)

    def forget(self) -> None:
        self._cache.clear()

    @contextmanager
    def corpus(self, head: Head) -> Iterator[Corpus]:
        """The owner's corpus, up to date and for this thread alone."""
        with self._cache.holding(head.owner, head.epoch) as loaded:
            if loaded.newest < head.newest:
                self._catch_up(loaded, head)
            yield loaded.corpus

    def _catch_up(self, loaded: _Loaded, head: Head) -> None:
        rows = self._rows_after(head, loaded.newest, _FAR_BEHIND) if loaded.newest else []
        if not loaded.newest or len(rows) == _FAR_BEHIND:
            self._load_blocks(loaded, head)
            rows = self._rows_after(head, loaded.newest, _FAR_BEHIND)
        while rows:
            loaded.corpus.add(_block(rows))
            loaded.newest = rows[-1].id
            rows = self._rows_after(head, loaded.newest, _FAR_BEHIND) if len(rows) == _FAR_BEHIND else []
        loaded.newest = max(loaded.newest, head.newest)

    def _rows_after(self, head: Head, entry: int, limit: int) -> list[Row]:
        with self._store.reading_on(head) as reader:
            return reader.owned(after=entry, limit=limit)

    def _load_blocks(self, loaded: _Loaded, head: Head) -> None:
        if head.unindexed >= _FAR_BEHIND:
            self.seal(head.address)
        loaded.corpus, loaded.newest = Corpus(), 0
        with self._store.reading_on(head) as reader:
            for span in terms.spans(reader):
                if (block := _stored(reader, span)) is None:
                    break  # The rest comes from the log.
                loaded.corpus.add(block)
                loaded.newest = span.last_id

    def _seal_batch(self, address: Address) -> bool:
        """Whether there may be more to do. The work is done outside the lock, and kept if nothing moved."""
        with self._store.reading(address) as reader:
            head, spans = reader.head, terms.spans(reader)
            good = spans if all(span.version == VERSION for span in spans) else []
            rows = reader.owned(after=good[-1].last_id if good else 0, limit=_BATCH)
            if len(rows) < SEAL_AT:
                return False
            taken = blocks.to_merge([span.size for span in good] + [len(rows)], 0) - 1
            merged = good[len(good) - taken :]
            earlier = [_stored(reader, span) for span in merged]
        intact = [block for block in earlier if block is not None]
        size, first = len(rows) + sum(span.size for span in merged), merged[0].first_id if merged else rows[0].id
        data = blocks.merge([*intact, _block(rows)]).to_bytes()
        with self._store.writing(address) as writer:
            if writer.head.epoch != head.epoch or terms.spans(writer) != spans:
                return False
            if len(intact) < len(earlier):
                terms.drop_from(writer, first)
            else:
                terms.put(writer, Span(first if good else 0, rows[-1].id, size, VERSION), data)
            terms.recount(writer)
        return len(rows) == _BATCH or len(intact) < len(earlier)


def _block(rows: list[Row]) -> Block:
    return blocks.from_documents([document for row in rows if (document := analyse(row))])


def _stored(reader: Reader, span: Span) -> Block | None:
    data = terms.load(reader, span) if span.version == VERSION else None
    try:
        return None if data is None else blocks.from_bytes(data)
    except ValueError:
        return None
