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
from typing import Any

from . import _lightning
from ._errors import UsageError
from ._trainer_start import Start

_ACCELERATE = "accelerate.data_loader"
_DATA_LOADERS = ("torch.utils.data.dataloader", "torchdata.stateful_dataloader.stateful_dataloader")
_FIT_LOOPS = ("lightning.pytorch.loops.fit_loop", "pytorch_lightning.loops.fit_loop")
_FETCHERS = ("lightning.pytorch.loops.fetchers", "pytorch_lightning.loops.fetchers")

# What this file, _watch.py and _dispatch.py use of the loop of Accelerate's dispatcher.
_LOOP_VARIABLES = {"batch", "batch_info", "first_batch", "next_batch_info", "observed_batch_size"}
_LOOP_ATTRIBUTES = {"_drop_last", "_fetch_batches", "end_of_dataloader", "iteration", "slice_fn"}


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
    fit_loop: Any = None
    """Lightning's, if it is beginning a loop over this as its only training loader."""

    @property
    def look_steps(self) -> int:
        """A loop that is left after so many of the loader's steps was only a look."""
        return self.batch_steps * self.step_batches if self.may_look else 0

    @property
    def wants_nothing(self) -> bool:
        return self.start is not None and self.start.is_spent


def find_consumer(source: object) -> Consumer:
    consumer, start, is_fetched = Consumer(), None, False
    trainers = (*_FIT_LOOPS, *_FETCHERS, "transformers.trainer")
    for frame, module in _callers(*_DATA_LOADERS, _ACCELERATE, *trainers):
        owner = frame.f_locals.get("self")
        if module == _ACCELERATE:
            _check_accelerate()
        if module in _FETCHERS:
            consumer = replace(consumer, may_look=not consumer.is_direct)
            is_fetched = True
        elif module in _FIT_LOOPS:
            loader = source if consumer.loader is None else consumer.loader
            if consumer.is_direct and _lightning.trains_only_on(owner, loader):
                consumer = replace(consumer, fit_loop=owner if is_fetched else None)
                if frame.f_code.co_name == "setup_data":
                    start = _lightning.start_of(owner, loader)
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


def starting_fit_loop() -> Any:
    """Lightning's, if it is setting its training loaders up."""
    frames = (frame for frame, _ in _callers(*_FIT_LOOPS) if frame.f_code.co_name == "setup_data")
    return next((frame.f_locals["self"] for frame in frames), None)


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
