"""pqfeed on the Parquet itself: its defaults, and the shuffle that docs/shuffling.md advises."""

from typing import Any

import pqfeed.torch
from converting.job import Job, Stream
from converting.kinds import Flux, Jpegs, Table


def batches(job: Job) -> Stream:
    kind = job.kind
    options: dict[str, Any] = {"shuffle": True if isinstance(kind, Flux) else "blocks"}
    if isinstance(kind, Table):
        dense = pqfeed.Stack(kind.dense, "float32", fill=0)
        options["stack"] = {"dense": dense, "sparse": pqfeed.Stack(kind.sparse, "int32")}
        options["columns"] = ["label"]
    if isinstance(kind, Jpegs):
        options["transform"] = lambda batch: {"y": batch["label"], "x": kind.decode(batch["jpg"])}
    loader = pqfeed.torch.IterableDataset(job.address, kind.batch_rows, **options | job.settings)
    if job.state:
        loader.load_state_dict(job.state)
    return Stream((tuple(batch.values()) for batch in loader), lambda _: loader.state_dict())
