"""The memory's side of one request to the proxy: store what is new, build the prompt, store the reply."""

import logging
import re
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import cache, partial
from urllib.parse import quote

from threadkeep._base.json import to_bytes, to_json, without_surrogates
from threadkeep._base.messages import text_of
from threadkeep._base.turn_record import record_of
from threadkeep._base.types import END, Address, utc_offset_of
from threadkeep._codecs.registry import CODECS
from threadkeep._context.clip import clip_text
from threadkeep._context.options import PromptOptions
from threadkeep._context.providers import Provider, in_format, provider_named
from threadkeep._engine.history_sync.references import has_reference
from threadkeep._engine.history_sync.sync import sync_of
from threadkeep._engine.prompts import OvertakenError
from threadkeep._engine.session_log import SessionLog
from threadkeep._internal import internal, log_of
from threadkeep._memory import Memory
from threadkeep._models.overflow import ShrinkingPrompt, was_truncated
from threadkeep._records import Context
from threadkeep._server.grants import refusal
from threadkeep._server.proxy.apis.protocol import Answer, Api, Asked
from threadkeep._server.proxy.carried import placed, within_budget
from threadkeep._server.proxy.request import MemoryRequest, fields_of
from threadkeep._server.proxy.storing import Stored, store_request, with_lasting_items
from threadkeep._server.settings import Settings
from threadkeep.errors import BudgetError, InputError

_RETRIES = 3
_INJECTED_SHARE = 4  # One part in this many of the budget is the most for what a client injects.
_SUSPECT_SHARE = 0.85  # Counting a prompt again is slow, so it is done only if the model read less of it than this.
_INJECTED = "<context from the application>\n{}\n</context>"
_ASKS_FOR_USAGE = re.compile(rb'"include_usage"\s*:\s*true')
_logger = logging.getLogger("threadkeep")


class ProxyTurn:
    """Call `begin` first. Each call runs in a thread, in order with the others on its session."""

    _asked: Asked

    def __init__(self, memory: Memory, settings: Settings, api: Api, request: MemoryRequest, body: bytes) -> None:
        self.api, self.expects_usage = api, bool(_ASKS_FOR_USAGE.search(body))
        core = log_of(
            internal(memory).handle(request.session or "default", request.user, request.space, request.is_temporary)
        ).core
        self._sync, self._settings, self._request, self._body = sync_of(core), settings, request, body
        # Requests that name no session are ordered among themselves, as their session is not known yet.
        self._named = SessionLog(core, Address(request.user, request.session or ""), request.space)
        self._stored: Stored | None = None
        self._prompt: ShrinkingPrompt | None = None
        self._has_warned = False

    @property
    def headers(self) -> list[tuple[bytes, bytes]]:
        """For the response. They name the session, unless the request was no part of one."""
        if self._stored is None:
            return []
        return [(b"x-threadkeep-session", quote(to_bytes(self._stored.exchange.log.address.session), safe="").encode())]

    async def begin(self) -> bytes:
        """Store the request's messages, and return the body for the upstream."""
        try:
            return await self._named.in_order(self._begin)
        except BudgetError:
            await self.withdraw()
            raise

    async def shortened(self) -> bytes:
        """A body with less history, or an empty one if there are no more tries or only clipping would shorten it."""
        if self._prompt is None:
            return b""
        refused_tokens = self._prompt.context.tokens
        try:
            if not await self._named.in_order(self._prompt.shrink):
                return b""
        except OvertakenError:
            return b""
        _logger.warning("A prompt of %d tokens was too long for the model. Lower --budget.", refused_tokens)
        return to_json(self.api.upstream_fields(self._asked, self._prompt.context))

    async def keep(self, answer: Answer) -> None:
        """Store the reply. Given it again with more in it, store that in its place."""
        if self._stored:
            await self._named.in_order(partial(self._keep, self._stored, answer))

    async def withdraw(self) -> None:
        """Supersede what was refused. A client that sends only what is new has no other way to."""
        if self._stored:
            await self._named.in_order(self._stored.exchange.withdraw)

    def _begin(self) -> bytes:
        asked = self._asked = self.api.read(fields_of(self._body), self._named)
        if not asked.rows:
            raise InputError("The request has no message to answer. Send one besides the system message.")
        if self._request.is_scoped and any(map(has_reference, asked.rows)):  # The upstream would look it up.
            raise refusal("an item that is not in this memory")
        for row in asked.rows:
            row.utc_offset = self._utc_offset()
        for _ in range(_RETRIES):
            with suppress(OvertakenError):  # Another request has rewritten the session since this one was stored.
                return self._store_and_build(asked)
        return self._store_and_build(asked)

    def _store_and_build(self, asked: Asked) -> bytes:
        stored = self._stored = store_request(self._named, self._sync, self._request, asked)
        if stored is None:
            return self._body
        log, budget = stored.exchange.log, self._request.budget
        asked = self._asked = with_lasting_items(log, asked)
        options = self._options(stored)
        carried, reserve = within_budget(asked.carried if options.provider.system_anywhere else (), budget, log.count)
        reserve += log.count(asked.reply_schema)

        def context(tokens: int) -> Context:
            if not carried:
                return log.context(replace(options, budget=tokens))
            prompt = placed(log.sourced_prompt(replace(options, budget=tokens)), asked.rows, carried)
            return replace(prompt.context, request=CODECS[options.format].encode(prompt, log.count))

        try:
            self._prompt = ShrinkingPrompt(context, max(budget - reserve, 0), retries=_RETRIES, may_clip=False)
        except BudgetError as error:
            raise BudgetError(error.needed + reserve, budget) from None
        return to_json(self.api.upstream_fields(asked, self._prompt.context))

    def _options(self, stored: Stored) -> PromptOptions:
        request, asked, log = self._request, self._asked, stored.exchange.log
        injected = "\n\n".join(stored.injected).replace("</context>", "</ context>")
        injected = clip_text(injected, request.budget // _INJECTED_SHARE, log.count)
        provider = in_format(provider_named(self._settings.provider), self.api.FORMAT)
        provider = _with_all_reasoning(provider) if asked.fields.get("preserve_thinking") else provider
        moved_up = [] if provider.system_anywhere else [text_of(each.item) for each in asked.carried]
        texts = [asked.system, *moved_up, injected and _INJECTED.format(injected)]
        goes_on_with_reply = self.api.FORMAT != "chat" and asked.rows[-1].message["role"] == "assistant"
        return PromptOptions(
            budget=request.budget,
            max_messages=END,
            system=without_surrogates("\n\n".join(filter(None, texts))),
            tools=asked.tools,
            recall=request.recall,
            profile=request.profile,
            provider=_ending_with_reply(provider) if goes_on_with_reply else provider,
            format=self.api.FORMAT,
            count=log.count,
            timezone=request.timezone,
            where=request.where,
            shared=request.shared,
            anchor=stored.anchor,
        )

    def _utc_offset(self) -> int | None:
        """It is stored with the messages, so that background work such as a summary knows the user's zone."""
        zone = self._request.timezone
        return None if zone is None else utc_offset_of(datetime.now(zone))

    def _keep(self, stored: Stored, answer: Answer) -> None:
        row, kept = answer.row, stored.exchange.reply
        record = record_of(self._prompt.context, answer.usage) if self._prompt else None
        if row and not (
            kept and (kept.stored, kept.original) == (self._named.as_stored([row])[0].stored, row.original)
        ):
            row.utc_offset, row.record = self._utc_offset(), record
            stored.exchange.keep_reply(row, complete=answer.is_finished)
        if self._prompt and answer.prompt_tokens and not self._has_warned:
            self._warn_if_truncated(self._prompt.context, answer.prompt_tokens)

    def _warn_if_truncated(self, context: Context, read: int) -> None:
        if read < _SUSPECT_SHARE * context.tokens and was_truncated(context.messages, read):
            self._has_warned = True
            advice = "Lower --budget, or raise the model's context length (OLLAMA_CONTEXT_LENGTH on Ollama)."
            _logger.warning("The model read %s of %d tokens. %s", read, context.tokens, advice)


@cache
def _with_all_reasoning(provider: Provider) -> Provider:
    return replace(provider, reasoning="always")


@cache  # Rows remember their items under the provider's identity.
def _ending_with_reply(provider: Provider) -> Provider:
    """For a client that has the model go on with a paused or prefilled reply."""
    return replace(provider, ends_with_input=False)
