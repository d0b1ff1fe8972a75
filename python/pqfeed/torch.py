"""Datasets for PyTorch's DataLoader. Use `num_workers=0`: then nothing is copied.

dataset = pqfeed.torch.IterableDataset("data/flux", batch_size=48, shuffle=True)
for batch in torch.utils.data.DataLoader(dataset, batch_size=None):
    ...
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

try:
    import torch
except ModuleNotFoundError as missing:
    raise ModuleNotFoundError(
        "pqfeed.torch needs PyTorch: pip install torch", name="torch"
    ) from missing

from ._ahead import run_transform
from ._base_loader import BaseLoader
from ._batch import Batch
from ._dataset import Dataset, as_dataset, thread_count
from ._device import Transfer
from ._dispatch import check_last_step
from ._errors import UsageError
from ._files import Source
from ._frameworks import Consumer
from ._job import in_worker
from ._misuse import (
    check_can_be_dispatched,
    check_even_batches,
    check_not_padded,
    check_not_stacked,
)
from ._pass import Delivery, chained, checked_transform
from ._samples import Samples
from ._settings import Settings, Shuffle, checked_share
from ._stream import Stream
from ._tensor_forms import NullableTensor, RaggedTensor
from ._tensors import TensorAssembler, bfloat16_columns, to_tensors
from ._transformed import Transformed

__all__ = ["IterableDataset", "MapDataset", "NullableTensor", "RaggedTensor", "to_tensors"]

_SAMPLES_PER_PREFETCH = 16


class IterableDataset(BaseLoader, torch.utils.data.IterableDataset[dict[str, Any]]):
    """This rank's batches, or its single samples, as dicts of tensors.

    It takes the arguments of `pqfeed.Loader`, and has the same epochs, ranks and states. Under
    Accelerate's `prepare` and the transformers `Trainer` it leaves the sharing among ranks to them.

    Args:
        dataset: A `pqfeed.Dataset`, or a path with any options of `Dataset`.
        batch_size: Samples per batch; a DataLoader then needs `batch_size=None`. Without it, single
            samples are delivered, for a DataLoader and its `collate_fn` to make batches of.
        bfloat16: The names of the uint16 columns to view as bfloat16.
        transform: As for `pqfeed.Loader`, but of a dict of tensors. For single samples it gets
            batches of one, and must return a dict or a tuple of columns.
        device: Where to put the batch's tensors, after any transform. They are copied ahead, for
            CUDA from pinned memory on a side stream. It needs `num_workers=0`.
    """

    def __init__(
        self,
        dataset: Dataset | Source,
        batch_size: int | None = None,
        *,
        shuffle: Shuffle = False,
        window: int | str = "256MiB",
        seed: int = 123,
        rank: int | None = None,
        world_size: int | None = None,
        drop_last: bool | None = None,
        even_steps: bool = False,
        threads: int | None = None,
        prefetch: int = 2,
        max_steps: int | None = None,
        bfloat16: Iterable[str] = (),
        transform: Callable[[dict[str, Any]], Any] | None = None,
        device: torch.device | str | int | None = None,
        **dataset_options: Any,
    ) -> None:
        single = batch_size is None
        rows = 1 if batch_size is None else batch_size
        settings = Settings.checked(
            rows, shuffle, window, seed, drop_last, even_steps, threads, prefetch, max_steps
        )
        if single:
            settings = replace(settings, prefetch=settings.prefetch * _SAMPLES_PER_PREFETCH)
        share = checked_share(rank, world_size)
        self._transform = checked_transform(transform)
        self._device = None if device is None else torch.device(device)
        super().__init__(as_dataset(dataset, dataset_options), settings, share, single)
        self._bfloat16 = bfloat16_columns(self.dataset.columns, bfloat16)
        self._assemble = TensorAssembler(self.dataset._assemble, self._bfloat16)

    def _delivery(self) -> Delivery:
        threads = 0 if self._transform is None else self._transform_threads()
        if self._single_samples:
            sample = partial(_only_sample, bfloat16=self._bfloat16, transform=self._transform)
            prepare = chained(self.dataset._assemble, sample)
        else:
            prepare = chained(self._assemble, self._transform)
        if self._device is None:
            return Delivery(prepare, threads)
        if in_worker():
            raise UsageError("device= needs a DataLoader with num_workers=0")
        transfer = Transfer(self._device)
        return Delivery(chained(prepare, transfer.send), max(threads, 1), transfer.hand_over)

    def _check(self, consumer: Consumer, stream: Stream) -> None:
        super()._check(consumer, stream)
        if consumer.loader is None or not consumer.is_direct:
            return
        if self._single_samples:
            check_even_batches(consumer, stream, len(self.dataset))
        else:
            check_not_stacked(consumer)
        check_not_padded(consumer, stream)
        if consumer.dispatcher is not None and self._transform is None:
            check_can_be_dispatched(consumer, self.dataset.columns)
            check_last_step(consumer, stream)


def _samples(
    batch: Batch, rows: int, bfloat16: frozenset[str], transform: Callable[[Any], Any] | None
) -> Samples | Transformed:
    samples = Samples(batch, rows, bfloat16)
    if transform is None:
        return samples
    return Transformed(run_transform(transform, samples.collated()), rows)


def _only_sample(
    batch: Batch, bfloat16: frozenset[str], transform: Callable[[Any], Any] | None
) -> Any:
    return _samples(batch, 1, bfloat16, transform)[0]


class MapDataset(torch.utils.data.Dataset[dict[str, Any]]):
    """Samples by number, as dicts of tensors, for a sampler of your own.

    A DataLoader reads each batch in one call, and its default `collate_fn` passes that batch on
    without a copy. A `collate_fn` of your own gets the usual sequence of samples. A subclass
    that overrides only `__getitem__` is read through that, one sample at a time.

    Args:
        dataset: A `pqfeed.Dataset`, or a path with any options of `Dataset`.
        threads: How many threads may read one batch; by default this process's share of the cores.
        bfloat16: The names of the uint16 columns to view as bfloat16.
        transform: A function of a batch of tensors, whose result is delivered in its place. It
            runs in the process that reads. A single sample is a row of that result, which must
            then be a dict or a tuple of columns.
    """

    def __init__(
        self,
        dataset: Dataset | Source,
        *,
        threads: int | None = None,
        bfloat16: Iterable[str] = (),
        transform: Callable[[dict[str, Any]], Any] | None = None,
        **dataset_options: Any,
    ) -> None:
        self.dataset = as_dataset(dataset, dataset_options)
        self._threads = thread_count(threads) or None
        self._bfloat16 = bfloat16_columns(self.dataset.columns, bfloat16)
        self._transform = checked_transform(transform)

    def __len__(self) -> int:
        return len(self.dataset)

    def __getitem__(self, index: int) -> Any:
        return self._read([index])[0]

    def __getitems__(self, indices: Sequence[int]) -> Sequence[Any]:
        kind = type(self)
        # A DataLoader prefers this method, and would silently skip a subclass's transform.
        if (
            kind.__getitem__ is not MapDataset.__getitem__
            and kind.__getitems__ is MapDataset.__getitems__
        ):
            return [self[index] for index in indices]
        return self._read(indices)

    def _read(self, indices: Sequence[int]) -> Samples | Transformed:
        batch = self.dataset.take(indices, threads=self._threads)
        return _samples(batch, len(indices), self._bfloat16, self._transform)
