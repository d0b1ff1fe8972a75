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
from ._batch import Assembler, Batch
from ._context import takes_context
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
from ._mix import Mix, as_mix
from ._pack import Bucket, Pack
from ._padding_free import padding_free
from ._pass import Delivery, checked_transform
from ._recipe import Recipe
from ._samples import Samples
from ._settings import Settings, Shuffle, checked_share
from ._stream import Stream
from ._tensor_forms import NullableTensor, RaggedTensor
from ._tensors import TensorAssembler, bfloat16_columns, to_tensors
from ._transformed import Transformed

__all__ = [
    "IterableDataset",
    "MapDataset",
    "NullableTensor",
    "RaggedTensor",
    "padding_free",
    "to_tensors",
]

_SAMPLES_PER_PREFETCH = 16


class IterableDataset(BaseLoader, torch.utils.data.IterableDataset[dict[str, Any]]):
    """This rank's batches, or its single samples, as dicts of tensors.

    It takes the arguments of `pqfeed.Loader`, and has the same epochs, ranks and states. Under
    Accelerate's `prepare` and the transformers `Trainer` it leaves the sharing among ranks to them.

    Args:
        dataset: A `pqfeed.Dataset`, a mix, or a path with any options of `Dataset`.
        batch_size: Samples per batch; a DataLoader then needs `batch_size=None`. Without it, single
            samples are delivered, for a DataLoader and its `collate_fn` to make batches of. With
            `bucket` there are always batches.
        bfloat16: The names of the uint16 columns to view as bfloat16.
        transform: As for `pqfeed.Loader`, but of a dict of tensors. For single samples it gets
            batches of one, and must return a dict or a tuple of columns.
        device: Where to put the batch's tensors, after any transform. They are copied ahead, for
            CUDA from pinned memory on a side stream. It needs `num_workers=0`.
    """

    def __init__(
        self,
        dataset: Dataset | Mix | Source,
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
        transform: Callable[..., Any] | None = None,
        device: torch.device | str | int | None = None,
        pack: Pack | None = None,
        bucket: Bucket | None = None,
        **dataset_options: Any,
    ) -> None:
        single = batch_size is None and bucket is None
        rows = 1 if batch_size is None else batch_size
        settings = Settings.checked(
            rows, shuffle, window, seed, drop_last, even_steps, threads, prefetch, max_steps
        )
        if single:
            settings = replace(settings, prefetch=settings.prefetch * _SAMPLES_PER_PREFETCH)
        share = checked_share(rank, world_size)
        self._transform = checked_transform(transform)
        self._device = None if device is None else torch.device(device)
        source, mix = as_mix(dataset, dataset_options)
        super().__init__(source, Recipe(mix, pack, bucket, settings), settings, share, single)
        self._bfloat16 = bfloat16_columns(self._recipe.columns, bfloat16)

    def _delivery(self) -> Delivery:
        assemble, transform = self._recipe.assemble, self._transform
        threads = self._threads_ahead(transform)
        if not self._single_samples:
            delivery = Delivery(TensorAssembler(assemble, self._bfloat16), transform, None, threads)
        elif transform is None:
            delivery = Delivery(assemble, None, partial(_only_sample, self._bfloat16), threads)
        else:
            collated = partial(_collated, assemble, self._bfloat16)
            delivery = Delivery(collated, transform, _only_result, threads)
        if self._device is None:
            return delivery
        if in_worker():
            raise UsageError("device= needs a DataLoader with num_workers=0")
        transfer, finish = Transfer(self._device), delivery.finish
        send = transfer.send if finish is None else lambda batch: transfer.send(finish(batch))
        return replace(
            delivery,
            finish=send,
            threads=max(threads, 1),
            hand_over=transfer.hand_over,
            results_per_thread=1,  # the device's memory is the model's
        )

    def _check(self, consumer: Consumer, stream: Stream) -> None:
        super()._check(consumer, stream)
        if consumer.loader is None or not consumer.is_direct:
            return
        start = self._loops().extent(stream)
        if self._single_samples:
            check_even_batches(consumer, stream, start)
        else:
            check_not_stacked(consumer)
        check_not_padded(consumer, stream, start)
        if consumer.dispatcher is not None and self._transform is None:
            check_can_be_dispatched(consumer, self._recipe.columns)
            check_last_step(consumer, stream, start)


def _only_sample(bfloat16: frozenset[str], batch: Batch) -> Any:
    return Samples(batch, 1, bfloat16)[0]


def _collated(assemble: Assembler, bfloat16: frozenset[str], arrays: Any) -> Any:
    return Samples(assemble(arrays), 1, bfloat16).collated()


def _only_result(result: Any) -> Any:
    return Transformed(result, 1)[0]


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
        if isinstance(dataset, Mix):
            raise TypeError("a mix has an order of its own; give it to IterableDataset")
        self.dataset = as_dataset(dataset, dataset_options)
        self._threads = thread_count(threads) or None
        self._bfloat16 = bfloat16_columns(self.dataset.columns, bfloat16)
        self._transform = checked_transform(transform)
        if takes_context(transform):
            raise TypeError("a MapDataset has no order to give a context from; use IterableDataset")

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
        samples = Samples(batch, len(indices), self._bfloat16)
        if self._transform is None:
            return samples
        return Transformed(run_transform(self._transform, samples.collated()), len(indices))
