"""Reasoning that a model wrote into the text of its reply, between markers such as `<think>` and `</think>`."""

import re

_TAGS = ("think", "thinking", "thought", "reasoning", "seed:think")
_CLOSERS = {f"<{tag}>": f"</{tag}>" for tag in _TAGS} | {
    "◁think▷": "◁/think▷",
    "[THINK]": "[/THINK]",
    "<|begin_of_thought|>": "<|end_of_thought|>",
    "<|START_THINKING|>": "<|END_THINKING|>",
    "<|channel>thought": "<channel|>",
}
# A closer between backticks is the model thinking about the marker.
_ENDS = {opener: re.compile(rf"(?<!`){re.escape(end)}|{re.escape(end)}(?!`)") for opener, end in _CLOSERS.items()}

# Harmony has channels in place of tags. Some servers drop its special tokens and leave their words.
_ANALYSIS = r"(?:<\|start\|>assistant)?<\|channel\|>analysis<\|message\|>"
_BARE_ANALYSIS = r"\Aanalysis(?=[A-Z\u4e00-\u9fff].*assistantfinal)"
_FINAL = r"(?:<\|end\|>\s*)?(?:<\|start\|>assistant)?<\|channel\|>(?:final|commentary)<\|message\|>"
_ANALYSIS_END = re.compile(rf"{_FINAL}|<\|end\|>|assistantfinal")
_LAST_TOKEN = re.compile(r"<\|(?:return|end)\|>\Z")

_CODE = r"^[ \t]*(?P<fence>`{3,}+(?![^\n]*`)|~{3,}+).*?(?:^[ \t]*(?P=fence)|\Z)|``[^\n]{1,200}?``|`[^`\n]++`"
_MARKERS = re.compile(
    rf"{_CODE}|(?P<opener>{'|'.join(map(re.escape, _CLOSERS))}|{_ANALYSIS}|{_BARE_ANALYSIS})"
    rf"|(?P<closer>{'|'.join(map(re.escape, _CLOSERS.values()))}|{_FINAL})",
    re.DOTALL | re.MULTILINE,
)
_MENTION = re.compile(
    r" (?:tags?|tokens?|markers?|blocks?|is|are|and|or|marks|opens|closes|starts|ends)\b"
    r"| ?(?:标签|标记|標籤|標記)| [是和与]|[是和与] ?(?:[<◁\[]|一[个种])|(?:\.\.\.|…)[<◁\[]"
)
_BETWEEN_SENTENCES = re.compile(r"(?:\n {0,3}|[.!?。！？] ?)\Z")
_AFTER_A_WORD = re.compile(r"[A-Za-z0-9)]\Z")
_NEAR = 4  # How many characters before a marker those two patterns need.


def split_reasoning(text: str) -> tuple[str, str]:
    """A reply's reasoning and its answer. Without reasoning, the answer is `text` unchanged.

    A marker in code, or within a sentence, is an ordinary mention. Reasoning that opens the reply need not be
    closed, since the reply may have been cut short. Nor need it be opened, since a chat template may have done that.
    """
    if not ("<" in text or "THINK]" in text or "◁" in text or text.startswith("analysis")):  # Every marker has one.
        return "", text
    thoughts: list[str] = []
    answer: list[str] = []
    taken, position = 0, 0  # All before `taken` is in one of the lists.
    said_nothing, seen_opener, unclosed = True, False, set[re.Pattern[str]]()
    while marker := _MARKERS.search(text, position):
        opens_reply = said_nothing and not text[position : marker.start()].strip()
        said_nothing, position = False, marker.end()
        if marker["opener"]:
            seen_opener, ending = True, _ENDS.get(marker["opener"], _ANALYSIS_END)
            if ending in unclosed or not _opens(marker, opens_reply):
                continue
            end = ending.search(text, position)
            if end is None and not opens_reply:
                unclosed.add(ending)
                continue
            answer.append(text[taken : marker.start()])
            thoughts.append(text[position : end.start() if end else None])
            taken = position = end.end() if end else len(text)
            said_nothing = opens_reply
        elif marker["closer"] and not (seen_opener or thoughts) and _closes(marker, opens_reply):
            thoughts.append(text[: marker.start()])
            taken, said_nothing = position, True
    if not thoughts:
        return "", text
    answer.append(text[taken:])
    reasoning = "\n\n".join(filter(None, map(str.strip, thoughts)))
    return reasoning, _LAST_TOKEN.sub("", "".join(answer).strip()).rstrip()


def _opens(marker: re.Match[str], opens_reply: bool) -> bool:
    if _MENTION.match(marker.string, marker.end()):
        return False
    return opens_reply or _follows(_BETWEEN_SENTENCES, marker)


def _closes(marker: re.Match[str], opens_reply: bool) -> bool:
    """Whether a closer that nothing opened ends reasoning."""
    text = marker.string
    if _MENTION.match(text, marker.end()):
        return False
    if opens_reply or _follows(_BETWEEN_SENTENCES, marker) or _follows(_AFTER_A_WORD, marker):
        return True
    return text.startswith("\n", marker.end()) and not text[marker.start() - 1].isspace()


def _follows(pattern: re.Pattern[str], marker: re.Match[str]) -> bool:
    return bool(pattern.search(marker.string, max(marker.start() - _NEAR, 0), marker.start()))
