"""Vectors in Chroma: a folder opened in this process, or a server."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from threadkeep._base.checks import needs
from threadkeep._indexes.external import ExternalIndex, SharedByPath, to_base64
from threadkeep._indexes.stored import Vectors

with needs("chroma"):
    import filelock
    from chromadb.api import ServerAPI
    from chromadb.api.models.Collection import Collection
    from chromadb.config import Settings, System
    from chromadb.errors import NotFoundError

_DIMENSIONS = "threadkeep_dimensions"
_MAX_ROWS = 16_384
_CLOUD = ".trychroma.com"
_CLOUD_ROWS = 300  # Its quota for a write and for an answer, although it reports a larger batch size.


@contextmanager
def _start_api(**settings: Any) -> Iterator[ServerAPI]:
    """Chroma's API without its `Client`, whose constructor calls the server before a time-out can be set.

    `model_construct` keeps .env files and the environment out of the settings.
    """
    system = System(Settings.model_construct(anonymized_telemetry=False, **settings))
    api = system.instance(ServerAPI)  # type: ignore[type-abstract]
    system.start()
    try:
        yield api
    finally:
        system.stop()


@contextmanager
def _open_folder(path: str) -> Iterator[ServerAPI]:
    """Open a folder under a lock. Chroma would let a second process in, and neither would see the other's vectors."""
    Path(path).mkdir(mode=0o700, parents=True, exist_ok=True)
    with (
        filelock.FileLock(Path(path, "threadkeep.lock"), timeout=0, thread_local=False),
        _start_api(is_persistent=True, persist_directory=path) as api,
    ):
        yield api


_embedded = SharedByPath(_open_folder)


class Chroma(ExternalIndex):
    """An index in Chroma. Its collection has no embedding function, so Chroma never downloads a model."""

    _api: ServerAPI
    _collection: Collection

    @property
    def _collection_address(self) -> dict[str, Any]:
        options = self.spec.options
        return {"name": self._name, "tenant": options["tenant"], "database": options["database"]}

    @property
    def _max_rows(self) -> int:
        host = "" if self.spec.embedded else urlsplit(self.spec.location).hostname or ""
        return _CLOUD_ROWS if host.endswith(_CLOUD) else _MAX_ROWS

    def _connect(self, stack: ExitStack) -> None:
        spec = self.spec
        if spec.embedded:
            try:
                self._api = stack.enter_context(_embedded.use(spec.location))
            except filelock.Timeout:
                raise self._in_use_error() from None
            return
        self._api = stack.enter_context(
            _start_api(
                chroma_api_impl="chromadb.api.fastapi.FastAPI",
                chroma_server_host=spec.location,
                chroma_server_http_port=urlsplit(spec.location).port,
                chroma_server_headers=self._headers(),
            )
        )
        # Chroma has no setting for a time-out, and never closes its HTTP client.
        stack.enter_context(closing(vars(self._api)["_session"])).timeout = self._timeout

    def _headers(self) -> dict[str, str]:
        user, secret = self.spec.user, self.spec.secret
        if user:
            return {"Authorization": f"Basic {to_base64(f'{user}:{secret}')}"}
        return {"Authorization": f"Bearer {secret}", "X-Chroma-Token": secret} if secret else {}

    def _inspect(self) -> int | None:
        try:
            model = self._api.get_collection(**self._collection_address)
        except NotFoundError:
            return None
        if not model.metadata or _DIMENSIONS not in model.metadata:
            raise self._not_ours_error()
        self._collection = Collection(self._api, model, embedding_function=None)
        return int(model.metadata[_DIMENSIONS])

    def _create(self, dimensions: int) -> None:
        self._api.get_or_create_collection(
            # The default `ef_search` of 100 misses many of the nearest rows of a large scope.
            configuration={"hnsw": {"space": "cosine", "ef_search": 512}},
            metadata={_DIMENSIONS: dimensions},
            **self._collection_address,
        )

    def _prepare(self) -> None:
        reported = self._api.get_max_batch_size()
        self._batch_size = min(reported if reported > 0 else self._batch_size, self._max_rows)

    def _drop(self) -> None:
        self._api.delete_collection(**self._collection_address)

    def _upsert(self, scope: str, keys: list[str], vectors: Vectors) -> None:
        self._collection.upsert(keys, embeddings=vectors, metadatas=[{"scope": scope}] * len(keys))

    def _search(self, scope: str, vector: Vectors, limit: int, among: list[str] | None) -> list[tuple[str, float]]:
        limit = min(limit, self._max_rows)
        if among is not None:  # A query fails for an id that is absent.
            among = [key for batch in self._batches(among) for key in self._collection.get(batch, include=[])["ids"]]
            if not among:
                return []
        found = self._collection.query(
            vector, ids=among, n_results=limit, where={"scope": scope}, include=["distances"]
        )
        [keys], [distances] = found["ids"], found["distances"] or [[]]
        return [(key, 1 - distance) for key, distance in zip(keys, distances, strict=True)]

    def _list(self, scope: str) -> Iterator[str]:
        offset = 0
        where: Any = {"scope": scope}
        while keys := self._collection.get(where=where, limit=self._batch_size, offset=offset, include=[])["ids"]:
            yield from keys
            offset += len(keys)

    def _delete(self, keys: list[str]) -> None:
        self._collection.delete(keys)
