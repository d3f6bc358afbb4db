"""Opening a store for a command that has no business creating one."""

from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from threadkeep._checks import shown
from threadkeep._memory import Memory
from threadkeep.errors import StoreError


def open_existing(store: str, *, embedder: str | None = None, index: str | None = None) -> Memory:
    """The memory at `store`. A mistyped path is an error, where `Memory` would start a new store there."""
    try:
        path = _location(store)
        absent = path is not None and (not path.exists() or (path.is_file() and not path.stat().st_size))
    except (OSError, RuntimeError, ValueError) as error:  # RuntimeError is pathlib's, for an unknown ~user.
        raise StoreError(f"Cannot open the store {shown(store)}: {str(error).rstrip('.')}. Check --store.") from error
    if absent:
        raise StoreError(f"There is no store at {str(path)!r}. Check --store, or start one with `threadkeep chat`.")
    return Memory(store, embedder=embedder, index=index)


def _location(store: str) -> Path | None:
    """The file or folder that holds a store, if it is on this machine's disk."""
    if store.startswith("file:"):
        store = url2pathname(urlsplit(store).path)
    elif "://" in store:
        return None
    if store == ":memory:" or not store.strip():
        return None
    return Path(store.removeprefix("jsonl:")).expanduser().absolute()
