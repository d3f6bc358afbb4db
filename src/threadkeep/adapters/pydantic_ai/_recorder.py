"""Storing the history of one run as it grows."""

from collections.abc import Sequence

from threadkeep._base.identity import fingerprint
from threadkeep._base.types import Row
from threadkeep._engine.history_sync.side_requests import has_reply
from threadkeep._engine.history_sync.sync import sync_of
from threadkeep._engine.session_log import SessionLog


class Recorder:
    """Keeps a session in step with one run's history."""

    def __init__(self, log: SessionLog) -> None:
        self.log = log.for_turn()
        self._stored: list[bytes] = []
        self._sync = sync_of(log._core)

    def store(self, rows: Sequence[Row], *, resumes: bool = False) -> None:
        """A history that has only grown is appended, so what others have written meanwhile stays.

        With `resumes`, a reply to `rows` is under way, so they are no new question even if they hold no reply.
        """
        sent = [fingerprint(row.message) for row in rows]
        if self._stored and sent[: len(self._stored)] == self._stored:
            self.log.append(rows[len(self._stored) :])
        elif rows:
            is_new = not (resumes or has_reply([row.message for row in rows]))
            with self._sync.syncing(self.log, rows, fingerprints=sent, partial=is_new, may_be_unrelated=True):
                pass
        self._stored = sent
