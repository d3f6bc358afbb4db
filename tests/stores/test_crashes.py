"""Writers that are killed, and the ways of saving."""

import os
import subprocess
import sys
import threading

import pytest

from tests.support.messages import user
from threadkeep import InputError, Memory

# Each writer is a fork of one warm process, so that 200 of them take seconds.
KILLER = """
import os, random, signal, sys, time
from threadkeep import Memory
store = sys.argv[1]
with Memory(store) as memory:
    memory.session("warm").add({"role": "user", "content": "hi"})
chance = random.Random(0)
for round in range(200):
    reading, writing = os.pipe()
    if (child := os.fork()) == 0:
        try:
            chat = Memory(store).session(f"s{round % 5}", user=f"u{round % 2}")
            for n in range(10**6):
                label = f"{round}-{n}"
                chat.add([{"role": "user", "content": f"{label} " + "字" * size} for size in (1, 1500, 2)])
                os.write(1, f"{label}\\n".encode())
                if n == 0:
                    os.write(writing, b".")
        finally:
            os._exit(1)
    os.close(writing)
    assert os.read(reading, 1)
    os.close(reading)
    time.sleep(chance.random() * 0.008)
    os.kill(child, signal.SIGKILL)
    assert os.WIFSIGNALED(os.waitpid(child, 0)[1])
"""


def test_200_kills_lose_no_confirmed_message_and_leave_no_half_batch(store):
    confirmed = subprocess.check_output([sys.executable, "-c", KILLER, store], text=True).split()
    with Memory(store) as memory:
        sessions = [memory.session(info.id, owner) for owner in memory.users() for info in memory.sessions(owner)]
        entries = [entry for session in sessions for entry in session.entries()]
    labels = [entry.message["content"].split()[0] for entry in entries]
    assert len(confirmed) >= 200
    assert set(confirmed) <= set(labels)
    assert labels[::3] == labels[1::3] == labels[2::3]
    assert len(set(labels)) * 3 == len(labels) == len({entry.id for entry in entries})


@pytest.mark.parametrize("ending", ["", "import os; os._exit(0)"], ids=["exit", "crash"])
@pytest.mark.parametrize("save", ["flush", 60])
def test_a_deferred_write_is_read_at_once_and_outlives_its_process(store, save, ending):
    program = f"""
from threadkeep import Memory
chat = Memory({store!r}, save={save!r}).session("s")
chat.add({{"role": "user", "content": "hi"}})
assert len(chat.messages()) == 1
{ending}"""
    subprocess.run([sys.executable, "-c", program], check=True)
    with Memory(store) as memory:
        assert memory.session("s").messages() == [user("hi")]


@pytest.mark.parametrize("kind", ["sqlite", "jsonl"])
@pytest.mark.parametrize("trigger", ["flush", "close", "timer"])
def test_a_deferred_write_is_synced_by_flush_close_or_the_timer(make_store, monkeypatch, kind, trigger):
    synced, fsync = threading.Event(), os.fsync
    with Memory(make_store(kind), save=0.05 if trigger == "timer" else "flush") as memory:
        memory.session("s").add(user("一"))
        monkeypatch.setattr(os, "fsync", lambda descriptor: (fsync(descriptor), synced.set()))
        memory.session("s").add(user("二"))
        if trigger != "timer":
            assert not synced.is_set()
            getattr(memory, trigger)()
        assert synced.wait(30)


@pytest.mark.parametrize("save", ["never", 0, -1, None, True, float("nan")])
def test_an_unknown_way_to_save_is_refused(save):
    with pytest.raises(InputError, match="save is"):
        Memory(":memory:", save=save)
