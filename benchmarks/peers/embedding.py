"""The embedding models that the methods share, and mem0 set up on one."""

import hashlib
import sqlite3
import uuid
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from langchain_core.embeddings import Embeddings

from threadkeep._models.embeddings.encoder import Encoder
from threadkeep._models.embeddings.local import LocalSource
from threadkeep._models.transformer import REPO, Transformer
from threadkeep._recall.model.model import shipped_weights

MODEL = "Xenova/all-MiniLM-L6-v2"
MULTILINGUAL = REPO
DIMENSIONS = 384


@cache
def _embedder(model: str) -> Callable[[list[str]], Any]:
    """The multilingual model is the encoder of `embedder="local"` as it was published, with an adapter of zeros."""
    if model == MULTILINGUAL:
        return Transformer(None, {name: each * 0 for name, each in shipped_weights("local").items()})
    return partial(LocalSource(model).embed, query=False)


class Cached:
    """The model, which is asked once for each text. A file keeps the vectors for later runs."""

    def __init__(self, file: Path | str = ":memory:", model: str = MODEL) -> None:
        self._model = model
        self._db = sqlite3.connect(file, check_same_thread=False, isolation_level=None)
        self._db.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF;"
            "CREATE TABLE IF NOT EXISTS vectors (digest BLOB PRIMARY KEY, vector BLOB)"
        )

    def __call__(self, texts: list[str]) -> list[np.ndarray]:
        return [self._vector(text) for text in texts]  # One at a time: a batch spends a tenth more on padding.

    def _vector(self, text: str) -> np.ndarray:
        digest = hashlib.sha256(f"{self._model} {text}".encode()).digest()
        if row := self._db.execute("SELECT vector FROM vectors WHERE digest = ?", (digest,)).fetchone():
            return np.frombuffer(row[0], np.float32)
        vector = np.asarray(_embedder(self._model)([text])[0], np.float32)
        self._db.execute("INSERT OR IGNORE INTO vectors VALUES (?, ?)", (digest, vector.tobytes()))
        return vector


class Shared(Embeddings):
    """Gives a peer the vectors that threadkeep has: a long message is the mean of its pieces, not cut short."""

    def __init__(self, model: Cached | str) -> None:
        self._encoder = Encoder(model)

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        return self._encoder.documents(texts).tolist()

    def embed_query(self, text: str) -> list[float]:
        return self.embed_documents([text])[0]


def mem0(folder: Path, embeddings: Embeddings, *, keywords: bool):
    """On its default local Qdrant. With `infer=False` its language model is never called."""
    import en_core_web_sm  # noqa: F401 (without spaCy's model, mem0 would quietly search by vectors alone)
    from fastembed import SparseTextEmbedding
    from mem0 import Memory

    qdrant = {"path": str(folder / "qdrant"), "on_disk": True, "embedding_model_dims": DIMENSIONS}
    memory = Memory.from_config(
        {
            "vector_store": {"provider": "qdrant", "config": qdrant},
            "embedder": {"provider": "langchain", "config": {"model": embeddings}},
            "llm": {"provider": "openai", "config": {"api_key": "unused"}},
            "history_db_path": str(folder / "history.db"),
        }
    )
    # Given a folder, the encoder downloads no list of stop words. mem0 has already removed spaCy's.
    memory.vector_store._bm25_encoder = keywords and SparseTextEmbedding("Qdrant/bm25", specific_model_path=str(folder))
    return memory


def preload(memory, messages: list[dict]) -> None:
    """Fill mem0's collection with random vectors, which cost a search what real ones do and take no hours to make."""
    vectors = np.random.default_rng(0).normal(size=(len(messages), DIMENSIONS)).tolist()
    payloads = [{"data": m["content"], "role": m["role"], "user_id": "u"} for m in messages]
    memory.vector_store.insert(vectors=vectors, payloads=payloads, ids=[str(uuid.uuid4()) for _ in messages])
