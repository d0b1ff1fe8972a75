"""Times Python's ways to get rows, beside Hugging Face `datasets` on its converted Arrow copy.

    python benchmarks/interfaces.py [KIND...]

Both are warm, on one core. `datasets` is given the fastest of its formats for each call.
"""

import os

os.environ.update(HF_HUB_OFFLINE="1", HF_HUB_DISABLE_TELEMETRY="1")  # read when it is imported

import itertools
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import datasets
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.random import Generator
from torch.utils.data import default_collate

import pqfeed
import pqfeed.torch
from suite.datasets import MAKERS, Columns
from suite.kinds import KINDS

BATCH_ROWS = 64
WARM_UP_SECONDS = 0.4
ROUNDS = 5
ROUND_SECONDS = 0.04
# What makes the rows, how many there are, and those of a group.
DATA: dict[str, tuple[Callable[[Generator, int], Columns], int, int]] = {
    "table": (KINDS["polars"].make, 500_000, 100_000),
    "clicks": (MAKERS["clicks"], 250_000, 250_000),
    "tokens": (MAKERS["tokens"], 20_000, 10_000),
    "text": (MAKERS["text"], 20_000, 1000),
    "chat": (KINDS["chat"].make, 20_000, 1000),
    "images": (MAKERS["images"], 1000, 100),
}
Call = Callable[[], object]


def microseconds(*calls: Call) -> list[float]:
    """For each call, the mean of its best round. They take turns."""
    best = [float("inf")] * len(calls)
    for _, (index, call) in itertools.product(range(ROUNDS), enumerate(calls)):
        count, start = 0, time.process_time()
        while (spent := time.process_time() - start) < ROUND_SECONDS:
            for _ in range(1 + count // 4):
                call()
            count += 1 + count // 4
        best[index] = min(best[index], 1e6 * spent / count)
    return best


def at_random(get: Callable[[Any], object], rows: int, size: int | None) -> Call:
    shape = (100_000,) if size is None else (5000, size)
    ids = itertools.cycle(np.random.default_rng(0).integers(rows, size=shape).tolist())
    start = time.process_time()
    while time.process_time() - start < WARM_UP_SECONDS:
        get(next(ids))
    return lambda: get(next(ids))


def endless(loader: pqfeed.Loader) -> Iterator[object]:
    while True:
        yield from loader


def compare(name: str, folder: Path) -> list[str]:
    make, rows, group_rows = DATA[name]
    pq.write_table(pa.table(make(np.random.default_rng(0), rows)), folder / "0.parquet", group_rows)
    ours = pqfeed.Dataset(folder / "0.parquet")
    theirs = datasets.Dataset.from_parquet(str(folder / "0.parquet"), cache_dir=str(folder))
    formats = [theirs.with_format(each).__getitem__ for each in (None, "numpy")]
    mapped = pqfeed.torch.MapDataset(ours)
    cells = [name]
    for get, size in (
        (ours.__getitem__, None),
        (lambda ids: default_collate(mapped.__getitems__(ids)), BATCH_ROWS),  # type: ignore[arg-type]
    ):
        own, *others = microseconds(*(at_random(each, rows, size) for each in (get, *formats)))
        cells.append(f"{own:.1f} ({min(others) / own:.1f})")
    batch = ours.take(range(BATCH_ROWS))
    with pqfeed.Loader(ours, 1) as loader:
        times = microseconds(
            endless(loader).__next__,
            lambda: pqfeed.to_rows(batch),
            lambda: pqfeed.torch.to_tensors(batch),
            lambda: pqfeed.Dataset(folder / "0.parquet"),
        )
    return cells + [f"{each:.1f}" for each in times]


def conversions(folder: Path) -> dict[str, tuple[Call, Call]]:
    """Each beside the plainest call that moves the same rows."""

    def written(name: str, **options: Any) -> pqfeed.Dataset:
        make, rows, group_rows = DATA[name]
        if not (path := folder / f"{name}.parquet").exists():
            pq.write_table(pa.table(make(np.random.default_rng(0), rows)), path, group_rows)
        return pqfeed.Dataset(path, **options)

    def epoch(dataset: pqfeed.Dataset) -> Call:
        loader = pqfeed.Loader(dataset, 8192)
        return lambda: sum(1 for _ in loader)

    calls: dict[str, tuple[Call, Call]] = {}
    tokens, clicks = written("tokens"), written("clicks")
    name = next(column.name for column in tokens.columns if column.ragged_depth)
    for rows in (BATCH_ROWS, 4096):
        batch = tokens[:rows]
        copy = batch[name].pad()[0].copy
        calls[f"`pad` of {rows} rows, over a copy"] = batch[name].pad, copy
        calls[f"the same for {rows} rows of tensors"] = (
            pqfeed.torch.to_tensors(batch)[name].pad,
            copy,
        )
    stack = {"all": pqfeed.Stack([column.name for column in clicks.columns], fill=0)}
    half = np.random.default_rng(0).random(len(clicks)) < 0.5
    for title, dataset in {
        "with a `Stack` of all columns": written("clicks", columns=[], stack=stack),
        "of a slice": clicks.select(slice(1000, None)),
        "of a random half": clicks.select(half),
    }.items():
        calls[f"an epoch of `clicks` {title}, over a plain one"] = epoch(dataset), epoch(clicks)
    return calls


def main() -> None:
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    datasets.disable_progress_bars()
    titles = ["`dataset[i]`", "`MapDataset` batch", "`Loader` batch of 1", "`to_rows`"]
    print("| data |", " | ".join([*titles, "`to_tensors`", "opening"]), "|\n|---|" + "--:|" * 6)
    for name in sys.argv[1:] or DATA:
        with tempfile.TemporaryDirectory() as folder:
            print("|", " | ".join(compare(name, Path(folder))), "|", flush=True)
    print("\n| call | microseconds | ratio |\n|---|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        for title, pair in conversions(Path(folder)).items():
            own, plain = microseconds(*pair)
            print(f"| {title} | {own:,.0f} | {own / plain:.1f} |", flush=True)


if __name__ == "__main__":
    main()
