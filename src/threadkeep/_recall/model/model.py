"""`SentenceModel`: an encoder of either size, with the heads that turn its output into vectors and labels."""

import zlib
from collections.abc import Callable, Mapping, Sequence
from importlib.resources import as_file, files
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from threadkeep._base.concurrency import loaded_once
from threadkeep._recall.model.features import features
from threadkeep._recall.model.labels import KINDS, NEEDS

Floats = NDArray[Any]
Encode = Callable[[Sequence[str]], Floats]
Weights = Mapping[str, NDArray[Any]]
_HEADS = ("hidden", "context", "role", "labels", "needs", "query", "ending")
_READING_VERSION = 1  # Of how a message is cut into sentences and marked.
_MOST_CHARACTERS = 400  # Of one text.
_MORE_OFTEN_NOTHING = 2.0  # In log-odds: real requests need nothing far more often than those in training.
_FLAG_TEMPERATURE = 1.5  # On new text, the flags are less sure than on the text that trained them.
_PRETRAINED_SHARE = 0.7


class Text(NamedTuple):
    """A sentence, and the one said before it."""

    text: str
    before: str = ""
    by_user: bool = True


class Meaning(NamedTuple):
    """What the model makes of a request: the probabilities of `NEEDS`, and a vector to find sentences with."""

    needs: Floats
    query: Floats


class Network:
    """An encoder, and the heads that were trained with it. Its labels and needs come as logits."""

    def __init__(self, weights: Weights, encode: Encode) -> None:
        self._encode, self.size = encode, len(weights["query.bias"])
        self._heads = {key: each.astype(np.float64) for key, each in weights.items() if key.split(".")[0] in _HEADS}
        self.checksum = zlib.crc32(weights["labels.weight"].tobytes())

    def read(self, texts: Sequence[Text]) -> tuple[Floats, Floats]:
        places = {text: n for n, text in enumerate(dict.fromkeys(part for each in texts for part in each[:2]))}
        encoded = self._encode([text[:_MOST_CHARACTERS] for text in places])
        if "" in places:
            encoded[places[""]] = 0
        own, before = encoded[[places[each.text] for each in texts]], encoded[[places[each.before] for each in texts]]
        hidden = self._layer("hidden", own) + before @ self._heads["context.weight"].T
        hidden += np.outer([each.by_user for each in texts], self._heads["role"])
        return _unit(own[:, : self.size]), self._layer("labels", np.maximum(hidden, 0))

    def read_request(self, text: str) -> tuple[Floats, Floats]:
        encoded = self._encode([text])
        needs = self._layer("needs", np.maximum(self._layer("hidden", encoded), 0))
        return self.turned("query", _unit(encoded[:, : self.size])), needs

    def turned(self, head: str, vectors: Floats) -> Floats:
        return _unit(vectors + self._layer(head, vectors))

    def _layer(self, name: str, values: Floats) -> Floats:
        output: Floats = values @ self._heads[f"{name}.weight"].T + self._heads[f"{name}.bias"]
        return output


class SentenceModel:
    """Reads sentences with one network, or with the pretrained one beside the built-in, since they err apart.

    `id` changes with the weights, so that what was stored before is read again.
    """

    def __init__(self, name: str, networks: Mapping[Network, float]) -> None:
        """`networks` has the share of each in a cosine."""
        self.name, self.networks, self.size = name, networks, sum(each.size for each in networks)
        self.id = f"{name}-{_READING_VERSION}-{sum(each.checksum for each in networks):x}"

    def read(self, texts: Sequence[Text]) -> tuple[Floats, Floats]:
        """For each text, a vector of unit length and the probabilities of `LABELS`."""
        vectors, logits = self._together([each.read(texts) for each in self.networks])
        flags = 1 / (1 + np.exp(-logits[:, len(KINDS) :].clip(-30, 30) / _FLAG_TEMPERATURE))
        return vectors, np.concatenate([_softmax(logits[:, : len(KINDS)]), flags], 1)

    def read_request(self, text: str) -> Meaning:
        half = _MOST_CHARACTERS // 2  # A long paste has its question at the start or at the end.
        text = text if len(text) <= _MOST_CHARACTERS else f"{text[:half]} {text[-half:]}"
        queries, logits = self._together([each.read_request(text) for each in self.networks])
        logits[:, NEEDS.index("nothing")] += _MORE_OFTEN_NOTHING
        return Meaning(_softmax(logits)[0], queries[0].astype(np.float32))

    def ending_queries(self, vectors: Floats) -> Floats:
        """For each statement, a vector to find the later one that would end it."""
        parts = np.split(vectors, np.cumsum([each.size for each in self.networks])[:-1], axis=1)
        pairs = zip(self.networks.items(), parts, strict=True)
        turned = [each.turned("ending", _unit(part)) * share**0.5 for (each, share), part in pairs]
        return np.concatenate(turned, 1, dtype=np.float32)

    def _together(self, outputs: Sequence[tuple[Floats, Floats]]) -> tuple[Floats, Floats]:
        if len(outputs) == 1:
            return outputs[0]
        vectors = [each * share**0.5 for (each, _), share in zip(outputs, self.networks.values(), strict=True)]
        return np.concatenate(vectors, 1), np.mean([logits for _, logits in outputs], 0)


class _BagOfFeatures:
    """The built-in encoder: the sum of the vectors of a text's features, through one residual layer."""

    def __init__(self, weights: Weights) -> None:
        self._tables = [
            (weights[f"{name}.ids"], weights[f"{name}.rows"], weights[f"{name}.scales"].astype(np.float32))
            for name in ("meaning", "wording")
        ]
        # In double precision, so that a stored reading does not depend on the size of its batch.
        self._mix = {key: each.astype(np.float64) for key, each in weights.items() if key.startswith("mix")}

    def __call__(self, texts: Sequence[str]) -> Floats:
        pairs, starts = features(texts)
        ids, sums = pairs.ravel(), []
        for known, rows, scales in self._tables:
            places = np.minimum(known.searchsorted(ids), len(known) - 1)
            scaled = rows.take(places, 0) * (scales.take(places) * (known.take(places) == ids))[:, None]
            sums.append(np.add.reduceat(scaled, 2 * starts))
        mean = np.concatenate(sums, 1) / np.sqrt(np.diff(starts, append=len(pairs)), dtype=np.float32)[:, None]
        inner = np.maximum(mean @ self._mix["mix_in.weight"].T + self._mix["mix_in.bias"], 0)
        encoded: Floats = mean + inner @ self._mix["mix_out.weight"].T + self._mix["mix_out.bias"]
        return encoded


def shipped_weights(name: str) -> Weights:
    with as_file(files(__package__).joinpath(f"{name}.npz")) as path, np.load(path) as arrays:
        return dict(arrays)


@loaded_once
def builtin_model() -> SentenceModel:
    weights = shipped_weights("builtin")
    return SentenceModel("builtin", {Network(weights, _BagOfFeatures(weights)): 1})


def local_model(encoder_with: Callable[[Weights], Encode]) -> SentenceModel:
    """`encoder_with` gives the pretrained encoder, with our adapter."""
    weights, [builtin] = shipped_weights("local"), builtin_model().networks
    return SentenceModel(
        "local", {Network(weights, encoder_with(weights)): _PRETRAINED_SHARE, builtin: 1 - _PRETRAINED_SHARE}
    )


def _unit(vectors: Floats) -> Floats:
    scaled: Floats = vectors / np.sqrt((vectors * vectors).sum(1, keepdims=True) + 1e-12)
    return scaled


def _softmax(logits: Floats) -> Floats:
    odds = np.exp(logits - logits.max(1, keepdims=True))
    shares: Floats = odds / odds.sum(1, keepdims=True)
    return shares
