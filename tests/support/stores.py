"""`store` is the address of a new, empty store, once for each kind."""

from itertools import count

import pytest

KINDS = ["sqlite", "jsonl", "postgres"]


@pytest.fixture
def make_store(request, tmp_path):
    """Makes a store of a kind. A second PostgreSQL store is a schema in the test's database."""
    numbers = count()

    def make(kind):
        name = f"store_{next(numbers)}"
        if kind != "postgres":
            return f"jsonl:{tmp_path / name}" if kind == "jsonl" else str(tmp_path / f"{name}.db")
        url = request.getfixturevalue("postgres_url")
        if name == "store_0":
            return url
        import psycopg

        with psycopg.connect(url, autocommit=True) as db:
            db.execute(f"create schema {name}")
        return f"{url}{'&' if '?' in url else '?'}options=-csearch_path%3D{name}"

    return make


@pytest.fixture(params=KINDS)
def store(request, make_store):
    return make_store(request.param)
