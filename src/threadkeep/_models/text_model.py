"""A model that background work asks for text: a model string, a LangChain model or a function."""

import inspect
import re
from collections.abc import Awaitable, Callable
from typing import Any, Protocol, TypeVar

from threadkeep._base import checks
from threadkeep._base.concurrency import DeadlineError, ProcessLock, call_with_deadline
from threadkeep._base.messages import Message, text_of, written_text
from threadkeep._base.tokens import cl100k, log_tokens
from threadkeep._codecs.chat.stream import Joiner, Reply
from threadkeep._models.chat import ChatModel
from threadkeep._models.client import BadRequestError
from threadkeep._models.endpoints import endpoint_for
from threadkeep._models.overflow import PromptTooLongError, is_overflow, was_truncated
from threadkeep.errors import InputError, ModelError

USAGE_KEYS = ("calls", "failures", "input_tokens", "output_tokens")

_OLLAMA_INPUT_TOKENS = 2500  # Its default context is 4,096, and it cuts a longer prompt without a word.
_NO_THINKING: dict[str | None, dict[str, Any]] = {
    "deepseek": {"thinking": {"type": "disabled"}},
    "qwen": {"enable_thinking": False},
    "ollama": {"reasoning_effort": "none"},
}
_JSON = {"response_format": {"type": "json_object"}}
_STREAM = "stream"
_MOST_DETAIL = 200

T = TypeVar("T")


class ModelSettings(Protocol):
    """What a `TextModel` is made from."""

    @property
    def model(self) -> Any: ...
    @property
    def base_url(self) -> str | None: ...
    @property
    def api_key(self) -> str | None: ...
    @property
    def timeout(self) -> float: ...
    @property
    def input_tokens(self) -> int | None: ...


def check_settings(settings: ModelSettings, option: str, *, least_input: int) -> None:
    model = settings.model
    if not (isinstance(model, str) or callable(model) or hasattr(model, "invoke")):
        raise InputError(
            f"{option} is {checks.short_repr(model)}. Pass a model string, or a function from messages to text."
        )
    checks.optional_number(settings.input_tokens, "input_tokens", least_input)
    checks.seconds(settings.timeout, "timeout")
    checks.optional_identifier(settings.base_url, "base_url")
    checks.secret(settings.api_key, "api_key")


class TextModel:
    """Accepts only a whole reply. Safe to share between threads. `usage` counts every call, failed ones too."""

    def __init__(self, settings: ModelSettings, role: str, usual_input: int = 6000) -> None:
        """`role` is what errors call the model, such as "summariser"."""
        self._settings, self._role = settings, role
        self._chat = None
        if isinstance(settings.model, str):
            endpoint = endpoint_for(settings.model, base_url=settings.base_url, api_key=settings.api_key)
            self._chat = ChatModel(endpoint, timeout=settings.timeout, retries=0)  # The caller backs off.
        on_ollama = self._chat and self._chat.endpoint.provider == "ollama"
        self.input_tokens = settings.input_tokens or (_OLLAMA_INPUT_TOKENS if on_ollama else usual_input)
        self.usage = dict.fromkeys(USAGE_KEYS, 0)
        self._counting = ProcessLock()
        self._refused: set[str] = set()  # Options that the server has named in a refusal.

    def complete(self, request: list[Message], max_tokens: int) -> str:
        """The reply's text. Raises `ModelError`, or its kind `PromptTooLongError`, unless it is whole."""
        return self._complete(request, max_tokens, {}, str)

    def complete_json(self, request: list[Message], max_tokens: int, read: Callable[[str], T]) -> T:
        """Like `complete`, in the server's JSON mode if it has one. The call has failed if `read` raises."""
        return self._complete(request, max_tokens, _JSON, read)

    def _complete(self, request: list[Message], max_tokens: int, mode: dict[str, Any], read: Callable[[str], T]) -> T:
        reply, failed = Reply(message={"role": "assistant"}, finish_reason=None, usage={}), True
        try:
            reply = self._ask_server(request, max_tokens, mode) if self._chat else self._ask_object(request)
            if was_truncated(request, reply.prompt_tokens):
                raise PromptTooLongError("The server read only part of the request. Lower input_tokens.")
            if reply.cut_short:
                raise ModelError(f"The reply was cut short ({reply.cut_short}).")
            if not (text := text_of(reply.message).strip()):
                raise ModelError("The reply was empty.")
            answer, failed = read(text), False
            return answer
        finally:
            self._count(request, reply, failed=failed)

    def close(self) -> None:
        if self._chat:
            self._chat.close()

    def _ask_server(self, request: list[Message], max_tokens: int, mode: dict[str, Any]) -> Reply:
        """An option that a refusal names is left out from then on. A server that names `stream` is asked for one."""
        assert self._chat
        refused = set(self._refused)
        no_thinking = _NO_THINKING.get(self._chat.endpoint.provider, {})
        # Where thinking cannot be turned off, a limit could be spent before the answer began.
        limit = {"max_tokens": max_tokens} if no_thinking.keys() - refused else {}
        options = {name: value for name, value in (no_thinking | limit | mode).items() if name not in refused}
        try:
            if _STREAM not in refused:
                return self._chat.complete(request, **options)
            joiner = Joiner()
            for chunk in self._chat.stream(request, **options):
                joiner.add(chunk)
            return joiner.reply()
        except BadRequestError as error:
            said = error.said.lower().replace("json_object", "response_format").replace("json mode", "response_format")
            named = [
                name for name in (*options, _STREAM) if re.search(rf"(?<![a-z]){name}", said) and name not in refused
            ]
            if not named:
                raise
            self._refused.add(named[0])
        return self._ask_server(request, max_tokens, mode)

    def _ask_object(self, request: list[Message]) -> Reply:
        """Call the model in a thread of its own: a hung call is left behind, and no callbacks are inherited."""
        model, seconds = self._settings.model, self._settings.timeout

        def run() -> Any:
            answer = getattr(model, "invoke", model)([dict(message) for message in request])
            return _awaited(answer) if inspect.isawaitable(answer) else answer

        try:
            answer = call_with_deadline(self._role, run, seconds)
        except DeadlineError:
            raise ModelError(f"The {self._role} gave no reply in {seconds:g} s.") from None
        except BaseException as error:  # The user's code may raise anything.
            kind = PromptTooLongError if is_overflow(getattr(error, "status_code", None), str(error)) else ModelError
            detail = " ".join(str(error).split())[:_MOST_DETAIL].rstrip(".")
            raise kind(f"The {self._role} raised {type(error).__name__}: {detail}.") from error
        return _reply(answer, self._role)

    def _count(self, request: list[Message], reply: Reply, *, failed: bool) -> None:
        """Add a call to `usage`, by the server's own figures where it gives them."""
        written = reply.usage.get("completion_tokens")
        with self._counting:
            self.usage["calls"] += 1
            self.usage["failures"] += failed
            if reply.finish_reason:
                self.usage["input_tokens"] += reply.prompt_tokens or sum(map(log_tokens, request))
                self.usage["output_tokens"] += (
                    written if isinstance(written, int) else cl100k(written_text(reply.message))
                )


def _awaited(answer: Awaitable[Any]) -> Any:
    import asyncio

    return asyncio.run(asyncio.wait_for(answer, None))


def _reply(answer: Any, role: str) -> Reply:
    """The `Reply` for what a model object returned: text, or a LangChain message."""
    text = answer if answer is None or isinstance(answer, str) else getattr(answer, "text", answer)
    if not isinstance(text, str | None):
        raise ModelError(f"The {role} returned a {type(answer).__name__}. It must return text.")
    details = getattr(answer, "response_metadata", {})
    reason = next(filter(None, map(details.get, ("finish_reason", "stop_reason", "done_reason"))), "stop")
    if str(reason).lower() == "max_tokens" or details.get("status") == "incomplete":
        reason = "length"
    counted = getattr(answer, "usage_metadata", None) or {}
    usage = {"prompt_tokens": counted.get("input_tokens"), "completion_tokens": counted.get("output_tokens")}
    message = {"role": "assistant", "content": str(text or "")}
    return Reply(message=message, finish_reason=reason, usage=usage)
