"""Runs a command on cold files, and saves what all its processes used. See docs/dlio.md."""

import argparse
import contextlib
import json
import os
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

# The command is stopped when the host has less memory left than this.
RESERVE_BYTES = 2 << 30


def counter(file: str, key: str) -> int:
    rows = (line.split() for line in Path(file).read_text().splitlines())
    return next(int(row[1]) * (1024 if row[-1] == "kB" else 1) for row in rows if row[0] == key)


def evict(file: Path) -> None:
    with file.open("rb") as opened:
        os.fsync(opened.fileno())
        os.posix_fadvise(opened.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def kill_session(leader: int) -> None:
    """Not by process group, since mpirun gives each rank its own."""
    for name in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(ProcessLookupError):
            if os.getsid(int(name)) == leader:
                os.kill(int(name), signal.SIGKILL)


def measure(command: list[str]) -> dict[str, float]:
    """Memory is the host's, since forked workers share pages, so the host must be quiet."""
    idle = peak = counter("/proc/meminfo", "AnonPages:")
    read = counter("/proc/self/io", "rchar:")
    fits = True
    process = subprocess.Popen(command, start_new_session=True)
    try:
        while fits and process.poll() is None:
            time.sleep(0.05)
            peak = max(peak, counter("/proc/meminfo", "AnonPages:"))
            fits = counter("/proc/meminfo", "MemAvailable:") > RESERVE_BYTES
    finally:
        kill_session(process.pid)
        process.wait()
    if fits and process.returncode:
        sys.exit(f"{command[0]} failed with status {process.returncode}")
    # The kernel adds a process's counts to its parent's when it ends.
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return {
        "fits": fits,
        "peak_bytes": peak - idle,
        "cpu_s": usage.ru_utime + usage.ru_stime,
        "kernel_cpu_s": usage.ru_stime,
        "read_bytes": counter("/proc/self/io", "rchar:") - read,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of Parquet files that it reads")
    parser.add_argument("output", type=Path, help="the folder that receives usage.json")
    parser.add_argument("command", nargs=argparse.REMAINDER)
    arguments = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    files = list(arguments.data.rglob("*.parquet"))
    if not files or not arguments.command:
        parser.error("it takes a folder with Parquet files, an output folder and a command")
    for file in files:
        evict(file)
    usage = measure(arguments.command)
    usage |= {"files": len(files), "file_bytes": sum(file.stat().st_size for file in files)}
    arguments.output.mkdir(parents=True, exist_ok=True)
    (arguments.output / "usage.json").write_text(json.dumps(usage) + "\n")


if __name__ == "__main__":
    main()
