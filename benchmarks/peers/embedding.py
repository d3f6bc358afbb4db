"""The one embedding model that every method shares, and mem0 set up on it."""

import os
import uuid
from functools import cache
from pathlib import Path

import numpy as np
from langchain_core.embeddings import Embeddings

from threadkeep._models.embedding import Encoder

MODEL = "local:Xenova/all-MiniLM-L6-v2"
DIMENSIONS = 384


@cache
def _encoder() -> Encoder:
    return Encoder(MODEL)


class Shared(Embeddings):
    """Remembers each text's vector, so that comparing three methods costs one pass over a history."""

    def __init__(self) -> None:
        self.known: dict[str, list[float]] = {}

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        new = sorted({text for text in texts if text not in self.known}, key=len)
        for start in range(0, len(new), 16):
            batch = new[start : start + 16]
            self.known.update(zip(batch, _encoder().documents(batch).tolist(), strict=True))
        return [self.known[text] for text in texts]

    def embed_query(self, text: str) -> list[float]:
        return self.embed_documents([text])[0]


def mem0(folder: Path, embeddings: Embeddings):
    """On its default local Qdrant. With `infer=False` its language model is never called."""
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
    if not os.environ.get("MEM0_KEYWORDS"):  # Its keyword search downloads a second model, Qdrant/bm25.
        memory.vector_store._bm25_encoder = False
    return memory


def preload(memory, messages: list[dict]) -> None:
    """Fill mem0's collection with random vectors, which cost a search what real ones do and take no hours to make."""
    vectors = np.random.default_rng(0).normal(size=(len(messages), DIMENSIONS)).tolist()
    payloads = [{"data": m["content"], "role": m["role"], "user_id": "u"} for m in messages]
    memory.vector_store.insert(vectors=vectors, payloads=payloads, ids=[str(uuid.uuid4()) for _ in messages])
