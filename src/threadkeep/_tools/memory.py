"""`MemoryTools`: one user's memory, as tools for a model."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from datetime import tzinfo
from functools import partial
from typing import Any

from threadkeep._base import checks
from threadkeep._base.concurrency import run_in_thread
from threadkeep._base.json import dumps, json_copy
from threadkeep._base.messages import Message
from threadkeep._base.secrets import asks_for_password
from threadkeep._base.types import Address
from threadkeep._engine.facts.forget import ToolCaller, forget_fact
from threadkeep._internal import Internal
from threadkeep._recall.excerpt import excerpt
from threadkeep._recall.language.terms import terms
from threadkeep._recall.quote import escape_markers
from threadkeep._records import Fact, Hit
from threadkeep._tools.arguments import TOOLS, checked_arguments, schema_of
from threadkeep._tools.calls import failure, result, unknown
from threadkeep._tools.functions import as_function
from threadkeep._tools.reading import MessageReader
from threadkeep._tools.results import (
    LONGEST_TEXT,
    MOST_LISTED,
    MOST_TOKENS,
    ResultLimit,
    fact_record,
    message_record,
    shared_by,
)
from threadkeep.errors import InputError, ThreadkeepError

_MOST_FACTS = 3  # In one result: so many of the user's, and so many of the shared users'.


class MemoryTools:
    """Tools that reach one user's memory, or one anonymous session's, and nothing else. Get them from `Memory.tools`.

    Iterating gives them as plain functions, so the object can be the `tools=` of LangChain or pydantic-ai.

    Attributes:
        names: The tools' names, to tell their calls from those of your own tools.
        schemas: OpenAI tool schemas, for `tools=` of the request and of `Session.context`.
    """

    def __init__(
        self,
        memory: Internal,
        scope: Address,
        tokens: int = MOST_TOKENS,
        *,
        space: str | None = None,
        shared: Sequence[str] = (),
    ) -> None:
        self._memory, self._address, self._log = memory, scope, memory.log(scope, space)
        self._shared = shared
        self._erases_only_in_space = False  # MCP sets it for a token that sees what is in no space but cannot erase it.
        self._limit = ResultLimit(tokens, self._log.count)
        self.names = tuple(name for name, tool in TOOLS.items() if scope.user is not None or not tool.needs_user)
        self.schemas = [schema_of(name) for name in self.names]

    def __iter__(self) -> Iterator[Callable[..., str]]:
        self._memory.core.memory_tool_steps.expect_calls(self.names)
        return (as_function(name, self._run_for_framework) for name in self.names)

    def call(self, tool_call: Any) -> Message:
        """Run a tool call, a dict or the SDK's object, and return the tool message. Add it with `searchable=False`.

        Whatever the model got wrong, the message says so, in a text that starts with "Error:".
        """
        call = json_copy(tool_call, "tool_call")
        if not isinstance(call, dict) or not isinstance(call.get("id"), str) or not call["id"]:
            raise InputError(f"tool_call is {checks.short_repr(tool_call)}. Pass one item of a reply's tool_calls.")
        body = call["function"] if isinstance(call.get("function"), dict) else {}
        if body.get("name") not in self.names:
            return unknown(call, body.get("name"), self.names)
        try:
            return result(call, self._run(body["name"], body.get("arguments")))
        except ThreadkeepError as error:
            return failure(call, str(error))

    async def acall(self, tool_call: Any) -> Message:
        """`call`, awaited."""
        return await run_in_thread(partial(self.call, tool_call))

    def _run_for_framework(self, name: str, arguments: dict[str, Any]) -> str:
        text: str = self.call({"id": name, "function": {"name": name, "arguments": arguments}})["content"]
        return text

    def _run(self, name: str, arguments: object) -> str:
        """The result of one of `names`, as JSON. Raises `InputError` for arguments that will not do."""
        tools: dict[str, Callable[..., str]] = {
            "search_memory": self._search_memory,
            "read_memory": MessageReader(self._log, self._shared, self._limit, self._zone).read,
            "remember": self._remember,
            "forget_fact": self._forget_fact,
        }
        checked = checked_arguments(name, arguments)
        self._refuse_if_paused(name)
        return tools[name](**checked)

    def _refuse_if_paused(self, name: str) -> None:
        with self._log.reading() as reader:
            if reader.state.is_paused and name not in ("forget_fact", "read_memory"):
                raise InputError("The user has paused their memory. Go on without it.")

    def _search_memory(self, query: str) -> str:
        user, session = self._address
        anonymous_session, space = session if user is None else None, self._space()
        hits = self._memory.search(
            query, user=user, session=anonymous_session, limit=MOST_LISTED, space=space, shared=self._shared
        )
        facts = self._facts_like(query, space) + self._memory.shared_facts(self._shared, query, _MOST_FACTS)
        weights = dict.fromkeys(terms(query), 1.0)

        def shortened(text: str, size: int) -> str:
            return text if len(text) <= size else excerpt(text, weights, size)

        given = {hit.id: self._text_for(hit, query) for hit in hits}
        hits = [hit for hit in hits if any(map(str.isalnum, given[hit.id]))]
        texts, facts = [shortened(given[hit.id], LONGEST_TEXT) for hit in hits], self._masked(facts, query)

        def found(size: int) -> dict[str, Any]:
            messages = [
                message_record(hit.id, hit.at, hit.speaker, shortened(text, size)) | shared_by(hit.user, user)
                for hit, text in zip(hits, texts, strict=True)
            ]
            return {"messages": messages} | ({"facts": [fact_record(fact, size) for fact in facts]} if facts else {})

        return self._limit.fitted(found)

    def _text_for(self, hit: Hit, query: str) -> str:
        log = self._log if hit.user == self._address.user else self._log.of_user(hit.user or "")
        with log.reading() as reader:
            rows = list(reader.by_id([hit.id]).values())
        return log.texts_for_tools(rows, query).get(hit.id, "")

    def _masked(self, facts: Sequence[Fact], query: str = "") -> list[Fact]:
        mask = partial(self._memory.core.store.masked, passwords=not asks_for_password(query))
        return [replace(fact, text=mask(fact.text)) for fact in facts]

    def _remember(self, text: str, key: str | None = None) -> str:
        fact = self._memory.remember(text, user=self._address.user or "", key=key, space=self._space())
        return dumps({"remembered": fact.id})

    def _forget_fact(self, text: str | None = None, id: int | None = None) -> str:
        space = self._space()
        facts = self._memory.facts(user=self._address.user or "", space=space)
        named = [fact for fact in facts if _is_named(fact, text, id)]
        if not named:
            # Erasing is for good, so a near match is offered and not guessed at.
            near = self._facts_like(text or "", space) or facts[-_MOST_FACTS:]
            listed = self._limit.fitted(lambda size: [fact_record(fact, size) for fact in self._masked(near)])
            raise InputError(f"No fact matches, so none was erased. Pass a fact's exact text, or its id: {listed}")
        only_in = None
        if self._erases_only_in_space:
            only_in, named = space, [fact for fact in named if fact.space is not None]
            if not named:
                raise InputError("That fact holds in all of the user's spaces, so it cannot be erased from this one.")
        caller = ToolCaller(self._address.session, space)
        erased = sum(
            forget_fact(self._memory.core, self._address, fact.id, only_in=only_in, caller=caller, defer=True)
            for fact in named
        )
        return dumps({"forgotten": erased})

    def _facts_like(self, text: str, space: str | None) -> list[Fact]:
        user = self._address.user
        return self._memory.facts(user=user, query=text, limit=_MOST_FACTS, space=space) if user else []

    def _zone(self) -> tzinfo:
        return self._memory.zone(*self._address)

    def _space(self) -> str | None:
        with self._log.reading() as reader:
            return reader.state.space


def _is_named(fact: Fact, text: str | None, id: int | None) -> bool:
    """Given both a text and an id, the fact must have both."""
    if not text:
        return fact.id == id
    return _comparable(fact.text) == _comparable(text) and id in (None, fact.id)


def _comparable(text: str) -> str:
    """The same for a fact as it is stored and as a model copies it from the prompt."""
    return " ".join(escape_markers(text).casefold().split()).removeprefix("- ").rstrip(".。")
