"""`store` is the address of a new, empty store, once for each kind."""

import pytest


@pytest.fixture(params=["sqlite"])
def store(request, tmp_path):
    return str(tmp_path / "memory.db")
