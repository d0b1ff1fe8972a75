"""WebDataset, with one raw file for each record. It has no state to resume from."""

import functools
import multiprocessing
import os
import tarfile
from pathlib import Path

import webdataset
from torch.utils.data import DataLoader

from converting.job import SHARD_BYTES, Job, Stream, groups
from converting.kinds import KINDS, Kind


def _write(name: str, folder: Path, path: Path) -> None:
    kind, pattern = KINDS[name](), f"{folder / path.stem}-%04d.tar"
    plain = {"encoder": False, "format": tarfile.USTAR_FORMAT, "mtime": 0}
    with webdataset.ShardWriter(pattern, 20_000, SHARD_BYTES, verbose=0, **plain) as shards:
        records = (record for table in groups(path) for record in kind.records(table))
        for key, record in enumerate(records):
            shards.write({"__key__": str(key), "bin": record.tobytes()})


def convert(kind: Kind, files: list[Path], folder: Path) -> None:
    with multiprocessing.Pool() as pool:
        pool.map(functools.partial(_write, type(kind).__name__.lower(), folder), files, 1)


def batches(job: Job) -> Stream:
    kind, place = job.kind, job.address
    if job.remote:  # by curl with signed requests, which starts far sooner than `aws s3 cp`
        signed = '--aws-sigv4 aws:amz:$AWS_REGION:s3 -u "$AWS_ACCESS_KEY_ID:$AWS_SECRET_ACCESS_KEY"'
        place = f"pipe:curl -sf {signed} {os.environ['AWS_ENDPOINT_URL']}/{place[len('s3://') :]}"
    shards = [f"{place}/{name}" for name in job.names]
    dataset = (
        webdataset.WebDataset(shards, shardshuffle=len(shards), seed=0, empty_check=False)
        .shuffle(1000)
        .batched(kind.batch_rows, lambda samples: kind.collate([each["bin"] for each in samples]))
    )
    return Stream(DataLoader(dataset, batch_size=None, num_workers=job.settings["workers"]))
