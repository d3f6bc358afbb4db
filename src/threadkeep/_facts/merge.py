"""Fitting a batch's claims in with a user's facts: as a repeat, a change, a withdrawal or a new fact."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache

from threadkeep._base.facts import Learned, Remembered
from threadkeep._base.types import from_micros
from threadkeep._facts.evidence import Checker, Finding
from threadkeep._facts.request import Claim
from threadkeep._facts.wording import gist, is_about_another, qualifiers, states_an_allergy, things
from threadkeep._recall.language.cues import may_ask_to_forget
from threadkeep._records import Fact

_MOST_SOURCES, _MOST_SITUATIONS = 50, 24
_ADDS = re.compile(r"\w also\b|^[^,;.]*\b(?:as well|another|too\W*$)|我[也还]|也对|还有|另外", re.IGNORECASE)
_ENDS = re.compile(
    r"\b(?:any ?more|no longer|outgr[eo]wn?|grew out|gone|cleared|cured|healed|recovered|off|over|wrong|misdiagnos\w+"
    r"|negative|fine|switched|changed|instead|turn(?:s|ed) out|had the baby|born|gave birth|finished)\b"
    r"|\b(?:discharged|all clear|back to normal|normally again|better now)\b"
    r"|\bcan (?:eat|have)\b|(?:\bnot|n['’]t|\bnever) (?:\w+ )?(?:allergic|have|had|take|taking|on|pregnant)\b"
    r"|[好停生]了|痊愈|康复|误诊|脱敏|阴性|转阴|出院|[改换][成了]|其实|不再|不是|不过敏|[不没]\w{1,6}了|没有|能吃|可以吃",
    re.IGNORECASE,
)
_UNSURE = frozenset(["doubt", "condition"])


class Merger:
    """Works out the changes in memory, so that the transaction which stores them is short. New facts have ids below 0.

    Attributes:
        changed: The facts to store.
        merged: The ids of those that another has taken in, with their evidence.
    """

    def __init__(self, facts: Sequence[Remembered], space: str | None) -> None:
        self._space, self._facts = space, {stored.fact.id: stored for stored in facts}
        self.changed: dict[int, Remembered] = {}
        self.merged: list[int] = []
        self._gist = cache(gist)

    def add(self, claims: Sequence[Claim], checker: Checker, known: Mapping[str, Fact]) -> None:
        """`known` has the facts that the model was shown, by their labels."""
        ids = {label: fact.id for label, fact in known.items()}
        for claim in claims:
            repeated, replaced = (
                [self._facts[ids[label]] for label in labels if ids.get(label) in self._facts]
                for labels in (claim.repeats, claim.replaces)
            )
            others = [self._facts[each].fact for each in ids.values() if each in self._facts]
            if (finding := checker.check(claim, [fact for fact, _ in replaced + repeated], others)) is None:
                continue
            repeated, replaced = ([each for each in some if _is_rival(each, finding)] for some in (repeated, replaced))
            if claim.forget:
                self._withdraw(replaced, finding)
                continue
            replaced = [each for each in replaced if _may_replace(each, finding)]
            same = [] if replaced else [each for each in repeated if _may_repeat(each.fact, finding)]
            fact = self._repeat(same, finding) if (same := same or self._said_before(finding)) else 0
            ids.setdefault(claim.id, self._learn(finding, replaced, fact))

    def _said_before(self, finding: Finding) -> list[Remembered]:
        """The fact that says all that it does, or one from the same words that was withdrawn."""
        new, (source,) = self._gist(finding.text), finding.learned.evidence
        for stored in self._facts.values():
            fact, learned = stored
            if learned and learned.withdrawn and any(each[:2] == source[:2] for each in learned.evidence):
                return [stored]
            if new.within(self._gist(fact.text)) and _is_rival(stored, finding):
                return [stored]
        return []

    def _repeat(self, same: Sequence[Remembered], finding: Finding) -> int:
        """Add the finding's evidence to the first of the facts, which also takes in the others that add nothing."""
        (fact, learned), *others = sorted(same, key=lambda each: each.learned is None)
        if learned is None:  # One from `remember` stays as it is.
            return fact.id
        covered, repeats = things(fact.text), []
        for other, details in others:
            if details and things(other.text) <= covered:
                repeats.append(details)
                self.merged.append(self._facts.pop(other.id).fact.id)
                self.changed.pop(other.id, None)
        self._put(fact, _joined(learned, *repeats, finding.learned))
        return fact.id

    def _learn(self, finding: Finding, replaced: Sequence[Remembered], repeated: int) -> int:
        """Add the fact, unless it is `repeated`, and have it supersede others."""
        at, new = from_micros(finding.at), min([0, *self._facts, *self.merged]) - 1
        fact, learned = self._facts.get(repeated) or (
            Fact(id=new, text=finding.text, key=None, at=at, space=self._space),
            finding.learned,
        )
        if learned is None:
            return fact.id
        for old, details in (each for each in replaced if each.fact.id != fact.id):
            assert details
            if old.at > at:  # An older history was imported later.
                fact = replace(fact, superseded_at=old.at)
            else:
                self._put(replace(old, superseded_at=at), details)
                learned = learned._replace(replaces=(*learned.replaces, old.id))
        self._put(fact, learned)
        return fact.id

    def _withdraw(self, facts: Sequence[Remembered], finding: Finding) -> None:
        """The request to forget joins each fact's evidence, so that it is not quoted either."""
        for fact, learned in facts:
            if learned and (may_ask_to_forget(finding.text) or not _is_danger(fact)):
                evidence = (*learned.evidence, *(() if learned.by_assistant else finding.learned.evidence))
                withdrawn = learned._replace(evidence=tuple(dict.fromkeys(evidence)), withdrawn=True)
                self._put(replace(fact, superseded_at=from_micros(finding.at)), withdrawn)

    def _put(self, fact: Fact, learned: Learned) -> None:
        sources = [each.entry for each in learned.evidence]
        fact = replace(
            fact, sources=sources, kind=learned.kind, private=learned.private, by_assistant=learned.by_assistant
        )
        self._facts[fact.id] = self.changed[fact.id] = Remembered(fact, learned)


def _joined(first: Learned, *others: Learned) -> Learned:
    """The details of a fact and its repeats. It keeps its first source, and the newest of the rest."""
    all_of, source = (first, *others), first.evidence[0]
    evidence = {each.entry: each for details in reversed(all_of) for each in reversed(details.evidence)}
    rest = [each for entry, each in sorted(evidence.items()) if entry != source.entry]
    ends = [each.expires_at for each in all_of if each.expires_at]
    return first._replace(
        evidence=(source, *rest[1 - _MOST_SOURCES :]),
        situations=tuple(dict.fromkeys(word for each in all_of for word in each.situations))[:_MOST_SITUATIONS],
        kind=first.kind or others[-1].kind,
        expires_at=first.expires_at and max(ends),  # A repeat can put an end off, but never sets one.
        replaces=tuple(dict.fromkeys(old for each in all_of for old in each.replaces)),
        private=any(each.private for each in all_of),
    )


def _is_rival(stored: Remembered, finding: Finding) -> bool:
    """Whether the finding could repeat or replace it: it still holds, and is the same speaker's or about the work."""
    fact, learned = stored
    if fact.superseded_at or (learned and learned.expires_at and learned.expires_at < finding.at):
        return False
    if learned and learned.kind == finding.learned.kind == "work":
        return True
    return not finding.learned.by_assistant and (learned.speaker if learned else None) == finding.learned.speaker


def _may_repeat(old: Fact, finding: Finding) -> bool:
    """A second allergy must not pass for a repeat of the first, nor the assistant's words for the user's."""
    is_reversed = "negation" in qualifiers(old.text) ^ qualifiers(finding.text)
    if is_reversed or old.by_assistant != finding.learned.by_assistant:
        return False
    new, known = things(finding.text), things(old.text)
    return new <= known or (finding.learned.kind != "danger" and len(new & known) > len(new - known))


def _may_replace(old: Remembered, finding: Finding) -> bool:
    """A replacement stands unless there is a reason against it. A fact from `remember` is never replaced."""
    fact, learned = old
    entry, said, _ = finding.learned.evidence[0]
    if learned is None or learned.evidence[0].entry == entry:
        return False
    if _UNSURE & qualifiers(said) & qualifiers(finding.text) - qualifiers(fact.text):
        return False
    was_about_the_user = "another" not in qualifiers(f"{fact.text} {learned.evidence[0].quote}") and not learned.about
    is_about_someone_else = is_about_another(said) and is_about_another(finding.text)
    if was_about_the_user and is_about_someone_else and things(fact.text).isdisjoint(things(finding.text)):
        return False
    if _is_danger(fact):
        return _ends_a_danger(fact, learned, finding)
    return bool(qualifiers(said) & {"negation", "ended"} or _ENDS.search(said)) or not _ADDS.search(said)


def _is_danger(fact: Fact) -> bool:
    return fact.kind == "danger" or (fact.kind is None and states_an_allergy(fact.text))


def _ends_a_danger(fact: Fact, learned: Learned, finding: Finding) -> bool:
    """Whether the user's words end that very danger, or the new fact has all of it."""
    said, named = finding.learned.evidence[0].quote, things(finding.text)
    if finding.learned.kind == "danger" and things(fact.text) <= named:
        return True
    # "I had the baby" ends a pregnancy, but only its own name ends an allergy.
    subject = fact.text if states_an_allergy(fact.text) else " ".join([fact.text, *learned.situations])
    return bool(("ended" in qualifiers(said) or _ENDS.search(said)) and named & things(subject))
