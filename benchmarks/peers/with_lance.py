"""Lance on its own format, through the file reader, which skips the table layer."""

import threading

import pyarrow as pa
from lance.file import LanceFileReader, LanceFileWriter

from peers import shuffled
from peers.job import Job, Scan
from peers.shuffled import Rows


def write(table: pa.Table, path: str) -> None:
    with LanceFileWriter(path, table.schema) as writer:
        for piece in table.to_batches():
            writer.write_batch(piece)


def open_scan(job: Job) -> Scan:
    files = list(map(LanceFileReader, job.files()))
    # A reader refuses two calls at once. The rows are read afterwards, side by side.
    locks = [threading.Lock() for _ in files]

    def take(file: int, rows: list[int], targets: list[list[Rows]]) -> None:
        done = 0
        with locks[file]:
            taken = files[file].take_rows(rows, batch_size=1)
        for piece in taken.to_batches():
            for column, places in zip(piece.columns, targets, strict=True):
                for index, row in enumerate(shuffled.rows_of(column), done):
                    places[index][:] = row
            done += len(piece)

    return lambda: shuffled.batches(job, files[0].metadata().schema, len(files), take)
