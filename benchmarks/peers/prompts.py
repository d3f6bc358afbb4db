"""Prompts over budget, illegal prompts and prefix reuse, on made-up agent runs in Chinese and English.

    python -m benchmarks.peers.prompts

Sizes are in `cl100k_base`, and legality is the portable shape, both by the test suite's own checker.
"""

import random
import tempfile
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from langchain_core.messages import convert_to_openai_messages

from benchmarks.peers.reuse import reuse
from benchmarks.peers.subjects import BUDGET, SUBJECTS, LangChainTrim, Mem0, Message, ThreadkeepLocal, calling
from benchmarks.talk import talk
from tests.support.legal import faults, size

_TURNS = 300


def turns(tool_share: float) -> Iterator[list[Message]]:
    """Some turns call tools, up to three at once, with results from a line to a few thousand tokens."""
    chance, said, filler = random.Random(0), talk(0), talk(1)
    for n in range(_TURNS):
        question, reply = islice(said, 2)
        steps = []
        for step in range(chance.randint(1, 2) if chance.random() < tool_share else 0):
            ids = [f"call_{n}_{step}_{call}" for call in range(chance.choice([1, 1, 2, 3]))]
            steps.append({"role": "assistant", "content": "", **calling(ids)})
            for each in ids:
                lines = islice(filler, min(1 + int(chance.lognormvariate(1, 1.2)), 80))
                steps.append({"role": "tool", "tool_call_id": each, "content": "\n".join(m["content"] for m in lines)})
        yield [question, *steps, reply]


def kinds() -> Iterator[type]:
    """Each library that gives a prompt. LangChain also runs with an exact counter in place of its estimate."""
    exact = staticmethod(lambda messages: size(convert_to_openai_messages(list(messages))))
    for kind in (each for each in SUBJECTS if each not in (Mem0, ThreadkeepLocal)):
        yield kind
        if issubclass(kind, LangChainTrim):
            yield type("Exact", (kind,), {"name": "The same, with an exact counter", "count": exact})


def prompts_of(kind: type, tool_share: float) -> list[list[Message]]:
    with tempfile.TemporaryDirectory() as folder:
        subject = kind(Path(folder))
        made = [subject.as_chat(prompt) for turn in turns(tool_share) for prompt in subject.turn(turn)]
        subject.close()
    return made


def main() -> None:
    print("| | Over budget | Not portable | Prefix reuse, with tools | Prefix reuse, chat alone |")
    print("|---|--:|--:|--:|--:|")
    for kind in kinds():
        prompts = prompts_of(kind, tool_share=0.3)
        over = sum(size(prompt) > BUDGET for prompt in prompts)
        illegal = sum(not prompt or bool(faults(prompt)) for prompt in prompts)
        shares = [100 * over / len(prompts), 100 * illegal / len(prompts), reuse(prompts), reuse(prompts_of(kind, 0))]
        print(f"| {kind.name} | " + " | ".join(f"{share:.1f}%" for share in shares) + " |", flush=True)
    print(f"\n{len(prompts)} prompts with tools, and {_TURNS} without.")


if __name__ == "__main__":
    main()
