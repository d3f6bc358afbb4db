"""Learning from one batch of a user's messages."""

import logging
from collections.abc import Mapping, Sequence
from datetime import tzinfo

from threadkeep._base.types import Address, Row, now_micros
from threadkeep._engine.derived.facts.batch import known_facts
from threadkeep._engine.derived.facts.evidence import check
from threadkeep._engine.derived.facts.merge import Merger
from threadkeep._engine.derived.facts.request import Claim, extraction_request, labelled, read_claims, source_text
from threadkeep._engine.derived.words.index import WordIndex
from threadkeep._models.text_model import TextModel
from threadkeep._recall.index.documents import recallable
from threadkeep._recall.profile import in_roleplay
from threadkeep._records import Fact
from threadkeep._stores.changes import Remembered
from threadkeep._stores.sql.jobs import Lease
from threadkeep._stores.sql.reader import Reader
from threadkeep._stores.sql.writer import Writer
from threadkeep._stores.store import Store
from threadkeep.errors import ModelError

_LEAST_ANSWER, _ANSWER_PER_MESSAGE, _MOST_ANSWER = 600, 200, 8000  # In tokens.
_HARMLESS = "Good morning."

_logger = logging.getLogger("threadkeep")


class ExtractionJob:
    """Asks the model about some messages, and stores what they bear out together with the mark that they were read."""

    def __init__(self, store: Store, words: WordIndex, model: TextModel, timezone: tzinfo | None) -> None:
        self._store, self._words, self._model, self._timezone = store, words, model, timezone

    def run(self, address: Address, ids: Sequence[int], lease: Lease, *, failed_before: bool) -> None:
        """Raises `ModelError`, and then has changed nothing."""
        with self._store.reading(address) as reader:
            state, found = reader.state, reader.by_id(ids)
            _, current = _space_and_facts(reader, found)
        played = in_roleplay(self._words.snapshot(state), ids)
        rows = [row for entry in ids if (row := found.get(entry)) and recallable(row) and entry not in played]
        rows = [row for row in rows if source_text(row)]
        known = known_facts(current, rows, self._model.input_tokens)
        if len(rows) == 1 and failed_before:
            claims = self._ask_or_pass_over(rows[0], known)
        else:
            claims = self._ask(rows, known) if rows else []
        while not self._commit(address, ids, lease, claims, labelled("m", rows), labelled("k", known)):
            continue  # The claims are checked again, against what is stored now.

    def _ask(self, rows: Sequence[Row], known: Sequence[Fact]) -> list[Claim]:
        most = min(_LEAST_ANSWER + _ANSWER_PER_MESSAGE * len(rows), _MOST_ANSWER)
        request = extraction_request(rows, known, self._timezone)
        return self._model.complete_json(request, most, read_claims)

    def _ask_or_pass_over(self, row: Row, known: Sequence[Fact]) -> list[Claim]:
        """One message that the model always fails on, as under a content filter, must not hold up all the later ones.

        It is passed over only if the model answers a harmless request just before and just after failing on it.
        """
        try:
            return self._ask([row], known)
        except ModelError:
            harmless = [Row({"role": "user", "content": _HARMLESS}, now_micros())]
            self._ask(harmless, [])
        try:
            return self._ask([row], [])
        except ModelError:
            self._ask(harmless, [])
        _logger.warning("The extractor fails on entry %d alone, so nothing is learned from it.", row.id)
        return []

    def _commit(
        self,
        address: Address,
        ids: Sequence[int],
        lease: Lease,
        claims: Sequence[Claim],
        messages: Mapping[str, Row],
        known: Mapping[str, Fact],
    ) -> bool:
        """False if the facts or the log changed meanwhile. The checks are made outside the transaction."""
        with self._store.reading(address) as reader:
            state, rows = reader.state, reader.by_id(ids)
            space, current = _space_and_facts(reader, rows)
        live = {label: row for label, row in messages.items() if row.id in rows and recallable(rows[row.id])}
        merger = Merger(current, space)
        merger.add([finding for claim in claims if (finding := check(claim, live))], known)
        with self._store.writing(address) as writer:
            if (writer.state.epoch, writer.state.revision) != (state.epoch, state.revision):
                return False
            if lease.finish(writer.db):
                merger.store(writer)
                _mark_read(writer, sorted(rows.values(), key=lambda row: row.id))
        return True


def _space_and_facts(reader: Reader, rows: Mapping[int, Row]) -> tuple[str | None, list[Remembered]]:
    """The batch's space and its facts. What is said in a space never changes or joins a fact outside it."""
    places = reader.session_places([row.session_pk for row in rows.values()][:1])
    space = next((space for _, space in places.values()), None)
    return space, [stored for stored in reader.stored_facts() if stored.fact.space == space]


def _mark_read(writer: Writer, rows: Sequence[Row]) -> None:
    last = {row.session_pk: row.id for row in rows}
    for session, name in writer.session_names(list(last)).items():
        writer.move_to(Address(writer.state.address.user, name))
        writer.mark_extracted(last[session])
