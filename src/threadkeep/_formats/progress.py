"""Telling a caller how far the work has come."""

from collections.abc import Callable

from threadkeep import _checks

Progress = Callable[[int, int], object]

_REPORTS = 1000


class Meter:
    """Calls `progress` with the steps done and their total, about a thousand times at most."""

    def __init__(self, progress: Progress | None, total: int) -> None:
        self._progress, self._total = _checks.progress(progress), total
        self._done = self._next = 0
        self.advance(0)

    def advance(self, steps: int) -> None:
        self._done += steps
        if self._next <= self._done < self._total:
            self._next = self._done + self._total // _REPORTS + 1
            self._progress(self._done, self._total)

    def finish(self) -> None:
        self._progress(self._total, self._total)
