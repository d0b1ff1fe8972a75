"""Measures how a loader uses its cores, and what an exact shuffle costs beyond the budget."""

import multiprocessing
import os
import statistics
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from multiprocessing.connection import Connection
from multiprocessing.synchronize import Event
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.random import Generator

import pqfeed
from suite.datasets import MAKERS, Columns
from suite.tools import pin

CORES = sorted(os.sched_getaffinity(0))
# Many cores get more data, or an epoch would be mostly its start and its end.
COPIES = max(len(CORES) // 4, 1)
ROUNDS = max(7 // COPIES, 3)


def nested(random: Generator, rows: int) -> Columns:
    """Twenty sentences a row, of about twenty tokens."""
    ends = np.cumsum([0, *random.integers(1, 40, 20 * rows)])
    sentences = pa.ListArray.from_arrays(ends, (random.zipf(1.2, ends[-1]) % 50_000).astype("i4"))
    return {"sentences": pa.ListArray.from_arrays(np.arange(rows + 1) * 20, sentences)}


# What makes the rows, the number of files, and the rows of a file, of a group and of a batch.
CASES: dict[str, tuple[Callable[[Generator, int], Columns], int, int, int, int]] = {
    "text": (MAKERS["text"], 12, 20_000, 1000, 256),
    "nested lists": (nested, 12, 30_000, 10_000, 64),
    "table": (MAKERS["clicks"], 8, 500_000, 250_000, 8192),
    "small files": (MAKERS["text"], 2000, 100, 100, 256),
    "one row group": (MAKERS["text"], 1, 200_000, 200_000, 256),
    "tokens": (MAKERS["tokens"], 12, 20_000, 10_000, 64),
}


def write(folder: Path, case: str) -> None:
    make, files, rows, group_rows, _ = CASES[case]
    table = pa.table(make(np.random.default_rng(0), rows))
    pq.write_table(table, folder / "0.parquet", group_rows)
    for index in range(1, files * COPIES):
        (folder / f"{index}.parquet").hardlink_to(folder / "0.parquet")


def epoch(loader: pqfeed.Loader) -> tuple[float, float]:
    """Its wall time and its CPU time."""
    loader.dataset.drop_cached_data()
    wall, cpu = time.perf_counter(), time.process_time()
    for _ in loader:
        pass
    return time.perf_counter() - wall, time.process_time() - cpu


def read_on_one_core(folder: Path, options: dict[str, Any], warm: Event) -> None:
    pin(CORES[:1])
    loader = pqfeed.Loader(folder, threads=16, **options)
    epoch(loader)
    warm.set()
    epoch(loader)
    warm.clear()
    time.sleep(1)  # its threads must outlast the last look at them


def is_runnable_worker(stat: Path) -> bool:
    try:
        return "(pqfeed-worker) R" in stat.read_text()
    except OSError:  # the thread has ended
        return False


def runnable_threads(folder: Path, options: dict[str, Any]) -> float:
    """Of 16 that share one core, where each one that has work is waiting for it."""
    context = multiprocessing.get_context("spawn")
    warm = context.Event()
    child = context.Process(target=read_on_one_core, args=(folder, options, warm))
    child.start()
    if not warm.wait(120):
        sys.exit("the loader did not finish an epoch")
    pin(CORES[1:])
    threads, counts = list(Path(f"/proc/{child.pid}/task").glob("*/stat")), []
    while warm.is_set():
        counts.append(sum(map(is_runnable_worker, threads)))
        time.sleep(0.002)
    child.join()
    pin(CORES)
    return statistics.mean(counts)


def read_when_told(folder: Path, options: dict[str, Any], core: int, pipe: Connection) -> None:
    pin([core])
    loader = pqfeed.Loader(folder, threads=1, **options)
    while pipe.recv():
        pipe.send(epoch(loader))


def scaling(folder: Path, options: dict[str, Any]) -> tuple[float, float, float]:
    """Over one thread on one core: the speed of the defaults on all cores, that of a process with
    one thread on each core, which is what the machine allows, and the defaults' CPU time.
    """
    context = multiprocessing.get_context("spawn")
    pipes = []
    for core in CORES:
        own, other = context.Pipe()
        context.Process(
            target=read_when_told, args=(folder, options, core, other), daemon=True
        ).start()
        pipes.append(own)

    def side_by_side(count: int) -> Any:
        for pipe in pipes[:count]:
            pipe.send(True)
        return np.mean([pipe.recv() for pipe in pipes[:count]], axis=0)

    default = pqfeed.Loader(folder, **options)
    rounds = [(side_by_side(1), side_by_side(len(CORES)), epoch(default)) for _ in range(ROUNDS)]
    for pipe in pipes:
        pipe.send(False)
    one, apart, together = np.min(rounds, axis=0)
    return one[0] / together[0], len(CORES) * one[0] / apart[0], together[1] / one[1]


def exact_shuffle(folder: Path, batch_size: int) -> float:
    """Its CPU time over that of reading in order, where the rows take 2.5 times the budget."""
    plain = pqfeed.Loader(folder, batch_size)
    in_order = min(epoch(plain)[1] for _ in range(3))
    memory = int(plain.stats()["payload_bytes"] / 3 / 2.5)
    shuffled = pqfeed.Loader(folder, batch_size, shuffle=True, memory=memory)
    return min(epoch(shuffled)[1] for _ in range(2)) / in_order


def main() -> None:
    if len(CORES) < 2:
        sys.exit("this needs two cores")
    warnings.filterwarnings("ignore", "a shuffle buffer|shuffling single")
    speeds = f"speed on {len(CORES)} cores | of separate processes"
    print(f"| data | order | threads at work, of 16 | {speeds} | CPU time |")
    print("|---|---|--:|--:|--:|--:|")
    for case in sys.argv[1:] or CASES:
        batch_size = CASES[case][-1]
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            write(folder, case)
            for shuffle, order in ((False, "in order"), ("blocks", "blocks")):
                options = {"batch_size": batch_size, "shuffle": shuffle}
                threads = runnable_threads(folder, options)
                ratios = " | ".join(f"{ratio:.2f}" for ratio in scaling(folder, options))
                print(f"| {case} | {order} | {threads:.1f} | {ratios} |", flush=True)
            if case == "tokens":
                cost = exact_shuffle(folder, batch_size)
                print(f"\nThe exact shuffle of tokens takes {cost:.1f} times the CPU.")


if __name__ == "__main__":
    main()
