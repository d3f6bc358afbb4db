"""Writing a backup's facts into a store, leaving alone those that it has already."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from threadkeep._base.facts import Learned, Remembered
from threadkeep._base.types import Row
from threadkeep._facts.wording import Gist, bears_out, gist
from threadkeep._records import Fact
from threadkeep._stores.provenance import traced
from threadkeep._stores.sql.writer import Writer
from threadkeep._transfer.reports import Tally


class FactImporter:
    """Imports one owner's facts. It compares them only with what the store had before, never with each other."""

    def __init__(self, writer: Writer, tally: Tally) -> None:
        self._writer, self._tally = writer, tally
        stored = writer.stored_facts(superseded=True)
        remembered = [fact for fact, learned in stored if learned is None]
        self._known = {(fact.at, fact.text, fact.key, fact.space) for fact in remembered}
        self._unkeyed = {(fact.text, fact.space) for fact in remembered if not fact.key and not fact.superseded_at}
        self._by_key = {(fact.key, fact.space): fact for fact in remembered if fact.key and not fact.superseded_at}
        self._learned: dict[Gist, list[Fact]] = defaultdict(list)
        for fact, learned in stored:
            if learned:
                self._learned[gist(fact.text)].append(fact)
        self._store_ids: dict[int, int] = {}  # Of learned facts, by their ids in the file.

    def add(self, facts: Sequence[Remembered], rows: Mapping[int, Row]) -> None:
        """`rows` has the store's entries by their ids in the file."""
        kept = traced(facts, rows, bears_out)
        place = f"user {self._writer.state.address.user!r}"
        self._tally.skip(place, "Learned facts whose quotes are in none of their messages.", len(facts) - len(kept))
        for fact, learned in kept:
            if learned is None:
                self._remember(fact)
            elif same := self._same(fact, learned):
                self._store_ids[fact.id] = same.fact.id
                self._add_sources(same, learned)
            else:
                self._learn(fact, learned)

    def _remember(self, fact: Fact) -> None:
        is_known = (fact.at, fact.text, fact.key, fact.space) in self._known
        if is_known or (not fact.key and (fact.text, fact.space) in self._unkeyed):
            return
        newer = self._by_key.get((fact.key or "", fact.space))
        if newer and newer.at > fact.at and not fact.superseded_at:
            fact = replace(fact, superseded_at=newer.at)
        self._writer.put_fact(replace(fact, id=0))
        self._tally.facts += 1

    def _same(self, fact: Fact, learned: Learned) -> Remembered | None:
        """The stored fact that says the same: from one of the same messages, or else while both are current."""
        worded = self._learned.get(gist(fact.text), ())
        alike = [stored for stored in worded if (stored.speaker, stored.space) == (learned.speaker, fact.space)]
        matches = [stored for stored in alike if set(stored.sources) & set(fact.sources)]
        matches.sort(key=lambda stored: stored.text != fact.text)
        if not fact.superseded_at:
            current = (stored for stored in alike if not stored.superseded_at)
            matches += [each for each in current if (each.text, each.expires_at) == (fact.text, fact.expires_at)]
        return self._writer.stored_fact(matches[0].id) if matches else None

    def _add_sources(self, stored: Remembered, learned: Learned) -> None:
        assert stored.learned
        if more := tuple(each for each in learned.evidence if each.entry not in stored.fact.sources):
            ends = (stored.learned.expires_at, learned.expires_at)
            expires_at = ends[0] and max(filter(None, ends))  # Saying it again prolongs something temporary.
            evidence = stored.learned.evidence + more
            self._writer.put_fact(stored.fact, stored.learned._replace(evidence=evidence, expires_at=expires_at))

    def _learn(self, fact: Fact, learned: Learned) -> None:
        learned = learned._replace(replaces=tuple(filter(None, map(self._store_ids.get, learned.replaces))))
        for earlier in filter(None, map(self._writer.stored_fact, learned.replaces)):
            if not earlier.fact.superseded_at:  # The store had it from before the change.
                self._writer.put_fact(replace(earlier.fact, superseded_at=fact.at), earlier.learned)
        # With a key, it would supersede a fact from `remember`.
        self._store_ids[fact.id] = self._writer.put_fact(replace(fact, id=0, key=None), learned).id
        self._tally.facts += 1
