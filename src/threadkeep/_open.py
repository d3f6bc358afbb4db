"""Turning the arguments of `Memory` into back ends."""

import os
from pathlib import Path
from typing import Any
from urllib.request import url2pathname

from threadkeep._checks import shown
from threadkeep._engine.core import Core
from threadkeep._engine.vectors import VectorSearch
from threadkeep._engine.vectors_homes import InStore, Outside
from threadkeep._indexes.spec import describe, open_index
from threadkeep._models.embedding import Encoder
from threadkeep._models.summarizer import Summarizer
from threadkeep._models.summarizing import SummaryModel
from threadkeep._stores.sqlite import Sqlite
from threadkeep._stores.store import Store
from threadkeep._tokens import counter
from threadkeep.errors import InputError


def open_core(
    store: str | os.PathLike[str], *, tokenizer: Any, summarizer: Any, embedder: Any, index: str | None
) -> Core:
    """The options are checked first, so that a bad one leaves no new store behind."""
    count = counter(tokenizer)
    if embedder is None and index is not None:
        raise InputError("An index holds vectors, so it needs a model to make them. Give an embedder too.")
    model = None
    if summarizer is not None:
        model = SummaryModel(summarizer if isinstance(summarizer, Summarizer) else Summarizer(summarizer))
    encoder = None if embedder is None else Encoder(embedder)
    outside = None if index is None else (open_index(index), describe(index))
    opened, vectors = open_store(store), None
    if encoder:
        home = Outside(opened.database, *outside) if outside else InStore(opened.database)
        vectors = VectorSearch(opened, encoder, home)
    return Core(opened, count, vectors, model)


def open_store(store: str | os.PathLike[str]) -> Store:
    if isinstance(store, os.PathLike):
        return Store(Sqlite(Path(store)))
    if not isinstance(store, str) or not store.strip():
        raise InputError(f'store is {shown(store)}. Pass a path such as "memory.db", or ":memory:".')
    if store in (":memory:", "file::memory:"):
        return Store(Sqlite(None))
    if store.startswith("file:"):
        path, _, query = store.removeprefix("file:").removeprefix("//localhost").partition("?")
        if query not in ("", "mode=ro"):
            raise InputError(f'store is {shown(store)}. Write "file:PATH", or "file:PATH?mode=ro" to only read.')
        return Store(Sqlite(Path(url2pathname(path)), read_only=bool(query)))
    if "://" in store:  # The rest of a URL may hold a password, so it is not shown.
        raise InputError(f'Unknown kind of store {store.partition("://")[0]!r}. Pass a path or ":memory:".')
    return Store(Sqlite(Path(store)))
