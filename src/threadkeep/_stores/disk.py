"""Making files survive a power cut."""

import os
from contextlib import suppress
from pathlib import Path


def sync_path(path: Path) -> None:
    """Sync a file or a folder, if it exists. Windows has no way to sync a folder."""
    folder = path.is_dir()
    if folder and os.name == "nt":
        return
    with suppress(FileNotFoundError):
        descriptor = os.open(path, os.O_RDONLY if folder else os.O_RDWR)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
