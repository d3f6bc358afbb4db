"""An OpenAI-compatible server on loopback that follows a script and records what it is sent.

    scripted.script("你好", Fail(429, "Slow down"), Say("cut off here", drop_after=2))

Each request for a completion or for embeddings takes the next step, and `scripted.default` once there are none.
A step is a text, a `Say`, a `Fail`, a `Relay`, or a function from the `Request` to one of those.
"""

import hashlib
import http.client
import json
import threading
from collections import deque
from contextlib import closing, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest


@dataclass
class Request:
    path: str
    headers: dict  # Names are in lower case.
    body: dict

    @property
    def messages(self):
        return self.body["messages"]

    @property
    def text(self):
        return "\n".join(str(message.get("content")) for message in self.messages)


@dataclass
class Say:
    """A completion, streamed if the request asks for that; for embeddings, vectors made from the texts' hashes."""

    text: str | None = "OK"
    fields: dict = field(default_factory=dict)  # More of the message, such as tool_calls.
    finish_reason: str | None = "stop"
    prompt_tokens: int | None = None  # Without it, no usage is reported.
    chunks: list | None = None  # The exact chunks to stream, in place of the above.
    delay: float = 0  # Seconds before the response.
    drop_after: int | None = None  # Hang up after this many chunks; with 0, before any response.
    hold_after: int | None = None  # Wait for `Scripted.release` after this many chunks; with 0, before any response.


@dataclass
class Fail:
    """A response given as it is. `message` becomes OpenAI's error body unless there is a `body`: JSON or bytes."""

    status: int = 500
    message: str = "The server had an error"
    body: object = None
    # Retries need not keep a test waiting.
    headers: dict = field(default_factory=lambda: {"retry-after-ms": "1"})


@dataclass
class Relay:
    """Pass the request to a real server, and its response back."""

    url: str


def chunk(finish_reason=None, **delta):
    choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
    return {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1, "model": "m", "choices": [choice]}


def vector(text, dimensions=8):
    return [byte / 127.5 - 1 for byte in hashlib.shake_128(ascii(text).encode()).digest(dimensions)]


class Scripted:
    def __init__(self):
        self.requests = []
        self.default = Say()
        self.embed = vector
        self.release = threading.Event()
        self._steps = deque()
        self._closed = threading.Event()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.scripted = self
        self.host = f"127.0.0.1:{self._server.server_port}"
        self.url = f"http://{self.host}/v1"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def script(self, *steps):
        self._steps.extend(steps)

    def close(self):
        self._closed.set()
        self.release.set()
        self._server.shutdown()
        self._server.server_close()

    def _step(self, request):
        try:
            step = self._steps.popleft()
        except IndexError:
            step = self.default
        step = step(request) if callable(step) else step
        return Say(step) if isinstance(step, str) else step


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        with suppress(ConnectionError):  # Clients hang up on purpose.
            super().handle()

    def do_GET(self):
        if self._record({}).path != "/v1/models":
            return self._send(404, b"404 page not found")
        model = {"id": "scripted", "object": "model", "created": 1, "owned_by": "tests"}
        return self._send(200, {"object": "list", "data": [model]})

    def do_POST(self):
        scripted = self.server.scripted
        request = self._record(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        if request.path not in ("/v1/chat/completions", "/v1/embeddings"):
            return self._send(404, b"404 page not found")
        step = scripted._step(request)
        if isinstance(step, Relay):
            return self._relay(step, request)
        if isinstance(step, Fail):
            body = {"error": {"message": step.message}} if step.body is None else step.body
            return self._send(step.status, body, step.headers)
        scripted._closed.wait(step.delay)
        if not self._goes_on(step, 0):
            return None
        if request.path == "/v1/embeddings":
            return self._send(200, _embeddings(request.body, scripted.embed))
        if request.body.get("stream"):
            return self._stream(step, request)
        message = {"role": "assistant", "content": step.text} | step.fields
        choice = {"index": 0, "message": message, "finish_reason": step.finish_reason}
        return self._send(200, chunk() | {"object": "chat.completion", "choices": [choice], "usage": _usage(step)})

    def _record(self, body):
        request = Request(self.path, {name.lower(): value for name, value in self.headers.items()}, body)
        self.server.scripted.requests.append(request)
        return request

    def _goes_on(self, step, sent):
        if sent == step.hold_after:
            self.server.scripted.release.wait()
        if sent == step.drop_after:
            self.close_connection = True
        return sent != step.drop_after

    def _start(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def _send(self, status, body, headers=None):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self._start(status, {"Content-Type": "application/json", "Content-Length": len(data)} | (headers or {}))
        self.wfile.write(data)

    def _stream(self, step, request):
        self._start(200, {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"})
        for sent, each in enumerate(_chunks(step, request) if step.chunks is None else step.chunks, 1):
            self._event(json.dumps(each))
            if not self._goes_on(step, sent):
                return
        self._event("[DONE]")
        self.wfile.write(b"0\r\n\r\n")

    def _event(self, data):
        event = f"data: {data}\n\n".encode()
        self.wfile.write(b"%x\r\n%s\r\n" % (len(event), event))

    def _relay(self, step, request):
        with closing(http.client.HTTPConnection(urlsplit(step.url).netloc, timeout=120)) as upstream:
            upstream.request("POST", request.path, json.dumps(request.body), {"Content-Type": "application/json"})
            response = upstream.getresponse()
            self._send(response.status, response.read(), {"Content-Type": response.getheader("Content-Type")})


def _chunks(step, request):
    """Four characters a chunk."""
    text = step.text or ""
    deltas = [{"content": text[n : n + 4]} for n in range(0, len(text), 4)]
    if step.fields:
        calls = [{"index": n} | call for n, call in enumerate(step.fields.get("tool_calls", []))]
        deltas.append(step.fields | ({"tool_calls": calls} if calls else {}))
    for n, delta in enumerate(deltas):
        yield chunk(**({} if n else {"role": "assistant"}) | delta)
    yield chunk(step.finish_reason)
    if _usage(step) and request.body.get("stream_options", {}).get("include_usage"):
        yield chunk() | {"choices": [], "usage": _usage(step)}


def _usage(step):
    if step.prompt_tokens is None:
        return None
    written = len(step.text or "")
    total = step.prompt_tokens + written
    return {"prompt_tokens": step.prompt_tokens, "completion_tokens": written, "total_tokens": total}


def _embeddings(body, embed):
    texts = [body["input"]] if isinstance(body["input"], str) else body["input"]
    data = [{"object": "embedding", "index": n, "embedding": embed(text)} for n, text in enumerate(texts)]
    usage = dict.fromkeys(("prompt_tokens", "total_tokens"), sum(map(len, texts)))
    return {"object": "list", "model": body["model"], "data": data, "usage": usage}


@pytest.fixture
def scripted():
    with closing(Scripted()) as server:
        yield server
