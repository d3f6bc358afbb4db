"""The cost of a turn, and disk use, as a history grows. The exit status is 1 if a bar is missed.

    python -m benchmarks.peers.turns [--sizes 100 1000 10000 100000] [--plot FILE.png]

A turn stores a question, gets the prompt and stores a reply; no model's time is in it. The libraries take turns in
rotation, a few at a time, so that a busy machine slows all alike.
"""

import argparse
import statistics
import sys
import tempfile
import time
from itertools import islice
from pathlib import Path

from benchmarks.peers import plots
from benchmarks.peers.subjects import SUBJECTS, AgentsSdkLimited, Mem0, Threadkeep, ThreadkeepWindow
from benchmarks.talk import talk

_ROUNDS, _TURNS_A_ROUND = 8, 5
_SECONDS_EACH = 10  # A slow library is measured for fewer rounds.
_BARRED_SIZE = 10_000


def measure(size: int) -> tuple[dict[str, float], dict[str, float]]:
    """Each library's median milliseconds, and its megabytes on disk."""
    history = list(islice(talk(0), size))
    with tempfile.TemporaryDirectory() as root:
        folders = {kind: Path(root, kind.__name__) for kind in SUBJECTS}
        subjects = []
        for kind, folder in folders.items():
            folder.mkdir()
            subjects.append(subject := kind(folder))
            subject.load(history)
            subject.turn(list(islice(talk(1), 2)))
        times, later = {subject.name: [] for subject in subjects}, talk(2)
        for _ in range(_ROUNDS):
            turns = [list(islice(later, 2)) for _ in range(_TURNS_A_ROUND)]
            for subject in (each for each in subjects if sum(times[each.name]) < _SECONDS_EACH):
                for turn in turns:
                    start = time.perf_counter()
                    subject.turn(turn)
                    times[subject.name].append(time.perf_counter() - start)
        for subject in subjects:
            subject.close()
        disk = {kind.name: sum(f.stat().st_size for f in folder.rglob("*")) / 1e6 for kind, folder in folders.items()}
    return {name: 1000 * statistics.median(taken) for name, taken in times.items()}, disk


def bars(cost: dict[str, float]) -> list[tuple[str, float, bool]]:
    ours = cost[Threadkeep.name]
    rival = min(cost[kind.name] for kind in SUBJECTS if kind.keeps_budget and not issubclass(kind, Threadkeep))
    window = cost[ThreadkeepWindow.name] / cost[AgentsSdkLimited.name]
    return [
        ("The fastest peer with a token budget, over ours with recall (above 1)", rival / ours, rival > ours),
        ("mem0 over ours with recall (20 or more)", cost[Mem0.name] / ours, cost[Mem0.name] >= 20 * ours),
        ("Ours without recall, over the 40-item read (3 or less)", window, window <= 3),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--sizes", type=int, nargs="+", default=[100, 1000, 10_000, 100_000])
    parser.add_argument("--plot", type=Path)
    args = parser.parse_args()
    results = {size: measure(size) for size in args.sizes}
    for column, title in enumerate(("Milliseconds a turn", "MB on disk")):
        print(
            f"\n| {title} | " + " | ".join(f"{size:,}" for size in results) + " |\n|---" + "|--:" * len(results) + "|"
        )
        for kind in SUBJECTS:
            cells = (f"{result[column][kind.name]:,.1f}" for result in results.values())
            print(f"| {kind.name} | {' | '.join(cells)} |")
    if args.plot:
        lines = {k.name: {size: r[0][k.name] for size, r in results.items()} for k in SUBJECTS}
        plots.draw(args.plot, {"Cost of a turn": lines}, "messages in the history", "milliseconds", log=True)
    held = bars(results[_BARRED_SIZE][0]) if _BARRED_SIZE in results else []
    for label, value, met in held:
        print(f"{label}: {value:.1f}{'' if met else ', MISSED'}")
    sys.exit(not all(met for _, _, met in held))


if __name__ == "__main__":
    main()
