"""`AsyncMemory` and `AsyncSession`: the same calls, forwarded to a thread."""

import os
from collections.abc import Callable, Coroutine, Hashable, Sequence
from functools import partial, wraps
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar

from threadkeep._base.concurrency import run_in_thread
from threadkeep._internal import log_of
from threadkeep._memory import Memory
from threadkeep._session import Session
from threadkeep._tools.memory import MemoryTools

P = ParamSpec("P")
R = TypeVar("R")
T = TypeVar("T")


class _Forwarding(Generic[T]):
    """Wraps `sync`. Calls with the same `_order` run one at a time."""

    sync: T
    _order: Hashable = None


def _forward(
    method: Callable[Concatenate[T, P], R],
) -> Callable[Concatenate[_Forwarding[T], P], Coroutine[Any, Any, R]]:
    @wraps(method)
    async def forwarded(self: _Forwarding[T], /, *args: P.args, **kwargs: P.kwargs) -> R:
        return await run_in_thread(partial(method, self.sync, *args, **kwargs), self._order)

    return forwarded


class AsyncSession(_Forwarding[Session]):
    """A `Session` whose calls are awaited. They take effect in the order in which they start."""

    def __init__(self, session: Session) -> None:
        self.sync = session
        self._order = log_of(session)

    @property
    def id(self) -> str:
        return self.sync.id

    @property
    def user(self) -> str | None:
        return self.sync.user

    add = _forward(Session.add)
    messages = _forward(Session.messages)
    entries = _forward(Session.entries)
    context = _forward(Session.context)
    rewind = _forward(Session.rewind)
    pop = _forward(Session.pop)
    clear = _forward(Session.clear)
    info = _forward(Session.info)
    set_metadata = _forward(Session.set_metadata)

    async def assign(self, user: str) -> "AsyncSession":
        """Give this anonymous session to a user, as at login, and return the handle to go on with."""
        return AsyncSession(await run_in_thread(partial(self.sync.assign, user), self._order))


class AsyncMemory(_Forwarding[Memory]):
    """A `Memory` whose calls are awaited. It takes the same arguments; `sync` is the `Memory` itself."""

    def __init__(self, store: str | os.PathLike[str], **options: Any) -> None:
        self.sync = Memory(store, **options)

    @classmethod
    async def open(cls, store: str | os.PathLike[str], **options: Any) -> Self:
        """Like the constructor, but the event loop runs on while the store is reached, locked or migrated."""
        return await run_in_thread(partial(cls, store, **options))

    def session(
        self, id: str, user: str | None = None, *, space: str | None = None, temporary: bool = False
    ) -> AsyncSession:
        """The conversation (`user`, `id`). It reads nothing, so it is not awaited."""
        return AsyncSession(self.sync.session(id, user, space=space, temporary=temporary))

    def tools(
        self,
        *,
        user: str | None = None,
        session: str | None = None,
        space: str | None = None,
        shared: Sequence[str] | None = None,
    ) -> MemoryTools:
        """The same tools as `Memory.tools`; await their `acall`."""
        return self.sync.tools(user=user, session=session, space=space, shared=shared)

    search = _forward(Memory.search)
    remember = _forward(Memory.remember)
    facts = _forward(Memory.facts)
    profile = _forward(Memory.profile)
    dismiss = _forward(Memory.dismiss)
    pause = _forward(Memory.pause)
    resume = _forward(Memory.resume)
    spending = _forward(Memory.spending)
    forget = _forward(Memory.forget)
    usage = _forward(Memory.usage)
    users = _forward(Memory.users)
    sessions = _forward(Memory.sessions)
    import_file = _forward(Memory.import_file)
    export = _forward(Memory.export)
    reindex = _forward(Memory.reindex)
    flush = _forward(Memory.flush)
    close = _forward(Memory.close)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
