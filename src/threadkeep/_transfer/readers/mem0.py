"""mem0's memories, as `get_all` returns them or as OpenMemory exports them."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from threadkeep._base import checks
from threadkeep._base.facts import LONGEST_FACT
from threadkeep._base.types import digest, now_micros
from threadkeep._codecs.fields import Record, expect
from threadkeep._transfer.readers.conversation import label, time_in
from threadkeep._transfer.readers.lenient import inside, listed, string
from threadkeep.errors import InputError

FORMAT = "mem0"

_DAY = 86_400_000_000  # A memory holds through the day of its expiration_date.
_DIGITS_AS_LETTERS = str.maketrans("0123456789", "ghjklmnpqr")


@dataclass
class ForeignFact:
    """A memory as a file gives it. It has no `text` if it is left out. `key` stays the same when it is reworded."""

    text: str
    user: str | None
    key: str | None
    at: int | None
    left_out: Counter[str] = field(default_factory=Counter)


def is_memory(item: Any) -> bool:
    if not isinstance(item, dict) or item.keys() & {
        "content",
        "tool_calls",
        "from",
        "data",
        "messages",
        "conversations",
        "mapping",
    }:
        return False
    return "memory" in item and bool(item.keys() & {"id", "user_id", "hash", "created_at"})


def memories(data: Any) -> list[Any] | None:
    """The memories in `data`, each in the form of `get_all`, or None if it is something else."""
    if is_memory(data):
        return [data]
    if owner := string(inside(data, "user"), "user_id") if inside(data, "export_meta") else "":
        # Each memory's own user_id is OpenMemory's number for the row, and not the name that the application uses.
        items = listed(data, "memories")
        return [
            each | {"memory": each.get("content"), "user_id": owner} if type(each) is dict else each for each in items
        ]
    items = data if isinstance(data, list) else listed(data, "results", "memories")
    if any(map(is_memory, items)):
        return items
    return [] if data in ({"results": []}, {"results": [], "count": 0, "next": None, "previous": None}) else None


def _beside_memories(data: Any) -> Counter[str]:
    """What a file has or promises apart from its memories."""
    relations = len(listed(data, "relations"))
    has_next = bool(string(data, "next"))
    return Counter(
        {
            "Relations of mem0's graph.": relations,
            "Further pages, which the file links to as next. Save and import each one.": int(has_next),
        }
    )


def _key(id: str) -> str:
    """A key is searched along with its fact, so it is one word that nobody says. A UUID holds some, such as "bed"."""
    return "memzero" + digest(id).hex()[:20].translate(_DIGITS_AS_LETTERS)


def read(item: Any, holder: Any) -> ForeignFact:
    """What `holder` has apart from its memories is counted as left out."""
    record: Record = expect(item, "A memory", dict)
    text, id = checks.text(record.get("memory"), "memory"), label(record, "id")
    if not text.strip() or len(text) > LONGEST_FACT:
        raise InputError(f"memory is {checks.short_repr(text)}. A fact has 1 to {LONGEST_FACT:,} characters.")
    user = label(record, "user_id")
    if user is None and record.get("user_id") not in (None, ""):
        raise InputError(f"user_id is {checks.short_repr(record['user_id'])}. It should be a string.")
    fact = ForeignFact(
        text, user, id and _key(id), time_in(record, "updated_at", "created_at"), _beside_memories(holder)
    )
    expires = time_in(record, "expiration_date")
    is_withdrawn = record.get("state") in ("paused", "archived", "deleted") or record.get("event") == "DELETE"
    if is_withdrawn or (expires and expires + _DAY < now_micros()):
        fact.text = ""
        fact.left_out["Memories that have expired, or were deleted, paused or archived."] += 1
        return fact
    if record.get("role") == "assistant":  # With infer=False, mem0 keeps each message as a memory.
        fact.text = ""
        fact.left_out["The assistant's own messages, which are no facts about the user."] += 1
        return fact
    fact.left_out["Dates on which memories will expire. Their facts stay until they are forgotten."] += bool(expires)
    has_labels = any(record.get(key) for key in ("metadata", "categories", "agent_id", "run_id", "actor_id"))
    fact.left_out["Memories' metadata, categories and ids of agents or runs, which a fact does not have."] += has_labels
    return fact
