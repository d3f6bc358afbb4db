"""What one search or recall is asked to do, and the request as its terms, speakers, times and meaning."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from datetime import datetime, time

import numpy as np

from threadkeep._base.filters import TimeFilter, Where
from threadkeep._base.lazy import cached_property
from threadkeep._base.types import END
from threadkeep._recall.index.block import Array
from threadkeep._recall.index.corpus import NOBODY, Snapshot
from threadkeep._recall.index.documents import speaker_id
from threadkeep._recall.index.sentences import Sentences
from threadkeep._recall.language.periods import Period, periods
from threadkeep._recall.language.terms import RUNS, normal, term_id, terms
from threadkeep._recall.model.labels import NEEDS
from threadkeep._recall.model.model import Meaning, SentenceModel

# In characters.
_MOST_READ = 2000
_LONGEST_SMALL_TALK = 79

_NOTHING, _LOOKUP, _RESUME = (np.eye(len(NEEDS))[NEEDS.index(name)] for name in ("nothing", "lookup", "resume"))
_MOST_PERIODS = 4
# The weights of terms. One in the request's own question has 1.
_PREAMBLE = 0.6  # In the request, but not in its question.
_WEAKER = 0.4  # It only frames the request, names a time, or is in the previous turn.
_FAINT = 0.15  # In the previous turn, if the request may be about something new.
_SHORT_FOLLOW_UP = 3  # In words.

_SMALL_TALK = re.compile(
    r"\b(?:ok+(?:ay)?|k+|yes|yeah|yep|no|nope|sure|fine|good|great|cool|nice|perfect|awesome|right|alright|all|wow|lol"
    r"|(?:ha)+|hm+|oh|thanks?|thx|you|so|very|much|a lot|got it|i see|sounds|that|s|hi|hello|hey|there|bye|goodbye"
    r"|morning|night|please|continue|go on|cheers|np|ty|understood|noted|will do|makes sense|no problem|6{3,}"
    r"|keep going|carry on|for (?:your|the) help)\b"
    r"|非常|十分|谢谢|多谢|感谢|辛苦|没问题|没事|明白|知道|收到|了解|可以|不错|太棒|再见|拜拜|晚安|早上好|早安|是的|帮[助忙]"
    r"|(?:继续|接着)[说讲写]?|[好的了啦吧啊呀哦噢嗯哈呵你您我对行谢太嗨嘞滴哒呢嘿]"
)
_GO_ON = re.compile(r"continue|go on|keep going|carry on|继续|接着")
# These are common in questions and rare in answers, so their rarity would make them look important.
_ASKING = re.compile(
    r"什么时候|为什么|什么样|怎么样|是不是|有没有|还记得|告诉我|提到过?|[说讲][过了]|聊[到过了]?|之前|以前|曾经|来着|请问|什么|怎么|啥|怎样|如何"
    r"|为何|何时|哪里|哪儿|哪些|哪个|哪种|哪位|多少|多久|是否|我们|他们|她们|[哪谁吗呢吧啊的了是我你您他她它]"
    r"|\b(?:remember|remind|recall|mention(?:ed)?"
    r"|(?:talk(?:ed)?|chat(?:ted)?) about|discuss(?:ed)?"
    r"|did (?:i|we|you) say|what happened|tell me|told you|many|much|kinds? of|types? of|please)\b"
)
# These frame a request without saying what it is about. An answer may still hold them, so they count for a little.
_FRAMING = re.compile(
    r"\b(?:advice|tips?|suggest\w*|recommend\w*|ideas?|help\w*|need(?:s|ed)?|want(?:s|ed)?|try(?:ing)?|tried|think\w*"
    r"|thought|kn[oe]w|feel\w*|felt|like[sd]?|likely|g[eo]t|good|new|(?:some|any)?things?|one|times?|total|number"
    r"|current(?:ly)?|recent(?:ly)?|lately|usually|really|ever)\b"
    r"|建议|推荐|需要|觉得|知道|可以|可能|东西|事情|一[个些下共]|总共|目前|现在|最近"
)
_CALENDAR = re.compile(r"\d{4}|[\d一二三四五六七八九十] ?月|\b(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)")
_QUESTIONS = re.compile(r"(?:^|(?<=[。!?:\n])|(?<=\. ))(?:[^。!?:\n.]|\.(?! ))*\?")
_POINTS_BACK = re.compile(r"\b(?:it|its|that|this|those|they|them|there|he|she|him|his|her|one)\b|[它他她那这]|[吗呢]")
_FIRST_PERSON = re.compile(r"\b(?:i|my|me|we|our)\b|我")
_KINDS = {
    "when": re.compile(
        r"\b(?:when|how long|what (?:date|day|month|year)|which (?:day|month|year))\b|时候|何时|多久|哪[天年一]"
    ),
    "my": re.compile(r"\bmy\b|我[的家]"),
    "amount": re.compile(r"\bhow (?:many|much|old|often)\b|多少|几[个次岁点号]|多大"),
    "your words": re.compile(
        r"\byou (?:\w+ed|said|told|gave|wrote|made)\b|\b(?:did|had) you\b|\bour (?:previous|last|earlier)\b"
        r"|你[^，。？]{0,6}(?:说|推荐|建议|提到|给|写|列)"
    ),
}


@dataclass(frozen=True, kw_only=True)
class RecallOptions:
    """The request, and the limits on what may be found for it.

    Attributes:
        previous: The previous turn, if the request is too short to say what it is about.
        previous_question: The user's part of `previous`.
        asker: The request's speaker, in a group.
        mid_conversation: The window has a message from shortly before the request.
        now: What "yesterday" is relative to, and in which time zone.
        session_pk: Only this session's messages may be found.
        space: Messages in this space may be found, beside those in none.
        where: What their metadata must have.
        period: When they must have been said.
        shared: Other users, whose messages in no space may be found too.
        hidden: Ids of entries that may not be found, because the prompt has them already.
        question_id: The request's own entry, if it is stored. It is not its own evidence.
        before: Entries from this id on are ignored, so that a tool loop does not change the result.
        tokens: The room for quotations; None in a search.
        wish_tokens: The part of it that standing wishes may take. It is the same for every request.
        is_deep: The caller chose the room, so less likely messages may fill it.
        wants_rules: The rules of the work are quoted too, whatever the request.
        facts: The ids of the learned facts that the prompt has.
    """

    text: str
    now: datetime
    previous: str = ""
    previous_question: str = ""
    asker: str = ""
    mid_conversation: bool = False
    session_pk: int | None = None
    space: str | None = None
    where: Where = ()
    period: TimeFilter | None = None
    shared: Sequence[str] = ()
    hidden: Sequence[int] = ()
    question_id: int = 0
    before: int = END
    max_hits: int = END
    tokens: int | None = None
    wish_tokens: int = 0
    is_deep: bool = False
    wants_rules: bool = False
    facts: Collection[int] = ()
    _meanings: dict[str, Meaning] = field(default_factory=dict)

    @property
    def in_context(self) -> str:
        """What a model reads: a follow-up together with the question before it, unless it names a subject itself."""
        if not self.previous or (
            terms(_FRAMING.sub(" ", _ASKING.sub(" ", text := normal(self.text)))) and not _POINTS_BACK.search(text)
        ):
            return self.text
        return f"{(self.previous_question or self.previous)[-200:]} {self.text}".strip()

    def meaning(self, model: SentenceModel) -> Meaning:
        """Each model reads the request once. A search always looks something up."""
        if self.tokens is not None and is_small_talk(self.text):
            resumes = not self.mid_conversation and _GO_ON.search(normal(self.text))
            return Meaning(_RESUME if resumes else _NOTHING, np.zeros(model.size, np.float32))
        if model.id not in self._meanings:
            text = self.in_context
            if self.tokens is None and (times := _relative_times(plain := normal(_ends(text)), self.now)):
                text = re.sub("|".join(map(re.escape, times)), " ", plain)
            read = model.read_request(text)
            self._meanings[model.id] = read._replace(needs=_LOOKUP) if self.tokens is None else read
        return self._meanings[model.id]


@dataclass
class Request:
    """A request as it was understood, and the documents of one corpus that it may find.

    Attributes:
        allowed: For each document, whether it may be found.
        needs: The probabilities of `NEEDS`.
        weights: Its terms.
        content_terms: Its own terms, without request words such as "recommend".
        names_only_time: It has a period, and no other content.
        speakers: The ids of those whom it names, or of its asker if it says "I".
    """

    options: RecallOptions
    snapshot: Snapshot
    sentences: Sentences
    allowed: Array
    needs: Array
    query: Array
    weights: dict[str, float] = field(default_factory=dict)
    content_terms: frozenset[str] = frozenset()
    speakers: list[int] = field(default_factory=list)
    names_speaker: bool = False
    periods: list[Period] = field(default_factory=list)
    names_only_time: bool = False
    kinds: frozenset[str] = frozenset()

    def need(self, *names: str) -> float:
        return sum(self.needs.item(NEEDS.index(name)) for name in names)

    def likeliest_need(self, *, found_some: bool = False) -> str:
        """As `Context.need` names it."""
        chances = {name: self.need(name) for name in NEEDS} | {"lookup": self.need("lookup", "list"), "list": 0}
        return max(chances, key=lambda name: -1 if found_some and name == "nothing" else chances[name])

    @cached_property
    def seconds(self) -> list[tuple[float, float]]:
        """The request's periods in its own time zone."""
        zone = self.options.now.tzinfo
        bounds = ([datetime.combine(day, time(), zone).timestamp() for day in each] for each in self.periods)
        return [(first, end) for first, end in bounds]


def is_small_talk(question: str) -> bool:
    """Whether a message only greets, thanks or agrees, so that nothing need be recalled for it."""
    rest = _SMALL_TALK.sub(" ", normal(question)) if len(question) <= _LONGEST_SMALL_TALK else question
    return not RUNS.search(rest)


def is_follow_up(question: str) -> bool:
    """Whether a question is too short to say what it is about."""
    text = normal(question[:_MOST_READ])
    words = sum(0.5 * len(run) if run else bool(terms(word)) for run, word in RUNS.findall(_ASKING.sub(" ", text)))
    points_back = bool(_POINTS_BACK.search(text))
    if _FIRST_PERSON.search(text):
        return words <= (1 if points_back else 0)
    return words <= (_SHORT_FOLLOW_UP if points_back else 1)


def understand(options: RecallOptions, snapshot: Snapshot, sentences: Sentences) -> Request:
    allowed = np.ones(snapshot.size + 1, bool)
    if options.session_pk is not None:
        allowed &= snapshot["session"] == options.session_pk
    allowed[snapshot.numbers(np.array(options.hidden, np.int64))] = allowed[NOBODY] = False
    request = Request(options, snapshot, sentences, allowed, *options.meaning(sentences.model))
    text = normal(_ends(options.text))
    request.kinds = frozenset(kind for kind, pattern in _KINDS.items() if pattern.search(text))
    named = periods(text, options.now.date())
    request.periods = [period for period, _ in named[:_MOST_PERIODS]]
    topic = _without_speakers(text, snapshot.speakers, request.speakers) if snapshot.speakers else text
    request.names_speaker = bool(request.speakers)
    if request.names_speaker and options.tokens is not None:  # To the model, it may have looked like a stranger's name.
        request.needs = request.needs * (1 - _NOTHING) + request.need("nothing") * _LOOKUP
    if request.periods:  # "What did we talk about last week?" is about that time, and not about the last conversation.
        request.needs = request.needs * (1 - _RESUME) + request.need("resume") * _LOOKUP
    if options.asker and not request.speakers:
        request.speakers = [speaker_id(options.asker)]
    relative = _relative_times(text, options.now) if named else []
    for phrase in relative:
        topic = topic.replace(phrase, " ")
    _weigh_terms(request, text, topic, " ".join(relative))
    dates = [term for _, (first, end) in named for term in terms(text[max(first - 1, 0) : end + 1])]
    request.names_only_time = bool(named) and request.content_terms.issubset(dates)
    return request


def _relative_times(text: str, now: datetime) -> list[str]:
    """Phrases such as "last week". A message seldom calls its own day that, though it may well say "March 5"."""
    phrases = (text[first:end] for _, (first, end) in periods(text, now.date()))
    return [phrase for phrase in phrases if not _CALENDAR.search(phrase)]


def _weigh_terms(request: Request, text: str, topic: str, times: str) -> None:
    """`topic` is the text without its speakers and its relative `times`. The previous turn's terms count for less."""
    own = terms(stated := _ASKING.sub(" ", topic))
    borrowed = terms(_ASKING.sub(" ", normal(_ends(request.options.previous)))) if own or not request.periods else []
    if not (own or borrowed) and (request.options.tokens is None or not request.periods):
        own = terms(stated := text)
    questions = _QUESTIONS.findall(topic) if "?" in topic else []
    asked = set(terms(" ".join(questions))).intersection(own) or set(own)
    # "Who is Priya?" is short, and may yet be a new subject. Then the previous turn must not drown it.
    may_be_new = bool(own) and not _POINTS_BACK.search(text)
    content = request.content_terms = frozenset(terms(_FRAMING.sub(" ", stated)))
    request.weights = dict.fromkeys(borrowed, _FAINT if may_be_new else _WEAKER)
    request.weights |= dict.fromkeys(terms(times) if own else [], _WEAKER)
    request.weights |= {term: (1 if term in asked else _PREAMBLE) * (1 if term in content else _WEAKER) for term in own}


def _ends(text: str) -> str:
    """A long paste has its question at the start or at the end."""
    return text if len(text) <= _MOST_READ else f"{text[: _MOST_READ // 2]} {text[-_MOST_READ // 2 :]}"


def _without_speakers(text: str, known: Collection[int], named: list[int]) -> str:
    """`text` without the names of `known` speakers, whose ids are added to `named`.

    A speaker's own messages seldom hold their name, so it is no search term.
    """

    def blank(found: re.Match[str]) -> str:
        run = found.group()
        spans = ((n, n + length) for length in range(6, 1, -1) for n in range(len(run) - length + 1))
        for name in [run[first:end] for first, end in spans] if found.group(1) else [run]:
            if name in run and term_id(name) in known:
                named.append(term_id(name))
                run = run.replace(name, " ")
        return run

    return RUNS.sub(blank, text)
