"""An agent's turn and its store's size, with threadkeep and with LangGraph's SQLite saver.

python -m benchmarks.langgraph_turn                                 # both, at 1,000 short messages
python -m benchmarks.langgraph_turn --messages 10000 --bytes 280 --only threadkeep

The model answers at once, so the times are those of the framework and the memory alone.
"""

import argparse
import random
import statistics
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from langchain.agents import create_agent
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langgraph.checkpoint.sqlite import SqliteSaver

from threadkeep import Memory
from threadkeep.adapters.langchain import MemoryMiddleware
from threadkeep.adapters.langgraph import Checkpointer

CONFIG = {"configurable": {"thread_id": "monday", "user_id": "zhao"}}
WORDS = (
    "the train to 杭州 leaves at nine and 我们 need 两张票 for my sister who likes 龙井茶 with lunch 明天 too".split()
)
TIMED_TURNS = 25


def texts(size):
    chance = random.Random(0)
    while True:
        text = str(chance.randrange(10**6))
        while len(text.encode()) < size:
            text += f" {chance.choice(WORDS)}"
        yield text


@contextmanager
def threadkeep(store):
    with Memory(store) as memory:
        yield {"middleware": [MemoryMiddleware(memory, budget=4000)], "checkpointer": Checkpointer(memory)}


@contextmanager
def sqlite_saver(store):
    with SqliteSaver.from_conn_string(store) as saver:
        yield {"checkpointer": saver}


def measure(setup, scheme, messages, size):
    """The median of the last turns in milliseconds, and the megabytes on disk."""
    said, times = texts(size), []
    with tempfile.TemporaryDirectory() as folder:
        with setup(f"{scheme}{folder}/store") as options:
            agent = create_agent(GenericFakeChatModel(messages=said), **options)
            for _ in range(messages // 2):
                question, start = {"role": "user", "content": next(said)}, time.perf_counter()
                state = agent.invoke({"messages": [question]}, CONFIG)
                times.append(time.perf_counter() - start)
            assert len(state["messages"]) == messages // 2 * 2
        stored = sum(path.stat().st_size for path in Path(folder).rglob("*") if path.is_file())
    return statistics.median(times[-TIMED_TURNS:]) * 1000, stored / 1e6


def main():
    setups = {"threadkeep": (threadkeep, ""), "threadkeep-jsonl": (threadkeep, "jsonl:"), "saver": (sqlite_saver, "")}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--messages", type=int, default=1000)
    parser.add_argument("--bytes", type=int, default=60, help="the size of a message")
    parser.add_argument("--only", choices=setups)
    options = parser.parse_args()
    for name in [options.only] if options.only else setups:
        turn, megabytes = measure(*setups[name], options.messages, options.bytes)
        print(f"{name:17}{options.messages:7,} messages {turn:8.1f} ms a turn {megabytes:8.1f} MB", flush=True)


if __name__ == "__main__":
    main()
