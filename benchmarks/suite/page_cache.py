"""Bringing a folder's files into and out of the page cache."""

import os
from pathlib import Path


def files_in(folder: Path, pattern: str = "*") -> list[Path]:
    return sorted(filter(Path.is_file, folder.rglob(pattern)))


def evict(folder: Path) -> None:
    for path in files_in(folder):
        with path.open("rb") as file:
            os.fdatasync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def read_in(folder: Path, pattern: str = "*") -> None:
    buffer = bytearray(4 << 20)
    for path in files_in(folder, pattern):
        with path.open("rb", buffering=0) as file:
            while file.readinto(buffer):
                pass
