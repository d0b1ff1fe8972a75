"""Times the first rows from one row group of 800 MB without a page index, on S3 at 30 ms."""

import os
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import pqfeed
from suite import s3
from suite.datasets import MAKERS

# The rows that are made, and then repeated, and those of a batch.
KINDS = {"text": (20_000, 256), "tokens": (20_000, 64), "clicks": (500_000, 8192)}


def one_row_group(kind: str) -> bytes:
    def written(table: pa.Table) -> bytes:
        sink = pa.BufferOutputStream()
        pq.write_table(table, sink, len(table))
        return bytes(sink.getvalue())

    part = pa.table(MAKERS[kind](np.random.default_rng(0), KINDS[kind][0]))
    return written(pa.concat_tables([part] * (800_000_000 // len(written(part)))))


def report(kind: str, address: str) -> None:
    rows = KINDS[kind][1]
    ways: list[Callable[[pqfeed.Dataset], object]] = [
        lambda dataset: dataset[0],
        lambda dataset: next(iter(pqfeed.Loader(dataset, rows, rank=7, world_size=8))),
        lambda dataset: next(iter(pqfeed.Loader(dataset, rows, shuffle="blocks"))),
    ]
    cells = []
    for way in ways:
        start = time.perf_counter()
        with pqfeed.Dataset(address) as dataset:
            way(dataset)
            read = dataset.stats()["io"]["bytes"]
            cells.append(f"{time.perf_counter() - start:.2f} s, {read / 1e6:.0f} MB")
    print("|", " | ".join([kind, *cells]), "|", flush=True)


def main() -> None:
    warnings.filterwarnings("ignore", "a shuffle buffer")
    print('| data | `dataset[0]` | rank 7 of 8 | `"blocks"` |\n|---|--:|--:|--:|')
    with (
        tempfile.TemporaryDirectory() as name,
        s3.Server(Path(name)) as server,
        s3.relay(server.port) as port,
    ):
        environment = s3.environment(port)
        os.environ.clear()
        os.environ.update(environment)
        (folder := Path(name, "data")).mkdir()
        for kind in sys.argv[1:] or KINDS:
            (folder / "0.parquet").write_bytes(one_row_group(kind))
            with server.holding(folder) as address:
                report(kind, address)


if __name__ == "__main__":
    main()
