"""Times the first rows from one row group of 800 MB without a page index, on S3 at 30 ms."""

import os
import subprocess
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
from suite.shapes import MAKERS
from suite.tools import ROOT

sys.path.append(str(ROOT / "tests"))
from support.s3 import Bucket, Server, s3_environment

# The rows that are made, and then repeated, and those of a batch.
SHAPES = {"text": (20_000, 256), "tokens": (20_000, 64), "clicks": (500_000, 8192)}


def one_row_group(shape: str) -> bytes:
    def written(table: pa.Table) -> bytes:
        sink = pa.BufferOutputStream()
        pq.write_table(table, sink, len(table))
        return bytes(sink.getvalue())

    part = pa.table(MAKERS[shape](np.random.default_rng(0), SHAPES[shape][0], 0))
    return written(pa.concat_tables([part] * (800_000_000 // len(written(part)))))


def report(shape: str, address: str) -> None:
    rows = SHAPES[shape][1]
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
    print("|", " | ".join([shape, *cells]), "|", flush=True)


def main() -> None:
    warnings.filterwarnings("ignore", "a shuffle window")
    print('| data | `dataset[0]` | rank 7 of 8 | `"blocks"` |\n|---|--:|--:|--:|')
    relay = Path(ROOT, "build/release/benchmarks/distant_relay")
    with tempfile.TemporaryDirectory() as folder:
        server = Server(folder)
        try:
            server.wait_until_listening()
            words = [str(relay), f"upstream={server.port}", "certificate=", "key=", "stall_after=0"]
            pipe = subprocess.PIPE
            with subprocess.Popen(words, stdin=pipe, stdout=pipe, text=True) as process:
                assert process.stdout
                environment = s3_environment(int(process.stdout.readline()))
                os.environ.clear()
                os.environ.update(environment)
                for shape in sys.argv[1:] or SHAPES:
                    bucket = Bucket(server)
                    bucket.put("data/0.parquet", one_row_group(shape))
                    bucket.get("data/0.parquet")  # the server is slow the first time
                    report(shape, f"{bucket.address}/data")
                process.communicate()
        finally:
            server.stop()


if __name__ == "__main__":
    main()
