"""pyarrow, with every ParquetFile kept open."""

import pyarrow as pa
import pyarrow.parquet as pq

from peers.base import Ids, Job, Peer, Pieces, split


class Contender(Peer):
    def __init__(self, job: Job) -> None:
        super().__init__(job)
        pa.set_cpu_count(job.threads)
        mapped = "mmap" in job.variant
        self._files = [
            pq.ParquetFile(path, memory_map=mapped, pre_buffer=not mapped) for path in job.files()
        ]

    def scan(self, files: int) -> Pieces:
        threads = self.job.threads > 1
        for file in self._files[:files]:
            if "groups" in self.job.variant:
                for group in range(file.num_row_groups):
                    yield from file.read_row_group(group, use_threads=threads).to_batches()
            else:
                yield from file.iter_batches(self.job.piece_rows, use_threads=threads)

    def take(self, ids: Ids) -> Pieces:
        """pyarrow cannot skip rows, but it can stop after a group's last wanted one."""
        for index, rows in split(ids, self.job.file_rows):
            for group, wanted in split(rows, self.job.group_rows):
                pieces = self._files[index].iter_batches(1, [group], use_threads=False)
                for row, piece in zip(range(wanted[-1] + 1), pieces, strict=False):
                    if row in wanted:
                        yield piece
