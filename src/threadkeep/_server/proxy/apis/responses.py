"""The Responses API."""

from dataclasses import replace
from itertools import filterfalse, groupby

from threadkeep._base import checks
from threadkeep._base.json import to_json
from threadkeep._base.messages import INSTRUCTION_ROLES, text_of
from threadkeep._base.types import Row, now_micros
from threadkeep._codecs.responses.items import Item, by_model, checked_items, kind, step_row, to_rows
from threadkeep._codecs.responses.stream import Joiner
from threadkeep._context.cache_markers import markers_of
from threadkeep._engine.history_sync.references import resolved
from threadkeep._engine.session_log import SessionLog
from threadkeep._records import Context
from threadkeep._server.errors import error_object
from threadkeep._server.proxy.apis.protocol import Answer, Asked, Fields, Listener, schema_text
from threadkeep._server.proxy.carried import Carried
from threadkeep.errors import InputError

PATH = "/responses"
FORMAT = "responses"

# Items that steer one request and are no part of the history. One kind goes before the input, and one after it.
_FIRST, _LAST = "additional_tools", "compaction_trigger"
_UPSTREAMS_HISTORY = ("previous_response_id", "conversation")


def read(fields: Fields, log: SessionLog) -> Asked:
    if not isinstance(fields.get("input"), str | list):
        raise InputError('The body has no "input". Send a request of the Responses API.')
    if fields.get("background") and not fields.get("stream"):
        raise InputError("A background response would not be remembered. Stream it, or leave background out.")
    conversation = fields.get("conversation")
    conversation = conversation.get("id") if isinstance(conversation, dict) else conversation
    items, at = resolved(log, checked_items(fields["input"])), now_micros()
    controls = [item for item in items if kind(item) in (_FIRST, _LAST)]
    rows, opening, carried = _sorted_out([item for item in items if item not in controls], at)
    system = "\n\n".join(text_of(row.message) for row in to_rows(opening, at))
    lasting = [*opening, *(each.item for each in carried)]
    text = fields["text"] if isinstance(fields.get("text"), dict) else {}
    return Asked(
        fields={key: value for key, value in fields.items() if key not in _UPSTREAMS_HISTORY} | {"input": controls},
        rows=rows,
        carried=carried,
        system="\n\n".join(filter(None, [checks.text(fields.get("instructions") or "", "instructions"), system])),
        tools=[*checks.tools(fields.get("tools") or ()), *controls] or None,
        reply_schema=schema_text(text.get("format"), "schema"),
        previous_response=checks.optional_identifier(fields.get("previous_response_id"), "previous_response_id"),
        conversation=checks.optional_identifier(conversation, "conversation"),
        lasting=[] if fields.get("store") is False else lasting,
    )


def _sorted_out(items: list[Item], at: int) -> tuple[list[Row], list[Item], list[Carried]]:
    """The history, the instructions that open it, and the instructions and settings that must keep their place."""
    rows, opening, carried = list[Row](), list[Item](), list[Carried]()
    for is_history, run in groupby(
        items, lambda item: not _is_setting(item) and item.get("role") not in INSTRUCTION_ROLES
    ):
        if is_history:
            rows += to_rows(run, at, whole_replies=True)
            continue
        for item in run:
            if rows or carried or _is_setting(item) or markers_of([item]):
                carried.append(Carried(len(rows), item, _is_setting(item)))
            else:
                opening.append(item)
    return rows, opening, carried


def _is_setting(item: Item) -> bool:
    return kind(item) == "configuration_update"


def inherited(asked: Asked, kept: list[Item]) -> Asked:
    """The request with the instructions and settings of the earlier one whose reply it names, unless it has its own."""
    settings = [Carried(0, item, is_control=True) for item in kept if _is_setting(item) and item not in asked.lasting]
    instructions = [] if any(not _is_setting(item) for item in asked.lasting) else [*filterfalse(_is_setting, kept)]
    texts = [asked.system, *(text_of(row.message) for row in to_rows(instructions, 0))]
    lasting = [*instructions, *(each.item for each in settings), *asked.lasting]
    return replace(asked, system="\n\n".join(filter(None, texts)), carried=[*settings, *asked.carried], lasting=lasting)


def upstream_fields(asked: Asked, context: Context) -> Fields:
    items, controls = context.request["input"], asked.fields["input"]
    if asked.fields.get("store") is False:
        items = _without_stored_reasoning(items)
    first, last = ([item for item in controls if kind(item) == place] for place in (_FIRST, _LAST))
    return asked.fields | context.request | {"input": [*first, *items, *last]}


def listener() -> Listener:
    return _Listener()


def answer(body: Fields) -> Answer:
    whole = _Listener()
    if isinstance(body.get("output"), list) and body.get("status") != "failed":
        whole.add({"type": "response.completed", "response": body})
    return whole.answer()


def error_event(status: int, message: str) -> bytes:
    """The API documents the fields at the top, and its SDKs raise for those under `error`."""
    error = error_object(status, message) | {"code": "server_error", "param": None}
    return b"event: error\ndata: %s" % to_json(error | {"type": "error", "sequence_number": 0, "error": error})


def _without_stored_reasoning(items: list[Item]) -> list[Item]:
    """The upstream has not kept reasoning that has only an id. The items that followed it go on without theirs."""
    kept, is_orphaned = [], False
    for item in items:
        if kind(item) == "reasoning" and not (item.get("encrypted_content") or item.get("content")):
            is_orphaned = True
            continue
        is_orphaned &= by_model(item)
        kept.append({key: value for key, value in item.items() if key != "id"} if is_orphaned else item)
    return kept


class _Listener:
    def __init__(self) -> None:
        self._joiner = Joiner()

    @property
    def is_ending(self) -> bool:
        return self._joiner.is_finished

    def add(self, event: Fields | None) -> None:
        self._joiner.add(event or {})

    def answer(self) -> Answer:
        if not (output := self._joiner.output()):
            return Answer(None, False)
        response, row = self._joiner.response, step_row(checked_items(output), now_micros())
        details, usage = response.get("incomplete_details"), response.get("usage")
        cut_short = details.get("reason") if isinstance(details, dict) else None
        notes = {"response_id": response.get("id"), "cut_short": cut_short if self.is_ending else "interrupted"}
        row.metadata = {key: value for key, value in notes.items() if isinstance(value, str)}
        read = usage.get("input_tokens") if isinstance(usage, dict) else None
        return Answer(row, self.is_ending, read if isinstance(read, int) else None, usage)
