"""Samples that a DataLoader's default `collate_fn` turns into a batch of the usual forms."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np
from torch.utils import _pytree
from torch.utils.data import default_collate

from ._batch import Batch, row_of
from ._collation import LazySamples, being_collated
from ._join import join
from ._tensor_forms import NullableTensor, RaggedTensor
from ._tensors import convert, convert_column, convert_value


class _Sample(dict[str, Any]):
    """A dict that knows its row.

    `default_collate` copies the first sample, and then collates each of its keys into the copy. To
    that caller, this gives the finished batch as its copy, and no keys.
    """

    def __init__(self, batch: Batch, row: int, bfloat16: Collection[str]) -> None:
        self.batch, self.row, self.bfloat16 = batch, row, bfloat16
        self.looked_at: set[str] = set()
        self._is_collated = False
        self.original = {
            name: convert_value(row_of(rows, row), name in bfloat16) for name, rows in batch.items()
        }
        super().__init__(self.original)

    def __getitem__(self, key: str) -> Any:
        self.looked_at.add(key)
        return super().__getitem__(key)

    def get(self, key: str, default: Any = None) -> Any:
        self.looked_at.add(key)
        return super().get(key, default)

    def values(self) -> Any:
        self.looked_at.update(self)
        return super().values()

    def items(self) -> Any:
        self.looked_at.update(self)
        return super().items()

    def __copy__(self) -> Any:
        samples = being_collated(depth=2)
        if samples is None:
            return dict(self.items())
        batch = _collate(samples)
        self._is_collated = True
        return batch

    def __iter__(self) -> Iterator[str]:
        was_collated, self._is_collated = self._is_collated, False
        return iter(()) if was_collated else super().__iter__()

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)

    def is_original(self, key: str) -> bool:
        return key in self.original and super().get(key, self) is self.original[key]


class Samples(LazySamples):
    """The samples of a batch of NumPy arrays."""

    def __init__(self, batch: Batch, rows: int, bfloat16: Collection[str]) -> None:
        super().__init__(rows)
        self._batch = batch
        self._bfloat16 = bfloat16

    def _make(self, row: int) -> _Sample:
        return _Sample(self._batch, row, self._bfloat16)

    def were_edited(self) -> bool:
        return not all(
            sample.keys() == sample.original.keys() and all(map(sample.is_original, sample))
            for sample in self._made.values()
        )

    def collated(self) -> dict[str, Any]:
        return convert(self._batch, self._bfloat16)


def _collate(samples: Sequence[Any]) -> Any:
    values = [
        {key: dict.__getitem__(one, key) for key in one} if isinstance(one, _Sample) else one
        for one in samples
    ]
    if not all(isinstance(sample, _Sample) for sample in samples):
        return default_collate(values)
    return {
        key: _joined(samples, key)
        if _takes_its_batch_form(samples, key)
        else default_collate([sample[key] for sample in values])
        for key in values[0]
    }


def _takes_its_batch_form(samples: Sequence[_Sample], key: str) -> bool:
    """Whether a column of samples that were read one by one is collated as a whole batch's is.

    Values that the program has handled, say to fill the nulls, are left to PyTorch.
    """
    if not all(sample.is_original(key) for sample in samples):
        return False
    values = [sample.original[key] for sample in samples]
    if _is_beyond_pytorch(values):
        return True
    if all(type(sample.batch[key]) is np.ndarray for sample in samples):
        return len({value.shape for value in values}) > 1
    handled = any(key in sample.looked_at for sample in samples)
    return not handled or len({getattr(value, "shape", None) for value in values}) > 1


def _is_beyond_pytorch(value: Any) -> bool:
    """It cannot collate None, not even as a null string in a list, nor this package's forms."""
    if isinstance(value, list | tuple):
        return any(map(_is_beyond_pytorch, value))
    return value is None or isinstance(value, NullableTensor | RaggedTensor)


def _joined(samples: Sequence[_Sample], key: str) -> Any:
    parts = [sample.batch[key] for sample in samples]
    rows = [
        part if len(part) == 1 else part[sample.row : sample.row + 1]
        for part, sample in zip(parts, samples, strict=True)
    ]
    return convert_column(join(rows), key in samples[0].bfloat16)


_pytree.register_pytree_node(
    _Sample,
    lambda sample: (list(sample.values()), list(sample)),
    lambda values, keys: dict(zip(keys, values, strict=True)),
)
