"""What the indexes outside the store share: row keys, checks, one retry, and errors that hold no credentials."""

import re
import time
from abc import ABC, abstractmethod
from base64 import b64encode
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import Generic, TypeVar

import numpy as np

from threadkeep._base.checks import short_repr
from threadkeep._base.concurrency import ProcessLock
from threadkeep._indexes.spec import IndexSpec
from threadkeep._indexes.stored import Vectors
from threadkeep.errors import InputError, StoreError, ThreadkeepError

T = TypeVar("T")

_MOST_DETAIL = 400  # Characters of a client's error.
_MAX_BATCH_BYTES = 1 << 20  # Of raw vectors. As JSON they grow fivefold, and must fit a request and its time-out.


class DimensionsError(StoreError):
    """The index works, but holds vectors of another size."""


class ExternalIndex(ABC):
    """One collection of a vector database, which the first write creates. Safe for threads.

    Making one contacts nothing. A failed call raises `StoreError` and may be repeated. Vectors have unit length.
    A `scope` is 64 hexadecimal digits that stand for one owner in one store. A row's key is `scope:id`, so that stores
    can share the collection.
    """

    def __init__(self, spec: IndexSpec) -> None:
        self.spec = spec
        self._name = spec.options["collection"]
        self._timeout = float(spec.options["timeout"])
        self._lock = ProcessLock()
        self._connection: ExitStack | None = None
        self._closed = False
        self._dimensions: int | None = None  # None until the collection is known to be ready.
        self._batch_size = 1000

    def __repr__(self) -> str:
        return f"<index {self.spec}>"

    def upsert(self, scope: str, ids: Sequence[int], vectors: Vectors) -> None:
        """Store one row of `vectors` for each id. The first write fixes the number of dimensions."""
        rows = dict(zip(_keys(scope, ids), vectors, strict=True))
        if not rows:
            return
        keys, matrix = list(rows), np.array(list(rows.values()), dtype=np.float32)
        start = 0
        while start < len(keys):
            start += self._upsert_batch(scope, keys, matrix, start)

    def search(
        self, scope: str, vector: Vectors, limit: int, among: Sequence[int] | None = None
    ) -> list[tuple[int, float]]:
        """The scope's nearest ids, or the nearest of `among`, with their cosines, best first."""
        _check_scope(scope)
        keys = None if among is None else list(dict.fromkeys(_keys(scope, among)))
        if limit < 1 or keys == []:
            return []
        hits = self._call(lambda: self._search(scope, vector, limit, keys) if self._ready(len(vector)) else [])
        return [(_entry_id(key), min(1.0, max(-1.0, similarity))) for key, similarity in hits]

    def ids(self, scope: str) -> set[int]:
        _check_scope(scope)
        return self._call(lambda: {_entry_id(key) for key in self._list(scope)} if self._ready() else set())

    def delete(self, scope: str, ids: Sequence[int]) -> None:
        keys = list(dict.fromkeys(_keys(scope, ids)))

        def work() -> None:
            if self._ready():
                for batch in self._batches(keys):
                    self._delete(batch)

        if keys:
            self._call(work)

    def reset(self) -> None:
        """Remove every vector, so that the next write may have other dimensions."""

        def work() -> None:
            with self._lock:
                self._dimensions = None
                if self._inspect() is not None:
                    self._drop()

        self._call(work)

    def close(self) -> None:
        with self._exclusive(), self._lock:
            self._closed = True
            if self._connection is not None:
                self._connection.close()

    def _batches(self, keys: list[str]) -> Iterator[list[str]]:
        return (keys[start : start + self._batch_size] for start in range(0, len(keys), self._batch_size))

    def _upsert_batch(self, scope: str, keys: list[str], vectors: Vectors, start: int) -> int:
        """Write one batch and return its size. Searches can run between batches."""

        def work() -> int:
            self._ready(vectors.shape[1], create=True)
            count = max(1, min(self._batch_size, _MAX_BATCH_BYTES // vectors[0].nbytes))
            self._upsert(scope, keys[start : start + count], vectors[start : start + count])
            return count

        return self._call(work)

    def _call(self, work: Callable[[], T]) -> T:
        """Run `work`. If it fails, inspect the collection again and retry once: it may have been dropped or rebuilt."""
        started = time.monotonic()
        try:
            with self._exclusive():
                self._open()
                try:
                    return work()
                except Exception:  # Both clients raise bare `Exception`, among a dozen other types.
                    self._dimensions = None
                    if time.monotonic() - started >= self._timeout:
                        raise
                return work()
        except ThreadkeepError as error:
            raise error from None
        except Exception as error:  # noqa: BLE001
            reason = self._redact(f"{type(error).__name__}: {error}")
        # Raised out here, because a chained error could quote the credentials.
        advice = "the path is writable" if self.spec.embedded else "the server runs and accepts the credentials"
        raise StoreError(f"The index {self.spec} failed ({reason}). Check that {advice}, then try again.")

    def _open(self) -> None:
        with self._lock:
            if self._closed:
                raise StoreError(f"The index {self.spec} is closed. Open it again.")
            if self._connection is None:
                with ExitStack() as stack:
                    self._connect(stack)
                    self._connection = stack.pop_all()

    def _ready(self, dimensions: int | None = None, *, create: bool = False) -> bool:
        """Whether the collection exists. If it does, it is fit for use with vectors of `dimensions`."""
        with self._lock:
            found = self._dimensions
            if found is None:
                found = self._inspect()
                if found is None and create and dimensions:
                    self._create(dimensions)
                    found = self._inspect()
                if found is None:
                    return False
                self._prepare()
                self._dimensions = found
        if dimensions not in (None, found):
            raise DimensionsError(
                f"The index {self.spec} holds vectors of {found} dimensions, but the embedder gives {dimensions}. "
                "Run `threadkeep reindex` to rebuild it, or name another collection."
            )
        return True

    def _redact(self, message: str) -> str:
        user, secret = self.spec.user, self.spec.secret
        if secret:
            for form in (to_base64(f"{user}:{secret}"), to_base64(secret), secret):
                message = message.replace(form, "***")
        return " ".join(re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", message).split())[:_MOST_DETAIL]

    def _not_ours_error(self) -> StoreError:
        return StoreError(
            f"The collection {self._name!r} of {self.spec} was not made by threadkeep, and is left alone. "
            "Name another with ?collection=NAME."
        )

    def _in_use_error(self) -> StoreError:
        return StoreError(
            f"The index {self.spec} is open in another process. Close that one, or give both a server's URL."
        )

    def _exclusive(self) -> AbstractContextManager[object]:
        """A context that is held around each call, for a database that cannot take overlapping ones."""
        return nullcontext()

    @abstractmethod
    def _connect(self, stack: ExitStack) -> None:
        """Make the client, and leave on `stack` whatever closes it."""

    @abstractmethod
    def _inspect(self) -> int | None:
        """The collection's dimensions, or None if there is no collection. Refuse one that is not ours."""

    @abstractmethod
    def _create(self, dimensions: int) -> None: ...

    @abstractmethod
    def _prepare(self) -> None:
        """Make the collection, which exists, ready for use."""

    @abstractmethod
    def _drop(self) -> None: ...

    @abstractmethod
    def _upsert(self, scope: str, keys: list[str], vectors: Vectors) -> None: ...

    @abstractmethod
    def _search(self, scope: str, vector: Vectors, limit: int, among: list[str] | None) -> list[tuple[str, float]]: ...

    @abstractmethod
    def _list(self, scope: str) -> Iterator[str]: ...

    @abstractmethod
    def _delete(self, keys: list[str]) -> None: ...


class SharedByPath(Generic[T]):
    """Opens each path once for the whole process, and closes it when its last user leaves."""

    def __init__(self, opener: Callable[[str], AbstractContextManager[T]]) -> None:
        self._opener = opener
        self._lock = ProcessLock()
        self._open: dict[str, tuple[T, ExitStack]] = {}
        self._users: list[str] = []

    @contextmanager
    def use(self, path: str) -> Iterator[T]:
        with self._lock:
            if path not in self._open:
                stack = ExitStack()
                self._open[path] = stack.enter_context(self._opener(path)), stack
            self._users.append(path)
        try:
            yield self._open[path][0]
        finally:
            with self._lock:
                self._users.remove(path)
                if path not in self._users:
                    self._open.pop(path)[1].close()


def to_base64(credentials: str) -> str:
    return b64encode(credentials.encode()).decode()


def _check_scope(scope: str) -> None:
    """A scope is pasted into filters, so nothing but hexadecimal digits may pass."""
    if not re.fullmatch(r"[0-9a-f]{64}", scope):
        raise InputError(f"scope is {short_repr(scope)}. Pass 64 lower-case hexadecimal digits.")


def _keys(scope: str, ids: Sequence[int]) -> list[str]:
    _check_scope(scope)
    return [f"{scope}:{entry:d}" for entry in ids]


def _entry_id(key: str) -> int:
    return int(key.partition(":")[2])
