from contextlib import ExitStack, closing

import pytest

from threadkeep._open import open_index


@pytest.fixture
def opened():
    """Opens an index, which is closed after the test."""
    with ExitStack() as stack:
        yield lambda spec: stack.enter_context(closing(open_index(spec)))
