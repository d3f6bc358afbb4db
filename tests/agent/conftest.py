from contextlib import ExitStack

import pytest

from tests.support.ollama import ollama  # noqa: F401
from tests.support.scripted import scripted  # noqa: F401
from threadkeep import Agent


@pytest.fixture
def make(scripted, memory):  # noqa: F811
    with ExitStack() as stack:
        yield lambda **options: stack.enter_context(
            Agent("m", **{"base_url": scripted.url, "memory": memory} | options)
        )
