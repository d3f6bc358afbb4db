"""`ChatMessageHistory`, for `RunnableWithMessageHistory`. Nothing else needs its deprecated base class."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from langchain_core.chat_history import BaseChatMessageHistory
from langchain_core.messages import BaseMessage

from threadkeep._async import AsyncMemory
from threadkeep._base import checks
from threadkeep._base.filters import checked_shared
from threadkeep._base.types import END
from threadkeep._codecs.langchain import unchanged_source
from threadkeep._codecs.protocol import SourcedPrompt
from threadkeep._context.options import PromptOptions
from threadkeep._context.providers import PORTABLE
from threadkeep._internal import internal, log_of
from threadkeep._memory import Memory
from threadkeep.adapters._settings import blocking
from threadkeep.adapters.langchain._convert import from_chat, from_row, to_row


class _View(NamedTuple):
    """A prompt, kept for as long as the session stays at `version`."""

    version: tuple[int, ...]
    prompt: SourcedPrompt


class ChatMessageHistory(BaseChatMessageHistory):
    """The conversation (`user`, `session`). Every message is kept, whatever `messages` shows.

    With `budget` or `max_messages`, `messages` is the recent turns that fit, after a system message with
    any facts and summary. It has no recall, because a history is read before the question is known.
    `space` is the session's, and the facts of `shared` users follow the user's own. A `temporary` one reads no
    memory and leaves none, and goes on only within this process.
    """

    def __init__(
        self,
        memory: Memory | AsyncMemory,
        session: str,
        *,
        user: str | None = None,
        budget: int | None = None,
        max_messages: int | None = None,
        space: str | None = None,
        shared: Sequence[str] | None = None,
        temporary: bool = False,
    ) -> None:
        self._session = internal(blocking(memory)).handle(session, user, space, temporary)
        self._shared = checked_shared(shared, user)
        self._log = log_of(self._session)
        self._budget = checks.optional_number(budget, "budget")
        self._max_messages = checks.optional_number(max_messages, "max_messages", 1)
        self._view: _View | None = None

    @property
    def messages(self) -> list[BaseMessage]:  # type: ignore[override]
        if self._budget is None and self._max_messages is None:
            return [from_row(row) for row in self._log.read()]
        prompt = list(self._current_view().prompt.messages)
        # The last step's missing results may be the very next input, so they get no stand-ins.
        while prompt and prompt[-1].message["role"] == "tool" and not prompt[-1].sources:
            prompt.pop()
        return [from_row(row) if (row := unchanged_source(sent)) else from_chat(sent.message) for sent in prompt]

    def add_messages(self, messages: Sequence[BaseMessage]) -> None:
        """Store `messages`, all or none. A streamed chunk is stored as a whole message."""
        self._log.append([to_row(message) for message in messages])

    def clear(self) -> None:
        self._session.clear()

    async def aget_messages(self) -> list[BaseMessage]:
        return await self._log.in_order(lambda: self.messages)

    async def aadd_messages(self, messages: Sequence[BaseMessage]) -> None:
        await self._log.in_order(partial(self.add_messages, messages))

    async def aclear(self) -> None:
        await self._log.in_order(self.clear)

    def _current_view(self) -> _View:
        """The same view until the session changes or one of its facts goes.

        The wrapper reads the history again after the reply, and takes its length to tell which messages
        are new. A summary that arrived in between would have it store old ones again.
        """
        with self._log.reading() as reader:
            state, facts = reader.state, reader.facts()
        for user in self._shared:
            with self._log.of_user(user).reading() as reader:
                facts += [replace(fact, shared_by=user) for fact in reader.facts()]
        version, view = (state.epoch, state.session_pk, state.messages), self._view
        if view is None or view.version != version or any(fact not in facts for fact in view.prompt.context.facts):
            options = PromptOptions(
                budget=END if self._budget is None else self._budget,
                max_messages=self._max_messages or END,
                system="",
                tools=None,
                recall=0,
                provider=PORTABLE,
                count=self._log.count,
                shared=self._shared,
                is_recorded=True,
            )
            view = self._view = _View(version, self._log.sourced_prompt(options))
        return view
