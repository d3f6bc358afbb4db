"""Checking a model's claim against the stored messages. The evidence is checked, and the reading is trusted."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from threadkeep._base.facts import Evidence, Learned
from threadkeep._base.json import to_bytes
from threadkeep._base.messages import text_of
from threadkeep._base.secrets import BLANK, WITHHELD
from threadkeep._base.types import Row
from threadkeep._base.zones import said_at
from threadkeep._facts.request import Claim, Exchange, source_text
from threadkeep._facts.wording import (
    adds_an_item,
    asks_about_self,
    keeps_the_sense,
    new_things,
    only_requests,
    roots,
    stands_alone,
    states_an_allergy,
    swaps_a_thing,
    things,
)
from threadkeep._recall.index.documents import recalled_words
from threadkeep._recall.index.sentences import LIKELY, Sentences
from threadkeep._recall.language.sentences import sentences
from threadkeep._recall.language.terms import UNSPACED
from threadkeep._records import Fact

_LONGEST_FACT, _MOST_SENTENCES = 400, 200
_SHORT_SENTENCE = 100  # In bytes.
_DAY = 86_400 * 10**6
_NEARBY = 4  # How many of the user's messages on each side of one may say what its words stand for.
# Where the sentence model is this sure, it overrules the extractor.
_SURELY_FOREIGN, _SURELY_A_TASK, _SURELY_FICTION, _SURELY_PRIVATE = 0.11, 0.98, 0.98, 0.9
_COMMA = re.compile(r"，|,\s")
_CLAUSE = re.compile(rf".+?(?:[，；]|[,;] |(?<=[{UNSPACED}]) (?=[{UNSPACED}])|$)", re.DOTALL)
# The marks that a model may swap as it copies a quote, and those that it may add or drop at the ends.
_LOOSE = {"'": "['’‘]", "’": "['’‘]", '"': '["“”]', "“": '["“”]', "”": '["“”]', ",": "[,，]", "，": "[,，]"}
_EDGES = " .。!！,，…\"“”'"


class Finding(NamedTuple):
    """A claim whose quote is in the log, in a wording that the log bears out."""

    claim: Claim
    text: str
    at: int
    learned: Learned


class _Source(NamedTuple):
    """Where a quote was found: in one `row` of an exchange. `clauses` is the part of the evidence that it touches."""

    exchange: Exchange
    row: Row
    evidence: Evidence
    clauses: str


class _Labels(NamedTuple):
    """The sentence model's chances that some of a quote is its writer's own, all of it a task, and some private."""

    own: float
    task: float
    private: float


class Checker:
    """Checks the claims about one batch. `sentences` has the readings of its messages."""

    def __init__(self, exchanges: Mapping[str, Exchange], sentences: Sentences) -> None:
        self._exchanges, self._sentences = exchanges, sentences

    def check(self, claim: Claim, named: Sequence[Fact], others: Sequence[Fact]) -> Finding | None:
        """None unless the quote is in the batch, in its speaker's own voice.

        `named` are the facts that the claim repeats or replaces, and `others` all that the model knew.
        """
        if (source := self._source(claim)) is None:
            return None
        row, evidence = source.row, source.evidence
        said, labels, by_assistant = evidence.quote, self._labels(evidence), row.message["role"] != "user"
        if said not in text_of(row.message) or not _is_told(claim, source, labels):
            return None
        speaker = None if by_assistant else recalled_words(row).speaker or None
        if claim.forget:
            return None if by_assistant else Finding(claim, said, row.at, Learned((evidence,), speaker))
        text, context = self._wording(claim, source, speaker, named, others) or (_as_said(source), ())
        if not text:
            return None
        kind = "danger" if claim.kind != "work" and states_an_allergy(text) else claim.kind
        least_private = _SURELY_PRIVATE if kind else LIKELY  # A model that gives no kind may give no "private" either.
        learned = Learned(
            (evidence,),
            speaker,
            claim.situations,
            kind,
            row.at + int((claim.days + 1) * _DAY) if claim.days and kind != "danger" else None,
            context=context,
            about=claim.about if claim.about and things(claim.about) <= things(text) else None,
            private=claim.private or (kind != "danger" and labels.private >= least_private),
            by_assistant=by_assistant,
        )
        return Finding(claim, text, row.at, learned)

    def _source(self, claim: Claim) -> _Source | None:
        if not (quote := claim.quote.strip(_EDGES)) or len(quote) > _LONGEST_FACT or not any(map(str.isalnum, quote)):
            return None
        letters = (_LOOSE.get(each, re.escape(each)) for each in quote if each != " ")
        pattern = re.compile(r"(?<![a-z0-9])" * quote[0].isascii() + r"\s*".join(letters), re.IGNORECASE)
        # Small models often copy the words well and the label badly.
        for label in sorted(self._exchanges, key=lambda label: label != claim.message):
            exchange = self._exchanges[label]
            for row in exchange.rows if claim.kind == "work" else [exchange.message]:
                if found := pattern.search(source_text(row)):
                    evidence = _evidence(row, *found.span())
                    if roots(quote) or not roots(evidence.quote):  # "I" is in any sentence.
                        return _Source(exchange, row, evidence, _clauses(evidence, *found.span()))
        return None

    def _wording(
        self, claim: Claim, source: _Source, speaker: str | None, named: Sequence[Fact], others: Sequence[Fact]
    ) -> tuple[str, tuple[int, ...]] | None:
        """The claim's text if the log bears it out, and the other entries from which it has a name or a thing."""
        text, about, said = claim.text, claim.about, source.evidence.quote
        message, day = f"{speaker or ''} {source_text(source.row)}", said_at(source.row).date()
        if things(about) and things(about).isdisjoint(things(text)) and not new_things(about, message, day):
            text = f"{about}: {text}"
        missing, context = new_things(text, message, day), list[int]()
        for entry, lent in self._context(claim, source, named, others) if missing else ():
            if found := missing.intersection(roots(lent)):
                missing, context = missing - found, [*context, entry]
        if missing or len(text) > _LONGEST_FACT or swaps_a_thing(text, claim.quote, day):
            return None
        if claim.kind != "work" and adds_an_item(text, message, day):
            return None
        names_another = bool(things(about) & things(text) or context) or claim.kind == "work"
        if not keeps_the_sense(text, said, names_another=names_another):
            return None
        return text, tuple(dict.fromkeys(filter(None, context)))

    def _context(
        self, claim: Claim, source: _Source, named: Sequence[Fact], others: Sequence[Fact]
    ) -> Iterator[tuple[int, str]]:
        """The other texts from which a wording may take a name or a thing, each with its entry's id, or else 0.

        They are the facts that it changes, the turns around it and related facts. A danger takes from the last two only
        what a pronoun stands for.
        """
        exchange, row, evidence, _ = source
        yield from ((next(iter(fact.sources), 0), fact.text) for fact in named)
        leans = not stands_alone(evidence.quote)
        if not leans and (claim.kind in (None, "danger") or states_an_allergy(claim.text)):
            return
        session = [each.message for each in self._exchanges.values() if each.message.session_pk == row.session_pk]
        place = sum(each.id < exchange.message.id for each in session)
        around = [
            *session[max(place - _NEARBY, 0) : place + 1][::-1],
            exchange.before if leans or claim.kind == "work" else None,
            *(exchange.replies if claim.kind == "work" else ()),
            *session[place + 1 : place + 1 + _NEARBY],
        ]
        yield from ((each.id, source_text(each)) for each in around if each and each is not row)
        own = things(source_text(row))
        for fact in others:
            is_related = (leans and fact.kind in ("people", "work", "plan")) or not own.isdisjoint(things(fact.text))
            if is_related and not fact.private:
                yield next(iter(fact.sources), 0), fact.text

    def _labels(self, evidence: Evidence) -> _Labels:
        known, start = self._sentences, evidence.start or 0
        places = np.arange(*known.entry[: known.size].searchsorted([evidence.entry, evidence.entry + 1]))
        records = known.records[places]
        places = places[(records["start"] < start + len(evidence.quote)) & (records["end"] > start + 1)]
        if not len(places):
            return _Labels(1, 0, 0)
        task, private, fiction = (known.label(name, places) for name in ("task", "private", "fiction"))
        # A sentence that only sounds made up, with no lead-in or quotation marks, is left to the extractor.
        only_sounds_so = (known.own[places] + fiction >= _SURELY_FICTION) & (fiction < _SURELY_FICTION)
        return _Labels(*map(float, (np.maximum(known.own[places], only_sounds_so).max(), task.min(), private.max())))


def _is_told(claim: Claim, source: _Source, labels: _Labels) -> bool:
    """False if the words are pasted or played, or only ask for something."""
    _, row, (_, said, start), clauses = source
    before = sentences(source_text(row), _MOST_SENTENCES)
    is_set_off = any(each.is_quoted or each.is_joined for each in before if each.start <= (start or 0))
    # With no colon or quotation mark to go by, the sentence model overrules only a weak extractor, which gives no kind,
    # or a wish, which would steer every reply.
    if labels.own <= _SURELY_FOREIGN and (is_set_off or claim.kind in (None, "wish")):
        return False
    if claim.forget or claim.kind == "work":  # These are often put as orders.
        return True
    is_a_task = labels.task >= (_SURELY_A_TASK if claim.kind == "wish" else LIKELY)
    return not (asks_about_self(said) or (is_a_task and only_requests(clauses)))


def _as_said(source: _Source) -> str:
    """The writer's own words for a fact: their sentence, or of a long one the clauses that were quoted."""
    text = source.evidence.quote
    if len(to_bytes(text)) > _SHORT_SENTENCE and keeps_the_sense(source.clauses, text, names_another=False):
        text = source.clauses
    tells_something = things(text) or len(roots(text)) > 1  # A bare "yes" does not.
    return text if tells_something and len(text) <= _LONGEST_FACT else ""


def _clauses(evidence: Evidence, start: int, end: int) -> str:
    start, end = (place - (evidence.start or 0) for place in (start, end))
    touched = (each[0] for each in _CLAUSE.finditer(evidence.quote) if each.start() < end and start < each.end())
    return "".join(touched).rstrip(" ,，;；")


def _evidence(row: Row, start: int, end: int) -> Evidence:
    """The whole sentences around a span, so that it cannot be cut from a "not". They stop at any blank."""
    text = source_text(row).replace(WITHHELD, BLANK)
    touched = [each for each in sentences(text, _MOST_SENTENCES) if each.start < end and start < each.end]
    first, last = (min(touched[0].start, start), max(touched[-1].end, end)) if touched else (start, end)
    first = max(first, text.rfind(BLANK, first, start) + 1)
    last = last if (secret := text.find(BLANK, end, last)) < 0 else secret
    if text[first:last].rstrip().endswith(("?", "？")) and (comma := _COMMA.search(text, end, last)):
        last = comma.start()  # In "I have asthma, can I run?" the fact ends at the comma.
    said = text[first:last]
    return Evidence(row.id, said.strip(), first + len(said) - len(said.lstrip()))
