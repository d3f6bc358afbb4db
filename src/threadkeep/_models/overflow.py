"""Prompts that are too long for the model: how to tell, from an error or a reply, and how to try again."""

import re
from collections.abc import Callable

from threadkeep._base.messages import Message, searchable_text
from threadkeep._base.tokens import cl100k
from threadkeep._records import Context
from threadkeep.errors import BudgetError, ModelError

_SHRINK = 0.6  # The share of a refused prompt's tokens with which to try again.
_RATE_LIMIT = re.compile(r"rate.?limit|too many requests|per (min|hour|day)|\bTP[MD]\b|quota|throttl", re.IGNORECASE)
_OVERFLOW = re.compile(
    "|".join(
        [
            r"context.(length|window).exceeded",  # OpenAI, Anthropic
            r"maximum (context|prompt) length",  # OpenAI, OpenRouter, DeepSeek, vLLM, Mistral, xAI
            r"exceeds the (available )?context",  # OpenAI, llama.cpp
            r"(prompt|input) (is )?too long",  # Anthropic, Bedrock, GLM
            r"exceed context limit",  # Anthropic
            r"(longer|greater) than the (model.s |maximum )?(context|model) length",  # Together, vLLM, LM Studio
            r"exceed(s|ed) (max|model) (context length|length|token limit)",  # Ollama, GLM, Kimi
            r"context window exceeds limit",  # MiniMax
            r"reduce the length of the messages",  # Groq
            r"input token count.{0,30}exceeds the maximum",  # Gemini
            r"range of input length should be",  # DashScope
            r"no user query found in messages",  # Ollama
        ]
    ),
    re.IGNORECASE,
)
_IDEOGRAPHS = re.compile("[\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]")
_LEAST_LOSS = 100  # In tokens.
# What an efficient tokenizer spends: for each `cl100k_base` token of ASCII, each ideograph and each other character.
_PER_ASCII_TOKEN, _PER_IDEOGRAPH, _PER_OTHER = 0.85, 0.45, 0.15


class PromptTooLongError(ModelError):
    """The server refused a prompt for its length, so a shorter one may succeed."""

    guessed = False  # The server gave no reason, so its refusal may have had another cause.


class ShrinkingPrompt:
    """The prompt for one call of a model, which is built again with a smaller budget each time it is refused.

    Args:
        build: Makes the prompt for a budget.
        retries: How many times it may shrink.
        may_clip: Whether a shorter prompt may cut the text of a message, or only leave messages out.
    """

    def __init__(self, build: Callable[[int], Context], budget: int, *, retries: int, may_clip: bool) -> None:
        self._build, self._retries, self._may_clip = build, retries, may_clip
        self.context, self.budget, self.shrunk = build(budget), budget, False

    def shrink(self) -> bool:
        """Make `context` shorter. False if the retries are used up or there is no acceptable shorter prompt."""
        if not self._retries:
            return False
        budget = int(self.context.tokens * _SHRINK)
        try:
            shorter = self._build(budget)
        except BudgetError:
            return False
        if shorter.clipped and not self._may_clip:
            return False
        self.context, self.budget, self.shrunk = shorter, budget, True
        self._retries -= 1
        return True


def is_overflow(status: int | None, body: str) -> bool:
    """Whether an error response means that the prompt is too long. Rate limits speak of tokens too."""
    if status == 429 or _RATE_LIMIT.search(body):
        return False
    return status == 413 or (status == 400 and not body.strip()) or bool(_OVERFLOW.search(body))


def was_truncated(messages: list[Message], reported: int | None) -> bool:
    """Whether the server read fewer tokens than even an efficient tokenizer makes of `messages`.

    The prompt's own count would not do: Qwen and DeepSeek spend about half of what `cl100k_base` does on
    Chinese, while tokenizers differ little on English.
    """
    if not reported:
        return False
    text = "\n".join(searchable_text(message) for message in messages)
    latin = text.encode("ascii", "ignore").decode()
    ideographs = len(_IDEOGRAPHS.findall(text))
    others = len(text) - len(latin) - ideographs
    least = _PER_ASCII_TOKEN * cl100k(latin) + _PER_IDEOGRAPH * ideographs + _PER_OTHER * others
    return reported + _LEAST_LOSS < least
