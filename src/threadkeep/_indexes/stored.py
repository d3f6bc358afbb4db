"""Exact search of the vectors that the store itself keeps."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

Page = Sequence[tuple[int, bytes]]
"""Entry ids in ascending order, each with its packed vector."""

Ids = NDArray[np.int64]
Vectors = NDArray[np.float32]

PACKED = np.dtype("<f2")
_LARGE_BLOCK = 2048  # In vectors. From this size on, a block is not joined to the one before it.


def pack(vector: Vectors) -> bytes:
    return vector.astype(PACKED).tobytes()


Block = tuple[Ids, Vectors]


class Matrix:
    """One owner's vectors in memory, up to `capacity` bytes. Any beyond that are read again for each search."""

    def __init__(self, capacity: int) -> None:
        self.newest = self.bytes = 0
        self.blocks: list[Block] = []
        self._capacity = capacity

    def keep(self, block: Block, after: int, last: int) -> None:
        """Add the vectors of the ids from `after` to `last`, if they are the next and there is room."""
        if self.newest != after or self.bytes >= self._capacity:
            return
        ids, vectors = block
        self.newest, self.bytes = last, self.bytes + ids.nbytes + vectors.nbytes
        # Joining blocks of like size keeps them few, without copying everything at each turn.
        while self.blocks and len(self.blocks[-1][0]) <= len(ids) < _LARGE_BLOCK:
            earlier_ids, earlier = self.blocks.pop()
            ids, vectors = np.concatenate([earlier_ids, ids]), np.concatenate([earlier, vectors])
        self.blocks.append((ids, vectors))


def nearest(blocks: Iterable[Block], vector: Vectors, limit: int, among: Ids | None) -> list[tuple[int, float]]:
    """The nearest ids with their cosines, best first."""
    if not (scored := [(ids, _cosines(vectors, vector)) for ids, vectors in blocks]):
        return []
    ids, scores = (np.concatenate(column) for column in zip(*scored, strict=True))
    if among is not None:
        wanted = np.isin(ids, among)
        ids, scores = ids[wanted], scores[wanted]
    best = np.argpartition(-scores, limit)[:limit] if limit < len(ids) else np.arange(len(ids))
    best = best[np.lexsort((ids[best], -scores[best]))]
    return list(zip(ids[best].tolist(), scores[best].clip(-1, 1).tolist(), strict=True))


def unpack(page: Page, dimensions: int) -> Block:
    intact = [(entry, data) for entry, data in page if len(data) == dimensions * PACKED.itemsize]
    vectors = np.frombuffer(b"".join(data for _, data in intact), PACKED).reshape(-1, dimensions)
    return np.array([entry for entry, _ in intact], np.int64), vectors.astype(np.float32)


def _cosines(vectors: Vectors, vector: Vectors) -> Vectors:
    # Not `@`: it waits for the threads of BLAS, which on a busy machine takes many times longer than the sum.
    return np.asarray(np.einsum("ij,j->i", vectors, vector))
