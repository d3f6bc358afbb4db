"""Keeping a REST request within its scoped token. A route that is not listed here refuses such tokens."""

from collections.abc import Callable
from functools import wraps
from inspect import Parameter, signature
from typing import Any, TypeVar

from fastapi import Request
from fastapi.routing import APIRoute
from pydantic import BaseModel

from threadkeep._server.grants import Grant, grant_of, refusal

Query = TypeVar("Query", bound=BaseModel)

_READING = "users sessions spaces entries context explain search facts profile export turn spending".split()
_WRITING = "add remember forget dismiss pause resume".split()


class ScopedRoute(APIRoute):
    """Its endpoint is given a query or a body that has been narrowed to the token's user, space and shared users."""

    def __init__(self, path: str, endpoint: Callable[..., Any], **options: Any) -> None:
        super().__init__(path, endpoint if hasattr(endpoint, "__wrapped__") else _scoped(endpoint), **options)


def _scoped(endpoint: Callable[..., Any]) -> Callable[..., Any]:
    parameters = dict(signature(endpoint).parameters)

    @wraps(endpoint)
    def scoped(request: Request, **arguments: Any) -> Any:
        if grant := grant_of(request):
            if endpoint.__name__ in _WRITING:
                grant.check_writing()
            elif endpoint.__name__ not in _READING:
                raise refusal("this route")
            arguments = {name: _narrowed(query, grant) for name, query in arguments.items()}
        return endpoint(**arguments, **({"request": request} if "request" in parameters else {}))

    wanted = parameters | {"request": Parameter("request", Parameter.POSITIONAL_OR_KEYWORD, annotation=Request)}
    vars(scoped)["__signature__"] = signature(endpoint).replace(parameters=list(wanted.values()))
    return scoped


def _narrowed(query: Query, grant: Grant) -> Query:
    fields, narrower = dict(query), dict[str, Any]()
    if fields.get("everyone"):
        raise refusal("other users")
    if "user" in fields:
        narrower["user"] = grant.user_for(fields["user"])
    if "space" in fields:
        narrower["space"] = grant.space_for(fields["space"])
    if "shared" in fields:
        narrower["shared"] = grant.shared_for(fields["shared"])
    if "preview" in fields and grant.read_only:
        narrower["preview"] = True
    return query.model_copy(update=narrower)
