"""Train the adapter and the heads for `embedder="local"`, and write them into the package.

    python -m training.train_local

The pretrained encoder stays as it is. Each of its linear layers gets a correction of low rank.
"""

import argparse
import random
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from tokenizers import Tokenizer
from torch import Tensor, nn
from torch.nn import functional

from threadkeep._models.transformer import ATTENTION_HEADS, FIRST_POSITION, LAYERS, MOST_TOKENS, REPO, WIDTH
from training.heads import Batch, Heads, batches, losses, report, schedule, settle
from training.texts import Line, lines

TARGET = Path(__file__).parents[1] / "src/threadkeep/_recall/model/local.npz"
RANK = 32
_LINEAR = ("attention.self.query", "attention.self.key", "attention.self.value")
_LINEAR += ("attention.output.dense", "intermediate.dense", "output.dense")
_LENGTHS_APART = 6  # Texts are padded in so many groups, by length.


class Encoder(nn.Module):
    """XLM-RoBERTa with its first token as the output."""

    def __init__(self) -> None:
        super().__init__()
        self.fixed = {
            name: each.float() for name, each in load_file(hf_hub_download(REPO, "model.safetensors")).items()
        }
        self.tokenizer = Tokenizer.from_file(hf_hub_download(REPO, "tokenizer.json"))
        self.tokenizer.no_padding()
        self.tokenizer.enable_truncation(MOST_TOKENS)
        self.names = [f"encoder.layer.{layer}.{name}" for layer in range(LAYERS) for name in _LINEAR]
        shapes = [self.fixed[f"{name}.weight"].shape for name in self.names]
        self.up = nn.ParameterList(torch.zeros(rows, RANK) for rows, _ in shapes)
        self.down = nn.ParameterList(torch.randn(RANK, columns) / columns**0.5 for _, columns in shapes)

    def forward(self, texts: Sequence[str]) -> Tensor:
        ids = [each.ids for each in self.tokenizer.encode_batch(list(texts))]
        order = torch.tensor([len(each) for each in ids]).argsort()
        groups = [self._encode([ids[n] for n in group]) for group in order.chunk(_LENGTHS_APART)]
        return torch.cat(groups)[order.argsort()]

    def arrays(self) -> dict[str, np.ndarray]:
        return {
            f"{name}.{side}": each.detach().numpy().astype(np.float16)
            for side, factors in (("up", self.up), ("down", self.down))
            for name, each in zip(self.names, factors, strict=True)
        }

    def restore(self, arrays: dict[str, np.ndarray]) -> None:
        for side, factors in (("up", self.up), ("down", self.down)):
            for name, each in zip(self.names, factors, strict=True):
                each.data = torch.tensor(arrays[f"{name}.{side}"]).float()

    def _encode(self, texts: list[list[int]]) -> Tensor:
        """The linear layers see only real tokens. Attention sees them padded."""
        is_real = torch.arange(len(texts[-1])) < torch.tensor([len(each) for each in texts])[:, None]
        places = is_real.nonzero()[:, 1]
        x = self.fixed["embeddings.word_embeddings.weight"][[token for each in texts for token in each]]
        x = x + self.fixed["embeddings.position_embeddings.weight"][places + FIRST_POSITION]
        x = self._norm(x + self.fixed["embeddings.token_type_embeddings.weight"][0], "embeddings")

        def padded(flat: Tensor) -> Tensor:
            full = flat.new_zeros(*is_real.shape, WIDTH).index_put((is_real,), flat)
            return full.unflatten(2, (ATTENTION_HEADS, -1)).transpose(1, 2)

        for layer in range(LAYERS):
            name = f"encoder.layer.{layer}"
            parts = [padded(self._linear(x, f"{name}.{each}")) for each in _LINEAR[:3]]
            mixed = functional.scaled_dot_product_attention(*parts, attn_mask=is_real[:, None, None])
            mixed = mixed.transpose(1, 2).flatten(2)[is_real]
            if layer == LAYERS - 1:
                x, mixed = x[places == 0], mixed[places == 0]
            x = self._norm(x + self._linear(mixed, f"{name}.attention.output.dense"), f"{name}.attention.output")
            inner = functional.gelu(self._linear(x, f"{name}.intermediate.dense"))
            x = self._norm(x + self._linear(inner, f"{name}.output.dense"), f"{name}.output")
        return x

    def _linear(self, x: Tensor, name: str) -> Tensor:
        place = self.names.index(name)
        plain = functional.linear(x, self.fixed[f"{name}.weight"], self.fixed[f"{name}.bias"])
        return plain.addmm_(x @ self.down[place].T, self.up[place].T)

    def _norm(self, x: Tensor, name: str) -> Tensor:
        weight, bias = (self.fixed[f"{name}.LayerNorm.{part}"] for part in ("weight", "bias"))
        return functional.layer_norm(x, (WIDTH,), weight, bias, 1e-12)


def trained(path: Path = TARGET) -> tuple[Encoder, Heads]:
    encoder, heads, arrays = Encoder(), Heads(WIDTH, WIDTH), dict(np.load(path))
    encoder.restore(arrays)
    heads.load_state_dict({name: torch.tensor(arrays[name]).float() for name in heads.state_dict()})
    return encoder.eval(), heads.eval()


def for_one_epoch(training: Sequence[Line], chance: random.Random) -> list[Line]:
    """Half of the plain labelled lines, which are many and easy, and all the others."""
    return [line for line in training if line.requests or line.subject.before is not None or chance.random() < 0.5]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=4)
    parser.add_argument("--batch", type=int, default=256, help="lines")
    parser.add_argument("--rate", type=float, default=2e-3)
    parser.add_argument("--resume", type=Path, help="weights to go on from")
    parser.add_argument("--out", type=Path, default=TARGET)
    args, chance = parser.parse_args(), random.Random(0)
    torch.manual_seed(0)
    everything = lines()
    training, held_out = (
        [each for each in everything if not each.held_out],
        [each for each in everything if each.held_out],
    )
    encoder, heads = trained(args.resume) if args.resume else (Encoder(), Heads(WIDTH, WIDTH))
    epochs = [list(batches(for_one_epoch(training, chance), args.batch, chance)) for _ in range(args.epochs)]
    optimizer = torch.optim.AdamW([*encoder.parameters(), *heads.parameters()], args.rate, weight_decay=0.02)
    rates, start = schedule(optimizer, sum(map(len, epochs))), time.monotonic()
    for epoch in epochs:
        heads.train()
        for step, some in enumerate(epoch):
            batch = Batch(some, chance)
            loss = sum(losses(heads, encoder([each.text for each in batch.texts]), batch).values())
            optimizer.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_([*encoder.parameters(), *heads.parameters()], 1.0)
            optimizer.step()
            rates.step()
            if step % 20 == 0:
                print(f"  {step}/{len(epoch)} after {time.monotonic() - start:.0f} s: {loss.item():.3f}", flush=True)
        print("Held out:", report(heads.eval(), encoder, held_out), flush=True)
        np.savez_compressed(args.out, **encoder.arrays(), **heads.arrays())
    settle(heads, encoder, training, chance, epochs=10)
    np.savez_compressed(args.out, **encoder.arrays(), **heads.arrays())


if __name__ == "__main__":
    main()
