"""LangGraph's threads as sessions: what the middleware and the checkpointer of one `Memory` share."""

import threading
from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Any
from uuid import UUID
from weakref import WeakValueDictionary

from threadkeep import _checks
from threadkeep._async import AsyncMemory
from threadkeep._engine.cache import Cache
from threadkeep._engine.core import Core
from threadkeep._engine.following import Follower
from threadkeep._log import Address
from threadkeep._memory import Memory
from threadkeep.adapters.langchain._known import Known
from threadkeep.errors import InputError

_CACHE_BYTES = 128 * 2**20


class ThreadId(str):
    """A thread's id that knows its user, for the configs that LangGraph makes from the id alone, as for subgraphs."""

    user: str | None = None


class Threads:
    def __init__(self, core: Core) -> None:
        self.core, self.follower = core, Follower(core)
        self._known = Cache(Known, _CACHE_BYTES)

    def holding(self, address: Address) -> AbstractContextManager[Known]:
        """The thread, to the caller alone: LangGraph saves checkpoints while the next step runs."""
        return self._known.holding(address, None)


_shared: WeakValueDictionary[Core, Threads] = WeakValueDictionary()
_sharing = threading.Lock()


def threads_of(memory: Memory | AsyncMemory) -> Threads:
    memory = memory.sync if isinstance(memory, AsyncMemory) else memory
    if not isinstance(memory, Memory):
        raise InputError(f"memory is {_checks.shown(memory)}. Pass a Memory or an AsyncMemory.")
    with _sharing:
        return _shared.setdefault(memory._core, Threads(memory._core))


def user_of(config: Mapping[str, Any]) -> str | None:
    values = config.get("configurable") or {}
    user = values.get("user_id", getattr(values.get("thread_id"), "user", None))
    return None if user is None else name_of(user, "user_id")


def address_of(config: Mapping[str, Any]) -> Address:
    thread = (config.get("configurable") or {}).get("thread_id")
    if thread is None:
        raise InputError('The run has no thread_id. Pass config={"configurable": {"thread_id": "monday"}}.')
    return Address(user_of(config), name_of(thread, "thread_id"))


def name_of(value: object, what: str) -> str:
    return _checks.identifier(str(value) if isinstance(value, str | int | UUID) else value, what)
