"""Lance on its own format, through the file reader, which skips the table layer."""

import pyarrow as pa
from lance.file import LanceFileReader, LanceFileWriter

from peers.base import Ids, Job, Peer, Pieces, split


def write(table: pa.Table, path: str) -> None:
    with LanceFileWriter(path, table.schema) as writer:
        for piece in table.to_batches():
            writer.write_batch(piece)


class Contender(Peer):
    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self._files = [LanceFileReader(path) for path in job.files("lance")]

    def scan(self, files: int) -> Pieces:
        for file in self._files[:files]:
            if self.job.variant == "pairs":
                for start in range(0, self.job.file_rows, 2):
                    yield from file.read_range(start, 2, batch_size=2).to_batches()
            else:
                yield from file.read_all(batch_size=self.job.piece_rows).to_batches()

    def take(self, ids: Ids) -> Pieces:
        for index, rows in split(ids, self.job.file_rows):
            yield from (
                self._files[index].take_rows(rows, batch_size=self.job.piece_rows).to_batches()
            )
