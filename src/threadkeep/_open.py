"""Turning the `store` argument into a store."""

import os
from pathlib import Path
from urllib.parse import parse_qs, urlsplit
from urllib.request import url2pathname

from threadkeep._checks import shown
from threadkeep._stores.sqlite import Sqlite
from threadkeep._stores.store import Store
from threadkeep.errors import InputError


def open_store(store: str | os.PathLike[str]) -> Store:
    if isinstance(store, os.PathLike):
        return Store(Sqlite(Path(store)))
    if not isinstance(store, str) or not store.strip():
        raise InputError(f'store is {shown(store)}. Pass a path such as "memory.db", or ":memory:".')
    if store in (":memory:", "file::memory:"):
        return Store(Sqlite(None))
    if store.startswith("file:"):
        url = urlsplit(store)
        if parse_qs(url.query) not in ({}, {"mode": ["ro"]}) or url.netloc not in ("", "localhost"):
            raise InputError(f'store is {shown(store)}. Write "file:PATH", or "file:PATH?mode=ro" to only read.')
        return Store(Sqlite(Path(url2pathname(url.path)), read_only=bool(url.query)))
    if "://" in store:  # The rest of a URL may hold a password, so it is not shown.
        raise InputError(f'Unknown kind of store {store.partition("://")[0]!r}. Pass a path or ":memory:".')
    return Store(Sqlite(Path(store)))
