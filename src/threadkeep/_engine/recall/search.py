"""The hits of a search. Unlike recall, it gives whole messages as they were written, and only those that match."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from threadkeep._base.messages import searchable_text
from threadkeep._engine.recall.entries import Entries, to_hit, unranked
from threadkeep._recall.endings import endings, possible_endings
from threadkeep._recall.index.documents import MOST_INDEXED
from threadkeep._recall.index.sentences import LIKELY
from threadkeep._recall.language.terms import RUNS, normal
from threadkeep._recall.rank import Ranking
from threadkeep._recall.request import Request
from threadkeep._records import Hit

_PAGE, _MOST_COMPARED = 64, 50
_ENDS = 0.03  # The chance from which a match is taken to end an equal one. It is low, as both are on the subject.
_AS_FULL = 0.8  # Of the share of the query that the earlier one has.
_RESTATES = 0.75  # The cosine from which a later sentence is taken for a newer version of an earlier one.
_MARGIN = 0.1  # In log-odds, by which a raised hit leads the next.


def hits_of(entries: Entries, ranking: Ranking, related: Sequence[int]) -> list[Hit]:
    """Those that hold the query word for word come first, and a statement's ending comes before it."""
    candidates, request = ranking.candidates, ranking.candidates.request
    is_match = ranking.is_match() | np.isin(candidates.documents, related)
    is_match &= ~candidates.of_sentence(request.sentences.is_withdrawn)
    order = (order := ranking.order())[is_match[order]]
    has_all = order[candidates.covered[order] > 1 - 1e-6][:_MOST_COMPARED]
    places = list(dict.fromkeys([*order[: max(request.options.max_hits, 3)].tolist(), *has_all.tolist()]))
    ids = request.snapshot["id"][candidates.documents[places]].tolist()
    found, phrase = entries.read(ids), " ".join(normal(request.options.text).split())
    odds = {place: (entry, ranking.reasons(place)) for place, entry in zip(places, ids, strict=True) if entry in found}

    def lift(reason: str, raised: list[int], above: list[int]) -> None:
        totals = [[sum(odds[place][1].values()) for place in each] for each in (raised, above)]
        for place in raised if above and (gap := max(totals[1]) - min(totals[0], default=0)) >= 0 else ():
            odds[place][1][reason] = round(gap + _MARGIN, 3)

    def is_exact(place: int) -> bool:
        return phrase in " ".join(normal(searchable_text(found[odds[place][0]][0].message)[:MOST_INDEXED]).split())

    exact = [place for place in has_all.tolist() if place in odds and is_exact(place)]
    lift("exact_match", exact, [place for place in odds if place not in exact])
    for old, new in _ended(ranking, list(odds)):
        lift("ending", [new], [old])
    hits = [
        to_hit(
            *found[entry],
            1 / (1 + float(np.exp(-sum(reasons.values())))),
            dict(sorted(reasons.items(), key=lambda each: -each[1])),
        )
        for entry, reasons in odds.values()
    ]
    return sorted(hits, key=lambda hit: (-hit.score, -hit.id))


def _ended(ranking: Ranking, places: list[int]) -> Iterator[tuple[int, int]]:
    """The places of a statement and of what is likely to have ended it, where both are among `places`."""
    candidates, request = ranking.candidates, ranking.candidates.request
    by_document = {candidates.documents.item(place): place for place in places}
    places = sorted(place for place in places if candidates.sentence[place] >= 0 and not request.periods)
    changes = np.union1d(possible_endings(request), candidates.sentence[places])
    changes = changes[np.isin(request.sentences.document[changes], list(by_document))]
    changes = changes[request.sentences.is_usable(changes)]
    for place, new, chance in zip(places, *endings(request, candidates.sentence[places], changes), strict=True):
        later = by_document[request.sentences.document.item(new)] if chance else place
        was, now = request.sentences.vectors(np.array([candidates.sentence[place], new]))
        is_equal_match = later != place and candidates.covered[later] >= _AS_FULL * candidates.covered[place]
        if chance >= LIKELY / 2 or (is_equal_match and (chance >= _ENDS or was @ now >= _RESTATES)):
            yield place, later


def phrase_hits(entries: Entries, request: Request) -> list[Hit]:
    """The newest messages that hold a query which the word index cannot, such as "to be or not to be"."""
    if not (words := [word for _, word in RUNS.findall(normal(request.options.text))]):
        return []
    phrase = re.compile(r"(?<![a-z0-9])" + r"[\W_]+".join(words) + r"(?![a-z0-9])")
    ids = request.snapshot["id"][request.allowed][::-1].tolist()
    found = (each for first in range(0, len(ids), _PAGE) for each in entries.read(ids[first : first + _PAGE]).values())
    hits = (
        to_hit(row, session, *unranked("exact_match", 0.95))
        for row, session in found
        if phrase.search(normal(searchable_text(row.message)[:MOST_INDEXED]))
    )
    return list(islice(hits, request.options.max_hits))
