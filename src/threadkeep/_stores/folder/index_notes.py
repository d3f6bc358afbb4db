"""Files in which a `jsonl:` store records its external vector indexes, since they cannot be derived from the log.

A rebuilt cache learns from them which indexes an erasure must reach, and which deletions are still pending.
"""

import json
from pathlib import Path
from typing import Any

from threadkeep._base.types import END, OwnerState
from threadkeep._stores.folder.files import replace_file
from threadkeep._stores.sql import vectors
from threadkeep._stores.sql.database import Connection
from threadkeep.errors import StoreError

_DELETION_FILES = "[0-9a-f]" * 64 + ".json"


class IndexNotes:
    """Reads and writes those files. Call it in a transaction on the cache, which keeps other processes out."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._models_file = folder, folder / "models.json"
        self._models: dict[str, str] = {}

    def restore(self, db: Connection) -> None:
        """Copy the recorded models and pending deletions into the cache. Deleting a vector twice does no harm."""
        self._models = _read(self._models_file, str)
        for index, model in self._models.items():
            vectors.register_index(db, index, model)
        for path in self._folder.glob(_DELETION_FILES):
            for index, ids in _read(path, list).items():
                vectors.queue_once(db, index, path.stem, ids)

    def note_models(self, db: Connection) -> None:
        if (models := vectors.external_models(db)) != self._models:
            replace_file(self._models_file, json.dumps(models).encode())
            self._models = models

    def note_erasures(self, db: Connection, state: OwnerState) -> None:
        """Record pending deletions. Call it before the owner's file is rewritten, which loses the erased ids."""
        scope = vectors.scope(db, state.address)
        # An edit by hand also queues entries that live on, and those must not be deleted again at each opening.
        gone = {
            index: sorted(set(ids) - vectors.still_embeddable(db, state, ids))
            for index, ids in vectors.pending_deletions(db, scope).items()
        }
        if any(gone.values()):
            replace_file(self._folder / f"{scope}.json", json.dumps(gone).encode())

    def tidy(self, db: Connection) -> None:
        """Remove the notes of deletions that are done."""
        self.note_models(db)
        for path in list(self._folder.glob(_DELETION_FILES)):
            if not vectors.pending_deletions(db, path.stem):
                path.unlink()


def _read(path: Path, kind: type) -> dict[str, Any]:
    try:
        note = json.loads(path.read_bytes())
    except FileNotFoundError:
        return {}
    except ValueError:
        note = None
    if not (isinstance(note, dict) and all(isinstance(value, kind) and _is_valid(value) for value in note.values())):
        raise StoreError(f"{path} is not as threadkeep wrote it. Delete it, and rebuild the vector index from empty.")
    return note


def _is_valid(value: Any) -> bool:
    return isinstance(value, str) or all(type(entry) is int and 0 < entry < END for entry in value)
