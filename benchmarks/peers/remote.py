"""Serves a peer that reads S3 in order: python -m peers.remote READER KEY=VALUE...

It hands over its own batches, and may read as far ahead as it likes. See suite/distant.py.
"""

import collections
import os
import sys
from collections.abc import Iterator, Sized
from concurrent.futures import Future, ThreadPoolExecutor

import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.fs

IN_FLIGHT = 256
# Polars sizes its limits in bytes by the cores: with two, one FLUX row group fills them.
POLARS_FAR_AHEAD = {
    "POLARS_ROW_GROUP_PREFETCH_KBYTES_BUDGET": str(2 << 20),
    "POLARS_INFLIGHT_INIT_BYTE_BUDGET": str(256 << 20),
    "POLARS_DOWNLOAD_CHUNK_SIZE_RANDOM_ACCESS": str(4 << 20),
}


def pyarrow_scan(address: str, columns: list[str] | None, variant: str) -> Iterator[Sized]:
    """Its own scanner, or "groups N": N row groups at once, on threads of the user's."""
    pa.set_io_thread_count(IN_FLIGHT)
    storage = pyarrow.fs.S3FileSystem(
        endpoint_override=os.environ["AWS_ENDPOINT_URL"],
        region=os.environ["AWS_REGION"],
        tls_ca_file_path=os.environ.get("AWS_CA_BUNDLE"),
    )
    eager = pa.CacheOptions(hole_size_limit=256 << 10, range_size_limit=4 << 20, lazy=False)
    options = ds.ParquetFragmentScanOptions(pre_buffer=True, cache_options=eager)
    form = ds.ParquetFileFormat(default_fragment_scan_options=options)
    dataset = ds.dataset(address.removeprefix("s3://"), format=form, filesystem=storage)
    if variant == "scanner":
        yield from dataset.to_batches(columns=columns, fragment_readahead=8)
        return
    ahead = int(variant.removeprefix("groups "))

    def split(file: ds.ParquetFileFragment) -> list[ds.ParquetFileFragment]:
        # Unlike ParquetFile, a fragment needs no HEAD, and asks for all its columns at once.
        return list(file.split_by_row_group())

    pending: collections.deque[Future[pa.Table]] = collections.deque()
    with ThreadPoolExecutor(ahead) as pool:
        for groups in pool.map(split, dataset.get_fragments()):
            for group in groups:
                pending.append(pool.submit(group.to_table, columns=columns))
                if len(pending) == ahead:
                    yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def polars_scan(address: str, columns: list[str] | None, variant: str) -> Iterator[Sized]:
    """The variant "stream", or all at once in "memory"; with " ahead", its limits are raised."""
    import polars as pl

    options = {"aws_endpoint_url": os.environ["AWS_ENDPOINT_URL"], "aws_allow_http": "true"}
    frame = pl.scan_parquet(f"{address}/", storage_options=options, credential_provider=None)
    frame = frame.select(columns or pl.all())
    if variant.startswith("memory"):
        yield frame.collect()
    else:
        yield from frame.collect_batches(engine="streaming")


def main() -> None:
    job = dict(word.split("=", 1) for word in sys.argv[2:])
    os.environ["POLARS_CONCURRENCY_BUDGET"] = str(IN_FLIGHT)
    if job["variant"].endswith(" ahead"):
        os.environ.update(POLARS_FAR_AHEAD)
    __import__(sys.argv[1])
    scan = {"pyarrow": pyarrow_scan, "polars": polars_scan}[sys.argv[1]]
    print("ready", flush=True)
    for _ in sys.stdin:
        pieces = scan(job["folder"], job["columns"].split() or None, job["variant"])
        print("done", sum(map(len, pieces)), flush=True)


if __name__ == "__main__":
    main()
