"""Polars: a "stream", everything at once in "memory", "files" one by one, or a row "group".

With " ahead", suite/readers.py raises its limits on reading ahead.
"""

import os

import polars as pl

from peers.job import Job, Scan


def open_scan(job: Job) -> Scan:
    def scan(source: str) -> pl.LazyFrame:
        if not source.startswith("s3://"):
            return pl.scan_parquet(source).select(job.columns or pl.all())
        options = {"aws_endpoint_url": os.environ["AWS_ENDPOINT_URL"], "aws_allow_http": "true"}
        frame = pl.scan_parquet(source, storage_options=options, credential_provider=None)
        return frame.select(job.columns or pl.all())

    way = job.variant.removesuffix(" ahead")
    if way == "stream":
        whole = scan(f"{job.folder}/")
        return lambda: whole.collect_batches(engine="streaming")
    if way == "memory":
        whole = scan(f"{job.folder}/")
        return lambda: [whole.collect()]
    files = list(map(scan, job.files()))
    if way == "files":
        return lambda: (file.collect() for file in files)
    if way == "files in memory":
        return lambda: (file.collect(engine="in-memory") for file in files)
    return lambda: (
        file.slice(start, job.piece_rows).collect()
        for file in files
        for start in range(0, file.select(pl.len()).collect().item(), job.piece_rows)
    )
