"""Train the built-in model, and write it into the package. Run `train_local` first: that model is its teacher.

    python -m training.train_builtin

It learns from the labelled lines, and from the teacher's vectors for those lines and for many more words.
"""

import argparse
import random
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from threadkeep._base.vocabulary import cl100k_encoding
from threadkeep._recall.model.features import features
from threadkeep._recall.model.labels import KINDS
from training import train_local
from training.heads import Batch, Heads, batches, losses, report, schedule, settle
from training.texts import Line, lines

TARGET = train_local.TARGET.with_name("builtin.npz")
MEANING, WORDING, INNER = 128, 24, 256  # The sizes of a feature's two vectors, and of the layer that mixes them.
_WORD = re.compile("[a-z]{4,}|[\u4e00-\u9fff]{2}")
_SENTENCES_A_WORD, _SPLICED = 4, 100_000
_LEAST_PAIRS = {"meaning": 6, "wording": 3}  # How often a pair of tokens must occur to get a vector.
_DROPPED = 0.1  # The share of a text's features that training hides.


def more_words(teacher: train_local.Encoder) -> list[str]:
    """The English and Chinese words that two tokenizers know."""
    pieces = [piece.replace("▁", " ") for piece in teacher.tokenizer.get_vocab()]
    english = (piece.decode(errors="replace") for piece in cl100k_encoding().token_byte_values())
    words = {piece.strip() for piece in english if re.fullmatch(" [A-Za-z][a-z]{2,}", piece)}
    return sorted({*words, *(piece.strip() for piece in pieces if re.fullmatch(" ?[\u4e00-\u9fff]{1,4}", piece))})


def with_other_words(texts: Sequence[str], words: Sequence[str], chance: random.Random) -> list[str]:
    """Each word alone, and in place of a word of some short texts, so that it learns its weight beside others.

    Then texts that are half one and half another, so that no wording is learned by heart.
    """
    short = [text for text in texts if len(text.encode()) < 70 and _WORD.search(text)]
    frames = {is_english: [text for text in short if text.isascii() == is_english] for is_english in (True, False)}
    made = list(words)
    for word in words:
        for frame in chance.choices(frames[word.isascii()], k=_SENTENCES_A_WORD):
            start, end = chance.choice([found.span() for found in _WORD.finditer(frame)])
            made.append(frame[:start] + word + frame[end:])
    for first in chance.choices(short, k=_SPLICED):
        second = chance.choice(frames[first.isascii()])
        cuts = [chance.choice([found.start() for found in _WORD.finditer(each)]) for each in (first, second)]
        made.append(first[: cuts[0]] + second[cuts[1] :])
    return made


@torch.no_grad()
def taught(texts: Sequence[str], teacher: train_local.Encoder, heads: Heads) -> tuple[Tensor, ...]:
    """The teacher's vectors and queries, and its logits for labels and needs."""
    encoded = torch.cat([teacher(texts[start : start + 1024]) for start in range(0, len(texts), 1024)])
    return *principal_axes(heads.vectors(encoded), heads.queries(encoded)), *logits_alone(heads, encoded)


def logits_alone(heads: Heads, encoded: Tensor) -> tuple[Tensor, Tensor]:
    """As for a user's texts with nothing before them."""
    return heads.label_logits(encoded, torch.zeros_like(encoded), torch.ones(len(encoded))), heads.need_logits(encoded)


def imitation(heads: Heads, encoded: Tensor, targets: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """How far the vectors are from the teacher's, and how far the labels are."""
    vectors, queries, labels, needs = targets
    apart = 2 - (heads.vectors(encoded) * vectors).sum(1).mean() - (heads.queries(encoded) * queries).sum(1).mean()
    ours, our_needs = logits_alone(heads, encoded)
    kinds = functional.cross_entropy(ours[:, : len(KINDS)], labels[:, : len(KINDS)].softmax(1))
    flags = functional.binary_cross_entropy_with_logits(ours[:, len(KINDS) :], labels[:, len(KINDS) :].sigmoid())
    return apart, kinds + 4 * flags + functional.cross_entropy(our_needs, needs.softmax(1)) / 2


def vocabularies(texts: Sequence[str], words: Sequence[str]) -> dict[str, np.ndarray]:
    ids, _ = features(texts)
    singles, pairs = Counter(ids[:, 0].tolist()), Counter(ids[:, 1].tolist())
    of_words, starts = features(words)
    of_words[starts + 1, 1] = 0  # A word's pair with the start of the text says nothing of it.
    common = {name: {pair for pair, count in pairs.items() if count >= least} for name, least in _LEAST_PAIRS.items()}
    found = {
        "meaning": {*singles, *common["meaning"], *of_words.ravel().tolist()},
        "wording": {*(single for single, count in singles.items() if count > 1), *common["wording"]},
    }
    return {name: np.array(sorted(each - {0}), np.uint32) for name, each in found.items()}


class Encoder(nn.Module):
    """The sum of a text's features' vectors, through one residual layer."""

    def __init__(self, known: dict[str, np.ndarray]) -> None:
        super().__init__()
        self.known = known
        sizes = {"meaning": MEANING, "wording": WORDING}
        self.tables = nn.ModuleDict({name: nn.Embedding(len(known[name]), sizes[name], sparse=True) for name in known})
        for table in self.tables.values():
            nn.init.normal_(table.weight, std=0.01)
        self.mix_in, self.mix_out = nn.Linear(MEANING + WORDING, INNER), nn.Linear(INNER, MEANING + WORDING)

    def forward(self, texts: Sequence[str]) -> Tensor:
        ids, starts = features(texts)
        lengths = np.diff([*starts, len(ids)])
        text_of, ids = np.arange(len(texts)).repeat(2 * lengths), ids.ravel()
        is_kept = np.random.random(len(ids)) >= _DROPPED * self.training
        sums = []
        for name, table in self.tables.items():
            places = self.known[name].searchsorted(ids)
            found = (self.known[name].take(places, mode="clip") == ids) & is_kept
            rows = table(torch.from_numpy(places[found]))
            sums.append(rows.new_zeros(len(texts), rows.shape[1]).index_add(0, torch.from_numpy(text_of[found]), rows))
        x = torch.cat(sums, 1) / torch.from_numpy(lengths).float().sqrt()[:, None]
        return x + self.mix_out(self.mix_in(x).relu())

    def arrays(self) -> dict[str, np.ndarray]:
        """Each row of a table is whole numbers times a scale of its own."""
        found = {name: each.numpy().astype(np.float16) for name, each in self.state_dict().items() if "mix" in name}
        for name, table in self.tables.items():
            weights = table.weight.detach().numpy()
            scales = (abs(weights).max(1) / 15).astype(np.float16)
            rounded = (weights / scales[:, None]).round().astype(np.int8)
            found |= {f"{name}.ids": self.known[name], f"{name}.rows": rounded, f"{name}.scales": scales}
        return found


def principal_axes(vectors: Tensor, queries: Tensor) -> tuple[Tensor, Tensor]:
    """The teacher's vectors and queries, centred and on the axes along which they vary most."""
    vectors, queries = vectors - vectors.mean(0), queries - queries.mean(0)
    axes = torch.linalg.eigh(vectors.T @ vectors + queries.T @ queries).eigenvectors[:, -MEANING:]
    return functional.normalize(vectors @ axes, dim=1), functional.normalize(queries @ axes, dim=1)


def texts_of(some: Sequence[Line]) -> list[str]:
    parts = (text for line in some for text in (line.subject, *line.requests, line.ending, line.continuation) if text)
    return list(dict.fromkeys(text.text for text in parts))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=6)
    parser.add_argument("--vectors", type=float, default=20, help="the weight of the teacher's vectors in the loss")
    parser.add_argument("--labels", type=float, default=0.4, help="the weight of its labels")
    parser.add_argument("--teacher", type=Path, default=train_local.TARGET)
    parser.add_argument("--cache", type=Path, help="a file in which to keep the teacher's vectors between runs")
    parser.add_argument("--out", type=Path, default=TARGET)
    args, chance = parser.parse_args(), random.Random(0)
    torch.manual_seed(0)
    np.random.seed(0)
    everything = lines()
    training, held_out = (
        [each for each in everything if not each.held_out],
        [each for each in everything if each.held_out],
    )
    if args.cache and args.cache.exists():
        own, words, texts, targets = torch.load(args.cache)
    else:
        teacher, teachers_heads = train_local.trained(args.teacher)
        own, words = texts_of(training), more_words(teacher)
        texts = own + with_other_words(own, words, chance)
        targets = taught(texts, teacher, teachers_heads)
        if args.cache:
            torch.save((own, words, texts, targets), args.cache)
    encoder, heads = Encoder(vocabularies(own, words)), Heads(MEANING + WORDING, MEANING)
    epochs = [list(batches(training, 256, chance)) for _ in range(args.epochs)]
    dense = [*encoder.mix_in.parameters(), *encoder.mix_out.parameters(), *heads.parameters()]
    optimizers = [torch.optim.SparseAdam(list(encoder.tables.parameters()), 0.02), torch.optim.AdamW(dense, 0.003)]
    rates = [schedule(optimizer, sum(map(len, epochs))) for optimizer in optimizers]
    for epoch in epochs:
        encoder.train(), heads.train()
        for some in epoch:
            batch, drawn = Batch(some, chance), torch.randint(len(texts), (3072,))
            loss = sum(losses(heads, encoder([each.text for each in batch.texts]), batch).values())
            apart = imitation(heads, encoder([texts[n] for n in drawn.tolist()]), [each[drawn] for each in targets])
            loss += args.vectors * apart[0] + args.labels * apart[1]
            loss.backward()
            for optimizer, rate in zip(optimizers, rates, strict=True):
                optimizer.step()
                optimizer.zero_grad()
                rate.step()
        print("Held out:", report(heads.eval(), encoder.eval(), held_out), flush=True)
    settle(heads, encoder, training, chance, epochs=4)
    np.savez(args.out, **encoder.arrays(), **heads.arrays())  # Not compressed, so that it loads quickly.


if __name__ == "__main__":
    main()
