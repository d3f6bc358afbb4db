"""A user's facts: which of them hold, which bear on a request, and what they say of the messages behind them."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import datetime

import numpy as np

from threadkeep._base.facts import Remembered
from threadkeep._base.lazy import cached_property
from threadkeep._base.secrets import find_secrets
from threadkeep._base.types import END
from threadkeep._facts.wording import states_an_allergy
from threadkeep._recall.candidates import Candidates
from threadkeep._recall.choose import LEAST_CHANCE, LEAST_PRIVATE, Noted, Status
from threadkeep._recall.index.block import from_documents
from threadkeep._recall.index.corpus import Corpus, Snapshot
from threadkeep._recall.index.documents import Document, Trait, document, speaker_id
from threadkeep._recall.index.sentences import LIKELY, Sentences
from threadkeep._recall.language.terms import term_ids, terms
from threadkeep._recall.model.labels import PLACE
from threadkeep._recall.model.model import SentenceModel, Text, builtin_model
from threadkeep._recall.model.reading import Reading, read_statements
from threadkeep._recall.rank import Ranking, rank
from threadkeep._recall.request import RecallOptions, is_small_talk, understand
from threadkeep._records import Fact

_BLOCK = 2048
_MOST_FOR_LOCAL = 64  # Facts are read in each process, and the local model would take too long over more.
_MOST_CONSIDERED = 200
_LEAST_SHARE = 0.02  # The chance, by meaning alone, that a fact is the one that a request needs.
_WITH_WORDS = 4  # A fact that has a request's telling words is so many times likelier to be its subject.
_KIND_OF_LABEL = {
    "identity": "self",
    "people": "people",
    "limit": "danger",
    "taste": "habit",
    "situation": "plan",
    "wish": "wish",
}


class FactIndex:
    """The facts in order of id, past ones too. They are ranked as messages would be, each in an episode of its own.

    It keeps what the `previous` index has worked out about the facts that have not changed.
    """

    def __init__(self, stored: Sequence[Remembered], previous: "FactIndex | None" = None) -> None:
        self.stored, self.learned = stored, {fact.id: learned for fact, learned in stored if learned}
        self.all = _with_kinds(stored)
        same = (
            set()
            if previous is None
            else {new.fact.id for new, old in zip(stored, previous.stored, strict=False) if new == old}
        )
        analysed = previous._analysed.copy() if previous else {}  # It may be in use.
        self._analysed: dict[tuple[int, str], tuple[Document, Reading]] = {
            key: each for key, each in analysed.items() if key[0] in same
        }
        self._corpora: dict[tuple[str, tuple[int, ...]], tuple[Snapshot, Sentences]] = {}

    def current(self, now: datetime) -> list[Fact]:
        return [fact for fact in self._not_superseded if fact.expires_at is None or fact.expires_at > now]

    @cached_property
    def secrets(self) -> dict[int, bool]:
        """The ids of the remembered facts that hold a secret, and whether that is a password."""
        found = {fact.id: find_secrets(fact.text) for fact in self.all if not fact.sources}
        return {fact: any(each.is_password for each in secrets) for fact, secrets in found.items() if secrets}

    def matching(self, facts: Sequence[Fact], options: RecallOptions, model: SentenceModel) -> list[Fact]:
        """Those of `facts` that answer a search, best first."""
        if not facts:
            return []
        ranking = self._rank(facts, replace(options, max_hits=len(facts)), model)
        candidates, documents = ranking.candidates, ranking.candidates.documents
        is_match = candidates.convincing() | (np.exp(candidates.strength) >= LIKELY)
        return [facts[documents.item(place) - 1] for place in ranking.order().tolist() if is_match[place]]

    def bearing(self, facts: Sequence[Fact], options: RecallOptions, model: SentenceModel) -> list[Fact]:
        """Those of `facts` that a request bears on, best first. In a group, a private one goes only to its speaker.

        Pass all the facts, and not only those that are wanted: each one's chance is relative to the others.
        """
        if not facts or is_small_talk(options.text):
            return []
        ranking, found = self._rank(facts, options, model), []
        candidates = ranking.candidates
        # A high rank is not enough for a private fact: "What do you know about me?" gives that to all of them.
        has_words, is_broad = candidates.convincing(), candidates.request.need("profile") >= LIKELY
        shares = np.exp(candidates.strength) * np.where(has_words, _WITH_WORDS, 1)
        is_its_subject = (shares >= LEAST_PRIVATE) & (not is_broad)
        is_useful = (ranking.chances >= LEAST_CHANCE) & (has_words | is_broad | (shares >= _LEAST_SHARE))
        for place in ranking.order()[:_MOST_CONSIDERED].tolist():
            fact = facts[candidates.documents.item(place) - 1]
            is_askers = not options.asker or speaker_id(fact.speaker or options.asker) == speaker_id(options.asker)
            may_confide = is_its_subject[place] and is_askers and not fact.shared_by
            if may_confide if fact.private else is_useful[place]:
                found.append(fact)
        return found

    def noted(self, sent: Collection[int]) -> Noted:
        """What the facts make of an entry's text, if those with the ids `sent` are in the prompt."""

        def spans(entry: int) -> list[tuple[int, int, Status]]:
            found = self._by_source.get(entry, ())
            return [
                (start, end, status | Status.STATED * (fact in sent and end < END))
                for fact, start, end, status in found
            ]

        return spans

    def passed_over(self, entry: int) -> bool:
        """Whether an extractor that is known to find wishes has read the entry, and found none in it."""
        noted = (self.learned[fact].kind for fact, *_ in self._by_source.get(entry, ()))
        return entry <= self._read_for_wishes and not any(kind in ("wish", None) for kind in noted)

    @cached_property
    def _read_for_wishes(self) -> int:
        finds_wishes = any(each.kind == "wish" for each in self.learned.values())
        return max(self._by_source) if finds_wishes else 0

    @cached_property
    def _not_superseded(self) -> list[Fact]:
        remembered = {fact.text for fact in self.all if not fact.sources and not fact.superseded_at}
        return [fact for fact in self.all if not fact.superseded_at and not (fact.sources and fact.text in remembered)]

    @cached_property
    def _by_source(self) -> dict[int, list[tuple[int, int, int, Status]]]:
        """A quote whose place is not known stands for its whole message."""
        found: dict[int, list[tuple[int, int, int, Status]]] = {}
        for fact in self.all:
            status = Status(Status.RETIRED * bool(fact.superseded_at) | Status.PRIVATE * fact.private)
            for entry, quote, start in self.learned[fact.id].evidence if fact.sources else ():
                found.setdefault(entry, []).append(
                    (fact.id, start or 0, END if start is None else start + len(quote), status)
                )
        return found

    def _rank(self, facts: Sequence[Fact], options: RecallOptions, model: SentenceModel) -> Ranking:
        """Document `n` is the `n`th of `facts`, which are in order of id."""
        model = model if len(facts) <= _MOST_FOR_LOCAL else builtin_model()
        if (corpus := self._corpora.get(key := (model.id, tuple([fact.id for fact in facts])))) is None:
            self._corpora = {key: (corpus := self._corpus(facts, model))}
        return rank(Candidates(understand(replace(options, session_pk=None, hidden=()), *corpus)))

    def _corpus(self, facts: Sequence[Fact], model: SentenceModel) -> tuple[Snapshot, Sentences]:
        corpus, sentences, readings = Corpus(), Sentences(model), []
        for start in range(0, len(facts), _BLOCK):
            some = facts[start : start + _BLOCK]
            new = [fact for fact in some if (fact.id, model.id) not in self._analysed]
            texts = [self._searchable(fact) for fact in new]
            for fact, text, reading in zip(new, texts, read_statements(model, texts), strict=True):
                self._analysed[fact.id, model.id] = _document(fact, text), reading
            corpus.add(from_documents([self._analysed[fact.id, model.id][0] for fact in some]))
            readings += [self._analysed[fact.id, model.id][1] for fact in some]
        snapshot = Snapshot(corpus, END)
        sentences.add(snapshot["id"][1:], np.array(readings), snapshot)
        return snapshot, sentences

    def _searchable(self, fact: Fact) -> str:
        learned = self.learned.get(fact.id)
        return " ".join(filter(None, [fact.text, fact.key, *(learned.situations if learned else ())]))


def _document(fact: Fact, searchable: str) -> Document:
    counted = Counter(term_ids(terms(searchable)))
    return document(
        fact.id, fact.id, fact.at, fact.text, counted, Trait.USER.value, fact.speaker or "", len(fact.text) // 3
    )


def _with_kinds(stored: Sequence[Remembered]) -> list[Fact]:
    """Where the extractor did not say what a fact is about, or whether it is a confidence, the sentence model does."""
    facts = {fact.id: fact for fact, _ in stored}
    if unsorted := [fact for fact, learned in stored if learned and learned.kind is None]:
        _, labels = builtin_model().read([Text(fact.quote) for fact in unsorted])
        for fact, chances in zip(unsorted, labels.tolist(), strict=True):
            kind = _KIND_OF_LABEL[max(_KIND_OF_LABEL, key=lambda label: chances[PLACE[label]])]
            is_private = fact.private or chances[PLACE["private"]] >= LIKELY
            is_allergy = states_an_allergy(fact.text)
            facts[fact.id] = replace(fact, kind="danger" if is_allergy else kind, private=is_private and not is_allergy)
    return list(facts.values())


NO_FACTS = FactIndex([])
