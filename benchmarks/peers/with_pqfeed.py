"""pqfeed's Python loader, in the loop that a user would write."""

from collections.abc import Iterator

import numpy as np

import pqfeed
from peers.base import Batch, Job


class Contender:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._dataset = pqfeed.Dataset(job.folder, decode="npy" if job.npy else None)
        self._loader = pqfeed.Loader(
            self._dataset, job.batch_rows, shuffle=job.shuffled, drop_last=True, threads=job.threads
        )

    def batches(self, rows: int) -> Iterator[Batch]:
        """Always a whole epoch, which is all that a fast contender is asked for."""
        self._dataset.drop_cached_data()
        self._loader.set_epoch(0)
        for batch in self._loader:
            yield [np.asarray(column) for column in batch.values()]
