"""What the cache keeps, what it evicts, and who may hold a value."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pytest

from threadkeep._base.cache import Cache, Caches
from threadkeep._base.types import Address


@dataclass
class Value:
    bytes: int = 0


@pytest.fixture
def cache():
    return Cache(Value, capacity=100)


def put(cache, key, size, version=1):
    with cache.holding(Address(key), version=version) as value:
        value.bytes = size


def sizes(cache, *keys, version=1):
    """An evicted value comes back empty, so its size is 0."""
    found = []
    for key in keys:
        with cache.holding(Address(key), version=version) as value:
            found.append(value.bytes)
    return found


def test_values_are_kept_apart_by_key_up_to_the_capacity(cache):
    put(cache, "赵", 60)
    put(cache, "ann", 40)
    assert sizes(cache, "赵", "ann", "李") == [60, 40, 0]


def test_the_least_recently_used_value_is_evicted_first(cache):
    put(cache, "赵", 40)
    put(cache, "ann", 40)
    put(cache, "赵", 40)
    put(cache, "李", 40)
    assert sizes(cache, "赵", "李", "ann") == [40, 40, 0]


def test_the_latest_value_stays_however_large(cache):
    put(cache, "ann", 10)
    put(cache, "赵", 1000)
    assert sizes(cache, "赵", "ann") == [1000, 0]


def test_a_value_that_shrinks_gives_back_its_room(cache):
    put(cache, "赵", 90)
    put(cache, "赵", 10)
    put(cache, "ann", 90)
    assert sizes(cache, "赵", "ann") == [10, 90]


def test_another_version_starts_empty_and_gives_back_the_room(cache):
    put(cache, "赵", 90)
    assert sizes(cache, "赵", version=2) == [0]
    put(cache, "ann", 50)
    put(cache, "李", 50)
    assert sizes(cache, "ann", "李") == [50, 50]


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
def test_a_half_updated_value_is_never_served(cache, error):
    def update():
        with cache.holding(Address("赵"), version=1) as value:
            value.bytes = 7
            raise error

    with pytest.raises(error):
        update()
    assert sizes(cache, "赵") == [0]


def test_a_value_held_during_a_clear_is_neither_kept_nor_counted(cache):
    put(cache, "ann", 30)
    with cache.holding(Address("赵"), version=1) as value:
        cache.drop()
        value.bytes = 90
    assert sizes(cache, "赵", "ann") == [0, 0]
    put(cache, "ann", 50)
    put(cache, "李", 50)
    assert sizes(cache, "ann", "李") == [50, 50]


def test_one_thread_at_a_time_holds_a_value(cache):
    def increment(_):
        with cache.holding(Address("赵"), version=1) as value:
            before = value.bytes
            time.sleep(0.001)  # Lets another thread in, if it can get in.
            value.bytes = before + 1

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(increment, range(80)))
    assert sizes(cache, "赵") == [80]


def test_different_keys_are_held_at_once(cache):
    both_inside = threading.Barrier(2, timeout=60)

    def hold(key):
        with cache.holding(Address(key), version=1):
            return both_inside.wait()

    with ThreadPoolExecutor(2) as pool:
        assert sorted(pool.map(hold, ["赵", "ann"])) == [0, 1]


def test_nobody_waits_for_a_borrowed_value_and_only_the_first_borrower_keeps_theirs(cache):
    with cache.borrowing(Address("赵")) as first, cache.borrowing(Address("赵")) as second:
        first.bytes, second.bytes = 1, 2
    with cache.borrowing(Address("赵")) as kept:
        assert kept.bytes == 1


def test_the_registry_empties_every_cache_of_one_owner_and_of_no_other():
    caches = Caches()
    both = [caches.new(Value, megabytes=1) for _ in range(2)]
    for each in both:
        put(each, "赵", 5)
        put(each, "ann", 7)
    caches.drop(Address("赵", "any session"))
    assert [sizes(each, "赵", "ann") for each in both] == [[0, 7], [0, 7]]
