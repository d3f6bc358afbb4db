"""What a wording claims, and whether it says more than its sources do, or something else."""

import re
from datetime import date, timedelta
from functools import cache
from importlib.resources import files
from typing import NamedTuple

from threadkeep._recall.language.periods import periods
from threadkeep._recall.language.terms import HAN, UNSPACED, normal, stem, terms
from threadkeep._records import Fact

# They frame a fact and claim nothing.
_FRAMING = frozenset(
    [*terms("user name named called year years old"), *"用户我的了是有在个只辆台一对和与也都很名叫为会要"]
)
_BEGINNING = 6  # The letters of a word that are compared. The stemmer leaves "allergy" and "allergic" apart.
_PAIR = re.compile(f"[{UNSPACED}]{{2}}")
_NUMBERS = {
    stem(word): str(number)
    for words in (
        "one two three four five six seven eight nine ten eleven twelve".split(),
        "一二三四五六七八九十",
        "一两",
    )
    for number, word in enumerate(words, 1)
}
_ISO_DATE = re.compile(r"(?<![\d-])20\d\d(?:-\d\d){0,2}(?![\d-]|年\d)")
_YEARS_AWAY = re.compile(r"(\w+?) ?(?:years?|年)")
_NAMES_A_TIME = re.compile(
    r"\b(?:next|last|ago|tomorrow|tmrw?|tonight|just|\w*days?|\w*weeks?|weekend|fortnight|months?|years?"
    r"|\d+(?:st|nd|rd|th)|(?:mon|tue|wed|thu|fri|sat|sun|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
    r"(?:\w*ary|\w*ber|r?s|t|ch|il|e|y|ust)?"
    r"|spring|summer|autumn|fall|winter|christmas|easter|morning|evening|night)\b|[年月日号天周晚节假刚]|星期|礼拜"
)
_NEAR, _A_YEAR, _A_DAY = timedelta(days=400), timedelta(days=366), timedelta(days=1)

# Dropping or adding one of these changes what a sentence claims, though every other word stays.
_QUALIFIERS = {
    "negation": r"\b(?:not?|never|none|nor|neither|cannot|without|nothing|(?:do|ca|wo|is|did|does)nt)\b|n't\b"
    r"|(?<![差对要])不(?![错少]|过(?!敏)|[了得]的)|[没无别戒]|从未",
    "aversion": r"\b(?:afraid|scared|terrified|fear\w*|hates?|dislikes?|avoid\w*|allerg\w+|intoleran\w+|ban\w*)\b"
    r"|[怕忌禁]|讨厌|过敏|避免",
    "ended": r"\b(?:used to|stopped|quit|gave up|former(?:ly)?|previously|ex)\b|以前|曾经?|原来|小时候",
    "doubt": r"\b(?:maybe|might|may|perhaps|probably|could(?! you)|wish|hop(?:e|es|ing)|thinking)\b"
    r"|\bconsider(?:s|ing)?\b|也许|可能|或许|大概|考虑|希望",
    "intent": r"\b(?:wants?|plan(?:s|ning)?|going to|will|would)\b|'ll\b|'d\b|想|打算|计划|准备",
    "another": r"\b(?:he|she|they|wife|husband|partner|\w*friends?|mum|mom|mother|dad|father|parents?|son|daughter"
    r"|kids?|child(?:ren)?|baby|brother|sister|cousin|aunt|uncle|niece|nephew|grand\w+|boss|manager|colleagues?"
    r"|co-?workers?|neighbou?rs?|\w*mates?|clients?|dog|cat)\b"
    r"|(?<!其)[他她]|老[婆公板]|[妻儿孩]子|丈夫|女儿|[爸妈父母哥姐弟妹爷姥叔姨舅侄娃猫狗]|奶奶|外[公婆]|对象|朋友|同[事学]|[室舍]友"
    r"|邻居|领导|客户",
    "condition": r"(?<!\bas )(?<!even )(?<!sorry )\bif\b(?! you| that| it helps)"
    r"|\b(?:unless|suppos(?:e|ing)|imagine|pretend)\b|如果|假如|要是|假设|万一",
}
_PATTERNS = {name: re.compile(pattern) for name, pattern in _QUALIFIERS.items()}
_ANOTHER_AS_SUBJECT = re.compile(rf"\s*(?:(?:my|our) (?:\w+ )?|我们?[的家]?)?(?:{_QUALIFIERS['another']})")
_SUBJECT = re.compile(r"\s*(\w+(?: \w+)?) (?:is|was|has|lives|works|says|thinks)\b|\s*(\w{2,3}?)(?:是|住在|说|觉得)")
_NO_SUBJECT = re.compile(r"(?:(?:the )?user )?(?:is|was|has|lives|works)\b|(?:用户)?(?:是|住在)")
_WRITER = re.compile(r"\b(?:i|we|me|us)\b|我")
_FIRST_PERSON = re.compile(r"\b(?:i|im|ive|we|my|our|mine|like me)\b|(?<![帮给诉教])[我咱俺]")
_PRONOUN = re.compile(r"\b(?:s?he|they|its?|that|this|these|those|them|him|her|his|their|there|ones?)\b|[他她它那这]")
_CLAUSE_END = re.compile(
    r"[,;。!?\n]+|\.\s+|\b(?:but|so|because|while|and(?= (?:i|my)\b))\b|但是?|\b(?=without\b)"
    r"|\b(?:and|that|which|who)(?= (?:\w+ ){0,2}(?:not?|never|\w+n't)\b)"  # A later "not" does not reach back.
    rf"|(?<=[{UNSPACED}]) (?=[{UNSPACED}])"
)
_REQUEST = re.compile(
    r"^(?:please )?(?:wh(?:at|o|en|ere|ich|y)|how|write|explain|translate|give|tell|list|make|convert|summari[sz]e|find"
    r"|suggest|recommend|describe|compare|define|calculate|show|help|create)\b|\?$|^(?:请|帮我|给我|写|翻译|解释|介绍|推荐)|吗$"
)
# "Do I have asthma?" tells nothing, but "Do I need a visa for my trip?" does.
_ASKS_ABOUT_SELF = re.compile(
    r"(?:(?:am|was|do|did|have|could|might) i\b|我(?:是不是|是否|有没有|会不会))(?:(?!\b(?:my|i)\b)[^,我])*"
)
_COMPARES = re.compile(r"\b(?:prefer\w*|than|rather|instead)\b|比|而不是")
_PREFERS = re.compile(r"(\bprefers? (?!to\b)[^,.;]{1,60}?) (?:to|over)\b|\b(?:rather than|instead of)\b")
_LIKES = re.compile(r"\b(?:i|we) (?:\w+ )?(?:like|love|enjoy|adore)\b|喜欢|爱吃|爱喝")
_IS_A = re.compile(r"(?:user )?(?:is|works as) an? (\w+)")
_MEETS_A = r"\b(?:with|for|to|from|by|see|saw|met|asked|need) (?:an?|the|my|our) "
_NAME = re.compile(r"(?<=[\w,] )[A-Z][a-z]+")
_ADDED_ITEM = re.compile(r"(?:\b(?:and|or) |[和、])(\w+(?: \w+)?)(?=[,;.。]|$)")
_ALLERGY = re.compile(r"allerg|anaphyla|co?eliac|过敏", re.IGNORECASE)
_MOST_COMPARED = 4  # Things. The order of more says little.
_AGAINST = frozenset(["negation", "aversion", "ended"])
_UNSETTLED = frozenset(["doubt", "intent", "condition"])


class Gist(NamedTuple):
    """What a text claims: its words, with unspaced text as single characters, and its qualifiers."""

    words: frozenset[str]
    qualifiers: frozenset[str]

    def within(self, other: "Gist") -> bool:
        return bool(self.words) and self.words <= other.words and self.qualifiers == other.qualifiers


def gist(text: str) -> Gist:
    words = frozenset(term for term in terms(text) if term not in _FRAMING and not _PAIR.fullmatch(term))
    return Gist(words, qualifiers(text))


def qualifiers(text: str) -> frozenset[str]:
    plain = _plain(text)
    return frozenset(name for name, pattern in _PATTERNS.items() if pattern.search(plain))


def root(word: str) -> str:
    """What the forms of a word have in common."""
    return _NUMBERS.get(word) or (word[:_BEGINNING] if word.isalpha() else word.lstrip("0"))


def roots(text: str) -> list[str]:
    return [root(term) for term in terms(text) if not _PAIR.fullmatch(term)]


def things(text: str) -> set[str]:
    """The roots of the names, numbers and things in a text: of all but its general words."""
    english, chinese = _general()
    return {
        root(term)
        for term in terms(chinese.sub(" ", normal(text)))
        if term not in english and not _PAIR.fullmatch(term)
    }


def new_things(wording: str, said: str, day: date) -> set[str]:
    """The `things` of a wording that `said` lacks. A date is not among them if it can be worked out from the day."""
    plain, reach = normal(said), _A_DAY
    if _NAMES_A_TIME.search(plain) or periods(plain, day):
        reach = _NEAR
    counts = [word for count in _YEARS_AWAY.findall(plain.replace("前年", "两年")) for word in roots(count)[-1:]]
    years = {str(day.year + sign * int(count)) for count in counts if count.isdecimal() for sign in (-1, 1)}
    return things(_without_dates(wording, day, reach)).difference(roots(said), years)


def states_an_allergy(text: str) -> bool:
    return any(_ALLERGY.search(each) and "negation" not in qualifiers(each) for each in _CLAUSE_END.split(_plain(text)))


def asks_about_self(text: str) -> bool:
    return bool(_ASKS_ABOUT_SELF.fullmatch(_plain(text)))


def only_requests(text: str) -> bool:
    """Whether it has the form of a question or an order, in which the writer tells nothing of themselves."""
    return bool(_REQUEST.search(plain := _plain(text))) and not _FIRST_PERSON.search(plain)


def stands_alone(text: str) -> bool:
    """Whether it tells of its writer, with no word that points to other text."""
    plain = _plain(text)
    return bool(_FIRST_PERSON.search(plain) and things(text)) and not (_PRONOUN.search(plain) or " the " in plain)


def is_about_another(text: str) -> bool:
    """Whether its subject is someone else, as in "My sister moved" but not "My wife and I moved"."""
    plain = _plain(text)
    subject = _ANOTHER_AS_SUBJECT.match(plain)
    return subject is not None and not _WRITER.search(plain, subject.end())


def swaps_a_thing(wording: str, said: str, day: date) -> bool:
    """Whether a wording drops all the things of a quote, or has another name or number in place of one of its own."""
    own, kept = (things(_without_dates(text, day, _NEAR)) for text in (said, wording))
    borrowed, dropped = kept - own, own - kept
    if borrowed and _PRONOUN.search(_plain(said)) and not _ALLERGY.search(wording):
        return False
    if own and own == dropped:
        return True
    names = things(" ".join(_NAME.findall(f"{said}. {wording}")))
    numbers = set(filter(str.isdigit, own | kept))
    return any(borrowed & sort and dropped & sort for sort in (names, numbers))


def adds_an_item(wording: str, said: str, day: date) -> bool:
    """Whether it makes "Has a dog and a parrot" of "I have a dog", even if the parrot is in another message."""
    new = new_things(wording, said, day)
    items = (things(item) for item in _ADDED_ITEM.findall(_plain(wording)))
    return any(item and item <= new for item in items)


def keeps_the_sense(wording: str, said: str, *, names_another: bool) -> bool:
    """Whether a wording keeps the "not", "maybe", subject and order of the clauses that it has its things from."""
    kept, claimed = things(wording), qualifiers(wording)
    clauses = _CLAUSE_END.split(_PREFERS.sub(r"\1, not", _plain(said)))
    used = [clause for clause in clauses if kept.intersection(roots(clause))] or clauses
    found = [qualifiers(clause) for clause in used]
    is_unsettled = "condition" in qualifiers(clauses[0]) or all("doubt" in each for each in found)
    main = max(used, key=lambda clause: len(kept.intersection(roots(clause))))
    is_anothers = is_about_another(main) and "another" not in claimed
    return not (
        _reverses(wording, said, found)
        or (is_unsettled and not claimed & _UNSETTLED)
        or (not names_another and (is_anothers or _loses_its_subject(wording, main)))
        or _reorders(wording, said)
    )


def _reverses(wording: str, said: str, used: list[frozenset[str]]) -> bool:
    """Whether it loses a "not" or a dislike that each of the `used` clauses has, or adds one."""
    if not (against := qualifiers(wording) & _AGAINST):
        return all(each & _AGAINST for each in used)
    if qualifiers(said) & _AGAINST or things(wording) != things(said):
        return False
    return "negation" in against or bool(_LIKES.search(_plain(said)))


def _loses_its_subject(wording: str, clause: str) -> bool:
    """Whether it makes "Is a lawyer" of "Tom is a lawyer" or of "I work with a lawyer"."""
    if (role := _IS_A.match(_plain(wording))) and re.search(_MEETS_A + re.escape(role[1]), clause):
        return True
    subject = (found[1] or found[2]) if (found := _SUBJECT.match(clause)) else ""
    is_lost = things(subject) and things(subject).isdisjoint(things(wording))
    return bool(is_lost and _NO_SUBJECT.match(_plain(wording)) and not _FIRST_PERSON.search(subject))


def _reorders(wording: str, said: str) -> bool:
    """Whether both compare the same things, in different orders."""
    if not (_COMPARES.search(_plain(wording)) and _COMPARES.search(_plain(said))):
        return False
    shared = things(wording) & things(said)
    ours, theirs = (list(dict.fromkeys(word for word in roots(text) if word in shared)) for text in (wording, said))
    return ours != theirs and len(shared) <= _MOST_COMPARED


def bears_out(fact: Fact, quote: str) -> bool:
    """Whether a quote supports a fact's wording by itself."""
    if new_things(fact.text, f"{fact.speaker or ''} {quote}", fact.at.date()):
        return False
    shares_a_word = not set(roots(fact.text)).isdisjoint(roots(quote))
    return shares_a_word and keeps_the_sense(fact.text, quote, names_another=bool(fact.about))


def _without_dates(text: str, day: date, reach: timedelta) -> str:
    """The text without the dates that lie within `reach` of the day."""

    def unless_near(found: re.Match[str]) -> str:
        earliest, latest = ((day + each).isoformat()[: len(found[0])] for each in (-reach, reach))
        return " " if earliest <= found[0] <= latest else found[0]

    plain = _ISO_DATE.sub(unless_near, normal(text))
    for period, (start, end) in periods(plain, day):
        if period.first - reach <= day < min(period.end, period.first + _A_YEAR) + reach:  # "Since 2019" has no end.
            plain = plain[:start] + " " * (end - start) + plain[end:]
    return plain


def _plain(text: str) -> str:
    return normal(text).replace("’", "'")


@cache
def _general() -> tuple[frozenset[str], re.Pattern[str]]:
    """The general words in English, and a pattern for those in Chinese. A long run there is a list of characters."""
    words = files(__package__).joinpath("general.txt").read_text("utf-8").split("\n", 1)[1].split()
    chinese = [word if len(word) <= 2 else f"[{word}]" for word in words if HAN.match(word)]
    return frozenset(terms(" ".join(word for word in words if word.isascii()))), re.compile("|".join(chinese))
