"""From texts of any length to checked vectors of unit length."""

import logging
import re
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from threadkeep._base.checks import short_repr
from threadkeep._base.concurrency import DeadlineError, call_with_deadline
from threadkeep._base.json import without_surrogates
from threadkeep._models.embeddings.settings import Embedder
from threadkeep._models.embeddings.source import ObjectSource, RefusedError, Source
from threadkeep.errors import InputError, ModelError

Vectors = NDArray[np.float32]

PROBE = "Where did I leave the keys? 我把钥匙放在哪里了？"
"""Its vector tells one model from another. Changing it would make every store need a reindex."""

# At most 1,000 bytes, which most small models read whole; cut at a space if there is one, never within a character.
_PIECE = re.compile(rb".{1,1000}\Z|.{500,999}\s|.{1,1000}(?![\x80-\xbf])", re.DOTALL)
_MOST_PIECES, _MOST_QUERY_PIECES = 16, 4
_MOST_CHARACTERS = 1_000_000
_MOST_INPUTS = 256  # With the size of a piece, this keeps a request within OpenAI's 300,000 tokens.
_TRIES_ALONE = 5  # An error of an unknown kind may be chance, so one is not enough to give up on a text.
_TIMEOUTS_PER_CALL = 30
_SHORTEST_DEADLINE, _LONGEST_DEADLINE = 10.0, 600.0

# Families of models that are trained with a prefix on each document and each query. The first match counts.
# A change to a document's prefix changes the vector of `PROBE`, and so makes those stores need a reindex.
_PREFIXES = {
    r"\be5-(?:small|base|large)(?!-instruct)": ("passage: ", "query: "),
    r"\bnomic-embed-text": ("search_document: ", "search_query: "),
    r"(?i)\bembedding-?gemma": ("", "task: search result | query: "),
    r"(?i)\bqwen3-embedding": (
        "",
        "Instruct: Given a web search query, retrieve relevant passages that answer the query\nQuery:",
    ),
    r"(?i)\barctic-embed(?:2|-\w+-v2)": ("", "query: "),
    r"(?i)\barctic-embed|\bmxbai-embed-large": ("", "Represent this sentence for searching relevant passages: "),
}

_logger = logging.getLogger("threadkeep")


class Encoder:
    """Turns texts into vectors, from any thread. Making one contacts nothing and loads no model."""

    def __init__(self, embedder: Any) -> None:
        settings = embedder if isinstance(embedder, Embedder) else Embedder(embedder)
        self.source = _source(settings)
        self.name = settings.name or self.source.name
        self.timeout = settings.timeout
        self.batch_size = min(settings.batch_size or self.source.batch_size, _MOST_INPUTS)
        self._dimensions = settings.dimensions
        self._document_prefix, self._query_prefix = _prefixes(self.source.name)
        self._deadline = min(max(_TIMEOUTS_PER_CALL * self.timeout, _SHORTEST_DEADLINE), _LONGEST_DEADLINE)
        self._fingerprint: Vectors | None = None

    def fingerprint(self) -> Vectors:
        """The vector of `PROBE`. The model is asked once."""
        if self._fingerprint is None:
            self._fingerprint = self.probe()
            self._dimensions = len(self._fingerprint)
        return self._fingerprint

    def probe(self) -> Vectors:
        """Embed `PROBE`. If even that fails, no text is to blame, so the error is never a `RefusedError`."""
        try:
            return self._request([PROBE])[0]  # type: ignore[no-any-return]
        except RefusedError as error:
            raise ModelError(str(error)) from error

    def query(self, text: str) -> Vectors:
        """The vector of a question; all zero if it has none."""
        return self._pooled([pieces(text, _MOST_QUERY_PIECES)], query=True)[0]  # type: ignore[no-any-return]

    def documents(self, texts: Sequence[str]) -> Vectors:
        """A row for each text. It is all zero for one that is blank, or that a working model refuses."""
        return self._pooled([pieces(text, _MOST_PIECES) for text in texts], query=False)

    def _pooled(self, texts: list[list[str]], *, query: bool) -> Vectors:
        pooled = np.zeros((len(texts), len(self.fingerprint())), np.float32)
        flat = [(place, piece) for place, parts in enumerate(texts) for piece in parts]
        for start in range(0, len(flat), self.batch_size):
            batch = flat[start : start + self.batch_size]
            sent = [piece for _, piece in batch]
            vectors = self._request(sent, query=True) if query else self._without_refused(sent)
            for (place, piece), vector in zip(batch, vectors, strict=True):
                pooled[place] += len(piece) * vector
        return _unit(pooled)

    def _without_refused(self, texts: list[str]) -> Vectors:
        """Halve a refused batch until the texts at fault stand alone."""
        for _ in range(_TRIES_ALONE if len(texts) == 1 else 1):
            try:
                return self._request(texts)
            except RefusedError:
                self.probe()
        if len(texts) == 1:
            _logger.warning("The embedder %s refuses a text, which will be recalled by its words alone.", self.name)
            return np.zeros((1, len(self.fingerprint())), np.float32)
        half = len(texts) // 2
        return np.concatenate([self._without_refused(texts[:half]), self._without_refused(texts[half:])])

    def _embed_in_time(self, texts: list[str], *, query: bool) -> Any:
        call, seconds = partial(self.source.embed, texts, query=query), self._deadline
        if query or not self.source.loaded:  # A search has its own deadline, and a download may take any time.
            return call()
        try:
            return call_with_deadline("embedder", call, seconds)
        except DeadlineError:
            self._deadline = min(2 * seconds, _LONGEST_DEADLINE)  # A model that is merely slow gets through in the end.
            raise ModelError(f"The embedder {self.name} did not answer within {seconds:g} s.") from None

    def _request(self, texts: list[str], *, query: bool = False) -> Vectors:
        prefix = self._query_prefix if query else self._document_prefix
        reply = self._embed_in_time([prefix + text for text in texts], query=query)
        try:
            vectors = np.asarray(reply, np.float64)
        except (TypeError, ValueError) as error:
            raise RefusedError(f"The embedder {self.name} gave {short_repr(reply)} instead of vectors.") from error
        if vectors.ndim != 2 or len(vectors) != len(texts) or not vectors.size:
            raise ModelError(f"The embedder {self.name} gave shape {vectors.shape}, not {len(texts)} vectors.")
        size = vectors.shape[1]
        if self._dimensions and size != self._dimensions:
            raise ModelError(f"The embedder {self.name} gave {size} dimensions instead of {self._dimensions}.")
        if not (np.abs(vectors) < 1e30).all():
            raise RefusedError(f"The embedder {self.name} gave a vector with NaN or infinity in it.")
        return _unit(vectors)


def pieces(text: str, most: int) -> list[str]:
    """`text` in pieces that are short and not blank; of more than `most`, an even spread from first to last."""
    data = without_surrogates(text[:_MOST_CHARACTERS]).replace("\0", " ").encode()
    found = [piece for raw in _PIECE.findall(data) if (piece := raw.decode().strip())]
    if len(found) <= most:
        return found
    return [found[step * (len(found) - 1) // (most - 1)] for step in range(most)]


def _prefixes(model: str) -> tuple[str, str]:
    return next((both for key, both in _PREFIXES.items() if re.search(key, model)), ("", ""))


def _unit(vectors: NDArray[Any]) -> Vectors:
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.asarray(vectors / np.where(lengths, lengths, 1), np.float32)


def _source(settings: Embedder) -> Source:
    provider, _, model = settings.model.partition(":") if isinstance(settings.model, str) else ("", "", "")
    if provider in ("openai", "dashscope", "ollama") and model.strip():
        from threadkeep._models.embeddings.remote import RemoteSource

        return RemoteSource(settings)
    if isinstance(settings.model, str) and not (provider == "local" and model.strip()):
        raise InputError(
            f"Unknown embedder {short_repr(settings.model)}. "
            'Use "openai:MODEL", "dashscope:MODEL", "ollama:MODEL" or "local:HF_REPO".'
        )
    if settings.base_url or settings.api_key:
        raise InputError('base_url and api_key are for a server. Remove them, or name the model "openai:MODEL".')
    if provider:
        from threadkeep._models.embeddings.local import LocalSource

        return LocalSource(model)
    return ObjectSource(settings.model)
