"""Token counts of texts and of whole messages."""

import json
import re
import sys
from collections.abc import Callable
from functools import cache, lru_cache
from numbers import Integral
from pathlib import Path
from typing import Any

from threadkeep._base.checks import needs, short_repr
from threadkeep._base.json import dumps, without_surrogates
from threadkeep._base.media import MEDIA, media_tokens
from threadkeep._base.messages import CACHE_MARKERS, RESULTS, Message, call_fields, call_parts, text_of, written_text
from threadkeep._base.vocabulary import cl100k_encoding
from threadkeep.errors import InputError

Count = Callable[[str], int]

PER_MESSAGE = 4  # Three tokens of framing, and the role.
PER_PROMPT = 3  # The opening of the reply.

# Ids, signatures and cache markers steer the provider; they are not text for the model.
_FREE = frozenset({"role", "type", "id", "index", "tool_call_id", "extra_content", "signature", *CACHE_MARKERS})
_FREE_OR_COUNTED = _FREE | {"content", "name", "tool_calls"}

# tiktoken's time grows with the square of an unbroken run, and other tokenizers refuse a long text or take gigabytes.
_LONGEST_PIECE = 2**15
_SEAM = re.compile(r"(?<=\S)(?= )|(?<=\n)(?=\S)")  # No cl100k_base token spans one.
_WORD_END = re.compile(r"(?<=\w)(?<!_)(?=\W)")  # Nor one of these, which text without spaces has too.


@cache
def _cl100k() -> Callable[[str], list[int]]:
    return cl100k_encoding().encode_ordinary


def cl100k(text: str) -> int:
    return len(_cl100k()(text)) if len(text) <= _LONGEST_PIECE else _in_pieces(text, cl100k)


def estimate(text: str) -> int:
    """A count that errs high, for a process that has no time to load a tokenizer."""
    return (len(text.encode(errors="replace")) + 2) // 3


def _in_pieces(text: str, count: Count) -> int:
    total = start = 0
    count = lru_cache(maxsize=1)(count)  # The pieces of a long run, as of spaces, are all the same.
    while len(text) - start > _LONGEST_PIECE:
        bounds = (start + _LONGEST_PIECE // 2, start + _LONGEST_PIECE)
        seam = _SEAM.search(text, *bounds) or _WORD_END.search(text, *bounds)
        end = seam.start() if seam else start + _LONGEST_PIECE
        total, start = total + count(text[start:end]), end
    return total + count(text[start:])


def counter(tokenizer: Any) -> Count:
    """The counting function for a `tokenizer=` option."""
    if tokenizer is None or tokenizer == "cl100k_base" or tokenizer is estimate:
        return estimate if tokenizer is estimate else cl100k
    count = _explaining(tokenizer) if isinstance(tokenizer, str) else _counter_from_object(tokenizer)
    sample = count("Hi 你好")
    if type(sample) is not int or sample < 0:
        raise InputError(f"The tokenizer returned {short_repr(sample)}. It must return a number of tokens.")
    return lambda text: _in_pieces(without_surrogates(text), count)


def _explaining(name: str) -> Count:
    """The named tokenizer's count. Its library's own errors become ours."""
    count = _counter_by_name(name)

    def explained(text: str) -> int:
        try:
            return count(text)
        except Exception as error:  # Each library has its own kinds.
            raise InputError(
                f"The tokenizer {name!r} could not count {short_repr(text)}: {error}. Use another tokenizer."
            ) from error

    return explained


def _counter_by_name(name: str) -> Count:
    if name == "o200k_base":
        with needs("o200k"):
            if sys.version_info >= (3, 14):
                import bpe_openai

                return _counter_from_object(bpe_openai.get_encoding(name))
            from rs_bpe.bpe import openai
        return _counter_from_object(openai.o200k_base().count)
    if not name.startswith("hf:"):
        raise InputError(f'Unknown tokenizer {short_repr(name)}. Use "cl100k_base", "o200k_base" or "hf:REPO_OR_FILE".')
    with needs("huggingface"):
        from tokenizers import Tokenizer
    source = name.removeprefix("hf:")
    try:
        loaded = Tokenizer.from_file(source) if Path(source).is_file() else Tokenizer.from_pretrained(source)
    except Exception as error:  # tokenizers raises the base class.
        raise InputError(f"Cannot load the tokenizer {source!r}: {error}. Name a repo or a tokenizer.json.") from error
    return _counter_from_object(loaded)


def _counter_from_object(tokenizer: Any) -> Count:
    if hasattr(tokenizer, "encode_ordinary"):
        return lambda text: len(tokenizer.encode_ordinary(text))
    backend = getattr(tokenizer, "backend_tokenizer", tokenizer)
    if hasattr(backend, "truncation") and hasattr(backend, "to_str"):
        # A copy, since a tokenizer that cuts or pads to a model's length would miscount.
        settings = json.loads(backend.to_str()) | {"truncation": None, "padding": None}
        whole = type(backend).from_str(json.dumps(settings))
        encoder = whole.compile() if hasattr(whole, "compile") else whole  # From tokenizers 1.0 on.
        return lambda text: len(encoder.encode(text, add_special_tokens=False).ids)
    if not callable(tokenizer):
        raise InputError(
            f"tokenizer is {short_repr(tokenizer)}. Pass a name, or a function from text to a token count."
        )

    def count(text: str) -> Any:
        found = tokenizer(text)
        if isinstance(found, list | tuple):
            return len(found)
        return int(found) if isinstance(found, Integral) else found

    return count


def message_tokens(message: Message, count: Count) -> int:
    """Everything that a message sends: framing, text, media, tool calls, reasoning and unknown fields."""
    total = PER_MESSAGE + count(written_text(message)) + _other_fields(message, _FREE_OR_COUNTED, count)
    if message.get("name"):
        total += 1 + count(message["name"])
    for call in message.get("tool_calls") or ():
        total += sum(map(count, call_parts(call))) + _other_fields(call, _FREE | {call_fields(call)[0]}, count)
    if isinstance(message.get("content"), list):
        total += sum(part_tokens(part, count) for part in message["content"] if part["type"] != "text")
    return total


def part_tokens(part: dict[str, Any], count: Count) -> int:
    return media_tokens(part) if part["type"] in MEDIA else value_tokens(part, count)


def value_tokens(value: Any, count: Count) -> int:
    """The cost of a field that has no rule of its own."""
    if isinstance(value, dict):
        return _other_fields(value, _FREE, count)
    if isinstance(value, list):
        return sum(value_tokens(item, count) for item in value)
    return 0 if value is None else count(value if isinstance(value, str) else dumps(value))


def _other_fields(holder: dict[str, Any], skipped: frozenset[str], count: Count) -> int:
    return sum(value_tokens(value, count) for key, value in holder.items() if key not in skipped)


def log_tokens(message: Message) -> int:
    """The size that the log records: what is quoted and summarised, in `cl100k_base`. So no reasoning and no media."""
    words = {"content": text_of(message), "name": message.get("name"), "tool_calls": message.get("tool_calls")}
    return message_tokens(words | {RESULTS: message.get(RESULTS)}, cl100k)
