"""Finding keys, tokens, card numbers and passwords in text, and masking them. Every pattern takes linear time."""

import json
import operator
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, Literal, NamedTuple

from threadkeep._base.json import dumps

Mode = Literal["mask", "redact", "send"]
MASK = "[secret]"
BLANK, WITHHELD = "\ufdd0", "\ufdd1"  # Noncharacters, which no real text has.
"""Each stands for one hidden character, where a text must keep its length: of a secret, and of what was withdrawn."""

# The look-arounds are ASCII, since `\b` finds no boundary between a key and a Chinese character.
_AFTER_ESCAPE = r"(?<=\\[nrt])"  # A line's start, within JSON.
_START = rf"(?:(?<![A-Za-z0-9_])|{_AFTER_ESCAPE})"
_OF_A_MAKER = re.compile(
    _START
    + r"""(?:(?:sk|pk|rk)[-_](?=[\w-]{0,200}\d)[\w-]{16,400}+ | gh[pousr]_\w{30,255}+ | github_pat_\w{22,255}+
    | glpat-[\w-]{16,80}+ | (?:AKIA|ASIA)[A-Z0-9]{16} | LTAI[A-Za-z0-9]{12,24}+ | AKID[A-Za-z0-9]{28,40}+
    | AIza[\w-]{30,60}+ | ya29\.[\w.-]{20,400}+ | xox[abeprs]-[\w-]{10,200}+ | xapp-\d-[\w-]{10,200}+
    | (?:hf|npm|gsk|r8|whsec|shpat|dop_v1)_[A-Za-z0-9]{24,128}+ | (?:pypi|xai|nvapi|pplx|tvly)-[\w-]{28,400}+
    | SG\.[\w-]{16,40}+\.[\w-]{16,80}+ | \d{8,10}:AA[\w-]{30,40}+
    | eyJ[\w-]{8,4000}+\.[\w-]{8,8000}+\.[\w-]{8,2000}+)""",
    re.ASCII | re.VERBOSE,
)
_PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z ]{0,24}PRIVATE KEY[A-Z ]{0,8}-----[\sA-Za-z0-9+/=:,\\]*+(?:-[\w\s+/=:,\\]++)*+"
    r"(?:-----END [A-Z ]{0,40}-----)?",
    re.ASCII,
)
_IN_URL = re.compile(r"://[^\s/:@]{0,100}+:(?![$<{*])([^\s/]{1,200})@|hooks\.slack\.com/services/([\w/]{20,100})")
_CARD = re.compile(
    rf"(?:(?<![\w.-])|{_AFTER_ESCAPE})(?P<most>(?:2[2-7]|[3-6]\d)\d\d"
    r"(?:([ -]?)\d{4}\2\d{4}\2\d{4}|([ -]?)\d{6}\3\d{5}))(?:\2\d{3})?(?![\w-]|\.\d)",
    re.ASCII,
)
# What comes just before a number or a random string that only names something.
_NAMES_AN_ID = re.compile(
    r"(?:(?<![a-z])(?:order|tracking|invoice|imei|(?:uu)?id|ref(?:erence)?|commit|sha\d*|hash|checksum)"
    r"|单号|订单|编号|流水号?)[^\w.,，。]{0,4}(?:(?:number|no|is|号|是)\W{0,3}){0,3}$",
    re.IGNORECASE,
)
_CARD_CODE = re.compile(
    r"(?<![a-z])(?:cvv2?|cvc2?|security code|安全码)(?:[^\w\n]|is|是|为){0,6}(\d{3,4})(?!\d)", re.IGNORECASE
)
_NAMES_A_KEY = re.compile(
    rf"(?:(?:(?<![a-z])|(?<=api)|{_AFTER_ESCAPE})key|(?-i:Key)|token|secret|credential|bearer|authorization)s?"
    r"(?-i:(?![a-z]))|密钥|秘钥|密鑰|金鑰|令牌|凭证",
    re.IGNORECASE,
)
_RANDOM = re.compile(r"(?<![\w/+.-])[A-Za-z0-9][\w/+-]{15,2000}+={0,2}(?![(\w]|\.\w)", re.ASCII)
_KIND_OF_CHARACTER = re.compile(r"[A-Z]?[a-z]+|[A-Z]+|\d+")
_PASSWORD_WORD = (
    r"(?:(?:pass(?:word|wd|code|phrase)|(?<![a-z])(?:pwd|pw|(?P<pin>pin(?:\ code|\ number)?)))(?![a-z])"
    r"|密码|密碼|口令|(?<![a-z])pin\ ?码)"
)
_VALUE = r"(?P<value>[!#-&*-+\--_a-~]{4,128}+)"
_PASSWORD = re.compile(
    _PASSWORD_WORD
    + r"""(?:(?:\ (?:for|to|on|of)(?:\ [a-z'’-]{1,20}){1,3}?)?
    (?:(?P<is>\ (?:is\ now|is|was|to):?\ |['’]s\ )|(?P<equals>\\?["']?\ ?[:=：]\ ?)
    |(?P<is_chinese>\ ?(?:[改换设][成为]了?|就?是|为)[:： ]?))|\ ?)(?P<quote>\\?["'“`])?"""
    + _VALUE
    + r"(?![(\[])",
    re.IGNORECASE | re.VERBOSE,
)
_PASSWORD_FIRST = re.compile(
    rf"(?<![!-~]){_VALUE}(?: is (?:my|our|the) (?:[\w-]{{1,20}} ){{0,2}}| ?就?是我\w{{0,6}}?)"
    rf"{_PASSWORD_WORD}(?! \w)",
    re.IGNORECASE,
)
_NOT_A_PASSWORD = re.compile(
    r"[$<{%*\[/]|[a-z_]+(?:[._][a-z_]+)+$|\d+\.\d|(?:str|none|null|true|false|pass\w*[a-z])$", re.IGNORECASE
)
_DESCRIBES_ONE = re.compile(
    r"\w+(?:ed|ing|ble|ive|less|ful|[^e]ly|ary|ory|al|ent)|(?:in)?(?:correct|valid|secure)|(?:un)?(?:safe|set|known)"
    r"|wrong|right|weak|strong|short|long|empty|blank|fine|good|okay|t?here|gone|lost|reset|simple|easy|hard|complex"
    r"|hidden|private|secret|below|above|stolen|broken|sent|login|access|unique|random",
    re.IGNORECASE,
)
_ENDS_A_CLAUSE = re.compile(r"[.,;!]|\s*(?:$|\n)| (?:and|but|so|if|by the way|btw)\b")
_MENTIONS_PASSWORD = re.compile(_PASSWORD_WORD, re.IGNORECASE)
_ASKS = re.compile(
    r"\b(?:what|which|remind|tell|give|forgot\w*|remember|recall|again)\b|多少|什么|啥|来着|几|告诉|忘|记得",
    re.IGNORECASE,
)
_OF_PASSWORDS_IN_GENERAL = re.compile(
    r"\b(?:an?|strong|good|secure|best) (?:\w{1,20} )?(?:pass|pin\b)|\b(?:how|why|should)\b|^(?:reset|change|pin \w)"
    r"|pass\w{1,6} (?:manager|polic|hash|field|reset|strength|rule|gen)"
    r"|怎么|如何|为什么|什么样|生成|重置|密码(?:管理|学|强度)",
    re.IGNORECASE,
)
_MAY_HOLD_ONE = re.compile(r"\d{3}|[\w/+-]{16}|://|-----|pass|pw|pin|密|口令", re.ASCII | re.IGNORECASE)
_MEDIA = re.compile(r"data:[\w/+.;=-]{1,100},")
_ENCODED = re.compile(r"[A-Za-z0-9+/=]++")
_BLANKS = re.compile(f"{BLANK}+|{WITHHELD}+")
_SENTENCE_REACH = 120  # In characters, between a random string and the word that calls it a key.
_LONGEST_PHRASE = 30  # In characters. A request as short as "wifi password" asks by naming it.
_LEAST_CHANGES = 0.22  # Between digits, capitals and words, for each character of a random string.


class Secret(NamedTuple):
    start: int
    end: int
    is_password: bool = False


def asks_for_password(request: str) -> bool:
    if not _MENTIONS_PASSWORD.search(request) or _OF_PASSWORDS_IN_GENERAL.search(request):
        return False
    return len(request) < _LONGEST_PHRASE or bool(_ASKS.search(request))


def masked(text: str, *, passwords: bool = True) -> str:
    """`text` with a mask in place of each secret. Without `passwords`, those and PINs stay."""
    hidden = blanked(text, passwords=passwords)
    return text if hidden is text else with_masks(hidden)


def find_secrets(text: str) -> list[Secret]:
    return sorted(_secrets(text)) if _MAY_HOLD_ONE.search(text) else []


def blanked(text: str, found: Sequence[Secret] | None = None, *, passwords: bool = True) -> str:
    """`text` with `BLANK` for each character of a secret, so that it can be cut at the same places."""
    found = find_secrets(text) if found is None else found
    if not (spans := [each[:2] for each in found if passwords or not each.is_password]):
        return text
    pieces, done = [], 0
    for start, end in spans:
        if end > done:
            pieces += [text[done:start], BLANK * (end - max(start, done))]
            done = end
    return "".join(pieces) + text[done:]


def with_masks(text: str) -> str:
    if BLANK not in text and WITHHELD not in text:
        return text
    return _BLANKS.sub(lambda run: MASK if run[0][0] == BLANK else " … ", text)


def redacted(value: Any, field: str = "") -> Any:
    """A JSON value with its secrets masked. A part that has none stays the same object.

    `field` is the key that it stands under. Ids, signatures and media are left, since a mask would only break them.
    """
    if isinstance(value, dict):
        fields = {key: redacted(each, str(key)) for key, each in value.items()}
        if all(fields[key] is each for key, each in value.items()):
            return value
        return fields | {"signature": ""} if "signature" in fields else fields  # Changed reasoning would be refused.
    if isinstance(value, list):
        items = [redacted(each, field) for each in value]
        return value if all(map(operator.is_, items, value)) else items
    if not (isinstance(value, str) or type(value) is int) or _is_opaque(text := str(value), field):
        return value
    is_named = _NAMES_A_KEY.search(field) or _MENTIONS_PASSWORD.search(field) or _CARD_CODE.match(f"{field} 000")
    label = f'{masked(field)}: "' if is_named and text[:1] not in "{[" else ""
    clean = _redacted_json(text) if text[:1] in "{[" else masked(label + text).removeprefix(label)
    return value if clean == text else clean


def _is_opaque(text: str, field: str) -> bool:
    if field == "id" or field.endswith(("_id", "signature")) or field.startswith("encrypted"):
        return True
    return bool(_MEDIA.match(text) or (field in ("data", "file_data", "base64") and _ENCODED.fullmatch(text)))


def _redacted_json(text: str) -> str:
    """JSON stays valid, as a tool call's arguments must, and its escapes hide nothing."""
    try:
        value = json.loads(text)
        clean = redacted(value)
    except (ValueError, RecursionError):
        return masked(text)
    text = text if clean is value else dumps(clean)
    with suppress(ValueError, RecursionError):
        json.loads(whole := masked(text))  # One field may say what another holds.
        return whole
    return text


def _secrets(text: str) -> Iterator[Secret]:
    def is_an_id(found: re.Match[str]) -> bool:
        return bool(_NAMES_AN_ID.search(text, max(found.start() - _LONGEST_PHRASE, 0), found.start()))

    for pattern in (_OF_A_MAKER, _PRIVATE_KEY):
        yield from (Secret(*found.span()) for found in pattern.finditer(text))
    for pattern in (_IN_URL, _CARD_CODE):
        yield from (Secret(*found.span(found.lastindex or 0)) for found in pattern.finditer(text))
    for found in _CARD.finditer(text):  # Three more digits are the end of a long number, or else its security code.
        if (_passes_luhn(found[0]) or _passes_luhn(found["most"])) and not is_an_id(found):
            yield Secret(*found.span())
    for found in _RANDOM.finditer(text):
        around = text[max(found.start() - _SENTENCE_REACH, 0) : found.end() + _SENTENCE_REACH // 3]
        if _is_random(found[0]) and _NAMES_A_KEY.search(around) and not is_an_id(found):
            yield Secret(*found.span())
    for pattern in (_PASSWORD, _PASSWORD_FIRST) if _MENTIONS_PASSWORD.search(text) else ():
        for found in pattern.finditer(text):
            start, value = found.start("value"), found["value"].rstrip(".?:;\\")
            if _is_password(value, found.groupdict(), ends=bool(_ENDS_A_CLAUSE.match(text, start + len(value)))):
                yield Secret(start, start + len(value), is_password=True)


def _is_random(word: str) -> bool:
    """Unlike a name in code, it changes between digits, capitals and small letters every few characters."""
    changes = len(_KIND_OF_CHARACTER.findall(word)) - word.count("_") - word.count("/")
    return any(map(str.isdigit, word)) and any(map(str.isalpha, word)) and changes >= _LEAST_CHANGES * len(word)


def _is_password(value: str, said: dict[str, str | None], *, ends: bool) -> bool:
    """The more the words before it announce a password, the less the value has to look like one."""
    if len(value) < 4 or _NOT_A_PASSWORD.match(value):
        return False
    if said["pin"]:
        return value.replace("-", "").isdigit()
    is_announced = said.get("is") or said.get("equals") or said.get("is_chinese")
    if any(map(str.isdigit, value)) or said.get("is_chinese") or (is_announced and said["quote"]):
        return True
    if value[1:].replace("-", "").isalpha() and value[1:].islower():  # A plain word.
        return bool(said.get("is")) and ends and not _DESCRIBES_ONE.fullmatch(value)
    return bool(is_announced)


def _passes_luhn(number: str) -> bool:
    digits = [int(each) for each in reversed(number) if each.isdigit()]
    return (sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])) % 10 == 0
