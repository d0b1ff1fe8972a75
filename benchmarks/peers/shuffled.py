"""An exact shuffle of FLUX into contiguous batches, for the formats that can read single rows."""

import itertools
import mmap
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from peers.ahead import map_ahead
from peers.job import Job

Rows = NDArray[np.float32]
# Reads some rows of one file, given in ascending order, each into its place in every column.
Take = Callable[[int, list[int], list[list[Rows]]], None]

BATCHES = 3
HUGE_PAGE = 2 << 20


def rows_of(column: pa.Array) -> Rows:
    """Of a fixed-size list, without a copy."""
    rows: Rows = column.flatten().to_numpy().reshape(len(column), -1)
    return rows


def _on_huge_pages(rows: int, width: int) -> Rows:
    memory = mmap.mmap(-1, 4 * rows * width + HUGE_PAGE, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
    memory.madvise(mmap.MADV_HUGEPAGE)
    return np.frombuffer(memory, np.float32, rows * width).reshape(rows, width)


def batches(job: Job, schema: pa.Schema, files: int, take: Take) -> Iterator[pa.Table]:
    """Each file is one row group. The variant ends in the threads, and the rows of one take."""
    threads, take_rows = map(int, job.variant.split()[-2:])
    widths = [field.type.list_size for field in schema]
    buffers = [[_on_huge_pages(job.batch_rows, each) for each in widths] for _ in range(BATCHES)]
    order = np.random.default_rng(0).permutation(files * job.group_rows).reshape(-1, job.batch_rows)
    takers = ThreadPoolExecutor(threads)

    def fill(step: int) -> pa.Table:
        ids, columns, takes = order[step].tolist(), buffers[step % BATCHES], []
        places = sorted(range(len(ids)), key=ids.__getitem__)
        for file, inside in itertools.groupby(places, lambda each: ids[each] // job.group_rows):
            while some := list(itertools.islice(inside, take_rows)):
                rows = [ids[place] % job.group_rows for place in some]
                targets = [[column[place] for place in some] for column in columns]
                takes.append(takers.submit(take, file, rows, targets))
        for each in takes:
            each.result()
        lists = map(pa.FixedSizeListArray.from_arrays, map(np.ravel, columns), widths)
        return pa.table(list(lists), schema.names)

    return map_ahead(ThreadPoolExecutor(BATCHES), fill, range(len(order)), BATCHES)
