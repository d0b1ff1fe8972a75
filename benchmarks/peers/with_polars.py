"""Polars, which pushes slices and row-index filters down into its Parquet reader."""

import polars as pl

from peers.base import Ids, Job, Peer, Pieces, split


def _pieces(frame: pl.DataFrame) -> Pieces:
    # The newest level hands Polars' own buffers over, where older ones convert binary columns.
    yield from frame.to_arrow(compat_level=pl.CompatLevel.newest()).to_batches()


class Contender(Peer):
    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self._files = [pl.scan_parquet(path) for path in job.files()]

    def scan(self, files: int) -> Pieces:
        size = max(self.job.group_rows, self.job.batch_rows)
        for file in self._files[:files]:
            if self.job.variant == "stream":
                for frame in file.collect_batches(engine="streaming"):
                    yield from _pieces(frame)
            else:
                for start in range(0, self.job.file_rows, size):
                    yield from _pieces(file.slice(start, size).collect())

    def take(self, ids: Ids) -> Pieces:
        for index, rows in split(ids, self.job.file_rows):
            file = self._files[index]
            if self.job.variant == "slices":
                for row in rows:
                    yield from _pieces(file.slice(row, 1).collect())
            else:
                wanted = file.with_row_index("row").filter(pl.col("row").is_in(rows))
                yield from _pieces(wanted.drop("row").collect(engine="streaming"))
