"""Compares pqfeed with pyarrow, Polars and DuckDB on many kinds of data, in order on one core.

    python benchmarks/kinds.py [KIND...]

Figures are medians per CPU-second, from the page cache, with the readers taking turns. A peer hands
over its own batches, of any length and in its own format, and is given the fastest of its settings.
Every reader's values are checked.
"""

import os

os.environ["POLARS_MAX_THREADS"] = "1"  # read when Polars is imported

import shutil
import statistics
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

import pqfeed
from peers import with_duckdb, with_polars, with_pyarrow
from peers.job import Job, Scan
from suite.kinds import KINDS
from suite.tools import pin

FILES = 3
ROUNDS = 7
PEERS = {
    "pyarrow": (with_pyarrow, ("group", "batch")),
    "polars": (with_polars, ("files", "files in memory", "stream")),
    "duckdb": (with_duckdb, ("group", "batch")),
}


def leaves(name: str, column: pa.Array) -> Iterator[tuple[str, pa.Array]]:
    """A column as pqfeed delivers it: one for each field of its structs."""
    if pa.types.is_struct(column.type):
        for field, values in zip(column.type, column.flatten(), strict=True):
            yield from leaves(f"{name}.{field.name}", values)
    elif pa.types.is_list(column.type):
        for leaf, values in leaves(name, column.values):
            yield leaf, pa.ListArray.from_arrays(column.offsets, values, mask=column.is_null())
    else:
        yield name, column


def check(reader: str, pieces: Iterable[Any], expected: pa.Table) -> None:
    row = 0
    for piece in pieces:
        table = pa.table(piece).select(expected.column_names).cast(expected.schema)
        if not table.equals(expected.slice(row, len(table))):
            sys.exit(f"{reader} delivers wrong values from row {row} on")
        row += len(table)
    if row != len(expected):
        sys.exit(f"{reader} delivers {row} rows of {len(expected)}")


def cpu_seconds(scan: Scan) -> float:
    start = time.process_time()
    for _ in scan():
        pass
    return time.process_time() - start


def compare(folder: Path, batch_rows: int, expected: pa.Table) -> list[dict[str, float]]:
    """For each round, the CPU time of each reader for the folder, which holds `expected`."""
    columns = expected.column_names
    group_rows = pq.read_metadata(folder / "0.parquet").row_group(0).num_rows
    loader = pqfeed.Loader(folder, batch_rows, columns=columns, threads=1)

    def ours() -> Iterator[Any]:
        loader.dataset.drop_cached_data()
        return iter(loader)

    flat = pa.concat_tables(
        pa.table(dict(leaf for name in columns for leaf in leaves(name, batch[name])))
        for batch in expected.to_batches()
    )
    check("pqfeed", map(pqfeed.to_arrow, ours()), flat)
    scans: dict[str, Scan] = {"pqfeed": ours}
    for peer, (module, variants) in PEERS.items():
        sizes = batch_rows, group_rows, batch_rows
        tried = [module.open_scan(Job(each, str(folder), columns, 1, *sizes)) for each in variants]
        scans[peer] = min(tried, key=lambda scan: min(cpu_seconds(scan), cpu_seconds(scan)))
        check(peer, scans[peer](), expected)
    return [{name: cpu_seconds(scan) for name, scan in scans.items()} for _ in range(ROUNDS)]


def write(folder: Path, kind: str) -> pa.Table:
    """Returns what the folder holds."""
    table = KINDS[kind].write(folder / "0.parquet")
    for index in range(1, FILES):
        shutil.copy(folder / "0.parquet", folder / f"{index}.parquet")
    return pa.concat_tables([table] * FILES)


def main() -> None:
    pin([max(os.sched_getaffinity(0))])
    print(f"pyarrow {pa.__version__}, Polars {pl.__version__}, DuckDB {duckdb.__version__}\n")
    print("| data | pqfeed, MB/s | pyarrow | Polars | DuckDB | pqfeed over the fastest |")
    print("|---|--:|--:|--:|--:|--:|")
    ratios = []
    for kind in sys.argv[1:] or KINDS:
        with tempfile.TemporaryDirectory() as name:
            expected = write(Path(name), kind)
            rounds = compare(Path(name), KINDS[kind].batch_rows, expected)
        times = {reader: statistics.median(each[reader] for each in rounds) for reader in rounds[0]}
        fastest = min(PEERS, key=times.__getitem__)
        # Within a round, since a virtual machine's speed changes by the second.
        ratios.append(statistics.median(each[fastest] / each["pqfeed"] for each in rounds))
        rates = " | ".join(f"{expected.nbytes / 1e6 / each:,.0f}" for each in times.values())
        print(f"| {KINDS[kind].title} | {rates} | {ratios[-1]:.2f} |", flush=True)
    print(f"\nThe geometric mean is {statistics.geometric_mean(ratios):.2f}.")


if __name__ == "__main__":
    main()
