"""Serves a reader in the shape cases: python -m peers.shapes READER KEY=VALUE...

A peer hands over its own batches, of any length and in its own format. See suite/shape_passes.py.
"""

import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from peers.digests import row_digests

Job = dict[str, str]
Scan = Callable[[], Iterator[Any]]


def pyarrow_scan(job: Job, path: str, columns: list[str]) -> Scan:
    pa.set_cpu_count(int(job["threads"]))
    file, threads = pq.ParquetFile(path, memory_map=True), job["threads"] != "1"
    if job["variant"] == "groups":
        groups = range(file.num_row_groups)
        return lambda: (file.read_row_group(each, columns, use_threads=threads) for each in groups)
    return lambda: file.iter_batches(int(job["batch_rows"]), None, columns, use_threads=threads)


def polars_scan(job: Job, path: str, columns: list[str]) -> Scan:
    import polars as pl

    frame = pl.scan_parquet(path).select(columns)
    if job["variant"] == "stream":
        return lambda: iter(frame.collect_batches(engine="streaming"))
    if job["variant"] == "files":
        return lambda: iter([frame.collect()])
    return lambda: iter([frame.collect(engine="in-memory")])


def duckdb_scan(job: Job, path: str, columns: list[str]) -> Scan:
    import duckdb

    database = duckdb.connect(config={"threads": int(job["threads"])})
    database.execute("SET parquet_metadata_cache = true")
    database.execute("SET enable_progress_bar = false")
    rows = int(job["batch_rows" if job["variant"] == "batches" else "group_rows"])
    return lambda: iter(database.read_parquet(path).select(*columns).to_arrow_reader(rows))


SCANS = {"pyarrow": pyarrow_scan, "polars": polars_scan, "duckdb": duckdb_scan}


def main() -> None:
    job = dict(word.split("=", 1) for word in sys.argv[2:])
    paths = sorted(map(str, Path(job["folder"]).glob("*.parquet")))
    fields = pq.read_schema(paths[0])
    schema = pa.schema(map(fields.field, job["columns"].split() or fields.names))
    __import__(sys.argv[1])
    scans: list[Scan] = []
    print("ready", flush=True)
    for line in sys.stdin:
        verb, rows = line.split()
        scans = scans or [SCANS[sys.argv[1]](job, path, schema.names) for path in paths]
        done, digests = 0, []
        for scan in scans[: int(rows) // int(job["file_rows"])]:
            for piece in scan():
                done += len(piece)
                if verb == "check":
                    batches = pa.table(piece).cast(schema).to_batches()
                    digests += [row_digests(batch.columns) for batch in batches if len(batch)]
        if verb == "check":
            ids = np.arange(done, dtype=np.uint64)
            np.column_stack([ids, np.concatenate(digests)]).tofile(job["report"])
        print("done", done, flush=True)


if __name__ == "__main__":
    main()
