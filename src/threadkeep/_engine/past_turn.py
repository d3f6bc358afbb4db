"""What a stored reply's prompt held, read from its record and from the log as it is now."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from threadkeep._base import checks
from threadkeep._base.filters import is_visible
from threadkeep._base.secrets import with_masks
from threadkeep._base.types import Address
from threadkeep._engine.recall.entries import to_hit
from threadkeep._engine.session_log import SessionLog
from threadkeep._recall.excerpt import GAP
from threadkeep._recall.index.documents import recalled_words
from threadkeep._records import Fact, Hit


@dataclass(frozen=True)
class PastTurn:
    """`gone` counts the quotes and facts that have been erased since, or that were another user's."""

    record: dict[str, Any]
    recalled: list[Hit]
    facts: list[Fact]
    gone: int


def past_turn(log: SessionLog, reply: int) -> PastTurn | None:
    """None if the entry has no record, or a damaged one."""
    with log.reading() as reader, suppress(TypeError, KeyError, ValueError):
        if (row := reader.by_id([reply]).get(reply)) and row.session_pk == reader.state.session_pk and row.record:
            sent, known = row.record.get("recalled", []), set(row.record.get("facts", []))
            rows = {
                each.id: each
                for each in reader.within_space(reader.by_id([checks.number(hit["id"], "id") for hit in sent]).values())
                if each.message
            }
            names, hits = reader.session_names(list({each.session_pk for each in rows.values()})), []
            for hit in (hit for hit in sent if hit["id"] in rows):
                source = rows[hit["id"]]
                text = log.blanked(recalled_words(source).text)
                part = GAP.join(text[start:end].strip() for start, end in hit.get("spans", [(0, len(text))]))
                place = Address(log.address.user, names[source.session_pk])
                hits.append(to_hit(source, place, float(hit["score"]), dict(hit["reasons"]), with_masks(part)))
            facts = [
                fact
                for fact in reader.facts(superseded=True)
                if fact.id in known and is_visible(fact.space, from_space=reader.state.space)
            ]
            facts = [replace(fact, text=with_masks(log.blanked(fact.text))) for fact in facts]
            return PastTurn(row.record, hits, facts, len(sent) + len(known) - len(hits) - len(facts))
    return None
