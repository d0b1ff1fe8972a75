"""pyarrow: from mapped files, by its dataset "scanner", or "ahead N" with N row groups at once.

With " wide", it merges requests as its own formula advises for the relay's latency and speed.
"""

import os
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.fs
import pyarrow.parquet as pq

from peers.ahead import map_ahead
from peers.job import Job, Scan


def _dataset(job: Job) -> ds.Dataset:
    folder, storage = job.folder, None
    if folder.startswith("s3://"):
        pa.set_io_thread_count(256)
        storage = pyarrow.fs.S3FileSystem(
            endpoint_override=os.environ["AWS_ENDPOINT_URL"], region=os.environ["AWS_REGION"]
        )
    gap = 256 << 10 if storage else 8 << 10
    eager = pa.CacheOptions(hole_size_limit=gap, range_size_limit=4 << 20, lazy=False)
    if job.variant.endswith(" wide"):
        eager = pa.CacheOptions.from_network_metrics(30, 50)
    options = ds.ParquetFragmentScanOptions(pre_buffer=True, cache_options=eager)
    form = ds.ParquetFileFormat(default_fragment_scan_options=options)
    return ds.dataset(folder.removeprefix("s3://"), format=form, filesystem=storage)


def open_scan(job: Job) -> Scan:
    pa.set_cpu_count(job.cores)
    columns, threads = job.columns or None, job.cores > 1
    if job.variant == "scanner":
        dataset = _dataset(job)
        return lambda: dataset.to_batches(columns=columns, fragment_readahead=8)
    if job.variant.startswith("ahead"):
        ahead = int(job.variant.split()[1])
        pool = ThreadPoolExecutor(ahead)
        # Unlike ParquetFile, a fragment needs no HEAD, and asks for all its columns at once.
        split = pool.map(lambda file: file.split_by_row_group(), _dataset(job).get_fragments())
        groups = [group for file in split for group in file]
        return lambda: map_ahead(pool, lambda group: group.to_table(columns=columns), groups, ahead)
    files = [pq.ParquetFile(path, memory_map=True) for path in job.files()]
    if job.variant == "group":
        return lambda: (
            file.read_row_group(group, columns, use_threads=threads)
            for file in files
            for group in range(file.num_row_groups)
        )
    return lambda: (
        piece
        for file in files
        for piece in file.iter_batches(job.piece_rows, None, columns, use_threads=threads)
    )
