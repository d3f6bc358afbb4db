"""One turn of a conversation: store the question, build the prompt, call the model, store the reply."""

from collections.abc import Callable, Generator, Mapping
from contextlib import closing
from typing import Any

from threadkeep._models.chat import ChatModel
from threadkeep._models.overflow import PromptTooLongError, was_truncated
from threadkeep._models.stream import Delta, Joiner, Reply
from threadkeep._records import Context
from threadkeep._session import Session
from threadkeep.errors import BudgetError, ModelError

_RETRIES = 4
_SHRINK = 0.6


class Turns:
    """Takes turns with one model, in any session.

    Args:
        budget: The most tokens for a prompt. It falls for good once the server takes only a shorter one.
        options: Fields for each request. `tools` among them are counted in the prompt.
        warn: Given one sentence for each thing that the user should know and that did not stop the turn.
    """

    def __init__(
        self,
        model: ChatModel,
        *,
        budget: int,
        system: str | None = None,
        options: Mapping[str, Any] | None = None,
        warn: Callable[[str], None],
    ) -> None:
        self.model, self.budget = model, budget
        self._system, self._options, self._warn = system, dict(options or {}), warn

    def ask(self, session: Session, question: str) -> None:
        """Store the question, unless it is a second try at one that got no reply."""
        message = {"role": "user", "content": question}
        if session.messages(last=1) != [message]:
            session.add(message)

    def preview(self, session: Session, question: str | None = None) -> Context:
        """The prompt that would be sent. Changes nothing."""
        return self._context(session, self.budget, question=question, preview=True)

    def answer(self, session: Session) -> Generator[Delta, None, Reply]:
        """Stream the model's next message, and store it.

        Whatever ends the stream early (an error, an interrupt, closing the generator), the part that came
        is stored, and its entry's metadata has `cut_short` with the reason.
        """
        budget, retries = self.budget, _RETRIES
        context = self._context(session, budget)
        while True:
            joiner = Joiner()
            try:
                yield from self._stream(session, context, joiner)
                break
            except PromptTooLongError as refused:
                if not retries or not joiner.reply().empty:
                    raise
                budget, retries = int(context.tokens * _SHRINK), retries - 1
                try:
                    context = self._context(session, budget)
                except BudgetError:
                    raise refused from None
        reply, endpoint = joiner.reply(), self.model.endpoint
        if reply.finish_reason is None:
            raise ModelError(f"{endpoint.host} stopped before the reply was complete. Try again.")
        if reply.empty:
            raise ModelError(f"{endpoint.model} gave an empty reply (finish reason: {reply.finish_reason}). Try again.")
        if retries < _RETRIES:
            self.budget = min(budget, self.budget)
            self._warn(f"The prompt was too long for {endpoint.model}, so the budget is now {self.budget:,} tokens.")
        self._report(context, reply)
        return reply

    def _context(self, session: Session, budget: int, **more: Any) -> Context:
        provider, tools = self.model.endpoint.provider, self._options.get("tools")
        return session.context(budget=budget, system=self._system, tools=tools, provider=provider, **more)

    def _stream(self, session: Session, context: Context, joiner: Joiner) -> Generator[Delta, None, None]:
        try:
            with closing(self.model.stream(context.messages, **self._options)) as chunks:
                yield from filter(any, map(joiner.add, chunks))
        finally:
            reply = joiner.reply()
            if not reply.empty:
                session.add(reply.message, metadata={"cut_short": reply.cut_short} if reply.cut_short else None)

    def _report(self, context: Context, reply: Reply) -> None:
        for sentence in context.degraded:
            self._warn(sentence)
        if context.clipped:
            self._warn("A message was too long for the budget, so the model saw only part of it. It is stored whole.")
        if was_truncated(context.messages, reply.prompt_tokens):
            setting = " (OLLAMA_CONTEXT_LENGTH)" if self.model.endpoint.provider == "ollama" else ""
            self._warn(
                f"The server seems to have truncated the prompt: it read {reply.prompt_tokens:,} tokens of about "
                f"{context.tokens:,}. Lower the budget, or raise the server's context length{setting}."
            )
        if reply.cut_short:
            self._warn(f"The reply was cut short (finish reason: {reply.cut_short}).")
