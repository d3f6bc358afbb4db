"""The record of which model made an index's vectors, by which two models are never mixed."""

import base64
import json

import numpy as np

from threadkeep._indexes.stored import PACKED, pack
from threadkeep._models.embeddings.encoder import Encoder
from threadkeep._stores.sql import vectors as table
from threadkeep._stores.sql.database import Connection, Database
from threadkeep._stores.sql.schema import put_setting, setting
from threadkeep.errors import ModelError

_LOCK = b"vectors"
_CLEARING = "clearing"
_SAME_WITHIN = 0.2  # A cosine of 0.98: hardware and quantisation move a vector less than that.


class ModelRecord:
    """The setting that names an index's model. Methods that take no connection may call the model."""

    def __init__(self, database: Database, encoder: Encoder, index: str) -> None:
        self._database, self._encoder, self._index = database, encoder, index
        self._setting = table.model_setting(index)
        self._accepted: str | None = None

    def check(self) -> bool:
        """Whether the index has a model on record. Raises `ModelError` if it is another one."""
        with self._database.reading() as db:
            stored = setting(db, self._setting)
        if stored is not None and stored != self._accepted:
            self._compare(stored)
            self._accepted = stored
        return stored is not None

    def holds(self, db: Connection) -> bool:
        """Whether the record is still the one that `check` accepted."""
        return setting(db, self._setting) == self._accepted

    def establish(self) -> None:
        """Check the record, making it first if the index is new."""
        if not self.check():
            own = self._own()
            with self._database.writing(_LOCK) as db:
                table.register_index(db, self._index, own)
            self.check()

    def adopt_index(self) -> None:
        """If the owners' progress was made with another index, reset it for this one."""
        with self._database.reading() as db:
            if setting(db, "index") == self._index:
                return
        with self._database.writing(_LOCK) as db:
            put_setting(db, "index", self._index)
            table.reset_progress(db)

    def withdraw(self) -> None:
        """Stop every process using the index, until `replace`."""
        with self._database.writing(_LOCK) as db:
            table.register_index(db, self._index, _CLEARING)
            put_setting(db, self._setting, _CLEARING)

    def replace(self) -> None:
        """Give the index, which must be empty, to this model."""
        own = self._own()
        with self._database.writing(_LOCK) as db:
            put_setting(db, self._setting, own)
            put_setting(db, "index", self._index)
            table.reset_progress(db)

    def _own(self) -> str:
        vector = self._encoder.fingerprint()
        fingerprint = base64.b64encode(pack(vector)).decode()
        return json.dumps({"model": self._encoder.name, "dimensions": len(vector), "fingerprint": fingerprint})

    def _compare(self, stored: str) -> None:
        if stored == _CLEARING:
            raise ModelError("A reindex is under way or was cut short: if none is running, run `threadkeep reindex`.")
        record, name = json.loads(stored), self._encoder.name
        if record["model"] != name:
            difference = f"{record['model']}, not {name}"
        elif record["dimensions"] != len(vector := self._encoder.fingerprint()):
            difference = f"{record['dimensions']} dimensions, not {len(vector)}"
        elif np.linalg.norm(vector - np.frombuffer(base64.b64decode(record["fingerprint"]), PACKED)) > _SAME_WITHIN:
            difference = f"another model that was also called {name}"
        else:
            return
        raise ModelError(f"The vectors were made with {difference}: go back to it, or run `threadkeep reindex`.")
