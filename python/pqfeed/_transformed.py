"""The samples of a dataset that has a transform."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from ._collation import LazySamples
from ._errors import UsageError
from ._tensor_forms import NullableTensor, RaggedTensor


class Transformed(LazySamples):
    """The samples of a transform's result."""

    def __init__(self, result: Any, rows: int) -> None:
        super().__init__(rows)
        self.result = result
        self._original: dict[int, list[Any]] = {}

    def collated(self) -> Any:
        return self.result

    def were_edited(self) -> bool:
        return any(
            list(map(id, _contents(sample))) != list(map(id, self._original[row]))
            for row, sample in self._made.items()
        )

    def _make(self, row: int) -> Any:
        sample = self._sample(row)
        self._original[row] = _contents(sample)
        return sample

    def _sample(self, row: int) -> Any:
        result = self.result
        if isinstance(result, Mapping) and all(map(self._is_column, result.values())):
            return {name: rows[row] for name, rows in result.items()}
        if type(result) is tuple and all(map(self._is_column, result)):
            return tuple(rows[row] for rows in result)
        raise UsageError(
            "to give single samples, the transform must return a dict or a tuple of tensors or "
            "lists that have a row for each sample"
        )

    def _is_column(self, rows: Any) -> bool:
        if isinstance(rows, torch.Tensor | np.ndarray):
            return rows.shape[:1] == (len(self),)
        return isinstance(rows, list | NullableTensor | RaggedTensor) and len(rows) == len(self)


def _contents(sample: Any) -> list[Any]:
    return [*sample, *sample.values()] if isinstance(sample, dict) else []
