"""One thread's checkpoints and pending writes, as blobs of its session."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import WRITES_IDX_MAP, Checkpoint, CheckpointMetadata, CheckpointTuple
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.constants import START

from threadkeep._base.json import dumps
from threadkeep._engine.session_log import LogReader, LogWriter
from threadkeep.adapters.langchain._message_cache import MessageCache
from threadkeep.adapters.langchain._threads import ThreadId
from threadkeep.adapters.langgraph._packing import KIND, Packer, blob

_LAST = "\U0010ffff"  # After a prefix, it ends the range of names that have that prefix.


def _checkpoint_name(namespace: str, checkpoint: str = "") -> str:
    return f"checkpoint/{dumps(namespace)}{checkpoint}"


def _writes_name(namespace: str, checkpoint: str, task: str = "") -> str:
    return f"writes/{dumps([namespace, checkpoint])}{task}"


class Saved(NamedTuple):
    """A checkpoint's record and its writes, with every reference looked up."""

    record: dict[str, Any]
    writes: list[list[Any]]  # Each is the task's path and id, an index, a channel and a value.


class Checkpoints:
    """Works within one transaction. What it is given is written by `save`."""

    def __init__(self, serde: SerializerProtocol, reader: LogReader, cache: MessageCache) -> None:
        self._reader, self._packer = reader, Packer(serde, reader, cache)
        self._is_temporary = cache.is_temporary

    def config(self, namespace: str, checkpoint: str) -> RunnableConfig:
        state = self._reader.state
        thread = ThreadId(state.address.session)
        thread.user, thread.space, thread.temporary = state.address.user, state.space, self._is_temporary
        place = {"user_id": thread.user, "space": thread.space, "temporary": thread.temporary}
        given = {key: value for key, value in place.items() if value}
        return {"configurable": {"thread_id": thread, "checkpoint_ns": namespace, "checkpoint_id": checkpoint} | given}

    def records(self, namespace: str | None, checkpoint: str | None) -> list[dict[str, Any]]:
        """Checkpoints as they are stored, newest first: of one namespace or all, and with one id or any."""
        low = "checkpoint/" if namespace is None else _checkpoint_name(namespace, checkpoint or "")
        records = (self._packer.loads(data) for _, data in self._reader.blobs(KIND, low=low, high=low + _LAST))
        wanted = (record for record in records if not checkpoint or record["checkpoint"]["id"] == checkpoint)
        return sorted(wanted, key=lambda record: record["checkpoint"]["id"], reverse=True)

    def get(self, namespace: str, checkpoint: str | None) -> CheckpointTuple | None:
        """A checkpoint, or with no id the newest."""
        if not (saved := self._saved(namespace, checkpoint)):
            return None
        record = saved.record
        return CheckpointTuple(
            self.config(namespace, record["checkpoint"]["id"]),
            record["checkpoint"],
            record["metadata"],
            self.config(namespace, record["parent"]) if record["parent"] else None,
            [(task, channel, value) for _, task, _, channel, value in saved.writes],
        )

    def latest(self) -> Iterator[Saved]:
        """Each namespace's newest checkpoint, and the ancestors from whose writes its `DeltaChannel`s are made."""
        for namespace in {record["namespace"] for record in self.records(None, None)}:
            saved = self._saved(namespace, None)
            assert saved
            counted = saved.record["metadata"].get("counters_since_delta_snapshot") or {}
            replayed = counted.keys() & saved.record["checkpoint"]["channel_versions"].keys()
            while saved:
                yield saved
                replayed -= saved.record["checkpoint"]["channel_values"].keys()
                parent = saved.record["parent"]
                saved = self._saved(namespace, parent) if replayed and parent else None

    def put_again(self, saved: Saved) -> None:
        record, packer = saved.record, self._packer
        namespace, checkpoint = record["namespace"], record["checkpoint"]
        self.put(namespace, record["parent"], checkpoint, record["metadata"])
        for task in {write[1] for write in saved.writes}:
            writes = [[*write[:4], packer.pack(write[4])] for write in saved.writes if write[1] == task]
            packer.blobs[_writes_name(namespace, checkpoint["id"], task)] = packer.dumps(writes)

    def put(self, namespace: str, parent: str | None, checkpoint: Checkpoint, metadata: CheckpointMetadata) -> None:
        packer = self._packer
        values = {
            channel: packer.pack(value) if channel == START else packer.pack_channel(value)
            for channel, value in packer.as_stored(checkpoint["channel_values"]).items()
        }
        record = {"checkpoint": {**checkpoint, "channel_values": values}, "metadata": metadata}
        name = _checkpoint_name(namespace, checkpoint["id"])
        packer.blobs[name] = packer.dumps(record | {"namespace": namespace, "parent": parent})

    def put_writes(
        self, namespace: str, checkpoint: str, writes: Sequence[tuple[str, Any]], task: str, path: str
    ) -> None:
        """A task's ordinary writes stand as first given. Its errors, interrupts and answers are replaced."""
        packer, name = self._packer, _writes_name(namespace, checkpoint, task)
        earlier = blob(self._reader, name)
        kept = {write[2]: write for write in packer.loads(earlier)} if earlier else {}
        for n, (channel, value) in enumerate(writes):
            if (index := WRITES_IDX_MAP.get(channel, n)) < 0 or index not in kept:
                kept[index] = [path, task, index, channel, packer.pack(packer.as_stored(value, channel))]
        packer.blobs[name] = packer.dumps(list(kept.values()))

    def repack(self, namespace: str, checkpoint: str) -> None:
        """Turn the messages that a checkpoint's input and writes brought into references, now that the log has them."""
        packer = self._packer
        for name, data in self._writes(namespace, checkpoint):
            writes = [[*write[:4], packer.pack(packer.unpack(write[4]))] for write in packer.loads(data)]
            self._replace(name, data, writes)
        if stored := blob(self._reader, name := _checkpoint_name(namespace, checkpoint)):
            record = packer.loads(stored)
            if START in (values := record["checkpoint"]["channel_values"]):
                values[START] = packer.pack(packer.unpack(values[START]))
                self._replace(name, stored, record)

    def save(self, writer: LogWriter) -> None:
        writer.put_blobs(KIND, self._packer.blobs)

    def _saved(self, namespace: str, checkpoint: str | None) -> Saved | None:
        low, packer = _checkpoint_name(namespace, checkpoint or ""), self._packer
        found = self._reader.blobs(KIND, low=low, high=low + ("\0" if checkpoint else _LAST), limit=1, last=True)
        if not found:
            return None
        record = packer.loads(found[0][1])
        state = record["checkpoint"]
        state["channel_values"] = {channel: packer.unpack(value) for channel, value in state["channel_values"].items()}
        writes = (write for _, data in self._writes(namespace, state["id"]) for write in packer.loads(data))
        return Saved(record, [[*write[:4], packer.unpack(write[4])] for write in sorted(writes, key=lambda w: w[:3])])

    def _replace(self, name: str, old: bytes, value: Any) -> None:
        if len(new := self._packer.dumps(value)) < len(old):
            self._packer.blobs[name] = new

    def _writes(self, namespace: str, checkpoint: str) -> list[tuple[str, bytes]]:
        low = _writes_name(namespace, checkpoint)
        return self._reader.blobs(KIND, low=low, high=low + _LAST)
