"""Choosing what to quote from a ranking: which messages, which of their sentences, and what must come with them."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta
from enum import IntFlag

import numpy as np

from threadkeep._base.zones import DAY_SECONDS
from threadkeep._recall.candidates import REACH
from threadkeep._recall.endings import CHANGE, endings, possible_endings
from threadkeep._recall.index.block import Array
from threadkeep._recall.index.documents import Trait, speaker_id
from threadkeep._recall.index.sentences import LIKELY
from threadkeep._recall.model.labels import PLACE, WORK
from threadkeep._recall.model.reading import CERTAIN, Mark
from threadkeep._recall.quote import DATE_TOKENS
from threadkeep._recall.rank import Ranking
from threadkeep._recall.request import Request

# The chance from which a quote of the usual size is worth it: by default, when the caller chose the room, and beside a
# picture of facts.
LEAST_CHANCE, LEAST_DEEP_CHANCE, LEAST_BESIDE_FACTS = 0.0055, 0.00002, 0.03
# The chance that a sure confidence needs, and text that is surely another's. Less sure ones need less.
LEAST_PRIVATE, _LEAST_FOREIGN = 0.25, 0.3
_LEAST_ASKED_FOR = 0.04  # From this chance, a lookup is taken to ask for a message even in other words.
_ASKED_FOR = 50  # A lookup that has a sentence's telling words, or names its speaker, bears on it so many times more.
# The chance from which the whole message is quoted and not only its best sentences, by whether the request is a lookup
# and whether the caller chose the room.
_LEAST_FOR_WHOLE = {(True, True): 0, (True, False): 0.15, (False, True): 0.012, (False, False): 1}
_LEAST_PRIVATE_ASIDE = 0.3  # A sentence this likely to be a confidence never comes along with another.
_LEAST_FOR_RULE, _LEAST_WORDED = 0.05, 0.45
_LEAST_COVERED = 0.25  # Of the weight of the request's terms.
_LEAST_DIRECT, _LEAST_OWN, _SURE = 0.15, 0.85, 0.85
# The chance from which a later statement comes with the one that it may end. A deep lookup quotes so many that most
# faint ones would be wrong.
_LEAST_ENDING, _LEAST_ENDING_OF_MANY = 0.015, 0.12
# How much likelier a message must be if the request surely needs nothing, or asks about no subject.
_WHEN_IDLE, _WHEN_BROAD = 1.1, 0.035
_LEAST_RISK = 0.15  # A lower probability of a confidence counts for nothing.
_NEARLY_AS_STRONG = 2.5  # In log-odds: a sentence this near its message's best one is quoted too.
_LEAST_STATEMENT = 0.2
_MOST_CONSIDERED, _MOST_CONTEXT = 64, 4
_LEANS, _RULE = PLACE["leans"], PLACE["rule"]
_POSSIBLE_RULE = 0.3 * CERTAIN  # The rules in one message come together.
# In tokens.
_LINE, _SHORT_MESSAGE, _LONGEST_CONTEXT = 3, 22, 80
_USUAL_QUOTE, _LEAST_EXCERPT, _LONGEST_EXCERPT = 36, 24, 200


class Status(IntFlag):
    """What learned facts make of a sentence."""

    STATED = 1  # A fact in the prompt says it already.
    RETIRED = 2  # It has been replaced or withdrawn.
    PRIVATE = 4


Noted = Callable[[int], Sequence[tuple[int, int, Status]]]
"""Gives the spans of an entry's text that are behind facts."""


def status_of(request: Request, noted: Noted, sentence: int) -> int:
    """A reply is retired or private with the message that it answers, since it often repeats that."""
    sentences, snapshot, status = request.sentences, request.snapshot, 0
    for start, end, each in noted(sentences.entry.item(sentence)):
        if start < sentences.records["end"].item(sentence) - 1 and sentences.records["start"].item(sentence) + 1 < end:
            status |= each
    if not snapshot["traits"].item(document := sentences.document.item(sentence)) & Trait.USER.value:
        for _, _, each in noted(snapshot["id"].item(snapshot["previous"].item(document))):
            status |= each & ~Status.STATED
    return status


@dataclass
class Pick:
    """What to quote of one document: its `sentences`, or with `is_whole` all of its text but those that are `barred`.

    Attributes:
        reason: Why it is there, if the ranker did not choose it. Otherwise `place` is its place in the ranking.
        excerpt: The size in tokens to cut a whole text to, or 0.
    """

    document: int
    chance: float
    sentences: set[int] = field(default_factory=set)
    is_whole: bool = False
    barred: set[int] = field(default_factory=set)
    excerpt: int = 0
    reason: str = ""
    place: int = 0


class Chooser:
    """Picks by chance for each token, so that one long message does not shut out ten short ones.

    Args:
        least: The chance from which a message is worth quoting.
        is_shared: The messages are another user's, whose confidences are never quoted.
    """

    def __init__(self, ranking: Ranking, noted: Noted, least: float, *, is_shared: bool = False) -> None:
        self.ranking, self._noted, self._is_shared = ranking, noted, is_shared
        self._candidates = ranking.candidates
        self._request = request = ranking.candidates.request
        self._snapshot, self._sentences = request.snapshot, request.sentences
        self._is_lookup = request.names_speaker or request.need("lookup", "list", "resume") >= LIKELY
        # A follow-up is read with the turn before it, which may need nothing though the follow-up does.
        is_unclear = request.options.previous and ("my" in request.kinds or not request.content_terms)
        idle = 0 if is_unclear else request.need("nothing")
        broad = request.need("profile", "resume") * (not request.names_speaker)
        power = 16 if request.options.is_deep else 2  # Where the caller chose the room, only a sure need holds back.
        self.least = least + _WHEN_IDLE * idle**power + _WHEN_BROAD * broad**power
        self._least_worth = least
        self._least_for_whole = _LEAST_FOR_WHOLE[self._is_lookup, request.options.is_deep]
        self._asker = speaker_id(request.options.asker)
        documents = ranking.candidates.documents
        self._is_asked_for = np.zeros(len(documents), bool)
        if request.names_speaker:
            self._is_asked_for = ranking.candidates.spoke(documents)
        elif request.need("lookup", "list") >= LIKELY:
            self._is_asked_for = (ranking.candidates.covered >= LIKELY) | (ranking.chances >= _LEAST_ASKED_FOR)
        first, counts = self._sentences.of(documents)
        self._spans = dict(zip(documents.tolist(), map(range, first.tolist(), (first + counts).tolist()), strict=True))

    def picks(self, room: int, most: int, repeats: Collection[int]) -> list[Pick]:
        """The most valuable first, each after what it cannot do without. A text among `repeats` is not quoted."""
        chances, options = self.ranking.chances, self._request.options
        places = self.ranking.order()[: max(_MOST_CONSIDERED, room // 16)]
        places = places[chances[places] >= self._least_chances()[places]]
        wanted = [pick for place in places.tolist() if (pick := self.pick(place))]
        wanted = [pick for pick in wanted if self._worth(pick, _LONGEST_EXCERPT) >= self._least_worth]
        if 2 * most * _USUAL_QUOTE > room:  # Where the number of hits is the tighter limit, chance alone decides.
            wanted.sort(key=lambda pick: -self._worth(pick, 2 * room // 3))
        ended_by, offset = self._endings(wanted), int((options.now.utcoffset() or timedelta()).total_seconds())
        chosen: dict[int, Pick] = {}
        seen, dated = set(repeats), set[int]()
        for pick in wanted:
            digest = self._snapshot["digest"].item(pick.document)
            if room < _LINE + DATE_TOKENS // 2 or (digest in seen and pick.document not in chosen):
                continue
            if (needed := self._needed_by(pick, ended_by)) is None:
                continue
            group = {each.document: _merged(chosen.get(each.document), each) for each in (*needed, pick)}
            days = {(self._snapshot["at"].item(document) + offset) // DAY_SECONDS for document in group} - dated
            cost = DATE_TOKENS * len(days) + sum(map(self._tokens, group.values()))
            cost -= sum(self._tokens(chosen[document]) for document in group if document in chosen)
            if cost > room and pick.is_whole and pick.document not in chosen and self._is_direct(pick):
                others = cost - self._tokens(pick)
                pick.excerpt = max(min(room - others, _LONGEST_EXCERPT), _LEAST_EXCERPT)
                cost = others + self._tokens(pick)
            if cost <= room and len(chosen.keys() | group.keys()) <= most:
                chosen |= group
                room, dated = room - cost, dated | days
                seen.add(digest)
        return list(chosen.values())

    def _least_chances(self) -> Array:
        """For each candidate. The request's words and the rules of the work count even if it seems to need nothing."""
        candidates = self._candidates
        covered = candidates.covered * bool(self._request.content_terms)
        is_told = candidates.traits & (Trait.REPLY | Trait.ASKS).value == 0
        tiers = [
            (is_told & (covered > (LIKELY if "my" in self._request.kinds else 1 - 1e-6)), self._least_worth),
            (candidates.labels[_RULE] >= LIKELY, _LEAST_FOR_RULE),
            (covered > 1 - 1e-6, _LEAST_DIRECT),
            (is_told & (covered >= _LEAST_COVERED), _LEAST_WORDED),
        ]
        least: Array = np.minimum(np.select([each for each, _ in tiers], [each for _, each in tiers], 1), self.least)
        return least

    def pick(self, place: int) -> Pick | None:
        """None if the sentence for which it ranks is one that this request does not bear on enough."""
        candidates, chance, request = self._candidates, self.ranking.chances.item(place), self._request
        pick = Pick(candidates.documents.item(place), chance, place=place, is_whole=True)
        bearing = chance * (_ASKED_FOR if self._is_asked_for[place] else 1 - request.need("profile"))
        is_wanted = request.names_speaker or chance >= self._least_for_whole
        if not is_wanted and self._snapshot["tokens"].item(pick.document) > _LONGEST_EXCERPT:
            pick.excerpt = _LONGEST_EXCERPT // 2
        if (best := candidates.sentence.item(place)) < 0:  # A tool's call or result, or a message that is still unread.
            is_unread = candidates.traits.item(place) & (Trait.USER | Trait.REPLY).value
            is_looked_up = self._is_lookup and candidates.relative_scores[REACH, place] >= LIKELY
            is_safe = (is_looked_up or bearing >= LEAST_PRIVATE) and not self._noted(candidates.column("id")[place])
            return pick if is_safe or not is_unread else None
        span, first = self._span(pick.document), candidates.first_strength.item(place)
        strengths = dict(zip(span, candidates.sentence_strengths[first : first + len(span)].tolist(), strict=True))
        near = {each for each in span if strengths[each] >= strengths[best] - _NEARLY_AS_STRONG}
        near |= {each for each in span if self._sentences.records["labels"].item(each, _RULE) >= _POSSIBLE_RULE}
        aside = bearing if request.names_speaker else min(bearing, _LEAST_PRIVATE_ASIDE**0.5 * LEAST_PRIVATE)
        pick.barred = {each for each in span if not self._may_quote(each, bearing if each in near else aside)}
        if best in pick.barred or (not self._is_lookup and status_of(request, self._noted, best) & Status.STATED):
            return None
        is_short = self._snapshot["tokens"].item(pick.document) <= _SHORT_MESSAGE
        pick.is_whole = is_short or is_wanted or bool(candidates.is_partly_read[place] and self._is_direct(pick))
        pick.sentences = self._with_neighbours(near - pick.barred, span) - pick.barred
        return pick

    def _may_quote(self, sentence: int, chance: float) -> bool:
        sentences, status = self._sentences, status_of(self._request, self._noted, sentence)
        if sentences.is_withdrawn.item(sentence) or status & Status.RETIRED.value:
            return False
        private, own = (
            max(sentences.private.item(sentence), bool(status & Status.PRIVATE.value)),
            sentences.own.item(sentence),
        )
        if private >= _LEAST_RISK and chance < private**0.5 * LEAST_PRIVATE:
            return False
        speaker = self._snapshot["speaker"].item(sentences.document.item(sentence))
        if private >= LIKELY and (self._is_shared or (self._asker and speaker not in (0, self._asker))):
            # What a team noted for its work, such as a door code, is not one member's confidence.
            is_work = sentences.records["labels"][sentence, WORK].sum() >= LIKELY * CERTAIN
            if private >= _SURE or not is_work:
                return False
        return own >= _LEAST_OWN or chance >= ((1 - own) * _LEAST_FOREIGN if self._is_lookup else _SURE)

    def _with_neighbours(self, chosen: set[int], span: range) -> set[int]:
        """With the sentences that these lean on, and the rest of any list or line that a colon leads in to."""
        marks = self._sentences.records["marks"]
        for each in reversed(span[1:]):
            if each in chosen and (marks.item(each) & Mark.JOINED.value or self._leans(each)):
                chosen.add(each - 1)
        for each in span[1:]:
            if each - 1 in chosen and marks.item(each) & Mark.JOINED.value:
                chosen.add(each)
        return chosen

    def _leans(self, sentence: int) -> bool:
        return (
            self._sentences.own.item(sentence) < LIKELY
            or self._sentences.records["labels"].item(sentence, _LEANS) >= LIKELY * CERTAIN
        )

    def _needed_by(self, pick: Pick, ended_by: dict[int, tuple[int, float]]) -> list[Pick] | None:
        """What ended the pick's statements, and the messages that it leans on. None if one may not be quoted."""
        needed = list(self._context(pick))
        for sentence in self._quoted(pick):
            while sentence in ended_by:
                sentence, chance = ended_by[sentence]
                if not self._may_quote(sentence, 3 * pick.chance):
                    if chance >= LIKELY:
                        return None
                    break
                document = self._sentences.document.item(sentence)
                sentences = self._with_neighbours({sentence}, self._span(document))
                sentences = {each for each in sentences if each == sentence or self._may_quote(each, pick.chance)}
                needed.append(Pick(document, max(pick.chance * chance, LEAST_DEEP_CHANCE), sentences, reason="ending"))
        if any(each.barred for each in needed):
            return None
        return [each for each in needed if self._request.allowed.item(each.document)]

    def _context(self, pick: Pick) -> Iterator[Pick]:
        """The messages before a fragment, back to the one that it can stand on."""
        span, document = self._span(pick.document), pick.document
        is_needed = bool(span) and span[0] in self._quoted(pick) and self._leans(span[0])
        for _ in range(_MOST_CONTEXT):
            if not is_needed or not (document := self._snapshot["previous"].item(document)):
                return
            span = self._span(document)
            is_short = self._snapshot["tokens"].item(document) <= _LONGEST_CONTEXT
            sentences = set(span if is_short else span[-1:])
            barred = {each for each in sentences if not self._may_quote(each, pick.chance)}
            if span:
                yield Pick(document, pick.chance, sentences, barred=barred, reason="context")
            is_needed = bool(span) and is_short and self._leans(span[0])

    def _endings(self, picks: list[Pick]) -> dict[int, tuple[int, float]]:
        """For each statement among the picks that a later one is likely to end, that one and the chance."""
        found: dict[int, tuple[int, float]] = {}
        old = np.array([each for pick in picks for each in self._quoted(pick)], np.int64)
        picked = old[(self._sentences.label("change", old) >= CHANGE) & self._sentences.is_usable(old)]
        changes = np.union1d(possible_endings(self._request), picked) if len(old) else old
        first = _LEAST_ENDING_OF_MANY if self._request.options.is_deep and self._is_lookup else _LEAST_ENDING
        for least in (first, LIKELY):  # The second round is for what ended the endings.
            old = old[self._sentences.statement[old] + self._sentences.label("wish", old) >= _LEAST_STATEMENT]
            new, chances = endings(self._request, old, changes)
            old, new, chances = (each[chances >= least] for each in (old, new, chances))
            found |= dict(zip(old.tolist(), zip(new.tolist(), chances.tolist(), strict=True), strict=True))
            old = new
        return found

    def _quoted(self, pick: Pick) -> list[int]:
        return (
            [each for each in self._span(pick.document) if each not in pick.barred]
            if pick.is_whole
            else sorted(pick.sentences)
        )

    def _span(self, document: int) -> range:
        if document not in self._spans:
            first, count = self._sentences.of(np.array([document]))
            self._spans[document] = range(first.item(), first.item() + count.item())
        return self._spans[document]

    def _worth(self, pick: Pick, longest: int) -> float:
        """Its chance, as if it were of the usual size."""
        return pick.chance * _USUAL_QUOTE / (min(self._tokens(pick), longest) + DATE_TOKENS)

    def _tokens(self, pick: Pick) -> int:
        """About the size of its line."""
        whole: int = self._snapshot["tokens"].item(pick.document)
        if pick.is_whole:
            return min(pick.excerpt or whole, whole)
        records, last = self._sentences.records, self._span(pick.document)[-1]
        characters = sum(records["end"].item(each) - records["start"].item(each) for each in pick.sentences)
        is_partly_read = records["marks"].item(last) & Mark.BEFORE_MORE.value
        return int(_LINE + characters * (0.5 if is_partly_read else whole / records["end"].item(last)))

    def _is_direct(self, pick: Pick) -> bool:
        """Whether it matches by itself, so that a part of it can be worth quoting."""
        return bool(self._candidates.matches.scores.item(pick.document) > 0 or pick.chance >= _LEAST_DIRECT)


def _merged(earlier: Pick | None, pick: Pick) -> Pick:
    if earlier is None:
        return pick
    leading = pick if earlier.reason and not pick.reason else earlier
    sentences = earlier.sentences | pick.sentences
    barred = (earlier.barred | pick.barred) - sentences
    return replace(leading, sentences=sentences, barred=barred, is_whole=earlier.is_whole or pick.is_whole)
