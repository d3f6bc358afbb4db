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
from contextlib import ExitStack, contextmanager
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


def texts(size, seed):
    chance = random.Random(seed)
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


def measure(setups, messages, size, loaded):
    """For each setup, the last turns' median milliseconds on the clock and on the processor, and the megabytes.

    The setups take turns, so that a busy machine slows them alike.
    """
    times = {name: [] for name in setups}
    with tempfile.TemporaryDirectory() as folder:
        with ExitStack() as stack:
            agents = {}
            for name, (setup, scheme) in setups.items():
                Path(folder, name).mkdir()
                options = stack.enter_context(setup(f"{scheme}{folder}/{name}/store"))
                agents[name] = create_agent(GenericFakeChatModel(messages=texts(size, seed=1)), **options)
            said = texts(size, seed=0)
            past = [{"role": role, "content": next(said)} for role in ("user", "assistant") * (loaded // 2)]
            for _ in range((messages - loaded) // 2):
                new, past = [*past, {"role": "user", "content": next(said)}], []
                for name, agent in agents.items():
                    clock, processor = time.perf_counter(), time.process_time()
                    agent.invoke({"messages": new}, CONFIG)
                    times[name].append((time.perf_counter() - clock, time.process_time() - processor))
            for agent in agents.values():
                assert len(agent.get_state(CONFIG).values["messages"]) == messages
        for name in setups:
            stored = sum(path.stat().st_size for path in Path(folder, name).rglob("*") if path.is_file())
            medians = (statistics.median(each) * 1000 for each in zip(*times[name][-TIMED_TURNS:], strict=True))
            yield name, *medians, stored / 1e6


def main():
    setups = {"threadkeep": (threadkeep, ""), "threadkeep-jsonl": (threadkeep, "jsonl:"), "saver": (sqlite_saver, "")}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--messages", type=int, default=1000)
    parser.add_argument("--bytes", type=int, default=60, help="the size of a message")
    parser.add_argument("--loaded", type=int, default=0, help="messages given at once: quicker, but sizes are too low")
    parser.add_argument("--only", choices=setups, nargs="+", default=list(setups))
    options = parser.parse_args()
    chosen = {name: setups[name] for name in options.only}
    for name, clock, processor, megabytes in measure(chosen, options.messages, options.bytes, options.loaded):
        print(f"{name:17}{clock:8.1f} ms a turn ({processor:.1f} on the processor){megabytes:8.1f} MB")


if __name__ == "__main__":
    main()
