"""Joining the events of a streamed Anthropic reply into one message that can be stored."""

from typing import Any

from threadkeep._base.blocks import Block, blocks_of
from threadkeep._base.json import clone, parsed_arguments

Event = dict[str, Any]

_FIELD_OF = {"text_delta": "text", "thinking_delta": "thinking", "signature_delta": "signature"}
_USAGE = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")


class Joiner:
    """Takes events in order. A reply that was not streamed is the `message` of a `message_start`."""

    def __init__(self) -> None:
        self.stop_reason: str | None = None
        self._blocks: dict[object, Block] = {}
        self._inputs: dict[object, list[str]] = {}
        self.usage: dict[str, Any] = {}

    @property
    def prompt_tokens(self) -> int:
        return sum(tokens for key in _USAGE if isinstance(tokens := self.usage.get(key), int))

    def add(self, event: Event) -> None:
        index = event["index"] if isinstance(event.get("index"), int) else None
        delta = _object(event, "delta")
        match event.get("type"):
            case "message_start":
                message = _object(event, "message")
                self._blocks = dict(enumerate(clone(blocks_of(message.get("content")))))
                self._note(message, _object(message, "usage"))
            case "content_block_start" if isinstance(_object(event, "content_block").get("type"), str):
                self._blocks[index] = clone(event["content_block"])
            case "content_block_delta" if index in self._blocks:
                self._extend(index, delta)
            case "message_delta":
                self._note(delta, _object(event, "usage"))

    def content(self) -> list[Block]:
        """The blocks. If the reply broke off, only its text: half a call or unsigned thinking spoils later prompts."""
        blocks = []
        for index, block in self._blocks.items():
            if pieces := "".join(self._inputs.get(index, ())):
                block = block | {"input": parsed_arguments(pieces) or {}}
            if self.stop_reason or block["type"] == "text":
                blocks.append(clone(block))
        return blocks_of(blocks)

    def _note(self, fields: Event, usage: Event) -> None:
        if isinstance(fields.get("stop_reason"), str):
            self.stop_reason = fields["stop_reason"]
        self.usage |= {key: value for key, value in usage.items() if value is not None}

    def _extend(self, index: object, delta: Event) -> None:
        block, kind = self._blocks[index], str(delta.get("type"))
        if kind == "input_json_delta":
            self._inputs.setdefault(index, []).append(str(delta.get("partial_json") or ""))
        elif kind == "citations_delta":
            block["citations"] = [*(block.get("citations") or ()), delta.get("citation")]
        elif field := _FIELD_OF.get(kind):
            block[field] = str(block.get(field) or "") + str(delta.get(field) or "")
        else:  # A newer kind, such as a compaction's, gives its fields whole.
            block |= {key: value for key, value in delta.items() if key != "type"}


def _object(holder: Event, key: str) -> Event:
    value = holder.get(key)
    return value if isinstance(value, dict) else {}
