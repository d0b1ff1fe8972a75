"""The machine and the versions, without names or paths."""

import contextlib
import mmap
import os
import platform
import re
from pathlib import Path

from suite.tools import installed, output

_WHEELS = ("pyarrow", "polars", "duckdb", "pylance", "numpy")


def _found(pattern: str, path: Path | str) -> str:
    with contextlib.suppress(OSError):
        if match := re.search(pattern, Path(path).read_text()):
            return match[1]
    return "unknown"


def describe(data: Path) -> dict[str, str]:
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return {
        "processor": _found(r"model name\s*: (.*)", "/proc/cpuinfo"),
        "cores": str(len(os.sched_getaffinity(0))),
        "memory": f"{memory / 1e9:.1f} GB",
        "kernel": platform.release().split("-")[0],
        "huge pages": _found(r"\[(\w+)\]", "/sys/kernel/mm/transparent_hugepage/enabled"),
        "file system": output(["df", "--output=fstype", data], 10).split()[-1],
    }


def versions(work: Path) -> dict[str, str]:
    found = {}
    if match := re.search(r"\d+(\.\d+)+", output([installed("pqfeed"), "--version"], 10)):
        found["pqfeed"] = match[0]
    for wheel in _WHEELS:
        for path in work.glob(f"venv/lib/*/site-packages/{wheel}-*.dist-info"):
            found[wheel] = path.stem.split("-")[1]
    if (lock := work / "arrow_rs" / "Cargo.lock").exists():
        found["arrow-rs"] = _found(r'name = "parquet"\nversion = "(.*)"', lock)
    return found


def touched_memory(size: int) -> mmap.mmap:
    """To free just before a run. A virtual machine may hand free pages back to its host within
    seconds, and they are then several times slower to fill, for whoever happens to get them."""
    memory = mmap.mmap(-1, size, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
    memory.madvise(mmap.MADV_HUGEPAGE)
    memory[:: mmap.PAGESIZE] = bytes(len(range(0, size, mmap.PAGESIZE)))
    return memory
