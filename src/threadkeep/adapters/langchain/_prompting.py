"""One model call: the log is synced with the graph's messages, the prompt is built from it, and the reply is stored."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from langchain_core.messages import BaseMessage
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.constants import CONFIG_KEY_CHECKPOINTER

from threadkeep._base.messages import text_part
from threadkeep._codecs.langchain import unchanged_source
from threadkeep._codecs.protocol import with_sources
from threadkeep._context.report import BuiltPrompt
from threadkeep._engine.session_log import SessionLog
from threadkeep.adapters._settings import PromptSettings, Reach
from threadkeep.adapters.langchain._convert import from_chat, to_row
from threadkeep.adapters.langchain._message_cache import MessageCache
from threadkeep.adapters.langchain._threads import Threads


@dataclass(frozen=True)
class Prompter:
    """Builds the prompts and stores the replies of a graph's model, for the middleware and `with_memory`."""

    threads: Threads
    settings: PromptSettings
    reach: Reach

    def prompt(
        self, config: Mapping[str, Any], history: Sequence[Any], system: BaseMessage | None, tools: Sequence[Any]
    ) -> list[BaseMessage]:
        log = self.threads.log_of(config).for_turn()
        settings = self.reach.applied(self.settings, config, log.address.user)
        schemas = [tool if isinstance(tool, dict) else convert_to_openai_tool(tool) for tool in tools]
        with self.threads.holding(log) as cache:
            self._sync(log, cache, config, history)
            options = settings.options(str(system.text) if system else "", schemas, log.count)
            messages = _langchain_messages(log.prompt(options), cache)
        if system and messages and messages[0].type == "system":
            messages[0] = _extended(system, messages[0])
        return messages

    def keep(self, config: Mapping[str, Any], history: Sequence[Any]) -> None:
        log = self.threads.log_of(config)
        with self.threads.holding(log) as cache:
            self._sync(log, cache, config, history)

    def revise(self, config: Mapping[str, Any], history: Sequence[Any]) -> None:
        """Store the last turn's replies and results again, if they have been rewritten."""
        log = self.threads.log_of(config)
        turn = list(takewhile(lambda message: message.type != "human", reversed(history)))
        with self.threads.holding(log) as cache:
            with log.reading() as reader:
                cache.catch_up(reader)
            rows = [
                found.row if (found := cache.find(message)) else to_row(message)
                for message in map(cache.as_stored, turn)
            ]
            if rewritten := cache.rewritten(turn, rows):
                self.threads.sync(log).amend(log, rewritten)

    def _sync(self, log: SessionLog, cache: MessageCache, config: Mapping[str, Any], history: Sequence[Any]) -> None:
        with log.reading() as reader:
            cache.catch_up(reader)
        rows, fingerprints = cache.history(history, strict=True)
        # Without a checkpointer, or in a subgraph, the state may hold this run's messages alone.
        values = config["configurable"]
        saved = values.get(CONFIG_KEY_CHECKPOINTER) is not None and "|" not in values.get("checkpoint_ns", "")
        opens_the_log = bool(rows and rows[0].id and rows[0].original and not rows[0].position)
        resent = opens_the_log and getattr(history[0], "id", None) is not None
        partial = not (saved or resent)
        if partial and (rewritten := cache.rewritten(history, rows)):  # As by a middleware that redacts.
            self.threads.sync(log).amend(log, rewritten)
        with self.threads.sync(log).syncing(log, rows, fingerprints=fingerprints, partial=partial) as writer:
            cache.catch_up(writer)


def _langchain_messages(built: BuiltPrompt, cache: MessageCache) -> list[BaseMessage]:
    """The prompt, with the framework's own message wherever one is sent unchanged."""
    window = {entry: cache.by_entry[entry].row for entry in built.context.window if entry in cache.by_entry}
    messages = []
    for sent in with_sources(built, window).messages:
        row = unchanged_source(sent)
        messages.append(cache.by_entry[row.id].copy() if row else from_chat(sent.message))
    return messages


def _extended(system: BaseMessage, built: BaseMessage) -> BaseMessage:
    """The caller's system message, its blocks and cache marks intact, followed by the facts and the summary."""
    if isinstance(system.content, str) or not built.text.startswith(system.text):
        return system.model_copy(update={"content": built.content})
    added = built.text.removeprefix(system.text)
    if not added:
        return system
    return system.model_copy(update={"content": [*system.content, text_part(added)]})
