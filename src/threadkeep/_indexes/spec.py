"""Turning the `index` argument into an index."""

from threadkeep._indexes.address import parse
from threadkeep._indexes.protocol import VectorIndex


def open_index(spec: str) -> VectorIndex:
    """The index that `spec` names. This checks the spec and imports the extra, but contacts and creates nothing."""
    address = parse(spec)
    if address.kind == "milvus":
        from threadkeep._indexes.milvus import Milvus

        return Milvus(address)
    from threadkeep._indexes.chroma import Chroma

    return Chroma(address)


def describe(spec: str) -> str:
    """A spec that says only where the vectors are: no credentials, no tuning options, and an absolute path."""
    return str(parse(spec))
