"""What a reader is asked to do."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

# The pieces of an epoch, of any lengths and in the reader's own format.
Scan = Callable[[], Iterable[Any]]


@dataclass(frozen=True)
class Job:
    """`columns` is all if empty. A piece of `small_rows` stays in the processor's cache."""

    variant: str
    folder: str
    columns: list[str]
    cores: int
    batch_rows: int
    group_rows: int
    small_rows: int

    @property
    def piece_rows(self) -> int:
        """Of a variant whose first word is "small", "batch" or "group"."""
        sizes = {"small": self.small_rows, "batch": self.batch_rows, "group": self.group_rows}
        return sizes[self.variant.split()[0]]

    def files(self) -> list[str]:
        return sorted(map(str, Path(self.folder).iterdir()))
