"""Anthropic's Messages API."""

import re

from threadkeep._base import blocks, checks
from threadkeep._base.json import dumps, without_surrogates
from threadkeep._base.messages import check_message, text_of
from threadkeep._base.types import Row, now_micros
from threadkeep._codecs.anthropic.codec import decode
from threadkeep._codecs.anthropic.stream import Joiner
from threadkeep._context.cache_markers import drop_surplus_markers
from threadkeep._engine.session_log import SessionLog
from threadkeep._records import Context
from threadkeep._server.errors import anthropic_error_body
from threadkeep._server.proxy.apis.protocol import Answer, Asked, Fields, Listener, schema_text
from threadkeep._server.proxy.carried import Carried
from threadkeep.errors import InputError

PATH = "/messages"
FORMAT = "anthropic"

_CUT_SHORT = ("refusal", "max_tokens", "model_context_window_exceeded", "schema_enforcement_failed", "server_timeout")


_TOOL_REFERENCE = re.compile(r'"tool_name":"([^"]+)"')


def read(fields: Fields, log: SessionLog) -> Asked:
    if not isinstance(fields.get("messages"), list):
        raise InputError('The body has no list of "messages". Send a request of the Messages API.')
    if fields.get("thread"):
        raise InputError("A thread keeps the history upstream, out of this memory's reach. Send the messages instead.")
    history, carried, texts = list[Fields](), list[Carried](), [_own_system(fields)]
    for message in fields["messages"]:
        if not isinstance(message, dict) or message.get("role") != "system":
            history.append(message)
        elif history or _is_control(message):
            carried.append(Carried(len(history), message, _is_control(message)))
        else:
            texts.append(text_of(check_message(message, "A system message")))
    rows = decode(history, now_micros())
    start = max((n for n, row in enumerate(rows) if blocks.has_compaction(row.stored)), default=0)
    if rows and blocks.has_compaction(rows[start].stored):  # The API reads nothing before it.
        rows[start].follows = 0
    output = fields["output_config"] if isinstance(fields.get("output_config"), dict) else {}
    return Asked(
        fields=fields | {"messages": None},
        rows=rows[start:],
        carried=[each._replace(after=max(each.after - start, 0)) for each in carried],
        system="\n\n".join(filter(None, texts)),
        tools=_counted_tools(checks.tools(fields["tools"]), rows) if fields.get("tools") else None,
        reply_schema=schema_text(output.get("format") or fields.get("output_format"), "schema"),
    )


def upstream_fields(asked: Asked, context: Context) -> Fields:
    """The client's system blocks go as they came, with their cache markers. What memory adds follows them."""
    fields, own = asked.fields | context.request, asked.fields.get("system")
    if isinstance(own, list):
        added = context.request.get("system", "").removeprefix(_own_system(asked.fields)).strip()
        fields["system"] = [*own, *blocks.blocks_of(added)]
    drop_surplus_markers(fields["messages"], [*(asked.tools or ()), *blocks.blocks_of(own), asked.fields])
    return fields


def listener() -> Listener:
    return _Listener()


def answer(body: Fields) -> Answer:
    whole = _Listener()
    if isinstance(body.get("content"), list):
        whole.add({"type": "message_start", "message": body | {"stop_reason": body.get("stop_reason") or "end_turn"}})
    return whole.answer()


def error_event(status: int, message: str) -> bytes:
    return b"event: error\ndata: %s" % anthropic_error_body(status, message)  # The SDK skips an event with no name.


def _is_control(message: Fields) -> bool:
    """Whether a system message changes the tools or the settings, rather than only saying something."""
    has_settings = bool(message.keys() - {"role", "content", "clear_at"})
    return has_settings or any(block["type"] != "text" for block in blocks.blocks_of(message.get("content")))


def _counted_tools(tools: list[Fields], rows: list[Row]) -> list[Fields]:
    """A deferred tool takes room once a search has found it."""
    if not any(tool.get("defer_loading") for tool in tools):
        return tools
    found = set(_TOOL_REFERENCE.findall(dumps([row.stored for row in rows])))
    return [tool | {"defer_loading": False} if tool.get("name") in found else tool for tool in tools]


def _own_system(fields: Fields) -> str:
    system = check_message({"role": "system", "content": fields.get("system") or ""}, "system")
    return without_surrogates(text_of(system))


class _Listener:
    def __init__(self) -> None:
        self._joiner = Joiner()

    @property
    def is_ending(self) -> bool:
        return self._joiner.stop_reason is not None

    def add(self, event: Fields | None) -> None:
        self._joiner.add(event or {})

    def answer(self) -> Answer:
        content, reason, row = self._joiner.content(), self._joiner.stop_reason or "interrupted", None
        if any(block["type"] != "text" or block["text"] for block in content):
            message = check_message({"role": "assistant", "content": content}, "The model's reply")
            metadata = {"cut_short": reason} if reason in (*_CUT_SHORT, "interrupted") else None
            row = Row(message, now_micros(), metadata, format=blocks.FORMAT)
            row.follows = 0 if blocks.has_compaction(message) else None
        return Answer(row, self.is_ending, self._joiner.prompt_tokens, self._joiner.usage)
