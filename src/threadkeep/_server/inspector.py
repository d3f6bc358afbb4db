"""The inspector page and its files. It reads and writes through the REST routes alone."""

from importlib.resources import files
from pathlib import PurePath

from fastapi import APIRouter, HTTPException, Request, Response

from threadkeep._context.providers import PROVIDERS
from threadkeep._server.grants import grant_of
from threadkeep._server.rest.responses import ExactJSON
from threadkeep._server.settings import Settings

# Python's own table depends on the system, and some Windows registries call JavaScript plain text.
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_HEADERS = {
    # Trusted Types with no policy: the browser refuses any attempt to turn a string into markup.
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; "
        "trusted-types 'none'"
    ),
    "Cache-Control": "no-cache",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def router(settings: Settings) -> APIRouter:
    pages = APIRouter(include_in_schema=False)
    folder = files("threadkeep._server").joinpath("static")
    contents = {file.name: file.read_bytes() for file in folder.iterdir() if PurePath(file.name).suffix in _TYPES}

    @pages.get("/static/{name}")
    async def static(name: str) -> Response:
        if name not in contents:
            raise HTTPException(404, "There is no such file. The inspector is at /.")
        return Response(contents[name], media_type=_TYPES[PurePath(name).suffix], headers=_HEADERS)

    @pages.get("/inspector.json")
    async def setup(request: Request) -> ExactJSON:
        """What the page may offer to this caller. Where the store lies is told only to one who may read all of it."""
        grant = grant_of(request)
        has = {"has_token": settings.token is not None, "has_upstream": settings.upstream is not None}
        defaults = {"budget": settings.budget, "providers": list(PROVIDERS)}
        return ExactJSON({"grant": grant, "store": None if grant else settings.store} | defaults | has)

    @pages.get("/")
    async def page() -> Response:
        return await static("index.html")

    return pages
