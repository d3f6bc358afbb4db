"""The real server on a free loopback port: an application in a thread, or the command in a process."""

import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager

import uvicorn

from tests.support.services import free_port


@contextmanager
def serving(app, seconds_to_finish=5):
    """Yields the base URL, such as `http://127.0.0.1:PORT`."""
    config = uvicorn.Config(app, log_config=None, access_log=False, timeout_graceful_shutdown=seconds_to_finish)
    server = uvicorn.Server(config)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread.start()
        try:
            until(lambda: server.started or not thread.is_alive())
            assert server.started
            yield url
        finally:
            server.should_exit = True
            thread.join(30)


@contextmanager
def command(*arguments, **options):
    """Runs `threadkeep serve`, and yields its base URL and the process. `options` go to `Popen`."""
    port = free_port()
    line = [sys.executable, "-m", "threadkeep", "serve", "--port", str(port), *map(str, arguments)]
    with subprocess.Popen(line, **options) as process:
        try:
            until(lambda: process.poll() is not None or _listens(port))
            assert process.poll() is None
            yield f"http://127.0.0.1:{port}", process
        finally:
            process.terminate()


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def _listens(port):
    with socket.socket() as probe:
        return not probe.connect_ex(("127.0.0.1", port))
