"""Several processes on one store."""

import subprocess
import sys

from threadkeep import Memory

WRITER = """
import sys
from threadkeep import Memory
store, name = sys.argv[1:]
with Memory(store) as memory:
    chat = memory.session("shared", user="u")
    for n in range(50):
        chat.add([{"role": role, "content": f"{name} 第{n}批"} for role in ("user", "assistant", "assistant")])
        if n % 10 == 0:
            chat.context("第3批", budget=400)
"""


def test_four_processes_create_and_write_one_session_and_never_interleave_a_batch(store):
    names = ["alpha", "beta", "gamma", "delta"]
    writers = [subprocess.Popen([sys.executable, "-c", WRITER, store, name]) for name in names]
    assert [writer.wait() for writer in writers] == [0] * 4
    with Memory(store) as memory:
        texts = [message["content"] for message in memory.session("shared", user="u").messages()]
        assert len(memory.search("gamma", user="u", limit=1000)) == 150
    assert texts[::3] == texts[1::3] == texts[2::3]
    for name in names:
        assert [text for text in texts[::3] if text.startswith(name)] == [f"{name} 第{n}批" for n in range(50)]
