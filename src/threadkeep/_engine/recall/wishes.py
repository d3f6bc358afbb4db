"""Quoting a user's standing wishes, which go with every request and seldom change."""

from collections.abc import Collection, Iterator

from threadkeep._base.messages import searchable_text
from threadkeep._base.tokens import Count
from threadkeep._engine.recall.entries import Entries, dated_quote, sole_reason, to_hit
from threadkeep._recall.gather import Request
from threadkeep._recall.index.block import Array
from threadkeep._recall.index.corpus import Snapshot
from threadkeep._recall.index.documents import CERTAIN, text_digest
from threadkeep._recall.language.statements import STYLE, chosen
from threadkeep._recall.profile import standing_wishes
from threadkeep._recall.quote import Quote, wish_frame_tokens
from threadkeep._stores.store import Store

_MOST_PROBABILITY = 0.99


class _Read:
    """One owner's wishes, once they have been read, each with the digest of its text."""

    def __init__(self) -> None:
        self.wishes: list[tuple[Quote, int]] | None = None
        self.bytes = 0


class Wishes:
    """Reads and measures an owner's wishes again only when they have changed."""

    def __init__(self, store: Store, count: Count) -> None:
        self._count, self._cache = count, store.caches.new(_Read, megabytes=8)

    def quotes(self, entries: Entries, request: Request, repeats: Collection[int]) -> list[Quote]:
        """Those that fit, without the texts whose digests are among `repeats`."""
        snapshot, options, state = request.snapshot, request.query.options, entries.state
        if not len(documents := standing_wishes(snapshot, request.allowed)):
            return []
        with self._cache.borrowing(state.address, None, (state.epoch, snapshot["id"][documents].tobytes())) as read:
            if read.wishes is None:
                read.wishes = [(wish, text_digest(wish.hit.text)) for wish in self._read(entries, snapshot, documents)]
                read.bytes = 500 + sum(1000 + 4 * len(wish.hit.text) for wish, _ in read.wishes)
            candidates = read.wishes
        room = options.wish_tokens - wish_frame_tokens()
        wishes: dict[int, Quote] = {}
        for wish, digest in candidates:
            is_new = digest not in repeats and digest not in wishes
            if wish.tokens <= room and is_new and len(wishes) < options.max_hits // 2:
                wishes[digest] = wish
                room -= wish.tokens
        return list(wishes.values())

    def _read(self, entries: Entries, snapshot: Snapshot, documents: Array) -> Iterator[Quote]:
        ids = snapshot["id"][documents].tolist()
        found = entries.read(ids)
        for document, entry in zip(documents.tolist(), ids, strict=True):
            if entry not in found:
                continue
            row, session = found[entry]
            text = chosen(searchable_text(row.message).strip(), int(snapshot["style"][document]))
            probability = min(int(snapshot["about"][document, STYLE]) / CERTAIN, _MOST_PROBABILITY)
            hit = to_hit(row, session, probability, sole_reason("standing_wish", probability), text)
            yield dated_quote(hit, self._count)
