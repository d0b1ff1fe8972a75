"""Times batches on their way to a GPU, beside a loop that moves each tensor itself."""

import tempfile
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch
from numpy.random import Generator

import pqfeed.torch
from suite.datasets import MAKERS, Columns

FILES = 8
ROUNDS = 3


def large_rows(random: Generator, rows: int) -> Columns:
    width = 1 << 19
    return {"x": pa.FixedSizeListArray.from_arrays(random.random(rows * width, "f4"), width)}


# What makes the rows, and the rows of a file and of a batch.
CASES = {
    "rows of 2 MB": (large_rows, 288, 48),
    "tokens": (MAKERS["tokens"], 20_000, 64),
    "clicks": (MAKERS["clicks"], 500_000, 8192),
}


def microseconds(batches: Iterable[dict[str, Any]], moves: bool) -> float:
    start, count = time.perf_counter(), 0
    for batch in batches:
        for rows in batch.values() if moves else ():
            rows.to("cuda", non_blocking=True)
        count += 1
    torch.cuda.synchronize()
    return 1e6 * (time.perf_counter() - start) / count


def main() -> None:
    print('| data | on the CPU | `.to("cuda")` in the loop | `device="cuda"` |\n|---|--:|--:|--:|')
    for name, (make, rows, batch_size) in CASES.items():
        with tempfile.TemporaryDirectory() as folder:
            table = pa.table(make(np.random.default_rng(0), rows))
            pq.write_table(table, first := Path(folder, "0.parquet"))
            for index in range(1, FILES):
                Path(folder, f"{index}.parquet").hardlink_to(first)
            plain = pqfeed.torch.IterableDataset(folder, batch_size)
            ahead = pqfeed.torch.IterableDataset(folder, batch_size, device="cuda")
            ways = (plain, False), (plain, True), (ahead, False)
            best = np.min([[microseconds(*way) for way in ways] for _ in range(ROUNDS)], axis=0)
            print("|", " | ".join([name, *(f"{each:,.0f}" for each in best)]), "|", flush=True)


if __name__ == "__main__":
    main()
