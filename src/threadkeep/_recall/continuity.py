"""The end of the last conversation, for a request to go on with it."""

import numpy as np

from threadkeep._recall.index.block import Array
from threadkeep._recall.index.corpus import NOBODY, PAUSE_SECONDS, Snapshot
from threadkeep._recall.index.documents import Trait
from threadkeep._recall.request import Request

_MOST_MESSAGES = 30
_MOST_EPISODES = 3
_ENOUGH_TERMS = 8  # Of the user's. An episode with fewer, such as a greeting, is not what "last time" means.
_FADE = 0.85  # For each message further from the end.
_OPENING = 0.6  # The first message says what the conversation was for.
_ASSISTANT = 0.6
_LEAST_SCHEDULED_TERMS, _LEAST_INTERVAL, _JITTER = (
    3,
    60,
    0.05,
)  # The interval is in seconds, and the jitter a share of it.


def last_conversation(request: Request) -> tuple[Array, Array]:
    """Documents, ascending, and their shares. Messages that the window shows are left out, so there may be none."""
    snapshot, allowed = request.snapshot, request.allowed
    options, at = request.options, snapshot["at"]
    hidden = snapshot.numbers(np.array(options.hidden, np.int64))
    earlier = allowed.copy()
    earlier[hidden] = True
    earlier[NOBODY] = False
    earlier &= at <= options.now.timestamp() + PAUSE_SECONDS
    if options.mid_conversation:
        earlier &= snapshot["episode"] != snapshot["episode"][hidden.max(initial=NOBODY)]

    earlier &= ~scheduled_turns(snapshot)
    shares = np.zeros(snapshot.size + 1)
    terms = 0
    for _ in range(_MOST_EPISODES):
        if terms >= _ENOUGH_TERMS or not earlier.any():
            break
        # By time and not by id, since an import adds old conversations late.
        latest = (earlier & (at == at[earlier].max())).nonzero()[0][-1]
        members = snapshot.members(snapshot["episode"][latest])
        members = members[earlier[members]]
        end = members[-_MOST_MESSAGES:]
        by_user = snapshot["traits"][members] & Trait.USER.value > 0
        shares[end] = _FADE ** np.arange(len(end))[::-1] * np.where(by_user[-_MOST_MESSAGES:], 1, _ASSISTANT)
        shares[members[:1]] = np.maximum(shares[members[:1]], _OPENING)
        terms += int(snapshot["length"][members[by_user]].sum())
        earlier[members] = earlier[latest] = False
    documents = (shares * allowed).nonzero()[0]
    return documents, shares[documents]


def scheduled_turns(snapshot: Snapshot) -> Array:
    """For each document, whether a scheduler sent it or it answers one: the same words, again at even intervals."""
    asked = ((snapshot["traits"] & Trait.USER.value > 0) & (snapshot["length"] >= _LEAST_SCHEDULED_TERMS)).nonzero()[0]
    asked = asked[np.lexsort((snapshot["at"][asked], snapshot["digest"][asked]))]
    digests, gaps = snapshot["digest"][asked], np.diff(snapshot["at"][asked])
    is_even = (digests[2:] == digests[:-2]) & (gaps[1:] >= _LEAST_INTERVAL) & (abs(np.diff(gaps)) <= _JITTER * gaps[1:])
    repeated, times = np.unique(digests[2:][is_even], return_counts=True)
    found = np.zeros(snapshot.size + 1, bool)
    turn = asked[np.isin(digests, repeated[times > 1])]
    while len(turn):
        found[turn] = True
        turn = snapshot.after(turn)
        turn = turn[(turn != NOBODY) & (snapshot["traits"][turn] & Trait.USER.value == 0)]
    return found
