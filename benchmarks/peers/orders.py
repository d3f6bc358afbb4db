"""The peers, each as the order in which it gives a history's messages for a question."""

import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from benchmarks.baselines import BM25
from benchmarks.histories import History
from benchmarks.peers import embedding
from threadkeep._base.messages import searchable_text

DEPTH = 400  # More hits than the largest budget holds.

Order = Callable[[str], Iterable[int]]
"""From a question to the places of messages, best first."""


@contextmanager
def orders(history: History, model: embedding.Cached | None) -> Iterator[dict[str, Order]]:
    """Without a model, only those that need none."""
    said = [(m.get("name"), searchable_text(m)) for _, messages in history.sessions for m in messages]
    named = [f"{name}: {text}" if name else text for name, text in said]
    index = BM25(named)
    found = {
        "Sliding window": lambda _: reversed(range(len(named))),
        "BM25": lambda text: [n for n, _ in index.scores(text).most_common()],
    }
    if model is None:
        yield found
        return
    shared, places = embedding.Shared(model), {text: n for n, text in enumerate(named)}
    table = np.array(shared.embed_documents(named))
    with tempfile.TemporaryDirectory() as folder:
        memory = embedding.mem0(Path(folder), shared, keywords=True)
        memory.add([{"role": "user", "content": text} for text in named], user_id="u", infer=False)

        def by_vector(text: str) -> list[int]:
            return np.argsort(-table @ shared.embed_query(text)).tolist()

        def by_mem0(text: str) -> list[int]:
            results = memory.search(text, filters={"user_id": "u"}, top_k=DEPTH, threshold=0)["results"]
            return [places[each["memory"]] for each in results]

        yield found | {"Vector top-k": by_vector, "mem0, infer=False": by_mem0}
        memory.vector_store.client.close()
