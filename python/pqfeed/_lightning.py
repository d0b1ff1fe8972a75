"""Reads Lightning's counts, and adds to them what it takes to resume exactly.

Where a loader has no length, Lightning reads one batch ahead, so that the loader's own state is too
far on, and after a resume its counts no longer say where an epoch began. Such a loader therefore
leaves a mark among those counts, which Lightning saves and restores with them.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

from ._errors import UsageError
from ._trainer_start import Start

_MARK = "pqfeed"
_BATCHES = "epoch_loop.batch_progress"


def trains_only_on(fit_loop: Any, loader: Any) -> bool:
    combined = fit_loop._combined_loader
    return combined is not None and [id(one) for one in combined.flattened] == [id(loader)]


def start_of(fit_loop: Any, loader: Any) -> Start | None:
    """Lightning keeps its own count in a checkpoint, and goes on from there."""
    limits = fit_loop._combined_loader.limits
    if limits is None:
        return None
    fit_loop = _as_restored(fit_loop)
    epochs, batches = fit_loop.epoch_progress.current.started, fit_loop.epoch_loop.batch_progress
    if epochs == 0:
        # Where no state is kept, the counts must name the epoch whatever was read before the fit.
        return None if hasattr(loader, "state_dict") else Start(0, None)
    # Lightning counts an epoch twice if it was stopped in it, so its batches are the surer guide.
    done, per_epoch = batches.current.processed, limits[0]
    before = batches.total.processed - done
    epoch = before // per_epoch if per_epoch and before % per_epoch == 0 else epochs - 1
    is_spent = fit_loop.restarting and batches.current.completed == done
    if mark := vars(batches.total).get(_MARK):
        epoch, done = mark["epoch"], batches.total.processed - mark["first"]
    if (mark and not done) or (fit_loop.restarting and not batches.is_last_batch):
        return Start(int(epoch), done)
    return Start(int(epoch) + 1, 0, is_spent)


def prepare_to_resume(fit_loop: Any) -> None:
    """For when Lightning asks for its loaders' lengths, which is just before it loads their states.

    It never loads them if it begins their loop before it has restored its own.
    """
    combined, restored = fit_loop._combined_loader, _as_restored(fit_loop)
    if combined is None or combined.limits is not None:
        return
    _count_begun_epoch(restored)
    if restored is not fit_loop:
        _saved(fit_loop)["epoch_progress"] = restored.epoch_progress.state_dict()
        restored._combined_loader = combined
        restored._load_combined_loader_states()


def check_loaders(fit_loop: Any, source: object) -> None:
    """For a source without a length."""
    for loader in getattr(fit_loop._combined_loader, "flattened", ()):
        has_workers = getattr(loader, "num_workers", 0) and loader.dataset is source
        if has_workers and hasattr(loader, "state_dict"):
            raise UsageError(
                "with packing or buckets, Lightning would save a place that skips a batch of a "
                "StatefulDataLoader with workers; use num_workers=0, or a plain DataLoader"
            )


def leave_mark(fit_loop: Any, epoch: int, step: int, batch_steps: int) -> None:
    """For a loader without a length, whose loop begins at this place."""
    first = _as_restored(fit_loop).epoch_loop.batch_progress.total.processed - step // batch_steps
    batches = fit_loop.epoch_loop.batch_progress
    mark = vars(batches.total)[_MARK] = {"epoch": epoch, "first": first, "steps": batch_steps}
    batches.state_dict = partial(_counts_with_mark, batches)
    if saved := _saved(fit_loop):
        saved[_BATCHES]["total"][_MARK] = mark


def states_of_all_ranks(fit_loop: Any, state: Mapping[str, Any]) -> list[dict[str, Any]]:
    """From the one that Lightning keeps of a loader without a length, which is the first rank's."""
    batches = _as_restored(fit_loop).epoch_loop.batch_progress
    state = {**state, "bookmark": []}
    if not batches.is_last_batch:
        if not (mark := vars(batches.total).get(_MARK)):
            raise UsageError(
                "cannot resume: with packing or buckets, Lightning's place in mid-epoch is known "
                "only if the dataset, or a DataLoader straight around it, is the one training "
                "loader. Resume from the end of an epoch, and join datasets with pqfeed.mix"
            )
        state |= {
            "step": (batches.total.processed - mark["first"]) * mark["steps"],
            "finished": False,
        }
    return [state | {"rank": rank} for rank in range(state["world_size"])]


def _counts_with_mark(batches: Any) -> dict[str, Any]:
    counts: dict[str, Any] = type(batches).state_dict(batches)
    counts["total"][_MARK] = vars(batches.total)[_MARK]
    return counts


def _count_begun_epoch(fit_loop: Any) -> None:
    """After resuming from an epoch's last batch, Lightning does not count the next as begun. It
    would take a later checkpoint for an epoch's end, and pass over the rest of that epoch.
    """
    epochs, batches = fit_loop.epoch_progress, fit_loop.epoch_loop.batch_progress
    is_under_way = batches.total.completed < batches.total.processed or (
        batches.current.processed and not batches.is_last_batch
    )
    is_uncounted = epochs.total.started == epochs.total.completed
    if (
        fit_loop._loaded_from_state_dict
        and not fit_loop.restarting
        and is_under_way
        and is_uncounted
    ):
        epochs.increment_ready()
        epochs.increment_started()
        fit_loop.restarting = True


def _saved(fit_loop: Any) -> Any:
    """The loop's part of a checkpoint that is yet to be restored."""
    connector = getattr(fit_loop.trainer, "_checkpoint_connector", None)
    loops = getattr(connector, "_loaded_checkpoint", {}).get("loops")
    return loops["fit_loop"] if loops and fit_loop.trainer.state.fn == "fit" else None


def _as_restored(fit_loop: Any) -> Any:
    """`estimated_stepping_batches` begins the first loop before Lightning restores its counts."""
    if (saved := _saved(fit_loop)) is None:
        return fit_loop
    restored = type(fit_loop)(fit_loop.trainer)
    restored.load_state_dict(saved)
    return restored
