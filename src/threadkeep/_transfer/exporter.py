"""Exporting a store, or a part of it."""

from collections.abc import Callable, Iterator

from threadkeep._base import checks
from threadkeep._base.json import dumps, without_surrogates
from threadkeep._base.types import Address, to_micros
from threadkeep._stores.lines import encode_line, header_line, to_lines
from threadkeep._stores.store import Store
from threadkeep._transfer.reports import ExportReport, Meter, Progress, Tally
from threadkeep._transfer.writers import finetune, markdown
from threadkeep._transfer.writers.destination import Target, destination
from threadkeep._transfer.writers.selection import Filter, Selection
from threadkeep.errors import InputError


def _lossless(selection: Selection, wanted: Filter, tally: Tally) -> Iterator[bytes]:
    """An owner's lines are one batch, so that an import can tell when the file has been cut short."""
    previous = None
    for session, change in selection.changes():
        for line in to_lines(session, change):
            yield encode_line(previous | {"more": True} if previous else header_line(selection.state.address))
            previous = line
    if previous:
        yield encode_line(previous)


def _finetuning(selection: Selection, wanted: Filter, tally: Tally) -> Iterator[bytes]:
    for info, found in selection.conversations():
        rows, place = list(found), f"session {info.id!r}"
        if made := finetune.example(rows, info.metadata):
            example, used = made
            tally.sessions[info.user, info.id] = None
            tally.messages += used
            tally.skip(place, "Messages outside a complete exchange, which cannot be trained on.", len(rows) - used)
            yield without_surrogates(dumps(example)).encode() + b"\n"
        elif rows:
            tally.skip(place, "Sessions in which no question got a reply.")


def _markdown(selection: Selection, wanted: Filter, tally: Tally) -> Iterator[bytes]:
    user = selection.state.address.user
    facts = [] if wanted.session else [fact for fact in selection.facts() if wanted.covers(to_micros(fact.at))]
    if user and facts:
        tally.facts += len(facts)
        yield markdown.facts(user, facts).encode()
    for info, rows in selection.conversations():
        for n, row in enumerate(rows):
            if not n:
                tally.sessions[info.user, info.id] = None
                yield markdown.heading(info).encode()
            tally.messages += 1
            yield markdown.entry(row).encode()


FORMATS: dict[str, Callable[[Selection, Filter, Tally], Iterator[bytes]]] = {
    "jsonl": _lossless,
    "finetune": _finetuning,
    "markdown": _markdown,
}


def export(
    store: Store,
    target: Target,
    format: str,
    user: str | None,
    everyone: bool,
    wanted: Filter,
    progress: Progress | None,
) -> ExportReport:
    if not isinstance(format, str) or format not in FORMATS:
        raise InputError(f"format is {checks.short_repr(format)}. Use one of: {', '.join(FORMATS)}.")
    if not isinstance(everyone, bool):
        raise InputError(f"everyone is {checks.short_repr(everyone)}. Pass True or False.")
    if checks.optional_identifier(user, "user") and everyone:
        raise InputError(f"Both the user {checks.short_repr(user)} and everyone were asked for. Choose one.")
    session = wanted.session
    tally = Tally()
    owners = _owners(store, user, session, everyone, tally)
    meter = Meter(progress, sum(_size(store, owner, session) for owner in owners) if progress else 0)
    with destination(target, store.root) as file:
        with store.database.snapshot() as db:
            for owner in owners:
                file.writelines(FORMATS[format](Selection(db, owner, wanted, tally, meter), wanted, tally))
        if not file.tell():
            subject = f"the user {checks.short_repr(user)}" if user else "anonymous sessions"
            subject = "the store" if everyone else subject
            subject += f", in a session {checks.short_repr(session)}" if session else ""
            reasons = "".join(f" Left out ({each.count}): {each.reason}" for each in tally.skipped.values())
            raise InputError(f"There is nothing to export for {subject}, so no file was written.{reasons}")
    meter.finish()
    return tally.exported(format)


def _owners(store: Store, user: str | None, session: str | None, everyone: bool, tally: Tally) -> list[Address]:
    """The owners to export, sorted by name so that every store gives the same order."""
    found = sorted(store.owners(), key=lambda owner: (owner.user or "", owner.session))
    if not everyone:
        others = [owner for owner in found if owner.user != user]
        anonymous = sum(owner.user is None for owner in others)
        remedy = "To take them too, export with everyone=True (--everyone)."
        tally.skip(
            "the store", f"{'Other users' if user else 'Users'}, with all their data. {remedy}", len(others) - anonymous
        )
        tally.skip("the store", f"Anonymous sessions. {remedy}", anonymous)
        found = [owner for owner in found if owner.user == user]
    return [owner for owner in found if owner.user is not None or session in (None, owner.session)]


def _size(store: Store, owner: Address, session: str | None) -> int:
    with store.reading(Address(owner.user, session or owner.session)) as reader:
        return reader.state.messages if reader.state.address.session else sum(s.messages for s in reader.sessions())
