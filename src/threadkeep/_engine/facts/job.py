"""Learning from one batch of a user's messages."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import tzinfo

import numpy as np

from threadkeep._base.facts import Remembered
from threadkeep._base.types import Address, Row, now_micros
from threadkeep._engine.derived.sentences import SentenceIndex
from threadkeep._facts.evidence import Checker
from threadkeep._facts.merge import Merger
from threadkeep._facts.request import Claim, Exchange, Extraction, read_claims, source_text
from threadkeep._facts.wording import things
from threadkeep._models.text_model import TextModel
from threadkeep._recall.continuity import scheduled_turns
from threadkeep._recall.index.documents import recallable
from threadkeep._recall.index.sentences import Sentences
from threadkeep._recall.model.model import Text, builtin_model
from threadkeep._recall.model.reading import Said, read_messages
from threadkeep._records import Fact
from threadkeep._stores.sql import extraction
from threadkeep._stores.sql.jobs import Lease
from threadkeep._stores.sql.reader import Reader
from threadkeep._stores.sql.writer import Writer
from threadkeep._stores.store import Store
from threadkeep.errors import ModelError

_LEAST_ANSWER, _ANSWER_PER_MESSAGE, _MOST_ANSWER = 600, 200, 8000  # In tokens.
_HARMLESS = "Good morning."
_MOST_STEPS = 200  # The last entries of a turn, in which the assistant's words are looked for.
_MOST_COMPARED = 2000  # The newest known facts, where not all of them fit in a request.

_logger = logging.getLogger("threadkeep")


class ExtractionJob:
    """Asks the model about some messages, and stores what they bear out together with the mark that they were read."""

    def __init__(self, store: Store, sentences: SentenceIndex, model: TextModel, timezone: tzinfo | None) -> None:
        self._store, self._sentences, self._model, self._timezone = store, sentences, model, timezone

    def run(self, address: Address, ids: Sequence[int], lease: Lease, *, failed_before: bool) -> None:
        """Raises `ModelError`, and then has changed nothing."""
        with self._store.reading(address) as reader:
            state = reader.state
        snapshot, sentences = self._sentences.whole(state)
        scheduled = set(snapshot["id"][scheduled_turns(snapshot)].tolist())
        with self._store.reading_on(state) as reader:
            rows = self._readable(
                reader.texts_by_id([entry for entry in ids if entry not in scheduled]).values(), "user"
            )
            exchanges = [self._exchange(reader, row) for row in rows]
            _, facts = _space_and_facts(reader, rows)
        asked, claims = self._extraction(exchanges, [fact for fact, _ in facts if not fact.superseded_at]), []
        if exchanges:
            claims = self._ask_or_pass_over(asked) if len(exchanges) == 1 and failed_before else self._ask(asked)
        while not self._commit(address, ids, lease, claims, asked, sentences):
            continue  # The claims are checked again, against what is stored now.

    def _readable(self, rows: Iterable[Row], role: str) -> list[Row]:
        wanted = (row for row in rows if recallable(row) and row.message["role"] == role)
        return sorted((row for row in wanted if source_text(row, self._store.blanked)), key=lambda row: row.id)

    def _exchange(self, reader: Reader, message: Row) -> Exchange:
        before, last = extraction.around(reader, message)
        session = Reader(reader.db, reader.state._replace(session_pk=message.session_pk))
        turn = session.rows(after=message.id, before=last + 1, limit=_MOST_STEPS, newest=True) if last else []
        earlier = self._readable(reader.texts_by_id([before]).values(), "assistant") if before else []
        return Exchange(message, next(iter(earlier), None), self._readable(turn, "assistant"))

    def _extraction(self, exchanges: Sequence[Exchange], known: Sequence[Fact]) -> Extraction:
        asked = Extraction(exchanges, self._timezone, self._model.input_tokens)
        if exchanges and not asked.show(known):
            asked.show(_likeliest_to_change(known[-_MOST_COMPARED:], [source_text(each.message) for each in exchanges]))
        return asked

    def _ask(self, asked: Extraction) -> list[Claim]:
        most = min(_LEAST_ANSWER + _ANSWER_PER_MESSAGE * len(asked.exchanges), _MOST_ANSWER)
        return self._model.complete_json(asked.request(self._store.masked), most, read_claims)

    def _ask_or_pass_over(self, asked: Extraction) -> list[Claim]:
        """One message that the model always fails on, as under a content filter, must not hold up all the later ones.

        It is passed over only if the model answers a harmless request just before and just after failing on it.
        """
        try:
            return self._ask(asked)
        except ModelError:
            harmless = self._extraction([Exchange(Row({"role": "user", "content": _HARMLESS}, now_micros()))], [])
            self._ask(harmless)
        try:
            asked.show([])
            return self._ask(asked)
        except ModelError:
            self._ask(harmless)
        [exchange] = asked.exchanges.values()
        _logger.warning("The extractor fails on entry %d alone, so nothing is learned from it.", exchange.message.id)
        return []

    def _commit(
        self,
        address: Address,
        ids: Sequence[int],
        lease: Lease,
        claims: Sequence[Claim],
        asked: Extraction,
        sentences: Sentences,
    ) -> bool:
        """False if the facts or the log changed meanwhile. The checks are made outside the transaction."""
        shown = [row.id for exchange in asked.exchanges.values() for row in exchange.rows]
        with self._store.reading(address) as reader:
            state, rows = reader.state, reader.texts_by_id(list({*ids, *shown}))
            read = [rows[entry] for entry in ids if entry in rows]
            space, facts = _space_and_facts(reader, read)
        live = {row.id: row for role in ("user", "assistant") for row in self._readable(rows.values(), role)}
        exchanges = {
            label: Exchange(
                live[message.id], before and live.get(before.id), [live[each.id] for each in replies if each.id in live]
            )
            for label, (message, before, replies) in asked.exchanges.items()
            if message.id in live
        }
        merger = Merger(facts, space)
        merger.add(claims, Checker(exchanges, sentences), asked.known)
        with self._store.writing(address) as writer:
            if (writer.state.epoch, writer.state.revision) != (state.epoch, state.revision):
                return False
            if lease.finish(writer.db):
                _store(writer, merger)
                _mark_read(writer, read)
        return True


def _space_and_facts(reader: Reader, rows: Sequence[Row]) -> tuple[str | None, list[Remembered]]:
    """The batch's space and its facts. What is said in a space never changes or joins a fact outside it."""
    space = next((space for _, space in reader.session_places([row.session_pk for row in rows[:1]]).values()), None)
    return space, [stored for stored in reader.stored_facts(superseded=True) if stored.fact.space == space]


def _likeliest_to_change(facts: Sequence[Fact], texts: Sequence[str]) -> list[Fact]:
    """By how near each fact, or what would end it, is to a sentence of the texts, and by the things in both."""
    model, named = builtin_model(), things("\n".join(texts))
    said = np.concatenate(read_messages(model, [Said(text) for text in texts]))
    known, _ = model.read([Text(fact.text) for fact in facts])
    said = (said["vector"] * said["scale"][:, None]).T
    nearness = np.maximum(known @ said, model.ending_queries(known) @ said).max(1, initial=0)
    nearness += [0.5 * len(named & own) / max(len(own), 1) for own in (things(fact.text) for fact in facts)]
    return [facts[n] for n in nearness.argsort(kind="stable")[::-1]]


def _store(writer: Writer, merger: Merger) -> None:
    ids: dict[int, int] = {}
    for new, (fact, learned) in sorted(merger.changed.items(), key=lambda each: (each[0] > 0, abs(each[0]))):
        assert learned
        learned = learned._replace(
            replaces=tuple(ids.get(old, old) for old in learned.replaces if ids.get(old, old) > 0)
        )
        ids[new] = writer.put_fact(replace(fact, id=max(new, 0)), learned).id
    for merged in merger.merged:
        writer.delete_fact(merged)
        writer.erased = True


def _mark_read(writer: Writer, rows: Sequence[Row]) -> None:
    last = {row.session_pk: row.id for row in rows}
    for session, name in writer.session_names(list(last)).items():
        writer.move_to(Address(writer.state.address.user, name))
        writer.mark_extracted(last[session])
