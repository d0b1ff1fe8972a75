"""Whether a loader delivered each row once, with the right values, and how well it mixed them."""

import functools
from collections.abc import Iterable
from typing import Any

import numpy as np


@functools.cache
def _weights(part: int, count: int, dtype: np.dtype) -> np.ndarray:
    """Odd, so that no change to one word goes unnoticed."""
    weights: np.ndarray = np.frombuffer(np.random.default_rng(part).bytes(8 * count), dtype) | 1
    return weights[:count]


def digests(batch: Iterable[Any]) -> np.ndarray:
    """For each row, a weighted sum of all its bits: about as cheap as reading them."""
    sums = []
    for part, tensor in enumerate(batch):
        rows = tensor.numpy().reshape(len(tensor), -1)
        words = rows.view(np.uint32 if rows[0].nbytes % 8 else np.uint64)
        sums.append(np.einsum("ij,j->i", words, _weights(part, words.shape[1], words.dtype)))
    return functools.reduce(np.add, sums[1:], sums[0].astype(np.uint64))


class Expected:
    """The digests of a dataset's rows, in the order of its files. No two may be equal."""

    def __init__(self, in_order: np.ndarray) -> None:
        self._rows = np.argsort(in_order)
        self._sorted = in_order[self._rows]
        if (self._sorted[1:] == self._sorted[:-1]).any():
            raise ValueError("two rows have one digest")

    def __len__(self) -> int:
        return len(self._rows)

    def check(self, delivered: np.ndarray, whole: bool) -> None:
        ordered = np.sort(delivered)
        places = np.searchsorted(self._sorted, ordered) % len(self)
        if wrong := np.count_nonzero(self._sorted[places] != ordered):
            raise ValueError(f"{wrong} rows had wrong values")
        if repeated := np.count_nonzero(ordered[1:] == ordered[:-1]):
            raise ValueError(f"{repeated} rows came twice")
        if whole and len(ordered) < len(self):
            raise ValueError(f"{len(self) - len(ordered)} rows were missing")

    def mixing(self, delivered: np.ndarray) -> float:
        """How many hundredths of the dataset 32 successive rows come from: 27.5 at random."""
        runs = delivered[: len(delivered) // 32 * 32].reshape(-1, 32)
        runs = runs[:: len(runs) // 1000 + 1]
        parts = self._rows[np.searchsorted(self._sorted, runs)] * 100 // len(self)
        return float(np.mean([len(set(run)) for run in parts]))
