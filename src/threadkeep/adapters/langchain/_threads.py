"""LangGraph's threads as sessions: what the middleware and the checkpointer of one `Memory` share."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any
from weakref import WeakValueDictionary

from threadkeep._async import AsyncMemory
from threadkeep._base import checks
from threadkeep._base.concurrency import ProcessLock
from threadkeep._base.types import Address
from threadkeep._engine.core import Core
from threadkeep._engine.history_sync.sync import HistorySync, sync_of
from threadkeep._engine.session_log import SessionLog
from threadkeep._internal import internal, log_of
from threadkeep._memory import Memory
from threadkeep.adapters._settings import blocking, name_of
from threadkeep.adapters.langchain._message_cache import MessageCache
from threadkeep.errors import InputError

# LangGraph's keys in a run's config. It need not be installed.
_RUNTIME, _CHECKPOINTER = "__pregel_runtime", "__pregel_checkpointer"


class ThreadId(str):
    """A thread's id that knows where the thread is kept, for the configs that LangGraph makes from the id alone."""

    user: str | None = None
    space: str | None = None
    temporary: bool = False


class UserCheckpointer:
    """A checkpointer that keeps each thread with its user."""


class Threads:
    """The threads of one `Memory`, with the caches that let a step read only what is new."""

    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        self._cache = internal(memory).core.store.caches.new(MessageCache, megabytes=128)
        self._turns: WeakValueDictionary[Address, ProcessLock] = WeakValueDictionary()

    def log(self, address: Address, space: str | None = None) -> SessionLog:
        return internal(self._memory).log(address, space)

    def log_of(self, config: Mapping[str, Any]) -> SessionLog:
        """The log of a run's thread, in the run's space."""
        user, session = address_of(config)
        return log_of(internal(self._memory).handle(session, user, space_of(config), is_temporary(config)))

    def sync(self, log: SessionLog) -> HistorySync:
        return sync_of(log.core)

    @contextmanager
    def holding(self, log: SessionLog) -> Iterator[MessageCache]:
        """The thread's messages, for one caller at a time: LangGraph saves checkpoints while the next step runs."""
        with _threads_lock:
            turn = self._turns.setdefault(log.address, ProcessLock())
        key = (log.address.session, log.core.is_temporary)
        with turn, self._cache.borrowing(log.address, key) as cache:
            cache.redacts, cache.is_temporary = log.redacts, log.core.is_temporary
            yield cache

    def find(self, thread_id: object) -> Address | None:
        """The session of a thread that LangGraph names without its user. Raises `InputError` rather than guess."""
        name, owner = name_of(thread_id, "thread_id"), getattr(thread_id, "user", None)
        holders = []
        for user in [owner] if owner else [None, *self._memory.users()]:
            with self.log(Address(user, name)).reading() as reader:
                if reader.state.session_pk:
                    holders.append(reader.state.address)
        if len(holders) > 1:
            raise InputError(
                f"{len(holders)} users have a thread {checks.short_repr(name)}. Say whose by passing the "
                'thread_id from graph.get_state(config).config["configurable"], which knows its user.'
            )
        return holders[0] if holders else None


_threads: WeakValueDictionary[Core, Threads] = WeakValueDictionary()
_threads_lock = ProcessLock()


def threads_of(memory: Memory | AsyncMemory) -> Threads:
    memory = blocking(memory)
    with _threads_lock:
        return _threads.setdefault(internal(memory).core, Threads(memory))


def user_of(config: Mapping[str, Any]) -> str | None:
    return _named(config, "user_id", "user")


def space_of(config: Mapping[str, Any]) -> str | None:
    return _named(config, "space", "space")


def is_temporary(config: Mapping[str, Any]) -> bool:
    return (_named(config, "temporary", "temporary") or "false").lower() not in ("false", "0")


def _named(config: Mapping[str, Any], key: str, on_thread_id: str) -> str | None:
    """The value of `key` in the run's config or its context."""
    values = config.get("configurable") or {}
    value = values.get(key, getattr(values.get("thread_id"), on_thread_id, None))
    named = None if value is None else name_of(value, key)
    context = getattr(values.get(_RUNTIME), "context", None)
    value = context.get(key) if isinstance(context, Mapping) else getattr(context, key, None)
    if value is None or named == (in_context := name_of(value, key)):
        return named
    if named is not None:
        raise InputError(f"The run's config and its context have different values of {key}. Give one.")
    if isinstance(values.get(_CHECKPOINTER), UserCheckpointer):
        raise InputError(f'A checkpointer cannot see the run\'s context. Pass {key} in config["configurable"] too.')
    return in_context


def address_of(config: Mapping[str, Any]) -> Address:
    thread = (config.get("configurable") or {}).get("thread_id")
    if thread is None:
        raise InputError('The run has no thread_id. Pass config={"configurable": {"thread_id": "monday"}}.')
    return Address(user_of(config), name_of(thread, "thread_id"))
