"""What a transform may be told of its batch."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._native import core


class Context:
    """The second argument of a transform that has two required parameters."""

    epoch: int
    """From 0."""
    step: int
    """Within the epoch, from 0. It goes on counting after a resume."""
    ids: NDArray[np.int64]
    """Each row's number in its dataset's files; with packing, that of each piece's document."""

    def __init__(self, place: core.Cursor, ids: NDArray[np.int64], seed: int, rank: int) -> None:
        self.epoch, self.step, self.ids = place.epoch - 1, place.earlier_steps + place.step, ids
        self._seed, self._rank = seed, rank

    @cached_property
    def rng(self) -> np.random.Generator:
        """This batch's own, which depends only on the seed, the epoch, the step and the rank."""
        numbers = np.array([self._seed, self.epoch, self.step, self._rank], "<u8")
        return np.random.default_rng(numbers.view("<u4"))


def takes_context(transform: Callable[..., Any] | None) -> bool:
    try:  # a PyTorch module's own signature is (*args, **kwargs)
        function = getattr(transform, "forward", transform)
        parameters = inspect.signature(function).parameters.values()  # type: ignore[arg-type]
    except (TypeError, ValueError):
        return False
    required = [one for one in parameters if one.default is one.empty]
    return (
        sum(one.kind in (one.POSITIONAL_ONLY, one.POSITIONAL_OR_KEYWORD) for one in required) == 2
    )
