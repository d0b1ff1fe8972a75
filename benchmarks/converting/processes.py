"""What a process and all below it use."""

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path


def _tree(pid: int, file: str) -> Iterator[str]:
    with contextlib.suppress(OSError):  # it may end at any time
        yield Path(f"/proc/{pid}/{file}").read_text()
        for thread in os.listdir(f"/proc/{pid}/task"):
            with contextlib.suppress(OSError):
                for child in Path(f"/proc/{pid}/task/{thread}/children").read_text().split():
                    yield from _tree(int(child), file)


def cpu_seconds(pid: int) -> float:
    """With that of children that have ended."""
    fields = (text.rpartition(")")[2].split()[11:15] for text in _tree(pid, "stat"))
    return sum(int(ticks) for each in fields for ticks in each) / os.sysconf("SC_CLK_TCK")


def memory_bytes(pid: int) -> list[int]:
    """For each process, without the files that it maps, which the kernel may drop."""
    found = (re.findall(r"Rss(?:Anon|Shmem):\s*(\d+)", text) for text in _tree(pid, "status"))
    return [1024 * sum(map(int, sizes)) for sizes in found]
