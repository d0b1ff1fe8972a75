"""The stored form of a position. Its epochs count from 0, as in PyTorch, and the core's from 1."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from ._errors import UsageError, whole_number
from ._native import core


def _count(value: Any) -> int:
    return whole_number("a number", value, bits=64)


def _hash(text: str) -> int:
    return _count(int(text, 16))


def _at_least_one(value: Any) -> int:
    return whole_number("a number", value, 1, bits=31)


# How each field of the core's state is read from its stored form. Version 1 had the first ten.
_FIELDS: dict[str, Callable[[Any], Any]] = {
    "version": lambda version: whole_number("version", version, bits=32),
    "dataset": _hash,
    "shuffle": lambda name: core.Shuffle[name],
    "seed": _count,
    "drop_last": bool,
    "batch_size": _count,
    "world_size": _count,
    "epoch": lambda epoch: whole_number("epoch", epoch) + 1,
    "step": lambda step: whole_number("step", step),
    "finished": bool,
    "ended_early": bool,
    "subset": _hash,
    "even_steps": bool,
    "window_rows": _count,
    "block_rows": _count,
    "pages": _hash,
    "dlio_order": bool,
    "stride": _at_least_one,
    "turn_steps": _at_least_one,
    "inherited": bool,
}
_REQUIRED = list(_FIELDS)[:10]


def to_stored(state: core.LoaderState) -> dict[str, Any]:
    stored = {key: getattr(state, key) for key in _FIELDS}
    hashes = {key: f"{stored[key]:016x}" for key, read in _FIELDS.items() if read is _hash}
    if state.table_version is not None:
        stored["table_version"] = state.table_version
    return stored | hashes | {"shuffle": state.shuffle.name, "epoch": state.epoch - 1}


def from_stored(stored: Mapping[str, Any]) -> core.LoaderState:
    if not isinstance(stored, Mapping) or "version" not in stored:
        raise UsageError("cannot resume: this is not what state_dict() returned")
    if stored["version"] not in range(1, core.STATE_VERSION + 1):
        raise UsageError(
            f"cannot resume: the state has version {stored['version']!r}, "
            f"and this pqfeed reads versions 1 to {core.STATE_VERSION}"
        )
    state = core.LoaderState()
    try:
        for key, read in _FIELDS.items():
            if key in stored or key in _REQUIRED:
                setattr(state, key, read(stored[key]))
        if stored.get("table_version") is not None:
            state.table_version = stored["table_version"]
    except (KeyError, TypeError, ValueError) as error:
        raise UsageError(f"cannot resume: the state is damaged ({error!r})") from None
    return state


class NextLoop(NamedTuple):
    """Where a `core.Progress` would start its next loop, in a form for another process."""

    epoch: int
    is_chosen: bool
    loaded: dict[str, Any] | None

    @staticmethod
    def of(progress: core.Progress) -> NextLoop:
        loaded = None if progress.loaded is None else to_stored(progress.loaded)
        return NextLoop(progress.next_epoch - 1, progress.is_chosen, loaded)

    def progress(self) -> core.Progress:
        progress = core.Progress(self.epoch + 1)
        if self.loaded is not None:
            progress.load(from_stored(self.loaded), self.loaded["epoch"] != self.epoch)
        if self.is_chosen:
            progress.set_epoch(self.epoch + 1)
        return progress
