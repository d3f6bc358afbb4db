"""Finding the items of the OpenAI Agents SDK's input that are not in the log yet.

The SDK saves some items only after the model has seen them. It also tidies the history that it read, dropping
some ids and unanswered calls, so the two are compared by their messages and their tool results.
"""

from typing import Any

from threadkeep._base.identity import fingerprint
from threadkeep._codecs.responses.items import Item, call_id, is_call, is_result, kind, step_row


def unsaved(given: list[Item], stored: list[Item]) -> list[Item] | None:
    """The items of `given` that follow `stored`, the log's end. None if `given` hides or alters some of that."""
    first_question = next((n for n, item in enumerate(stored) if item.get("role") == "user"), 0)
    stored = stored[first_question:]
    if not _results(stored).items() <= _results(given).items():
        return None
    places = [n for n, item in enumerate(given) if kind(item) == "message"]
    sent = [_fingerprint(given[n]) for n in places]
    wanted = [_fingerprint(item) for item in stored if kind(item) == "message"]
    if wanted:  # `end` counts the given messages up to the last place where the log's messages stand.
        ends = range(len(sent), len(wanted) - 1, -1)
        end = next((end for end in ends if sent[end - len(wanted) : end] == wanted), None)
    else:
        end = len(sent) if stored else 0
    if end is None:
        return None
    start = places[end - 1] + 1 if end else 0
    saved = {_identity(item) for item in stored if kind(item) not in ("message", "reasoning")}
    limit = places[end] if end < len(places) else len(given)
    first_unsaved = max((n + 1 for n in range(start, limit) if _identity(given[n]) in saved), default=start)
    return given[first_unsaved:]


def _fingerprint(message: Item) -> bytes:
    return fingerprint(step_row([message], 0).message)


def _identity(item: Item) -> tuple[str, str]:
    return kind(item), str(call_id(item) or item.get("id"))


def _results(items: list[Item]) -> dict[str | None, Any]:
    called = {call_id(item) for item in items if is_call(item)}
    return {call_id(item): item.get("output") for item in items if is_result(item) and call_id(item) in called}
