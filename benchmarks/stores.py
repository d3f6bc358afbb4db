"""The cost of a turn with recall on each kind of store, as a history grows. Prints a Markdown table.

    python -m benchmarks.stores [--postgres URL] [--sizes 1000 10000 100000]

A turn stores a question, builds a 4,000-token prompt with recall and stores a reply. Every commit is synced.
The stores take each turn in rotation, so that a busy machine slows all alike. With `--postgres`, each size is
loaded into a new schema of that database, which is dropped afterwards. The exit status is 1 if a bar is missed.
"""

import argparse
import secrets
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime, timedelta
from itertools import islice

from benchmarks.talk import talk
from threadkeep import Memory, Session

_TURNS = 300
_BATCH = 1000
_START = datetime(2025, 1, 1, tzinfo=UTC)
_BARRED_SIZE = 10_000
_BARS = {"Files": 2, "PostgreSQL": 3}  # Times SQLite's median.


@contextmanager
def _new_schema(url: str) -> Iterator[str]:
    import psycopg

    schema = f"benchmark_{secrets.token_hex(4)}"
    with psycopg.connect(url, autocommit=True) as connection:
        if connection.execute("show fsync").fetchone() != ("on",):
            sys.exit("This server has fsync off, so its commits would not compare. Turn it on.")
        connection.execute(f"create schema {schema}")
        try:
            yield f"{url}{'&' if '?' in url else '?'}options=-csearch_path%3D{schema}"
        finally:
            connection.execute(f"drop schema {schema} cascade")


def _loaded(memory: Memory, size: int) -> Session:
    session, history = memory.session("long", user="me"), talk(0)
    for day, first in enumerate(range(0, size, _BATCH)):
        session.add(list(islice(history, min(_BATCH, size - first))), at=_START + timedelta(days=day))
    return session


def _milliseconds(size: int, postgres: str | None) -> dict[str, list[float]]:
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        stores = {"SQLite": f"{folder}/memory.db", "Files": f"jsonl:{folder}/files"}
        if postgres:
            stores["PostgreSQL"] = stack.enter_context(_new_schema(postgres))
        sessions = {name: _loaded(stack.enter_context(Memory(store)), size) for name, store in stores.items()}
        times: dict[str, list[float]] = {name: [] for name in stores}
        source, names = talk(2), list(stores)
        for _ in range(_TURNS + 1):
            question, reply = islice(source, 2)
            names = names[1:] + names[:1]  # The first to see a text fills caches that the others use.
            for name in names:
                start = time.perf_counter()
                sessions[name].add(question)
                sessions[name].context(budget=4000)
                sessions[name].add(reply)
                times[name].append(1000 * (time.perf_counter() - start))
    return {name: taken[1:] for name, taken in times.items()}  # The first turn loads the word index.


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--postgres", metavar="URL", help="a database in which schemas may be created")
    parser.add_argument("--sizes", type=int, nargs="+", default=[1000, 10_000, 100_000], metavar="MESSAGES")
    arguments = parser.parse_args()
    missed = False
    print("| Messages | Store | Median | p99 | Against SQLite | Bar |\n|--:|---|--:|--:|--:|---|")
    for size in arguments.sizes:
        times = _milliseconds(size, arguments.postgres)
        for name, taken in times.items():
            median, p99 = statistics.median(taken), statistics.quantiles(taken, n=100)[-1]
            ratio, verdict = median / statistics.median(times["SQLite"]), ""
            if size == _BARRED_SIZE and name in _BARS:
                missed |= ratio > _BARS[name]
                verdict = f"{_BARS[name]} times: {'missed' if ratio > _BARS[name] else 'met'}"
            print(f"| {size:,} | {name} | {median:.1f} ms | {p99:.1f} ms | {ratio:.2f} | {verdict} |", flush=True)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
