"""A first epoch in a new process, timed from outside so that one stopwatch serves every language.

The process is given KEY=VALUE arguments (see suite/runner.py), and prints `ready` once it has
started and imported. After a line of input it opens the dataset and reads all of it. It prints
`first` at its first rows, if it delivers any, and then `done` and the number of rows. If `report`
names a file, it first writes the digest of each row there (peers/digests.py), as 64-bit numbers.
"""

import subprocess
import tempfile
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from suite.tools import NoResultError, last_line


@dataclass(frozen=True)
class Epoch:
    rows: int
    wall_s: float
    cpu_s: float
    first_batch_s: float | None
    disk_bytes: int
    peak_rss_bytes: int


def _counter(pid: int, file: str, key: str) -> int:
    lines = Path(f"/proc/{pid}/{file}").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(f"{key}:"))


def _timed(process: "subprocess.Popen[str]", prepare: Callable[[], None]) -> Epoch:
    def reply() -> str:
        assert process.stdout
        if not (line := process.stdout.readline()):
            raise EOFError
        return line.strip()

    if (line := reply()) != "ready":
        raise NoResultError("failed", f"it said {line[:80]!r}")
    prepare()
    pid, first_batch_s = process.pid, None
    cpu_clock = (~pid << 3) | 2  # what clock_getcpuclockid returns on Linux
    cpu, fetched = time.clock_gettime(cpu_clock), _counter(pid, "io", "read_bytes")
    start = time.perf_counter()
    print(file=process.stdin, flush=True)
    while (line := reply()) == "first":
        first_batch_s = time.perf_counter() - start
    wall_s = time.perf_counter() - start
    if not line.startswith("done "):
        raise NoResultError("failed", f"it said {line[:80]!r}")
    return Epoch(
        rows=int(line.split()[1]),
        wall_s=wall_s,
        cpu_s=time.clock_gettime(cpu_clock) - cpu,
        first_batch_s=first_batch_s,
        disk_bytes=_counter(pid, "io", "read_bytes") - fetched,
        peak_rss_bytes=_counter(pid, "status", "VmHWM") * 1024,
    )


def run(
    words: list[str], env: dict[str, str], timeout: float, prepare: Callable[[], None]
) -> Epoch:
    """Calls `prepare` just before the clock starts."""
    pipe, deadline = subprocess.PIPE, time.monotonic() + timeout
    with tempfile.TemporaryFile("w+", errors="replace") as errors:
        process = subprocess.Popen(
            words, stdin=pipe, stdout=pipe, stderr=errors, text=True, env=env
        )
        alarm = threading.Timer(timeout, process.kill)
        alarm.start()
        try:
            return _timed(process, prepare)
        except (EOFError, OSError):
            if time.monotonic() >= deadline:
                raise NoResultError("timed out", f"after {timeout:g} s") from None
            status = process.wait()
            errors.seek(0)
            raise NoResultError("failed", f"exit {status}: {last_line(errors.read())}") from None
        finally:
            alarm.cancel()
            process.kill()
            process.communicate()
