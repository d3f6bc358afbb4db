"""Putting our hooks and memory tools into a coding agent's settings, and taking them out. All else stays."""

import json
import os
import re
import shlex
import subprocess
import sys
import tomllib
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from threadkeep._transfer.readers.agent_logs import project_in
from threadkeep._transfer.readers.sources import sources
from threadkeep.errors import InputError, ThreadkeepError

_OURS = re.compile(r"""(?:^|[\s/\\'"])threadkeep(?:\.exe)?['"]? hook(?: |$)""")
# A table ends before the blank lines and comments that lead to the next one.
_TABLE = r"\n?^\[mcp_servers\.threadkeep{}\].*\n(?:.*\n)*?(?=(?:[ \t]*(?:#.*)?\n)*(?:[ \t]*\[|\Z))"
_PROGRAM = (sys.executable, "-P", "-m", "threadkeep")  # Without -P, the project's own files could be imported.
_join = subprocess.list2cmdline if os.name == "nt" else shlex.join


class Setup(NamedTuple):
    store: str
    user: str
    extractor: str | None
    embedder: str | None
    has_tools: bool

    def flags(self, *models: str) -> list[str]:
        """The store and the user, and those of the named models that are set."""
        values = {name: getattr(self, name) for name in ("store", "user", *models)}
        return [part for name, value in values.items() if value for part in (f"--{name}", value)]


class Edit(NamedTuple):
    path: Path
    what: str
    text: str


def edits(agent: str, setup: Setup | None) -> list[Edit]:
    """The files that would change. With no `setup`, ours is taken out."""
    home, tools = home_of(agent), None
    if setup and setup.has_tools:
        tools = [*_PROGRAM[1:], "mcp", "--project", "--secrets", "redact", *setup.flags("embedder")]
    if agent == "codex":
        planned = [
            _json_edit(home / "hooks.json", "hooks", lambda old: _with_hooks(old, setup, waits_at_end=False)),
            _toml_edit(home / "config.toml", tools),
        ]
    else:
        servers = (home if os.environ.get("CLAUDE_CONFIG_DIR") else home.parent) / ".claude.json"
        ours = {"threadkeep": {"type": "stdio", "command": _PROGRAM[0], "args": tools}} if tools else {}
        planned = [
            _json_edit(home / "settings.json", "hooks", lambda old: _with_hooks(old, setup, waits_at_end=True)),
            _json_edit(
                servers,
                "mcpServers",
                lambda old: {name: each for name, each in old.items() if name != "threadkeep"} | ours,
            ),
        ]
    return [edit for edit in planned if edit]


def home_of(agent: str) -> Path:
    variable, usual = ("CODEX_HOME", ".codex") if agent == "codex" else ("CLAUDE_CONFIG_DIR", ".claude")
    return Path(os.environ.get(variable) or Path.home() / usual)


def past_logs(agent: str, project: str) -> list[Path]:
    """The agent's logs of conversations in a project, oldest first."""
    logs = home_of(agent).glob("sessions/*/*/*/rollout-*.jsonl*" if agent == "codex" else "projects/*/*.jsonl")
    return sorted((log for log in logs if _project_in(log) == project), key=lambda log: log.stat().st_mtime)


def _project_in(log: Path) -> str | None:
    with suppress(ThreadkeepError), sources(log) as parts:  # One that cannot be read is no project's.
        return project_in(parts[0])
    return None


def _with_hooks(old: dict[str, Any], setup: Setup | None, *, waits_at_end: bool) -> dict[str, Any]:
    """The user's own hooks, and after them ours. A group or an event goes only if all that it had was ours."""
    hooks: dict[str, list[Any]] = {event: [] for event, groups in old.items() if not groups}
    for event, group in ((event, group) for event, groups in old.items() for group in groups):
        theirs = [each for each in group["hooks"] if not _OURS.search(each.get("command", ""))]
        if theirs or not group["hooks"]:
            hooks.setdefault(event, []).append(group | {"hooks": theirs})
    for event, handlers in _handlers(setup, waits_at_end).items() if setup else ():
        hooks.setdefault(event, []).append({"hooks": handlers})
    return hooks


def _handlers(setup: Setup, waits_at_end: bool) -> dict[str, list[dict[str, Any]]]:
    """A prompt's hook gets no model, so it never waits for one."""

    def handler(timeout: int, *models: str) -> dict[str, Any]:
        return {"type": "command", "command": _join([*_PROGRAM, "hook", *setup.flags(*models)]), "timeout": timeout}

    plain, slow = handler(10), handler(60, "extractor", "embedder")
    handlers = {"SessionStart": [handler(15, "embedder")], "UserPromptSubmit": [plain], "Stop": [plain]}
    if setup.extractor or setup.embedder:
        handlers["Stop"] = [plain, slow | {"async": True}]
    if setup.extractor and waits_at_end:  # Codex gives that hook three seconds.
        handlers["SessionEnd"] = [handler(60, "extractor")]
    return handlers


def _json_edit(path: Path, key: str, changed: Callable[[dict[str, Any]], dict[str, Any]]) -> Edit | None:
    try:
        settings = json.loads(_text(path).strip() or "{}")
        if (new := changed(settings.get(key, {}))) == settings.get(key, {}):
            return None
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        raise InputError(f"{path} is not settings in JSON ({error}), so nothing was changed. Mend it first.") from error
    settings = {name: each for name, each in (settings | {key: new}).items() if each or name != key}
    return Edit(
        path, "hooks" if key == "hooks" else "memory tools", json.dumps(settings, indent=2, ensure_ascii=False) + "\n"
    )


def _toml_edit(path: Path, tools: Sequence[str] | None) -> Edit | None:
    """Only our own table is cut out and added, so the file keeps its comments. Tables inside it stay until it goes."""
    old, inner = _text(path), "" if tools else r"(?:\..+)?"
    text = re.sub(_TABLE.format(inner), "", old.removesuffix("\n") + "\n" * bool(old), flags=re.MULTILINE)
    if tools:
        command, arguments = (json.dumps(each, ensure_ascii=False) for each in (_PROGRAM[0], tools))
        text += f"\n[mcp_servers.threadkeep]\ncommand = {command}\nargs = {arguments}\n"
    try:
        is_same = tomllib.loads(text) == tomllib.loads(old)
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} cannot be edited ({error}), so nothing was changed. Mend it first.") from error
    return None if is_same else Edit(path, "memory tools", text)


def _text(path: Path) -> str:
    return path.read_text("utf-8-sig") if path.exists() else ""
