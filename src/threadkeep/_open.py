"""Turning the arguments of `Memory` into back ends."""

import os
import re
from collections.abc import Callable
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args

from threadkeep._base.checks import optional_zone, seconds, short_repr
from threadkeep._base.secrets import Mode
from threadkeep._base.tokens import counter
from threadkeep._engine.autosave import Autosave
from threadkeep._engine.core import Core
from threadkeep._engine.derived.sentences import SentenceIndex
from threadkeep._engine.derived.summaries.job import Summaries
from threadkeep._engine.derived.vectors.backends import ExternalVectors, store_backend
from threadkeep._engine.derived.vectors.search import VectorSearch
from threadkeep._engine.derived.words.index import WordIndex
from threadkeep._engine.erase import Retention
from threadkeep._engine.facts.learner import FactLearner
from threadkeep._engine.telemetry.protocol import Telemetry
from threadkeep._indexes.external import ExternalIndex
from threadkeep._indexes.spec import parse
from threadkeep._models.embeddings.encoder import Encoder
from threadkeep._models.extractor import Extractor
from threadkeep._models.summarizer import Summarizer
from threadkeep._models.text_model import TextModel
from threadkeep._recall.model.model import SentenceModel, local_model
from threadkeep._stores.sqlite.database import Sqlite
from threadkeep._stores.store import Store
from threadkeep.errors import InputError

_FORMS = 'a path such as "memory.db", ":memory:", "jsonl:FOLDER" or "postgresql://…"'
_MOST_RETENTION_DAYS = 36_500
_EXTRACTOR_INPUT = 16_000  # In tokens, so that it can be shown every known fact.


class Location(NamedTuple):
    """What a `store` argument means. Only a store on this machine's disk has a `path`."""

    kind: Literal["memory", "sqlite", "jsonl", "postgresql"]
    path: Path | None = None
    read_only: bool = False

    def absolute(self) -> str | None:
        """As a `store` that works from any folder. None for a database, whose URL may hold a password."""
        if self.path is None:
            return ":memory:" if self.kind == "memory" else None
        return ("jsonl:" if self.kind == "jsonl" else "") + str(self.path.expanduser().absolute())

    def is_absent(self) -> bool:
        """Whether opening it would start a new store on disk."""
        if self.path is None:
            return False
        path = self.path.expanduser()
        if self.kind == "jsonl":
            from threadkeep._stores.folder.files import SUBFOLDERS

            return not any((path / name).is_dir() for name in SUBFOLDERS)
        return not path.exists() or (path.is_file() and not path.stat().st_size)


def open_core(
    store: str | os.PathLike[str],
    *,
    tokenizer: Any,
    summarizer: Any,
    extractor: Any,
    embedder: Any,
    index: str | None,
    save: object,
    timezone: object,
    retention: object,
    keep_facts: bool,
    telemetry: object,
    secrets: Mode,
) -> Core:
    """The options are checked first, so that a bad one leaves no new store behind."""
    count, zone = counter(tokenizer), optional_zone(timezone, "timezone")
    if isinstance(save, str) and save not in ("always", "flush"):
        raise InputError(f'save is {short_repr(save)}. Pass "always", "flush" or a number of seconds.')
    interval = None if isinstance(save, str) else seconds(save, "save")
    period = None if retention is None else _retention_micros(retention)
    reporter = _telemetry(telemetry)
    if secrets not in get_args(Mode):
        raise InputError(f'secrets is {short_repr(secrets)}. Pass "mask", "redact" or "send".')
    is_local = isinstance(embedder, str) and embedder == "local"
    if is_local and index is not None:
        raise InputError('embedder="local" keeps its vectors in the store. Leave index out.')
    if embedder is None and index is not None:
        raise InputError("An index holds vectors, so it needs a model to make them. Give an embedder too.")
    if summarizer is not None and not isinstance(summarizer, Summarizer):
        summarizer = Summarizer(summarizer)
    summary_model = None if summarizer is None else TextModel(summarizer, "summariser")
    if extractor is not None and not isinstance(extractor, Extractor):
        extractor = Extractor(extractor)
    fact_model = None if extractor is None else TextModel(extractor, "extractor", _EXTRACTOR_INPUT)
    encoder = None if embedder is None or is_local else Encoder(embedder)
    load_local = _local_loader() if is_local else None
    external = None if index is None else open_index(index)

    opened = open_store(store, durable=save == "always")
    opened.secrets, vectors = secrets, None
    if encoder:
        backend = ExternalVectors(opened.database, external) if external else store_backend(opened)
        vectors = VectorSearch(opened, encoder, backend)
    summaries = Summaries(opened, summarizer, summary_model, count, zone) if summary_model else None
    words = WordIndex(opened)
    sentences = SentenceIndex(opened, words, load_local)
    learner = FactLearner(opened, sentences, extractor, fact_model, zone) if fact_model else None
    autosave = None if save == "always" else Autosave(opened, interval)
    core = Core(opened, count, zone, reporter, words, sentences, vectors, summaries, learner, autosave)
    if period is not None:  # First, so that nothing is derived from what is about to go.
        core.derived.insert(0, Retention(core, period, keep_facts=keep_facts))
    return core


def _local_loader() -> Callable[[], SentenceModel]:
    from threadkeep._models.transformer import Transformer

    folder = os.environ.get("THREADKEEP_LOCAL_MODEL")
    return partial(local_model, partial(Transformer, Path(folder).expanduser() if folder else None))


def _telemetry(telemetry: object) -> Telemetry:
    if not isinstance(telemetry, bool):
        raise InputError(f"telemetry is {short_repr(telemetry)}. Pass True, and set up OpenTelemetry's providers.")
    if not telemetry:
        return Telemetry()
    from threadkeep._engine.telemetry.otel import OpenTelemetry

    return OpenTelemetry()


def _retention_micros(retention: object) -> int:
    days = retention / timedelta(days=1) if isinstance(retention, timedelta) else retention
    if isinstance(days, bool) or not isinstance(days, int | float) or not 0 < days <= _MOST_RETENTION_DAYS:
        raise InputError(
            f"retention is {short_repr(retention)}. Pass a timedelta or a number of days, "
            f"above zero and up to {_MOST_RETENTION_DAYS:,} days."
        )
    return int(days * 86_400 * 10**6)


def open_index(text: str) -> ExternalIndex:
    """The index that `text` names. This checks the spec and imports the extra, but contacts and creates nothing."""
    spec = parse(text)
    if spec.kind == "milvus":
        from threadkeep._indexes.milvus import Milvus

        return Milvus(spec)
    from threadkeep._indexes.chroma import Chroma

    return Chroma(spec)


def open_store(store: str | os.PathLike[str], *, durable: bool) -> Store:
    kind, path, read_only = locate(store)
    if kind == "postgresql":
        from threadkeep._stores.postgres.database import Postgres

        return Store(Postgres(str(store), durable=durable))
    if kind == "jsonl" and path:
        from threadkeep._stores.folder.store import FolderStore

        return FolderStore(path, durable=durable)
    database = Sqlite(path, durable=durable, read_only=read_only)
    return Store(database, is_read_only=database.is_read_only)


def locate(store: str | os.PathLike[str]) -> Location:
    """Read a `store` argument, and open nothing."""
    if isinstance(store, os.PathLike):
        return Location("sqlite", Path(store))
    if not isinstance(store, str) or not re.sub("^(jsonl|file):", "", store).strip() or "\0" in store:
        raise InputError(f"store is {short_repr(store)}. Pass {_FORMS}.")
    if store in (":memory:", "file::memory:"):
        return Location("memory")
    if store.startswith("file:"):
        from urllib.request import url2pathname  # It is slow to import.

        path, _, query = re.sub("^file:(//(localhost)?(?=/))?", "", store).partition("?")
        # After two slashes comes a host, not a path.
        if not path or path.startswith("//") or query not in ("", "mode=ro"):
            raise InputError(f'store is {short_repr(store)}. Write "file:PATH", or "file:PATH?mode=ro" to only read.')
        return Location("sqlite", Path(url2pathname(path)), bool(query))
    if store.startswith("jsonl:"):
        return Location("jsonl", Path(store.removeprefix("jsonl:")))
    if store.startswith(("postgresql://", "postgres://")):
        return Location("postgresql")
    # The rest of a URL may hold a password, so it is neither shown nor made the name of a file.
    if "://" in store or store.startswith(("postgresql:", "postgres:", "sqlite:")):
        raise InputError(
            f"The store, which begins {short_repr(store.partition(':')[0])}, has no known form. Pass {_FORMS}."
        )
    return Location("sqlite", Path(store))


def temporary_core(like: Core) -> Core:
    """One that lives in memory alone, has no models, and goes when the last handle on it does."""
    store = open_store(":memory:", durable=False)
    store.secrets, words = like.store.secrets, WordIndex(store)
    core = Core(store, like.tokenizer, like.timezone, Telemetry(), words, SentenceIndex(store, words, None))
    core.is_temporary = True
    return core
