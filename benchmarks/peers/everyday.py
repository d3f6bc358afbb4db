"""The measures of `benchmarks.everyday` for the peers, on the held-out people.

    python -m benchmarks.peers.everyday [--only PREFIX] [--cache FILE]

A peer has no way to stay quiet, so it sends as many of its best messages as fit in about what threadkeep spends.
"""

import argparse
from collections import defaultdict

from benchmarks import people
from benchmarks.baselines import Filler
from benchmarks.everyday import HEADING, judge, summary
from benchmarks.peers import embedding
from benchmarks.peers.orders import orders
from threadkeep._base.tokens import cl100k
from threadkeep._recall.quote import quoted

TOKENS = 900


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", nargs="*", default=[""], help="what the names of the histories begin with")
    parser.add_argument("--cache", default=":memory:", help="a file that keeps the vectors between runs")
    args, rows = parser.parse_args(), defaultdict(list)
    model = embedding.Cached(args.cache, embedding.MULTILINGUAL)
    for name, history in people.histories("held-out").items():
        if not name.startswith(tuple(args.only)):
            continue
        filler = Filler(history)
        with orders(history, model) as peers:
            del peers["Sliding window"]
            for peer, order in peers.items():
                for question in history.questions:
                    texts = filler.fill(question.text, order(question.text), TOKENS)
                    tokens = sum(cl100k(quoted("user", text)) + 1 for text in texts)
                    rows[f"{peer}, {name.split('-')[1]}"].append(judge(history, question, " ".join(texts), tokens))
    print(HEADING)
    for method, found in sorted(rows.items()):
        print(f"| {method} | {summary(found)} |")


if __name__ == "__main__":
    main()
