"""Times a filtered, mixed and packed stream, and buckets, against the plain block shuffle.

    python benchmarks/recipes.py FOLDER

FOLDER has the files of the suite's `tokens` dataset, and is filled with such files if it is new.
A rate is of the tokens that are delivered in an epoch of a new loader, from its construction on.
"""

import argparse
import itertools
import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import pqfeed
from suite.datasets import MAKERS

LENGTH = 2048
SEQUENCES = 32
ROWS = 64  # of about as many tokens
WEIGHTS = [0.5, 0.5]
PEER_SEQUENCES = 4096


def write(folder: Path) -> None:
    folder.mkdir(parents=True)
    for index in range(4):
        table = pa.table(MAKERS["tokens"](np.random.default_rng(index), 40_000))
        pq.write_table(table, folder / f"{index}.parquet", row_group_size=10_000)


def filter_of(files: list[str], share: float) -> list[tuple[str, str, Any]]:
    """It leaves out rows at random, so that no page can be skipped."""
    ids = np.unique(pqfeed.Dataset(files, ["id"])[:]["id"])
    return [("id", "not in", ids[np.random.default_rng(0).random(len(ids)) >= share].tolist())]


def plain(dataset: pqfeed.Dataset) -> int:
    batches = pqfeed.Loader(dataset, ROWS, shuffle="blocks")
    return sum(len(batch["input_ids"].values) for batch in batches)


def packed(sources: list[pqfeed.Dataset], strategy: Any) -> int:
    pack = pqfeed.Pack("input_ids", LENGTH, strategy)
    loader = pqfeed.Loader(pqfeed.mix(sources, WEIGHTS), SEQUENCES, shuffle="blocks", pack=pack)
    return int(sum(batch["input_ids"].size for batch in loader) - loader.stats()["padded_tokens"])


def bucketed(dataset: pqfeed.Dataset, paddings: list[float]) -> int:
    bucket = pqfeed.Bucket("input_ids", SEQUENCES * LENGTH)
    loader = pqfeed.Loader(dataset, shuffle="blocks", bucket=bucket)
    tokens = sum(len(batch["input_ids"].values) for batch in loader)
    paddings.append(1 - tokens / (tokens + loader.stats()["padded_tokens"]))
    return tokens


def streamed(halves: list[list[str]], filters: list[tuple[str, str, Any]]) -> float:
    """The rate of `datasets` after its first batch, with filters pushed down and NumPy packing."""
    import datasets

    def pack(table: pa.Table) -> pa.Table:
        tokens = table["input_ids"].combine_chunks().flatten()
        whole = tokens[: len(tokens) // LENGTH * LENGTH]
        return pa.table({"input_ids": pa.FixedSizeListArray.from_arrays(whole, LENGTH)})

    load = partial(datasets.load_dataset, "parquet", split="train", streaming=True)
    sources = [
        load(data_files=files, columns=["input_ids"], filters=filters).shuffle(seed=0)
        for files in halves
    ]
    mixed = datasets.interleave_datasets(sources, WEIGHTS, seed=0).with_format("arrow")
    features = datasets.Features({"input_ids": datasets.List(datasets.Value("int32"), LENGTH)})
    sequences = mixed.map(pack, batched=True, features=features)
    batches: Iterator[pa.Table] = sequences.iter(SEQUENCES)
    next(batches)
    start = time.perf_counter()
    tokens = sum(
        batch["input_ids"].combine_chunks().flatten().to_numpy().size
        for batch in itertools.islice(batches, PEER_SEQUENCES // SEQUENCES)
    )
    return float(tokens / (time.perf_counter() - start))


def rate(run: Callable[[], int]) -> float:
    start = time.perf_counter()
    return run() / (time.perf_counter() - start)


def main(folder: Path, rounds: int, peer: bool) -> None:
    if not folder.exists():
        write(folder)
    files = sorted(map(str, folder.glob("*.parquet")))
    halves = [files[: len(files) // 2], files[len(files) // 2 :]]
    dataset, paddings = pqfeed.Dataset(files, ["input_ids"]), list[float]()
    filters = {share: filter_of(files, share) for share in (1, 0.9, 0.5)}
    runs = {"plain block shuffle": partial(plain, dataset)}
    runs["buckets"] = partial(bucketed, dataset, paddings)
    for share, strategy in [(1, "concat"), (0.9, "concat"), (0.9, "best_fit"), (0.5, "concat")]:
        sources = [pqfeed.Dataset(half, ["input_ids"], filters=filters[share]) for half in halves]
        runs[f"{share:.0%} kept, mixed, {strategy}"] = partial(packed, sources, strategy)
    rates = np.array([[rate(run) for run in runs.values()] for _ in range(rounds + 1)])[1:]
    for name, own in zip(runs, rates.T, strict=True):
        ratio = statistics.median(own / rates[:, 0])
        print(f"{name:32}{statistics.median(own) / 1e6:8.1f} M tokens/s{ratio:6.0%} of plain")
    print(f"padding in buckets: {paddings[0]:.1%}")
    if peer:
        theirs = max(streamed(halves, filters[0.9]) for _ in range(2))
        ours = statistics.median(rates[:, list(runs).index("90% kept, mixed, concat")])
        print(f"datasets, 90% kept: {theirs / 1e6:.1f} M tokens/s; pqfeed is {ours / theirs:.0f}x")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Time training recipes.")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--no-peer", dest="peer", action="store_false", help="leave out datasets")
    main(**vars(parser.parse_args()))
