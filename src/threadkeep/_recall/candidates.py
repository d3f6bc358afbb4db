"""Finding the few hundred messages that are worth scoring: by their words, meaning, date and neighbours."""

from collections.abc import Mapping

import numpy as np

from threadkeep._base.lazy import cached_property
from threadkeep._recall.continuity import last_conversation
from threadkeep._recall.index.block import Array
from threadkeep._recall.index.corpus import Snapshot
from threadkeep._recall.matching import NO_LINKS, Matches, best, distinct, follow, match, rarity, saturated, weighted
from threadkeep._recall.model.labels import PLACE
from threadkeep._recall.model.reading import CERTAIN, Mark
from threadkeep._recall.request import Request

# How many candidates each source gives.
_WORDED, _NEAREST, _LINK_SOURCES, _WHOLE_EPISODES = 70, 120, 5, 4
_POSSIBLE = 0.1  # The probability of a need from which its own candidates are gathered.
_NEIGHBOUR_WEIGHT, _SPEAKER_BONUS = 0.3, 0.3  # Beside a message's own BM25 score, when candidates are chosen.
_TEMPERATURE = 0.04  # The sentence model's, in training.
_STATEMENT_FLOOR = 0.03  # What a sentence counts for that is surely no statement.
_BACKGROUND = 0.35  # The cosine of a rival that stands for "none of these", so a short history has no sure winner.
_LEAST_COVERED = 0.15  # Of the weight of the request's terms, for a match to convince with no telling word.
REACH = 2
"""How many neighbours on each side bear on a message."""


def word_matches(snapshot: Snapshot, weights: dict[str, float]) -> Matches:
    return match(snapshot, weights, most_terms=32, most_postings=6000)


class Candidates:
    """The `documents` to score, ascending, and what the signals need to know about them.

    Attributes:
        around: `around[REACH + n]` is the message `n` places after each document.
        sentence: The place of each document's sentence that bears most on the request, or -1 if it has none.
        cosine, strength: That sentence's cosine with the request, and its log-probability among all sentences.
        embedded: Another embedder's z-scores for documents, if there is one.
    """

    def __init__(self, request: Request, embedded: Mapping[int, float] | None = None) -> None:
        self.request, self.snapshot, self.embedded = request, request.snapshot, embedded or {}
        self.matches = word_matches(self.snapshot, request.weights)
        self.is_thorough = request.names_speaker or request.need("lookup", "list") >= _POSSIBLE
        asked_for = (
            request.options.max_hits
            if request.options.tokens is None
            else request.options.tokens // (20 if request.options.is_deep else 40)
        )
        worded = self._best_worded(max(_WORDED, asked_for) if self.is_thorough else _WORDED // 3)
        nearest = self._nearest(max(_NEAREST, asked_for))
        dated, by_embedder = self._dated(), np.array(list(self.embedded)[:_NEAREST], int)
        found = [worded, nearest, self.snapshot.after(worded), *dated, by_embedder]
        self.links, self.last_conversation = NO_LINKS, (np.zeros(0, np.int64), np.zeros(0))
        if self.is_thorough:
            sources = best(
                worded := distinct(worded), self._favoured(worded, self.matches.scores[worded]), _LINK_SOURCES
            )
            self.links = follow(self.snapshot, sources, self.matches.scores[sources], list(request.weights))
            found.append(best(self.links.documents, self.links.chance**0.5 + 0.1 * self.links.distant, _WORDED // 2))
            found += [*self._neighbours(worded), *self._best_episodes(worded), self.snapshot.after(nearest)]
        if request.names_only_time and request.options.tokens is not None and any(map(len, dated)):
            found = dated
        elif request.need("resume") >= _POSSIBLE:
            self.last_conversation = last_conversation(request)
        self.documents = self._only_allowed(np.concatenate([*found, self.last_conversation[0]]))
        self.around = np.array(self._neighbours(self.documents))
        self.traits = self.column("traits")
        self.sentence, self.cosine, self.strength = self._best_sentences()

    def strengths(self, cosines: Array, places: Array) -> Array:
        """The log-odds that each of some sentences is the one that the request needs, up to a constant."""
        found: Array = cosines / _TEMPERATURE + np.log(self.request.sentences.statement[places] + _STATEMENT_FLOOR)
        return found

    def _nearest(self, amount: int) -> Array:
        """The documents of the sentences nearest in meaning. It also finds the total of all sentences' odds."""
        sentences, request = self.request.sentences, self.request
        places = sentences.scanned[: sentences.scanned.searchsorted(sentences.size)]
        strengths = self.strengths(sentences.matrix[: len(places)] @ request.query, places)
        is_allowed = request.allowed.take(sentences.document.take(places))
        places, strengths = places[is_allowed], strengths[is_allowed]
        self._log_total = float(np.log(np.exp(strengths).sum() + np.exp(_BACKGROUND / _TEMPERATURE)))
        chosen = best(places, strengths, amount)
        if request.need("profile") >= _POSSIBLE:
            labels = sentences.records["labels"][places]
            telling = (
                2 * labels[:, PLACE["identity"]].astype(int) + labels[:, PLACE["people"]] + labels[:, PLACE["limit"]]
            )
            chosen = np.append(chosen, best(places, telling * sentences.statement[places], amount))
        found: Array = sentences.document[chosen]
        return found

    def _best_sentences(self) -> tuple[Array, Array, Array]:
        sentences = self.request.sentences
        first, counts = sentences.of(self.documents)
        ends = counts.cumsum()
        places = np.arange(counts.sum()) + (first - ends + counts).repeat(counts)
        cosines = sentences.vectors(places) @ self.request.query
        strengths = self.strengths(cosines, places) - self._log_total
        strengths[sentences.is_withdrawn[places]] -= 100
        self.sentence_strengths, self.first_strength = strengths, ends - counts
        order = np.lexsort((strengths, np.arange(len(counts)).repeat(counts)))
        tops = order[ends[counts > 0] - 1]
        sentence, cosine, strength = np.full(len(counts), -1), np.zeros(len(counts)), np.full(len(counts), -100.0)
        sentence[counts > 0], cosine[counts > 0], strength[counts > 0] = places[tops], cosines[tops], strengths[tops]
        return sentence, cosine, strength

    @cached_property
    def labels(self) -> Array:
        """The labels of each document's best sentence, or zeros."""
        labels = self.of_sentence(self.request.sentences.records["labels"])
        chances: Array = labels.T / np.float32(CERTAIN)
        return chances

    @cached_property
    def is_partly_read(self) -> Array:
        """Whether each has text that no model has read: it is a tool's, is very long, or still awaits reading."""
        first, counts = self.request.sentences.of(self.documents)
        found: Array = counts == 0
        found[~found] = self.request.sentences.records["marks"][(first + counts - 1)[~found]] & Mark.BEFORE_MORE.value
        return found

    def of_sentence(self, column: Array) -> Array:
        """A column of the sentences, for each document's best one. It is zero for a document that has none."""
        found = np.zeros((len(self.documents), *column.shape[1:]), column.dtype)
        found[self.sentence >= 0] = column[self.sentence[self.sentence >= 0]]
        return found

    def column(self, name: str) -> Array:
        values: Array = self.snapshot[name].take(self.documents)
        return values

    def spoke(self, documents: Array) -> Array:
        """Whether each was written by someone whom the question names."""
        named: Array = (np.array(self.request.speakers)[:, None] == self.snapshot["speaker"][documents]).any(0)
        return named

    @cached_property
    def best_score(self) -> float:
        return float(self.matches.scores[self.documents].max(initial=1e-9))

    @cached_property
    def relative_scores(self) -> Array:
        """BM25 of each of `around`, as a share of the best candidate's."""
        shares: Array = np.minimum(self.matches.scores[self.around] / self.best_score, 1)
        return shares

    @cached_property
    def frequencies(self) -> Array:
        """How often each term is in each of `around`: terms by places by documents."""
        postings, around = self.matches.postings, self.around.ravel()
        slot = np.zeros(self.snapshot.size + 1, np.int32)
        slot[around] = np.arange(1, len(around) + 1)
        table = np.zeros((len(self.matches.terms), len(around) + 1), np.uint8)
        table[postings.term, slot.take(postings.document)] = postings.frequency
        return table.take(slot.take(self.around), axis=1)

    @cached_property
    def has_term(self) -> Array:
        """Terms by documents."""
        found: Array = self.frequencies[:, REACH] > 0
        return found

    @cached_property
    def passage_scores(self) -> Array:
        """BM25 of each document together with its neighbours, as a share of the best."""
        length = self.snapshot["length"][self.around].sum(0) / (len(self.around) * self.snapshot.mean_length)
        each = saturated(self.frequencies.sum(1, np.uint16).astype(np.float32), length.astype(np.float32))
        scores = weighted(each, self.matches.weights)
        shares: Array = scores / scores.max(initial=1e-9)
        return shares

    @cached_property
    def episode_scores(self) -> Array:
        """BM25 of every episode, with each term's rarity among episodes."""
        postings, terms, episodes = self.matches.postings, len(self.matches.terms), self.snapshot.episodes
        of_posting = self.snapshot["episode"].take(postings.document)
        touched = np.bincount(of_posting, minlength=episodes + 1).nonzero()[0]
        slot = np.zeros(episodes + 1, np.int64)
        slot[touched] = np.arange(len(touched))
        cells = postings.term * len(touched) + slot.take(of_posting)
        table = np.bincount(cells, postings.frequency, terms * len(touched)).reshape(terms, len(touched))
        scores = np.zeros(episodes + 1)
        scores[touched] = weighted(saturated(table, 1.0), rarity((table > 0).sum(1), episodes))
        return scores

    @cached_property
    def covered(self) -> Array:
        """The share of the weight of the request's terms that each document has."""
        matches = self.matches
        shares: Array = weighted(self.has_term, matches.weights) / max(matches.weights.sum() + matches.missing, 1e-9)
        return shares

    def convincing(self) -> Array:
        """Whether each has enough of the request's words to answer a search.

        A single Chinese character, or a word that only frames the request, is too little, unless the request has
        little else.
        """
        telling = np.array([len(term) > 1 and term in self.request.content_terms for term in self.matches.terms], bool)
        found: Array = self.has_term[telling].any(0) | (self.covered >= _LEAST_COVERED)
        return found

    def _only_allowed(self, documents: Array) -> Array:
        documents = distinct(documents)
        return documents.compress(self.request.allowed.take(documents))

    def _best_worded(self, amount: int) -> Array:
        found, scores = self._only_allowed(self.matches.postings.document), self.matches.scores
        beside = scores.take(self.snapshot.before(found)) + scores.take(self.snapshot.after(found))
        worded = best(found, self._favoured(found, scores.take(found) + _NEIGHBOUR_WEIGHT * beside), amount)
        if len(found) <= amount:
            return worded
        # By BM25, a very long message with all the terms can score below many short ones with the commonest.
        postings = self.matches.postings
        covered = np.bincount(postings.document, self.matches.weights.take(postings.term))
        if covered.take(found).max() <= covered.take(worded).max():
            return worded
        return np.append(worded, found[covered.take(found).argmax()])

    def _favoured(self, documents: Array, scores: Array) -> Array:
        """`scores`, raised for the messages of a speaker whom the question names."""
        if not self.request.speakers:
            return scores
        favoured: Array = scores * (1 + _SPEAKER_BONUS * self.spoke(documents))
        return favoured

    def _dated(self) -> list[Array]:
        """Messages from each period that the question names, and messages that speak of it."""
        snapshot, found = self.snapshot, []
        for (first, end), period in zip(self.request.seconds, self.request.periods, strict=True):
            written = (snapshot["at"] >= first) & (snapshot["at"] < end)
            named_day = snapshot["names_first"]
            naming = (named_day >= period.first.toordinal()) & (named_day < period.end.toordinal())
            dated = ((written | naming) & self.request.allowed).nonzero()[0]
            novelty = 0.1 * np.log1p(snapshot["new_terms"][dated])
            found.append(best(dated, self._favoured(dated, self.matches.scores[dated] + novelty), _WORDED))
        return found

    def _best_episodes(self, worded: Array) -> list[Array]:
        episodes = distinct(self.snapshot["episode"][worded])
        chosen = best(episodes, self.episode_scores[episodes], _WHOLE_EPISODES)
        return [self.snapshot.members(episode) for episode in chosen.tolist()]

    def _neighbours(self, documents: Array) -> list[Array]:
        rows = [documents]
        for _ in range(REACH):
            rows = [self.snapshot.before(rows[0]), *rows, self.snapshot.after(rows[-1])]
        return rows
