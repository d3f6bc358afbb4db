"""What a message format implements, and the prompt that it is given to encode."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from threadkeep._base.json import clone
from threadkeep._base.messages import INSTRUCTION_ROLES, Message
from threadkeep._base.tokens import Count
from threadkeep._base.types import Row
from threadkeep._context.report import BuiltPrompt
from threadkeep._records import Context


class SourcedMessage(NamedTuple):
    """One message of a prompt, in Chat form.

    Attributes:
        sources: The entries that it came from: several if they were merged, none if the builder made it up.
        clipped: Its content is not the entry's: it was cut to fit, is a stub, or has recalled steps added.
        thoughts: The entries just before it that hold reasoning alone, and so are no message of the prompt.
        carried: Items of the request that are no part of the history, and go right after it as they came.
    """

    message: Message
    sources: list[Row]
    clipped: bool
    thoughts: Sequence[Row] = ()
    carried: Sequence[Message] = ()

    @property
    def only_source(self) -> Row | None:
        """The entry that it came from, if there is exactly one."""
        return self.sources[0] if len(self.sources) == 1 else None


class SourcedPrompt(NamedTuple):
    """A `Context`, and each of its messages with the entries behind it."""

    context: Context
    messages: list[SourcedMessage]
    tools: list[Any] | None = None
    has_question: bool = False  # It ends with a question that is not stored.


class Codec(Protocol):
    """One API's message format. A module with these two functions is a codec; list it in `registry.py`."""

    def decode(self, messages: Any, at: int) -> list[Row]:
        """Log entries for the API's messages: the Chat form, and beside it the original. Raises `InputError`."""

    def encode(self, prompt: SourcedPrompt, count: Count) -> dict[str, Any]:
        """The fields of a request to the API, with an entry's original wherever that can be sent."""


def with_sources(built: BuiltPrompt, window: Mapping[int, Row], *, native: bool = False) -> SourcedPrompt:
    """Pair each message with its entries. `window` has the rows of `built.context.window`, by id.

    With `native`, the messages keep the media that Chat Completions does not take.
    """
    messages = []
    for chat, item in zip(built.context.messages, built.items, strict=True):
        if item.message["role"] == "system":  # It is composed, so its item names no entries.
            sources = [row for row in window.values() if row.message["role"] in INSTRUCTION_ROLES]
        else:
            sources = [window[entry] for entry in item.sources if entry in window]
        message = clone(item.message) if native else chat
        messages.append(SourcedMessage(message, sources, clipped=item.clipped or item.edit is not None))
    return SourcedPrompt(built.context, messages)
