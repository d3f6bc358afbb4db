"""Turning log entries into the documents and blocks of the word index, and into outlines for excerpts."""

import zlib
from collections.abc import Iterator
from typing import NamedTuple

from threadkeep._base.json import to_bytes
from threadkeep._base.types import END, OwnerState, Row
from threadkeep._recall.excerpt import Outline
from threadkeep._recall.index import block as blocks
from threadkeep._recall.index.block import Block
from threadkeep._recall.index.documents import VERSION, Document, analyse, recallable, recalled_words
from threadkeep._stores.sql.terms import Span
from threadkeep._stores.store import Store

FAR_BEHIND = 512
"""With this many entries waiting, they are indexed in bulk."""

_PAGE = 32  # Rows read at once. Any of them may be megabytes long.
_BATCH_SIZE = 2048  # As `blocks.size` measures it.
_LONG_TEXT_TOKENS = 2000  # A shorter text takes less time to outline than a turn does.


class Batch(NamedTuple):
    """The block of some consecutive entries, and the ids that it spans."""

    block: Block
    span: Span

    @property
    def is_full(self) -> bool:
        return self.span.size >= _BATCH_SIZE


class _Outlined:
    """The outline of one entry's text, once it has been made."""

    def __init__(self) -> None:
        self.outline: Outline | None = None

    @property
    def bytes(self) -> int:
        return self.outline.bytes if self.outline else 0


class Analyser:
    """Reads an owner's entries and analyses them. It caches the outlines of long ones."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._outlines = store.caches.new(_Outlined, megabytes=32)

    def rows_after(self, state: OwnerState, entry: int, last: int = END - 1) -> Iterator[Row]:
        """The owner's entries up to the id `last`, read a page at a time."""
        while entry < last:
            with self._store.reading_on(state) as reader:
                rows = reader.owned_texts(after=entry, before=last + 1, limit=_PAGE)
            yield from rows
            if len(rows) < _PAGE:
                return
            entry = rows[-1].id

    def documents(self, state: OwnerState, rows: Iterator[Row]) -> Iterator[tuple[int, Document | None]]:
        """Each row's id, and its document if it may be recalled.

        A long pasted text is outlined too, so that some later turn does not pay for it. A tool's result is seldom
        quoted, so it is outlined only then.
        """
        for row in rows:
            if row.tokens >= _LONG_TEXT_TOKENS and recallable(row) and row.message["role"] != "tool":
                self.outline(state, row.id, recalled_words(row).text)
            yield row.id, analyse(row)

    def outline(self, state: OwnerState, entry: int, text: str) -> Outline:
        """The outline of an entry's `text`, which is analysed only the first time."""
        with self._outlines.holding(state.address, entry, (len(text), zlib.crc32(to_bytes(text)))) as kept:
            kept.outline = kept.outline or Outline(text)
            return kept.outline


def next_batch(analysed: Iterator[tuple[int, Document | None]]) -> Batch | None:
    """Takes only as many entries as make a block of bounded size, however long their messages are."""
    ids, documents, postings, size = [], [], 0, 0
    for entry, document in analysed:
        ids.append(entry)
        if document:
            documents.append(document)
            postings += len(document.term_ids)
        if (size := blocks.size(len(ids), postings)) >= _BATCH_SIZE:
            break
    return Batch(blocks.from_documents(documents), Span(ids[0], ids[-1], size, VERSION)) if ids else None
