"""What every kind of embedding model provides, and the kind that the caller brings as an object."""

import threading
from typing import Any

from threadkeep._checks import shown
from threadkeep.errors import InputError, ModelError


class RefusedError(ModelError):
    """A failure that one of the texts may have caused."""


class Source:
    name = "custom"
    batch_size = 32
    loaded = True  # False while a call would first have to load the model.

    def embed(self, texts: list[str], *, query: bool) -> Any:
        """One vector for each text, unchecked. Raises `ModelError`."""
        raise NotImplementedError

    def close(self) -> None:
        pass


class ObjectSource(Source):
    def __init__(self, model: Any) -> None:
        usable = callable(model) or hasattr(model, "embed_documents") or hasattr(model, "encode")
        if not usable or isinstance(model, type):
            raise InputError(
                f'embedder is {shown(model)}. Pass a name such as "openai:text-embedding-3-small", '
                "a model object, or a function from texts to vectors."
            )
        self._model = model
        self._lock = threading.Lock()

    def embed(self, texts: list[str], *, query: bool) -> Any:
        model = self._model
        try:
            if query and hasattr(model, "embed_query"):
                return [model.embed_query(text) for text in texts]
            if hasattr(model, "embed_documents"):
                return model.embed_documents(texts)
            if not hasattr(model, "encode"):
                return list(model(texts))
            with self._lock:  # A SentenceTransformer's tokenizer fails when two threads use it.
                return getattr(model, "encode_query" if query else "encode_document", model.encode)(texts)
        except Exception as error:  # The caller's code may raise anything.
            raise RefusedError(f"The embedder raised {type(error).__name__}: {str(error)[:200]}") from error
