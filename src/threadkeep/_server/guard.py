"""What a request must pass before any route sees it: where it comes from, the token, and the body's limits."""

import base64
import hmac
import ipaddress
import re
import zlib
from collections.abc import Collection

import numpy as np
import zstandard
from fastapi import Request
from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from threadkeep._base.checks import short_repr
from threadkeep._server import grants
from threadkeep._server.errors import explain
from threadkeep.errors import InputError

MAX_BODY = 32 * 2**20
MAX_NESTING = 100
OPEN_PATHS = ("/health", "/ready")

_HOST = re.compile(r"(?:\[(?P<v6>[^\]]+)\]|(?P<name>[^:]+))(?::\d+)?")
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))
_STEPS = np.array([(byte in b"[{") - (byte in b"]}") for byte in range(256)], np.int8)
_EITHER_HEADER = zlib.MAX_WBITS + 32  # Has zlib tell gzip from deflate.
_OUR_HEADERS = "budget history profile recall session shared space task temporary timezone token user where".split()
_KEY_HEADERS = ("x-api-key", "x-threadkeep-token")


def is_loopback(host: str) -> bool:
    """Whether a name or an address can mean only this machine. No name is looked up."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class Guard:
    """ASGI middleware. A request that it lets through no longer carries the token, but has its grant."""

    def __init__(self, app: ASGIApp, token: str | None, origins: Collection[str] = ()) -> None:
        self._app, self._token, self._origins = app, token, origins

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        headers, request = MutableHeaders(scope=scope), Request(scope, receive)
        try:
            if self._token is None:
                _check_host(headers.get("host", ""))
            _check_origin(scope, headers, self._origins)
            if self._token is not None and scope["path"] not in OPEN_PATHS:
                scope["threadkeep.grant"] = _take_token(headers, self._token, scope["path"])
            _check_our_headers(headers, scope["path"])
            receive = replaying(await _body(request), receive)
            del MutableHeaders(scope=scope)["content-encoding"]  # Reading the body has copied the headers.
        except (HTTPException, ClientDisconnect, InputError) as refusal:
            return await (await explain(request, refusal))(scope, receive, send)
        return await self._app(scope, receive, send)


def replaying(body: bytes, receive: Receive) -> Receive:
    """For a request whose body has been read: gives that body once more, and then whatever `receive` gives."""
    unread = [body]

    async def replay() -> Message:
        return {"type": "http.request", "body": unread.pop()} if unread else await receive()

    return replay


def _check_our_headers(headers: Headers, path: str) -> None:
    """A misspelt switch must not be ignored, since it may be the one that keeps a chat private."""
    for name in headers:
        if name.startswith("x-threadkeep-") and name.removeprefix("x-threadkeep-") not in _OUR_HEADERS:
            known = ", ".join(each.title() for each in _OUR_HEADERS)
            raise InputError(f"There is no header {short_repr(name)}. After X-Threadkeep- comes one of {known}.")
    if "x-threadkeep-temporary" in headers and "/v1/" not in path:
        raise InputError('X-Threadkeep-Temporary is for the proxy. In a REST request, send "temporary": true.')


def _check_host(host: str) -> None:
    """A web page can point its own name at 127.0.0.1, and then only the name gives it away."""
    found = _HOST.fullmatch(host)
    if not (found and is_loopback(found["v6"] or found["name"])):
        raise HTTPException(403, f"The Host is {short_repr(host)}. Use localhost, or start the server with --token.")


def _check_origin(scope: Scope, headers: Headers, listed: Collection[str]) -> None:
    host, origin = headers.get("host", "").lower(), headers.get("origin")
    # A browser adds a saved password by itself, but never these. A page cannot set them without sending its Origin,
    # so one who has them and no Origin is a desktop app.
    has_key = headers.get("authorization", "").lower().startswith("bearer ") or any(map(headers.get, _KEY_HEADERS))
    if has_key and (origin is None or origin.lower() in listed):
        return
    followed_link = (scope["method"], scope["path"], headers.get("sec-fetch-dest")) == ("GET", "/", "document")
    foreign = headers.get("sec-fetch-site", "none") not in ("none", "same-origin") and not followed_link
    if foreign or (origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}")):
        step = "Call it from your own back end, or list the page with --allow-origin and send a token."
        raise HTTPException(403, f"Other web pages may not call this server. {step}")


def _take_token(headers: MutableHeaders, secret: str, path: str) -> grants.Grant | None:
    """Refuse the request, or leave in its headers only the key that is meant for the upstream.

    Returns the grant of a scoped token. That is the one that counts if the server's own token is there too.
    """
    found: list[grants.Grant | None] = []
    for name, prefix in (("x-threadkeep-token", ""), ("authorization", "Bearer "), ("x-api-key", "")):
        offered, key = _token_and_key(name, headers.get(name, ""))
        if (grant := grants.read(secret, offered)) or _same(offered, secret):
            found.append(grant)
            del headers[name]
            if key:
                headers[name] = prefix + key
    del headers["x-threadkeep-token"]
    if not found:
        step = "Send it as X-Threadkeep-Token, as the API key, or in a browser as the password."
        challenge = {"WWW-Authenticate": "Bearer"} if path.endswith("/mcp") else grants.CHALLENGE
        raise HTTPException(401, f"The token is missing or wrong. {step}", challenge)
    return next(filter(None, found), None)


def _token_and_key(header: str, value: str) -> tuple[str, str]:
    """An API key is `TOKEN`, or `TOKEN:KEY` with the upstream's."""
    scheme, _, credentials = value.partition(" ") if header == "authorization" else ("bearer", "", value)
    if scheme.lower() == "basic":
        return _password(credentials), ""
    token, _, key = credentials.strip().partition(":") if scheme.lower() == "bearer" else ("", "", "")
    return token, key


def _password(credentials: str) -> str:
    try:
        return base64.b64decode(credentials).decode("latin-1").partition(":")[2]
    except ValueError:
        return ""


def _same(offered: str, token: str) -> bool:
    return hmac.compare_digest(offered.encode(), token.encode())


async def _body(request: Request) -> bytes:
    too_large = HTTPException(413, f"The body is larger than {MAX_BODY // 2**20} MiB. Send less at a time.")
    if int(request.headers.get("content-length", 0)) > MAX_BODY:
        raise too_large
    pieces, size = [], 0
    async for piece in request.stream():  # A chunked body states no length.
        if (size := size + len(piece)) > MAX_BODY:
            raise too_large
        pieces.append(piece)
    body = _decompressed(b"".join(pieces), request.headers.get("content-encoding", "identity").strip().lower())
    if len(body) > MAX_BODY:
        raise too_large
    is_upload = request.headers.get("content-type", "").startswith("multipart/")
    if not is_upload and body.count(b"[") + body.count(b"{") > MAX_NESTING and _nesting(body) > MAX_NESTING:
        raise HTTPException(400, f"The body is nested more than {MAX_NESTING} levels deep. Flatten it.")
    return body


def _decompressed(body: bytes, encoding: str) -> bytes:
    """The body, or its first bytes if it would be larger than the limit."""
    try:
        if encoding == "zstd":
            return zstandard.ZstdDecompressor().stream_reader(body, read_across_frames=True).read(MAX_BODY + 1)
        if encoding in ("gzip", "deflate"):
            return zlib.decompressobj(_EITHER_HEADER).decompress(body, MAX_BODY + 1)
    except (zlib.error, zstandard.ZstdError) as error:
        raise HTTPException(400, f"The body is not valid {encoding}: {error}. Check its Content-Encoding.") from error
    if encoding != "identity":
        raise HTTPException(415, f"The Content-Encoding is {short_repr(encoding)}. Use gzip, deflate, zstd or none.")
    return body


def _nesting(body: bytes) -> int:
    """How deep JSON goes, found without parsing it, since a parser recurses."""
    unescaped = body.replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = np.frombuffer(unescaped.translate(None, _NOT_STRUCTURE), np.uint8)
    quoted = np.logical_xor.accumulate(marks == ord('"'))
    return int(_STEPS[marks[~quoted]].cumsum(dtype=np.int32).max(initial=0))
