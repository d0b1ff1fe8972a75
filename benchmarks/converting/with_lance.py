"""Lance, by `take` in an exact order, or by its sampler, which shuffles only whole batches."""

import os
from pathlib import Path

import lance
import pyarrow as pa
from lance.sampler import ShardedBatchSampler

from converting.job import Job, Stream, ahead, groups
from converting.kinds import Kind


def convert(kind: Kind, files: list[Path], folder: Path) -> None:
    """It takes no codec, since Lance ignores one for lists of a fixed length."""
    tables = (kind.to_arrow(group) for path in files for group in groups(path))
    schema = kind.to_arrow(next(groups(files[0]))).schema
    parts = (part for table in tables for part in table.to_batches())
    lance.write_dataset(pa.RecordBatchReader.from_batches(schema, parts), folder)


def batches(job: Job) -> Stream:
    kind, threads = job.kind, job.settings["threads"]
    if job.remote:
        os.environ["LANCE_IO_THREADS"] = "256"  # 64 by default
    dataset = lance.dataset(job.address)
    if "ahead" not in job.settings:
        taken = ahead(lambda rows: kind.from_arrow(dataset.take(rows)), job.permuted(), threads)
        return Stream(taken, lambda steps: steps)
    sampler = ShardedBatchSampler(0, 1, randomize=True)
    # Reading several batches together saves requests, and shuffles still less.
    size, together = kind.batch_rows, job.settings["together"]
    ahead_reads = max(2, job.settings["ahead"] // together)
    runs = sampler(dataset, batch_size=size * together, batch_readahead=ahead_reads)
    read = (run.slice(at, size) for run in runs for at in range(0, len(run), size))
    return Stream(ahead(kind.from_arrow, read, threads))
