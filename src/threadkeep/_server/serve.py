"""Running the application under uvicorn, in this process or in several."""

import json
import os
from contextlib import ExitStack
from dataclasses import asdict
from typing import Any

import uvicorn
from fastapi import FastAPI

from threadkeep._internal import internal
from threadkeep._memory import Memory
from threadkeep._server.app import create_app
from threadkeep._server.settings import Settings

# A worker is a new interpreter, which uvicorn gives nothing but an import path and the environment.
_HANDOVER = "_THREADKEEP_WORKER"
_SECONDS_TO_FINISH = 10


def run(opening: dict[str, Any], settings: Settings, *, host: str, port: int, workers: int) -> None:
    """Serve until a signal comes. `opening` holds the arguments of `Memory`."""
    os.environ[_HANDOVER] = json.dumps([opening, asdict(settings)])
    uvicorn.run(
        f"{__name__}:worker",
        factory=True,
        host=host,
        port=port,
        workers=workers,
        ws="none",
        log_level="warning",
        access_log=False,  # A URL holds ids, questions and sometimes a key.
        server_header=False,
        timeout_keep_alive=75,  # Longer than clients keep an idle connection, so that they are the ones to close it.
        timeout_graceful_shutdown=_SECONDS_TO_FINISH,
    )


def worker() -> FastAPI:
    opening, settings = json.loads(os.environ[_HANDOVER])
    if not opening.pop("telemetry", False):
        return create_app(Memory(**opening), Settings(**settings), closes=True)
    from threadkeep._server.telemetry import Traced, exporting

    memory, exporters = Memory(**opening), ExitStack()
    internal(memory).core.telemetry = telemetry = exporting(exporters)
    app = create_app(memory, Settings(**settings), closes=True, exporters=exporters)
    app.add_middleware(Traced, telemetry=telemetry)
    return app
