"""The proxy's routes: swap the messages for a prompt from memory, and relay the answer untouched."""

import asyncio
import logging
import re
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from functools import cache, partial
from urllib.parse import quote, unquote_to_bytes
from weakref import WeakSet

from aiohttp import ClientResponse
from fastapi import APIRouter, FastAPI, Request, Response
from starlette.exceptions import HTTPException
from starlette.types import Receive, Scope, Send

from threadkeep._base.concurrency import await_despite_cancel
from threadkeep._base.json import decode, dumps
from threadkeep._memory import Memory
from threadkeep._models.overflow import is_overflow
from threadkeep._server.errors import no_route
from threadkeep._server.grants import grant_of, refusal
from threadkeep._server.proxy.apis import anthropic, chat, responses
from threadkeep._server.proxy.apis.protocol import Api
from threadkeep._server.proxy.events import EventReader
from threadkeep._server.proxy.request import fields_of, memory_request, split_path
from threadkeep._server.proxy.turn import ProxyTurn
from threadkeep._server.proxy.upstream import RawHeaders, Upstream, returned_headers
from threadkeep._server.settings import Settings
from threadkeep.errors import InputError, ThreadkeepError

_BASES = ("/v1", "/users/{ids:path}/v1", "/spaces/{ids:path}/v1", "/sessions/{ids:path}/v1")
_APIS: tuple[Api, ...] = (chat, anthropic, responses)
_NEEDS_NO_MEMORY = re.compile(
    r"/(models|embeddings|completions|moderations|rerank|audio|images|files|conversations)(/.+)?"
    r"|/messages/count_tokens|/responses/.+"
)
_KEEPS_NOTHING = re.compile(r"/models(/.+)?|/embeddings|/messages/count_tokens")
_TAKES_ITEMS = re.compile(r"/conversations(/[^/]+/items)?")
_ONLY_ANNOUNCES = ("response.created", "response.queued", "response.in_progress")
_REFUSALS = (400, 413, 415, 422)  # The fault is in what was sent.
_logger = logging.getLogger("threadkeep")


def router(memory: Memory, settings: Settings) -> APIRouter:
    """The routes are their APIs' makers' to describe, so the OpenAPI document leaves them out."""
    relays = WeakSet[asyncio.Future[None]]()

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[dict[str, Upstream | None]]:
        upstream = Upstream(settings.upstream) if settings.upstream else None
        yield {"upstream": upstream}
        if relays:  # uvicorn has cancelled them, but does not wait while they store the replies so far.
            await asyncio.wait(relays)
        if upstream:
            await upstream.close()

    async def relayed(request: Request) -> Response:
        route, body = unquote_to_bytes(split_path(request)["route"]).decode(errors="replace"), await request.body()
        api = next((api for api in _APIS if route == api.PATH), None)
        if api and request.method != "POST":
            raise HTTPException(405, "This route takes POST.", {"Allow": "POST"})
        if api is None and (not _NEEDS_NO_MEMORY.fullmatch(route) or {"", ".", ".."} & set(route.split("/")[1:])):
            raise no_route(request.url.path)
        if api is None and grant_of(request) and not _KEEPS_NOTHING.fullmatch(route):
            raise refusal("what the upstream keeps")
        if request.method == "POST" and _TAKES_ITEMS.fullmatch(route) and memory_request(request, body, settings):
            _refuse_items(body)
        upstream = _upstream(request)
        if api and (wanted := memory_request(request, body, settings)):
            if settings.user_from is None and "x-openwebui-user-id" in request.headers:
                warn_of_shared_memory()
            turn = ProxyTurn(memory, settings, api, wanted, body)
            return _Relay(relays, partial(_take_turn, upstream, request, turn))
        return _Relay(relays, partial(_pass_through, upstream, request, quote(route, safe="/:"), body))

    @cache
    def warn_of_shared_memory() -> None:
        _logger.warning("Open WebUI names its users, and this server does not read that. Pass --client open-webui.")

    routes = APIRouter(lifespan=lifespan, include_in_schema=False)
    for base in _BASES:
        for each in _APIS:
            routes.add_api_route(base + each.PATH, relayed, methods=["POST"])
        routes.add_api_route(base + "/models", relayed)
        routes.add_api_route(base + "/models/{model:path}", relayed)
        routes.add_api_route(base + "/{route:path}", relayed, methods=["GET", "POST", "DELETE"])
    return routes


def _refuse_items(body: bytes) -> None:
    if body and fields_of(body).get("items"):
        raise InputError("The model would not see items that only the upstream keeps. Send them as a request's input.")


def _upstream(request: Request) -> Upstream:
    upstream: Upstream | None = request.state.upstream
    if upstream is None:
        raise HTTPException(404, "This server has no model behind it. Start it with --upstream URL.")
    return upstream


class _Relay(Response):
    """Runs `answer`, and cancels it if the client hangs up, so that the model stops too. It joins `relays`."""

    def __init__(self, relays: WeakSet[asyncio.Future[None]], answer: Callable[[Send], Awaitable[None]]) -> None:
        super().__init__()
        self._relays, self._answer = relays, answer

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # The body has been read, so all that is left to receive is the disconnection.
        work, gone = asyncio.ensure_future(self._answer(send)), asyncio.ensure_future(receive())
        self._relays.add(work)
        try:
            await asyncio.wait([work, gone], return_when=asyncio.FIRST_COMPLETED)
        finally:
            gone.cancel()
            work.cancel()
            with suppress(asyncio.CancelledError):
                await await_despite_cancel(work)


async def _pass_through(upstream: Upstream, request: Request, path: str, body: bytes, send: Send) -> None:
    async with await upstream.call(request, path, body) as response:
        await _relay(upstream, response, None, send)


async def _take_turn(upstream: Upstream, request: Request, turn: ProxyTurn, send: Send) -> None:
    body = await turn.begin()
    while body:
        async with await upstream.call(request, turn.api.PATH, body) as response:
            if response.ok:
                is_streamed_response = turn.api is responses and response.content_type == "text/event-stream"
                opening, is_too_long = await _opening(upstream, response) if is_streamed_response else (b"", False)
                if is_too_long and (body := await turn.shortened()):
                    continue
                return await _relay(upstream, response, turn, send, opening)
            with upstream.failures():
                error = await response.read()
        too_long = is_overflow(response.status, error.decode(errors="replace"))
        body = await turn.shortened() if too_long else b""
    if response.status in _REFUSALS:
        await turn.withdraw()
    return await _send_whole(response, error, turn, send)


async def _opening(upstream: Upstream, response: ClientResponse) -> tuple[bytes, bool]:
    """A Responses stream up to its first news, and whether that is a failure because the prompt is too long."""
    reader, pieces = EventReader(), []
    with upstream.failures():
        async for piece in response.content.iter_any():
            pieces.append(piece)
            for event in reader.events(piece):
                if (kind := (event or {}).get("type")) not in _ONLY_ANNOUNCES:
                    return b"".join(pieces), kind in ("response.failed", "error") and is_overflow(400, dumps(event))
    return b"".join(pieces), False


async def _relay(
    upstream: Upstream, response: ClientResponse, turn: ProxyTurn | None, send: Send, opening: bytes = b""
) -> None:
    if response.content_type == "text/event-stream":
        return await _stream(upstream, response, turn, send, opening)
    with upstream.failures():
        body = await response.read()
    if turn:
        try:
            fields = decode(body)
        except (ValueError, RecursionError):  # The client is the one to say that this is no reply.
            fields = None
        if isinstance(fields, dict):
            await turn.keep(turn.api.answer(fields))
    return await _send_whole(response, body, turn, send)


async def _send_whole(response: ClientResponse, body: bytes, turn: ProxyTurn | None, send: Send) -> None:
    headers = [*_headers(response, turn), (b"content-length", b"%d" % len(body))]
    await send({"type": "http.response.start", "status": response.status, "headers": headers})
    await send({"type": "http.response.body", "body": body})


def _headers(response: ClientResponse, turn: ProxyTurn | None) -> RawHeaders:
    return [*returned_headers(response), *(turn.headers if turn else ())]


async def _stream(
    upstream: Upstream, response: ClientResponse, turn: ProxyTurn | None, send: Send, opening: bytes
) -> None:
    """Each piece goes on as it comes, except that one which ends the reply waits until the reply is stored."""
    await send({"type": "http.response.start", "status": response.status, "headers": _headers(response, turn)})
    api = turn.api if turn else next((api for api in _APIS if response.url.path.endswith(api.PATH)), chat)
    reader, listener, last = EventReader(), api.listener(), b""
    held = bytearray()

    def listen(piece: bytes) -> None:
        for event in reader.events(piece):
            listener.add(event)

    async def pass_on(piece: bytes) -> None:
        held.extend(piece)
        if turn:
            listen(piece)
            if listener.is_ending and (answer := listener.answer()).is_finished:
                if turn.expects_usage and not answer.usage:  # It comes in a last event of its own.
                    return
                await turn.keep(answer)
        piece, held[:] = bytes(held), b""
        await send({"type": "http.response.body", "body": piece, "more_body": True})

    try:
        try:
            with upstream.failures():
                await pass_on(opening)
                async for piece in response.content.iter_any():
                    await pass_on(piece)
        finally:
            if turn:
                listen(b"\n")
                await turn.keep(listener.answer())
        last = bytes(held)
    except HTTPException as error:  # The status has gone out, so the failure is told as the API tells one.
        last = b"%s\n\n%s\n\n" % (held, api.error_event(error.status_code, error.detail))
    except ThreadkeepError as error:
        last = b"\n\n%s\n\n" % api.error_event(503, str(error))
    await send({"type": "http.response.body", "body": last})
