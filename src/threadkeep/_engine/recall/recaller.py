"""Running the stages of a search or a recall in order."""

import logging
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np

from threadkeep._base.filters import Where
from threadkeep._base.messages import Message
from threadkeep._base.tokens import Count, cl100k
from threadkeep._base.types import Address, OwnerState
from threadkeep._engine.derived.vectors.backends import Among
from threadkeep._engine.derived.vectors.search import VectorSearch
from threadkeep._engine.derived.words.index import WordIndex
from threadkeep._engine.recall.entries import Entries, to_hit
from threadkeep._engine.recall.fact_quoter import FactQuoter
from threadkeep._engine.recall.phrases import search_stop_words
from threadkeep._engine.recall.quoter import Quoter
from threadkeep._engine.recall.scope import Scopes
from threadkeep._engine.recall.steps import recall_for_step
from threadkeep._engine.recall.wishes import Wishes
from threadkeep._recall.blend import Blend, wants_matches
from threadkeep._recall.facts import NO_FACTS, FactIndex
from threadkeep._recall.filter import allowed_documents
from threadkeep._recall.gather import Candidates, Request, word_matches
from threadkeep._recall.index.block import Array
from threadkeep._recall.index.corpus import Snapshot
from threadkeep._recall.index.documents import text_digest
from threadkeep._recall.language.terms import HAN
from threadkeep._recall.meaning import MOST_SIMILAR, Similar
from threadkeep._recall.need import Need, judge
from threadkeep._recall.options import RecallOptions
from threadkeep._recall.quote import NOTHING, Quotation, Quote, frame_tokens
from threadkeep._recall.rules import Rules
from threadkeep._recall.score import largest_first, score
from threadkeep._recall.shared import with_shared
from threadkeep._recall.spacing import Respellings
from threadkeep._recall.trace import Trace
from threadkeep._recall.understand import understand
from threadkeep._records import Hit
from threadkeep._stores.store import Store
from threadkeep.errors import ThreadkeepError

_logger = logging.getLogger("threadkeep")

_FOR_UNASKED_FACTS = 300  # In tokens, with the core facts and the standing wishes.
_LEAST_BESIDE_CORE = 180  # In tokens: what recall keeps however many the core facts take.
_PREVIOUS_EMBEDDED = 300  # In characters, of the exchange that a follow-up refers to.


class Recaller:
    """Finds an owner's messages. `count` is None for the tokenizer whose counts the log records."""

    def __init__(self, store: Store, words: WordIndex, vectors: VectorSearch | None, count: Count | None) -> None:
        self._store, self._words, self._vectors, self._count = store, words, vectors, count
        self._wishes, self.scopes = Wishes(store, count or cl100k), Scopes(store)

    def search(self, state: OwnerState, options: RecallOptions) -> list[Hit]:
        """The best messages that match by themselves; none, if none matches well."""
        hits = self._search(state, options) if state.newest else []
        for other, theirs in self._shared(options):
            hits = sorted([*hits, *self._search(other, theirs)], key=lambda hit: -hit.score)
        return hits[: options.max_hits]

    def _search(self, state: OwnerState, options: RecallOptions) -> list[Hit]:
        entries, degraded = Entries(self._store, state, options.space), list[str]()
        request = self._understand(entries, options, options.before)
        if hits := search_stop_words(entries, request):
            return hits
        if self._vectors:
            self._vectors.wait_for_model()
        matched = self._match(entries, request, degraded)
        for note in degraded:
            _logger.warning("%s", note)
        if matched is None:
            return []
        matched.exact_match(options.text, entries.texts(matched.possible_exact_matches()))
        ranking, convincing = matched.ranking, matched.convincing()
        places = [place for place in ranking.by(ranking.probabilities) if convincing[place]][: options.max_hits]
        found = entries.read(ids := ranking.ids[places].tolist())
        return [
            to_hit(*found[entry], float(ranking.probabilities[place]), largest_first(reasons))
            for place, entry, reasons in zip(places, ids, matched.reasons(places), strict=True)
            if entry in found
        ]

    def recall(
        self,
        state: OwnerState,
        options: RecallOptions,
        repeats: Collection[int],
        degraded: list[str],
        facts: FactIndex = NO_FACTS,
        trace: Trace | None = None,
    ) -> Quotation:
        """The messages and learned facts to quote. `repeats` has the digests of texts that the prompt has already."""
        if not options.max_hits:
            return NOTHING
        own = self._recall(state, options, repeats, degraded, facts, trace or Trace()) if state.newest else NOTHING
        if not options.shared or options.session_pk is not None:
            return own
        shared = [self._recall_shared(other, theirs, repeats, degraded) for other, theirs in self._shared(options)]
        return with_shared(own, shared, options)

    def _shared(self, options: RecallOptions) -> Iterator[tuple[OwnerState, RecallOptions]]:
        """Each shared user who has messages, and the same request as it applies to them."""
        for user in options.shared:
            with self._store.reading(Address(user)) as reader:
                state = reader.state
            if state.newest:
                yield state, replace(options, space=None, session_pk=None, hidden=(), question_id=0)

    def _recall_shared(
        self, state: OwnerState, options: RecallOptions, repeats: Collection[int], degraded: list[str]
    ) -> Quotation:
        """Only what matches. Another user's profile, wishes and last conversation are not this user's."""
        assert options.tokens is not None
        entries = Entries(self._store, state, None)
        request = self._understand(entries, options, options.before)
        need = judge(*request)
        is_searched = need.spend and wants_matches(need)
        matched = self._match(entries, request, degraded, need.is_slight) if is_searched else None
        if matched is None or not matched.convincing().any():
            return Quotation(need=need.name)
        blend = Blend(*request, need, matched, matches_only=True)
        room = need.tokens(options.tokens) // len(options.shared)
        quotes = Quoter(entries, self._words, self._count).pack(blend, room, options.max_hits, repeats, options.now)
        return Quotation(quotes=quotes, need=need.name)

    def _recall(
        self,
        state: OwnerState,
        options: RecallOptions,
        repeats: Collection[int],
        degraded: list[str],
        facts: FactIndex,
        trace: Trace,
    ) -> Quotation:
        assert options.tokens is not None
        entries = Entries(self._store, state, options.space)
        quoter = Quoter(entries, self._words, self._count)
        # The newest messages are in the window. They are no evidence, and need no analysis until they leave it.
        request = self._understand(entries, options, entries.start_of_run(options.hidden, options.before))
        if request.snapshot.is_partial:
            degraded.append("The word index is being made again, so recall read only the latest messages.")
        need = judge(*request)
        if need.spend and need.resume:  # The last conversation may end in the window.
            request = self._understand(entries, options, options.before)
        trace.request, trace.repeats = request, repeats
        wishes = self._wishes.quotes(entries, request, repeats)
        quotation = Quotation(options.now, bool(HAN.search(options.text)), wishes, need=need.name)
        fact_quoter = FactQuoter(entries, facts, request, need, self._count or cl100k) if facts.learned else None
        has_facts = fact_quoter is not None and fact_quoter.has_facts
        allowance = _allowance(need, options.tokens, options.core_tokens, has_facts=has_facts)
        room = allowance - quotation.tokens - frame_tokens(quotation.chinese)
        if room <= 0:
            return quotation.within(options.tokens)

        is_searched = need.spend and wants_matches(need)
        matched = self._match(entries, request, degraded, need.is_slight) if is_searched else None
        trace.blend = blend = Blend(*request, need, matched) if need.spend else None
        if need.name == "resume":
            quotation = quoter.with_last_summary(request, quotation, room // 3)

        def pack(room: int, most: int, repeats: Collection[int]) -> list[Quote]:
            return quoter.pack(blend, room, most, repeats, options.now) if blend else []

        repeats = {*repeats, *(text_digest(wish.hit.text) for wish in wishes)}
        room, most = room - quotation.summary_tokens, options.max_hits - len(wishes)
        if fact_quoter is None:
            return replace(quotation, quotes=pack(room, most, repeats)).within(options.tokens)
        return fact_quoter.fill(quotation, room, most, repeats, pack).within(options.tokens)

    def recall_for_step(self, state: OwnerState, step_id: int, step: Sequence[Message], where: Where) -> list[Hit]:
        def passes(snapshot: Snapshot) -> Array:
            return self.scopes.labelled(state, snapshot, where) if where else np.ones(snapshot.size + 1, bool)

        return recall_for_step(Entries(self._store, state, state.space), self._words, step_id, step, passes)

    def _understand(self, entries: Entries, options: RecallOptions, before: int) -> Request:
        snapshot = self._words.snapshot(entries.state, before, options.question_id, wait=options.tokens is None)
        query, allowed = understand(options, snapshot.speakers), allowed_documents(snapshot, options)
        self.scopes.narrow(allowed, entries.state, snapshot, options)
        respellings = Respellings(options.text, query.weights, snapshot, allowed)
        if more := respellings.terms(entries.texts(respellings.to_read)):
            query.weights, query.telling = query.weights | more, query.telling.union(more)
        return Request(snapshot, query, allowed, word_matches(snapshot, query.weights))

    def _match(self, entries: Entries, request: Request, degraded: list[str], brief: bool = False) -> Rules | None:
        """Gather and score the messages that match, and apply the rules. None if there are none."""
        candidates = Candidates(*request, self._similar(entries.state, request, degraded), brief)
        if (ranking := score(candidates)) is None:
            return None
        rules = Rules(ranking, candidates)
        rules.fullest_match()
        rules.nearest_meaning()
        rules.within_period()
        rules.correction(entries.texts(rules.possible_corrections()))
        return rules

    def _similar(self, state: OwnerState, request: Request, degraded: list[str]) -> Similar:
        options = request.query.options
        if not self._vectors or not (text := f"{options.previous[:_PREVIOUS_EMBEDDED]}\n{options.text}".strip()):
            return Similar()
        # Any number of nearer messages may be out of scope.
        left_out = request.snapshot.size - int(np.count_nonzero(request.allowed))
        among = Among(request.snapshot["id"][request.allowed], left_out) if left_out > len(options.hidden) else None
        try:
            return self._vectors.similar(state, text, MOST_SIMILAR + len(options.hidden), among)
        except ThreadkeepError as error:
            degraded.append(f"Recall used words alone. {error}")
            return Similar()


def _allowance(need: Need, tokens: int, core_tokens: int, *, has_facts: bool) -> int:
    """What to spend of `tokens`. The less sure the need, the more the core facts count against it."""
    if not need.spend:
        return min(tokens, _FOR_UNASKED_FACTS - core_tokens) if has_facts else 0
    wanted = need.tokens(tokens)
    return max(wanted - round(core_tokens * (1 - need.spend)), min(wanted, _LEAST_BESIDE_CORE))
