"""Hugging Face datasets on Arrow files, mapped or streamed, a batch at a time in Arrow's form."""

import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import datasets
import pyarrow as pa
import s3fs  # noqa: F401 (imported before the clock starts, like the rest)
from torch.utils.data import DataLoader, IterableDataset, get_worker_info
from torchdata.stateful_dataloader import StatefulDataLoader

from converting.job import SHARD_BYTES, Job, Stream, ahead, groups
from converting.kinds import Batch, Kind


def convert(kind: Kind, files: list[Path], folder: Path) -> None:
    table = pa.concat_tables(kind.to_arrow(group) for path in files for group in groups(path))
    datasets.config.DEFAULT_MAX_BATCH_SIZE = max(1000, kind.batch_rows)
    # A given fingerprint saves hashing the data.
    datasets.Dataset(table, fingerprint="0").save_to_disk(folder, max_shard_size=SHARD_BYTES)


def _mapped(job: Job) -> Stream:
    """From S3, this downloads everything first."""
    dataset = datasets.load_from_disk(job.address).with_format("arrow")
    if job.settings["backend"] == "thread":
        threads = job.settings["workers"]
        taken = ahead(lambda rows: job.kind.from_arrow(dataset[rows]), job.permuted(), threads)
        return Stream(taken, lambda steps: steps)
    loader = DataLoader(
        dataset,
        batch_size=None,
        sampler=job.permuted(),
        num_workers=job.settings["workers"],
        collate_fn=job.kind.from_arrow,
    )
    return Stream(loader, lambda steps: steps)


class _Batches(IterableDataset[Batch]):
    """`iter` is the fastest way through a stream, but leaves it to us to share the files out."""

    def __init__(self, job: Job) -> None:
        files = [f"{job.address}/{name}" for name in job.names if name.endswith(".arrow")]
        self._all = datasets.load_dataset("arrow", data_files=files, split="train", streaming=True)
        self._job = job

    @functools.cached_property
    def _rows(self) -> Any:
        worker = get_worker_info()
        mine = self._all.shard(worker.num_workers, worker.id) if worker else self._all
        size = max(1000, self._job.settings["buffer"] * self._job.kind.batch_rows)
        return mine.shuffle(seed=0, buffer_size=size).with_format("arrow")

    def __iter__(self) -> Iterator[Batch]:
        return map(self._job.kind.from_arrow, self._rows.iter(self._job.kind.batch_rows))

    def state_dict(self) -> Any:
        return self._rows.state_dict()

    def load_state_dict(self, state: Any) -> None:
        self._rows.load_state_dict(state)


def _streamed(job: Job) -> Stream:
    loader: Any = StatefulDataLoader(
        _Batches(job),
        batch_size=None,
        num_workers=job.settings["workers"],
        snapshot_every_n_steps=job.middle_step,
    )
    if job.state:
        loader.load_state_dict(job.state)
    return Stream(loader, lambda _: loader.state_dict())


def batches(job: Job) -> Stream:
    return _streamed(job) if "buffer" in job.settings else _mapped(job)
