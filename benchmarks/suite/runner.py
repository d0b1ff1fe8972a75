"""Runs a case: its readers in turn, round after round."""

import contextlib
import functools
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from suite import epoch, page_cache, pages, s3
from suite.cases import PEERS, Case
from suite.machine import touched_memory
from suite.readers import READERS
from suite.results import Entry, Figures
from suite.store import Stored
from suite.tools import ROOT, NoResultError, Tools, pinned

SMALL_PIECE_BYTES = 2 << 20
RETRIES = 3


def _is_far_behind(name: str, entries: dict[str, Entry]) -> bool:
    """Such peers would take most of the time, and decide nothing."""
    best = {peer: max(entries[peer].values("gb_per_s") or [0]) for peer in PEERS if peer in entries}
    return name in best and 2 * best[name] < max(best.values())


class Bench(contextlib.ExitStack):
    """What the cases share."""

    def __init__(self, work: Path, tools: Tools, timeout_s: float) -> None:
        super().__init__()
        self.work, self.tools, self.timeout_s = work, tools, timeout_s

    @functools.cached_property
    def server(self) -> s3.Server:
        self.tools.native("latency_relay")
        return self.enter_context(s3.Server(self.work))


class Trial:
    """One case, whose data is written on construction."""

    def __init__(self, bench: Bench, case: Case) -> None:
        self._bench, self._case = bench, case
        self._stored = Stored(case.dataset, bench.work, bench.tools)
        self._address = ""
        self._peaks: dict[tuple[str, str], int] = {}
        fitting = SMALL_PIECE_BYTES * case.dataset.rows // self._stored.payload_bytes
        self._small_rows = max(1, fitting)

    @contextlib.contextmanager
    def _environment(self) -> Iterator[dict[str, str]]:
        if self._case.storage != "s3":
            yield dict(os.environ)
            return
        with s3.relay(self._bench.server.port) as port:
            yield s3.environment(port)

    def _epoch(self, name: str, variant: str, report: str = "") -> epoch.Epoch:
        case, dataset, reader = self._case, self._case.dataset, READERS[name]
        folder = self._stored.folder(reader.form)
        words, variables = reader.command(self._bench.tools, variant)

        def prepare() -> None:
            if case.storage == "disk":
                page_cache.evict(folder)
            if not report:
                touched_memory(self._memory_for(name, variant)).close()

        with tempfile.NamedTemporaryFile("w") as plan, self._environment() as environment:
            if reader.program == "read_only":
                print(
                    pages.plan(folder, dataset.columns, variant.split()[0]), file=plan, flush=True
                )
            job = {
                "variant": variant,
                "folder": self._address or folder,
                "columns": " ".join(dataset.columns),
                "cores": case.cores,
                "rows": dataset.rows,
                "batch_rows": dataset.batch_rows,
                "group_rows": dataset.group_rows,
                "small_rows": self._small_rows,
                "schema": self._stored.schema,
                "plan": plan.name,
                "report": report,
            }
            command = pinned([*words, *(f"{k}={value}" for k, value in job.items())], case.cores)
            done = epoch.run(command, environment | variables, self._bench.timeout_s, prepare)
        if done.rows != dataset.rows:
            raise NoResultError("failed", f"it delivered {done.rows} rows of {dataset.rows}")
        self._peaks.setdefault((name, variant), done.peak_rss_bytes)
        return done

    def _memory_for(self, name: str, variant: str) -> int:
        """The reader's peak when it first ran, and for that run a guess."""
        payload = self._stored.payload_bytes
        guess = min(max(payload, 512 << 20), 1 << 30, 8 * payload)
        return self._peaks.get((name, variant), guess)

    def _file_bytes(self, name: str) -> int:
        files = page_cache.files_in(self._stored.folder(READERS[name].form))
        return sum(path.stat().st_size for path in files)

    def _measure(self, name: str, variant: str) -> Figures:
        storage, payload = self._case.storage, self._stored.payload_bytes
        for _ in range(RETRIES):
            done = self._epoch(name, variant)
            # Some kernels reclaim idle pages. The epoch has then brought them back.
            if storage != "cache" or done.disk_bytes <= 0.005 * payload + (1 << 20):
                break
        else:
            raise NoResultError("failed", "the files do not stay in the page cache")
        if storage == "disk" and done.disk_bytes < 0.95 * min(payload, self._file_bytes(name)):
            raise NoResultError("failed", "the reads did not come from the disk")
        figures = {
            "samples_per_s": done.rows / done.wall_s,
            "gb_per_s": payload / 1e9 / done.wall_s,
            "cpu_s_per_gb": done.cpu_s / (payload / 1e9),
            "first_batch_s": done.first_batch_s,
            "peak_rss_bytes": done.peak_rss_bytes,
            "disk_bytes": done.disk_bytes,
        }
        return {key: float(f"{value:.4g}") for key, value in figures.items() if value is not None}

    def _check(self, name: str, variant: str) -> None:
        """In an epoch of its own, since hashing takes longer than reading."""
        with tempfile.NamedTemporaryFile() as report:
            self._epoch(name, variant, report.name)
            found, expected = np.fromfile(report.name, np.uint64), self._stored.digests
        if not np.array_equal(np.sort(found), np.sort(expected)):
            raise NoResultError("failed", "it delivered wrong samples")
        if np.array_equal(found, expected) == (self._case.shuffled or variant == "blocks"):
            raise NoResultError("failed", "it delivered the samples in a wrong order")

    def _first_round(self, name: str, entry: Entry) -> None:
        """Tries each variant, and checks the fastest. One that fails might have been the best."""
        case = self._case
        variants = getattr(READERS[name], "shuffled" if case.shuffled else case.storage)
        runs = {variant: self._measure(name, variant) for variant in variants}
        entry.tried = {variant: run["gb_per_s"] for variant, run in runs.items()}
        entry.variant = max(runs, key=lambda variant: runs[variant]["gb_per_s"])
        if READERS[name].program != "read_only":
            self._check(name, entry.variant)
        entry.runs.append(runs[entry.variant])

    @contextlib.contextmanager
    def _in_place(self) -> Iterator[None]:
        folder = self._stored.folder()
        with contextlib.ExitStack() as stack:
            stack.callback(page_cache.evict, folder)
            if self._case.storage == "s3":
                self._address = stack.enter_context(self._bench.server.holding(folder))
            elif self._case.storage == "cache":
                # The cache's pages are as large as the reads that filled it. Plain sequential reads
                # would leave huge ones, which are kinder to pqfeed than those of an earlier job.
                page_cache.evict(folder)
                with contextlib.suppress(NoResultError):
                    self._epoch("pqfeed", "in order")
            if self._case.storage != "s3":
                # Before a cold run too, so that the first eviction frees as much as the later ones.
                page_cache.read_in(folder)
            yield

    @contextlib.contextmanager
    def _recording_failure(self, *entries: Entry) -> Iterator[None]:
        try:
            yield
        except NoResultError as error:
            reason = str(error).replace(str(self._bench.work), "WORK").replace(str(ROOT), ".")
            for entry in entries:
                entry.status, entry.reason = error.status, reason

    def run(self, names: list[str], rounds: int) -> dict[str, Entry]:
        entries = {name: Entry() for name in names}
        for name, entry in entries.items():
            with self._recording_failure(entry):
                READERS[name].command(self._bench.tools, "")
                entry.file_bytes = self._file_bytes(name)
        if not rounds:
            return entries
        with self._recording_failure(*entries.values()), self._in_place():
            for name in names * rounds:
                with self._recording_failure(entry := entries[name]):
                    if entry.status == "ok" and not entry.runs:
                        self._first_round(name, entry)
                    elif entry.status == "ok" and not _is_far_behind(name, entries):
                        entry.runs.append(self._measure(name, entry.variant))
        for name, entry in entries.items():
            rate = entry.median("gb_per_s")
            outcome = f"{rate:.3g} GB/s" if rate else f"{entry.status}: {entry.reason}"
            print(f"{self._case.name}: {name}: {outcome}", file=sys.stderr)
        return entries
