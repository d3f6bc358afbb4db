"""All that is known about a user, with where it came from: their facts, and what recall notices with no model."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from threadkeep._base.facts import Learned, Remembered
from threadkeep._base.filters import is_visible
from threadkeep._base.secrets import with_masks
from threadkeep._base.types import Address, from_micros
from threadkeep._engine.core import Core
from threadkeep._engine.recall.entries import Entries
from threadkeep._facts.index import FactIndex
from threadkeep._facts.picture import as_shown
from threadkeep._recall.choose import Status, status_of
from threadkeep._recall.index.documents import recalled_words
from threadkeep._recall.index.sentences import LIKELY
from threadkeep._recall.language.sentences import MOST_READ
from threadkeep._recall.model.labels import PLACE, STATEMENT_KINDS, STATEMENTS
from threadkeep._recall.model.reading import CERTAIN
from threadkeep._recall.request import RecallOptions, Request, understand
from threadkeep._recall.wishes import standing_wishes
from threadkeep._records import Fact
from threadkeep._stores.sql.reader import Reader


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
    """One sentence, which starts at `start` in its message.

    `kind` is `wish`, `identity`, `people`, `limit`, `taste`, `situation`, `rule`, `note` or `promise`, and `score` is
    how likely it is one. A `private` one is sent only when a request bears on it, and a `dismissed` one never.
    """

    kind: str
    score: float
    start: int
    private: bool
    dismissed: bool


@dataclass(frozen=True)
class FactVersion:
    """One wording of a fact. Only a learned one has `evidence`."""

    fact: Fact
    evidence: list[Words]
    dismissed: bool


@dataclass(frozen=True)
class Profile:
    """Each of `facts` is a fact and then those that it superseded, newest first.

    `statements` is a page of `total`, newest first. `picture` is the current facts as text, by kind.
    """

    facts: list[list[FactVersion]]
    wishes: list[Statement]
    statements: list[Statement]
    total: int
    picture: str
    paused: bool


def profile(core: Core, user: str, space: str | None, offset: int, limit: int) -> Profile:
    """As a session in `space` would see it."""
    with core.store.reading(Address(user)) as reader:
        state = reader.state
    index, now = core.facts.of(state, space), datetime.now(UTC)
    with core.store.reading_on(state) as reader:
        facts, picture = _facts(reader, index, space), as_shown(index.current(now))
    if not state.newest:
        return Profile(facts, [], [], 0, picture, state.is_paused)
    request = understand(RecallOptions(text="", now=now, space=space, tokens=0), *core.sentences.whole(state))
    core.recaller.scopes.narrow(request.allowed, state, request.snapshot, request.options)
    sentences, noted = request.sentences, index.noted(())
    seen = slice(sentences.size)
    is_withdrawn = sentences.is_withdrawn[seen]
    is_wish = sentences.label("wish", seen) >= LIKELY
    places = (
        ((sentences.statement[seen] >= LIKELY) | (is_wish & is_withdrawn)) & request.allowed[sentences.document[seen]]
    ).nonzero()[0][::-1]
    wishes = [
        each
        for each in standing_wishes(request).tolist()
        if not status_of(request, noted, each) & Status.RETIRED and not index.passed_over(sentences.entry.item(each))
    ]
    entries = Entries(core.store, state, space)
    wished, said = (
        _statements(core, entries, request, each) for each in (wishes[::-1], places[offset : offset + limit].tolist())
    )
    return Profile(facts, wished, said, len(places), picture, state.is_paused)


def _statements(core: Core, entries: Entries, request: Request, places: list[int]) -> list[Statement]:
    sentences, statements = request.sentences, []
    found = entries.read(list(dict.fromkeys(sentences.entry[places].tolist())))
    with core.store.reading_on(entries.state) as reader:
        sessions = reader.session_places(list({row.session_pk for row, _ in found.values()}))
    for place in places:
        if (entry := sentences.entry.item(place)) not in found or (row := found[entry][0]).session_pk not in sessions:
            continue  # It was erased meanwhile.
        record, (text, speaker) = sentences.records[place], recalled_words(row)
        text = with_masks(core.store.blanked(text[: 2 * MOST_READ])[record["start"] : record["end"]])
        wish, kinds = record["labels"][[PLACE["wish"], PLACE["unwish"]]].sum() / CERTAIN, record["labels"][STATEMENTS]
        kind, score = (
            ("wish", wish) if wish >= LIKELY else (STATEMENT_KINDS[kinds.argmax()], sentences.statement[place])
        )
        words = (entry, *sessions[row.session_pk], from_micros(row.at), speaker or None, text.strip())
        flags = (sentences.private.item(place) >= LIKELY, sentences.is_withdrawn.item(place))
        statements.append(Statement(*words, kind, round(min(float(score), 1), 3), int(record["start"]), *flags))
    return statements


def _facts(reader: Reader, index: FactIndex, space: str | None) -> list[list[FactVersion]]:
    stored = [Remembered(replace(fact, sources=list(fact.sources)), index.learned.get(fact.id)) for fact in index.all]
    rows = reader.texts_by_id(list({entry for each in stored for entry in each.fact.sources}))
    places = reader.session_places(list({row.session_pk for row in rows.values()}))
    seen = {session for session, (_, its_space) in places.items() if is_visible(its_space, from_space=space)}
    latest = _latest_versions(stored)
    histories = defaultdict(list)
    for fact, learned in sorted(stored, key=lambda each: _recency(each.fact), reverse=True):
        evidence = [
            Words(entry, *places[row.session_pk], from_micros(row.at), fact.speaker, quote)
            for entry, quote, _ in (learned.evidence if learned else ())
            if (row := rows.get(entry)) and row.session_pk in seen
        ]
        histories[latest[fact.id]].append(FactVersion(fact, evidence, bool(learned and learned.withdrawn)))
    return list(histories.values())


def _recency(fact: Fact) -> tuple[bool, datetime, int]:
    """A current fact counts as newer than any superseded one."""
    return fact.superseded_at is None, fact.at, fact.id


def _latest_versions(stored: Sequence[tuple[Fact, Learned | None]]) -> dict[int, int]:
    """For each fact's id, that of the last in the line of those that superseded it."""
    keyed = {(fact.space, fact.key): fact.id for fact in sorted((fact for fact, _ in stored), key=_recency)}
    replacing = {old: fact.id for fact, learned in stored if learned for old in learned.replaces}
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
