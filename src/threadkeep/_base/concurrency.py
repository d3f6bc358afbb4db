"""Threads, deadlines and forks. Nothing else in the package starts a thread or registers a fork handler.

Locks are taken in one order, which every test checks: a session's turn, then a transaction, then the database
connection, and last a cached value. Nothing is taken, read or written while a cached value's lock is held.
"""

import os
import threading
import time
from collections.abc import Callable, Hashable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from contextvars import copy_context
from functools import cache, wraps
from typing import TYPE_CHECKING, Any, TypeVar
from weakref import WeakKeyDictionary, WeakValueDictionary, ref

if TYPE_CHECKING:
    import asyncio  # It is slow to import, so only the calls that await do so.

R = TypeVar("R")
_Hook = Callable[[], None]


class DeadlineError(Exception):
    """A call did not end in time. It may still be running."""


def start_daemon(name: str, call: Callable[[], R]) -> Future[R]:
    """Run `call` on a new daemon thread. Unlike an executor's thread, a stuck one does not keep the process alive."""
    outcome = Future[R]()
    threading.Thread(target=fulfil, args=(outcome, call), name=f"threadkeep-{name}", daemon=True).start()
    return outcome


def fulfil(outcome: Future[R], call: Callable[[], R]) -> None:
    """Give `outcome` the result of `call`, or its error. If it has been cancelled, `call` is not made."""
    if outcome.set_running_or_notify_cancel():
        try:
            outcome.set_result(call())
        except BaseException as error:  # noqa: BLE001 (raised again in whoever waits for it)
            outcome.set_exception(error)


def call_with_deadline(name: str, call: Callable[[], R], seconds: float) -> R:
    """The result of `call`, made on a daemon thread. After `seconds` it is left behind, with a `DeadlineError`."""
    outcome = start_daemon(name, call)
    if not wait([outcome], seconds).done:
        raise DeadlineError
    return outcome.result()


MOST_THREADS = 256
"""For awaited calls. They mostly wait, for a store or an embedder, so the number of cores is no guide."""


@cache
def _executor() -> ThreadPoolExecutor:
    """It starts a thread only when none is idle."""
    return ThreadPoolExecutor(MOST_THREADS, thread_name_prefix="threadkeep-call")


_queues: "WeakValueDictionary[Hashable, asyncio.Lock]" = WeakValueDictionary()


async def run_in_thread(call: Callable[[], R], order: Hashable = None) -> R:
    """Await `call` in a thread. Once it has begun, a cancellation waits for it, so that no write is left in doubt.

    Calls with the same `order` run one at a time, in the order in which they were made.
    """
    import asyncio

    loop = asyncio.get_running_loop()
    key = (loop, order)
    queue = asyncio.Lock() if order is None else _queues.setdefault(key, asyncio.Lock())
    async with queue:
        context = copy_context()
        return await await_despite_cancel(loop.run_in_executor(_executor(), lambda: context.run(call)))


async def await_despite_cancel(work: "asyncio.Future[R]") -> R:
    """The result of `work`. A cancellation passes on only when it is done."""
    import asyncio

    try:
        return await asyncio.shield(work)
    finally:
        while not work.done():
            with suppress(asyncio.CancelledError):
                await asyncio.wait([work])


_FORK_PATIENCE = 0.25  # In seconds, for one lock.
_fork_depth = 0  # How many forks lie between the first process and this one.
_forking = threading.RLock()  # Guards the three collections below.
_fork_locks: "WeakKeyDictionary[threading.RLock, _Hook | None]" = WeakKeyDictionary()
_held_for_fork: "list[threading.RLock]" = []
_child_hooks: WeakKeyDictionary[object, _Hook] = WeakKeyDictionary()


def fork_safe_lock(before_fork: _Hook | None = None) -> "threading.RLock":
    """A lock that a fork waits for, so that a child never starts in the middle of what it guards.

    The method `before_fork` is called before each fork, with the lock held.
    """
    lock = threading.RLock()
    with _forking:
        _fork_locks[lock] = _weakly(before_fork) if before_fork else None
    return lock


class ProcessLock:
    """A lock that the child of a fork finds free. For state that is usable wherever its holder is stopped.

    A fork does not wait for it, so it may be held while other locks are taken.
    """

    _held: threading.Lock

    def __init__(self) -> None:
        self._by_depth: dict[int, threading.Lock] = {}

    def __enter__(self) -> None:
        lock = self._by_depth.setdefault(_fork_depth, threading.Lock())
        lock.acquire()
        self._held = lock

    def __exit__(self, *_: object) -> None:
        self._held.release()


def loaded_once(load: Callable[[], R]) -> Callable[[], R]:
    """Like `functools.cache`, but threads that come together wait for one load, and do not each make their own."""
    lock, cached = ProcessLock(), cache(load)

    @cache
    def load_in_turn() -> R:
        with lock:
            return cached()

    return wraps(load)(load_in_turn)


def reset_after_fork(owner: object, reset: _Hook) -> None:
    """Have the child of each fork call `reset`, a method of `owner`, for as long as `owner` lives."""
    with _forking:
        _child_hooks[owner] = _weakly(reset)


def _weakly(method: Any) -> _Hook:
    """`method`, without keeping its object alive. `WeakMethod` raises when it is collected together with that."""
    owner, function = ref(method.__self__), method.__func__

    def call() -> None:
        if (alive := owner()) is not None:
            function(alive)

    return call


def precede_other_fork_handlers() -> None:
    """Call this after importing a library that stops its callers during a fork, if we call it with a lock held.

    The handler that was registered last runs first. Ours would otherwise wait for a thread that theirs has stopped.
    """
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)


def _before_fork() -> None:
    while not _take_fork_locks():
        _after_fork()  # The thread that we waited for may itself be waiting for a lock that we took.
        time.sleep(0.01)


def _take_fork_locks() -> bool:
    _forking.acquire()
    if _held_for_fork:  # The handlers are registered more than once, and have run for this fork.
        return True
    for lock, hook in list(_fork_locks.items()):
        if not lock.acquire(timeout=_FORK_PATIENCE):
            return False
        _held_for_fork.append(lock)
        if hook:
            hook()
    return True


def _after_fork() -> None:
    while _held_for_fork:
        _held_for_fork.pop().release()
    _forking.release()


def _after_fork_in_child() -> None:
    global _fork_depth
    _fork_depth += 1
    _executor.cache_clear()  # Its threads are the parent's.
    _after_fork()
    for hook in list(_child_hooks.values()):
        hook()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork_in_child)
