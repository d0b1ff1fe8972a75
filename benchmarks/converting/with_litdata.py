"""LitData. Its TokensLoader is its fastest way to read records of one length, a table's too."""

import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import boto3  # noqa: F401 (imported before the clock starts, like the rest)
import litdata
import obstore  # noqa: F401
from litdata.streaming import downloader

from converting.job import SHARD_BYTES, Job, Stream, groups
from converting.kinds import KINDS, Kind

# The benchmark's server has no TLS, and LitData has no option for that.
downloader._OBSTORE_CLIENT_OPTIONS["allow_http"] = True


def _items(name: str, path: Path) -> Iterator[Any]:
    kind = KINDS[name]()
    for records in map(kind.records, groups(path)):
        if kind.width:  # runs of whole records, which the reader cuts apart again
            run = (1 << 20) // records[0].nbytes
            yield from (records[at : at + run].ravel() for at in range(0, len(records), run))
        else:
            yield from map(bytes, records)


def convert(kind: Kind, files: list[Path], folder: Path, codec: str | None = None) -> None:
    litdata.optimize(
        functools.partial(_items, type(kind).__name__.lower()),
        [str(path) for path in files],
        output_dir=str(folder),
        chunk_bytes=SHARD_BYTES // 4,
        item_loader=litdata.TokensLoader() if kind.width else None,
        compression=codec,
        compression_level="chunk" if codec else None,
        start_method="fork",
        verbose=False,
    )


def batches(job: Job) -> Stream:
    kind = job.kind
    dataset = litdata.StreamingDataset(
        job.address,
        cache_dir=str(job.scratch) if job.remote else None,
        item_loader=litdata.TokensLoader(kind.width) if kind.width else None,
        shuffle=True,
        max_pre_download=job.settings.get("ahead", 2),
        max_cache_size="100GB",
    )
    loader = litdata.StreamingDataLoader(
        dataset,
        batch_size=kind.batch_rows,
        num_workers=job.settings["workers"],
        backend=job.settings["backend"],
        collate_fn=kind.collate,
    )
    if job.state:
        loader.load_state_dict(job.state)
    return Stream(loader, lambda _: loader.state_dict())
