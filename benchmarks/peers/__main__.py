"""Reads one epoch: python -m peers MODULE KEY=VALUE... suite/epoch.py describes the protocol."""

import importlib
import sys
from dataclasses import fields
from typing import Any

import numpy as np
import pyarrow as pa

from peers.digests import row_digests
from peers.job import Job


def main() -> None:
    given = dict(word.split("=", 1) for word in sys.argv[2:])
    numbers: dict[str, Any] = {f.name: int(given[f.name]) for f in fields(Job) if f.type is int}
    job = Job(given["variant"], given["folder"], given["columns"].split(), **numbers)
    module = importlib.import_module(f"peers.{sys.argv[1]}")
    rows_of, to_arrow = getattr(module, "rows_of", len), getattr(module, "to_arrow", pa.table)
    with pa.ipc.open_file(given["schema"]) as file:
        schema = file.schema
    print("ready", flush=True)
    input()
    scan = module.open_scan(job)
    rows, digests = 0, []
    for piece in scan():
        if not rows:
            print("first", flush=True)
        rows += rows_of(piece)
        if given["report"]:
            batches = to_arrow(piece).select(schema.names).cast(schema).to_batches()
            digests += [row_digests(batch.columns) for batch in batches if len(batch)]
    if given["report"]:
        np.concatenate(digests).tofile(given["report"])
    print("done", rows, flush=True)
    sys.stdin.read()


main()
