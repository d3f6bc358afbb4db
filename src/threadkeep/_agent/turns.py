"""One turn: store the question, then build a prompt, call the model and run its tools until it answers."""

import logging
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from time import monotonic
from typing import Any, NamedTuple

from threadkeep._agent.async_bridge import Runner
from threadkeep._agent.toolbox import Toolbox
from threadkeep._base.concurrency import ProcessLock
from threadkeep._base.messages import Message, text_of
from threadkeep._base.types import Address
from threadkeep._codecs.chat.stream import Delta, Joiner, Reply
from threadkeep._engine.history_sync.exchange import add_question
from threadkeep._internal import log_of
from threadkeep._models.chat import ChatModel
from threadkeep._models.overflow import PromptTooLongError, ShrinkingPrompt, was_truncated
from threadkeep._records import Context
from threadkeep._session import Session
from threadkeep._tools.calls import failure
from threadkeep.errors import ModelError

LOWERED_SECONDS = 3600.0
_RETRIES = 4
_NOT_RUN = "This call was not run."
_STOPPED = "This call was interrupted. It may or may not have run."


class TurnScope(NamedTuple):
    """Whose turn it is and what it reads, as the caller gave them."""

    session: str
    user: str | None = None
    space: str | None = None
    shared: Sequence[str] | None = None
    where: Mapping[str, Any] | None = None
    temporary: bool = False


class TurnHandles(NamedTuple):
    """What differs from one call of an agent to the next."""

    session: Session
    tools: Toolbox
    runner: Runner
    shared: Sequence[str]
    where: Mapping[str, Any] | None


class Answer(NamedTuple):
    """The end of a turn: the text of the model's last message."""

    text: str


class _LoweredBudgets:
    """What a server's refusals have lowered, for one session and a while: the cause may be in it, or may pass."""

    def __init__(self) -> None:
        self._lock = ProcessLock()
        self._lowered: dict[Address, tuple[int, float]] = {}  # The budget, and until when.

    def get(self, session: Address, usual: int) -> int:
        budget, until = self._lowered.get(session, (usual, 0.0))
        return budget if monotonic() < until else usual

    def lower(self, session: Address, budget: int) -> None:
        with self._lock:
            now = monotonic()
            current = {address: entry for address, entry in self._lowered.items() if now < entry[1]}
            self._lowered = current | {session: (budget, now + LOWERED_SECONDS)}


@dataclass(kw_only=True)
class AgentLoop:
    """Takes turns with one model, in any session.

    Attributes:
        budget: The most tokens for a prompt. A session's falls for a while if the server takes only a shorter one.
        options: Fields for each request.
        warn: Given one sentence for each thing that the user should know and that did not stop the turn.
    """

    model: ChatModel
    budget: int
    system: str | None
    provider: str | None
    profile: int | None
    max_steps: int
    options: dict[str, Any]
    warn: Callable[[str], None] = logging.getLogger("threadkeep").warning
    _lowered: _LoweredBudgets = field(default_factory=_LoweredBudgets, init=False)

    def budget_for(self, session: Session) -> int:
        return self._lowered.get(log_of(session).address, self.budget)

    def take(self, turn: TurnHandles, question: Message) -> Generator[Delta | Answer, None, None]:
        """Yields an empty `Delta` once the question is stored, then the text as it comes, and last the `Answer`.

        Whatever ends it early (an error, an interrupt, closing the generator), the part of a reply that came is
        stored with `cut_short` in its metadata, and every stored call has a result.
        """
        add_question(log_of(turn.session), question)
        yield Delta()
        separator = ""
        for steps_left in reversed(range(self.max_steps)):
            options = self.options | {"tools": turn.tools.schemas}
            if turn.tools.schemas and not steps_left:
                options["tool_choice"] = "none"
            reply = yield from self._step(turn, options, separator)
            text, calls = text_of(reply.message), reply.message.get("tool_calls", [])
            if reply.cut_short or not calls:
                break
            self._answer_calls(turn, calls, run=bool(steps_left))
            separator = "\n\n" if text else separator
        else:
            raise ModelError(
                f"{self.model.endpoint.model} was still calling tools after {self.max_steps} steps. "
                "Ask it to go on, or raise max_steps."
            )
        refusal = reply.message.get("refusal")
        if not text and refusal and isinstance(refusal, str):
            text = refusal
            yield Delta(separator + text)
        if not text:
            raise self._empty(reply)
        yield Answer(text)

    def context(self, turn: TurnHandles, budget: int, **more: Any) -> Context:
        tools = turn.tools.schemas
        more |= {"profile": self.profile, "shared": turn.shared, "where": turn.where}
        return turn.session.context(budget=budget, system=self.system, tools=tools, provider=self.provider, **more)

    def _step(self, turn: TurnHandles, options: dict[str, Any], separator: str) -> Generator[Delta, None, Reply]:
        """Stream the model's next message, with `separator` before its text, and store it."""
        budget, said_too_long = self.budget_for(turn.session), False
        prompt = ShrinkingPrompt(partial(self.context, turn), budget, retries=_RETRIES, may_clip=True)
        while True:
            joiner = Joiner()
            try:
                with closing(self._stream(turn, prompt.context, options, joiner)) as deltas:
                    for delta in deltas:
                        yield delta._replace(text=separator + delta.text) if delta.text else delta
                        separator = "" if delta.text else separator
                break
            except PromptTooLongError as error:
                said_too_long |= not error.guessed
                if not (joiner.reply().empty and prompt.shrink()):
                    raise
        reply, endpoint = joiner.reply(), self.model.endpoint
        if reply.finish_reason is None:
            raise ModelError(f"{endpoint.host} stopped before the reply was complete. Try again.")
        if reply.empty:
            raise self._empty(reply)
        if said_too_long:
            self._lowered.lower(log_of(turn.session).address, prompt.budget)
            self.warn(f"The prompt was too long for {endpoint.model}, so the budget is now {prompt.budget:,} tokens.")
        elif prompt.shrunk:
            self.warn(f"{endpoint.host} refused the prompt without a reason, and took a shorter one.")
        self._report(prompt.context, reply)
        return reply

    def _stream(
        self, turn: TurnHandles, context: Context, options: dict[str, Any], joiner: Joiner
    ) -> Generator[Delta, None, None]:
        chunks, read_to_the_end = self.model.stream(context.messages, **options), False
        try:
            while (chunk := turn.runner.call(lambda: next(chunks, None))) is not None:
                if any(delta := joiner.add(chunk)):
                    yield delta
            read_to_the_end = True
        finally:
            turn.runner.afterwards(chunks.close)
            if not (reply := joiner.reply()).empty:
                metadata = {"cut_short": reply.cut_short} if reply.cut_short else None
                searchable = not turn.tools.only_consults_memory(reply.message)
                turn.session.add(
                    reply.message, metadata=metadata, searchable=searchable, context=context, usage=reply.usage
                )
                if reply.cut_short or not read_to_the_end:
                    self._answer_calls(turn, reply.message.get("tool_calls", []), run=False)

    def _answer_calls(self, turn: TurnHandles, calls: list[dict[str, Any]], *, run: bool) -> None:
        """Store a result for each call, each as soon as it is known."""
        waiting = [failure(call, _NOT_RUN) for call in calls]
        try:
            for call in calls if run else ():
                waiting[0] = failure(call, _STOPPED)
                turn.session.add(turn.tools.call(call, turn.runner), searchable=turn.tools.has_searchable_result(call))
                del waiting[0]
        finally:
            turn.session.add(waiting, searchable=False)

    def _empty(self, reply: Reply) -> ModelError:
        step = "Raise its limit on output tokens" if reply.finish_reason == "length" else "Try again"
        return ModelError(
            f"{self.model.endpoint.model} gave an empty reply (finish reason: {reply.finish_reason}). {step}."
        )

    def _report(self, context: Context, reply: Reply) -> None:
        for sentence in context.degraded:
            self.warn(sentence)
        if context.clipped:
            self.warn("A message was too long for the budget, so the model saw only part of it. It is stored whole.")
        if was_truncated(context.messages, reply.prompt_tokens):
            setting = " (OLLAMA_CONTEXT_LENGTH)" if self.model.endpoint.provider == "ollama" else ""
            self.warn(
                f"The server seems to have truncated the prompt: it read {reply.prompt_tokens:,} tokens of about "
                f"{context.tokens:,}. Lower the budget, or raise the server's context length{setting}."
            )
        if reply.cut_short:
            self.warn(f"The reply was cut short (finish reason: {reply.cut_short}).")
