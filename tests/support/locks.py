"""Fails any test in which the package takes its locks out of order, or reaches the store under a cache's lock."""

import threading
import traceback
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec

import pytest

TURN, TRANSACTION, CONNECTION, VALUE = "a session's turn", "a transaction", "the connection", "a cached value"
ORDER = [TURN, TRANSACTION, CONNECTION, VALUE]
# The module, class and method that take each lock, and the library that the module needs.
TAKEN_BY = [
    ("adapters.langchain._threads", "Threads", "holding", TURN, "langchain_core"),
    ("_stores.folder.store", "FolderStore", "_exclusive", TRANSACTION, "filelock"),
    ("_stores.sqlite.database", "Sqlite", "_transaction", TRANSACTION, "sqlite3"),
    ("_stores.sqlite.database", "Sqlite", "reading", CONNECTION, "sqlite3"),
    ("_stores.postgres.database", "Postgres", "reading", CONNECTION, "psycopg"),
    ("_stores.postgres.database", "Postgres", "querying", CONNECTION, "psycopg"),
    ("_base.cache", "Cache", "holding", VALUE, "sqlite3"),
]
_held = threading.local()
_breaches = []


def _checked(take, lock):
    @contextmanager
    def checked(*arguments, **options):
        held = _held.__dict__.setdefault("locks", [])
        is_reentry = lock in held and lock != VALUE and VALUE not in held
        if held and not is_reentry and max(map(ORDER.index, held)) >= ORDER.index(lock):
            _breaches.append(f"{lock} after {held}:\n{''.join(traceback.format_stack(limit=9))}")
        held.append(lock)
        try:
            with take(*arguments, **options) as taken:
                yield taken
        finally:
            held.remove(lock)

    return checked


@pytest.fixture(scope="session")
def _watched_locks():
    for module, kind, method, lock, library in TAKEN_BY:
        if find_spec(library):
            owner = getattr(import_module(f"threadkeep.{module}"), kind)
            setattr(owner, method, _checked(getattr(owner, method), lock))


@pytest.fixture(autouse=True)
def lock_breaches(_watched_locks):
    _breaches.clear()
    yield _breaches
    assert not _breaches, _breaches[0]
