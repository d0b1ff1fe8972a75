"""Uncompressed Arrow IPC files. Mapped, reading is the copy into the batch and no more."""

import itertools
from collections.abc import Iterator

import pyarrow as pa

from peers.base import Batch, Job, Peer, Pieces


def write(table: pa.Table, path: str) -> None:
    with pa.ipc.new_file(path, table.schema) as writer:
        writer.write_table(table)


class Contender(Peer):
    def __init__(self, job: Job) -> None:
        super().__init__(job)
        source = pa.memory_map if "mmap" in job.variant else pa.OSFile
        self._files = [pa.ipc.open_file(source(path)) for path in job.files("ipc")]
        if job.shuffled:
            self._views = list(self._columns(self.scan(len(self._files))))
            self._rows = [
                addresses
                for columns in self._views
                for addresses in zip(
                    *([row.ctypes.data for row in each] for each in columns), strict=True
                )
            ]

    def scan(self, files: int) -> Pieces:
        for file in self._files[:files]:
            yield from map(file.get_batch, range(file.num_record_batches))

    def _shuffled(self, rows: int) -> Iterator[Batch]:
        """By addresses that were looked up once, since slicing costs as much as the copy."""
        copy, widths = self.job.copy, self.job.widths
        steps = self.job.order[:rows].reshape(-1, self.job.batch_rows).tolist()
        for ids, batch in zip(steps, itertools.cycle(self._buffers)):
            for column, (target, width) in enumerate(zip(batch, widths, strict=True)):
                for address, row in zip(itertools.count(target.ctypes.data, width), ids):
                    copy(address, self._rows[row][column], width)
            yield batch
