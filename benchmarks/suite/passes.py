"""One run of a contender: checked warm-up passes, then timed passes over the same rows."""

import math
import tempfile
from collections.abc import Generator
from dataclasses import replace
from pathlib import Path

from suite import session
from suite.cases import Case
from suite.contenders import CONTENDERS, STREAMING, Contender
from suite.context import Context, Run, rates
from suite.page_cache import data_files
from suite.tools import NoResultError, pinned

DEFAULT_THREADS = 8
# A virtual machine may hand evicted pages back to its host, and they are then several times slower
# to fill, whoever reads. So a cold run is the best of so many passes.
COLD_PASSES = 5


def arguments(case: Case, variant: str, folder: Path, order_file: str) -> list[str]:
    dataset = case.dataset
    values = {
        "variant": variant.removesuffix(STREAMING),
        "folder": folder,
        "order": order_file,
        "threads": case.threads,
        "batch_rows": dataset.batch_rows,
        "file_rows": dataset.file_rows,
        "group_rows": dataset.group_rows,
        "widths": " ".join(map(str, dataset.widths)),
        "shuffled": int(case.shuffled),
        "direct": int(case.cache == "direct"),
        "npy": int(dataset.values == "npy"),
    }
    return [f"{key}={value}" for key, value in values.items()]


def row_order(context: Context, case: Case) -> list[int]:
    """Shuffled, everyone follows pqfeed's permutation, which its do-nothing reader reveals."""
    ascending = list(range(case.max_rows or case.dataset.rows))
    if not case.shuffled:
        return ascending
    words, env = CONTENDERS["pqfeed"].command(context.tools)
    given = arguments(case, "null", context.store.folder(case.dataset), "")
    with session.start([*map(str, words), *given], env, context.timeout_s) as process:
        order = process.request("check", len(ascending)).reported
    if sorted(order) != ascending or order == ascending:
        raise NoResultError("failed", "pqfeed's order is not a shuffle of all rows")
    return order


def read_an_epoch(context: Context, case: Case) -> None:
    """Leaves the page cache as a user's first epoch does."""
    words, env = CONTENDERS["pqfeed"].command(context.tools)
    folder = context.store.folder(case.dataset)
    given = arguments(replace(case, threads=DEFAULT_THREADS), "paged", folder, "")
    with session.start([*map(str, words), *given], env, context.timeout_s) as process:
        process.request("read", case.dataset.rows)


def _expected(context: Context, case: Case, contender: Contender, order: list[int]) -> list[int]:
    if contender.reports == "hashes":
        hashes = context.store.hashes(case.dataset)
        return [hashes[each % len(hashes)] for each in order]
    return order if contender.reports == "ids" else []


def _check(process: session.Session, rows: int, expected: list[int]) -> session.Pass:
    done = process.request("check", rows)
    if done.reported != expected[:rows]:
        raise NoResultError("failed", "it delivered wrong samples")
    return done


def _warm_up(
    process: session.Session, rows: int, most: int, expected: list[int], seconds: float
) -> tuple[int, float]:
    """Grows the pass until it lasts `seconds`; returns its rows and the time to the first batch."""
    first_batch_s = 0.0
    while True:
        done = _check(process, rows, expected)
        first_batch_s = first_batch_s or done.first_batch_s
        if rows == most or done.wall_s >= seconds:
            return rows, first_batch_s
        rows = min(most, rows * math.ceil(1.5 * seconds / done.wall_s))


def timed_passes(
    context: Context, case: Case, folder: Path, process: session.Session, rows: int, seconds: float
) -> Generator[float, None, list[session.Pass]]:
    """Some kernels reclaim idle pages, so a warm pass that went to storage is taken again."""
    passes: list[session.Pass] = []
    retries = 3
    least = COLD_PASSES if case.cache == "cold" else 1
    while (timed_s := sum(each.wall_s for each in passes)) < seconds or len(passes) < least:
        yield timed_s
        if case.cache == "cold":
            context.store.cache.cool(folder)
        done = process.request("read", rows)
        if case.cache != "warm" or done.fetched_bytes <= 0.005 * rows * case.dataset.row_bytes:
            passes.append(done)
        elif (retries := retries - 1) < 0:
            raise NoResultError("failed", "the files do not stay in the page cache")
    return [min(passes, key=lambda each: each.wall_s)] if case.cache == "cold" else passes


def measure(
    context: Context, case: Case, contender: Contender, variant: str, seconds: float
) -> Run:
    dataset, store = case.dataset, context.store
    streaming = variant.endswith(STREAMING)
    words, env = contender.command(context.tools, streaming)
    copier = f"copier={context.tools.copier() if streaming else ''}"
    folder = store.folder(dataset, contender.layout_in(case))
    order = row_order(context, case)
    expected = _expected(context, case, contender, order)
    # A pass in order ends with a file, so that nobody decodes or reads ahead in vain.
    least = dataset.batch_rows if case.shuffled else dataset.file_rows
    rows = least if contender.slow else len(order)
    with tempfile.NamedTemporaryFile("w") as order_file:
        print(*order, file=order_file, flush=True)
        given = arguments(case, variant, folder, order_file.name)
        command = pinned([*words, *given, copier], case.cores)
        if case.cache == "cold":
            store.cache.cool(folder)
        with session.start(command, env, context.timeout_s) as process:
            idle_bytes = process.counter("status", "VmRSS") * 1024
            rows, first_batch_s = _warm_up(process, rows, len(order), expected, context.timed_s)
            passes = yield from timed_passes(context, case, folder, process, rows, seconds)
            peak_bytes = process.counter("status", "VmHWM") * 1024
            # The timed passes used what the first had learnt, such as page maps.
            if not contender.slow:
                _check(process, rows, expected)
    row_bytes = dataset.row_bytes
    payload = len(passes) * rows * row_bytes
    stored = sum(path.stat().st_size for path in data_files(folder))
    stored_per_payload = stored / (dataset.files * dataset.file_rows * row_bytes)
    fetched = sum(each.fetched_bytes for each in passes)
    if case.cache != "warm" and fetched < 0.95 * payload * min(stored_per_payload, 1):
        raise NoResultError("failed", "the reads did not come from storage")
    figures = {
        **rates(payload, sum(each.wall_s for each in passes), sum(each.cpu_s for each in passes)),
        "first_batch_s": first_batch_s,
        "peak_rss_bytes": peak_bytes,
        "stored_per_payload": stored_per_payload,
        "pass_rows": rows,
        "fetched_per_payload": fetched / payload,
    }
    if contender.program == "loader":
        batches = 3 * dataset.batch_rows * row_bytes
        figures["idle_bytes"] = idle_bytes
        figures["beyond_batches_bytes"] = peak_bytes - idle_bytes - batches
    # The kernel does not count what is copied from a mapping.
    if variant == "paged unmapped":
        figures["amplification"] = sum(each.asked_bytes for each in passes) / payload
    return figures
