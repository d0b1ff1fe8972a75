"""Batches in order, read ahead."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ._base_loader import BaseLoader
from ._dataset import Dataset
from ._errors import UsageError
from ._files import Source
from ._job import worker_place
from ._mix import Mix, as_mix
from ._pack import Bucket, Pack
from ._pass import Delivery, checked_transform
from ._recipe import Recipe
from ._settings import Settings, Shuffle, checked_share


class Loader(BaseLoader):
    """One rank's batches, as dicts of NumPy arrays, read ahead by native threads.

    Each loop over it is a new epoch, unless `set_epoch` or a loaded state says otherwise. A look at
    one batch moves nothing. A batch stays valid, and may be changed, for as long as it is held.

    Args:
        dataset: What to read: a `Dataset`, whose handles, caches and budget its loaders share; a
            `mix` of several; or a path, with any options of `Dataset`.
        batch_size: Samples per batch on this rank; with `pack`, sequences. With `bucket`, one above
            1 limits a batch's rows.
        shuffle: False; "files" for a new order of files each epoch, with their rows in order;
            "blocks" to read blocks from the whole dataset and mix their rows in memory; or True
            for a permutation of all samples.
        window: With "blocks", the memory for the rows that are mixed, in bytes or as "1GiB".
        seed: The same on every rank.
        rank: This process's number. By default it comes from torch.distributed or the launcher.
        world_size: How many ranks share the dataset. Give it with `rank`, or 1 for all rows.
        drop_last: Drop the uneven tail, so that every rank takes the same number of full batches.
            With False every row is delivered once, and ranks may differ by a step.
            By default only several ranks that shuffle by "blocks" or True drop it.
        even_steps: Deliver every row once, in the same number of steps on every rank, by making
            the last batches shorter. It is the default for several ranks with the other shuffles.
        threads: Threads that fill batches; by default one for each core that this rank may use.
            They never change the order.
        prefetch: Batches filled ahead.
        max_steps: At most this many batches an epoch.
        transform: A function of a batch, whose result is delivered in the batch's place. It runs
            ahead on up to `threads` batches at once, so it must be thread-safe. One with two
            required parameters also gets a `Context`.
        pack: Deliver sequences of one length, made from the rows' tokens.
        bucket: Deliver batches of rows of like length.
    """

    def __init__(
        self,
        dataset: Dataset | Mix | Source,
        batch_size: int = 1,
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
        transform: Callable[..., Any] | None = None,
        pack: Pack | None = None,
        bucket: Bucket | None = None,
        **dataset_options: Any,
    ) -> None:
        settings = Settings.checked(
            batch_size, shuffle, window, seed, drop_last, even_steps, threads, prefetch, max_steps
        )
        share = checked_share(rank, world_size)
        if share is None and worker_place()[1] > 1:
            raise UsageError(
                "each of the DataLoader's workers would get the same rows from a Loader of its "
                "own: make the Loader outside them, or pass rank= and world_size="
            )
        self._transform = checked_transform(transform)
        source, mix = as_mix(dataset, dataset_options)
        super().__init__(source, Recipe(mix, pack, bucket, settings), settings, share, False)
        self._observe()
        self._stream().open()

    def close(self) -> None:
        """Stops the threads, and frees their buffers and share of the budget until the next use."""
        for stream in self._streams.get_or_make(dict).values():
            stream.close()

    def _delivery(self) -> Delivery:
        threads = self._threads_ahead(self._transform)
        return Delivery(self._recipe.assemble, self._transform, threads=threads)

    def _shares_with_workers(self) -> bool:
        """One that a worker made for itself is that worker's alone."""
        return self._crew is not None

    def __enter__(self) -> Loader:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
