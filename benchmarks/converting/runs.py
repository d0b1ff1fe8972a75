"""Starting the worker, watching it, and checking what it delivered."""

import contextlib
import json
import os
import pickle
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from converting.catalog import Loader, Settings
from converting.check import Expected
from converting.processes import memory_bytes
from suite import s3
from suite.page_cache import evict
from suite.tools import NoResultError, output, peer_variables, python_variables

NO_S3 = 1  # a loopback port where nothing listens
# A virtual machine hands free memory back after 2 s, and then takes longer to touch it. The pause
# covers the imports, so that a loader that imports little does not get the last run's pages.
_PAUSE_S = 2.2
_FIXED = {
    "OMP_NUM_THREADS": "1",  # as DataLoader sets it in workers
    "AWS_ALLOW_HTTP": "true",
    "AWS_DEFAULT_REGION": "us-east-1",
    "HF_HUB_OFFLINE": "1",
    "HF_UPDATE_DOWNLOAD_COUNTS": "0",
    "HF_DATASETS_DISABLE_PROGRESS_BARS": "1",
    "LITDATA_DISABLE_VERSION_CHECK": "1",
    "LITDATA_ASYNC_DOWNLOAD_CONCURRENCY": "64",
    "LANCE_CPU_THREADS": str(len(os.sched_getaffinity(0))),  # it would leave two cores unused
}


def interpreter(work: Path, loader: Loader) -> Path:
    """Makes the loader's venv if need be."""
    if loader.venv is None:
        return Path(sys.executable)
    venv, wanted = work / f"venv-{loader.venv}", Path(__file__).with_name(f"{loader.venv}.txt")
    python, stamp = venv / "bin/python", venv / wanted.name
    if not stamp.exists() or stamp.read_text() != wanted.read_text():
        output([sys.executable, "-m", "venv", "--system-site-packages", "--without-pip", venv], 60)
        install = ["install", "--disable-pip-version-check", "--only-binary=:all:", "-r"]
        output([python, "-m", "pip", *install, wanted], 1800)
        shutil.copy(wanted, stamp)
    return python


def versions(python: Path) -> dict[str, str]:
    names = (
        "litdata mosaicml-streaming webdataset datasets pylance s3dlio torch torchvision pyarrow"
    )
    words = ["-m", "pip", "list", "--disable-pip-version-check", "--format=json"]
    found = json.loads(output([python, *words], 60))
    return {each["name"]: each["version"] for each in found if each["name"] in names.split()}


def _environment(loader: Loader, port: int, scratch: str) -> dict[str, str]:
    env = s3.environment(port) | _FIXED
    env |= dict.fromkeys(("S3_ENDPOINT_URL", "AWS_ENDPOINT"), env["AWS_ENDPOINT_URL"])
    env |= dict.fromkeys(("HOME", "TMPDIR", "HF_HOME"), scratch)  # no run finds another's cache
    return env | (peer_variables() if loader.venv else python_variables())


@contextlib.contextmanager
def _empty(folder: Path) -> Iterator[str]:
    """Under one name, since LitData resumes only with its cache in the same place."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    try:
        yield str(folder)
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def ask(work: Path, loader: Loader, port: int, timeout_s: float, **request: Any) -> dict[str, Any]:
    """The worker's answer, with samples of the memory of its processes."""
    words = [str(interpreter(work, loader)), "-m", "converting.worker"]
    with _empty(work / "run") as scratch, Path(scratch, "log").open("w") as log:
        Path(scratch, "request").write_bytes(pickle.dumps({"module": loader.module, **request}))
        answer, memory, deadline = Path(scratch, "answer"), [], time.monotonic() + timeout_s
        process = subprocess.Popen(
            [*words, scratch],
            env=_environment(loader, port, scratch),
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
        try:
            while process.poll() is None and not answer.exists():
                if time.monotonic() > deadline:
                    raise NoResultError("timed out", f"no answer in {timeout_s:g} s")
                memory.append(memory_bytes(process.pid))
                time.sleep(0.05)
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(loader.exit_s)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        if not answer.exists():
            printed = Path(log.name).read_text().strip() or f"status {process.returncode}"
            print(printed[-3000:], file=sys.stderr)
            raise NoResultError("failed", printed.splitlines()[-1])
        return {**pickle.loads(answer.read_bytes()), "memory": memory}


@dataclass(frozen=True)
class Case:
    """One loader on one dataset in one store. `cached` is what to evict before a run."""

    work: Path
    loader: Loader
    kind: str
    address: str
    names: list[str]
    port: int
    cached: Path
    expected: Expected
    limit_s: float

    def _read(self, settings: Settings, state: bytes | None) -> dict[str, Any]:
        evict(self.cached)
        job = {"address": self.address, "names": self.names, "rows": len(self.expected)}
        job |= {"kind": self.kind, "settings": settings, "state": state, "limit_s": self.limit_s}
        job["not_before"] = time.monotonic() + _PAUSE_S
        answer = ask(self.work, self.loader, self.port, 20 + self.limit_s, **job)
        try:
            self.expected.check(answer["digests"], whole=not answer["cut"])
        except ValueError as error:
            raise NoResultError("failed", str(error)) from None
        return answer

    def epoch(self, settings: Settings) -> tuple[dict[str, Any], dict[str, Any]]:
        """The figures, and the answer to resume from."""
        answer = self._read(settings, None)
        answer["cpu_s"] -= answer["check_s"]
        if settings.get("workers") == 0:  # it stood still during the check
            answer["wall_s"] -= answer["check_s"]
        rows, idle = len(answer["digests"]), answer["idle_bytes"]
        # A forked worker begins with its parent's memory, which it shares.
        added = (sum(max(0, size - idle) for size in sizes) for sizes in answer["memory"])
        figures = {key: answer[key] for key in ("cut", "wall_s", "check_s", "first_batch_s")}
        total, first = len(self.expected), answer["first_rows"]

        def whole(at_first: float, at_end: float) -> float:
            """An epoch that was cut would have gone on at its pace since the first batch."""
            return float(at_end + (at_end - at_first) * (total - rows) / max(1, rows - first))

        figures |= {
            "rows": rows,
            "samples_per_s": total / whole(answer["first_batch_s"], answer["wall_s"]),
            "cpu_s": whole(answer["first_cpu_s"], answer["cpu_s"]),
            "memory_bytes": max(added),
            "mixing": self.expected.mixing(answer["digests"]),
        }
        return figures, answer

    def resume(self, settings: Settings, epoch: dict[str, Any]) -> dict[str, Any]:
        """It is exact if the first batch has the rows that came next in the epoch."""
        answer = self._read(settings, epoch["state"])
        came = epoch["digests"][epoch["state_rows"] :][: len(answer["digests"])]
        return {"seconds": answer["first_batch_s"], "exact": set(came) == set(answer["digests"])}
