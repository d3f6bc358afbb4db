"""What holds whatever is asked: the user's standing wishes on how to be answered, and the rules of the work."""

import numpy as np

from threadkeep._recall.continuity import scheduled_turns
from threadkeep._recall.endings import endings, possible_endings
from threadkeep._recall.index.block import Array
from threadkeep._recall.index.documents import Trait, speaker_id
from threadkeep._recall.index.sentences import LIKELY
from threadkeep._recall.request import Request

_MOST_CONSIDERED, _MOST_RULES, _RULE = 256, 64, 0.4
_REPEATS = 0.9  # The cosine between a wish and a later one.
# A later sentence revokes a wish from this sum: of their cosine, their cosine as an ending, and a rare term in both.
_REVOKES, _SAME_TERM, _MOST_HOLDERS = 1.13, 0.25, 6
# It gains if it is surely labelled as taking a wish back, and again as a change. It loses if it is only another wish.
_SURELY_MARKED, _UNMARKED = 0.14, 0.33
_SURE_UNWISH, _LEAST_UNWISH, _LEAST_CHANGE = 0.25, 0.03, 0.3


def standing_wishes(request: Request) -> Array:
    """The places of the asker's wishes that no later one revokes or repeats, oldest first.

    A sentence that revokes a wish stays among them, since it often says what holds now.
    """
    snapshot, sentences = request.snapshot, request.sentences
    places = sentences.wishes[: sentences.wishes.searchsorted(sentences.size)]
    documents = sentences.document[places]
    in_scope = request.allowed[documents] | np.isin(snapshot["id"][documents], request.options.hidden)
    in_scope &= sentences.is_usable(places)
    if asker := request.options.asker:
        in_scope &= np.isin(snapshot["speaker"][documents], [0, speaker_id(asker)])
    places, documents = places[in_scope][-_MOST_CONSIDERED:], documents[in_scope][-_MOST_CONSIDERED:]
    order = snapshot["at"][documents].argsort(kind="stable")
    places, documents = places[order], documents[order]
    holds = sentences.label("wish", places) + sentences.label("unwish", places) >= LIKELY
    if holds.any() and len(places) > 1:
        holds[holds] = ~_is_superseded(request, places[holds], places, holds)
    if len(set(snapshot["digest"][documents].tolist())) < len(documents) - 2:
        holds &= ~scheduled_turns(snapshot)[documents]
    found: Array = places[holds & request.allowed[documents]]
    return found


def _is_superseded(request: Request, wishes: Array, later: Array, is_wish: Array) -> Array:
    """Whether each wish is repeated or revoked by a sentence among `later`, which revokes at most one."""
    snapshot, sentences = request.snapshot, request.sentences
    was, now = sentences.document[wishes], sentences.document[later]
    is_later = (is_wish.nonzero()[0][:, None] < np.arange(len(later))) & (was[:, None] != now)
    old, new = sentences.vectors(wishes), sentences.vectors(later).T
    cosines = old @ new * is_later
    found: Array = ((cosines >= _REPEATS) & is_wish).any(1)
    sums = cosines + sentences.model.ending_queries(old) @ new * is_later
    unwish = sentences.label("unwish", later)
    is_marked = (unwish >= _LEAST_UNWISH) | (sentences.label("change", later) >= _LEAST_CHANGE)
    sums += np.select([unwish >= _SURE_UNWISH, is_marked, is_wish], [_SURELY_MARKED, 0, -_UNMARKED], -np.inf)
    sums += _SURELY_MARKED * ((unwish >= _SURE_UNWISH) & (sentences.label("change", later) >= 2 * _LEAST_CHANGE))
    bonus = np.where(is_marked, _SAME_TERM, 2 * _SAME_TERM)
    for wish, each in zip(*(sums + bonus >= _REVOKES).nonzero(), strict=True):
        shared = np.intersect1d(snapshot.terms_of(was.item(wish)), snapshot.terms_of(now.item(each)))
        sums[wish, each] += bonus[each] * (len(shared) and snapshot.look_up(shared).frequencies.min() <= _MOST_HOLDERS)
    found[sums.argmax(0)[sums.max(0) >= _REVOKES]] = True
    return found


def standing_rules(request: Request) -> Array:
    """The places of the user's latest rules that nothing has ended, oldest first."""
    sentences = request.sentences
    places = (sentences.label("rule", slice(sentences.size)) >= _RULE).nonzero()[0]
    documents = sentences.document[places]
    is_users = request.snapshot["traits"][documents] & Trait.USER.value > 0
    is_fit = request.allowed[documents] & is_users & sentences.is_usable(places) & (sentences.private[places] < LIKELY)
    places = places[is_fit][-_MOST_RULES:]
    found: Array = places[endings(request, places, possible_endings(request))[1] < LIKELY]
    return found
