"""Datasets for PyTorch's DataLoader. Use `num_workers=0`: then nothing is copied.

dataset = pqfeed.torch.IterableDataset("data/flux", batch_size=48, shuffle=True)
for batch in torch.utils.data.DataLoader(dataset, batch_size=None):
    ...
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

try:
    import torch
except ModuleNotFoundError as missing:
    raise ModuleNotFoundError(
        "pqfeed.torch needs PyTorch: pip install torch", name="torch"
    ) from missing
from torch.utils.data import get_worker_info
from torch.utils.data._utils.collate import collate, default_collate_fn_map

from ._batch import Batch, row_of
from ._dataset import Dataset, Path
from ._errors import UsageError, whole_number
from ._native import ProcessLocal
from ._stream import Pass, Position, Settings, Shuffle, Stream
from ._tensors import (
    NullableTensor,
    RaggedTensor,
    bfloat16_columns,
    convert,
    convert_value,
    to_tensors,
)

__all__ = ["IterableDataset", "MapDataset", "NullableTensor", "RaggedTensor", "to_tensors"]


class IterableDataset(torch.utils.data.IterableDataset[dict[str, Any]]):
    """This rank's batches, as dicts of tensors. Give the DataLoader `batch_size=None`.

    The batches and their order are those of `pqfeed.Loader`, whose arguments it takes, with any
    number of DataLoader workers. Call `set_epoch` before each epoch.

    Args:
        dataset: A `pqfeed.Dataset`, or a path to open with the defaults.
        rank: With `world_size`, taken from torch.distributed unless given.
        bfloat16: The uint16 columns to view as bfloat16, or True for all of them.
    """

    def __init__(
        self,
        dataset: Dataset | Path,
        batch_size: int = 1,
        *,
        shuffle: Shuffle = False,
        seed: int = 123,
        rank: int | None = None,
        world_size: int | None = None,
        drop_last: bool = True,
        threads: int = 8,
        prefetch: int = 2,
        max_steps: int | None = None,
        bfloat16: bool | Iterable[str] = False,
    ) -> None:
        self.dataset = dataset if isinstance(dataset, Dataset) else Dataset(dataset)
        self._bfloat16 = bfloat16_columns(self.dataset, bfloat16)
        self._settings = Settings.checked(
            batch_size, shuffle, seed, drop_last, threads, prefetch, max_steps
        )
        self._follows_process_group = rank is None and world_size is None
        if rank is not None and world_size is not None:
            self._set_rank(whole_number("rank", rank), whole_number("world_size", world_size, 1))
        elif not self._follows_process_group:
            raise UsageError("give both rank and world_size, or neither")
        self._opened: ProcessLocal[Stream] = ProcessLocal()
        self._epoch: int | None = None
        self._position = Position()
        self._resume: Mapping[str, Any] | None = None
        self._has_iterated: ProcessLocal[bool] = ProcessLocal()
        # Shared with DataLoader workers, which have their own copies of everything else.
        self._shared_epoch = torch.tensor(-1)
        self._workers_are_reading = torch.tensor(False)
        self._share_with_workers()

    @property
    def epoch(self) -> int:
        """The epoch that was last set, loaded or begun, from 0."""
        return self._position.epoch

    @property
    def dropped_samples(self) -> int:
        """Samples of the dataset that no rank is given in an epoch."""
        return self._stream().dropped_samples

    def __len__(self) -> int:
        """Batches in a whole epoch on this rank."""
        return self._stream().steps

    def __iter__(self) -> Iterator[dict[str, Any]]:
        worker, workers = _worker()
        in_worker = get_worker_info() is not None
        if in_worker and self._has_iterated.get() and self._shared_epoch >= 0:
            self._epoch = int(self._shared_epoch)  # a persistent worker's later epochs
        if self._resume is None:
            epoch = self._position.epoch if self._epoch is None else self._epoch
            self._position = Position(epoch, worker)
        else:
            # One process's state can be spread over workers; a worker's already has its offset.
            offset = worker if self._resume.get("workers", 1) != workers else 0
            self._position = Position(self._position.epoch, self._position.step + offset)
            self._resume = None
        self._has_iterated.set(True)
        self._workers_are_reading.fill_(in_worker)
        batches = Pass(self._stream(), self._position)
        return map(lambda batch: convert(batch, self._bfloat16), batches)

    def set_epoch(self, epoch: int) -> None:
        """Chooses the epoch, from 0. A state just loaded for that epoch keeps its place."""
        self._epoch = whole_number("epoch", epoch)
        self._shared_epoch.fill_(self._epoch)
        self._workers_are_reading.fill_(False)
        if self._resume is None or self._epoch != self._position.epoch:
            self._position, self._resume = Position(self._epoch), None

    def state_dict(self) -> dict[str, Any]:
        """The place after the last batch delivered. With workers, ask a StatefulDataLoader."""
        if get_worker_info() is None and self._workers_are_reading:
            raise UsageError(
                "only the DataLoader's workers know how far they are: use num_workers=0, or "
                "the state_dict() of torchdata's StatefulDataLoader"
            )
        worker, workers = _worker()
        return {**self._stream().save(self._position), "worker": worker, "workers": workers}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Makes the next loop go on from a saved place, as `pqfeed.Loader.load_state_dict` does."""
        position = self._stream().restore(state)
        saved_by = state.get("worker", 0), state.get("workers", 1)
        if saved_by not in ((0, 1), _worker()):
            raise UsageError(
                f"cannot resume: the state is that of worker {saved_by[0]} of {saved_by[1]}; "
                "load it through a StatefulDataLoader with as many workers"
            )
        self._position, self._resume = position, dict(state)
        if get_worker_info() is None:
            self._workers_are_reading.fill_(False)

    def stats(self) -> dict[str, Any]:
        """As `pqfeed.Loader.stats`. What DataLoader workers read is counted in their processes."""
        return {**self.dataset.stats(), "dropped_samples": self.dropped_samples}

    def __getstate__(self) -> dict[str, Any]:
        self._follow_process_group()  # a spawned worker is no member of the group
        return vars(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._share_with_workers()

    def _share_with_workers(self) -> None:
        for tensor in (self._shared_epoch, self._workers_are_reading):
            tensor.share_memory_()  # type: ignore[no-untyped-call]

    def _set_rank(self, rank: int, world_size: int) -> None:
        self._settings = replace(self._settings, rank=rank, world_size=world_size)

    def _follow_process_group(self) -> None:
        group = torch.distributed
        if self._follows_process_group and group.is_available() and group.is_initialized():
            self._set_rank(group.get_rank(), group.get_world_size())

    def _stream(self) -> Stream:
        self._follow_process_group()
        settings = replace(self._settings, stride=_worker()[1])
        stream = self._opened.get()
        if stream is None or stream.settings != settings:
            if stream is not None:
                stream.close()
            stream = Stream(self.dataset, settings)
            self._opened.set(stream)
        return stream


def _worker() -> tuple[int, int]:
    """This process's number among a DataLoader's workers, and their count."""
    info = get_worker_info()
    return (0, 1) if info is None else (info.id, info.num_workers)


class MapDataset(torch.utils.data.Dataset[dict[str, Any]]):
    """Samples by number, as dicts of tensors, for a sampler of your own.

    A DataLoader reads each batch in one call, and its default `collate_fn` passes that batch on
    without a copy. A `collate_fn` of your own gets the usual sequence of samples.

    Args:
        dataset: A `pqfeed.Dataset`, or a path to open with the defaults.
        threads: How many threads may read one batch.
        bfloat16: The uint16 columns to view as bfloat16, or True for all of them.
    """

    def __init__(
        self, dataset: Dataset | Path, *, threads: int = 8, bfloat16: bool | Iterable[str] = False
    ) -> None:
        self.dataset = dataset if isinstance(dataset, Dataset) else Dataset(dataset)
        self._threads = whole_number("threads", threads, 1)
        self._bfloat16 = bfloat16_columns(self.dataset, bfloat16)

    def __len__(self) -> int:
        return len(self.dataset)

    def __getitem__(self, index: int) -> dict[str, Any]:
        return dict(self.__getitems__([index])[0])

    def __getitems__(self, indices: Sequence[int]) -> Sequence[dict[str, Any]]:
        batch = self.dataset.take(indices, threads=self._threads)
        return _Samples(batch, len(indices), self._bfloat16)


class _Sample(dict[str, Any]):
    """A dict whose type leads `default_collate` to `_collate_samples`."""


class _Samples(Sequence[dict[str, Any]]):
    """A batch that looks like a list of samples, and makes them only if someone asks."""

    def __init__(self, batch: Batch, rows: int, bfloat16: frozenset[str]) -> None:
        self.batch = batch
        self.bfloat16 = bfloat16
        self._rows = range(rows)

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return [self[row] for row in self._rows[index]]
        return _Sample(
            (name, convert_value(row_of(rows, self._rows[index]), name in self.bfloat16))
            for name, rows in self.batch.items()
        )


def _collate_samples(samples: Sequence[dict[str, Any]], *, collate_fn_map: Any = None) -> Any:
    if isinstance(samples, _Samples):
        return convert(samples.batch, samples.bfloat16)
    return collate([dict(sample) for sample in samples], collate_fn_map=collate_fn_map)


default_collate_fn_map[_Sample] = _collate_samples
