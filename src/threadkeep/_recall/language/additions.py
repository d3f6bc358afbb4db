"""Telling the user's words from what a client has put around them, by the general shape of each."""

import re
from typing import NamedTuple

_FENCE = r"```[^`]*+(?:`(?!``)[^`]*+)*+```"
# A tag that a program made up has a hyphen or an underscore, or is in capitals. Code in a fence is passed over.
_OPENING_TAG = re.compile(
    rf"{_FENCE}|(?:^# [^\n]{{0,80}}\.md\b[^\n]{{0,200}}\n+)?"
    r"<(?P<tag>[a-z]{1,24}(?:[-_][a-z]{1,24}){1,4}|[A-Z_]{6,40}"
    r"|context|recalled|facts|memory|reminder|metadata)(?: [^<>\n]{0,200})?>",
    re.MULTILINE,
)
_WRAPS_THE_USER = re.compile(r"query|question|user[-_](?:message|input|prompt|request)|args", re.IGNORECASE)
_ENVELOPE = re.compile(
    rf"\s*+(?P<label>[^\n`{{]{{0,100}}[:：]\s*+)?(?P<data>{_FENCE}|\{{[^{{}}]{{0,2000}}\}}(?=\s*\n))"
)
_OF_A_CHANNEL = re.compile(r'"(?:\w*_id|sender\w*|from|timestamp|channel|chat\w*|conversation\w*|username)"\s*:')
_CALLED_METADATA = re.compile(r"metadata|untrusted|元数据", re.IGNORECASE)
_SENDER = re.compile(r'"(?:sender|sender_name|name|username)"\s*:\s*"([^"\d][^"]{0,40})"')
_STAMP = re.compile(
    r"\A\s*[\[【(][^\]】)\n]{0,80}(?:\d:\d\d|\d{4}-\d\d-\d\d)[^\]】)\n]{0,40}[\]】)]:?"
    r"|^\[[a-z]+_[a-z_]+: [^\]\n]{1,80}\] *$|\[Request interrupted[^\]\n]{0,40}\]",
    re.MULTILINE,
)
_PROGRAMS_PROMPT = re.compile(r"\[[A-Z]{3,20}(?: [A-Z]{2,20}){1,3}[:\]]")  # Such as a request to suggest a next prompt.
_LABEL = re.compile(
    r"[\[【](?P<marked>[^\W\d][\w .'-]{0,30})[\]】](?:[:：]| )"
    r"|(?P<plain>[A-Z][a-z]{1,15}(?: [A-Z][a-z]{1,15})?"
    r"|[小阿老张王李赵刘陈杨黄周吴徐孙马朱胡郭何林罗高郑梁谢宋唐许韩冯][一-鿿]{1,2})"
    r"(?: ?[(（][^()（）\n]{1,30}[)）])?(?:: |：)"
)
_NO_NAME = re.compile(
    r"note|question|answer|update|edit|important|reminder|context|task|subject|error|warning|translate|example|input|user"
    r"|also|correction|rule|problem|goal|todo|request|fyi|ps|btw|ok|okay|image|photo|file|summary|help|bug|idea|one|new|my"
    r"|background|topic|title|status|step|tip|hint|code|output|result|prompt|reply|text|today|first|last|next|again|sorry"
    r"|thanks|remember|fix|\w+(?:[st]ions?|ments?|ents|ness|ings?|ally|stly)|周[一二三四五六日末报]|小[结说心提问]|马上|高考",
    re.IGNORECASE,
)
_SUMMARY = re.compile(
    r"(?=.{0,400}(?:summar|compact|摘要|总结)).{0,300}?"
    r"(?:(?:previous|earlier|prior)(?: \w+){0,3} (?:conversation|session|context)|conversation so far"
    r"|another language model|(?:之前|此前|先前|以上)的?(?:对话|会话))",
    re.IGNORECASE | re.DOTALL,
)
_ASKS_FOR_ONE = re.compile(
    r"\b(?:please|you|me)\b.{0,20}summar|^summari[sz]e|[请帮].{0,12}(?:摘要|总结)|[?？]\s*$", re.IGNORECASE
)
_ASKS_TO_COMPACT = re.compile(
    r"\b(?:create|write|produce|provide|generate) an? (?:\w{1,20} ){0,2}"
    r"(?:summary of (?:the|our|this) conversation so far|hand-?off summary)",
    re.IGNORECASE,
)
_MOST_TAGS = 64
_SHORTEST_ORDER, _OPENING = 300, 1000  # In characters. A program asks for a summary at length, and early on.


class OwnWords(NamedTuple):
    """What a user wrote, and their name if the client has put one in the text."""

    text: str
    speaker: str = ""


def own_words(text: str) -> OwnWords:
    speaker = ""
    if "<" in text:
        text = _without_tagged(text)
    if "{" in text:
        text, speaker = _without_envelopes(text)
    if text[:1] in "[【(" or "]" in text:
        text = "" if _PROGRAMS_PROMPT.match(text) else _STAMP.sub("", text)
    text = text.strip()
    if len(text) >= _SHORTEST_ORDER and _ASKS_TO_COMPACT.search(text, 0, _OPENING):
        return OwnWords("")
    if (label := _LABEL.match(text)) and not _NO_NAME.fullmatch((name := label["marked"] or label["plain"]).split()[0]):
        speaker = speaker or name
    return OwnWords(text, speaker)


def without_label(text: str) -> str:
    """The text after its speaker's label, if it opens with one."""
    label = _LABEL.match(text)
    return text[label.end() :].lstrip() if label and own_words(label[0] + "…").speaker else text


def is_clients_summary(text: str) -> bool:
    """Whether it is the summary with which a client goes on after a compaction. A model wrote that."""
    return bool(_SUMMARY.match(text)) and not _ASKS_FOR_ONE.search(text[:200])


def _without_tagged(text: str) -> str:
    kept, done, place = [], 0, 0
    for _ in range(_MOST_TAGS):
        if (found := _OPENING_TAG.search(text, place)) is None:
            break
        place, closing = found.end(), f"</{found['tag']}>"
        if found["tag"] and (end := text.find(closing, place)) >= 0:
            kept += [text[done : found.start()], text[place:end] if _WRAPS_THE_USER.search(found["tag"]) else ""]
            place = done = end + len(closing)
    return "".join(kept) + text[done:]


def _without_envelopes(text: str) -> tuple[str, str]:
    """JSON about the channel comes first, and the user's words after it."""
    speaker, place, end = "", 0, len(text.rstrip())
    while (found := _ENVELOPE.match(text, place)) and found.end() < end:
        is_called_so = bool(_CALLED_METADATA.search(found["label"] or ""))
        if not is_called_so and (len(_OF_A_CHANNEL.findall(found["data"])) < 2 or not _SENDER.search(found["data"])):
            break
        speaker, place = speaker or next(iter(_SENDER.findall(found["data"])), ""), found.end()
    return text[place:], speaker
