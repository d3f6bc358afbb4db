"""Finishing deferred erasures in a process that may never call `flush` or `close`, such as a server."""

import logging
import time
from contextlib import suppress

from threadkeep._engine.background import Worker
from threadkeep._stores.store import Store
from threadkeep.errors import StoreError

# Other calls wait for a vacuum in proportion to the file, so a larger file must be idle for longer first.
QUIET_SECONDS_PER_MB = 1.0
LEAST_QUIET_SECONDS = 5.0
LONGEST_WAIT_SECONDS = 24 * 3600.0

_logger = logging.getLogger("threadkeep")


class DeferredVacuum:
    """Vacuums once nothing has been added to the store for a while, and at the latest after a day."""

    def __init__(self, store: Store) -> None:
        self._store, self._worker = store, Worker("vacuum")
        self._deferred_here = False
        self._deadline: float | None = None  # While it is waiting for an idle period.
        self._last_activity: int | None = None
        with suppress(StoreError):  # A damaged store must still open, so that it can be checked.
            if store.deferred_scrub():  # Its process may have been killed.
                self._worker.submit("vacuum", self.step)

    def deferred(self) -> None:
        """Call it after an erasure that left its vacuum for later."""
        self._deferred_here = True
        self._worker.submit("vacuum", self.step)

    def step(self) -> float | None:
        """A job that vacuums if nothing was added since its last step, and otherwise waits again."""
        due, now = self._store.deferred_scrub(), time.monotonic()
        if due is None:  # `flush` or another process has done it.
            self._deadline = None
            return None
        if self._deadline is None:
            self._deadline = now + LONGEST_WAIT_SECONDS
        elif due.activity == self._last_activity or now >= self._deadline:
            self._deadline = None  # If it fails, the next attempt waits for another idle period.
            self._store.finish_scrub()
            return 0
        self._last_activity = due.activity
        return min(max(LEAST_QUIET_SECONDS, QUIET_SECONDS_PER_MB * due.size / 2**20), self._deadline - now)

    def flush(self) -> list[Exception]:
        try:
            self._store.finish_scrub()
        except StoreError as error:
            _logger.warning("The vacuum after an erasure failed, and is still due: %s", error)
            return [error]
        return []

    def close(self) -> None:
        """What another process deferred is left to that process, or to the next that opens the store."""
        self._worker.close()
        if self._deferred_here:
            self._store.finish_scrub()
