"""What a loader's module is given, and what several of them share.

A module has `batches(job)`, which gives a `Stream`, and if it needs a copy, `convert(kind, files,
folder)`, which may take a `codec` too.
"""

import collections
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from converting.kinds import Batch, Kind

# Small shards let more downloads run at once.
SHARD_BYTES = 16 << 20


@dataclass(frozen=True)
class Job:
    kind: Kind
    address: str
    names: list[str]  # of the files there
    rows: int
    scratch: Path  # empty, for a loader that downloads
    settings: dict[str, Any]
    state: Any = None  # to resume from

    @property
    def remote(self) -> bool:
        return self.address.startswith("s3://")

    @property
    def middle_step(self) -> int:
        return max(1, self.rows // self.kind.batch_rows // 2)

    def permuted(self) -> list[np.ndarray]:
        """The rows of each step that is left, for loaders that fetch by index."""
        order = np.random.default_rng(0).permutation(self.rows)
        size = self.kind.batch_rows
        return [order[at : at + size] for at in range(size * (self.state or 0), self.rows, size)]


@dataclass(frozen=True)
class Stream:
    batches: Iterable[Batch]
    # The state after so many steps, unless the loader cannot resume.
    state: Callable[[int], Any] | None = None


def groups(path: Path) -> Iterator[pa.Table]:
    file = pq.ParquetFile(path)
    return map(file.read_row_group, range(file.num_row_groups))


def ahead(function: Callable[[Any], Batch], items: Iterable[Any], threads: int) -> Iterator[Batch]:
    """`map` on threads, for libraries that release the GIL and do not survive a fork."""
    if not threads:
        yield from map(function, items)
        return
    with ThreadPoolExecutor(threads) as pool:
        begun: collections.deque[Future[Batch]] = collections.deque()
        for item in items:
            begun.append(pool.submit(function, item))
            if len(begun) > 2 * threads:
                yield begun.popleft().result()
        while begun:
            yield begun.popleft().result()
