"""Real servers that the tests start on loopback."""

import os
import shutil
import socket

import pytest


def missing(reason):
    """Skip on a developer's machine; fail in CI, where every service must be there."""
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


def program(name):
    return shutil.which(name) or missing(f"{name} is not on PATH; see docs/contributing.md")


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]
