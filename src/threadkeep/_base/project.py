"""Whose memory, and which space, a coding agent's conversation belongs to."""

import getpass
import os
from contextlib import suppress
from pathlib import Path

_MARKS = (
    "CLAUDE.md",
    "AGENTS.md",
    ".claude",
    ".codex",
    ".hg",
    "pyproject.toml",
    "package.json",
    "Cargo.toml",
    "go.mod",
)


def local_user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container may run under a number that has no name.
        return "user"


def project_of(folder: str) -> str:
    """The root of the project that holds a folder, the same from each of a repository's worktrees."""
    with suppress(OSError, ValueError, RuntimeError):
        path, home = Path(folder).resolve(), Path.home().resolve()
        parents = [each for each in (path, *path.parents) if each != home and each not in home.parents]
        for parent in (each for each in parents if (each / ".git").exists()):
            return str(_main_worktree(parent))
        marked = [each for each in parents if any((each / mark).exists() for mark in _MARKS)]
        return str(marked[-1] if marked else path)
    return folder


def _main_worktree(root: Path) -> Path:
    with suppress(OSError):  # Only a linked worktree has both files.
        own = root / os.fsdecode((root / ".git").read_bytes()).removeprefix("gitdir:").strip()
        common = (own / os.fsdecode((own / "commondir").read_bytes()).strip()).resolve()
        return common.parent if common.name == ".git" else common
    return root
