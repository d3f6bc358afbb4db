"""The encoder behind `embedder="local"`: a pretrained XLM-RoBERTa with our adapter, run in numpy."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from threadkeep._base.checks import needs
from threadkeep._base.json import without_surrogates
from threadkeep.errors import ModelError

with needs("local"):
    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from tokenizers import Tokenizer

Floats = NDArray[Any]
REPO = "ibm-granite/granite-embedding-107m-multilingual"
LAYERS, WIDTH, ATTENTION_HEADS, MOST_TOKENS, FIRST_POSITION = 6, 384, 12, 64, 2
_WORDS = "embeddings.word_embeddings.weight"
_TOKENS_AT_ONCE = 1024


class Transformer:
    """Encodes texts, from any thread. Making one downloads the pretrained model, unless `folder` has it."""

    def __init__(self, folder: Path | None, adapter: Mapping[str, NDArray[Any]]) -> None:
        try:
            tokenizer = Tokenizer.from_file(str(_file(folder, "tokenizer.json")))
            self._tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer  # From version 1 on.
            stored = _tensors(_file(folder, "model.safetensors"))
            self._words = stored.pop(_WORDS)  # It stays on disk, since few of its rows are ever used.
            self._weights = {name: _widened(each) for name, each in stored.items()}
            for name in (key.removesuffix(".up") for key in adapter if key.endswith(".up")):
                correction = adapter[f"{name}.up"].astype(np.float32) @ adapter[f"{name}.down"].astype(np.float32)
                self._weights[f"{name}.weight"] = np.ascontiguousarray((self._weights[f"{name}.weight"] + correction).T)
        except Exception as error:  # The hub and the tokenizer share no base class for their errors.
            reason = " ".join(str(error).split())[:300].rstrip(".")
            raise ModelError(
                f"Cannot load {REPO} ({reason}). Set HF_ENDPOINT to a mirror that can be reached, "
                "or THREADKEEP_LOCAL_MODEL to a folder with its model.safetensors and tokenizer.json."
            ) from error

    def __call__(self, texts: Sequence[str]) -> Floats:
        """Texts of the same length in tokens are encoded together, so none is padded."""
        ids = [self._tokenizer.encode(without_surrogates(text)).ids for text in texts]
        ids = [each[:-1][: MOST_TOKENS - 1] + each[-1:] for each in ids]  # A long text keeps its closing token.
        encoded, lengths = np.empty((len(ids), WIDTH), np.float32), np.array([len(each) for each in ids])
        for length in np.unique(lengths):
            same_length = (lengths == length).nonzero()[0]
            for some in np.array_split(same_length, -(-len(same_length) * length // _TOKENS_AT_ONCE)):
                encoded[some] = self._encode(np.array([ids[n] for n in some]))
        return encoded

    def _encode(self, ids: NDArray[Any]) -> Floats:
        texts, length = ids.shape
        x = _widened(self._words[ids]) + self._weights["embeddings.token_type_embeddings.weight"][0]
        x += self._weights["embeddings.position_embeddings.weight"][FIRST_POSITION : FIRST_POSITION + length]
        x = self._norm(x.reshape(-1, WIDTH), "embeddings")
        for layer in range(LAYERS):
            name = f"encoder.layer.{layer}"
            attending = x[::length] if layer == LAYERS - 1 else x  # Only the first token's output is wanted in the end.
            query, key, value = (
                self._linear(rows, f"{name}.attention.self.{part}")
                .reshape(texts, -1, ATTENTION_HEADS, WIDTH // ATTENTION_HEADS)
                .swapaxes(1, 2)
                for rows, part in ((attending, "query"), (x, "key"), (x, "value"))
            )
            scores = query @ key.swapaxes(2, 3) * np.float32((WIDTH // ATTENTION_HEADS) ** -0.5)
            attention = np.exp(scores - scores.max(3, keepdims=True))
            mixed = (attention @ value / attention.sum(3, keepdims=True)).swapaxes(1, 2).reshape(-1, WIDTH)
            x = self._norm(
                attending + self._linear(mixed, f"{name}.attention.output.dense"), f"{name}.attention.output"
            )
            inner = _gelu(self._linear(x, f"{name}.intermediate.dense"))
            x = self._norm(x + self._linear(inner, f"{name}.output.dense"), f"{name}.output")
        return x

    def _linear(self, x: Floats, name: str) -> Floats:
        output: Floats = x @ self._weights[f"{name}.weight"]
        output += self._weights[f"{name}.bias"]
        return output

    def _norm(self, summed: Floats, name: str) -> Floats:
        x: Floats = summed - summed.mean(1, keepdims=True)
        x *= self._weights[f"{name}.LayerNorm.weight"] / np.sqrt((x * x).mean(1, keepdims=True) + 1e-12)
        x += self._weights[f"{name}.LayerNorm.bias"]
        return x


def _gelu(x: Floats) -> Floats:
    output: Floats = 0.5 * x * (1 + np.tanh(x * (0.79788456 + 0.03567741 * x * x)))
    return output


def _file(folder: Path | None, name: str) -> Path:
    """The hub is asked only for a file that is not in its cache. It draws the download's progress itself."""
    if folder:
        return folder / name
    cached = try_to_load_from_cache(REPO, name)
    return Path(cached if isinstance(cached, str) else hf_hub_download(REPO, name))


def _tensors(path: Path) -> dict[str, NDArray[np.uint16]]:
    """The bfloat16 tensors of a safetensors file, mapped from disk. Its own library cannot give numpy that type."""
    data = np.memmap(path, np.uint8, "r")
    start = 8 + int(data[:8].view("<u8")[0])
    header = json.loads(data[8:start].tobytes())
    return {
        name: np.asarray(data[start:][slice(*each["data_offsets"])]).view("<u2").reshape(each["shape"])
        for name, each in header.items()
        if name != "__metadata__"
    }


def _widened(bfloat16: NDArray[np.uint16]) -> Floats:
    return (bfloat16.astype(np.uint32) << 16).view(np.float32)
