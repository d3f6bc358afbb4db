"""Which standing facts bear on a question, for when they do not all fit in the prompt."""

from collections.abc import Sequence
from datetime import datetime

from threadkeep._log import END, Row, to_micros
from threadkeep._recall.block import from_documents
from threadkeep._recall.candidates import Bounds, Candidates
from threadkeep._recall.corpus import Corpus, Snapshot
from threadkeep._recall.documents import analyse
from threadkeep._recall.query import is_small_talk, parse
from threadkeep._recall.rank import rank
from threadkeep._records import Fact

_BLOCK = 2048


class FactIndex:
    """Ranks facts as it would messages, each in a sitting of its own."""

    def __init__(self, facts: Sequence[Fact]) -> None:
        self._facts = {fact.id: fact for fact in facts}
        self._corpus = Corpus()
        documents = [document for fact in facts if (document := analyse(_row(fact)))]
        for start in range(0, len(documents), _BLOCK):
            self._corpus.add(from_documents(documents[start : start + _BLOCK]))

    def relevant(self, question: str, now: datetime) -> list[Fact]:
        """The facts that match, best first."""
        if is_small_talk(question):
            return []
        ranking = rank(Candidates(Snapshot(self._corpus, END), parse(question, now, ()), Bounds(), {}))
        return [self._facts[int(ranking.ids[place])] for place in ranking.by(ranking.chances)] if ranking else []


def _row(fact: Fact) -> Row:
    message = {"role": "user", "content": f"{fact.text} {fact.key or ''}"}
    return Row(message, to_micros(fact.at), id=fact.id, session=fact.id, tokens=len(fact.text) + 8)
