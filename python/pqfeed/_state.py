"""The stored form of a position. Its epochs count from 0, as in PyTorch, and the core's from 1."""

from __future__ import annotations

import base64
from collections.abc import Callable, Mapping, Sequence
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
    "rank": _count,
    "history": lambda stages: [_stage_from(stage) for stage in stages],
}
_REQUIRED = list(_FIELDS)[:10]
# Only the states of mixes, packing and buckets have these.
_RECIPE_FIELDS: dict[str, Callable[[Any], Any]] = {
    "recipe": _hash,
    "max_tokens": _count,
    "bookmark": lambda stored: bookmark_from(stored),
    "steps": _count,
}

# Stages and bookmarks are stored as lists, since there is one of the latter for each rank.
_STAGE = (
    "batch_size",
    "world_size",
    "drop_last",
    "even_steps",
    "dlio_order",
    "window_rows",
    "block_rows",
    "stride",
    "turn_steps",
)
_BOOKMARK = ("step", "row", "offset", "taken", "tokens", "padding", "dropped")


def stored_bookmark(bookmark: core.Bookmark) -> list[Any]:
    stored = [getattr(bookmark, key) for key in _BOOKMARK]
    stored[_BOOKMARK.index("taken")] = base64.b64encode(bytes(bookmark.taken)).decode()
    while stored and not stored[-1]:
        stored.pop()
    return stored


def bookmark_from(stored: Sequence[Any]) -> core.Bookmark:
    bookmark = core.Bookmark()
    for key, value in zip(_BOOKMARK, stored, strict=False):
        is_bits = key == "taken"
        setattr(
            bookmark, key, list(base64.b64decode(value)) if is_bits else whole_number(key, value)
        )
    return bookmark


def _stored_stage(stage: core.Stage) -> list[Any]:
    return [*(getattr(stage, key) for key in _STAGE), *map(stored_bookmark, stage.ends)]


def _stage_from(stored: Sequence[Any]) -> core.Stage:
    stage = core.Stage()
    for key, value in zip(_STAGE, stored[: len(_STAGE)], strict=True):
        setattr(stage, key, _FIELDS[key](value))
    stage.ends = [bookmark_from(end) for end in stored[len(_STAGE) :]]
    return stage


def to_stored(state: core.LoaderState) -> dict[str, Any]:
    stored = {key: getattr(state, key) for key in _FIELDS}
    hashes = {key: f"{stored[key]:016x}" for key, read in _FIELDS.items() if read is _hash}
    stored["history"] = [_stored_stage(stage) for stage in state.history]
    if state.recipe:
        stored |= {key: getattr(state, key) for key in _RECIPE_FIELDS}
        stored |= {"recipe": f"{state.recipe:016x}", "bookmark": stored_bookmark(state.bookmark)}
    if state.table_version is not None:
        stored["table_version"] = state.table_version
    if state.hub_commits:
        stored["hub_commits"] = state.hub_commits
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
        for key, read in (_FIELDS | _RECIPE_FIELDS).items():
            if stored.get(key) is not None or key in _REQUIRED:
                setattr(state, key, read(stored[key]))
        if stored.get("table_version") is not None:
            state.table_version = stored["table_version"]
        state.hub_commits = stored.get("hub_commits") or []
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
