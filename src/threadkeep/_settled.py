"""Awaiting work in a thread, so that a cancellation leaves no write in doubt."""

import asyncio
from collections.abc import Callable, Hashable
from contextlib import suppress
from typing import TypeVar
from weakref import WeakValueDictionary

R = TypeVar("R")

_turns: WeakValueDictionary[Hashable, asyncio.Lock] = WeakValueDictionary()


async def settled(call: Callable[[], R], order: Hashable = None) -> R:
    """Run `call` in a thread. Once it has begun, a cancellation waits for it.

    Calls with the same `order` run one at a time, in the order in which they were made.
    """
    key = (asyncio.get_running_loop(), order)
    async with asyncio.Lock() if order is None else _turns.setdefault(key, asyncio.Lock()):
        return await outlasting(asyncio.ensure_future(asyncio.to_thread(call)))


async def outlasting(work: asyncio.Future[R]) -> R:
    """The result of `work`. A cancellation passes on only when it is done."""
    try:
        return await asyncio.shield(work)
    finally:
        while not work.done():
            with suppress(asyncio.CancelledError):
                await asyncio.wait([work])
