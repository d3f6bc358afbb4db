"""Writing our own JSON Lines into a store, under new ids, leaving alone what it has already."""

from collections.abc import Callable
from dataclasses import replace
from itertools import groupby

from threadkeep._base.facts import Remembered
from threadkeep._base.types import Address, Summary
from threadkeep._engine.core import Core
from threadkeep._stores.changes import Appended, BlobsPut, Change, Described, Extracted, Paused
from threadkeep._stores.lines import decode_line, from_line
from threadkeep._stores.notes import IdMap
from threadkeep._stores.provenance import source_ids
from threadkeep._stores.sql.writer import Writer
from threadkeep._transfer.importers.facts import FactImporter
from threadkeep._transfer.importers.session_copy import SessionCopy
from threadkeep._transfer.importers.target import is_elsewhere, transaction
from threadkeep._transfer.readers.backup import Outline, Section, numbered
from threadkeep._transfer.readers.sources import Source
from threadkeep._transfer.reports import Tally

# Sessions interleave and their order must survive, so a transaction takes an owner's lines in file order. It ends
# at the next change of session after `_ENOUGH_BYTES`, and in any case after `_MOST_BYTES`.
_ENOUGH_BYTES, _MOST_BYTES = 4 * 2**20, 16 * 2**20


class Restorer:
    """Imports threadkeep's own backups. `user` and `session` override what the file says."""

    def __init__(self, core: Core, tally: Tally, user: str | None, session: str | None, space: str | None) -> None:
        self._core, self._tally, self._user, self._session, self._space = core, tally, user, session, space
        self._sources: dict[Address, Address] = {}
        self._owner, self._is_paused = Address(None), False
        self._copies: dict[str, SessionCopy] = {}
        self._facts: dict[int, Remembered] = {}  # By id in the file, where a later line replaces an earlier one.

    def restore(self, source: Source, sections: dict[int, Section], advanced: Callable[[int], object]) -> None:
        batch: list[tuple[str, Change]] = []
        section, size = None, 0
        for number, data in numbered(source, advanced):
            if number in sections:
                self._write(batch, last=True)
                section, size = sections[number], 0
                self._begin(section, source)
            elif section and number <= section.committed:
                name, change = from_line(decode_line(data))
                if size > _MOST_BYTES or (size > _ENOUGH_BYTES and batch and name != batch[-1][0]):
                    self._write(batch)
                    size = 0
                if isinstance(change, Remembered):
                    self._facts[change.fact.id] = change._replace(
                        fact=replace(change.fact, space=change.fact.space or self._space)
                    )
                elif isinstance(change, Paused):
                    self._is_paused = change.is_paused
                elif final := _final_form(change, number, section.sessions[name]):
                    batch.append((name, final))
                    size += len(data)
        self._write(batch, last=True)

    def _begin(self, section: Section, source: Source) -> None:
        user = self._user or section.owner.user
        self._owner = Address(user) if user else Address(None, self._session or section.owner.session)
        self._facts, self._copies, self._is_paused, ids = {}, {}, False, IdMap()
        for name in filter(None, section.sessions):
            was, address = Address(section.owner.user, name), Address(user, self._session or name)
            space = section.sessions[name].space or self._space
            while is_elsewhere(self._core, address, space) or self._sources.setdefault(address, was) != was:
                address = Address(user, f"{address.session}-2")
            self._copies[name] = SessionCopy(address, space, self._tally, ids)
        if section.last > section.committed:
            self._tally.fail(
                source.place(f"lines {section.committed + 1} to {section.last}"),
                "The file is cut short, or a write was interrupted. The lines that belong with its end were left out.",
            )

    def _write(self, batch: list[tuple[str, Change]], *, last: bool = False) -> None:
        """An owner's `last` batch takes the facts and the marks of what was read, so that neither is stored alone."""
        if not batch and not (last and (self._facts or self._copies or self._is_paused)):
            return
        rewinds = any(isinstance(change, Appended) and change.rows[0].superseded for _, change in batch)
        with transaction(self._core, self._owner, rewinds=rewinds) as (writer, eraser):
            for (name, _), run in groupby(batch, lambda each: (each[0], type(each[1]))):
                changes = [change for _, change in run]
                copy = self._copies[name]
                writer.move_to(copy.address, copy.space)
                if rows := [change.rows[0] for change in changes if isinstance(change, Appended)]:
                    copy.append(writer, eraser, rows)
                for change in changes:
                    if isinstance(change, Described):
                        copy.describe(writer, change)
                    elif isinstance(change, Summary):
                        copy.rewind(writer, eraser)
                        copy.summarize(writer, change)
                    elif isinstance(change, BlobsPut):
                        copy.put_blobs(writer, change)
                    elif isinstance(change, Extracted):
                        copy.extracted = max(copy.extracted, change.through)
                if writer.state.session_pk:
                    self._tally.sessions[copy.address] = None
            for copy in self._copies.values():
                if copy.to_supersede:
                    writer.move_to(copy.address)
                    copy.rewind(writer, eraser)
            if last:
                self._write_facts(writer)
                if self._is_paused:
                    writer.pause(True)
        batch.clear()

    def _write_facts(self, writer: Writer) -> None:
        facts = list(self._facts.values())
        sources = source_ids(facts)
        ids: dict[int, int] = {}
        for copy in self._copies.values():
            ids |= copy.store_ids(sources)
            if copy.extracted:
                writer.move_to(copy.address)
                copy.mark_extracted(writer)
        if facts:
            rows = writer.by_id(list(ids.values()))
            by_file_id = {was: rows[entry] for was, entry in ids.items() if entry in rows}
            FactImporter(writer, self._tally).add(facts, by_file_id)


def _final_form(change: Change, line: int, outline: Outline) -> Change | None:
    """A change with the file's later rewinds and metadata applied, so that importing twice replays no history."""
    match change:
        case Appended([row]):
            row.superseded |= outline.is_rewound(line, row.id)
        case Summary(through, _) if outline.is_rewound(line, through):
            return None
        case Described(_, at, _) if line != outline.metadata_line:
            return Described({}, at)
    return change
