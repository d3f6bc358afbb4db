"""Phrases such as "last week", "in May 2023" and "三天前", as ranges of days."""

import re
from collections.abc import Callable
from datetime import date, timedelta
from functools import lru_cache
from typing import NamedTuple


class Period(NamedTuple):
    """Days from `first` up to, and not including, `end`."""

    first: date
    end: date


_Groups = tuple[str, ...]
_Rule = Callable[[_Groups, date], Period]

_MONTHS = "january february march april may june july august september october november december".split()
_WEEKDAYS = "monday tuesday wednesday thursday friday saturday sunday".split()
_NUMBERS = {word: n for n, word in enumerate("zero one two three four five six seven eight nine ten".split())}
_NUMBERS |= {"eleven": 11, "twelve": 12, "a": 1, "an": 1, "a couple of": 2, "a couple": 2}
_NUMBERS |= {"fourteen": 14, "fifteen": 15, "twenty": 20, "thirty": 30}
_VAGUE = ("a few", "few", "several", "几")
_HALVES = {"half a": 1, "半": 1, "一个半": 3, "两个半": 5}
_DIGITS = {char: n for n, char in enumerate("零一二三四五六七八九")} | {"两": 2, "〇": 0}
_UNITS = {"天": "day", "日": "day", "周": "week", "星期": "week", "礼拜": "week", "月": "month", "年": "year"}
_DAYS_IN = {"day": 1, "week": 7, "month": 30, "year": 365}
_STEPS = {"last": -1, "past": -1, "previous": -1, "this": 0, "next": 1, "上上": -2, "上": -1, "这": 0, "本": 0, "下": 1}
_YEARS = {"大前": -3, "前": -2, "去": -1, "今": 0, "明": 1}
_NAMED_DAYS = {"day before yesterday": -2, "yesterday": -1, "last night": -1, "today": 0, "tonight": 0, "tomorrow": 1}
_NAMED_DAYS |= {"this morning": 0, "this afternoon": 0, "this evening": 0, "day after tomorrow": 2}
_CHINESE_DAYS = {"大前天": -3, "前天": -2, "昨天": -1, "昨日": -1, "昨晚": -1, "今天": 0, "今日": 0, "今早": 0}
_CHINESE_DAYS |= {"昨夜": -1, "昨儿": -1, "前晚": -2, "今晚": 0, "明早": 1, "明晚": 1, "明天": 1, "后天": 2}
_SEASONS = {"spring": 3, "summer": 6, "autumn": 9, "fall": 9, "winter": 12, "春": 3, "夏": 6, "秋": 9, "冬": 12}

_MONTH_WORDS = " ".join([*_MONTHS, "jan feb mar apr jun jul aug sept sep oct nov dec"])
_MONTH = rf"({_MONTH_WORDS.replace(' ', '|')})\b\.?"
_YEAR_DAYS, _AHEAD_DAYS = 366, 120
_NAMES_A_YEAR = re.compile(r"\d{4}|last|ago|since|year|[年前]")
_NO_QUANTITY = r"(?! ?(?:words|tokens|characters|lines|rows|steps|miles|km|ms|dollars|people|times)\b)"
_NO_VERB = r"(?!\d+ may (?!(?:and|at|in|to|for|with|when|i|we)\b)[a-z])"  # "Step 2 may fail."
_DAY = r"(\d{1,2})(?:st|nd|rd|th)?\b"
_YEAR = r"((?:19|20)\d\d)"
_AMOUNT_WORDS = [word for word in (*_NUMBERS, *_VAGUE, *_HALVES) if word.isascii()]
_AMOUNTS = "|".join([r"\d{1,3}", *sorted(_AMOUNT_WORDS, key=len, reverse=True)])
_AMOUNT = f"({_AMOUNTS})"
_UNIT = "(day|week|month|year)s?"
_UNIT_WORDS = "day days week weeks month months year years"
_SEASON_WORDS = "spring summer autumn fall winter"
_SEASON_NAMES = _SEASON_WORDS.replace(" ", "|")
_NUMERAL = r"(\d{1,3}|[一两]个半|[一二两三四五六七八九十]{1,3}|几|半)"
_HAN_UNIT = "个?多?(天|日|周|星期|礼拜|月|年)"
_HAN_YEAR = r"((?:19|20)\d\d|[12]\d(?=年\d\d?月)|[一二][〇零一二三四五六七八九]{3}|大前|前|去|今|明) ?年(?![龄轻份])"
_HAN_MONTH = r"(1[0-2]|0?[1-9]|十[一二]?|[一二三四五六七八九]) ?月(?![饼亮球]|薪(?![水资酬])|天(?!气)|[一两三几]次)份?"
_HAN_DAY = r"(?: ?(\d{1,2}|[一二三四五六七八九十]{1,3}) ?[日号])?"
_HAN_WEEK = "(?:周(?![期围年])|星期|礼拜)"
# Chinese has no spaces: in "当前天气" and "日本月饼", what looks like a phrase begins with the end of another word.
_HAN_START = (
    r"(?=[\d一二两三四五六七八九十几半大前后去今明昨上下这本最过近周星礼])"  # Most places fail this cheap test.
    r"(?<!\d)(?!(?<=[之以提目当从眼])前|(?<=[然最之以])后|(?<=[如至])今|(?<=[过失])去|(?<=[证聪表文透])明"
    r"|(?<=[晚早马网加路线以楼])上|(?<=[一以线楼剩])下|(?<=[日成基版根文脚样])本|(?<=[附接将])近)"
)


def _number(text: str) -> int:
    if text.isdecimal():
        return int(text)
    if text in _NUMBERS:
        return _NUMBERS[text]
    tens, ten, ones = text.partition("十")
    if ten:
        return 10 * _DIGITS.get(tens, 1) + _DIGITS.get(ones, 0)
    return int("".join(str(_DIGITS[char]) for char in text))


def _days(first: date, length: int = 1) -> Period:
    return Period(first, first + timedelta(length))


def _months(year: int, month: int, length: int = 1) -> Period:
    first, end = (divmod(12 * year + month - 1 + n, 12) for n in (0, length))
    return Period(date(first[0], first[1] + 1, 1), date(end[0], end[1] + 1, 1))


def _whole(unit: str, step: int, today: date) -> Period:
    """The calendar week, weekend, month or year `step` away from today's. Weeks start on Monday."""
    monday = today + timedelta(7 * step - today.weekday())
    if unit in ("week", "weekend"):
        return _days(monday, 7) if unit == "week" else _days(monday + timedelta(5), 2)
    return _months(today.year, today.month + step) if unit == "month" else _months(today.year + step, 1, 12)


def _year(text: str, today: date) -> int:
    step = _YEARS.get(text, _STEPS.get(text))
    if step is not None:
        return today.year + step
    return _number(text) + (2000 if len(text) == 2 else 0)


def _dated(year: str, month: str, day: str, today: date, length: int = 1) -> Period:
    """Without a year, the latest such date that has begun."""
    number = _SEASONS.get(month) or next((n + 1 for n, name in enumerate(_MONTHS) if name.startswith(month)), 0)
    number = number or _number(month)
    if not 1 <= number <= 12:
        raise ValueError(month)
    begun = (number, _number(day) if day else 1) <= (today.month, today.day)
    latest_year = today.year if begun else today.year - 1
    chosen = _year(year, today) if year else latest_year
    return _days(date(chosen, number, _number(day))) if day else _months(chosen, number, length)


def _last_named(groups: _Groups, today: date) -> Period:
    step, name = _STEPS[groups[0]], groups[1]
    length = 3 if name in _SEASONS else 1
    latest = _dated("", name, "", today, length)
    if step == 0:
        return latest if today < latest.end else _dated("this", name, "", today, length)
    has_ended = today >= latest.end
    shift = 0 if step < 0 and has_ended else step  # In years.
    return _months(latest.first.year + shift, latest.first.month, length)


def _lengths(amount: str, days: int) -> tuple[int, int]:
    """The least and the most days that an amount of a unit means: "三四天" is three or four."""
    if amount in _HALVES:
        return (days * _HALVES[amount] // 2,) * 2
    if len(amount) == 2 and all(char in _DIGITS for char in amount):
        return days * min(map(_number, amount)), days * max(map(_number, amount))
    return (days * _number(amount),) * 2


def _ago(groups: _Groups, today: date) -> Period:
    amount, unit = groups[0], _UNITS.get(groups[1], groups[1])
    days = _DAYS_IN[unit]
    if amount in _VAGUE:
        return Period(today - timedelta(6 * days), today - timedelta(days))
    least, most = _lengths(amount, days)
    slack = days // (4 if amount in _HALVES else 2)  # "Two weeks ago" is not meant to the day.
    return Period(today - timedelta(most + slack), today - timedelta(least - slack - 1))


def _recent(groups: _Groups, today: date) -> Period:
    amount, days = groups[0], _DAYS_IN[_UNITS.get(groups[1], groups[1])]
    back = 5 * days if amount in _VAGUE else _lengths(amount or "1", days)[1]
    return _days(today - timedelta(back), back + 1)


def _weekday(groups: _Groups, today: date) -> Period:
    ahead = _WEEKDAYS.index(groups[1]) - today.weekday()
    if groups[0] == "this":
        return _days(today + timedelta(ahead))
    if groups[0] == "next":
        return _days(today + timedelta(ahead % 7 or 7))
    return _days(today - timedelta(-ahead % 7 or 7))


def _han_week(groups: _Groups, today: date) -> Period:
    step, day = _STEPS.get(groups[0], 0), groups[1]
    if day in ("", "末"):
        period = _whole("weekend" if day else "week", step, today)
    else:
        period = _days(_whole("week", step, today).first + timedelta(6 if day in "日天" else _DIGITS[day] - 1))
    unplaced = not groups[0] and period.first > today
    return Period(period.first - timedelta(7), period.end - timedelta(7)) if unplaced else period


def _han_month(groups: _Groups, today: date) -> Period:
    month = _whole("month", _STEPS[groups[0]], today)
    return _days(month.first.replace(day=_number(groups[1]))) if groups[1] else month


def _han_year(groups: _Groups, today: date) -> Period:
    year, part = _year(groups[0] or "今", today), groups[1]
    if part in ("今天", "今日"):
        return _days(today.replace(year=year))
    return _months(year, *_PARTS_OF_YEAR[part])


_PARTS_OF_YEAR = {"": (1, 12), "上半年": (1, 6), "下半年": (7, 6), "初": (1, 2), "底": (11, 2), "末": (11, 2)}
_CENTURIES = "19 20"
_WEEK_WORDS = "周 星期 礼拜"

# Each rule has keywords, and runs only on a text that has one of them; after a "+", one of those too.
# At one place in the text, the first rule that matches wins.
_ENGLISH: list[tuple[str, str, _Rule]] = [
    (_CENTURIES, rf"{_YEAR}[-/.](\d\d?)[-/.](\d\d?)(?!\d)", lambda g, today: _dated(g[0], g[1], g[2], today)),
    (_CENTURIES, rf"{_YEAR}-(0[1-9]|1[0-2])(?![-\d])", lambda g, today: _dated(g[0], g[1], "", today)),
    (
        _MONTH_WORDS,
        rf"(?:(?<=on )|{_NO_VERB}){_DAY} (?:of )?{_MONTH}(?:,? ?{_YEAR})?",
        lambda g, today: _dated(g[2], g[1], g[0], today),
    ),
    (_MONTH_WORDS, rf"{_MONTH} {_DAY}{_NO_QUANTITY}(?:,? ?{_YEAR})?", lambda g, today: _dated(g[2], g[0], g[1], today)),
    (
        _MONTH_WORDS,
        rf"{_MONTH},? (?:of )?(?:{_YEAR}|(last|this) year)",
        lambda g, today: _dated(g[1] or g[2], g[0], "", today),
    ),
    (
        f"{_SEASON_WORDS} + {_CENTURIES}",
        rf"({_SEASON_NAMES}) (?:of )?{_YEAR}",
        lambda g, today: _dated(g[1], g[0], "", today, 3),
    ),
    (
        _MONTH_WORDS,
        rf"(?:in|during|of|since|early|late|mid)[ -]{_MONTH}(?!\.?,? (?:\d|of \d|last year|this year))",
        lambda g, today: _dated("", g[0], "", today),
    ),
    (
        _CENTURIES,
        rf"(?:in|during|of|since) {_YEAR}(?![-/.]?\d){_NO_QUANTITY}",
        lambda g, today: _months(int(g[0]), 1, 12),
    ),
    (f"ago back + {_UNIT_WORDS}", rf"{_AMOUNT} {_UNIT} (?:ago|back)\b", _ago),
    ("other + day", r"the other day\b", lambda g, today: _ago(("few", "day"), today)),
    (
        "before + last",
        r"(weekend|week|month|year) before last\b(?! \w+(?:day|'s))",
        lambda g, today: _whole(g[0], -2, today),
    ),
    (
        f"last past + {_UNIT_WORDS}",
        rf"(?:the last(?! day\b)|past|last(?= (?:{_AMOUNTS}) )) (?:{_AMOUNT} )?{_UNIT}\b(?! of)",
        _recent,
    ),
    (
        "last previous this next + weekend week month year",
        r"(last|previous|this|next) (weekend|week|month|year)\b(?! of)",
        lambda g, today: _whole(g[1], _STEPS[g[0]], today),
    ),
    (
        f"last this next + {_MONTH_WORDS} {_SEASON_WORDS}",
        rf"(last|this(?! may)|next) ({'|'.join(_MONTHS)}|{_SEASON_NAMES})\b",
        _last_named,
    ),
    (" ".join(_WEEKDAYS), rf"(last|past|this|next|on|since) ({'|'.join(_WEEKDAYS)})\b", _weekday),
    (
        " ".join(phrase.split()[-1] for phrase in _NAMED_DAYS),
        rf"({'|'.join(_NAMED_DAYS)})\b",
        lambda g, today: _days(today + timedelta(_NAMED_DAYS[g[0]])),
    ),
]
_CHINESE: list[tuple[str, str, _Rule]] = [
    ("月", rf"(?:{_HAN_YEAR}的? ?)?{_HAN_MONTH}{_HAN_DAY}", lambda g, today: _dated(g[0], g[1], g[2], today)),
    ("年", rf"{_HAN_YEAR}的?([春夏秋冬])[天季]", lambda g, today: _dated(g[0], g[1], "", today, 3)),
    ("年", rf"(?:{_HAN_YEAR}|(?=[上下]半年))(?:[的年]?(今[天日]|[上下]半年|初(?![中一二三])|底|末))?", _han_year),
    (f"前 + 天 日 月 年 {_WEEK_WORDS}", rf"{_NUMERAL} ?{_HAN_UNIT}[以之]?前(?![往后面台端])", _ago),
    (
        f"近 过去 这 前 + 天 日 月 年 {_WEEK_WORDS}",
        rf"(?:最近|过去的?|近|这|前(?!一[天日])) ?{_NUMERAL} ?{_HAN_UNIT}",
        _recent,
    ),
    (_WEEK_WORDS, rf"(上上|上|这|本|下)(?:(?<=[上下])一)?个?{_HAN_WEEK}([一二三四五六日天末]?)", _han_week),
    (_WEEK_WORDS, rf"(?<![每一两几])(){_HAN_WEEK}([一二三四五六日天])(?!次)", _han_week),
    ("月", rf"(上上|上|这|本|下)(?:一?个)?月(?![饼亮球]){_HAN_DAY}", _han_month),
    ("昨 今 明 前 后", f"({'|'.join(_CHINESE_DAYS)})", lambda g, today: _days(today + timedelta(_CHINESE_DAYS[g[0]]))),
]
_RULES = [
    ([frozenset(words.split()) for words in keywords.split("+")], re.compile(f"{start}(?:{pattern})"), rule)
    for start, rules in (("(?<![a-z0-9])", _ENGLISH), (_HAN_START, _CHINESE))
    for keywords, pattern, rule in rules
]
_KEYWORDS = frozenset(word for needs, _, _ in _RULES for words in needs for word in words)
_ENGLISH_WORDS = re.compile("[a-z]{3,}|19|20")
_HAN_KEYWORDS = re.compile("|".join(sorted(word for word in _KEYWORDS if not word.isascii())))


def periods(text: str, today: date) -> list[tuple[Period, tuple[int, int]]]:
    """Each period that lower-case `text` names, with the span of its phrase, in order."""
    present = _KEYWORDS.intersection(_ENGLISH_WORDS.findall(text))
    if not text.isascii():
        present = present.union(_HAN_KEYWORDS.findall(text))
    if not present:
        return []
    matches = [(found, rule) for pattern, rule in _rules_for(present) for found in pattern.finditer(text)]
    named, end = [], 0
    for found, rule in sorted(matches, key=lambda match: match[0].start()):
        if found.start() >= end:
            end = found.end()
            try:
                period = rule(found.groups(""), today)
            except (ValueError, KeyError, OverflowError):
                continue  # Not a date after all, such as "February 30".
            if _is_open(text, found) and period.first <= today:
                period = Period(period.first, today + timedelta(1))
            named.append((period, found.span()))
    return named


def period_told(text: str, today: date) -> Period | None:
    """The first period that a message names. It often tells of a plan, so "March 27" may be ahead."""
    for period, (start, end) in periods(text, today)[:1]:
        is_year_ago = _YEAR_DAYS - _AHEAD_DAYS <= (today - period.first).days <= _YEAR_DAYS
        if is_year_ago and not _NAMES_A_YEAR.search(text[max(start - 6, 0) : end + 10]):
            month = period.first.replace(day=1)
            year = month.replace(year=month.year + 1) - month
            return Period(period.first + year, period.end + year)
        return period
    return None


@lru_cache(maxsize=1024)
def _rules_for(present: frozenset[str]) -> list[tuple[re.Pattern[str], _Rule]]:
    return [(pattern, rule) for needs, pattern, rule in _RULES if not any(map(present.isdisjoint, needs))]


def _is_open(text: str, found: re.Match[str]) -> bool:
    """Whether the phrase runs on to today, as "since March" and "去年以来" do."""
    first, end = found.span()
    return (
        text.startswith("since", first) or text.endswith("since ", 0, first) or text.startswith(("以来", "至今"), end)
    )
