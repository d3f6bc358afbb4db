"""Time and peak memory of `threadkeep import` on a large ChatGPT export. Prints a Markdown table.

    python -m benchmarks.importing [--megabytes 500]

The export is generated: Chinese and English talk, in conversations of 40 messages with the fields that ChatGPT
writes. It is imported zipped and then again unzipped, which adds nothing; the store is then exported, and that
file imported into a new store. The exit status is 1 if a step needs 500 MB or more. It runs on Linux.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
import uuid
import zipfile
from collections.abc import Iterator
from itertools import count, islice
from pathlib import Path
from typing import Any

from benchmarks.talk import Message, talk

_BAR = 500 * 10**6
_MESSAGES = 40
_START = 1_700_000_000

# A child's `ru_maxrss` starts from its parent's size, so the child reads its own peak.
_MEASURED = """
import pathlib, sys
from threadkeep._cli import cli
cli(sys.argv[1:], standalone_mode=False)
print(1024 * int(pathlib.Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]))
"""


def conversation(number: int, messages: Iterator[Message]) -> dict[str, Any]:
    ids = [str(uuid.UUID(int=number * 1000 + n)) for n in range(_MESSAGES + 1)]
    mapping: dict[str, Any] = {ids[0]: {"id": ids[0], "message": None, "parent": None, "children": ids[1:2]}}
    for n, message in enumerate(islice(messages, _MESSAGES), 1):
        item = {
            "id": ids[n],
            "author": {"role": message["role"], "name": None, "metadata": {}},
            "create_time": _START + number * 3600 + n * 30.5,
            "content": {"content_type": "text", "parts": [message["content"]]},
            "status": "finished_successfully",
            "weight": 1.0,
            "metadata": {"model_slug": "gpt-4o", "parent_id": ids[n - 1], "timestamp_": "absolute"},
            "recipient": "all",
        }
        mapping[ids[n]] = {"id": ids[n], "message": item, "parent": ids[n - 1], "children": ids[n + 1 : n + 2]}
    started = _START + number * 3600
    return {
        "title": f"对话 {number}",
        "create_time": started,
        "mapping": mapping,
        "current_node": ids[-1],
        "id": ids[0],
    }


def write_export(path: Path, size: int) -> None:
    messages = talk(0)
    with path.open("wb") as file:
        for number in count():
            file.write((b"," if number else b"[") + json.dumps(conversation(number, messages)).encode())
            if file.tell() >= size:
                break
        file.write(b"]")


def measured(step: str, file: Path, *arguments: str) -> int:
    started = time.perf_counter()
    output = subprocess.check_output([sys.executable, "-c", _MEASURED, *arguments, str(file), "--json"], text=True)
    seconds, (printed, _, peak) = time.perf_counter() - started, output.rstrip().rpartition("\n")
    report = json.loads(printed)
    messages, size = report.get("added", report.get("messages")), file.stat().st_size
    print(f"| {step} | {size / 1e6:.0f} MB | {messages:,} | {seconds:.0f} s | {int(peak) / 1e6:.0f} MB |", flush=True)
    return int(peak)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=500)
    size = parser.parse_args().megabytes * 10**6
    with tempfile.TemporaryDirectory() as name:
        plain, zipped, backup = (Path(name, file) for file in ("conversations.json", "export.zip", "backup.jsonl"))
        write_export(plain, size)
        with zipfile.ZipFile(zipped, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.write(plain, plain.name)
        first, second = (("--user", "me", "--store", f"{name}/{store}.db") for store in ("first", "second"))
        print("| Step | File | Messages written | Time | Peak memory |\n|---|---|---|---|---|")
        peaks = [
            measured("Import, zipped", zipped, "import", *first),
            measured("Import again, unzipped", plain, "import", *first),
            measured("Export", backup, "export", *first),
            measured("Import that export", backup, "import", *second),
        ]
    return int(max(peaks) >= _BAR)


if __name__ == "__main__":
    sys.exit(main())
