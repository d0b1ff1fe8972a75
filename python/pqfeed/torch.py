"""Datasets for PyTorch's DataLoader. Use `num_workers=0`: then nothing is copied.

dataset = pqfeed.torch.IterableDataset("data/flux", batch_size=48, shuffle=True)
for batch in torch.utils.data.DataLoader(dataset, batch_size=None):
    ...
"""

from __future__ import annotations

import os
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

try:
    import torch
except ModuleNotFoundError as missing:
    raise ModuleNotFoundError(
        "pqfeed.torch needs PyTorch: pip install torch", name="torch"
    ) from missing

from ._dataset import Dataset, Path
from ._errors import UsageError, whole_number
from ._native import ProcessLocal
from ._samples import Samples
from ._stream import Pass, Position, Settings, Shuffle, Stream
from ._tensors import NullableTensor, RaggedTensor, bfloat16_columns, convert, to_tensors
from ._workers import Board, in_worker, worker_place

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
        drop_last: bool | None = None,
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
        self._loaded_in_worker = False
        self._shared = Board(None, None)
        _iterables[id(self)] = self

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
        board, stream = self._board(), self._stream()
        if self._has_iterated.get():
            self._epoch = board.epoch  # a persistent worker's later epochs
        if self._resume is not None:
            stream.restore(self._resume)  # the number of ranks may have changed since the load
        self._position = self._start(board.claim())
        self._resume = None
        self._has_iterated.set(True)
        board.workers_are_reading = in_worker()
        return Pass(stream, self._position, lambda batch: convert(batch, self._bfloat16))

    def set_epoch(self, epoch: int) -> None:
        """Chooses the epoch, from 0. A state just loaded for that epoch keeps its place."""
        board = self._board()
        self._epoch = board.epoch = whole_number("epoch", epoch)
        board.workers_are_reading = False
        if self._epoch != self._position.epoch and not in_worker():
            board.offer(None)
        if self._resume is None or board.is_claimed or self._epoch != self._position.epoch:
            self._position, self._resume = Position(self._epoch), None

    def state_dict(self) -> dict[str, Any]:
        """The place after the last batch delivered. With workers, ask a StatefulDataLoader."""
        if not in_worker() and self._board().workers_are_reading:
            raise UsageError(
                "only the DataLoader's workers know how far they are: use num_workers=0, or "
                "the state_dict() of torchdata's StatefulDataLoader"
            )
        worker, workers = worker_place()
        return {**self._stream().save(self._position), "worker": worker, "workers": workers}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Makes the next loop go on from a saved place, as `pqfeed.Loader.load_state_dict` does."""
        position = self._stream().restore(state)
        saved_by = state.get("worker", 0), state.get("workers", 1)
        if saved_by not in ((0, 1), worker_place()):
            raise UsageError(
                f"cannot resume: the state is that of worker {saved_by[0]} of {saved_by[1]}; "
                "load it through a StatefulDataLoader with as many workers"
            )
        self._position, self._resume = position, dict(state)
        if in_worker():
            self._loaded_in_worker = True
        else:
            self._board().offer(position)
            self._board().workers_are_reading = False

    def stats(self) -> dict[str, Any]:
        """As `pqfeed.Loader.stats`. What DataLoader workers read is counted in their processes."""
        return {**self.dataset.stats(), "dropped_samples": self.dropped_samples}

    def __getstate__(self) -> dict[str, Any]:
        self._follow_process_group()  # a spawned worker is no member of the group
        self._board()
        return vars(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        _iterables[id(self)] = self

    def _board(self) -> Board:
        """Ranks that inherit one dataset must not share a board, so each makes its own."""
        if not in_worker() and self._shared.owner != os.getpid():
            self._shared = Board(self._epoch, None if self._resume is None else self._position)
        return self._shared

    def _start(self, offered: Position | None) -> Position:
        """Where this process's part of a loop begins."""
        worker, workers = worker_place()
        if self._loaded_in_worker and self._resume is not None:
            self._loaded_in_worker = False
            # A worker's own state already has its offset.
            offset = 0 if self._resume.get("workers", 1) == workers else worker
            return Position(self._position.epoch, self._position.step + offset)
        if offered is not None:
            return Position(offered.epoch, offered.step + worker)
        return Position(self._position.epoch if self._epoch is None else self._epoch, worker)

    def _set_rank(self, rank: int, world_size: int) -> None:
        self._settings = replace(self._settings, rank=rank, world_size=world_size)

    def _follow_process_group(self) -> None:
        group = torch.distributed
        if self._follows_process_group and group.is_available() and group.is_initialized():
            self._set_rank(group.get_rank(), group.get_world_size())

    def _stream(self) -> Stream:
        self._follow_process_group()
        settings = replace(self._settings, stride=worker_place()[1])
        stream = self._opened.get()
        if stream is None or stream.settings != settings:
            if stream is not None:
                stream.close()
            stream = Stream(self.dataset, settings)
            self._opened.set(stream)
        return stream


_iterables: weakref.WeakValueDictionary[int, IterableDataset] = weakref.WeakValueDictionary()


def _own_boards() -> None:
    for dataset in list(_iterables.values()):
        dataset._board()


os.register_at_fork(before=_own_boards)


class MapDataset(torch.utils.data.Dataset[dict[str, Any]]):
    """Samples by number, as dicts of tensors, for a sampler of your own.

    A DataLoader reads each batch in one call, and its default `collate_fn` passes that batch on
    without a copy. A `collate_fn` of your own gets the usual sequence of samples. A subclass
    that overrides only `__getitem__` is read through that, one sample at a time.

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
        return dict(self._read([index])[0])

    def __getitems__(self, indices: Sequence[int]) -> Sequence[dict[str, Any]]:
        kind = type(self)
        # A DataLoader prefers this method, and would silently skip a subclass's transform.
        if (
            kind.__getitem__ is not MapDataset.__getitem__
            and kind.__getitems__ is MapDataset.__getitems__
        ):
            return [self[index] for index in indices]
        return self._read(indices)

    def _read(self, indices: Sequence[int]) -> Samples:
        batch = self.dataset.take(indices, threads=self._threads)
        return Samples(batch, len(indices), self._bfloat16)
