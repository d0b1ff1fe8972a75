"""A loader's options, checked."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, TypeAlias

from ._dataset import byte_count, thread_count
from ._errors import UsageError, whole_number
from ._job import EVERYTHING, Share

Shuffle: TypeAlias = bool | Literal["files", "blocks"]

_SHUFFLES = {False: "none", "files": "files", "blocks": "blocks", True: "samples"}


@dataclass(frozen=True)
class Settings:
    """The arguments of the extension's loader."""

    batch_size: int
    shuffle: str
    seed: int
    drop_last: bool | None
    threads: int
    """0 stands for this process's share of the cores."""
    prefetch: int
    max_steps: int
    window: int
    even_steps: bool
    rank: int = 0
    world_size: int = 1
    stride: int = 1
    turn_steps: int = 1

    @staticmethod
    def checked(
        batch_size: int,
        shuffle: Shuffle,
        window: int | str,
        seed: int,
        drop_last: bool | None,
        even_steps: bool,
        threads: int | None,
        prefetch: int,
        max_steps: int | None,
    ) -> Settings:
        if shuffle not in list(_SHUFFLES):
            raise UsageError(f"shuffle must be False, 'files', 'blocks' or True, not {shuffle!r}")
        if drop_last and even_steps:
            raise UsageError("even_steps delivers every row, so drop_last cannot be True")
        return Settings(
            batch_size=whole_number("batch_size", batch_size, 1),
            shuffle=_SHUFFLES[shuffle],
            window=byte_count("window", window, 1),
            seed=whole_number("seed", seed, bits=64),
            drop_last=None if drop_last is None else bool(drop_last),
            even_steps=bool(even_steps),
            threads=thread_count(threads),
            prefetch=whole_number("prefetch", prefetch),
            max_steps=0 if max_steps is None else whole_number("max_steps", max_steps, 1),
        )


def checked_share(rank: int | None, world_size: int | None) -> Share | None:
    """None if it is left to the job."""
    if rank is not None and world_size is not None:
        return Share(whole_number("rank", rank), whole_number("world_size", world_size, 1))
    if world_size == 1:
        return EVERYTHING
    if rank is not None or world_size is not None:
        raise UsageError("give both rank and world_size, or neither to take them from the job")
    return None
