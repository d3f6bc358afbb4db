"""Every failure as `{"error": {"message": …, "type": …}}`, the shape that OpenAI's clients read."""

from collections.abc import Mapping

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from threadkeep._wire import to_json
from threadkeep.errors import BudgetError, InputError, ThreadkeepError

HANDLED = (ThreadkeepError, HTTPException, RequestValidationError, ClientDisconnect)
_TYPES = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    502: "upstream_error",
    503: "unavailable_error",
    504: "upstream_error",
}


def error_body(status: int, message: str) -> bytes:
    return to_json({"error": {"message": message, "type": _TYPES.get(status, "invalid_request_error")}})


def failure(status: int, message: str, headers: Mapping[str, str] | None = None) -> Response:
    return Response(error_body(status, message), status, headers, "application/json")


async def explain(request: Request, error: Exception) -> Response:
    """The response for one of `HANDLED`."""
    if isinstance(error, HTTPException):
        return failure(error.status_code, str(error.detail), error.headers)
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        return failure(422, f"{'.'.join(map(str, first['loc']))}: {first['msg']}. See /openapi.json.")
    if isinstance(error, BudgetError):
        return failure(422, str(error))
    return failure(400 if isinstance(error, InputError | ClientDisconnect) else 503, str(error))
