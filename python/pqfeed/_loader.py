"""Batches in order, read ahead."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from ._batch import Batch
from ._dataset import Dataset
from ._errors import whole_number
from ._stream import Pass, Position, Settings, Shuffle, Stream


class Loader:
    """One rank's batches, as dicts of NumPy arrays, read ahead by native threads.

    Each loop over it is an epoch. After a complete one, the next loop is the next epoch, unless
    `set_epoch` says otherwise. A batch stays valid, and may be changed, for as long as it is held.

    Args:
        dataset: What to read. Loaders of one dataset share its handles, caches and budget.
        batch_size: Samples per batch on this rank.
        shuffle: False; "files" for a new order of files each epoch, with their rows in order; or
            True for a permutation of all samples.
        seed: The same on every rank.
        rank: This process's number, from 0.
        world_size: How many ranks share the dataset.
        drop_last: Drop the uneven tail, so that every rank takes the same number of full batches.
            With False every row is delivered once, and ranks may differ by a step.
            By default the tail is dropped only where there are several ranks.
        threads: Threads that fill batches. They never change the order.
        prefetch: Batches filled ahead.
        max_steps: At most this many batches an epoch.
    """

    def __init__(
        self,
        dataset: Dataset,
        batch_size: int = 1,
        *,
        shuffle: Shuffle = False,
        seed: int = 123,
        rank: int = 0,
        world_size: int = 1,
        drop_last: bool | None = None,
        threads: int = 8,
        prefetch: int = 2,
        max_steps: int | None = None,
    ) -> None:
        settings = replace(
            Settings.checked(batch_size, shuffle, seed, drop_last, threads, prefetch, max_steps),
            rank=whole_number("rank", rank),
            world_size=whole_number("world_size", world_size, 1),
        )
        self._stream = Stream(dataset, settings)
        self._position = Position()
        self._started = False

    @property
    def dataset(self) -> Dataset:
        return self._stream.dataset

    @property
    def epoch(self) -> int:
        """The epoch that was last set, loaded or begun, from 0."""
        return self._position.epoch

    @property
    def dropped_samples(self) -> int:
        """Samples of the dataset that no rank is given in an epoch."""
        return self._stream.dropped_samples

    def __len__(self) -> int:
        """Batches in a whole epoch on this rank."""
        return self._stream.steps

    def __iter__(self) -> Iterator[Batch]:
        last = self._position
        if last.finished or (self._started and last.step >= len(self)):
            self._position = Position(last.epoch + 1)
        elif self._started:
            self._position = Position(last.epoch)
        self._started = True
        return Pass(self._stream, self._position)

    def set_epoch(self, epoch: int) -> None:
        """Chooses the next loop's epoch. A state just loaded for that epoch keeps its place."""
        epoch = whole_number("epoch", epoch)
        resuming = not self._started and epoch == self._position.epoch
        self._position = Position(epoch, self._position.step if resuming else 0)
        self._started = False

    def state_dict(self) -> dict[str, Any]:
        """The place after the last batch delivered, as a few plain values that JSON can hold."""
        return self._stream.save(self._position)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Makes the next loop go on from a saved place. Any rank's state serves every rank.

        With `shuffle=True`, `batch_size` and `world_size` may differ from the saved ones if their
        product is the same. A state from another dataset or order raises `UsageError`.
        """
        self._position = self._stream.restore(state)
        self._started = False

    def stats(self) -> dict[str, Any]:
        """The dataset's counters, which include batches read ahead, and `dropped_samples`."""
        return {**self.dataset.stats(), "dropped_samples": self.dropped_samples}

    def close(self) -> None:
        """Stops the threads, and frees their buffers and share of the budget until the next use."""
        self._stream.close()

    def __enter__(self) -> Loader:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
