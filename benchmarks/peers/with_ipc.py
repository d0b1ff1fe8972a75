"""Uncompressed Arrow IPC files. A row is copied from the mapping once the kernel has been asked
for it ("mmap"), or is read from its known place straight into the batch ("pread")."""

import mmap
import os

import pyarrow as pa

from peers import shuffled
from peers.job import Job, Scan
from peers.shuffled import Rows


def write(table: pa.Table, path: str) -> None:
    with pa.ipc.new_file(path, table.schema) as writer:
        writer.write_table(table.combine_chunks())


class _File:
    def __init__(self, path: str) -> None:
        self._descriptor = os.open(path, os.O_RDONLY)
        self._mapping = mmap.mmap(self._descriptor, 0, prot=mmap.PROT_READ)
        whole = pa.py_buffer(self._mapping)
        self._start = whole.address
        self.batch = pa.ipc.open_file(whole).get_batch(0)
        self._columns = list(map(shuffled.rows_of, self.batch.columns))

    def take(self, rows: list[int], targets: list[list[Rows]], mapped: bool) -> None:
        moves = [
            (column[row], column[row].ctypes.data - self._start, target)
            for column, places in zip(self._columns, targets, strict=True)
            for row, target in zip(rows, places, strict=True)
        ]
        for source, offset, _ in moves if mapped else ():
            os.posix_fadvise(self._descriptor, offset, source.nbytes, os.POSIX_FADV_WILLNEED)
        for source, offset, target in moves:
            if mapped:
                target[:] = source
            elif os.preadv(self._descriptor, [target.data], offset) != target.nbytes:
                raise OSError("a read was short")


def open_scan(job: Job) -> Scan:
    files, mapped = list(map(_File, job.files())), job.variant.startswith("mmap")

    def take(file: int, rows: list[int], targets: list[list[Rows]]) -> None:
        files[file].take(rows, targets, mapped)

    return lambda: shuffled.batches(job, files[0].batch.schema, len(files), take)
