"""Locks that a fork waits for, so that a child never starts in the middle of another thread's transaction."""

import os
import threading
from weakref import WeakSet

_locks: "WeakSet[threading.RLock]" = WeakSet()
_held: "list[threading.RLock]" = []
_forking = threading.Lock()


def fork_safe_lock() -> "threading.RLock":
    lock = threading.RLock()
    with _forking:
        _locks.add(lock)
    return lock


def _take_all() -> None:
    _forking.acquire()
    for lock in list(_locks):
        lock.acquire()
        _held.append(lock)


def _release_all() -> None:
    while _held:
        _held.pop().release()
    _forking.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_take_all, after_in_parent=_release_all, after_in_child=_release_all)
