"""A contender's process, timed from outside so that one stopwatch serves every language.

It is given KEY=VALUE arguments (see suite/passes.py), and prints `ready` once it has started and
imported. It opens the files at its first request, and keeps them open. A request is a line:

    read N     deliver the first N rows of the order, then print `done` and the rows delivered
    check N    the same, but for each batch print `batch`, then a line with a hash for each row

Before `done` it may print `counted` and the bytes that it asked of storage, by its own count.
"""

import contextlib
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from suite.tools import NoResultError, last_line


@dataclass
class Pass:
    wall_s: float = 0
    cpu_s: float = 0
    first_batch_s: float = 0
    asked_bytes: int = 0
    fetched_bytes: int = 0
    counted_bytes: int = 0
    reported: list[int] = field(default_factory=list)


class Session:
    """The greeting and each request may take `timeout` seconds."""

    def __init__(self, process: "subprocess.Popen[str]", errors: IO[str], timeout: float) -> None:
        assert process.stdin and process.stdout
        self._process, self._errors, self._timeout = process, errors, timeout
        self._pid, self._requests, self._replies = process.pid, process.stdin, process.stdout
        with self._watched():
            if self._line() != "ready":
                raise NoResultError("failed", "it did not greet")

    @contextlib.contextmanager
    def _watched(self) -> Iterator[None]:
        deadline = time.monotonic() + self._timeout
        alarm = threading.Timer(self._timeout, self._process.kill)
        alarm.start()
        try:
            yield
        except (EOFError, OSError):
            if time.monotonic() >= deadline:
                raise NoResultError("timed out", f"after {self._timeout:g} s") from None
            status = self._process.wait()
            self._errors.seek(0)
            reason = f"exit {status}: {last_line(self._errors.read())}"
            raise NoResultError("failed", reason) from None
        finally:
            alarm.cancel()

    def _line(self) -> str:
        line = self._replies.readline()
        if not line:
            raise EOFError
        return line.strip()

    def counter(self, file: str, key: str) -> int:
        """A number from /proc/PID/FILE."""
        lines = Path(f"/proc/{self._pid}/{file}").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith(f"{key}:"))

    def _totals(self) -> tuple[float, int, int]:
        cpu_clock = (~self._pid << 3) | 2  # what clock_getcpuclockid returns on Linux
        asked, fetched = self.counter("io", "rchar"), self.counter("io", "read_bytes")
        return time.clock_gettime(cpu_clock), asked, fetched

    def request(self, verb: str, rows: int) -> Pass:
        with self._watched():
            return self._timed(verb, rows)

    def _timed(self, verb: str, rows: int) -> Pass:
        result, lines = Pass(), []
        cpu, asked, fetched = self._totals()
        start = time.perf_counter()
        print(verb, rows, file=self._requests, flush=True)
        while (line := self._line()) == "batch":
            result.first_batch_s = result.first_batch_s or time.perf_counter() - start
            lines.append(self._line())
        if line.startswith("counted "):
            result.counted_bytes, line = int(line.split()[1]), self._line()
        result.wall_s = time.perf_counter() - start
        after = self._totals()
        if line != f"done {rows}":
            raise NoResultError("failed", f"asked for {rows} rows, it answered {line[:80]!r}")
        result.cpu_s, result.asked_bytes = after[0] - cpu, after[1] - asked
        result.fetched_bytes = after[2] - fetched
        result.reported = [int(word) for line in lines for word in line.split()]
        return result


@contextlib.contextmanager
def start(words: list[str], env: dict[str, str], timeout: float) -> Iterator[Session]:
    with tempfile.TemporaryFile("w+", errors="replace") as errors:
        pipe = subprocess.PIPE
        process = subprocess.Popen(
            words, stdin=pipe, stdout=pipe, stderr=errors, text=True, env=env
        )
        try:
            yield Session(process, errors, timeout)
        finally:
            process.kill()
            process.communicate()
