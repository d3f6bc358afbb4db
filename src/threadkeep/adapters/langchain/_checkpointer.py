"""`Checkpointer`: LangGraph's checkpoints, kept beside the log."""

from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import islice
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    BaseCheckpointSaver,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    get_checkpoint_id,
    get_serializable_checkpoint_metadata,
)
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.pregel._checkpoint import empty_checkpoint

from threadkeep._async import AsyncMemory
from threadkeep._checks import shown
from threadkeep._engine.forgetting import forget
from threadkeep._log import Address, Row
from threadkeep._memory import Memory
from threadkeep._settled import settled
from threadkeep._stores.writer import now
from threadkeep.adapters.langchain._checkpoints import Checkpoints, config_of
from threadkeep.adapters.langchain._known import Known
from threadkeep.adapters.langchain._threads import address_of, name_of, threads_of, user_of
from threadkeep.errors import InputError

_CHANNEL = "messages"


class Checkpointer(BaseCheckpointSaver[int]):
    """Saves a graph's state. Its `messages` go into the log, once each, and checkpoints refer to them.

    A thread is the session (`user_id`, `thread_id`) of the run's config, so users never share one.

    Args:
        serde: Serialises the rest of the state. Messages are stored as any others are.
    """

    def __init__(self, memory: Memory | AsyncMemory, *, serde: SerializerProtocol | None = None) -> None:
        super().__init__(serde=serde)
        self._threads = threads_of(memory)
        self._core = self._threads.core

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        """A thread that has messages and no checkpoint, as after a `forget`, is given one that holds them."""
        address, namespace, checkpoint = address_of(config), _namespace(config), get_checkpoint_id(config)
        with self._threads.holding(address) as known:
            with self._core.store.reading(address) as reader:
                found = Checkpoints(self.serde, reader, known).get(namespace, checkpoint)
            if found or namespace or checkpoint or not reader.head.messages:
                return found
            with self._core.writing(address) as writer:
                checkpoints = Checkpoints(self.serde, writer, known)
                if writer.head.messages and not checkpoints.get("", None):
                    start = empty_checkpoint()
                    messages = [known.by_entry[row.id].copy() for row in writer.rows() if row.message]
                    start["channel_values"], start["channel_versions"] = {_CHANNEL: messages}, {_CHANNEL: 1}
                    checkpoints.put("", None, start, {"source": "update", "step": -1, "parents": {}})
                    checkpoints.save(writer)
                return checkpoints.get("", None)

    def list(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> Iterator[CheckpointTuple]:
        """Each thread's checkpoints, newest first. Without a `thread_id`: the user's threads, or the anonymous ones."""
        return islice(self._matching(config or {}, filter or {}, get_checkpoint_id(before) if before else None), limit)

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        address, namespace, parent = address_of(config), _namespace(config), get_checkpoint_id(config)
        # A subgraph's messages join the log when they reach the graph above it.
        messages = checkpoint["channel_values"].get(_CHANNEL) if _CHANNEL in new_versions and not namespace else None
        with self._threads.holding(address) as known:
            rows = self._rows(address, known, messages) if isinstance(messages, list) else []
            with self._threads.follower.following(address, rows, late=True) as (writer, _):
                checkpoints = Checkpoints(self.serde, writer, known)
                checkpoints.put(namespace, parent, checkpoint, get_serializable_checkpoint_metadata(config, metadata))
                if rows and parent and parent != checkpoint["id"]:
                    checkpoints.repack(namespace, parent)
                checkpoints.save(writer)
        return config_of(address, namespace, checkpoint["id"])

    def put_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        address = address_of(config)
        with self._threads.holding(address) as known, self._core.writing(address) as writer:
            checkpoints = Checkpoints(self.serde, writer, known)
            checkpoints.put_writes(
                _namespace(config), config["configurable"]["checkpoint_id"], writes, task_id, task_path
            )
            checkpoints.save(writer)

    def delete_thread(self, thread_id: str) -> None:
        """Erase the thread and its messages for good, whoever has it.

        Raises:
            InputError: Several users have a thread of this id. Nothing is erased.
        """
        name, owner = name_of(thread_id, "thread_id"), getattr(thread_id, "user", None)
        holders = []
        for user in [owner] if owner else [None, *self._core.store.users()]:
            with self._core.store.reading(Address(user, name)) as reader:
                holders += [reader.head.address] if reader.head.session else []
        if len(holders) > 1:
            raise InputError(
                f"{len(holders)} users have a thread {shown(name)}. Say whose with memory.forget(user=…, session=…)."
            )
        for address in holders:
            forget(self._core, address, entry=None, fact=None, before=None)

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return await settled(partial(self.get_tuple, config))

    async def alist(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> AsyncIterator[CheckpointTuple]:
        found = self.list(config, filter=filter, before=before, limit=limit)
        while each := await settled(lambda: next(found, None)):
            yield each

    async def aput(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        return await settled(partial(self.put, config, checkpoint, metadata, new_versions), self._order(config))

    async def aput_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        await settled(partial(self.put_writes, config, writes, task_id, task_path), self._order(config))

    async def adelete_thread(self, thread_id: str) -> None:
        await settled(partial(self.delete_thread, thread_id))

    def _order(self, config: RunnableConfig) -> tuple[object, Address]:
        return self._core, address_of(config)

    @contextmanager
    def _reading(self, address: Address) -> Iterator[Checkpoints]:
        with self._threads.holding(address) as known, self._core.store.reading(address) as reader:
            yield Checkpoints(self.serde, reader, known)

    def _rows(self, address: Address, known: Known, messages: Sequence[Any]) -> Sequence[Row]:
        with self._core.store.reading(address) as reader:
            known.catch_up(reader)
        rows, at = [stored.row for stored in known.opening(messages)], now()
        for message in messages[len(rows) :]:
            with suppress(InputError):  # A state may hold anything. What is no message stays in the checkpoint.
                rows.append(known.row(message, at))
        return rows

    def _matching(
        self, config: RunnableConfig, wanted: dict[str, Any], before: str | None
    ) -> Iterator[CheckpointTuple]:
        values = config.get("configurable") or {}
        if values.get("thread_id") is None:
            with self._core.store.reading(Address(user_of(config))) as reader:
                addresses = [Address(info.user, info.id) for info in reader.sessions()]
        else:
            addresses = [address_of(config)]
        for address in addresses:
            with self._reading(address) as checkpoints:
                records = checkpoints.records(values.get("checkpoint_ns"), values.get("checkpoint_id"))
            for record in records:
                checkpoint, metadata = record["checkpoint"]["id"], record["metadata"]
                if (before and checkpoint >= before) or any(metadata.get(key) != wanted[key] for key in wanted):
                    continue
                with self._reading(address) as checkpoints:
                    found = checkpoints.get(record["namespace"], checkpoint)
                if found:
                    yield found


def _namespace(config: RunnableConfig) -> str:
    return config["configurable"].get("checkpoint_ns") or ""
