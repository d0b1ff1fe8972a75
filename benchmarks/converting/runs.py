"""Starting the worker, and watching it."""

import contextlib
import json
import math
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

from converting.catalog import CORES, Loader
from converting.processes import memory_bytes
from suite import s3
from suite.machine import touched_memory
from suite.tools import (
    ALLOCATORS,
    SETUP_SECONDS,
    NoResultError,
    output,
    peer_variables,
    python_variables,
    venv_commands,
)

Answer = dict[str, Any]
_NO_S3 = 1  # a loopback port where nothing listens
_TOUCHED_BYTES = 2 << 30  # about the most that a run adds to the page cache and to its own memory
_FIXED = {
    "OMP_NUM_THREADS": "1",  # as DataLoader sets it in workers
    "AWS_ALLOW_HTTP": "true",
    "AWS_DEFAULT_REGION": "us-east-1",
    "HF_HUB_OFFLINE": "1",
    "HF_UPDATE_DOWNLOAD_COUNTS": "0",
    "HF_DATASETS_DISABLE_PROGRESS_BARS": "1",
    "LITDATA_DISABLE_VERSION_CHECK": "1",
    "LITDATA_ASYNC_DOWNLOAD_CONCURRENCY": "64",
    "LANCE_CPU_THREADS": str(CORES),  # it would leave two cores unused
}


def interpreter(work: Path, loader: Loader) -> Path:
    """Makes the loader's venv if need be."""
    if loader.venv is None:
        return Path(sys.executable)
    venv, wanted = work / f"venv-{loader.venv}", Path(__file__).with_name(f"{loader.venv}.txt")
    for command in venv_commands(venv, wanted, "--system-site-packages", "--without-pip"):
        output(command, SETUP_SECONDS)
    return venv / "bin/python"


def versions(python: Path) -> dict[str, str]:
    names = (
        "litdata mosaicml-streaming webdataset datasets pylance s3dlio torch torchvision pyarrow"
    )
    words = ["-m", "pip", "list", "--disable-pip-version-check", "--format=json"]
    found = json.loads(output([python, *words], 60))
    return {each["name"]: each["version"] for each in found if each["name"] in names.split()}


@dataclass(frozen=True)
class Place:
    address: str
    names: list[str]  # of the files there
    port: int = _NO_S3


@dataclass(frozen=True)
class Mode:
    checks: bool = False  # each row, and also saves a state and watches the memory
    keeps_freed_memory: bool = True  # which is faster for the peers
    limit_s: float = math.inf  # an epoch that would take longer is cut


def _environment(loader: Loader, port: int, scratch: str, mode: Mode) -> dict[str, str]:
    env = s3.environment(port) | _FIXED
    env |= dict.fromkeys(("S3_ENDPOINT_URL", "AWS_ENDPOINT"), env["AWS_ENDPOINT_URL"])
    env |= dict.fromkeys(("HOME", "TMPDIR", "HF_HOME"), scratch)  # no run finds another's cache
    env |= peer_variables() if loader.is_peer else python_variables()
    return {name: env[name] for name in env if mode.keeps_freed_memory or name not in ALLOCATORS}


@contextlib.contextmanager
def _empty(folder: Path) -> Iterator[str]:
    """Under one name, since LitData resumes only with its cache in the same place."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    try:
        yield str(folder)
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _ask(
    work: Path, loader: Loader, port: int, mode: Mode, timeout_s: float, **request: Any
) -> tuple[Answer, list[list[int]]]:
    """The worker's answer, and samples of the memory of its processes."""
    words = [str(interpreter(work, loader)), "-m", "converting.worker"]
    with _empty(work / f"run-{os.getpid()}") as scratch, Path(scratch, "log").open("w") as log:
        Path(scratch, "request").write_bytes(pickle.dumps({"module": loader.module, **request}))
        answer, deadline = Path(scratch, "answer"), time.monotonic() + timeout_s
        process = subprocess.Popen(
            [*words, scratch],
            env=_environment(loader, port, scratch, mode),
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )

        def until(path: Path) -> Iterator[None]:
            while process.poll() is None and not path.exists():
                if time.monotonic() > deadline:
                    raise NoResultError("timed out", f"no answer in {timeout_s:g} s")
                time.sleep(0.05)
                yield

        try:
            assert process.stdin
            with process.stdin, touched_memory(_TOUCHED_BYTES):
                list(until(Path(scratch, "ready")))
            memory = [memory_bytes(process.pid) for _ in until(answer) if mode.checks]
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
        return pickle.loads(answer.read_bytes()), memory


def convert(
    work: Path, loader: Loader, kind: str, files: list[Path], folder: Path, codec: str | None
) -> float:
    """Gives the seconds that it took."""
    request = {"kind": kind, "files": files, "folder": folder} | ({"codec": codec} if codec else {})
    return float(_ask(work, loader, _NO_S3, Mode(), SETUP_SECONDS, **request)[0]["seconds"])


def epoch(
    work: Path, loader: Loader, place: Place, mode: Mode, timeout_s: float, **job: Any
) -> Answer:
    job |= {"address": place.address, "names": place.names}
    job |= {"checks": mode.checks, "limit_s": mode.limit_s}
    # One that was expected to end in time is not lost to a slow moment.
    timeout_s = min(1.5 * timeout_s, 30 + mode.limit_s)
    answer, memory = _ask(work, loader, place.port, mode, timeout_s, **job)
    # A forked worker begins with its parent's memory, which it shares.
    added = (sum(max(0, size - answer["idle_bytes"]) for size in sizes) for sizes in memory)
    return answer | {"memory_bytes": max(added, default=0)}
