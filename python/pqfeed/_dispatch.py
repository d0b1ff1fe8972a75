"""Makes Accelerate's dispatcher give each row once.

Its main process reads a step for all ranks, sends it to them, and each cuts out its part. Where the
rows do not divide, it adds rows of the first step. No option turns that off, so this replaces two
methods of the one dispatcher that reads a pqfeed dataset. They read the variables of its loop.
"""

from __future__ import annotations

import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from typing import Any

from ._errors import UsageError
from ._frameworks import Consumer
from ._native import core
from ._stream import Stream

_OPERATIONS = "accelerate.utils.operations"
_CANNOT_JOIN = (
    "Accelerate joins the batches of all ranks, so they must be plain tensors of one width. Pad "
    "to a fixed length; or do not prepare the DataLoader, so that each rank reads its own share "
    "(for the Trainer, return it from get_train_dataloader)"
)


class _Extended(list[Any]):
    """The description of a step that has taken the last rows of the one before."""

    borrowed: int


class Dispatch:
    """One loop of a dispatcher, on any rank."""

    def __init__(self, consumer: Consumer, stream: Stream, start: core.Cursor) -> None:
        dispatcher = consumer.dispatcher
        self._shares, self._step_batches = _shares(consumer), consumer.step_batches
        self._steps = 0
        step = consumer.step_batches * consumer.batch_steps
        left = (stream.rows(start) or 0) - start.step * stream.settings.batch_size
        self.rereads = step if 0 < left < self._shares and start.step >= step else 0
        """How many of the loader's steps to begin early, if the first needs rows of those."""
        cut = getattr(dispatcher.slice_fn, "original", dispatcher.slice_fn)
        dispatcher.slice_fn = _OwnPart(cut) if self._shares > 1 else cut
        dispatcher._fetch_batches = self._begin_or_go_on

    def fetched(self) -> int:
        """The batches that the main process has read, counted in whole steps."""
        return self._steps * self._step_batches

    def _begin_or_go_on(self, iterator: Any) -> tuple[Any, list[Any]]:
        loop = sys._getframe(1).f_locals
        # A look in the midst of a loop has put its own Dispatch in that loop's place.
        if (previous := loop.get("batch")) is None:
            iterator._pqfeed_dispatch = self
        owner: Dispatch = iterator._pqfeed_dispatch
        return owner._fetch(loop["self"], iterator, previous)

    def _fetch(self, dispatcher: Any, iterator: Any, previous: Any) -> tuple[Any, list[Any]]:
        """A rank cannot train on no rows, so a step with too few takes some from the one before."""
        operations, is_main = sys.modules[_OPERATIONS], dispatcher.state.process_index == 0
        with _failing_together(is_main):
            if self._steps == 0 and self.rereads and is_main:
                previous = operations.concatenate(list(islice(iterator, self._step_batches)))
            batch, info = type(dispatcher)._fetch_batches(dispatcher, iterator)
        if _structure(info) is None:
            return batch, info
        self._steps += 1
        if self._shares == 1 or (rows := _rows(info[0])) >= self._shares:
            return batch, info
        info = _Extended([None, False])
        info.borrowed = self._shares - rows
        if is_main:
            with _failing_together(is_main):
                kept = 0 if previous is None else operations.find_batch_size(previous)
                if (kept := kept - info.borrowed) < self._shares:
                    raise _too_few_rows(rows, self._shares)
                tail = dispatcher.slice_fn.original(
                    previous, slice(kept, None), process_index=0, num_processes=self._shares
                )
                parts = operations.send_to_device([tail, batch], dispatcher.state.device)
                batch = operations.concatenate(parts)
                info[0] = operations.get_data_structure(batch)
        _structure(operations.broadcast_object_list(info))
        return batch, info


@contextmanager
def _failing_together(is_main: bool) -> Iterator[None]:
    """The other ranks are waiting for a step's description, and get the failure in its place."""
    try:
        yield
    except Exception as error:
        if not is_main:
            raise
        frames = traceback.walk_tb((error.__cause__ or error).__traceback__)
        joining = sys.modules[_OPERATIONS].concatenate.__code__
        is_joining = any(frame.f_code is joining for frame, _ in frames)
        if is_joining:
            failure: Exception = UsageError(_CANNOT_JOIN)
        elif isinstance(error, UsageError):
            failure = UsageError(str(error))
        else:
            failure = RuntimeError(f"the main process could not read a batch: {error!r}")
        sys.modules[_OPERATIONS].broadcast_object_list([failure, False])
        if is_joining:
            raise failure from error
        raise


def _structure(info: list[Any]) -> Any:
    if isinstance(info[0], Exception):
        raise info[0]
    return info[0]


def check_last_step(consumer: Consumer, stream: Stream, start: core.Cursor) -> None:
    """Says at an epoch's start what would go wrong at its end."""
    if (rows := stream.rows(start)) is None:
        return
    step_rows = consumer.step_batches * consumer.batch_steps * stream.settings.batch_size
    last, shares = rows % step_rows, _shares(consumer)
    if 0 < last < shares and min(rows, step_rows + last) < 2 * shares:
        raise _too_few_rows(last, shares)
    ranks = consumer.dispatcher.state.num_processes
    if consumer.evaluates and 2 * rows < ranks:  # Accelerate pads with one copy at most
        raise UsageError(
            f"the Trainer cannot share {rows} rows among {ranks} ranks, and some would wait "
            f"for ever. Evaluate on at least {-(-ranks // 2)} rows"
        )


def _shares(consumer: Consumer) -> int:
    """Into how many parts a step is to be cut here. With 1, Accelerate's own parts are right."""
    dispatcher = consumer.dispatcher
    if consumer.evaluates or dispatcher._drop_last or getattr(dispatcher, "submesh_tp", None):
        return 1
    return int(dispatcher.state.num_processes)


def _too_few_rows(rows: int, ranks: int) -> UsageError:
    return UsageError(
        f"the last step has rows for only {rows} of the {ranks} ranks, and Accelerate would repeat "
        "others to fill it. Use batches of at least 2 rows, or pass drop_last=True beside the "
        "batch size (dataloader_drop_last=True for the Trainer)"
    )


def _rows(structure: Any) -> int:
    operations = sys.modules[_OPERATIONS]
    empty = partial(sys.modules["torch"].empty, device="meta")
    tensors = operations.recursively_apply(
        lambda tensor: empty(tensor.shape), structure, test_type=operations.is_tensor_information
    )
    return int(operations.find_batch_size(tensors))


class _OwnPart:
    """Cuts a rank's part from a step's own rows, and leaves Accelerate nothing to pad with."""

    def __init__(self, original: Callable[..., Any]) -> None:
        self.original = original

    def __call__(self, batch: Any, part: slice, process_index: int, num_processes: int) -> Any:
        loop = sys._getframe(1).f_locals
        if loop["first_batch"] is None:  # torch.cat joins an empty vector to any shape
            return sys.modules[_OPERATIONS].recursively_apply(lambda x: x.new_empty(0), batch)
        rows = loop["observed_batch_size"]
        if loop["next_batch_info"] is not loop["batch_info"]:
            rows -= getattr(loop["next_batch_info"], "borrowed", 0)
        size, longer = divmod(rows, num_processes)
        start = process_index * size + min(process_index, longer)
        part = slice(start, start + size + (process_index < longer))
        if longer:
            _let_gathers_differ()
        return self.original(batch, part, process_index=process_index, num_processes=num_processes)


def _let_gathers_differ() -> None:
    """Ranks that gather tensors of unequal length would hang, in this step or after the loop."""
    operations: Any = sys.modules[_OPERATIONS]
    if getattr(operations._gpu_gather, "func", None) is not _gather:
        operations._gpu_gather = partial(_gather, operations._gpu_gather)


def _gather(gather_equal: Callable[[Any], Any], tensors: Any) -> Any:
    torch = sys.modules["torch"]

    def gather(tensor: Any) -> Any:
        if tensor.ndim == 0:
            return gather_equal(tensor)
        lengths = gather_equal(torch.tensor([len(tensor)], device=tensor.device)).tolist()
        if min(lengths) == (most := max(lengths)):
            return gather_equal(tensor)
        padded = torch.cat([tensor, tensor.new_zeros(most - len(tensor), *tensor.shape[1:])])
        parts = gather_equal(padded).split(most)
        return torch.cat([part[:length] for part, length in zip(parts, lengths, strict=True)])

    return sys.modules[_OPERATIONS].recursively_apply(gather, tensors, error_on_other_type=True)
