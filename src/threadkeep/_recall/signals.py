"""The signals of a score. Each takes the candidates, `c`, and gives one number for each, mostly 0 to 1."""

from collections.abc import Callable

import numpy as np

from threadkeep._base.zones import DAY_SECONDS
from threadkeep._recall.candidates import REACH, Candidates
from threadkeep._recall.index.block import Array
from threadkeep._recall.index.documents import Trait
from threadkeep._recall.matching import spread, weighted
from threadkeep._recall.model.labels import PLACE, WORK_KINDS

Signal = Callable[[Candidates], Array | float]

_LEAST_STRENGTH, _LEADERS = -12, 5
_HALVED_AT_DAYS = 3  # A message this far outside a period counts half.
_INSIDE = 0.6  # And one inside it counts so much more.
_LONG_TOKENS = 400  # A longer message counts as no longer.
_MONTH_DAYS = 32  # A phrase names a period only if it spans no more than a month, or than that period.


def _relative(values: Array) -> Array:
    scaled: Array = values / values.max(initial=1e-9)
    return scaled


def _has(traits: Array, trait: Trait) -> Array:
    found: Array = traits & trait.value > 0
    return found


def words(c: Candidates) -> Array:
    """Its BM25 score, in units of one term that no other message has."""
    found: Array = np.log1p(c.matches.scores[c.documents] / np.log(c.snapshot.size + 1))
    return found


def rare_word(c: Candidates) -> Array:
    """The rarest of the question's terms that it has."""
    found: Array = (c.has_term * _relative(c.matches.weights)[:, None]).max(0, initial=0)
    return found


def first_mention(c: Candidates) -> Array:
    """It has terms of the question that the two messages before it lack: it brought the subject up."""
    return _relative(weighted(c.has_term & ~c.frequencies[:, :REACH].any(1), c.matches.weights))


def passage(c: Candidates) -> Array | float:
    """BM25 of the five messages around it, trusted as far as any one message covers the question."""
    if not c.is_thorough:
        return 0.0
    weights = c.matches.weights
    found: Array = c.passage_scores * weighted(c.has_term, weights).max() / max(weights.sum(), 1e-9)
    return found


def answer(c: Candidates) -> Array:
    """It follows a question that matches: an answer often repeats none of the words."""
    found: Array = c.relative_scores[REACH - 1] * _has(c.snapshot["traits"][c.around[REACH - 1]], Trait.ASKS)
    return found


def sequel(c: Candidates) -> Array:
    """The message two before it, usually by the same speaker, matches."""
    found: Array = c.relative_scores[REACH - 2]
    return found


def episode(c: Candidates) -> Array | float:
    """BM25 of its whole episode."""
    return _relative(c.episode_scores[c.column("episode")]) if c.is_thorough else 0.0


def second_hop(c: Candidates) -> Array | float:
    """A rare term leads to it from one of the best matches, while it matches little itself."""
    if not len(c.links.documents):
        return 0.0
    found: Array = np.sqrt(spread(c.links.documents, c.links.chance, c.documents)) * (1 - c.relative_scores[REACH])
    return found


def same_subject(c: Candidates) -> Array | float:
    """It shares rare terms with one of the best matches, from another episode."""
    if not len(c.links.documents):
        return 0.0
    found: Array = np.log1p(spread(c.links.documents, c.links.distant, c.documents))
    return found


def speaker(c: Candidates) -> Array | float:
    """The question names its speaker."""
    return c.spoke(c.documents) if c.request.speakers else 0.0


def role(c: Candidates) -> Array | float:
    """It is the user's, or is not when the question asks what "you" said. Named speakers are equals."""
    from_user = _has(c.traits, Trait.USER)
    found: Array = (c.column("speaker") == 0) * (0.3 * ~from_user if "your words" in c.request.kinds else from_user)
    return found


def period(c: Candidates) -> Array | float:
    """It was written in or near a period that the question names."""
    if not c.request.periods:
        return 0.0
    at, nearest = c.column("at"), np.zeros(len(c.documents))
    for first, end in c.request.seconds:
        days_off = np.maximum(first - at, at - end).clip(min=0) / DAY_SECONDS
        nearest = np.maximum(nearest, 1 / (1 + days_off / _HALVED_AT_DAYS) + _INSIDE * (days_off == 0))
    return nearest


def only_period(c: Candidates) -> Array | float:
    """It is from or about a period that the question names, and the question names nothing else."""
    return np.maximum(period(c) > 1, names_period(c)) if c.request.names_only_time else 0.0


def names_period(c: Candidates) -> Array | float:
    """Its own "yesterday" or "三月", read against its date, falls in a period that the question names."""
    if not c.request.periods:
        return 0.0
    first, end, inside = c.column("names_first"), c.column("names_end"), np.zeros(len(c.documents), bool)
    for asked in c.request.periods:
        overlaps = (first < asked.end.toordinal()) & (end > asked.first.toordinal())
        inside |= overlaps & (end - first <= max(_MONTH_DAYS, (asked.end - asked.first).days))
    return inside


def other_time(c: Candidates) -> Array | float:
    """It speaks of another time than the one that the question names, as an old "tomorrow" does."""
    if not c.request.periods:
        return 0.0
    found: Array = (c.column("names_end") > 0) & np.less(np.maximum(period(c), names_period(c)), 0.5)
    return found


def gives_time(c: Candidates) -> Array | float:
    """The question asks when, and it names a time."""
    return c.column("names_end") > 0 if "when" in c.request.kinds else 0.0


def gives_number(c: Candidates) -> Array | float:
    """The question asks how many, and it has a number."""
    return _has(c.traits, Trait.NUMBER) if "amount" in c.request.kinds else 0.0


def coverage(c: Candidates) -> Array:
    """The share of the question's terms that it has, by weight."""
    return c.covered


def all_words(c: Candidates) -> Array:
    """It has the whole of the question, which few others have."""
    has_all: Array = c.covered**4
    found: Array = has_all / np.sqrt(max(has_all.sum(), 1))
    return found


def unread_words(c: Candidates) -> Array:
    """It has the question's terms, perhaps in a part that no model has read and so no vector stands for."""
    found: Array = c.covered**2 * c.is_partly_read
    return found


def best_words(c: Candidates) -> Array:
    """Its BM25 score, as a share of the best."""
    found: Array = c.relative_scores[REACH]
    return found


def opens_episode(c: Candidates) -> Array:
    found: Array = c.column("place") == 0
    return found


def new_words(c: Candidates) -> Array:
    """It has terms that no earlier message has."""
    found: Array = np.log1p(c.column("new_terms")) / 3
    return found


def length(c: Candidates) -> Array:
    found: Array = np.log1p(np.minimum(c.column("tokens"), _LONG_TOKENS) / 40)
    return found


def recency(c: Candidates) -> Array:
    found: Array = c.documents / max(c.snapshot.size, 1)
    return found


def meaning(c: Candidates) -> Array:
    """The cosine of its best sentence with the request."""
    return 3 * c.cosine


def nearest(c: Candidates) -> Array:
    """That sentence's log-probability among all the user's sentences, from a floor."""
    found: Array = np.maximum(1 - c.strength / _LEAST_STRENGTH, 0)
    return found


def meaning_rank(c: Candidates) -> Array:
    """It is among the very nearest."""
    found: Array = 1 / np.sqrt(1 + (-c.strength).argsort(kind="stable").argsort(kind="stable"))
    return found * (c.sentence >= 0)


def meaning_around(c: Candidates) -> Array:
    """The message before it or after it is near in meaning."""
    near = spread(c.documents, nearest(c), c.around[[REACH - 1, REACH + 1]].ravel())
    found: Array = near.reshape(2, -1).max(0)
    return found


def like_nearest(c: Candidates) -> Array | float:
    """It is near in meaning to one of the few that are nearest to the request, as the items of a list are."""
    if (c.sentence >= 0).sum() <= _LEADERS:
        return 0.0
    vectors, leaders = c.request.sentences.vectors(c.sentence), c.strength.argsort(kind="stable")[-_LEADERS:]
    cosines = vectors @ vectors[leaders].T
    cosines[leaders, range(_LEADERS)] = cosines[leaders].mean()
    found: Array = 3 * cosines.mean(1) * (c.sentence >= 0)
    return found


def stated_words(c: Candidates) -> Array:
    """It has the request's words, and is a statement and not a question about them."""
    found: Array = c.covered * about_user(c)
    return found


def embedder(c: Candidates) -> Array | float:
    """How many standard deviations nearer than the median it is, by the caller's embedder."""
    return np.array([c.embedded.get(each, 0) for each in c.documents.tolist()]) / 3 if c.embedded else 0.0


def about_user(c: Candidates) -> Array:
    """Its best sentence is a lasting statement of its speaker's own."""
    return c.of_sentence(c.request.sentences.statement)


def no_statement(c: Candidates) -> Array:
    """How sure it is that its best sentence tells nothing that lasts."""
    found: Array = (c.sentence >= 0) / (1 + 30 * about_user(c))
    return found


def not_own(c: Candidates) -> Array:
    """Its best sentence is pasted, played or supposed."""
    found: Array = (1 - c.of_sentence(c.request.sentences.own)) * (c.sentence >= 0)
    return found


def tool(c: Candidates) -> Array:
    """It is a tool's call or result."""
    return ~_has(c.traits, Trait.USER | Trait.REPLY)


def last_conversation(c: Candidates) -> Array | float:
    """It opens the last conversation, or is near its end."""
    return spread(*c.last_conversation, c.documents) if len(c.last_conversation[0]) else 0.0


def short_history(c: Candidates) -> float:
    """There are few messages to choose from, so being the best of them says less."""
    return 1 / float(np.sqrt(1 + np.count_nonzero(c.request.allowed) / 10))


def base(c: Candidates) -> float:
    return 1.0


def _labelled(*labels: str) -> Signal:
    """The signal that its best sentence has one of these labels."""
    places = [PLACE[label] for label in labels]
    return lambda c: c.labels[places].sum(0)


_BY_WORDS = (words, best_words, coverage, all_words, unread_words, stated_words, rare_word, first_mention)
_BY_NEIGHBOURS = (passage, answer, sequel, episode, second_hop, same_subject)
_BY_MESSAGE = (speaker, role, tool, opens_episode, new_words, length, about_user, no_statement, not_own)
_BY_TIME = (period, only_period, names_period, other_time, gives_time, gives_number, recency, last_conversation)
_BY_MEANING = (meaning, nearest, meaning_rank, meaning_around, like_nearest, embedder)
SIGNALS: dict[str, Signal] = {
    each.__name__: each
    for each in (*_BY_WORDS, *_BY_NEIGHBOURS, *_BY_MESSAGE, *_BY_TIME, *_BY_MEANING, short_history, base)
}
SIGNALS |= {label: _labelled(label) for label in ("identity", "people", "limit", "taste", "task", "change", "private")}
SIGNALS["work"] = _labelled(*WORK_KINDS)
