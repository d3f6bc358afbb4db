"""Turning the arguments of `Memory` into back ends."""

import os
from pathlib import Path
from typing import Any
from urllib.request import url2pathname

from threadkeep._checks import seconds, shown
from threadkeep._engine.core import Core
from threadkeep._engine.saving import Saver
from threadkeep._engine.vectors import VectorSearch
from threadkeep._engine.vectors_homes import Outside, in_store_home
from threadkeep._indexes.spec import describe, open_index
from threadkeep._models.embedding import Encoder
from threadkeep._models.summarizer import Summarizer
from threadkeep._models.summarizing import SummaryModel
from threadkeep._stores.sqlite import Sqlite
from threadkeep._stores.store import Store
from threadkeep._tokens import counter
from threadkeep.errors import InputError

_FORMS = 'a path such as "memory.db", ":memory:", "jsonl:FOLDER" or "postgresql://…"'


def open_core(
    store: str | os.PathLike[str], *, tokenizer: Any, summarizer: Any, embedder: Any, index: str | None, save: object
) -> Core:
    """The options are checked first, so that a bad one leaves no new store behind."""
    count = counter(tokenizer)
    if isinstance(save, str) and save not in ("always", "flush"):
        raise InputError(f'save is {shown(save)}. Pass "always", "flush" or a number of seconds.')
    interval = None if isinstance(save, str) else seconds(save, "save")
    if embedder is None and index is not None:
        raise InputError("An index holds vectors, so it needs a model to make them. Give an embedder too.")
    model = None
    if summarizer is not None:
        model = SummaryModel(summarizer if isinstance(summarizer, Summarizer) else Summarizer(summarizer))
    encoder = None if embedder is None else Encoder(embedder)
    outside = None if index is None else (open_index(index), describe(index))
    opened, vectors = open_store(store, durable=save == "always"), None
    if encoder:
        home = Outside(opened.database, *outside) if outside else in_store_home(opened.database)
        vectors = VectorSearch(opened, encoder, home)
    return Core(opened, count, vectors, model, None if save == "always" else Saver(opened, interval))


def open_store(store: str | os.PathLike[str], *, durable: bool = True) -> Store:
    if isinstance(store, os.PathLike):
        return Store(Sqlite(Path(store), durable=durable))
    if not isinstance(store, str) or not store.removeprefix("jsonl:").strip() or "\0" in store:
        raise InputError(f"store is {shown(store)}. Pass {_FORMS}.")
    if store in (":memory:", "file::memory:"):
        return Store(Sqlite(None))
    if store.startswith("file:"):
        path, _, query = store.removeprefix("file:").removeprefix("//localhost").partition("?")
        if query not in ("", "mode=ro"):
            raise InputError(f'store is {shown(store)}. Write "file:PATH", or "file:PATH?mode=ro" to only read.')
        return Store(Sqlite(Path(url2pathname(path)), durable=durable, read_only=bool(query)))
    if store.startswith("jsonl:"):
        from threadkeep._stores.jsonl import JsonlStore

        return JsonlStore(Path(store.removeprefix("jsonl:")), durable=durable)
    if store.startswith(("postgresql://", "postgres://")):
        from threadkeep._stores.postgres import Postgres

        return Store(Postgres(store, durable=durable))
    if "://" in store:  # The rest of a URL may hold a password, so it is not shown.
        raise InputError(f"Unknown kind of store {store.partition('://')[0]!r}. Pass {_FORMS}.")
    return Store(Sqlite(Path(store), durable=durable))
