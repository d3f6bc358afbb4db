"""Words that answer a question without appearing in it: "violin" for "instrument", "工程师" for "职业"."""

from collections.abc import Collection
from functools import cache
from importlib.resources import files

from threadkeep._recall.terms import HAN, terms

_MOST_TOPICS = 4


@cache
def _topics() -> list[tuple[frozenset[str], list[str], dict[str, float]]]:
    """For each topic: the stems that name it, the Chinese words that do, and its terms with their weights."""
    topics = []
    for line in files(__package__).joinpath("topics.txt").read_text("utf-8").splitlines()[1:]:
        names, _, members = line.partition(":")
        stems = frozenset(term for name in names.split() if not HAN.match(name) for term in terms(name))
        related = {
            term: 1 / len(found) for word in (names + members).split() if (found := _long(word)) for term in found
        }
        topics.append((stems, [name for name in names.split() if HAN.match(name)], related))
    return topics


def _long(word: str) -> list[str]:
    found = terms(word)
    return [term for term in found if len(term) > 1] or found


def related(text: str, asked: Collection[str]) -> dict[str, float]:
    """Terms of the topics that lower-case `text` names, other than the `asked` ones."""
    named = [
        words
        for stems, names, words in _topics()
        if not stems.isdisjoint(asked) or (not text.isascii() and any(name in text for name in names))
    ]
    return {term: weight for words in named[:_MOST_TOPICS] for term, weight in words.items() if term not in asked}
