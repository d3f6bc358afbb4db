"""All that is known about a user, with where it came from: their facts, and what recall notices with no model."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial

import numpy as np

from threadkeep._base.facts import Learned
from threadkeep._base.messages import searchable_text
from threadkeep._base.types import Address, OwnerState, from_micros
from threadkeep._engine.core import Core
from threadkeep._engine.recall.entries import Entries
from threadkeep._recall.index.block import Array
from threadkeep._recall.index.corpus import Snapshot
from threadkeep._recall.index.documents import CERTAIN
from threadkeep._recall.language.classifier import PERSONAL_KINDS
from threadkeep._recall.language.statements import PERSONAL, STYLE, chosen
from threadkeep._recall.profile import all_statements, standing_wishes
from threadkeep._records import Fact
from threadkeep._stores.sql.reader import Reader
from threadkeep._stores.store import Store

_LIKELY = 0.5


@dataclass(frozen=True)
class Words:
    """The user's own words, and the entry that has them."""

    id: int
    session: str
    space: str | None
    at: datetime
    speaker: str | None
    text: str


@dataclass(frozen=True)
class Statement(Words):
    """`kind` is `wish`, `identity`, `people`, `limit`, `taste` or `situation`. `score` is how likely it is one."""

    kind: str
    score: float


@dataclass(frozen=True)
class FactVersion:
    """One wording of a fact. Only a learned one has `evidence`."""

    fact: Fact
    evidence: list[Words]


@dataclass(frozen=True)
class Profile:
    """Each of `facts` is a fact and then those that it superseded, newest first.

    `statements` is a page of `total`: the likely ones first, and among those the newest.
    """

    facts: list[list[FactVersion]]
    wishes: list[Statement]
    statements: list[Statement]
    total: int


def profile(core: Core, user: str, space: str | None, offset: int, limit: int) -> Profile:
    """As a session in `space` would see it."""
    with core.store.reading(Address(user)) as reader:
        state, facts = reader.state, _facts(reader, space)
    if not state.newest:
        return Profile(facts, [], [], 0)
    snapshot = core.words.snapshot(state)
    allowed = core.recaller.scopes.in_space(state, snapshot, space)
    newest_first = all_statements(snapshot, allowed)[::-1]
    is_unlikely = snapshot["about"][newest_first, PERSONAL].sum(1) < _LIKELY * CERTAIN
    page = newest_first[is_unlikely.argsort(kind="stable")][offset : offset + limit]
    read = partial(_statements, core.store, state, space, snapshot)
    wishes = read(standing_wishes(snapshot, allowed), are_wishes=True)
    return Profile(facts, wishes, read(page, are_wishes=False), len(newest_first))


def _statements(
    store: Store, state: OwnerState, space: str | None, snapshot: Snapshot, documents: Array, *, are_wishes: bool
) -> list[Statement]:
    found = Entries(store, state, space).read(snapshot["id"][documents].tolist())
    with store.reading_on(state) as reader:
        places = reader.session_places(list({row.session_pk for row, _ in found.values()}))
    statements = []
    for entry, (row, _) in found.items():
        if row.session_pk not in places:  # It was erased meanwhile.
            continue
        [document] = snapshot.numbers(np.array([entry], np.int64))
        about = snapshot["about"][document] / CERTAIN
        if are_wishes:
            kind, score, sentences = "wish", about[STYLE], snapshot["style"][document]
        else:
            kinds = about[PERSONAL]
            kind, score, sentences = PERSONAL_KINDS[kinds.argmax()], kinds.sum(), snapshot["personal"][document]
        text = chosen(searchable_text(row.message).strip(), int(sentences))
        words = (entry, *places[row.session_pk], from_micros(row.at), row.message.get("name"), text)
        statements.append(Statement(*words, kind, round(min(float(score), 1), 3)))
    return statements


def _facts(reader: Reader, space: str | None) -> list[list[FactVersion]]:
    stored = [each for each in reader.stored_facts(superseded=True) if each.fact.space in (None, space)]
    rows = reader.texts_by_id(list({entry for each in stored for entry in each.fact.sources}))
    places = reader.session_places(list({row.session_pk for row in rows.values()}))
    seen = {session for session, (_, its_space) in places.items() if its_space in (None, space)}
    latest = _latest_versions(stored)
    histories = defaultdict(list)
    for fact, learned in sorted(stored, key=lambda each: _recency(each.fact), reverse=True):
        evidence = [
            Words(entry, *places[row.session_pk], from_micros(row.at), fact.speaker, quote)
            for entry, quote in (learned.evidence if learned else ())
            if (row := rows.get(entry)) and row.session_pk in seen
        ]
        histories[latest[fact.id]].append(FactVersion(fact, evidence))
    return list(histories.values())


def _recency(fact: Fact) -> tuple[bool, datetime, int]:
    """A current fact counts as newer than any superseded one."""
    return fact.superseded_at is None, fact.at, fact.id


def _latest_versions(stored: Sequence[tuple[Fact, Learned | None]]) -> dict[int, int]:
    """For each fact's id, that of the last in the line of those that superseded it."""
    keyed = {(fact.space, fact.key): fact.id for fact in sorted((fact for fact, _ in stored), key=_recency)}
    replacing = {learned.replaces: fact.id for fact, learned in stored if learned}
    successors = {
        fact.id: replacing.get(fact.id, fact.id) if fact.key is None else keyed[fact.space, fact.key]
        for fact, _ in stored
        if fact.superseded_at
    }
    latest = {}
    for fact, _ in stored:
        passed, last = set(), fact.id
        while last not in passed:  # An imported file may have any links, even a loop.
            passed.add(last)
            last = successors.get(last, last)
        latest[fact.id] = last
    return latest
