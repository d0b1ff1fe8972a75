"""MosaicML Streaming, with each record as bytes, its cheapest encoding."""

import functools
import multiprocessing
import os
from pathlib import Path

import boto3  # noqa: F401 (imported before the clock starts, like the rest)
import streaming
from streaming.base.util import merge_index
from torch.utils.data import DataLoader

from converting.job import SHARD_BYTES, Job, Stream, groups
from converting.kinds import KINDS, Batch, Kind


def _write(name: str, folder: Path, codec: str | None, path: Path) -> None:
    kind, out = KINDS[name](), str(folder / path.stem)
    with streaming.MDSWriter(
        out=out, columns={"record": "bytes"}, compression=codec, size_limit=SHARD_BYTES
    ) as mds:
        for records in map(kind.records, groups(path)):
            for record in records:
                mds.write({"record": record.tobytes()})


def convert(kind: Kind, files: list[Path], folder: Path, codec: str | None = None) -> None:
    with multiprocessing.Pool() as pool:
        pool.map(functools.partial(_write, type(kind).__name__.lower(), folder, codec), files, 1)
    merge_index(str(folder), keep_local=True)


def batches(job: Job) -> Stream:
    kind = job.kind

    def collate(samples: list[dict[str, bytes]]) -> Batch:
        return kind.collate([sample["record"] for sample in samples])

    options = {"num_workers": job.settings["workers"], "collate_fn": collate}
    if job.settings["by_index"]:  # which spares local files the locks of downloading
        local = streaming.LocalDataset(job.address)
        steps = [rows.tolist() for rows in job.permuted()]
        return Stream(DataLoader(local, batch_sampler=steps, **options), lambda steps: steps)
    dataset = streaming.StreamingDataset(
        remote=job.address if job.remote else None,
        local=f"{job.scratch}-{os.getpid()}" if job.remote else job.address,
        batch_size=kind.batch_rows,
        shuffle=True,
        predownload=max(16_384, 8 * kind.batch_rows),
    )
    # Forked workers would share the connection that fetched the index, and mix their shards up.
    dataset.streams[0]._downloader.clean_up()
    loader = streaming.StreamingDataLoader(dataset, batch_size=kind.batch_rows, **options)
    if job.state:
        loader.load_state_dict(job.state)
    return Stream(loader, lambda _: loader.state_dict())
