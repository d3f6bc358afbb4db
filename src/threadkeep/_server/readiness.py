"""Whether the store answers, for a load balancer."""

import asyncio
import time

from threadkeep._base.concurrency import start_daemon
from threadkeep._base.types import Address
from threadkeep._internal import internal
from threadkeep._memory import Memory
from threadkeep.errors import ThreadkeepError

DEADLINE_SECONDS = 2.0
_STUCK_SECONDS = 30.0  # After this long, a read is given up for a new one.


class Readiness:
    """Callers share the read that is under way. They need no token, so they must not be able to pile up threads."""

    def __init__(self, memory: Memory) -> None:
        self._log = internal(memory).log(Address(None, "ready"))
        self._read: asyncio.Future[bool] | None = None
        self._started = 0.0

    async def is_ready(self) -> bool:
        if self._read is None or self._read.done() or time.monotonic() - self._started > _STUCK_SECONDS:
            self._read, self._started = asyncio.wrap_future(start_daemon("ready", self._answers)), time.monotonic()
        done, _ = await asyncio.wait([self._read], timeout=DEADLINE_SECONDS)
        return any(read.result() for read in done)

    def _answers(self) -> bool:
        try:
            with self._log.reading():  # It reads the owner's state, as every turn does first.
                return True
        except ThreadkeepError:  # Its message names the database, so it goes no further.
            return False
