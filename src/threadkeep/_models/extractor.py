"""The `extractor=` option."""

from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from threadkeep._base import checks
from threadkeep._models.text_model import check_settings


@dataclass(frozen=True)
class Extractor:
    """A model that learns facts, with settings. Where the defaults do, pass `model` itself as `extractor=`.

    Args:
        model: A model string such as `"deepseek:deepseek-flash"`, a LangChain chat model, or a function
            from a list of chat messages to text.
        batch: The most user messages that one call reads. A call is made as soon as this many are waiting.
        wait: The seconds after which fewer than that are read.
        input_tokens: The most for one request. By default 16,000, or 2,500 on Ollama.
        timeout: The seconds to wait for a reply.
        base_url: The server, if it is not the provider's usual one.
        api_key: By default, the provider's usual variable.
    """

    model: Any
    _: KW_ONLY
    batch: int = 20
    wait: float = 600.0
    input_tokens: int | None = None
    timeout: float = 120.0
    base_url: str | None = field(default=None, repr=False)
    api_key: str | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        check_settings(self, "extractor", least_input=1500)
        checks.number(self.batch, "batch", 1)
        checks.seconds(self.wait, "wait")
