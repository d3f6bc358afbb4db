"""A real Ollama server on loopback, with a model that is good for the protocol and too weak to judge answers."""

import hashlib
import os
import shutil
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import pytest
from filelock import FileLock

from tests.support.services import free_port, missing, program

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
CONTEXT_LENGTH = 1024
MODELFILE = f'''FROM ./weights
TEMPLATE """{{{{ range .Messages }}}}<|im_start|>{{{{ .Role }}}}
{{{{ .Content }}}}<|im_end|>
{{{{ end }}}}<|im_start|>assistant
"""
PARAMETER stop <|im_end|>
PARAMETER temperature 0
PARAMETER num_predict 24
PARAMETER num_ctx {CONTEXT_LENGTH}
PARAMETER num_thread 1
'''
CACHE = Path.home() / ".cache" / "threadkeep-tests" / "ollama"


@dataclass(frozen=True)
class Ollama:
    host: str
    # The name follows the recipe, so that a changed recipe is never served from the cache.
    model: str = "smol-" + hashlib.sha256((REPOSITORY + MODELFILE).encode()).hexdigest()[:8]

    @property
    def url(self):
        return f"http://{self.host}/v1"


@pytest.fixture(scope="session")
def ollama(tmp_path_factory):
    command, home = program("ollama"), tmp_path_factory.mktemp("ollama")
    served = Ollama(f"127.0.0.1:{free_port()}")
    CACHE.mkdir(parents=True, exist_ok=True)
    env = os.environ | {
        "HOME": str(home),
        "OLLAMA_HOST": served.host,
        "OLLAMA_MODELS": str(CACHE / "models"),
        "OLLAMA_NO_CLOUD": "1",
        "OLLAMA_NOPRUNE": "1",  # A server that starts would delete the files that another is still writing.
    }

    def run(*arguments, cwd=None):
        return subprocess.run([command, *arguments], env=env, cwd=cwd, capture_output=True, text=True, timeout=300)

    log = home / "serve.log"
    with log.open("wb") as output:
        server = subprocess.Popen([command, "serve"], env=env, stdout=output, stderr=output)
    try:
        deadline = time.monotonic() + 60
        while run("list").returncode:
            assert server.poll() is None, log.read_text()
            assert time.monotonic() < deadline, log.read_text()
            time.sleep(0.1)
        with FileLock(CACHE / "lock"):
            if run("show", served.model).returncode:
                _create(served.model, run)
        yield served
    finally:
        server.terminate()
        server.wait(30)


def _create(model, run):
    from huggingface_hub import snapshot_download

    files = ["config.json", "model.safetensors", "tokenizer*.json", "special_tokens_map.json", "generation_config.json"]
    try:
        snapshot = snapshot_download(REPOSITORY, allow_patterns=files)
    except OSError as error:
        missing(f"{REPOSITORY} cannot be downloaded: {error}")
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(snapshot, Path(folder, "weights"))  # Ollama refuses the links that a snapshot is made of.
        Path(folder, "Modelfile").write_text(MODELFILE)
        made = run("create", model, cwd=folder)
    assert not made.returncode, made.stderr
