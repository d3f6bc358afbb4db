"""One session of a backup, on its way into a store."""

import json
from array import array
from bisect import bisect_right
from collections import deque
from collections.abc import Sequence

from threadkeep._base.types import Address, Row, Summary, digest
from threadkeep._stores.changes import BlobsPut, Described
from threadkeep._stores.notes import IdMap
from threadkeep._stores.sql.erasure import Eraser
from threadkeep._stores.sql.writer import Writer
from threadkeep._transfer.reports import Tally


class SessionCopy:
    """Copies one session of the file into one of the store, skipping the entries that are already there."""

    def __init__(self, address: Address, space: str | None, tally: Tally, ids: IdMap) -> None:
        self.address, self.space, self._tally, self._ids = address, space, tally, ids
        self._place = f"session {address.session!r}"
        self._unmatched: dict[int, int] = {}  # Stored entries' ids by fingerprint; negative if superseded.
        self._repeats: dict[int, deque[int]] = {}
        self._read_to = 0
        self._file_ids, self._store_ids = array("q"), array("q")  # Parallel: one item for each entry.
        self._in_order, self._grew = True, False
        self._blobs: set[tuple[str, str]] = set()
        self.to_supersede: list[int] = []  # Entries that are live in the store and superseded in the file.
        self.extracted = 0  # The last entry that the extractor had read, by its id in the file.

    def append(self, writer: Writer, eraser: Eraser | None, rows: list[Row]) -> None:
        self._catch_up(writer)
        old, fresh, matches = [row.id for row in rows], [], list(map(self._match, rows))
        new_ids = iter(writer.db.next_ids("entries", matches.count(0)) if 0 in matches else ())
        rows = [self._ids.copied(row, abs(stored) or next(new_ids)) for row, stored in zip(rows, matches, strict=True)]
        for row, stored in zip(rows, matches, strict=True):
            if not stored:
                fresh.append(row)
            elif stored > 0 and row.superseded:
                self.to_supersede.append(stored)
        if fresh:
            self.rewind(writer, eraser, [row.id for row in rows])
            writer.append(fresh)
            self._read_to, self._grew = fresh[-1].id, True
        for was, row in zip(old, rows, strict=True):
            self._in_order &= not self._store_ids or self._store_ids[-1] < row.id
            self._file_ids.append(was)
            self._store_ids.append(row.id)
        self._tally.messages += len(fresh)
        self._tally.present += len(rows) - len(fresh)

    def rewind(self, writer: Writer, eraser: Eraser | None, just_matched: Sequence[int] = ()) -> None:
        """Apply a rewind from the file, unless that would also hide entries that only the store has."""
        if self.to_supersede and eraser:
            to = min(self.to_supersede) - 1
            later = {row.id for row in writer.rows(after=to, limit=len(self.to_supersede) + 1)}
            if later <= set(self.to_supersede):
                eraser.rewind(to)
            elif later <= {*self._store_ids, *just_matched}:  # The file has those too: these were in the middle.
                for entry in self.to_supersede:
                    eraser.rewind(entry - 1, entry + 1)
            else:
                self._in_order = False
                self._tally.skip(self._place, "Rewinds that would hide the store's own messages.")
            self.to_supersede.clear()

    def describe(self, writer: Writer, change: Described) -> None:
        info = writer.info()
        if info is None or change.metadata.keys() - info.metadata.keys():
            writer.describe(change.metadata | (info.metadata if info else {}), change.at)
        self._grew |= info is None

    def summarize(self, writer: Writer, summary: Summary) -> None:
        """Store a summary only if it covers the same entries in the same order here. A skipped one is made again."""
        self._catch_up(writer)
        if not (read := bisect_right(self._file_ids, summary.through)):
            return
        through = self._store_ids[read - 1]
        if any(stored.through >= through for stored in writer.summaries()):
            return
        if self._in_order and not any(0 < entry < through for entry in self._unmatched.values()):
            # The store may have rewound past it since the file was written.
            if writer.rows(after=through - 1, before=through + 1):
                writer.put_summary(summary._replace(through=through))
        else:
            self._tally.skip(self._place, "Summaries of sessions that hold other messages here.")

    def put_blobs(self, writer: Writer, change: BlobsPut) -> None:
        """Store missing blobs. Replace one only if the file added to the session, or this import wrote that blob."""
        wanted = {}
        for name, value in change.blobs.items():
            stored = writer.blobs(change.kind, low=name, high=name + "\0")
            if not stored or (stored[0][1] != value and (self._grew or (change.kind, name) in self._blobs)):
                wanted[name] = value
                if not self._grew:
                    self._blobs.add((change.kind, name))
        if wanted:
            writer.put_blobs(change.kind, wanted)

    def store_ids(self, wanted: set[int]) -> dict[int, int]:
        """The store's ids for those of the file's ids that are this session's."""
        return {was: entry for was, entry in zip(self._file_ids, self._store_ids, strict=True) if was in wanted}

    def mark_extracted(self, writer: Writer) -> None:
        """Mark what the file says was read, but stop before the first message that nobody has read."""
        read = set(self._store_ids[: bisect_right(self._file_ids, self.extracted)])
        through = 0
        for row in writer.all_rows(writer.extracted()):
            if row.id in read:
                through = row.id
            elif row.searchable and not row.superseded and (not row.message or row.message["role"] == "user"):
                break
        if through:
            writer.mark_extracted(through)

    def _catch_up(self, writer: Writer) -> None:
        for row in writer.all_rows(self._read_to):
            self._read_to = row.id
            entry = -row.id if row.superseded else row.id
            if self._unmatched.setdefault(fingerprint := _fingerprint(row), entry) != entry:
                self._repeats.setdefault(fingerprint, deque()).append(entry)

    def _match(self, row: Row) -> int:
        """The id of an equal stored entry (negative if superseded), or zero. Each matches once, so repeats stay."""
        if not self._unmatched:
            return 0
        entry = self._unmatched.pop(fingerprint := _fingerprint(row), 0)
        if self._repeats.get(fingerprint):
            self._unmatched[fingerprint] = self._repeats[fingerprint].popleft()
        return entry


def _fingerprint(row: Row) -> int:
    return int.from_bytes(digest(json.dumps([row.at, row.stored], sort_keys=True))[:10])
