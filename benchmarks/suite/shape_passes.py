"""One run of a contender on a table of suite/shapes.py: a checked pass, then timed ones.

The protocol is that of suite/session.py, except that `check` writes to the file named by `report`:
for each row delivered, its id and its digest (peers/digests.py), as two 64-bit numbers.
"""

import functools
import math
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from suite import session
from suite.cases import Case
from suite.contenders import CONTENDERS, Contender
from suite.context import Context, Run, rates
from suite.pages import stored_ranges
from suite.passes import DEFAULT_THREADS, timed_passes
from suite.shapes import Table
from suite.tools import NoResultError, pinned

WINDOW_BYTES = 256 << 20


@functools.cache
def _floor_plan(folder: Path, columns: tuple[str, ...]) -> str:
    return "".join(
        f"{index} {offset} {stored} {real}\n"
        for index, path in enumerate(sorted(folder.glob("*.parquet")))
        for offset, stored, real in stored_ranges(path, columns)
    )


def arguments(case: Case, table: Table, variant: str, folder: Path, scratch: str) -> list[str]:
    values = {
        "variant": variant,
        "folder": folder,
        "report": Path(scratch, "report"),
        "ranges": Path(scratch, "ranges"),
        "columns": " ".join(table.read),
        "codec": table.codec,
        "threads": case.threads,
        "prefetch": case.prefetch,
        "batch_rows": table.batch_rows,
        "file_rows": table.file_rows,
        "group_rows": table.group_rows,
        "shuffled": int(case.shuffled),
        "window": WINDOW_BYTES,
        "reopen": int(case.reopens),
    }
    return [f"{key}={value}" for key, value in values.items()]


def read_an_epoch(context: Context, case: Case) -> None:
    """Leaves the page cache as a user's first epoch does."""
    table = case.dataset
    assert isinstance(table, Table)
    words, env = CONTENDERS["pqfeed"].command(context.tools, shapes=True)
    folder = context.store.folder(table)
    in_order = replace(case, threads=DEFAULT_THREADS, shuffled=False)
    given = arguments(in_order, table, "paged", folder, "")
    with session.start([*map(str, words), *given], env, context.timeout_s) as process:
        process.request("read", table.rows)


def check(report: Path, rows: int, total: int, digests: NDArray[np.uint64], mixed: bool) -> None:
    ids, found = np.fromfile(report, np.uint64).reshape(-1, 2).T
    if len(ids) != rows or ids.max() >= total or (found != digests[ids % len(digests)]).any():
        raise NoResultError("failed", "it delivered wrong samples")
    in_order = np.array_equal(ids, np.arange(rows))
    if np.bincount(ids.astype(np.int64)).max() > 1 or in_order == mixed:
        raise NoResultError("failed", "it delivered the samples in a wrong order")


def measure(
    context: Context, case: Case, contender: Contender, variant: str, seconds: float
) -> Run:
    table = case.dataset
    assert isinstance(table, Table)
    words, env = contender.command(context.tools, shapes=True)
    folder = context.store.folder(table)
    with np.load(context.store.folder(replace(table, links=0)) / "_expected.npz") as expected:
        digests, row_bytes = expected["digests"], float(expected["row_bytes"])
    with tempfile.TemporaryDirectory() as scratch:
        if contender.reports == "nothing":
            Path(scratch, "ranges").write_text(_floor_plan(folder, table.read))
        command = pinned([*words, *arguments(case, table, variant, folder, scratch)], case.cores)
        with session.start(command, env, context.timeout_s) as process:
            rows = table.rows
            if contender.slow:
                unit = table.file_rows
                units = math.ceil(2 * context.timed_s / process.request("read", unit).wall_s)
                rows = unit * min(units, table.rows // unit)
            process.request("check", rows)
            if contender.reports != "nothing":
                mixed = case.shuffled or variant == "blocks"
                check(Path(scratch, "report"), rows, table.rows, digests, mixed)
            passes = yield from timed_passes(context, case, folder, process, rows, seconds)
            peak_bytes = process.counter("status", "VmHWM") * 1024
    timed_rows, cpu_s = rows * len(passes), sum(each.cpu_s for each in passes)
    figures = {
        **rates(timed_rows * row_bytes, sum(each.wall_s for each in passes), cpu_s),
        "rows_per_cpu_s": timed_rows / cpu_s,
        "peak_rss_bytes": peak_bytes,
        "pass_rows": rows,
    }
    if counted := sum(each.counted_bytes for each in passes):
        figures["read_bytes_per_row"] = counted / timed_rows
    return figures
