"""A batch in the form that a DataLoader expects of `__getitems__`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from torch.utils.data._utils.collate import collate, default_collate_fn_map

from ._batch import Batch, row_of
from ._tensors import convert, convert_value


class _Sample(dict[str, Any]):
    """A dict whose type leads `default_collate` to `_collate_samples`."""


class Samples(Sequence[dict[str, Any]]):
    """A batch that looks like a list of samples, and makes them only if someone asks."""

    def __init__(self, batch: Batch, rows: int, bfloat16: frozenset[str]) -> None:
        self._batch = batch
        self._bfloat16 = bfloat16
        self._rows = range(rows)
        # By row: the sample that was handed out, and what it held then.
        self._made: dict[int, tuple[_Sample, dict[str, Any]]] = {}

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return [self[row] for row in self._rows[index]]
        row = self._rows[index]
        if row not in self._made:
            values = {
                name: convert_value(row_of(rows, row), name in self._bfloat16)
                for name, rows in self._batch.items()
            }
            self._made[row] = _Sample(values), values
        return self._made[row][0]

    def were_edited(self) -> bool:
        """Whether a `collate_fn` has added, removed or replaced a value of some sample."""
        return any(
            sample.keys() != values.keys() or any(sample[key] is not values[key] for key in values)
            for sample, values in self._made.values()
        )

    def collated(self) -> dict[str, Any]:
        return convert(self._batch, self._bfloat16)


def _collate_samples(samples: Sequence[dict[str, Any]], *, collate_fn_map: Any = None) -> Any:
    if isinstance(samples, Samples) and not samples.were_edited():
        return samples.collated()
    return collate([dict(sample) for sample in samples], collate_fn_map=collate_fn_map)


default_collate_fn_map[_Sample] = _collate_samples
