"""Bounded caches of what was read from the log, and the registry through which erasure reaches them all."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, Generic, Protocol, TypeVar
from weakref import WeakSet

from threadkeep._base.concurrency import ProcessLock, reset_after_fork
from threadkeep._base.types import Address


class Sized(Protocol):
    @property
    def bytes(self) -> int: ...


T = TypeVar("T", bound=Sized)
_Key = tuple[Address, Hashable]


@dataclass
class _Slot(Generic[T]):
    version: Hashable
    value: T
    bytes: int = 0
    is_lent: bool = False
    lock: threading.Lock = field(default_factory=threading.Lock)


class Cache(Generic[T]):
    """Values by owner and key. Evicts the least recently used beyond `capacity` bytes, but never the latest.

    A value is used through `holding` or through `borrowing`, and one cache uses only one of the two. Either gives a new
    value if `version` has changed, and discards the value if the block raises, since it may be half updated.
    """

    def __init__(self, make: Callable[[], T], capacity: int) -> None:
        self._make, self._capacity = make, capacity
        self._slots: OrderedDict[_Key, _Slot[T]] = OrderedDict()
        self._bytes = 0
        self._lock = threading.Lock()
        reset_after_fork(self, self._drop_in_use)

    @contextmanager
    def holding(self, address: Address, key: Hashable = None, version: Hashable = None) -> Iterator[T]:
        """The value, under a lock for which other threads wait. The block must do no I/O and take no other lock."""
        with self._lock:
            slot = self._slot(place := (address.owner, key), version)
        with slot.lock:
            try:
                yield slot.value
            except BaseException:
                slot.value = self._make()
                raise
            size = slot.value.bytes
        self._resize(place, slot, size)

    @contextmanager
    def borrowing(self, address: Address, key: Hashable = None, version: Hashable = None) -> Iterator[T]:
        """The value, with no lock held, so the block may do I/O. Meanwhile other threads get a new value each."""
        with self._lock:
            slot = self._slot(place := (address.owner, key), version)
            is_taken, slot.is_lent = slot.is_lent, True
        if is_taken:
            yield self._make()
            return
        try:
            yield slot.value
            self._resize(place, slot, slot.value.bytes)
        except BaseException:
            slot.value = self._make()
            raise
        finally:
            slot.is_lent = False

    def drop(self, address: Address | None = None) -> None:
        """Remove the values of the address's owner, or all values. One that is in use is not kept afterwards."""
        with self._lock:
            owner = address and address.owner
            for place in [place for place in self._slots if owner in (None, place[0])]:
                self._bytes -= self._slots.pop(place).bytes

    def _slot(self, place: _Key, version: Hashable) -> _Slot[T]:
        slot = self._slots.get(place)
        if slot is None or slot.version != version:
            self._bytes -= slot.bytes if slot else 0
            slot = self._slots[place] = _Slot(version, self._make())
        self._slots.move_to_end(place)
        return slot

    def _resize(self, place: _Key, slot: _Slot[T], size: int) -> None:
        with self._lock:
            if self._slots.get(place) is slot:
                self._bytes += size - slot.bytes
                slot.bytes = size
            while self._bytes > self._capacity and len(self._slots) > 1:
                _, oldest = self._slots.popitem(last=False)
                self._bytes -= oldest.bytes

    def _drop_in_use(self) -> None:
        """In the child of a fork: a value that a thread was using may be half updated. The others stay warm."""
        self._lock = threading.Lock()
        idle = [(place, slot) for place, slot in self._slots.items() if not (slot.is_lent or slot.lock.locked())]
        self._slots = OrderedDict((place, replace(slot, lock=threading.Lock())) for place, slot in idle)
        self._bytes = sum(slot.bytes for slot in self._slots.values())


class Caches:
    """Every cache of one store. Make a cache here, and erasure empties it."""

    def __init__(self) -> None:
        self._caches: WeakSet[Cache[Any]] = WeakSet()
        self._lock = ProcessLock()

    def new(self, make: Callable[[], T], megabytes: int) -> Cache[T]:
        cache = Cache(make, megabytes * 2**20)
        with self._lock:
            self._caches.add(cache)
        return cache

    def drop(self, address: Address | None = None) -> None:
        """Keep nothing in memory that came from the log of the address's owner, or from any log."""
        with self._lock:
            caches = list(self._caches)
        for cache in caches:
            cache.drop(address)
