"""Fit the ranker's weights on the tuning people, and write them into the package. Run it after any change of model.

    python -m training.fit_ranker [builtin] [local] [embedder]

`embedder` is the built-in model beside a caller's embedder, for which the untuned pretrained encoder stands in.
"""

import argparse
import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from benchmarks import chinese, people
from benchmarks.everyday import load
from threadkeep import Memory
from threadkeep._recall import endings
from threadkeep._recall.rank import CONDITIONS
from threadkeep._recall.signals import SIGNALS
from training.cases import Case, Cases
from training.train_local import Encoder

TARGET = Path(__file__).parents[1] / "src/threadkeep/_recall/ranker.json"
_SHARED_PENALTY, _OWN_PENALTY = 1.5e-4, 4e-4  # On a signal's weight under every condition, and on its weight under one.
# For a lookup, these signals are held near weights that were fitted on LoCoMo, its Chinese translation, LongMemEval and
# the generated set. The tuning people have too few questions about dates, numbers and long conversations to set them.
_FOR_LOOKUPS = {
    "words": 1.48,
    "rare_word": 1.29,
    "first_mention": 1.21,
    "passage": 2.18,
    "answer": 1.92,
    "sequel": 1.1,
    "episode": 1.45,
    "second_hop": 4.02,
    "same_subject": 0.42,
    "speaker": 2.13,
    "period": 4.19,
    "names_period": 2.66,
    "gives_time": 1.26,
    "gives_number": 1.51,
    "opens_episode": 0.79,
    "length": -0.81,
}
_FOR_ANY_NEED = {name: _FOR_LOOKUPS[name] for name in ("period", "names_period")} | {"other_time": -4}
_HELD_PENALTY = 0.05
_GENERATED_ONE_IN = 3  # The questions of the generated set are much alike, so only some of them are used.


def memory_for(model: str, folder: Path | None) -> Memory:
    embedder: Any = "local" if model == "local" else None
    if model == "embedder":
        encoder = Encoder().requires_grad_(False)  # With no training, its corrections are zero.

        def embedder(texts: list[str]) -> np.ndarray:
            return encoder(texts).numpy()

    return Memory(folder / f"{model}.db" if folder else ":memory:", embedder=embedder)


def gather(model: str, folder: Path | None) -> tuple[list[Case], list[tuple[np.ndarray, np.ndarray]]]:
    """The cases of the questions, and those of the endings."""
    generated = [replace(each, questions=each.questions[::_GENERATED_ONE_IN]) for each in chinese.histories()]
    histories = people.histories("tuning") | {f"generated-{n}": each for n, each in enumerate(generated)}
    questions, pairs = [], []
    with memory_for(model, folder) as memory:
        for user, history in histories.items():
            load(memory, user, history)
            cases = Cases(memory, user, history)
            questions += cases.of_questions()
            pairs += [cases.of_endings()] if history.endings else []
    return questions, pairs


def fit_signals(found: list[Case]) -> np.ndarray:
    """Signals by conditions. One loss makes the scores chances, and another puts each question's evidence first."""
    sizes = torch.tensor([len(each.labels) for each in found])
    case, (signals, labels) = (
        torch.arange(len(found)).repeat_interleave(sizes),
        (torch.tensor(np.concatenate([each[part] for each in found])).float() for part in (0, 2)),
    )
    given = torch.tensor(np.array([each.conditions for each in found])).float()[case]
    is_evidence = (labels == 1).float()
    shares = is_evidence / torch.zeros(len(found)).index_add(0, case, is_evidence).clamp(min=1)[case]
    shared, own = (
        torch.zeros(len(SIGNALS), 1, requires_grad=True),
        torch.zeros(len(SIGNALS), len(CONDITIONS), requires_grad=True),
    )
    is_need, is_free = (
        torch.tensor([each != "names_speaker" for each in CONDITIONS]),
        torch.tensor([name == "base" for name in SIGNALS]),
    )

    held = torch.tensor([[_held(name, condition) for condition in CONDITIONS] for name in SIGNALS])
    is_held = ~held.isnan()

    def loss() -> torch.Tensor:
        weights = shared * is_need + own
        odds = ((signals @ weights) * given).sum(1)
        totals = torch.zeros(len(found)).index_add(0, case, odds.exp() * (labels == 0))
        chances = functional.binary_cross_entropy_with_logits(odds, labels, reduction="sum")
        order = (shares * (torch.log(totals[case] + odds.exp()) - odds)).sum()
        penalty = _SHARED_PENALTY * shared[~is_free].square().sum() + _OWN_PENALTY * own[~is_free].square().sum()
        penalty += _HELD_PENALTY * (weights[is_held] - held[is_held]).square().sum()
        return (chances + order) / len(found) + penalty

    shared.data[is_free] = -5
    _minimize(loss, [shared, own])
    return (shared * is_need + own).detach().numpy()


def _held(signal: str, condition: str) -> float:
    """The weight to stay near, or NaN."""
    if condition == "names_speaker":  # Its weights are added to those of the need.
        return 0.0 if signal in _FOR_LOOKUPS | _FOR_ANY_NEED else np.nan
    return (_FOR_ANY_NEED | (_FOR_LOOKUPS if condition == "lookup" else {})).get(signal, np.nan)


def fit_endings(pairs: list[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    features, labels = (torch.tensor(np.concatenate(each)).float() for each in zip(*pairs, strict=True))
    weights = torch.zeros(features.shape[1], requires_grad=True)
    _minimize(
        lambda: (
            functional.binary_cross_entropy_with_logits(features @ weights, labels, reduction="sum")
            + weights[:-1].square().sum() / 2
        ),
        [weights],
    )
    return weights.detach().numpy()


def _minimize(loss: Any, weights: list[torch.Tensor]) -> None:
    optimizer = torch.optim.LBFGS(weights, max_iter=150, history_size=40, line_search_fn="strong_wolfe")

    def step() -> torch.Tensor:
        optimizer.zero_grad()
        (found := loss()).backward()
        return found

    optimizer.step(step)
    print(f"Loss: {loss().item():.4f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="*", default=["builtin", "local", "embedder"])
    parser.add_argument("--stores", type=Path, help="a folder in which to keep the histories between runs")
    args, fitted = parser.parse_args(), json.loads(TARGET.read_text()) if TARGET.exists() else {}
    for model in args.models:
        questions, pairs = gather(model, args.stores)
        signals = fit_signals(questions)
        fitted[model] = {"signals": dict(zip(SIGNALS, signals.astype(float).round(2).tolist(), strict=True))}
        if model != "embedder":
            weights = fit_endings(pairs).astype(float).round(2)
            fitted[model]["endings"] = dict(zip(endings.FEATURES, weights[:, None].tolist(), strict=True))
    TARGET.write_text(json.dumps(fitted).replace("], ", "],\n").replace(": {", ": {\n") + "\n")


if __name__ == "__main__":
    main()
