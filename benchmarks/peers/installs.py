"""The size that each library adds to an empty environment, with compiled bytecode, as pip installs it.

python -m benchmarks.peers.installs
"""

import subprocess
import sys
import tempfile
from pathlib import Path

_HERE = Path(__file__).parent
_PACKAGES = {
    "threadkeep": [str(_HERE.parents[1])],
    "LangChain SQL history, trim_messages": ["langchain-community"],
    "LangChain create_agent, summary middleware": ["langchain", "langgraph-checkpoint-sqlite"],
    "LlamaIndex Memory": ["llama-index-core"],
    "Agents SDK SQLiteSession": ["openai-agents"],
    "mem0, without an embedding model": ["mem0ai"],
}


def main() -> None:
    print("| | MB | Packages |\n|---|--:|--:|")
    for name, packages in _PACKAGES.items():
        with tempfile.TemporaryDirectory() as folder:
            install = [sys.executable, "-m", "pip", "install", "--quiet", "--target", folder]
            subprocess.run([*install, "-c", str(_HERE / "requirements.txt"), *packages], check=True)
            size = sum(path.stat().st_size for path in Path(folder).rglob("*") if path.is_file())
            print(f"| {name} | {size / 1e6:.0f} | {len(list(Path(folder).glob('*.dist-info')))} |", flush=True)


if __name__ == "__main__":
    main()
