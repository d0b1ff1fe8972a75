"""pqfeed's Python loader with its defaults. The variant is "in order", "blocks" or "exact"."""

from collections.abc import Mapping
from typing import Any

import pyarrow as pa

import pqfeed
from peers.job import Job, Scan

SHUFFLES: dict[str, Any] = {"in order": False, "blocks": "blocks", "exact": True}


def open_scan(job: Job) -> Scan:
    dataset = pqfeed.Dataset(job.folder, job.columns or None)
    loader = pqfeed.Loader(dataset, job.batch_rows, shuffle=SHUFFLES[job.variant])
    return lambda: loader


def rows_of(batch: Mapping[str, Any]) -> int:
    return len(next(iter(batch.values())))


def to_arrow(batch: Mapping[str, Any]) -> pa.Table:
    return pa.table(pqfeed.to_arrow(batch))
