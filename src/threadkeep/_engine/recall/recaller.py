"""Running the stages of a search or a recall in order."""

import logging
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from itertools import zip_longest

import numpy as np

from threadkeep._base.filters import Where
from threadkeep._base.messages import Message, searchable_text
from threadkeep._base.secrets import WITHHELD, asks_for_password
from threadkeep._base.tokens import Count
from threadkeep._base.types import Address, OwnerState, Row
from threadkeep._engine.derived.sentences import SentenceIndex
from threadkeep._engine.derived.vectors.backends import Among
from threadkeep._engine.derived.vectors.search import VectorSearch
from threadkeep._engine.derived.words.index import WordIndex
from threadkeep._engine.facts.indexes import FactIndexes
from threadkeep._engine.recall.entries import Entries
from threadkeep._engine.recall.quoter import Quoter
from threadkeep._engine.recall.scope import Scopes
from threadkeep._engine.recall.search import hits_of, phrase_hits
from threadkeep._engine.recall.steps import recall_for_step
from threadkeep._recall.candidates import Candidates
from threadkeep._recall.choose import LEAST_BESIDE_FACTS, LEAST_CHANCE, LEAST_DEEP_CHANCE, Chooser, Status, status_of
from threadkeep._recall.index.block import Array
from threadkeep._recall.index.corpus import Snapshot
from threadkeep._recall.index.documents import recalled_words, text_digest
from threadkeep._recall.index.sentences import LIKELY
from threadkeep._recall.language.terms import HAN, terms
from threadkeep._recall.quote import NOTHING, Quotation, Quote, frame_tokens, source_label, wish_frame_tokens
from threadkeep._recall.rank import rank
from threadkeep._recall.request import RecallOptions, Request, is_small_talk, understand
from threadkeep._recall.similar import MOST_SIMILAR, Nearness
from threadkeep._recall.spacing import Respellings
from threadkeep._recall.trace import Trace
from threadkeep._recall.wishes import standing_rules, standing_wishes
from threadkeep._records import Hit
from threadkeep._stores.store import Store
from threadkeep.errors import ThreadkeepError

_logger = logging.getLogger("threadkeep")

_SPARES_THE_EMBEDDER = 0.7  # From this probability that a request needs nothing, the embedder is not asked.
_ENOUGH_FACTS = 20  # With a picture this large, a message must be likelier to be worth quoting.


class Recaller:
    """Finds an owner's messages."""

    def __init__(
        self,
        store: Store,
        words: WordIndex,
        sentences: SentenceIndex,
        vectors: VectorSearch | None,
        facts: FactIndexes,
        count: Count,
    ) -> None:
        self._store, self._words, self.sentences, self._vectors = store, words, sentences, vectors
        self._facts, self._count, self.scopes = facts, count, Scopes(store)

    def search(self, state: OwnerState, options: RecallOptions) -> list[Hit]:
        """The best messages that match by themselves; none, if none matches well."""
        hits = self._search(state, options) if state.newest else []
        for other, theirs in self._shared(options):
            hits = sorted([*hits, *self._search(other, theirs)], key=lambda hit: -hit.score)
        return hits[: options.max_hits]

    def recall(
        self,
        state: OwnerState,
        options: RecallOptions,
        repeats: Collection[int],
        degraded: list[str],
        trace: Trace | None = None,
    ) -> Quotation:
        """The messages to quote. `repeats` has the digests of texts that the prompt has already."""
        if not options.max_hits:
            return NOTHING
        assert options.tokens is not None
        own = Quotation(options.now, bool(HAN.search(options.text)))
        if state.newest:
            own = self._recall(state, options, own, repeats, degraded, trace or Trace())
        if not options.shared or options.session_pk is not None:
            return own
        shared = [self._recall_shared(other, theirs, repeats, degraded) for other, theirs in self._shared(options)]
        quotes = [quote for turn in zip_longest(own.quotes, *shared) for quote in turn if quote]
        need = "lookup" if own.need in (None, "nothing") and quotes else own.need or "nothing"
        quotes = quotes[: options.max_hits - len(own.wishes)]
        return replace(own, quotes=quotes, need=need, sharers=options.shared).within(options.tokens)

    def recall_for_step(self, state: OwnerState, step_id: int, step: Sequence[Message], where: Where) -> list[Hit]:
        def passes(snapshot: Snapshot) -> Array:
            return self.scopes.labelled(state, snapshot, where) if where else np.ones(snapshot.size + 1, bool)

        return recall_for_step(Entries(self._store, state, state.space), self._words, step_id, step, passes)

    def texts_for_tools(self, state: OwnerState, rows: Sequence[Row], request: str) -> dict[int, str]:
        """By id, and as long as they are in the log, with a blank for each character that a model may not be given."""
        noted = self._facts.of(state, state.space).noted(())
        asked = self.understand(
            Entries(self._store, state, state.space), RecallOptions(text="", now=datetime.now(UTC), tokens=0), []
        )
        sentences, texts = asked.sentences, {}
        for row in rows:
            text = searchable_text(row.message) if row.message["role"] == "tool" else recalled_words(row).text
            text = self._store.blanked(text, passwords=not asks_for_password(request))
            for place in range(*sentences.entry[: sentences.size].searchsorted([row.id, row.id + 1])):
                if sentences.is_withdrawn[place] or status_of(asked, noted, place) & Status.RETIRED:
                    start, end = sentences.records[["start", "end"]][place].tolist()
                    text = text[:start] + WITHHELD * (end - start) + text[end:]
            texts[row.id] = text
        return texts

    def understand(self, entries: Entries, options: RecallOptions, degraded: list[str]) -> Request:
        state = entries.state
        snapshot = self._words.snapshot(state, options.before, options.question_id, wait=options.tokens is None)
        if snapshot.lacks:
            degraded.append("The word index is being made again, so recall read only the latest messages.")
        request = understand(options, snapshot, self.sentences.of(state, snapshot, degraded))
        self.scopes.narrow(request.allowed, state, snapshot, options)
        return request

    def _search(self, state: OwnerState, options: RecallOptions) -> list[Hit]:
        entries, failures = Entries(self._store, state, options.space), list[str]()
        request = self.understand(entries, options, [])
        if not terms(options.text) and (hits := phrase_hits(entries, request)):
            return hits
        if self._vectors:
            self._vectors.wait_for_model()
        nearness = self.nearness(state, request, failures)
        for note in failures:
            _logger.warning("%s", note)
        return hits_of(entries, rank(self.candidates(entries, request, nearness)), nearness.related)

    def _recall(
        self,
        state: OwnerState,
        options: RecallOptions,
        quotation: Quotation,
        repeats: Collection[int],
        degraded: list[str],
        trace: Trace,
    ) -> Quotation:
        assert options.tokens is not None
        entries = Entries(self._store, state, options.space)
        trace.request = request = self.understand(entries, options, degraded)
        quoter = Quoter(entries, request, self._words, self._count)
        facts, places = self._facts.of(state, options.space), standing_wishes(request)
        noted, trace.repeats = facts.noted(options.facts), repeats
        if options.facts:  # The extractor knows a wish better than the sentence model does.
            places = places[[not facts.passed_over(entry) for entry in request.sentences.entry[places].tolist()]]
        wishes = quoter.standing(places, "standing_wish", noted, options.wish_tokens - wish_frame_tokens(), repeats)
        rules = (
            quoter.standing(standing_rules(request), "standing_rule", noted, options.tokens // 2, repeats)
            if options.wants_rules
            else []
        )
        quotation = replace(quotation, wishes=wishes, quotes=rules, need=request.likeliest_need())
        room = options.tokens - quotation.tokens - frame_tokens(quotation.chinese) * (not rules)
        if room <= 0 or (is_small_talk(options.text) and not request.need("resume")):
            return quotation.within(options.tokens)
        least = LEAST_BESIDE_FACTS if len(options.facts) >= _ENOUGH_FACTS else LEAST_CHANCE
        ranking = rank(self.candidates(entries, request, self.nearness(state, request, degraded)))
        trace.chooser = chooser = Chooser(ranking, noted, LEAST_DEEP_CHANCE if options.is_deep else least)
        if request.need("resume") >= LIKELY:
            quotation = quoter.with_last_summary(quotation, noted, room // 3)
        said = {each.hit.id: each.hit.text for each in (*wishes, *rules)}
        repeats = {*repeats, *map(text_digest, said.values())}
        quotes = quoter.quotes(chooser, room - quotation.summary_tokens, options.max_hits - len(said), repeats)
        quotes = [quote for quote in quotes if quote.hit.text != said.get(quote.hit.id)]
        ranked = {quote.hit.id: quote.hit.text for quote in quotes}
        quotes = [rule for rule in rules if rule.hit.text not in ranked.get(rule.hit.id, "")] + quotes
        return replace(quotation, quotes=quotes, need=request.likeliest_need(found_some=bool(quotes))).within(
            options.tokens
        )

    def _recall_shared(
        self, state: OwnerState, options: RecallOptions, repeats: Collection[int], degraded: list[str]
    ) -> list[Quote]:
        """Only what matches. Another user's profile, wishes and last conversation are not this user's."""
        assert options.tokens is not None
        entries = Entries(self._store, state, None)
        request = self.understand(entries, options, degraded)
        if is_small_talk(options.text) or request.need("profile", "resume") >= LIKELY:
            return []
        ranking = rank(self.candidates(entries, request, nearness := self.nearness(state, request, degraded)))
        ranking.chances[~(ranking.is_match() | np.isin(ranking.candidates.documents, nearness.related))] = 0
        chooser = Chooser(ranking, self._facts.of(state, None).noted(options.facts), LEAST_CHANCE, is_shared=True)
        quoter = Quoter(entries, request, self._words, self._count)
        label = self._count(source_label(state.address.user or ""))
        quotes = quoter.quotes(chooser, options.tokens // len(options.shared), options.max_hits, repeats)
        return [quote._replace(tokens=quote.tokens + label) for quote in quotes]

    def _shared(self, options: RecallOptions) -> Iterator[tuple[OwnerState, RecallOptions]]:
        """Each shared user who has messages, and the same request as it applies to them."""
        for user in options.shared:
            with self._store.reading(Address(user)) as reader:
                state = reader.state
            if state.newest:
                yield state, replace(options, space=None, session_pk=None, hidden=(), question_id=0)

    def candidates(self, entries: Entries, request: Request, nearness: Nearness) -> Candidates:
        respellings = Respellings(request.options.text, request.weights, request.snapshot, request.allowed)
        if more := respellings.terms(entries.texts(respellings.to_read)):
            request.weights, request.content_terms = request.weights | more, request.content_terms.union(more)
        return Candidates(request, nearness.z_scores)

    def nearness(self, state: OwnerState, request: Request, degraded: list[str]) -> Nearness:
        options = request.options
        if not self._vectors or not options.in_context or request.need("nothing") >= _SPARES_THE_EMBEDDER:
            return Nearness()
        # Any number of nearer messages may be out of scope.
        left_out = request.snapshot.size - int(np.count_nonzero(request.allowed))
        among = Among(request.snapshot["id"][request.allowed], left_out) if left_out > len(options.hidden) else None
        text = self._store.masked(options.in_context)
        try:
            return self._vectors.similar(state, text, MOST_SIMILAR + len(options.hidden), among).nearness(request)
        except ThreadkeepError as error:
            degraded.append(f"Recall did without the embedder. {error}")
            return Nearness()
