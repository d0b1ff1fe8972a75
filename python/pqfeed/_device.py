"""Moves batches to an accelerator while it works on earlier ones."""

from __future__ import annotations

import copy
import dataclasses
import functools
from collections import deque
from collections.abc import Callable, Mapping, MutableMapping
from types import SimpleNamespace
from typing import Any

import torch

from ._errors import UsageError
from ._tensor_forms import NullableTensor, RaggedTensor, Strings

# The driver stages less than this in half the time that PyTorch takes to pin it.
_SMALLEST_PINNED = 1 << 20


class Transfer:
    """`send` runs ahead on any thread, and `hand_over` on the consumer's.

    For CUDA, tensors are copied on a side stream, and large ones go through a pinned buffer of
    PyTorch's caching host allocator, which reuses it once its copy has finished.
    """

    def __init__(self, device: torch.device) -> None:
        self._stream: Any = None
        if device.type == "cuda":
            # The current device is a setting of each thread, so it is fixed here.
            index = torch.cuda.current_device() if device.index is None else device.index
            device = torch.device("cuda", index)
            self._stream = _side_stream(device)
        self._device = device

    def send(self, batch: Any) -> tuple[Any, Any]:
        """Also returns the event that ends its copies, if they are still under way."""
        if self._stream is None:
            return _map(batch, lambda tensor: tensor.to(self._device), _unchanged), None
        with torch.cuda.device(self._device), torch.cuda.stream(self._stream):
            return _map(batch, self._copy, _unchanged), self._stream.record_event()

    def hand_over(self, sent: tuple[Any, Any]) -> Any:
        """Objects with their own `to` move here, since their tensors could not be marked."""
        batch, copied = sent
        if copied is None:
            return _map(batch, _unchanged, self._move)
        copied.synchronize()
        stream = torch.cuda.current_stream(self._device)

        def mark_in_use(tensor: torch.Tensor) -> torch.Tensor:
            """Or the side stream could reuse the memory while the consumer's kernels read it."""
            tensor.record_stream(stream)
            return tensor

        return _map(batch, mark_in_use, self._move)

    def _move(self, value: Any) -> Any:
        moved = value.to(self._device)
        return value if moved is None else moved

    def _copy(self, tensor: torch.Tensor) -> torch.Tensor:
        if not tensor.is_cpu or tensor.layout != torch.strided or tensor.is_pinned():
            return tensor.to(self._device)  # it waits, since a transform may use the memory again
        if tensor.nbytes >= _SMALLEST_PINNED:
            # Pinning keeps the strides, and cannot write to elements that share their memory.
            tensor = (tensor.contiguous() if _may_overlap(tensor) else tensor).pin_memory()
        return tensor.to(self._device, non_blocking=True)


@functools.cache
def _side_stream(device: torch.device) -> Any:
    """One for the whole process: PyTorch keeps the memory that a stream has freed for it alone."""
    return torch.cuda.Stream(device)  # type: ignore[no-untyped-call]


def _may_overlap(tensor: torch.Tensor) -> bool:
    reach = 1
    for stride, size in sorted(zip(tensor.stride(), tensor.shape, strict=True)):
        if size > 1 and stride < reach:
            return True
        reach += stride * (size - 1)
    return False


def _unchanged(value: Any) -> Any:
    return value


def _map(value: Any, on_tensor: Callable[[Any], Any], on_movable: Callable[[Any], Any]) -> Any:
    """A copy of nested containers, with a function applied to each tensor or object with a `to`."""

    def inside(item: Any) -> Any:
        return _map(item, on_tensor, on_movable)

    if isinstance(value, torch.Tensor):
        return on_tensor(value)
    if type(value) is NullableTensor or type(value) is RaggedTensor:
        return type(value)(*map(inside, vars(value).values()))
    if value is None or isinstance(value, Strings | str | bytes | type):
        return value
    if callable(getattr(value, "to", None)):
        return on_movable(value)
    if isinstance(value, MutableMapping):
        mapped = copy.copy(value)
        mapped.update({key: inside(item) for key, item in value.items()})
        return mapped
    if isinstance(value, Mapping):
        return type(value)({key: inside(item) for key, item in value.items()})  # type: ignore[call-arg]
    if isinstance(value, list | tuple | deque):
        items = [inside(item) for item in value]
        return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)
    if dataclasses.is_dataclass(value) or isinstance(value, SimpleNamespace):
        fields = dataclasses.fields(value) if dataclasses.is_dataclass(value) else ()
        moved = copy.copy(value)
        for name in [field.name for field in fields] or vars(value):
            object.__setattr__(moved, name, inside(getattr(value, name)))
        return moved
    if any(isinstance(item, torch.Tensor) for item in getattr(value, "__dict__", {}).values()):
        raise UsageError(
            f"device= cannot move the tensors of a {type(value).__name__}: give it a to(device) "
            "method, or make it a dataclass or a dict"
        )
    return value
