"""Background jobs, on daemon threads."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from weakref import WeakSet

from threadkeep._base.concurrency import ProcessLock, reset_after_fork, start_daemon
from threadkeep._stores.sql import jobs
from threadkeep._stores.sql.jobs import Lease
from threadkeep.errors import ModelError, StoreError, ThreadkeepError

Job = Callable[[], float | None]
"""Does a short step. Returns the seconds until the next step, or None when it is done. It may be repeated."""

FIRST_PAUSE, LONGEST_PAUSE = 1.0, 120.0
LEASE_RETRY_SECONDS = 0.2  # Until a job asks again for a lease that another process has.
_IDLE_SECONDS = 5.0
_CLOSE_SECONDS = 0.2
_POOL_SIZE = 4

_logger = logging.getLogger("threadkeep")

_tally = ProcessLock()  # Guards the two below.
_workers: "WeakSet[Worker]" = WeakSet()
_failures = Counter[tuple[str, str]]()


def backlog() -> dict[str, int]:
    """How many jobs are waiting or running in this process, by their workers' name."""
    counts = Counter[str]()
    with _tally:
        for worker in _workers:
            counts[worker._name] += len(worker._tasks) + (worker._running is not None)
    return counts


def failures() -> dict[tuple[str, str], int]:
    """How many attempts have failed in this process, by the worker's name and the error's class."""
    with _tally:
        return dict(_failures)


class IsolatedError(ModelError):
    """A failure of one job and not of its service. From then on the job backs off alone."""


@dataclass
class _Drain:
    """One call of `drain`, and how many tasks it still waits for."""

    waiting: int
    failures: list[Exception] = field(default_factory=list)


@dataclass
class _Task:
    """A submitted job, and the drains that wait for it."""

    job: Job
    group: Hashable
    due: float
    drains: list[_Drain] = field(default_factory=list)

    def report(self, failure: Exception | None) -> None:
        for drain in self.drains:
            drain.waiting -= 1
            if failure:
                drain.failures.append(failure)
        self.drains = []


class Worker:
    """Runs jobs one step at a time, in turn. Its thread exists only while there is work."""

    def __init__(self, name: str, *, in_backlog: bool = True) -> None:
        self._name = name
        self._closed = False
        self._reset()
        reset_after_fork(self, self._reset)
        if in_backlog:
            with _tally:
                _workers.add(self)

    def _reset(self) -> None:
        """Start with nothing, as the child of a fork must: the jobs so far are the parent's."""
        self._changed = threading.Condition()
        self._tasks: dict[Hashable, _Task] = {}
        self._pauses: dict[Hashable, tuple[float, float]] = {}  # For a group: until when, and how long.
        self._running: _Task | None = None
        self._no_drain_since_start = True  # No drain has begun since the running step did.
        self._thread: Future[None] | None = None
        self._leases: list[Lease] = []

    def submit(self, key: Hashable, job: Job, *, group: Hashable = None, delay: float = 0) -> None:
        """Have `job` run, unless one with this key is waiting.

        A job that raises is tried again after a growing pause, which holds for its whole `group`: name the
        service that the jobs depend on. By default a job is a group of its own.
        """
        with self._changed:
            if self._closed or key in self._tasks:
                return
            self._tasks[key] = _Task(job, key if group is None else group, time.monotonic() + delay)
            if self._thread is None:
                self._thread = start_daemon(self._name, self._run)
            self._changed.notify_all()

    def drain(self) -> list[Exception]:
        """Wait until each job submitted so far is done or has failed, skipping pauses. Returns the failures."""
        with self._changed:
            tasks = [*self._tasks.values(), *([self._running] if self._running else [])]
            drain = _Drain(len(tasks))
            for task in tasks:
                task.due = 0
                task.drains.append(drain)
            self._pauses = {group: (0, pause) for group, (_, pause) in self._pauses.items()}
            self._no_drain_since_start = False
            self._changed.notify_all()
            self._changed.wait_for(lambda: not drain.waiting or self._closed)
            return [StoreError("The memory was closed with work still due.")] if drain.waiting else drain.failures

    @contextmanager
    def holding(self, lease: Lease) -> Iterator[bool]:
        """For a job: claim a lease and say whether that worked. It is kept alive until the end, or until `close`."""
        if not lease.claim():
            yield False
            return
        done = threading.Event()

        def renew() -> None:
            while not done.wait(jobs.LEASE_SECONDS / 3) and not self._closed:
                with suppress(StoreError):  # The job meets the same fault, and reports it.
                    lease.renew()

        self._leases.append(lease)
        start_daemon("lease", renew)
        try:
            yield True
        finally:
            done.set()
            try:
                lease.release()
            finally:
                self._leases = [held for held in self._leases if held is not lease]

    def close(self) -> None:
        """Drop waiting jobs, and leave one that is under way to fail. Call it before the store closes."""
        with self._changed:
            self._closed = True
            self._tasks.clear()
            thread = self._thread
            self._changed.notify_all()
        if thread:
            wait([thread], _CLOSE_SECONDS)
        for lease in self._leases.copy():
            with suppress(StoreError):  # Then it runs out by itself.
                lease.release()

    def _run(self) -> None:
        while taken := self._take():
            key, task = taken
            try:
                again, failure = task.job(), None
            except Exception as error:  # noqa: BLE001 (nothing is above this thread to catch it)
                again, failure = 0, error
            with self._changed:
                self._running = None
                if not self._closed:
                    self._after(key, task, again, failure)
                self._changed.notify_all()

    def _take(self) -> tuple[Hashable, _Task] | None:
        with self._changed:
            while not self._closed:
                now, soonest = time.monotonic(), float("inf")
                for key, task in self._tasks.items():
                    due = max(task.due, self._pauses.get(task.group, (0, 0))[0])
                    if due <= now:
                        self._running, self._no_drain_since_start = self._tasks.pop(key), True
                        return key, task
                    soonest = min(soonest, due)
                self._changed.wait(soonest - now if self._tasks else _IDLE_SECONDS)
                if not self._tasks:
                    break
            self._thread = None
            return None

    def _after(self, key: Hashable, task: _Task, again: float | None, failure: Exception | None) -> None:
        if again is None:
            task.report(None)
        else:
            if newer := self._tasks.pop(key, None):
                task.job, task.drains = newer.job, task.drains + newer.drains
            task.due = time.monotonic() + again
            self._tasks[key] = task
        if failure is not None:
            with _tally:
                _failures[self._name, type(failure).__name__] += 1
        if isinstance(failure, IsolatedError):
            task.group = key
        if failure is None:
            self._pauses.pop(task.group, None)
        elif self._no_drain_since_start:  # Otherwise a drain is waiting, and it gets an attempt of its own.
            self._pause(task.group, failure)

    def _pause(self, group: Hashable, failure: Exception) -> None:
        last = self._pauses.get(group, (0, 0))[1]
        pause = min(2 * last if last else FIRST_PAUSE, LONGEST_PAUSE)
        self._pauses[group] = (time.monotonic() + pause, pause)
        for task in self._tasks.values():
            if task.group == group:
                task.report(failure)
        trace = None if isinstance(failure, ThreadkeepError) else failure
        level = logging.DEBUG if last else logging.WARNING
        _logger.log(level, "Background %s failed and will be tried again: %s", self._name, failure, exc_info=trace)


class WorkerPool:
    """A few workers side by side. The jobs of one key always go to the same one, so they never overlap."""

    def __init__(self, name: str) -> None:
        self._workers = [Worker(name) for _ in range(_POOL_SIZE)]

    def of(self, key: Hashable) -> Worker:
        return self._workers[hash(key) % _POOL_SIZE]

    def drain(self) -> list[Exception]:
        return [failure for worker in self._workers for failure in worker.drain()]

    def close(self) -> None:
        for worker in self._workers:
            worker.close()
