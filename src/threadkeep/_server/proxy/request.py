"""Reading what a request to the proxy says about memory: whose it is, and how to use it."""

import re
from datetime import tzinfo
from typing import Any, NamedTuple
from urllib.parse import unquote_to_bytes

from fastapi import Request
from starlette.exceptions import HTTPException

from threadkeep._base.checks import identifier, optional_zone, short_repr
from threadkeep._base.filters import Where, checked_shared, checked_where
from threadkeep._base.json import decode
from threadkeep._codecs.responses.items import kind
from threadkeep._server.grants import grant_of, refusal
from threadkeep._server.settings import Settings
from threadkeep.errors import InputError

# Matched before decoding, so that an id can hold a slash.
_BASE = re.compile(
    rb"(?:/users/(?P<user>[^/]+))?(?:/spaces/(?P<space>[^/]+))?(?:/sessions/(?P<session>[^/]+))?"
    rb"/v1(?P<route>/.*)"
)
_PLACEHOLDER = re.compile(r"\{\{\w+\}\}")  # A client's template for a header, which it did not fill in.
_TASK_HEADERS = ("x-threadkeep-task", "x-openai-subagent", "x-claude-code-agent-id")
_COMPACTING = re.compile(r'"request_kind":\s*"compaction"')
_ON, _OFF = ("1", "true", "yes", "on"), ("0", "false", "no", "off")
_TEMPORARY_CHATS = ("temporary:", "local:")  # Open WebUI has told its user that these are not saved.


class MemoryRequest(NamedTuple):
    """What a request's path, headers and body say about memory.

    Attributes:
        only_new: The client sends what is new, not its whole history.
        key: The client's name for this request, the same at each try.
        retried: The client says that it has tried this request before.
        timezone: The user's, in place of the server's.
        is_scoped: It came with a scoped token.
        is_temporary: Its chat is held in this process, and never stored.
    """

    user: str | None
    session: str | None
    only_new: bool
    key: str | None
    retried: bool
    timezone: tzinfo | None
    budget: int
    recall: int | None
    space: str | None
    shared: tuple[str, ...]
    where: Where
    is_scoped: bool
    profile: int | None
    is_temporary: bool


def split_path(request: Request) -> re.Match[bytes]:
    """The `user`, `space`, `session` and `route` in the path, not yet decoded."""
    path = _BASE.fullmatch(request.scope["raw_path"])
    if path is None:
        raise HTTPException(404, "No such base URL. Use /v1 or /users/USER/sessions/SESSION/v1, ids percent-encoded.")
    return path


def fields_of(body: bytes) -> dict[str, Any]:
    try:
        fields = decode(body)
    except (ValueError, RecursionError) as error:
        raise InputError(f"The body is not JSON: {error}. Send the API's request in UTF-8.") from error
    if not isinstance(fields, dict):
        raise InputError('The body is no JSON object. Send the API\'s request, with its "messages" or "input".')
    return fields


def memory_request(request: Request, body: bytes, settings: Settings) -> MemoryRequest | None:
    """None if the request names no memory, or is marked as a temporary chat or a task beside the conversation."""
    headers, path, grant = request.headers, split_path(request), grant_of(request)
    is_main = headers.get("x-claude-code-request-class", "main") == "main"
    is_main &= not _COMPACTING.search(headers.get("x-codex-turn-metadata", ""))
    is_task = not is_main or any(_filled_in(headers.get(name, "")) for name in _TASK_HEADERS)
    is_temporary = headers.get("x-openwebui-chat-id", "").startswith(_TEMPORARY_CHATS)
    for switch in map(str.lower, headers.getlist("x-threadkeep-temporary")):
        if switch not in (*_ON, *_OFF):
            raise InputError(f'X-Threadkeep-Temporary is {short_repr(switch)}. Use "true" or "false".')
        is_temporary |= switch in _ON
    history = headers.get("x-threadkeep-history", "full")
    passes_through = is_task or (is_temporary and history != "new")
    if passes_through and grant is None:
        return None
    reads_body = any(source and source.startswith("body:") for source in (settings.user_from, settings.session_from))
    fields = fields_of(body) if reads_body else {}
    user, space, shared = whose(request, path, settings, fields)
    sessions = _ids(request, "session", path["session"], settings.session_from, fields)
    session = _one("session", set(filter(_filled_in, sessions)))
    if grant:
        grant.check_writing()
        if passes_through:
            _refuse_upstreams_history(fields_of(body))
            return None
    if history not in ("full", "new"):
        raise InputError(f'X-Threadkeep-History is {short_repr(history)}. Use "full" or "new".')
    if user is None and session is None:
        return None
    return MemoryRequest(
        user=user,
        session=session,
        only_new=history == "new",
        key=headers.get("idempotency-key") or None,
        retried=headers.get("x-stainless-retry-count", "0") != "0",  # The official SDKs count their tries.
        timezone=optional_zone(headers.get("x-threadkeep-timezone") or None, "X-Threadkeep-Timezone"),
        budget=_tokens(request, "X-Threadkeep-Budget", least=1) or settings.budget,
        recall=_tokens(request, "X-Threadkeep-Recall", least=0),
        space=space,
        shared=shared,
        where=_where(request),
        is_scoped=grant is not None,
        profile=_tokens(request, "X-Threadkeep-Profile", least=0),
        is_temporary=is_temporary,
    )


def _refuse_upstreams_history(fields: dict[str, Any]) -> None:
    """Passed through, a request could name what the upstream keeps for another user."""
    items = fields["input"] if isinstance(fields.get("input"), list) else []
    has_reference = any(isinstance(item, dict) and kind(item) == "item_reference" for item in items)
    if has_reference or any(map(fields.get, ("previous_response_id", "conversation", "thread"))):
        raise refusal("what the upstream keeps")


def whose(
    request: Request, path: re.Match[bytes], settings: Settings, fields: dict[str, Any]
) -> tuple[str | None, str | None, tuple[str, ...]]:
    """The user, the space and the shared users, within any scoped token. `path` has the groups `user` and `space`."""
    user = _real_id("user", _ids(request, "user", path["user"], settings.user_from, fields))
    space = _real_id("space", _ids(request, "space", path["space"], None, {}))
    shared = _shared(request)
    if grant := grant_of(request):
        user, space, shared = grant.user_for(user), grant.space_for(space), grant.shared_for(shared)
    return user, space, checked_shared(shared, user)


def _ids(request: Request, kind: str, in_path: bytes | None, source: str | None, fields: dict[str, Any]) -> set[str]:
    """Every id of this kind that the request gives. Ours are percent-encoded, and a client's own are not."""
    place, _, name = (source or "").partition(":")
    ours = [value.encode("latin-1") for value in request.headers.getlist(f"x-threadkeep-{kind}")]
    theirs = [value.encode("latin-1") for value in request.headers.getlist(name)] if place == "header" else []
    try:
        ids = {each.decode() for each in (*map(unquote_to_bytes, ours + ([in_path] if in_path else [])), *theirs)}
    except UnicodeDecodeError as error:
        raise InputError(f"The {kind} is {short_repr(error.object)}. Write it in UTF-8, percent-encoded.") from error
    return (ids | _in_body(fields, name)) if place == "body" else ids


def _in_body(fields: dict[str, Any], name: str) -> set[str]:
    value: Any = fields
    for key in name.split("."):
        value = value.get(key) if isinstance(value, dict) else None
    if value is not None and type(value) not in (str, int):
        raise InputError(f"The body's {name} is {short_repr(value)}. Use a string.")
    return set() if value is None else {str(value)}


def _real_id(kind: str, ids: set[str]) -> str | None:
    """A blank or a template is refused, since all who send it would share one memory."""
    id = _one(kind, ids)
    if id is not None and not _filled_in(identifier(id, f"The {kind}")):
        raise InputError(f"The {kind} is {short_repr(id)}, a template that the client did not fill in. Check its name.")
    return id


def _one(kind: str, ids: set[str]) -> str | None:
    if len(ids) > 1:
        raise InputError(f"The request names more than one {kind}: {short_repr(sorted(ids))}. Name one.")
    return next(iter(ids), None)


def _filled_in(value: str) -> bool:
    return bool(value) and not _PLACEHOLDER.fullmatch(value)


def _tokens(request: Request, header: str, *, least: int) -> int | None:
    if not (value := request.headers.get(header)):
        return None
    if not re.fullmatch("[0-9]{1,9}", value) or int(value) < least:
        raise InputError(f"{header} is {short_repr(value)}. Use a whole number of tokens, {least} or more.")
    return int(value)


def _shared(request: Request) -> list[str] | None:
    """Percent-encoded ids, with commas between them."""
    if not (values := request.headers.getlist("x-threadkeep-shared")):
        return None
    return [
        _decoded(name.strip(), "X-Threadkeep-Shared") for value in values for name in value.split(",") if name.strip()
    ]


def _where(request: Request) -> Where:
    """A JSON object, which may be percent-encoded."""
    if not (values := request.headers.getlist("x-threadkeep-where")):
        return ()
    try:
        [value] = values
        where = decode(value.encode("latin-1") if value.startswith("{") else unquote_to_bytes(value))
    except (ValueError, RecursionError) as error:
        raise InputError(
            f'X-Threadkeep-Where is {short_repr(values)}. Send one JSON object: {{"app": "crm"}}.'
        ) from error
    return checked_where([] if where is None else where)  # JSON's null is refused, and not taken for no filter.


def _decoded(value: str, name: str) -> str:
    try:
        return unquote_to_bytes(value.encode("latin-1")).decode()
    except UnicodeDecodeError as error:
        raise InputError(f"{name} is {short_repr(value)}. Write it in UTF-8, percent-encoded.") from error
