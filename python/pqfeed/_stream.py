"""One rank's order of batches, and positions in it. Loader and pqfeed.torch are built on this."""

from __future__ import annotations

import os
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass
from typing import Any, Literal, TypeAlias

from ._batch import Batch, assemble
from ._dataset import Dataset
from ._errors import ForkError, UsageError, whole_number
from ._native import ProcessLocal, core

Shuffle: TypeAlias = bool | Literal["files"]


@dataclass
class Position:
    """The next step to deliver. Epochs count from 0 here, as in PyTorch, and from 1 in the core."""

    epoch: int = 0
    step: int = 0
    finished: bool = False
    """The loop over the epoch has ended."""


@dataclass(frozen=True)
class Settings:
    """The arguments of the extension's loader."""

    batch_size: int
    shuffle: str
    seed: int
    drop_last: bool | None
    threads: int
    prefetch: int
    max_steps: int
    rank: int = 0
    world_size: int = 1
    stride: int = 1

    @property
    def drops_tail(self) -> bool:
        return self.world_size > 1 if self.drop_last is None else self.drop_last

    @staticmethod
    def checked(
        batch_size: int,
        shuffle: Shuffle,
        seed: int,
        drop_last: bool | None,
        threads: int,
        prefetch: int,
        max_steps: int | None,
    ) -> Settings:
        if shuffle not in (False, True, "files"):
            raise UsageError(f"shuffle must be False, 'files' or True, not {shuffle!r}")
        return Settings(
            batch_size=whole_number("batch_size", batch_size, 1),
            shuffle={False: "none", "files": "files", True: "samples"}[shuffle],
            seed=whole_number("seed", seed, bits=64),
            drop_last=None if drop_last is None else bool(drop_last),
            threads=whole_number("threads", threads, 1),
            prefetch=whole_number("prefetch", prefetch),
            max_steps=0 if max_steps is None else whole_number("max_steps", max_steps, 1),
        )


class Stream:
    """Owns the extension's loader, and makes a new one in each process that needs it."""

    def __init__(self, dataset: Dataset, settings: Settings) -> None:
        if not isinstance(dataset, Dataset):
            raise TypeError(f"expected a pqfeed.Dataset, not {dataset!r}")
        self.dataset = dataset
        self.settings = settings
        self._loader: ProcessLocal[core.Loader] = ProcessLocal()
        self._lock: ProcessLocal[threading.Lock] = ProcessLocal()
        self.steps = self.loader().steps()
        self.dropped_samples = self.loader().dropped_samples()
        self._warn_of_unread_data()

    def loader(self) -> core.Loader:
        loader = self._loader.get()
        if loader is None:
            arguments = asdict(self.settings)
            arguments["shuffle"] = core.Shuffle[self.settings.shuffle]
            arguments["drop_last"] = self.settings.drops_tail
            loader = core.Loader(self.dataset._reader(), **arguments)
            self._loader.set(loader)
        return loader

    def lock(self) -> threading.Lock:
        """Held for a whole fetch. Two iterators would otherwise cancel each other's for ever."""
        lock = self._lock.get() or threading.Lock()
        self._lock.set(lock)
        return lock

    def close(self) -> None:
        self._loader.set(None)

    def save(self, position: Position) -> dict[str, Any]:
        return {
            "version": core.STATE_VERSION,
            "dataset": f"{self.dataset._fingerprint:016x}",
            "shuffle": self.settings.shuffle,
            "seed": self.settings.seed,
            "drop_last": self.settings.drops_tail,
            "batch_size": self.settings.batch_size,
            "world_size": self.settings.world_size,
            **vars(position),
        }

    def restore(self, state: Mapping[str, Any]) -> Position:
        """The position that `state` stands for, if it is from this order."""
        if not isinstance(state, Mapping) or "version" not in state:
            raise UsageError("cannot resume: this is not what state_dict() returned")
        if state["version"] != core.STATE_VERSION:
            raise UsageError(
                f"cannot resume: the state has version {state['version']!r}, "
                f"and this pqfeed reads version {core.STATE_VERSION}"
            )
        try:
            order = (
                whole_number("dataset", int(state["dataset"], 16), bits=64),
                core.Shuffle[state["shuffle"]],
                whole_number("seed", state["seed"], bits=64),
                bool(state["drop_last"]),
                whole_number("batch_size", state["batch_size"], 1),
                whole_number("world_size", state["world_size"], 1),
            )
            epoch, step = (whole_number(key, state[key]) for key in ("epoch", "step"))
            position = Position(epoch, step, bool(state["finished"]))
        except (KeyError, TypeError, ValueError) as error:
            raise UsageError(f"cannot resume: the state is damaged ({error!r})") from None
        self.loader().check_state(*order)
        return position

    def _warn_of_unread_data(self) -> None:
        settings, files = self.settings, self.dataset.files
        if not settings.drops_tail:
            return
        left_out = len(files) % settings.world_size if len(files) > settings.world_size else 0
        if self.steps == 0:
            warnings.warn(
                f"{len(self.dataset)} samples make no full batch of {settings.batch_size} for each "
                f"of {settings.world_size} ranks; pass drop_last=False to get them",
                stacklevel=4,
            )
        elif settings.shuffle == "files" and left_out and len({file.rows for file in files}) == 1:
            warnings.warn(
                f"shuffle='files' gives each rank whole files, so the last {left_out} of "
                f"{len(files)} are never read; shuffle=True or drop_last=False reads them",
                stacklevel=4,
            )


class Pass(Iterator[Batch]):
    """Delivers an epoch from `position` on, and moves it along.

    After an exception, the next call tries the same batch again.
    """

    def __init__(
        self, stream: Stream, position: Position, convert: Callable[[Batch], Batch] = dict
    ) -> None:
        self._convert = convert
        self._stream = stream
        self._position = position
        self._pid = os.getpid()
        self._lock = stream.lock()
        stream.loader().seek(position.epoch + 1, position.step)

    def __next__(self) -> Batch:
        if self._pid != os.getpid():
            raise ForkError(
                "an iterator cannot survive a fork, because its threads stay in the parent; "
                "call iter() again in this process"
            )
        stream, position = self._stream, self._position
        with self._lock:
            if position.step >= stream.steps:
                position.finished = True
                raise StopIteration
            arrays = stream.loader().fetch(position.epoch + 1, position.step)
            batch = self._convert(assemble(stream.dataset.columns, arrays))
            position.step += stream.settings.stride
            return batch
