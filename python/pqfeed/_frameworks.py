"""Finds out what is reading a loader.

PyTorch, Accelerate, transformers and Lightning tell a dataset nothing of what they do with its
batches, so this looks for them among its callers. It imports none of them.
"""

from __future__ import annotations

import inspect
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from types import FrameType
from typing import Any, NamedTuple

from ._errors import UsageError

_ACCELERATE = "accelerate.data_loader"
_DATA_LOADERS = ("torch.utils.data.dataloader", "torchdata.stateful_dataloader.stateful_dataloader")
_FIT_LOOPS = ("lightning.pytorch.loops.fit_loop", "pytorch_lightning.loops.fit_loop")
_FETCHERS = ("lightning.pytorch.loops.fetchers", "pytorch_lightning.loops.fetchers")

# What this file, _watch.py and _dispatch.py use of the loop of Accelerate's dispatcher.
_LOOP_VARIABLES = {"batch", "batch_info", "first_batch", "next_batch_info", "observed_batch_size"}
_LOOP_ATTRIBUTES = {"_drop_last", "_fetch_batches", "end_of_dataloader", "iteration", "slice_fn"}


class Start(NamedTuple):
    """Where a trainer is, with epochs from 0."""

    epoch: int
    batches: int | None
    """How many of the epoch it has had. None if it skips those itself, or is only beginning."""
    is_spent: bool = False
    """It takes this loop for the end of the epoch before, and would leave it after one batch."""
    skips_epochs: bool = False
    """It resumes a later epoch than it names, and skips all their batches in this one."""


@dataclass(frozen=True)
class Consumer:
    """What was found. The defaults describe a plain loop."""

    loader: Any = None
    """The DataLoader."""
    is_direct: bool = True
    """No dataset of the user's own lies between the DataLoader and the loader."""
    batch_steps: int = 1
    """How many of the loader's steps make one of the DataLoader's batches."""
    deals: bool = False
    """Accelerate gives each rank its share of what the loader delivers."""
    is_idle: bool = False
    """It reads only on another rank."""
    prefetcher: Any = None
    """Accelerate's DataLoader, which is one of its own steps ahead of its user."""
    step_batches: int = 1
    """How many of the DataLoader's batches make one such step."""
    dispatcher: Any = None
    """Accelerate's DataLoader, if its main process reads this loader for several ranks."""
    evaluates: bool = False
    """The transformers Trainer gathers the results, and removes Accelerate's padding from them."""
    may_look: bool = True
    """False under Lightning, which counts its batches and never asks for the end of a loop."""
    start: Start | None = None

    @property
    def look_steps(self) -> int:
        """A loop that is left after so many of the loader's steps was only a look."""
        return self.batch_steps * self.step_batches if self.may_look else 0

    @property
    def wants_nothing(self) -> bool:
        return self.start is not None and self.start.is_spent


def find_consumer(source: object) -> Consumer:
    consumer, start = Consumer(), None
    trainers = (*_FIT_LOOPS, *_FETCHERS, "transformers.trainer")
    for frame, module in _callers(*_DATA_LOADERS, _ACCELERATE, *trainers):
        owner = frame.f_locals.get("self")
        if module == _ACCELERATE:
            _check_accelerate()
        if module in _FETCHERS:
            consumer = replace(consumer, may_look=not consumer.is_direct)
        elif module in _FIT_LOOPS:
            if frame.f_code.co_name == "setup_data":
                start = _lightning_start(
                    owner, source if consumer.loader is None else consumer.loader
                )
        elif module == "transformers.trainer":
            epoch = frame.f_locals.get("epoch")
            if frame.f_code.co_name == "evaluation_loop":
                consumer = replace(consumer, evaluates=True)
            elif isinstance(epoch, int) and owner.train_dataset is source:  # type: ignore[union-attr]
                trainer: Any = owner
                is_later = (trainer.state.epoch or 0) > epoch + 1
                start = Start(
                    epoch, None, skips_epochs=is_later and not trainer.args.ignore_data_skip
                )
        elif _is(owner, _ACCELERATE, "DataLoaderDispatcher"):
            consumer = _under_dispatcher(_under_loader(owner, source))
        elif _is(owner, _ACCELERATE, "IterableDatasetShard"):
            consumer = replace(consumer, deals=True)
        elif _is(owner, _ACCELERATE, "DataLoaderAdapter") or (
            consumer.loader is None and _is(owner, _DATA_LOADERS[0], "DataLoader")
        ):
            consumer = _under_loader(owner, source)
    return replace(consumer, start=start) if start and consumer.is_direct else consumer


def accelerate_counts_epochs() -> bool:
    """Whether the caller is Accelerate beginning a loop. Its count restarts with the program."""
    return any(frame.f_code.co_name == "__iter__" for frame, _ in _callers(_ACCELERATE))


def starting_iterator() -> Any:
    """The iterator of a DataLoader that is starting its workers, if that is the caller."""
    for frame, _ in _callers(*_DATA_LOADERS):
        if frame.f_code.co_name == "__init__":
            return frame.f_locals["self"]
    return None


def current_fetcher() -> Any:
    """In a worker, the object that serves the DataLoader's present loop, if it is a caller."""
    frames = _callers("torch.utils.data._utils.fetch")
    return next((frame.f_locals["self"] for frame, _ in frames), None)


def keep_fetcher_open() -> None:
    """For a StatefulDataLoader that is saving its state. After a short batch it records that its
    loop has ended, and would on resuming not ask for the epoch that the dataset goes on with.
    """
    for frame, _ in _callers(_DATA_LOADERS[1]):
        if fetcher := frame.f_locals.get("fetcher_state"):
            fetcher["fetcher_ended"] = False


def load_lightning_states() -> None:
    """Lightning never loads its loaders' states if it begins their loop before it has restored its
    own. It asks for their lengths just before.
    """
    for frame, _ in _callers(*_FIT_LOOPS):
        if frame.f_code.co_name == "setup_data":
            fit_loop = frame.f_locals["self"]
            combined, restored = fit_loop._combined_loader, _as_restored(fit_loop)
            if restored is not fit_loop and combined is not None and combined.limits is None:
                restored._combined_loader = combined
                restored._load_combined_loader_states()


def _callers(*modules: str) -> Iterator[tuple[FrameType, str]]:
    """The frames that run code of these modules, the nearest first."""
    frame = sys._getframe().f_back if _DATA_LOADERS[0] in sys.modules else None
    while frame is not None:
        if (module := frame.f_globals.get("__name__")) in modules:
            yield frame, module
        frame = frame.f_back


@cache
def _check_accelerate() -> None:
    """If one of these names had changed, rows would be lost or repeated without an error."""
    loaders = vars(sys.modules[_ACCELERATE])
    names = {*loaders, *vars(sys.modules["accelerate.utils.operations"])}
    if dispatcher := loaders.get("DataLoaderDispatcher"):
        loop = inspect.unwrap(dispatcher.__iter__).__code__
        names |= {*loop.co_names, *loop.co_varnames, *loop.co_cellvars}
    needed = {"DataLoaderAdapter", "DataLoaderDispatcher", "IterableDatasetShard", "_gpu_gather"}
    if missing := sorted((needed | _LOOP_VARIABLES | _LOOP_ATTRIBUTES) - names):
        version = sys.modules["accelerate"].__version__
        raise UsageError(
            f"pqfeed cannot follow a DataLoader of Accelerate {version}, which lacks "
            f"{', '.join(missing)}. Install a version from 1.0 to 1.16; or do not prepare the "
            "DataLoader (for the Trainer, return it from get_train_dataloader)"
        )


def _is(value: object, module: str, name: str) -> bool:
    """Accelerate's classes pose as others to isinstance."""
    return issubclass(type(value), getattr(sys.modules.get(module), name, ()))


def _under_loader(loader: Any, source: object) -> Consumer:
    dataset, batch_steps = loader.dataset, loader.batch_size or 1
    deals = _is(dataset, _ACCELERATE, "IterableDatasetShard")
    if deals:
        dataset, batch_steps = dataset.dataset, batch_steps * dataset.num_processes
    # A stateful one takes the state before it reads ahead.
    prefetches = hasattr(loader, "end_of_dataloader") and not loader.use_stateful_dataloader
    prefetcher = loader if prefetches and hasattr(loader, "iteration") else None
    return Consumer(loader, dataset is source, batch_steps, deals, prefetcher=prefetcher)


def _under_dispatcher(consumer: Consumer) -> Consumer:
    """The main process reads for all, a batch for each."""
    state, dispatcher = sys.modules["accelerate.state"].PartialState(), consumer.loader
    if state.num_processes == 1:
        return consumer
    if dispatcher.use_stateful_dataloader:
        raise UsageError(
            "with use_stateful_dataloader, Accelerate saves a place that skips batches when one "
            "process reads for all. Leave it off, and call "
            "accelerator.register_for_checkpointing(dataset)"
        )
    one_for_all = dispatcher.split_batches or getattr(dispatcher, "submesh_tp", None)
    return replace(
        consumer,
        deals=True,
        is_idle=state.process_index != 0,
        dispatcher=dispatcher if consumer.is_direct else None,
        step_batches=1 if one_for_all else state.num_processes,
    )


def _lightning_start(fit_loop: Any, loader: Any) -> Start | None:
    """Lightning keeps its own count in a checkpoint, and goes on from there."""
    combined = fit_loop._combined_loader
    if combined is None or combined.limits is None:
        return None
    if [id(one) for one in combined.flattened] != [id(loader)]:
        return None
    fit_loop = _as_restored(fit_loop)
    epochs, batches = fit_loop.epoch_progress.current.started, fit_loop.epoch_loop.batch_progress
    if epochs == 0:
        # Where no state is kept, the counts must name the epoch whatever was read before the fit.
        return None if hasattr(loader, "state_dict") else Start(0, None)
    # Lightning counts an epoch twice if it was stopped in it, so its batches are the surer guide.
    done, per_epoch = batches.current.processed, combined.limits[0]
    before = batches.total.processed - done
    epoch = before // per_epoch if per_epoch and before % per_epoch == 0 else epochs - 1
    if fit_loop.restarting and not batches.is_last_batch:
        return Start(int(epoch), done)
    is_spent = fit_loop.restarting and batches.current.completed == done
    return Start(int(epoch) + 1, 0, is_spent)


def _as_restored(fit_loop: Any) -> Any:
    """`estimated_stepping_batches` begins the first loop before Lightning restores its counts."""
    connector = getattr(fit_loop.trainer, "_checkpoint_connector", None)
    saved = getattr(connector, "_loaded_checkpoint", {}).get("loops")
    if saved is None or fit_loop.trainer.state.fn != "fit":
        return fit_loop
    restored = type(fit_loop)(fit_loop.trainer)
    restored.load_state_dict(saved["fit_loop"])
    return restored
