"""The REST routes: the Python API under `/api`. Ids are opaque, so they go in the query or the body, not the path."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any

from fastapi import APIRouter, Depends, HTTPException, Query, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import TypeAdapter, ValidationError

from threadkeep._base import checks
from threadkeep._base.filters import is_selected
from threadkeep._base.types import END, Address
from threadkeep._codecs.registry import CODECS
from threadkeep._engine import explain as explaining
from threadkeep._engine.controls import MissingError
from threadkeep._engine.facts import profile as profiling
from threadkeep._engine.past_turn import PastTurn, past_turn
from threadkeep._internal import internal, log_of
from threadkeep._memory import Memory, in_utc
from threadkeep._recall.snippet import snippet
from threadkeep._recall.trace import Trace
from threadkeep._records import Context, Fact, SessionInfo, Spending
from threadkeep._server.errors import over_budget
from threadkeep._server.grants import Grant, grant_of, issue, refusal
from threadkeep._server.rest import requests, responses
from threadkeep._server.rest.download import MEDIA_TYPE_AND_SUFFIX, download
from threadkeep._server.rest.readable import readable
from threadkeep._server.rest.responses import ExactJSON
from threadkeep._server.rest.scoping import ScopedRoute
from threadkeep._server.settings import Settings
from threadkeep._session import Session
from threadkeep.errors import BudgetError, InputError

_CONTEXT = TypeAdapter(Context)
_OTHER_METHODS = ["DELETE", "HEAD", "OPTIONS", "PATCH", "PUT", "QUERY", "TRACE"]


def router(memory: Memory, settings: Settings) -> APIRouter:
    api = APIRouter(
        prefix="/api",
        tags=["memory"],
        route_class=ScopedRoute,
        dependencies=[Depends(_refuse_ignored_parameters)],
        responses=_refusal("4XX", "The request was refused, and changed nothing.")
        | _refusal("5XX", "The store or a model failed."),
        generate_unique_id_function=lambda route: route.name,
    )

    def handle(body: requests.AddRequest | requests.ContextRequest) -> Session:
        return internal(memory).handle(body.session, body.user, body.space, body.temporary)

    @api.get("/users", response_model=responses.Users)
    def users(page: Annotated[requests.UsersQuery, Query()], request: Request) -> ExactJSON:
        """Everyone who has something stored. A scoped token lists its own user."""
        wanted, grant = page.contains.casefold(), grant_of(request)
        found = [user for user in ([grant.user] if grant else memory.users()) if wanted in user.casefold()]
        return ExactJSON(responses.Users(found[page.offset : page.offset + page.limit], len(found)))

    @api.get("/sessions", response_model=responses.Sessions)
    def sessions(page: Annotated[requests.SessionsQuery, Query()]) -> ExactJSON:
        """A user's sessions, or with no user the anonymous ones."""
        infos = memory.sessions(page.user) if page.session is None else [memory.session(page.session, page.user).info()]
        in_space = (info for info in infos if info and is_selected(info.space, only=page.space))
        found = [info for info in in_space if _mentions(info, page.contains.casefold())]
        return ExactJSON(responses.Sessions(found[page.offset : page.offset + page.limit], len(found)))

    @api.get("/spaces", response_model=responses.Spaces)
    def spaces(query: Annotated[requests.SpacesQuery, Query()], request: Request) -> ExactJSON:
        """Those in which a user has a session or a fact."""
        only = grant.space if (grant := grant_of(request)) else None
        with internal(memory).log(Address(query.user)).reading() as reader:
            return ExactJSON(responses.Spaces([space for space in reader.spaces() if is_selected(space, only=only)]))

    @api.get(
        "/messages",
        response_model=responses.ReadableEntries | responses.Entries,
        responses=_refusal(409, "The session is not in that space."),
    )
    def entries(page: Annotated[requests.MessagesQuery, Query()]) -> ExactJSON:
        """A page of a session, with each message exactly as it was given. By default, the newest page."""
        found = memory.session(page.session, page.user, space=page.space).entries(
            after=page.after,
            before=END if page.before is None else page.before,
            limit=page.limit + 1,
            superseded=page.superseded,
        )
        kept = found[-page.limit :] if page.after is None else found[: page.limit]
        more = len(found) > page.limit
        if not page.readable:
            return ExactJSON(responses.Entries(kept, more))
        return ExactJSON(responses.ReadableEntries(kept, more, [readable(entry.message) for entry in kept]))

    @api.post(
        "/messages",
        response_model=responses.Added,
        responses=_refusal(
            409, "The key was used for other messages, the session is elsewhere, or the context is not ours."
        ),
    )
    def add(body: requests.AddRequest) -> ExactJSON:
        """Store messages, all or nothing."""
        session, options = handle(body), _options(body)
        if body.context is not None:
            try:
                options["context"] = _CONTEXT.validate_python(body.context)
            except ValidationError as error:
                raise HTTPException(409, "context is not an answer of /api/context. Pass that unchanged.") from error
        try:
            return ExactJSON(responses.Added(session.add(**options)))
        except InputError as error:
            # A bad argument raises again here. If none does, what is left is a conflict with what is stored.
            CODECS[body.format].decode(body.messages, 0)
            checks.metadata(body.metadata or {})
            raise HTTPException(409, str(error)) from error

    def build(body: requests.ContextRequest, trace: Trace | None = None) -> Context:
        options: dict[str, Any] = {"budget": settings.budget, "provider": settings.provider} | _options(body)
        zone = checks.optional_zone(body.timezone, "timezone")
        return Session(log_of(handle(body)).core, Address(body.user, body.session), zone, body.space, trace).context(
            **options
        )

    @api.post(
        "/context",
        response_model=Context,
        responses=_refusal(409, "The session cannot fit in the budget, or is not in that space."),
    )
    def context(body: requests.ContextRequest) -> Response:
        """Build the best prompt that fits, with an account of what went into it."""
        try:
            return ExactJSON(build(body))
        except BudgetError as error:  # The request is valid, and what stands in its way is the session's state.
            return over_budget(409, error)

    @api.post(
        "/explain",
        response_model=explaining.Explanation,
        responses=_refusal(409, "The session cannot fit in the budget, or is not in that space."),
    )
    def explain(body: requests.ExplainRequest, request: Request) -> Response:
        """Why the prompt that these options give has one message, or lacks it."""
        entry, trace = checks.number(body.message, "message"), Trace()
        try:
            prompt = build(body.model_copy(update={"preview": True}), trace)
        except BudgetError as error:
            return over_budget(409, error)
        found = explaining.explain(
            internal(memory).core, Address(body.user, body.session), body.space, entry, prompt, trace
        )
        is_secret = found.verdict == "other_space" and (grant := grant_of(request)) and grant.space
        return ExactJSON(explaining.Explanation("unknown") if is_secret else found)

    @api.post(
        "/search",
        response_model=responses.HitsWithSnippets | responses.Hits,
        responses=_refusal(409, "The session is not in that space."),
    )
    def search(body: requests.SearchRequest) -> ExactJSON:
        """The best matches among a user's messages, or one session's."""
        arguments: dict[str, Any] = dict(body) | {"timezone": checks.optional_zone(body.timezone, "timezone")}
        del arguments["snippets"]
        hits = in_utc(internal(memory).search(**arguments))
        if not body.snippets:
            return ExactJSON(responses.Hits(hits))
        return ExactJSON(responses.HitsWithSnippets(hits, [snippet(hit.text, body.query) for hit in hits]))

    @api.get("/facts", response_model=responses.Facts)
    def facts(query: Annotated[requests.FactsQuery, Query()]) -> ExactJSON:
        """A user's standing facts, or a search of them. A learned one has its `quote` and `sources`."""
        return ExactJSON(responses.Facts(memory.facts(**dict(query))))

    @api.get("/profile", response_model=profiling.Profile)
    def profile(query: Annotated[requests.ProfileQuery, Query()]) -> ExactJSON:
        """What is known about a user, with its sources: facts and their history, standing wishes and statements."""
        return ExactJSON(memory.profile(**dict(query)))

    @api.post("/facts", response_model=Fact, responses=_refusal(409, "What it replaces or corrects is not there."))
    def remember(body: requests.RememberRequest) -> ExactJSON:
        """Keep a standing fact, for every prompt of this user."""
        with _conflicts():
            return ExactJSON(internal(memory).remember(**dict(body)))

    @api.post(
        "/dismiss", response_model=responses.Flushed, responses=_refusal(409, "There is no such message, text or fact.")
    )
    def dismiss(body: requests.DismissRequest) -> ExactJSON:
        """Keep a statement, a wish or a learned fact out of other prompts, or put it back. No message changes."""
        with _conflicts():
            memory.dismiss(**dict(body))
        return ExactJSON(responses.Flushed(True))

    @api.post("/pause", response_model=responses.Paused)
    def pause(body: requests.UserRequest, request: Request) -> ExactJSON:
        """Until it is resumed, each session sees only itself, and what is said is never recalled or learned from."""
        _require_all_spaces(request)
        memory.pause(user=body.user)
        return ExactJSON(responses.Paused(True))

    @api.post("/resume", response_model=responses.Paused)
    def resume(body: requests.UserRequest, request: Request) -> ExactJSON:
        """End a pause."""
        _require_all_spaces(request)
        memory.resume(user=body.user)
        return ExactJSON(responses.Paused(False))

    @api.get("/turn", response_model=PastTurn, responses=_refusal(404, "That entry has no record."))
    def turn(query: Annotated[requests.TurnQuery, Query()]) -> ExactJSON:
        """What the prompt behind a stored reply held. What has been erased since has no text."""
        log = log_of(memory.session(query.session, query.user, space=query.space))
        if (found := past_turn(log, checks.number(query.message, "message"))) is None:
            raise HTTPException(404, "That entry has no record. Store a reply with its context= to keep one.")
        return ExactJSON(found)

    @api.get("/spending", response_model=Spending)
    def spending(query: Annotated[requests.SpendingQuery, Query()], request: Request) -> ExactJSON:
        """The tokens spent and saved on the replies that have a record."""
        _require_all_spaces(request)
        return ExactJSON(memory.spending(user=query.user))

    @api.get(
        "/export",
        response_class=StreamingResponse,
        responses={200: {"content": {media_type: {} for media_type, _ in MEDIA_TYPE_AND_SUFFIX.values()}}}
        | _refusal(404, "There is nothing to export."),
    )
    def export(query: Annotated[requests.ExportQuery, Query()]) -> StreamingResponse:
        """Download a user's data, or with no user the anonymous sessions. `jsonl` loses nothing."""
        return download(memory, query)

    @api.post("/forget", response_model=responses.Erased)
    def forget(body: requests.ForgetRequest) -> ExactJSON:
        """Erase for good, with all that derives from it. A SQLite file is vacuumed in a lull, or by `flush`."""
        scope = {name: value for name, value in body if value is not None}
        return ExactJSON(responses.Erased(memory.forget(**scope, defer=True)))

    @api.post("/flush", response_model=responses.Flushed)
    def flush() -> ExactJSON:
        """Finish the background work, and any vacuum that erasures have left. Other calls wait for that vacuum."""
        return ExactJSON(responses.Flushed(memory.flush()))

    @api.post(
        "/tokens", response_model=responses.Token, responses=_refusal(409, "The server has no token to sign with.")
    )
    def issue_token(body: requests.TokenRequest) -> ExactJSON:
        """Make a token that opens one user's memory until it expires. It needs the server's own token."""
        grant = Grant(body.user, body.space, tuple(body.shared), body.read_only)
        try:
            return ExactJSON(responses.Token(*issue(settings.token, grant, body.expires_in)))
        except InputError as error:
            raise HTTPException(409, str(error)) from error

    for path in ("/messages", "/facts"):
        api.add_api_route(path, _wrong_method, methods=_OTHER_METHODS, include_in_schema=False)
    return api


@contextmanager
def _conflicts() -> Iterator[None]:
    try:
        yield
    except MissingError as error:
        raise HTTPException(409, str(error)) from error


def _require_all_spaces(request: Request) -> None:
    if (grant := grant_of(request)) and grant.space is not None:
        raise refusal("the user's other spaces")


def _wrong_method() -> None:
    """For a path with two routes, where FastAPI's own refusal would name only the first one's method."""
    raise HTTPException(405, "This path takes GET and POST. To erase, POST to /api/forget.", {"Allow": "GET, POST"})


async def _refuse_ignored_parameters(request: Request) -> None:
    """Refuse the parameters that would otherwise be ignored, since one of them may have narrowed the scope."""
    for name in request.query_params:
        if request.method == "POST":
            raise InputError(f"The query has {checks.short_repr(name)}. A POST takes its fields in the JSON body.")
        if len(request.query_params.getlist(name)) > 1:
            raise InputError(f"The query has {checks.short_repr(name)} more than once. Pass it once.")


def _options(body: requests.AddRequest | requests.ContextRequest) -> dict[str, Any]:
    """The fields that are arguments of the `Session` call."""
    return {
        name: value
        for name, value in body
        if name not in ("user", "session", "space", "timezone", "message", "temporary") and value is not None
    }


def _refusal(status: int | str, description: str) -> dict[int | str, dict[str, Any]]:
    return {status: {"model": responses.Refusal, "description": description}}


def _mentions(info: SessionInfo, text: str) -> bool:
    names = (info.id, info.metadata.get("title"), info.space)
    return any(isinstance(name, str) and text in name.casefold() for name in names)
