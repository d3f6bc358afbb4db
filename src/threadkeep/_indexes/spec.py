"""Parsing the `index` argument. A spec may hold a password, so no error quotes all of it."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote, urlsplit

from threadkeep._base.checks import short_repr
from threadkeep.errors import InputError

_EXAMPLES = {
    "milvus": '"milvus:vectors.db" or "milvus:http://HOST:19530"',
    "chroma": '"chroma:vectors" or "chroma:http://HOST:8000"',
}
_HTTP_PORTS = {"milvus": 19530, "chroma": 8000}
_MILVUS_NAME = (r"[A-Za-z_]\w{0,254}", "up to 255 ASCII letters, digits or underscores, with no digit first")
_CHROMA_NAME = (
    r"(?!.*\.\.)(?!\d+(\.\d+){3}$)[A-Za-z0-9][\w.-]{1,510}[A-Za-z0-9]",
    "3 to 512 ASCII letters, digits, hyphens, underscores or single dots, with a letter or digit at both ends, "
    "and not an IP address",
)
_SECONDS = (r"(?=.*[1-9])\d{1,4}(\.\d+)?", "a number of seconds above 0 and below 10000")
# For each option: its default, the pattern of its values, and that pattern in words.
_OPTIONS = {
    "milvus": {
        "collection": ("threadkeep", *_MILVUS_NAME),
        "database": ("", *_MILVUS_NAME),
        "index": ("auto", r"(?i:auto|hnsw|ivf_flat)", "auto, HNSW or IVF_FLAT"),
        "release": ("false", r"true|false", "true or false"),
        "timeout": ("10", *_SECONDS),
    },
    "chroma": {
        "collection": ("threadkeep", *_CHROMA_NAME),
        "database": ("default_database", *_CHROMA_NAME),
        "tenant": ("default_tenant", *_CHROMA_NAME),
        "timeout": ("10", *_SECONDS),
    },
}


@dataclass(frozen=True)
class IndexSpec:
    """A parsed spec. `location` is an absolute path if `embedded`, or else a URL without credentials."""

    kind: str
    location: str
    embedded: bool
    options: dict[str, str]  # Every option, with defaults filled in.
    user: str = field(default="", repr=False)
    secret: str = field(default="", repr=False)  # The user's password, or a token if there is no user.

    def __str__(self) -> str:
        """A spec that says only where the vectors are: no credentials, no tuning options, and an absolute path."""
        query = "&".join(
            f"{name}={self.options[name]}"
            for name, (default, _, _) in _OPTIONS[self.kind].items()
            if name in ("collection", "database", "tenant") and self.options[name] != default
        )
        return f"{self.kind}:{self.location}" + (f"?{query}" if query else "")


def parse(spec: object) -> IndexSpec:
    kind, _, rest = spec.partition(":") if isinstance(spec, str) else ("", "", "")
    if kind not in _OPTIONS:
        raise InputError(f"index must start with milvus: or chroma:. Write {', '.join(_EXAMPLES.values())}.")
    target, _, query = rest.partition("?")
    given = {name: unquote(value) for name, _, value in (pair.partition("=") for pair in query.split("&") if pair)}
    token = given.pop("token", "")
    if "://" not in target:
        if token:
            raise InputError(f"index has a token but no server. Remove the token, or write {_EXAMPLES[kind]}.")
        return IndexSpec(kind, _path(kind, target), True, _options(kind, given, quote=True))
    if "@" in query:  # It may be the end of a password that has a question mark in it.
        raise _bad_url(kind)
    url, user, secret = _server(kind, target)
    if token and secret:
        raise InputError("index has both a token and a password. Pass one of them.")
    if not user and not re.fullmatch(r"[!-~]*", secret or token):
        raise InputError("The token in index has a space or a character that is not ASCII. Copy it again.")
    return IndexSpec(kind, url, False, _options(kind, given, quote=not token), user, secret or token)


def _options(kind: str, given: dict[str, str], *, quote: bool) -> dict[str, str]:
    known = _OPTIONS[kind]
    for name, value in given.items():
        if name not in known:
            # Beside a token, an unknown name may be the token's tail, cut off by an ampersand.
            which = f" {short_repr(name)}" if quote else ""
            raise InputError(f"index has an unknown option{which}. The options are {', '.join(known)} and token.")
        _, pattern, words = known[name]
        if not re.fullmatch(pattern, value, re.ASCII):
            which = short_repr(value) if "token=" not in value else "not valid"
            raise InputError(f"The {name} option of index is {which}. Pass {words}.")
    return {name: given.get(name, default) for name, (default, _, _) in known.items()}


def _path(kind: str, target: str) -> str:
    is_server = re.search(r"^//|^[^/\\]*:[^/\\]*@|^https?:|:\d+/?$|token=", target)
    if is_server or not target.strip() or "\0" in target or (kind == "milvus" and not target.endswith(".db")):
        place = "a path that ends in .db" if kind == "milvus" else "a folder"
        raise InputError(f"index needs {place} or an http(s) URL after {kind}:. Write {_EXAMPLES[kind]}.")
    return str(Path(target).expanduser().resolve())


def _server(kind: str, target: str) -> tuple[str, str, str]:
    """The URL with its port spelled out and no credentials, the user, and the password or token."""
    try:
        url = urlsplit(target)
        port = url.port or (443 if url.scheme == "https" else _HTTP_PORTS[kind])
    except ValueError:
        raise _bad_url(kind) from None
    path = url.path.rstrip("/")
    if url.scheme not in ("http", "https") or not url.hostname or "#" in target or re.search("[@&=]", path):
        raise _bad_url(kind)
    if path and kind == "milvus":
        raise InputError("The Milvus URL in index has a path. Name a database with ?database=NAME.")
    host = f"[{url.hostname}]" if ":" in url.hostname else url.hostname
    user, password = unquote(url.username or ""), unquote(url.password or "")
    if not password:  # Then what stands before the @ is a token.
        user, password = "", user
    return f"{url.scheme}://{host}:{port}{path}", user, password


def _bad_url(kind: str) -> InputError:
    return InputError(
        f'The URL in index cannot be read. Write "{kind}:http://USER:PASSWORD@HOST:PORT" or '
        f'"{kind}:https://HOST?token=TOKEN", and percent-encode any of / ? # @ & in a password or token.'
    )
