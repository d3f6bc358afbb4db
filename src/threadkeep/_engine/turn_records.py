"""Keeping the record of a prompt until its reply is stored, and adding the stored records up."""

from collections import Counter, deque
from collections.abc import Iterable, Sequence
from contextlib import suppress

from threadkeep._base.json import decode
from threadkeep._base.turn_record import Record, record_of, with_usage
from threadkeep._base.types import Address, Row
from threadkeep._records import Context, Spending
from threadkeep._stores.store import Store

_MOST_WAITING = 16  # Prompts of one session. A framework may store a run's replies only at its end.
_PAGE = 1000


class _Waiting:
    def __init__(self) -> None:
        self.records: deque[Record] = deque(maxlen=_MOST_WAITING)

    @property
    def bytes(self) -> int:
        return 500 + 8000 * len(self.records)


class PendingRecords:
    """For the adapters, whose frameworks ask for a prompt in one call and hand over its reply in another."""

    def __init__(self, store: Store) -> None:
        self._waiting = store.caches.new(_Waiting, megabytes=16)

    def expect_reply(self, session: Address, context: Context) -> None:
        with self._waiting.holding(session, session.session) as waiting:
            waiting.records.append(record_of(context))

    def attach(self, session: Address, rows: Sequence[Row]) -> None:
        """The latest prompts go with the latest replies. An earlier one's call has failed."""
        if not (
            replies := [row for row in rows if row.message["role"] == "assistant" and not (row.record or row.copy_of)]
        ):
            return
        with self._waiting.holding(session, session.session) as waiting:
            for row, record in zip(reversed(replies), reversed(waiting.records), strict=False):
                row.record = with_usage(record, _usage_in(row.original))
            waiting.records.clear()


def _usage_in(original: object) -> object:
    """LangChain and pydantic-ai keep it in their own record of a reply."""
    if not isinstance(original, dict):
        return None
    return (
        original.get("usage_metadata")
        or original.get("usage")
        or _usage_in(original.get("data") or original.get("message"))
    )


def spending(store: Store, owners: Iterable[Address]) -> Spending:
    totals = Counter[str]()
    for owner in owners:
        after = 0
        while True:
            with store.reading(owner) as reader:
                page = reader.notes_after(after, _PAGE)
            for _, notes in page:
                with suppress(ValueError, KeyError, TypeError, AttributeError):  # It has no record, or a damaged one.
                    totals += _spent(decode(notes)["record"])
            if len(page) < _PAGE:
                break
            after = page[-1][0]
    return Spending(**totals)


def _spent(record: Record) -> Counter[str]:
    parts, usage = record["parts"], record.get("usage", {})
    memory = parts["recall"] + parts["facts"] + parts["summary"]
    saved = max(record.get("history_tokens", 0) - parts["window"] - memory, 0)
    counts = {name: usage.get(name, 0) for name in ("input_tokens", "output_tokens", "cached_tokens")}
    return Counter(turns=1, prompt_tokens=record["tokens"], memory_tokens=memory, saved_tokens=saved, **counts)
