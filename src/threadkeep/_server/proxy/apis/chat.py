"""Chat Completions."""

from dataclasses import replace

from threadkeep._base import checks
from threadkeep._base.messages import INSTRUCTION_ROLES, check_message, check_messages, text_of
from threadkeep._base.types import Row, now_micros
from threadkeep._codecs.chat.stream import Joiner, Reply, joined
from threadkeep._context.cache_markers import drop_surplus_markers, markers_of
from threadkeep._engine.session_log import SessionLog
from threadkeep._records import Context
from threadkeep._server.errors import error_body
from threadkeep._server.proxy.apis.protocol import Answer, Asked, Fields, Listener, schema_text
from threadkeep._server.proxy.carried import Carried
from threadkeep.errors import InputError

PATH = "/chat/completions"
FORMAT = "chat"


def read(fields: Fields, log: SessionLog) -> Asked:
    if not isinstance(fields.get("messages"), list):
        raise InputError('The body has no list of "messages". Send a Chat Completions request.')
    given, at = check_messages(fields["messages"]), now_micros()
    instructions, rows, carried = list[Fields](), list[Row](), list[Carried]()
    for message in given:
        if message["role"] not in INSTRUCTION_ROLES:
            rows.append(Row(message, at))
        elif rows:
            carried.append(Carried(len(rows), message))
        else:
            instructions.append(message)
    schemas = fields.get("tools") or fields.get("functions")
    return Asked(
        fields=fields | {"messages": instructions},
        rows=rows,
        carried=carried,
        system="\n\n".join(map(text_of, instructions)),
        tools=checks.tools(schemas) if schemas else None,
        reply_schema=schema_text(fields.get("response_format"), "json_schema"),
    )


def upstream_fields(asked: Asked, context: Context) -> Fields:
    messages, markers = context.request["messages"], markers_of(asked.fields["messages"])
    if markers and messages[0]["role"] == "system":
        messages = [
            messages[0] | {"content": [{"type": "text", "text": messages[0]["content"], **markers}]},
            *messages[1:],
        ]
        drop_surplus_markers(messages, asked.tools)
    return asked.fields | {"messages": messages}


def listener() -> Listener:
    return _Listener()


def answer(body: Fields) -> Answer:
    return _answer(joined(body))


def error_event(status: int, message: str) -> bytes:
    return b"data: %s" % error_body(status, message)


class _Listener:
    def __init__(self) -> None:
        self.is_ending = self._is_done = self._has_failed = False
        self._joiner = Joiner()

    def add(self, event: Fields | None) -> None:
        if event is None:
            self.is_ending = self._is_done = True
            return
        self._joiner.add(event)
        self._has_failed |= bool(event.get("error"))
        choices = event["choices"] if isinstance(event.get("choices"), list) else []
        self.is_ending |= any(isinstance(choice, dict) and choice.get("finish_reason") for choice in choices)

    def answer(self) -> Answer:
        reply = self._joiner.reply()
        if reply.finish_reason is None and self._is_done and not self._has_failed:  # Not every server gives a reason.
            reply = replace(reply, finish_reason="stop")
        return _answer(reply)


def _answer(reply: Reply) -> Answer:
    if reply.finish_reason is None and "tool_calls" in reply.message:  # Half a call would spoil later prompts.
        message = {key: value for key, value in reply.message.items() if key != "tool_calls"}
        reply = replace(reply, message=message | {"content": message["content"] or ""})
    metadata = {"cut_short": reply.cut_short} if reply.cut_short else None
    row = None if reply.empty else Row(check_message(reply.message, "The model's reply"), now_micros(), metadata)
    return Answer(row, reply.finish_reason is not None, reply.prompt_tokens, reply.usage)
