import io
import json
import sys

import pytest

from threadkeep import Memory
from threadkeep._coding import hook


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """No test may see the settings or the logs of whoever runs it."""
    (folder := tmp_path / "home").mkdir()
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(folder))
    for name in ("CLAUDE_CONFIG_DIR", "CODEX_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("LOGNAME", "zhao")
    return folder


@pytest.fixture(autouse=True)
def shop(tmp_path, monkeypatch):
    """A repository, which is the current folder."""
    folder = (tmp_path / "my shop").resolve()
    (folder / ".git").mkdir(parents=True)
    (folder / "src").mkdir()
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def store(tmp_path):
    return str(tmp_path / "memory.db")


@pytest.fixture
def memory(store):
    with Memory(store) as opened:
        yield opened


class Agent:
    """Sends events as a coding agent does. Each call returns the context that the hook added."""

    def __init__(self, store, folder, monkeypatch, capsys):
        self.flags, self.errors = ["--store", store], ""
        self._folder, self._monkeypatch, self._capsys = folder, monkeypatch, capsys

    def send(self, name, session, cwd=None, **fields):
        event = {"hook_event_name": name, "session_id": session, "cwd": str(cwd or self._folder), **fields}
        self._monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(json.dumps(event).encode())))
        hook.main(self.flags)
        printed, self.errors = self._capsys.readouterr()
        if not printed:
            return ""
        output = json.loads(printed)["hookSpecificOutput"]
        assert output["hookEventName"] == name
        return output["additionalContext"]

    def start(self, session, source="startup", **fields):
        return self.send("SessionStart", session, source=source, **fields)

    def turn(self, session, prompt, reply="Done.", **fields):
        added = self.send("UserPromptSubmit", session, prompt=prompt, **fields)
        assert self.send("Stop", session, last_assistant_message=reply, **fields) == ""
        return added


@pytest.fixture
def agent(store, shop, monkeypatch, capsys):
    for limit in ("_WHOLE", "_RECALL_WAIT", "_CATCH_UP"):  # A busy machine must not fail a test.
        monkeypatch.setattr(hook, limit, 120)
    return Agent(store, shop, monkeypatch, capsys)
