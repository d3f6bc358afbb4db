"""What each provider requires of a prompt, as one table."""

import re
from dataclasses import dataclass, replace
from functools import cache
from typing import Literal

from threadkeep._base.checks import short_repr
from threadkeep.errors import InputError

ASCII_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
FORMATS = ("chat", "anthropic", "responses")

_SHORT_ID = "[A-Za-z0-9_-]{1,40}"


@dataclass(frozen=True, eq=False)
class Provider:
    """The defaults are the portable shape."""

    reasoning: Literal["never", "open turn", "with tools", "always"] = "open turn"
    reasoning_field: str | None = None  # The name it is sent under; by default, the one it came with.
    bound_thinking: bool = False  # Thinking is void once anything before it has changed.
    system: bool = True  # Otherwise the system text opens the first user message.
    alternate: bool = False  # User and assistant take strict turns, tool traffic aside.
    calls_need_tools: bool = False  # A request without `tools` may meet a template that knows no tool traffic.
    ends_with_input: bool = False  # The last message cannot be the assistant's.
    no_text: str | None = ""  # The content of an assistant message that only calls tools.
    blank_text: bool = True  # A user message may be empty.
    unknown_fields: bool = True
    part_fields: tuple[str, ...] = ()  # The provider's own fields of a content part, which are not unknown to it.
    names: Literal["any", "ascii", "none"] = "any"  # Those that a message may have in its `name` field.
    call_ids: str | None = None  # A pattern that each must match. With one, no two may be the same.
    signed_calls: bool = False  # Each step of the open turn needs a thought signature.
    image_links: bool = True
    result_media: bool = False  # A tool's result may hold images and files.

    @property
    def system_anywhere(self) -> bool:
        return self.system and not self.alternate


PORTABLE = Provider()
PROVIDERS = {
    "openai": Provider(
        reasoning="never",
        no_text=None,
        unknown_fields=False,
        part_fields=("prompt_cache_breakpoint",),
        names="ascii",
        call_ids=_SHORT_ID,
    ),
    "deepseek": Provider(reasoning="with tools", reasoning_field="reasoning_content"),
    "anthropic": Provider(
        bound_thinking=True, ends_with_input=True, no_text=None, blank_text=False, call_ids=_SHORT_ID
    ),
    "gemini": Provider(reasoning="never", no_text=None, signed_calls=True),
    "qwen": Provider(reasoning_field="reasoning_content"),
    "ollama": Provider(reasoning_field="reasoning", image_links=False),
    "mistral": Provider(
        reasoning="never",
        alternate=True,
        ends_with_input=True,
        unknown_fields=False,
        names="none",
        call_ids="[A-Za-z0-9]{9}",
    ),
    "gemma": Provider(reasoning="never", system=False, alternate=True, calls_need_tools=True),
}


def provider_named(name: str | None) -> Provider:
    if name is None:
        return PORTABLE
    if not isinstance(name, str) or name.lower() not in PROVIDERS:
        raise InputError(f"Unknown provider {short_repr(name)}. Leave it out, or use one of: {', '.join(PROVIDERS)}.")
    return PROVIDERS[name.lower()]


def format_named(name: object) -> str:
    if not isinstance(name, str) or name.lower() not in FORMATS:
        raise InputError(f"Unknown format {short_repr(name)}. Use one of: {', '.join(FORMATS)}.")
    return name.lower()


@cache  # Rows remember their items under the provider's identity.
def in_format(provider: Provider, format: str) -> Provider:
    """The rules for a provider's prompts in one of `FORMATS`."""
    if format == "chat":
        return provider
    native = replace(provider, names="none", unknown_fields=True, result_media=True, signed_calls=False)
    if format == "responses":  # An item needs the reasoning that came before it.
        return replace(native, reasoning="always", bound_thinking=False, call_ids="(?s).{1,64}")
    signs_thinking = provider is PORTABLE or provider.bound_thinking
    ids = "[A-Za-z0-9_-]+"
    return replace(native, bound_thinking=signs_thinking, ends_with_input=True, blank_text=False, call_ids=ids)
