"""What every kind of embedding model provides, and the kind that the caller brings as an object."""

import atexit
import inspect
import re
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from threadkeep._base.checks import short_repr
from threadkeep._base.concurrency import ProcessLock, reset_after_fork
from threadkeep.errors import InputError, ModelError

REFUSALS = (400, 413, 422, 500)
"""The HTTP statuses that a text may cause. Ollama and llama.cpp answer 500 to one that they cannot embed."""

_TRANSIENT = re.compile("Connect|Timeout|Transport|Network|URLError|RateLimit|Throttl|Unavailable")
_ENCODE_BATCH = 8  # A question waits for the batch under way, and 32 long texts take a CPU seconds.
_EXIT_SECONDS = 10.0


class _Calls:
    """Counts the calls into models in this process, since torch and onnxruntime abort a process that exits during one.

    `loading` is held while a model loads.
    """

    def __init__(self) -> None:
        self._reset()
        atexit.register(self._finish)
        reset_after_fork(self, self._reset)

    @contextmanager
    def delaying_exit(self) -> Iterator[None]:
        """The process's exit waits for this block, and none begins after that."""
        with self._changed:
            allowed = not self._exiting
            self._running += allowed
        if not allowed:
            time.sleep(_EXIT_SECONDS)  # A background thread ends with the process first, and so logs no failure.
            raise ModelError("The process is exiting.")
        try:
            yield
        finally:
            with self._changed:
                self._running -= 1
                self._changed.notify_all()

    def _reset(self) -> None:
        self.loading = threading.Lock()
        self._changed = threading.Condition()
        self._running, self._exiting = 0, False

    def _finish(self) -> None:
        with self._changed:
            self._exiting = True
            self._changed.wait_for(lambda: not self._running, _EXIT_SECONDS)


calls = _Calls()


class RefusedError(ModelError):
    """A failure that one of the texts may have caused."""


class Source:
    """An embedding model."""

    name = "custom"
    batch_size = 32
    calls_at_once = 4  # In the background. A model in this process has all the cores at work with one.
    loaded = True  # False while a call would first have to load the model.

    def embed(self, texts: list[str], *, query: bool) -> Any:
        """One vector for each text, unchecked. Raises `ModelError`."""
        raise NotImplementedError

    def close(self) -> None:
        pass


class ObjectSource(Source):
    """A SentenceTransformer, LangChain embeddings or a function."""

    def __init__(self, model: Any) -> None:
        usable = callable(model) or hasattr(model, "embed_documents") or hasattr(model, "encode")
        if not usable or isinstance(model, type):
            raise InputError(
                f'embedder is {short_repr(model)}. Pass a name such as "openai:text-embedding-3-small", '
                "a model object, or a function from texts to vectors."
            )
        self._model = model
        self._lock = ProcessLock()
        self._options: dict[str, Any] = {}
        if hasattr(model, "encode"):
            self.batch_size, self.calls_at_once = _ENCODE_BATCH, 1
            with suppress(TypeError, ValueError):  # A method written in C may have no signature.
                # A SentenceTransformer draws a bar for every call in a program that logs at INFO.
                if "show_progress_bar" in inspect.signature(model.encode).parameters:
                    self._options = {"show_progress_bar": False}

    def embed(self, texts: list[str], *, query: bool) -> Any:
        with calls.delaying_exit():
            try:
                return self._call(texts, query)
            except Exception as error:  # The caller's code may raise anything.
                kind = ModelError if _is_transient(error) else RefusedError
                raise kind(f"The embedder raised {type(error).__name__}: {str(error)[:200]}") from error

    def _call(self, texts: list[str], query: bool) -> Any:
        model = self._model
        if query and hasattr(model, "embed_query"):
            return [model.embed_query(text) for text in texts]
        if hasattr(model, "embed_documents"):
            return model.embed_documents(texts)
        if not hasattr(model, "encode"):
            return list(model(texts))
        encode = getattr(model, "encode_query" if query else "encode_document", model.encode)
        with self._lock:  # A SentenceTransformer's tokenizer fails when two threads use it.
            return encode(texts, **self._options)


def _is_transient(error: Exception) -> bool:
    """Whether the network or the service is at fault, going by what HTTP clients and providers' SDKs raise."""
    status = getattr(error, "status_code", None) or getattr(getattr(error, "response", None), "status_code", None)
    if isinstance(status, int):
        return status not in REFUSALS
    return any(_TRANSIENT.search(kind.__name__) for kind in type(error).__mro__)
