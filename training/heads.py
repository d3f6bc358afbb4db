"""What both sizes of the model put on their encoder, and the losses that train the two together."""

import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from threadkeep._recall.model.labels import FLAGS, KINDS, NEEDS, STATEMENT_KINDS
from training.texts import Line, Text

Encode = Callable[[Sequence[str]], Tensor]
TEMPERATURE = 0.04
_HIDDEN, _SMOOTHING = 192, 0.01
_SETTLING_PAIRS = 0.15  # The share of the pairs that the heads are settled on.
_HARMLESS = {*STATEMENT_KINDS, "task", "chat"}


class Heads(nn.Module):
    """From an encoder's output, whose first `size` numbers are its meaning, to vectors and labels."""

    def __init__(self, width: int, size: int) -> None:
        super().__init__()
        self.size = size
        self.hidden, self.context = nn.Linear(width, _HIDDEN), nn.Linear(width, _HIDDEN, bias=False)
        self.role = nn.Parameter(torch.zeros(_HIDDEN))
        self.labels, self.needs = nn.Linear(_HIDDEN, len(KINDS) + len(FLAGS)), nn.Linear(_HIDDEN, len(NEEDS))
        self.query, self.ending = nn.Linear(size, size), nn.Linear(size, size)
        for layer in (self.query, self.ending, self.context):
            nn.init.zeros_(layer.weight)
        for layer in (self.query, self.ending):
            nn.init.zeros_(layer.bias)

    def vectors(self, encoded: Tensor) -> Tensor:
        return functional.normalize(encoded[:, : self.size], dim=1)

    def queries(self, encoded: Tensor) -> Tensor:
        vectors = self.vectors(encoded)
        return functional.normalize(vectors + self.query(vectors), dim=1)

    def endings(self, vectors: Tensor) -> Tensor:
        """For each statement, a query for the later statement that would end it."""
        return functional.normalize(vectors + self.ending(vectors), dim=1)

    def label_logits(self, encoded: Tensor, before: Tensor, by_user: Tensor) -> Tensor:
        hidden = self.hidden(encoded) + self.context(before) + by_user[:, None] * self.role
        return self.labels(functional.dropout(hidden.relu(), 0.1, self.training))

    def need_logits(self, encoded: Tensor) -> Tensor:
        return self.needs(functional.dropout(self.hidden(encoded).relu(), 0.1, self.training))

    def arrays(self) -> dict[str, np.ndarray]:
        return {name: value.detach().numpy().astype(np.float16) for name, value in self.state_dict().items()}


def batches(lines: Sequence[Line], size: int, chance: random.Random) -> Iterator[list[Line]]:
    """Each has one language, so that its other lines are hard negatives. One in eight mixes the two."""
    groups: list[list[Line]] = [[], [], []]
    for line in chance.sample(lines, len(lines)):
        groups[2 if chance.random() < 1 / 8 else line.is_chinese].append(line)
    made = [group[start : start + size] for group in groups for start in range(0, len(group) - size // 2, size)]
    yield from chance.sample(made, len(made))


class Batch:
    """The texts of some lines, in one list, with what each loss needs to know about them."""

    def __init__(self, lines: Sequence[Line], chance: random.Random | None) -> None:
        self.texts: list[Text] = []
        self.bears_on: list[tuple[int, int]] = []  # The places of a request and of its statement.
        self.ends: list[tuple[int, int]] = []
        self.also: list[tuple[int, int]] = []  # A request, and another text that may bear on it.
        self._chance = chance
        self._chatter = [
            text.text
            for text in (line.subject for line in lines)
            if len(text.text.encode()) < 90 and text.by_user and (text.kinds == ("chat",) or text.needs == ("nothing",))
        ]
        for line in lines:
            subject, requests = self._add(line.subject), [self._add(each) for each in line.requests]
            self.bears_on += [(request, subject) for request in requests]
            if line.ending and line.continuation:
                ending, continuation = self._add(line.ending), self._add(line.continuation)
                self.ends.append((subject, ending))
                self.bears_on += [(request, ending) for request in requests]
                self.also += [(request, continuation) for request in requests]
        self.before = self._contexts()

    def _add(self, text: Text) -> int:
        if self._chance:
            text = replace(text, text=self._varied(text, self._chance))
        self.texts.append(text)
        return len(self.texts) - 1

    def _varied(self, text: Text, chance: random.Random) -> str:
        """As people type: with or without capitals and a full stop, and often beside chatter or an errand."""
        words = text.text
        is_diluted = text.kinds[:1] != ("fiction",) and text.by_user and text.before is None and "\n" not in words
        if (
            self._chatter
            and is_diluted
            and chance.random() < (0.3 if set(text.kinds[:1]) & set(STATEMENT_KINDS) else 0.1)
        ):
            parts = [words.rstrip(".。"), chance.choice(self._chatter).rstrip(".。?？")]
            words = chance.choice([", ", " "] if words.isascii() else ["，", " "]).join(chance.sample(parts, 2))
        if (draw := chance.random()) < 0.3 and words[-1].isalnum():
            is_question = bool(text.needs) and chance.random() < 0.6
            mark = ("." if words.isascii() else "。", "?" if words.isascii() else "？")[is_question]
            return words[0].upper() + words[1:].replace(" i ", " I ") + mark
        return words.lower().rstrip(".。?？").replace("，", " ") or words if draw > 0.85 else words

    def _contexts(self) -> list[int]:
        """For each text, the place of the one before it, or -1. Known contexts join the list."""
        harmless = [n for n, text in enumerate(self.texts) if text.kinds and _HARMLESS.issuperset(text.kinds)]
        places = []
        for text in list(self.texts):
            if text.before:
                self.texts.append(Text(text.before))
                places.append(len(self.texts) - 1)
            elif text.before is None and self._chance and harmless and self._chance.random() < 0.6:
                places.append(self._chance.choice(harmless))
            else:
                places.append(-1)
        return places + [-1] * (len(self.texts) - len(places))


def losses(heads: Heads, encoded: Tensor, batch: Batch) -> dict[str, Tensor]:
    texts, vectors = batch.texts, heads.vectors(encoded)
    by_user = torch.tensor([random.random() < 0.5 if each.by_user is None else each.by_user for each in texts]).float()
    before = torch.cat([encoded, torch.zeros_like(encoded[:1])])[batch.before]
    kinds, flags = heads.label_logits(encoded, before, by_user).split([len(KINDS), len(FLAGS)], dim=1)
    known = torch.tensor([[flag in each.flags for flag in FLAGS] for each in texts])
    wanted = torch.tensor([[each.flags.get(flag, False) for flag in FLAGS] for each in texts]).float()
    found = {
        "kind": 1.5 * _one_of(kinds, [[kind in each.kinds for kind in KINDS] for each in texts]),
        "need": _one_of(heads.need_logits(encoded), [[need in each.needs for need in NEEDS] for each in texts]) / 2,
        "flag": 4 * functional.binary_cross_entropy_with_logits(flags[known], wanted[known]),
    }
    if batch.bears_on:
        rivals = torch.tensor([not each.needs for each in texts])
        found["bears"] = _contrast(heads.queries(encoded), vectors, batch.bears_on, rivals, batch.also)
    if batch.ends:
        itself = [(old, old) for old, _ in batch.ends]
        rivals = torch.tensor([not each.needs for each in texts])
        found["ends"] = _contrast(heads.endings(vectors), vectors, batch.ends, rivals, itself) / 4
    return found


def _one_of(logits: Tensor, allowed: list[list[bool]]) -> Tensor:
    """Cross-entropy where the truth is any of the allowed labels. A text that allows none is passed over."""
    mask = torch.tensor(allowed)
    known = mask.any(1)
    if not known.any():
        return logits.sum() * 0
    logs = logits[known].log_softmax(1)
    return -logs.masked_fill(~mask[known], -1e4).logsumexp(1).mean() - _SMOOTHING * logs.mean()


def _contrast(
    queries: Tensor, vectors: Tensor, pairs: list[tuple[int, int]], rivals: Tensor, neutral: list[tuple[int, int]]
) -> Tensor:
    """Each query must pick its partner from among the rivals. Its other partners and its `neutral` ones stand aside."""
    asking, partner = torch.tensor(pairs).T
    allowed = rivals.repeat(len(vectors), 1)
    allowed[tuple(torch.tensor(pairs + neutral).T)] = False
    allowed = allowed[asking]
    allowed[torch.arange(len(pairs)), partner] = True
    return functional.cross_entropy((queries[asking] @ vectors.T / TEMPERATURE).masked_fill(~allowed, -1e4), partner)


@torch.no_grad()
def report(heads: Heads, encode: Encode, lines: Sequence[Line]) -> str:
    """The losses on held-out lines, in batches of a fixed size."""
    totals: dict[str, list[float]] = {}
    for some in batches(lines, 256, random.Random(0)):
        batch = Batch(some, None)
        for name, loss in losses(heads, encode([each.text for each in batch.texts]), batch).items():
            totals.setdefault(name, []).append(float(loss))
    return ", ".join(f"{name} {np.mean(each):.3f}" for name, each in totals.items())


def schedule(optimizer: torch.optim.Optimizer, steps: int) -> torch.optim.lr_scheduler.LambdaLR:
    """A short warm-up, and then straight down to zero."""
    return torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min((step + 1) / 30, max(1 - step / max(steps, 1), 0))
    )


def settle(heads: Heads, encode: Encode, training: Sequence[Line], chance: random.Random, epochs: int) -> None:
    """Train the labels and needs to the end on the finished encoder, whose outputs are computed only once."""
    some = [line for line in training if not line.requests or chance.random() < _SETTLING_PAIRS]
    with torch.no_grad():
        made = (Batch(each, chance) for each in batches(some, 256, chance))
        encoded = [(encode([text.text for text in batch.texts]), batch) for batch in made]
    parameters = [each for name, each in heads.named_parameters() if not name.startswith(("query", "ending"))]
    optimizer = torch.optim.AdamW(parameters, 2e-3, weight_decay=0.05)
    rates = schedule(optimizer, epochs * len(encoded))
    heads.train()
    for _ in range(epochs):
        for outputs, batch in chance.sample(encoded, len(encoded)):
            found = losses(heads, outputs, batch)
            optimizer.zero_grad()
            (found["kind"] + found["need"] + found["flag"]).backward()
            optimizer.step()
            rates.step()
