"""Vortex on its own format. Its segment cache is off, so that every pass reads the files."""

import pyarrow as pa
import vortex

from peers.base import Ids, Job, Peer, Pieces, split


def write(table: pa.Table, path: str) -> None:
    vortex.io.write(table, path)


class Contender(Peer):
    def __init__(self, job: Job) -> None:
        super().__init__(job)
        vortex.set_worker_threads(job.threads)
        self._piece_rows = job.piece_rows if "rows" in job.variant else None
        options = {"memory_map" if "mmap" in job.variant else "without_segment_cache": True}
        self._files = [vortex.open(path, **options) for path in job.files("vortex")]

    def scan(self, files: int) -> Pieces:
        for file in self._files[:files]:
            yield from file.to_arrow(batch_size=self._piece_rows)

    def take(self, ids: Ids) -> Pieces:
        for index, rows in split(ids, self.job.file_rows):
            indices = vortex.array(pa.array(rows, pa.uint64()))
            yield from self._files[index].to_arrow(indices=indices, batch_size=self._piece_rows)
