"""Uncompressed Arrow IPC files, mapped once. Reading is the copy into the batch and no more."""

import pyarrow as pa

from peers.base import Ids, Job, Peer, Pieces


def write(table: pa.Table, path: str) -> None:
    with pa.ipc.new_file(path, table.schema) as writer:
        writer.write_table(table)


class Contender(Peer):
    def __init__(self, job: Job) -> None:
        super().__init__(job)
        files = [pa.ipc.open_file(pa.memory_map(path)) for path in job.files("ipc")]
        self._table = pa.concat_tables(file.read_all() for file in files)

    def scan(self, files: int) -> Pieces:
        yield from self._table.slice(0, files * self.job.file_rows).to_batches()

    def take(self, ids: Ids) -> Pieces:
        for row in ids.tolist():
            yield from self._table.slice(row, 1).to_batches()
