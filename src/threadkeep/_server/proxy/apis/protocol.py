"""What the proxy needs to know of an API."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from threadkeep._base.json import dumps
from threadkeep._base.types import Row
from threadkeep._engine.session_log import SessionLog
from threadkeep._records import Context
from threadkeep._server.proxy.carried import Carried

Fields = dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class Asked:
    """A request's body. Instructions belong to the request and not to the history, since they often change.

    Attributes:
        fields: The body without its history. What stands in that place is for `upstream_fields` alone.
        rows: Its messages, without the instructions.
        carried: The instructions and controls that stand among those messages.
        reply_schema: As JSON. The model reads it, so it takes room in the prompt.
        previous_response: The id of the reply that `rows` follow, if the request names one.
        conversation: The upstream's name for the history that `rows` follow, if the request gives one.
        lasting: The instruction items and settings that hold for later requests too, if they name this one's reply.
    """

    fields: Fields
    rows: list[Row]
    system: str
    tools: list[dict[str, Any]] | None
    carried: Sequence[Carried] = ()
    reply_schema: str = ""
    previous_response: str | None = None
    conversation: str | None = None
    lasting: Sequence[Fields] = ()


class Answer(NamedTuple):
    """The reply so far, if there is any, and how many tokens the upstream says that it read."""

    row: Row | None
    is_finished: bool
    prompt_tokens: int | None = None
    usage: object = None


class Listener(Protocol):
    """Takes the events of one streamed reply. `is_ending` is true once a client could take it for finished."""

    @property
    def is_ending(self) -> bool: ...

    def add(self, event: Fields | None) -> None:
        """None stands for `[DONE]`."""

    def answer(self) -> Answer: ...


class Api(Protocol):
    """A module with these names."""

    PATH: str
    FORMAT: str

    def read(self, fields: Fields, log: SessionLog) -> Asked:
        """`log` is for looking up what the request refers to. Raises `InputError`."""

    def upstream_fields(self, asked: Asked, context: Context) -> Fields:
        """The request, with the prompt from memory in place of its own."""

    def listener(self) -> Listener: ...

    def answer(self, body: Fields) -> Answer:
        """Of a reply that was not streamed."""

    def error_event(self, status: int, message: str) -> bytes:
        """How a failure is told once a stream has begun."""


def schema_text(form: object, key: str) -> str:
    """A reply's JSON schema, if `form` has one under `key`."""
    return dumps(form[key]) if isinstance(form, dict) and key in form else ""
