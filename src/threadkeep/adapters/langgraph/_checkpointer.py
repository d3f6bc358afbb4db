"""`Checkpointer`: LangGraph's checkpoints, kept beside the log."""

from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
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
from langgraph.checkpoint.base.id import uuid6
from langgraph.checkpoint.serde.base import SerializerProtocol

from threadkeep._async import AsyncMemory
from threadkeep._base.checks import short_repr
from threadkeep._base.concurrency import run_in_thread
from threadkeep._base.filters import is_selected
from threadkeep._base.types import Address, Row
from threadkeep._engine.session_log import SessionLog
from threadkeep._memory import Memory
from threadkeep.adapters._settings import name_of
from threadkeep.adapters.langchain._message_cache import MessageCache
from threadkeep.adapters.langchain._threads import UserCheckpointer, address_of, space_of, threads_of, user_of
from threadkeep.adapters.langgraph._checkpoints import Checkpoints
from threadkeep.adapters.langgraph._packing import KIND
from threadkeep.errors import InputError

_CHANNEL = "messages"

Fingerprints = list[bytes]  # Within the class, `list` is a method.


class Checkpointer(BaseCheckpointSaver[int], UserCheckpointer):
    """Saves a graph's state. Its `messages` go into the log, once each, and checkpoints refer to them.

    A thread is the session (`user_id`, `thread_id`) of the run's config, so users never share one. The config's
    `space` at the thread's first run is its space for good, and with `temporary` the thread is held in this process.

    Args:
        serde: Serialises the rest of the state. Messages are stored as any others are, so it cannot encrypt them.
    """

    def __init__(self, memory: Memory | AsyncMemory, *, serde: SerializerProtocol | None = None) -> None:
        super().__init__(serde=serde)
        self._threads = threads_of(memory)
        self._log = self._threads.log

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        """A thread that has messages and no checkpoint, as after a `forget`, is given one that holds them."""
        log, namespace, checkpoint = self._threads.log_of(config), _namespace(config), get_checkpoint_id(config)
        with self._threads.holding(log) as cache:
            with log.reading() as reader:
                found = Checkpoints(self.serde, reader, cache).get(namespace, checkpoint)
            if found or namespace or checkpoint or not reader.state.messages:
                return found
            with log.writing() as writer:
                checkpoints = Checkpoints(self.serde, writer, cache)
                if writer.state.messages and not checkpoints.get("", None):
                    messages = [cache.by_entry[row.id].copy() for row in writer.rows() if row.message]
                    checkpoints.put(
                        "", None, _first_checkpoint(messages), {"source": "update", "step": -1, "parents": {}}
                    )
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
        """Each thread's checkpoints, newest first. Without a `thread_id`: the user's threads, or the anonymous ones.

        A `space` in the config narrows those to its own.
        """
        return islice(self._matching(config or {}, filter or {}, get_checkpoint_id(before) if before else None), limit)

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        log, namespace, parent = self._threads.log_of(config), _namespace(config), get_checkpoint_id(config)
        # A subgraph's messages join the log when they reach the graph above it.
        messages = checkpoint["channel_values"].get(_CHANNEL) if _CHANNEL in new_versions and not namespace else None
        with self._threads.holding(log) as cache:
            rows, fingerprints = self._history(log, cache, messages)
            with self._threads.sync(log).syncing(log, rows, fingerprints=fingerprints, late=True) as writer:
                checkpoints = Checkpoints(self.serde, writer, cache)
                checkpoints.put(namespace, parent, checkpoint, get_serializable_checkpoint_metadata(config, metadata))
                if rows and parent and parent != checkpoint["id"]:
                    checkpoints.repack(namespace, parent)
                checkpoints.save(writer)
        return checkpoints.config(namespace, checkpoint["id"])

    def put_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        log = self._threads.log_of(config)
        with self._threads.holding(log) as cache, log.writing() as writer:
            checkpoints = Checkpoints(self.serde, writer, cache)
            checkpoints.put_writes(
                _namespace(config), config["configurable"]["checkpoint_id"], writes, task_id, task_path
            )
            checkpoints.save(writer)

    def delete_thread(self, thread_id: str) -> None:
        """Erase the thread and its messages for good, whoever has it.

        Raises:
            InputError: Several users have a thread of this id. Nothing is erased.
        """
        if address := self._threads.find(thread_id):
            self._log(address).forget()

    def prune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        """Remove the threads' earlier checkpoints, or with `"delete"` all of them. Their messages stay in the log."""
        if strategy not in ("keep_latest", "delete"):
            raise InputError(f'strategy is {short_repr(strategy)}. Pass "keep_latest" or "delete".')
        if isinstance(thread_ids, str):
            raise InputError(f"thread_ids is {short_repr(thread_ids)}. Pass a list of ids.")
        for log in [self._log(found) for found in map(self._threads.find, thread_ids) if found]:
            with self._threads.holding(log) as cache, log.editing() as writer:
                kept = list(Checkpoints(self.serde, writer, cache).latest()) if strategy == "keep_latest" else []
                writer.clear_blobs()
                if kept:
                    checkpoints = Checkpoints(self.serde, writer, cache)
                    for saved in kept:
                        checkpoints.put_again(saved)
                    checkpoints.save(writer)

    def copy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        """Copy a thread's messages and checkpoints to a new thread of the same user."""
        name = name_of(target_thread_id, "thread_id")
        source = self._threads.find(source_thread_id)
        if source and not self._log(source).copy_to(name, KIND):
            raise InputError(f"There is a thread {short_repr(name)} already. Copy to a new id.")

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return await run_in_thread(partial(self.get_tuple, config))

    async def alist(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> AsyncIterator[CheckpointTuple]:
        found = self.list(config, filter=filter, before=before, limit=limit)
        while each := await run_in_thread(lambda: next(found, None)):
            yield each

    async def aput(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        return await run_in_thread(partial(self.put, config, checkpoint, metadata, new_versions), self._order(config))

    async def aput_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        await run_in_thread(partial(self.put_writes, config, writes, task_id, task_path), self._order(config))

    async def adelete_thread(self, thread_id: str) -> None:
        await run_in_thread(partial(self.delete_thread, thread_id))

    async def aprune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        await run_in_thread(partial(self.prune, thread_ids, strategy=strategy))

    async def acopy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        await run_in_thread(partial(self.copy_thread, source_thread_id, target_thread_id))

    def _order(self, config: RunnableConfig) -> SessionLog:
        return self._log(address_of(config))

    @contextmanager
    def _reading(self, log: SessionLog) -> Iterator[Checkpoints]:
        with self._threads.holding(log) as cache, log.reading() as reader:
            yield Checkpoints(self.serde, reader, cache)

    def _history(self, log: SessionLog, cache: MessageCache, messages: object) -> tuple[Sequence[Row], Fingerprints]:
        if not isinstance(messages, list):
            return [], []
        with log.reading() as reader:
            cache.catch_up(reader)
        return cache.history(messages, strict=False)  # What is no message stays in the checkpoint.

    def _matching(
        self, config: RunnableConfig, wanted: dict[str, Any], before: str | None
    ) -> Iterator[CheckpointTuple]:
        values = config.get("configurable") or {}
        if values.get("thread_id") is None:
            with self._log(Address(user_of(config))).reading() as reader:
                infos, space = reader.sessions(), space_of(config)
            logs = [self._log(Address(info.user, info.id)) for info in infos if is_selected(info.space, only=space)]
        else:
            logs = [self._threads.log_of(config)]
        for log in logs:
            with self._reading(log) as checkpoints:
                records = checkpoints.records(values.get("checkpoint_ns"), values.get("checkpoint_id"))
            for record in records:
                checkpoint, metadata = record["checkpoint"]["id"], record["metadata"]
                if (before and checkpoint >= before) or any(metadata.get(key) != wanted[key] for key in wanted):
                    continue
                with self._reading(log) as checkpoints:
                    found = checkpoints.get(record["namespace"], checkpoint)
                if found:
                    yield found


def _first_checkpoint(messages: list[Any]) -> Checkpoint:
    """A first checkpoint, in version 4 of LangGraph's format."""
    return Checkpoint(
        v=4,
        id=str(uuid6(clock_seq=-2)),
        ts=datetime.now(UTC).isoformat(),
        channel_values={_CHANNEL: messages},
        channel_versions={_CHANNEL: 1},
        versions_seen={},
        updated_channels=None,
    )


def _namespace(config: RunnableConfig) -> str:
    return config["configurable"].get("checkpoint_ns") or ""
