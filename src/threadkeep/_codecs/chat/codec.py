"""The codec for Chat Completions, which is the form of the log and of prompts, so it needs no originals."""

from typing import Any

from threadkeep._base.messages import check_messages
from threadkeep._base.tokens import Count
from threadkeep._base.types import Row
from threadkeep._codecs.protocol import SourcedPrompt


def decode(messages: Any, at: int) -> list[Row]:
    return [Row(message, at) for message in check_messages(messages)]


def encode(prompt: SourcedPrompt, count: Count) -> dict[str, Any]:
    return {"messages": [message for sent in prompt.messages for message in (sent.message, *sent.carried)]}
