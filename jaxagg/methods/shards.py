"""Predictions that stay on their devices."""

from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jax import Array


def local_shards(array: Array) -> dict[int, Array]:
    """This process's blocks of rows, by their first row, each once."""
    shards = array.addressable_shards
    if any(shard.data.shape[1:] != array.shape[1:] for shard in shards):
        raise ValueError(f"Only the rows of an array may be sharded, but it has {array.sharding}.")
    return dict(sorted({shard.index[0].start or 0: shard.data for shard in shards}.items()))


@dataclass(frozen=True)
class Shards:
    """A (1, rows, candidates) array in blocks of rows. Only the rows asked for reach the host."""

    blocks: dict[int, Array]

    @classmethod
    def of(cls, data: Any) -> "Shards | None":
        """Wraps a float matrix that is on an accelerator, or spread over several devices."""
        if not (
            isinstance(data, Array) and data.ndim == 2 and data.dtype in (np.float32, np.float64)
        ):
            return None
        blocks = local_shards(data)
        on_host = len(blocks) == 1 and next(iter(data.devices())).platform == "cpu"
        return None if on_host or not data.size else cls(blocks)

    @property
    def shape(self) -> tuple[int, int, int]:
        """(1, rows, candidates)."""
        return 1, sum(map(len, self.blocks.values())), self.blocks[0].shape[1]

    @property
    def dtype(self) -> np.dtype:
        """That of the blocks."""
        return self.blocks[0].dtype

    @property
    def nbytes(self) -> int:
        """Of all the blocks."""
        return sum(block.nbytes for block in self.blocks.values())

    def take(self, columns: np.ndarray) -> "Shards":
        """Some candidates, on the same devices."""
        return Shards({first: block[:, columns] for first, block in self.blocks.items()})

    def __getitem__(self, index: Any) -> Any:
        """`[problem, rows]` as a NumPy array. An index of problems alone changes nothing."""
        if not isinstance(index, tuple):
            return self
        rows = (
            np.arange(*index[1].indices(self.shape[1]))
            if isinstance(index[1], slice)
            else np.asarray(index[1])
        )
        found = np.empty((*rows.shape, self.shape[2]), self.dtype)
        for first, block in self.blocks.items():
            if (inside := (rows >= first) & (rows < first + len(block))).any():
                found[inside] = jax.device_get(block[rows[inside] - first])
        return found[None] if isinstance(index[0], slice) else found
