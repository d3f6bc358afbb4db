"""Vectors in Milvus: a Lite database in this process, or a server."""

import json
import logging
import os
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, nullcontext, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from threadkeep._base.checks import needs
from threadkeep._base.concurrency import ProcessLock
from threadkeep._indexes.external import ExternalIndex, SharedByPath
from threadkeep._indexes.spec import IndexSpec
from threadkeep._indexes.stored import Vectors


@contextmanager
def _without_dotenv() -> Iterator[None]:
    """Importing pymilvus would copy the nearest .env file into the environment."""
    before = os.environ.get("PYTHON_DOTENV_DISABLED")
    os.environ["PYTHON_DOTENV_DISABLED"] = "1"
    try:
        yield
    finally:
        if before is None:
            del os.environ["PYTHON_DOTENV_DISABLED"]
        else:
            os.environ["PYTHON_DOTENV_DISABLED"] = before


with needs("milvus"), _without_dotenv():
    import grpc
    from pymilvus import DataType, MilvusClient, MilvusException

_MAX_ROWS = 16_384  # In the answer to one search or query.
_MAX_UNFLUSHED = 500  # Rows, on Lite only.
_FIELDS = {"key", "scope", "vector"}
_CLUSTERS = 128
_BUILD = {"HNSW": {"M": 16, "efConstruction": 200}, "IVF_FLAT": {"nlist": _CLUSTERS}}
_CHANNEL = {
    # Lite answers pymilvus's frequent pings by hanging up, which gRPC reports on the terminal.
    "grpc.keepalive_permit_without_calls": False,
    "grpc.keepalive_time_ms": 360_000,
    # A shared pool would make a new channel wait out the back-off of the one that failed.
    "grpc.use_local_subchannel_pool": 1,
    "grpc.max_reconnect_backoff_ms": 1000,
}

# pymilvus prints each failure through a handler of its own. Ours are raised, so only the application's get printed.
_calling = ContextVar("calling", default=False)
for _handler in logging.getLogger("pymilvus").handlers:
    if _handler.name == "pymilvus_console":
        _handler.addFilter(lambda _: not _calling.get())
logging.getLogger("milvus_lite").addHandler(logging.NullHandler())


@contextmanager
def _serve(path: str) -> Iterator[str]:
    """Run Lite on `path` and give its URL. Left to pymilvus, it would hold the path until the process ends."""
    with needs("milvus"):
        from milvus_lite.adapter.grpc.server import start_server_in_thread
    Path(path).mkdir(mode=0o700, parents=True, exist_ok=True)
    server, database, port = start_server_in_thread(path, host="127.0.0.1")
    with closing(database):
        try:
            yield f"http://127.0.0.1:{port}"
        finally:
            server.stop(grace=2).wait()


_embedded = SharedByPath(_serve)
_lite_locks: dict[str, ProcessLock] = {}


class Milvus(ExternalIndex):
    """An index in Milvus. Only Lite is flushed: a server allows one flush in ten seconds, and reads do not need it."""

    def __init__(self, spec: IndexSpec) -> None:
        super().__init__(spec)
        self._client: Any = None
        self._lite = True  # Until the server says otherwise.
        self._index_type = ""
        self._unflushed = 0

    @contextmanager
    def _exclusive(self) -> Iterator[None]:
        # Lite loses rows when writes overlap, so all its clients in this process take turns.
        token = _calling.set(True)
        try:
            with _lite_locks.setdefault(self.spec.location, ProcessLock()) if self._lite else nullcontext():
                yield
        finally:
            _calling.reset(token)

    def _connect(self, stack: ExitStack) -> None:
        spec = self.spec
        self._client = MilvusClient(
            self._start(stack) if spec.embedded else spec.location,
            token=f"{spec.user}:{spec.secret}" if spec.user else spec.secret,
            db_name=spec.options["database"],
            timeout=self._timeout,
            dedicated=True,
            grpc_options=_CHANNEL | ({"grpc.enable_http_proxy": 0} if spec.embedded else {}),
        )
        stack.callback(self._client.close)
        self._lite = spec.embedded or "lite" in self._client.get_server_version(timeout=self._timeout).lower()
        if spec.options["release"] == "true":
            stack.callback(self._release)

    def _start(self, stack: ExitStack) -> str:
        with needs("milvus"):
            from milvus_lite.exceptions import DataDirLockedError
        try:
            return stack.enter_context(_embedded.use(self.spec.location))
        except DataDirLockedError:
            raise self._in_use_error() from None

    def _release(self) -> None:
        # Releasing only frees the server's memory, so a server that is gone must not stop the closing.
        with suppress(MilvusException, grpc.RpcError):
            if self._dimensions is not None:
                self._client.release_collection(self._name, timeout=self._timeout)

    def _inspect(self) -> int | None:
        if not self._client.has_collection(self._name, timeout=self._timeout):
            return None
        described = self._client.describe_collection(self._name, timeout=self._timeout)
        fields = {field["name"]: field for field in described["fields"]}
        if set(fields) != _FIELDS:
            raise self._not_ours_error()
        return int(fields["vector"]["params"]["dim"])

    def _create(self, dimensions: int) -> None:
        schema = MilvusClient.create_schema(auto_id=False, enable_dynamic_field=False)
        schema.add_field("key", DataType.VARCHAR, is_primary=True, max_length=128)
        schema.add_field("scope", DataType.VARCHAR, is_partition_key=True, max_length=64)
        schema.add_field("vector", DataType.FLOAT_VECTOR, dim=dimensions)
        self._client.create_collection(self._name, schema=schema, consistency_level="Strong", timeout=self._timeout)

    def _prepare(self) -> None:
        names = self._client.list_indexes(self._name, field_name="vector", timeout=self._timeout)
        if names:
            self._index_type = self._client.describe_index(self._name, names[0], timeout=self._timeout)["index_type"]
        else:
            self._index_type = self.spec.options["index"].upper()
            if self._index_type == "AUTO":
                # Lite's own choice is a graph, which misses the rows of a small scope among large ones.
                self._index_type = "FLAT" if self._lite else "AUTOINDEX"
            index = MilvusClient.prepare_index_params()
            index.add_index("vector", self._index_type, metric_type="COSINE", params=_BUILD.get(self._index_type, {}))
            # Loading waits for the index too, and unlike pymilvus's own wait it keeps to the time-out.
            self._client.create_index(self._name, index, sync=False, timeout=self._timeout)
        self._client.load_collection(self._name, timeout=self._timeout)

    def _drop(self) -> None:
        self._client.drop_collection(self._name, timeout=self._timeout)

    def _upsert(self, scope: str, keys: list[str], vectors: Vectors) -> None:
        rows = [{"key": key, "scope": scope, "vector": row} for key, row in zip(keys, vectors.tolist(), strict=True)]
        self._client.upsert(self._name, rows, timeout=self._timeout)
        self._unflushed += len(rows)
        if self._lite and self._unflushed >= _MAX_UNFLUSHED:
            # Lite searches unflushed rows ten times slower, and left alone keeps 128 MB of them.
            self._client.flush(self._name, timeout=self._timeout)
            self._unflushed = 0

    def _search(self, scope: str, vector: Vectors, limit: int, among: list[str] | None) -> list[tuple[str, float]]:
        limit = min(limit, _MAX_ROWS)
        # The filter discards most candidates, so look wider than Milvus would by default.
        effort = {"HNSW": {"ef": max(limit, 512)}, "IVF_FLAT": {"nprobe": _CLUSTERS // 2}}.get(self._index_type, {})
        [hits] = self._client.search(
            self._name,
            [vector.tolist()],
            filter=f'scope == "{scope}"' + ("" if among is None else f" and key in {json.dumps(among)}"),
            limit=limit,
            search_params={"metric_type": "COSINE", "params": effort},
            consistency_level="Strong",
            timeout=self._timeout,
        )
        return [(hit.id, hit.distance) for hit in hits]

    def _list(self, scope: str) -> Iterator[str]:
        # Offsets end at the same limit as pages, and pymilvus's iterator makes a call with no time-out.
        # So a range of keys that fills a page is halved, which needs no order from the server.
        ranges = [(f"{scope}:", f"{scope};")]
        while ranges:
            low, high = ranges.pop()
            page = self._client.query(
                self._name,
                filter=f'scope == "{scope}" and key >= {json.dumps(low)} and key < {json.dumps(high)}',
                output_fields=["key"],
                limit=_MAX_ROWS,
                consistency_level="Strong",
                timeout=self._timeout,
            )
            keys = sorted(row["key"] for row in page)
            if len(keys) < _MAX_ROWS:
                yield from keys
            else:
                middle = keys[len(keys) // 2]
                ranges += [(low, middle), (middle, high)]

    def _delete(self, keys: list[str]) -> None:
        self._client.delete(self._name, ids=keys, timeout=self._timeout)
