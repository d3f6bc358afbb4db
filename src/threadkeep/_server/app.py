"""The application: its routes behind the guard."""

from fastapi import FastAPI

from threadkeep import __version__
from threadkeep._memory import Memory
from threadkeep._server.failures import HANDLED, explain
from threadkeep._server.guard import Guard
from threadkeep._server.settings import Settings


def create_app(memory: Memory, settings: Settings) -> FastAPI:
    """The server for `memory`, which the caller closes."""
    # The stock documentation pages load their scripts from a CDN.
    app = FastAPI(title="threadkeep", version=__version__, docs_url=None, redoc_url=None, redirect_slashes=False)
    app.add_middleware(Guard, token=settings.token)
    for kind in HANDLED:
        app.add_exception_handler(kind, explain)

    @app.get("/health", summary="Whether the server is up", operation_id="health")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    return app
