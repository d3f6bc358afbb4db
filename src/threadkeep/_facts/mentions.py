"""Whether a message states a fact, whichever person each is worded in."""

import re

from threadkeep._facts.wording import gist, root
from threadkeep._recall.language.terms import HAN, normal

_FILLER = re.compile(r"^\s*(?:s?he\b|his\b|her\b|[他她])|\b(?:currently|already)\b|目前|现在|正在|已经", re.IGNORECASE)
_CLAUSE_END = re.compile(r"[,;:!?，；：。！？\n]+|\.(?:\s+|$)|\b(?:and|but|so|because|while)\b|但是?", re.IGNORECASE)
_SPEAKER = re.compile(r"\b(?:i|my|me|we|our)\b|我")
_ADDRESSED = re.compile(r"\b(?:you|your|user)\b|[你您]|用户")
_DECIDING = frozenset(["negation", "another"])  # "My sister is pregnant" and "I am not pregnant" are other facts.
_SPECIFIC = 3  # So many words do not meet in one clause by chance. A Han character counts as half a word.


class Mentions:
    """Finds one fact in texts, by its words. `names` are the user's, which the fact may have in place of "I"."""

    def __init__(self, fact: str, *names: str) -> None:
        for name in filter(None, names):
            fact = re.sub(rf"^\s*{re.escape(name)}(?![a-z])(?:['’]s)?", "", fact, flags=re.IGNORECASE).strip() or fact
        claimed = gist(_FILLER.sub(" ", fact))
        self.words, self._qualifiers = claimed.words, claimed.qualifiers & _DECIDING
        self._roots, self._most_clauses = _roots(claimed.words), len(verbatim_clauses(fact)) + 1
        self._is_specific = sum(0.5 if HAN.match(word) else 1 for word in self.words) >= _SPECIFIC

    def share_in(self, text: str) -> float:
        """The share of the fact's words that `text` has."""
        return len(self._roots & _roots(gist(text).words)) / max(len(self._roots), 1)

    def is_in(self, text: str) -> bool:
        """Whether `text` has all of the fact's words, whatever it says with them."""
        return self.share_in(text) == 1

    def is_stated(self, text: str, *, by_user: bool) -> bool:
        """Whether `text` says it of the user."""
        if not self.is_in(text):
            return False
        parts, subject = verbatim_clauses(normal(text)), _SPEAKER if by_user else _ADDRESSED
        for first, clause in enumerate(parts):
            if not self.share_in(clause):
                continue
            runs = (" ".join(parts[first : first + length]) for length in range(1, self._most_clauses + 1))
            if (run := next(filter(self.is_in, runs), None)) and self._is_about_the_user(run, subject):
                return True
        return False

    def _is_about_the_user(self, run: str, subject: re.Pattern[str]) -> bool:
        # From the subject on, so that "Don't forget that I'm pregnant" is no negation.
        readings = [run[match.start() :] for match in subject.finditer(run)]
        is_most_of_it = 2 * len(self.words) > len(gist(_FILLER.sub(" ", run)).words)
        if self._is_specific or is_most_of_it:  # Notes and Chinese often leave the subject out.
            readings.append(run)
        return any(self.is_in(each) and gist(each).qualifiers & _DECIDING == self._qualifiers for each in readings)


def verbatim_clauses(text: str) -> list[str]:
    """The clauses of `text` as they are written, so that one can be quoted."""
    return [clause for part in _CLAUSE_END.split(text) if (clause := part.strip())]


def _roots(words: frozenset[str]) -> frozenset[str]:
    return frozenset(map(root, words))
