"""Phrases such as "last week", "in May 2023" and "三天前", as ranges of days."""

import re
from collections.abc import Callable
from datetime import date, timedelta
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
_VAGUE = ("a few", "few", "several", "几")
_DIGITS = {char: n for n, char in enumerate("零一二三四五六七八九")} | {"两": 2, "〇": 0}
_UNITS = {"天": "day", "日": "day", "周": "week", "星期": "week", "礼拜": "week", "月": "month", "年": "year"}
_DAYS_IN = {"day": 1, "week": 7, "month": 30, "year": 365}
_STEPS = {"last": -1, "past": -1, "previous": -1, "this": 0, "next": 1, "上上": -2, "上": -1, "这": 0, "本": 0, "下": 1}
_YEARS = {"大前": -3, "前": -2, "去": -1, "今": 0, "明": 1}
_NAMED_DAYS = {"day before yesterday": -2, "yesterday": -1, "last night": -1, "today": 0, "tonight": 0, "tomorrow": 1}
_NAMED_DAYS |= {"this morning": 0, "this afternoon": 0, "this evening": 0}
_CHINESE_DAYS = {"大前天": -3, "前天": -2, "昨天": -1, "昨日": -1, "昨晚": -1, "今天": 0, "今日": 0, "今早": 0}
_CHINESE_DAYS |= {"今晚": 0, "明天": 1, "后天": 2}
_SEASONS = {"spring": 3, "summer": 6, "autumn": 9, "fall": 9, "winter": 12, "春": 3, "夏": 6, "秋": 9, "冬": 12}

_MONTH = f"({'|'.join(_MONTHS)}|jan|feb|mar|apr|jun|jul|aug|sept|sep|oct|nov|dec)\\b\\.?"
_DAY = r"(\d{1,2})(?:st|nd|rd|th)?\b"
_YEAR = r"((?:19|20)\d\d)"
_AMOUNT = rf"(\d{{1,3}}|{'|'.join(sorted([*_NUMBERS, *_VAGUE[:3]], key=len, reverse=True))})"
_UNIT = "(day|week|month|year)s?"
_SEASON = "(spring|summer|autumn|fall|winter)"
_NUMERAL = r"(\d{1,3}|[一二两三四五六七八九十]{1,3}|几|半)"
_HAN_UNIT = "个?多?(天|日|周|星期|礼拜|月|年)"
_HAN_YEAR = r"((?:19|20)\d\d|[一二][〇零一二三四五六七八九]{3}|大前|前|去|今|明) ?年"
_HAN_MONTH = r"(1[0-2]|0?[1-9]|十[一二]?|[一二三四五六七八九]) ?月份?"
_HAN_DAY = r"(?: ?(\d{1,2}|[一二三四五六七八九十]{1,3}) ?[日号])?"
_HAN_WEEK = "(?:周|星期|礼拜)"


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
    return _number(text) if step is None else today.year + step


def _dated(year: str, month: str, day: str, today: date, length: int = 1) -> Period:
    """Without a year, the latest such date that has begun."""
    number = _SEASONS.get(month) or next((n + 1 for n, name in enumerate(_MONTHS) if name.startswith(month)), 0)
    number = number or _number(month)
    if not 1 <= number <= 12:
        raise ValueError(month)
    begun = (number, _number(day) if day else 1) <= (today.month, today.day)
    chosen = _year(year, today) if year else today.year - (not begun)
    return _days(date(chosen, number, _number(day))) if day else _months(chosen, number, length)


def _last_named(groups: _Groups, today: date) -> Period:
    step, name = _STEPS[groups[0]], groups[1]
    length = 3 if name in _SEASONS else 1
    latest = _dated("", name, "", today, length)
    if step == 0:
        return latest if today < latest.end else _dated("this", name, "", today, length)
    shift = 1 if step > 0 else -(today < latest.end)
    return _months(latest.first.year + shift, latest.first.month, length)


def _ago(groups: _Groups, today: date) -> Period:
    amount, unit = groups[0], _UNITS.get(groups[1], groups[1])
    days = _DAYS_IN[unit]
    if amount in _VAGUE:
        return Period(today - timedelta(6 * days), today - timedelta(days))
    back = days // 2 if amount == "半" else days * _number(amount)
    slack = days // (4 if amount == "半" else 2)  # "Two weeks ago" is not meant to the day.
    return _days(today - timedelta(back + slack), 2 * slack + 1)


def _recent(groups: _Groups, today: date) -> Period:
    amount, days = groups[0], _DAYS_IN[_UNITS.get(groups[1], groups[1])]
    back = days // 2 if amount == "半" else days * (5 if amount in _VAGUE else _number(amount or "1"))
    return _days(today - timedelta(back), back + 1)


def _weekday(groups: _Groups, today: date) -> Period:
    ahead = _WEEKDAYS.index(groups[1]) - today.weekday()
    if groups[0] == "this":
        return _days(today + timedelta(ahead))
    return _days(today + timedelta(ahead % 7 or 7 if groups[0] == "next" else -(-ahead % 7 or 7)))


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


# At one place in the text, the first rule that matches wins.
_ENGLISH: dict[str, _Rule] = {
    rf"{_YEAR}[-/.](\d\d?)[-/.](\d\d?)(?!\d)": lambda g, today: _dated(g[0], g[1], g[2], today),
    rf"{_DAY} (?:of )?{_MONTH}(?:,? ?{_YEAR})?": lambda g, today: _dated(g[2], g[1], g[0], today),
    rf"{_MONTH} {_DAY}(?:,? ?{_YEAR})?": lambda g, today: _dated(g[2], g[0], g[1], today),
    rf"{_MONTH},? (?:of )?(?:{_YEAR}|(last|this) year)": lambda g, today: _dated(g[1] or g[2], g[0], "", today),
    rf"{_SEASON} (?:of )?{_YEAR}": lambda g, today: _dated(g[1], g[0], "", today, 3),
    rf"(?:in|during|of|since|early|late|mid)[ -]{_MONTH}(?!\.?,? (?:\d|of \d|last year|this year))": (
        lambda g, today: _dated("", g[0], "", today)
    ),
    rf"(?:in|during|of) {_YEAR}(?![-/.]?\d)": lambda g, today: _months(int(g[0]), 1, 12),
    rf"{_AMOUNT} {_UNIT} (?:ago|back)\b": _ago,
    rf"(?:the last|past|last(?= {_AMOUNT[:1]}?:{_AMOUNT[1:]} )) (?:{_AMOUNT} )?{_UNIT}\b(?! of)": _recent,
    r"(last|previous|this|next) (weekend|week|month|year)\b(?! of)": lambda g, today: _whole(g[1], _STEPS[g[0]], today),
    rf"(last|this(?! may)|next) ({'|'.join(_MONTHS)}|{_SEASON[1:-1]})\b": _last_named,
    rf"(last|past|this|next|on) ({'|'.join(_WEEKDAYS)})\b": _weekday,
    rf"({'|'.join(_NAMED_DAYS)})\b": lambda g, today: _days(today + timedelta(_NAMED_DAYS[g[0]])),
}
_CHINESE: dict[str, _Rule] = {
    rf"(?:{_HAN_YEAR}的? ?)?{_HAN_MONTH}{_HAN_DAY}": lambda g, today: _dated(g[0], g[1], g[2], today),
    rf"{_HAN_YEAR}的?([春夏秋冬])[天季]": lambda g, today: _dated(g[0], g[1], "", today, 3),
    _HAN_YEAR: lambda g, today: _months(_year(g[0], today), 1, 12),
    rf"{_NUMERAL} ?{_HAN_UNIT}[以之]?前": _ago,
    rf"(?:最近|过去的?|近|这|(?<![之以提目])前) ?{_NUMERAL} ?{_HAN_UNIT}": _recent,
    rf"(上上|(?<![晚早马网加路])上|这|本|(?<!一)下)个?{_HAN_WEEK}([一二三四五六日天末]?)": _han_week,
    rf"(?<![每一两几])(){_HAN_WEEK}([一二三四五六日天])(?!次)": _han_week,
    rf"(上上|上|这|本|下)个?月{_HAN_DAY}": _han_month,
    rf"(?<![之以目如])({'|'.join(_CHINESE_DAYS)})": lambda g, today: _days(today + timedelta(_CHINESE_DAYS[g[0]])),
}
_RULES = [(re.compile(rf"(?<![a-z0-9]){pattern}"), rule) for pattern, rule in _ENGLISH.items()]
_HAN_RULES = [(re.compile(rf"(?<!\d)(?:{pattern})"), rule) for pattern, rule in _CHINESE.items()]
# Most text names no time, and one cheap scan says so.
_HINT = re.compile(
    r"\d\d|\d(?:st|nd|rd|th)|day|week|month|year|night|morning|noon|evening|morrow|spring|summer|autumn|fall|winter"
    r"|\b(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
)
_HAN_HINT = re.compile("[年月日天周晚早]|星期|礼拜")


def periods(text: str, today: date) -> list[tuple[Period, tuple[int, int]]]:
    """Each period that lower-case `text` names, with the span of its phrase, in order."""
    rules = (_RULES if _HINT.search(text) else []) + (_HAN_RULES if _HAN_HINT.search(text) else [])
    matches = [(found, rule) for pattern, rule in rules for found in pattern.finditer(text)]
    named, end = [], 0
    for found, rule in sorted(matches, key=lambda match: match[0].start()):
        if found.start() >= end:
            end = found.end()
            try:
                named.append((rule(found.groups(""), today), found.span()))
            except (ValueError, KeyError, OverflowError):
                continue  # Not a date after all, such as "February 30".
    return named
