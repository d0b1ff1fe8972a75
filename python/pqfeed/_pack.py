"""The options that make steps by the lengths of rows."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

from ._ahead import run_transform
from ._batch import Batch
from ._column import Column
from ._errors import UsageError, names, whole_number
from ._native import core
from ._ragged import Ragged

if TYPE_CHECKING:
    from ._core import _TokenLists

NO_LABEL = -100


@dataclass(frozen=True)
class Pack:
    """Lays rows, or documents, into sequences of one length.

    A batch has each of `columns` as `(batch_size, length)`, and in that shape `position_ids`, which
    count from 0 in each piece of a document, and `segment_ids`, which number a sequence's pieces
    from 1 and are 0 for padding.

    Args:
        columns: Lists of numbers, such as tokens, labels and masks, of one length within a row.
        length: Of a sequence.
        strategy: "concat" cuts documents wherever a sequence ends. "best_fit" cuts only those that
            are longer than a sequence, and pads what it cannot fill.
        separator: Put after each document, in the tokens ("input_ids", or else the first column
            but "labels") and in "labels"; the others get 0 there. Or a number for each, by name.
        pad: The padding of the tokens. "labels" get -100, which a loss ignores, and the others 0.
            A negative one fills every column that can hold it. Or a number for each, by name.
        tokenize: Gets some rows as a batch of NumPy columns, and returns `columns` by name, each
            with a list of numbers for each row. It must always give the same for a row.
    """

    columns: str | Iterable[str]
    length: int
    strategy: Literal["concat", "best_fit"] = "concat"
    separator: float | Mapping[str, float] | None = None
    pad: float | Mapping[str, float] = 0
    tokenize: Callable[[Batch], Any] | None = None

    def __post_init__(self) -> None:
        columns = tuple(names("columns", self.columns))
        vars(self).update(columns=columns, length=whole_number("length", self.length, 1, bits=30))
        if not columns or len(set(columns)) < len(columns):
            raise UsageError(f"name the columns to pack, each once, not {list(columns)}")
        if self.strategy not in ("concat", "best_fit"):
            raise UsageError(f"strategy must be 'concat' or 'best_fit', not {self.strategy!r}")
        if self.tokenize is not None and not callable(self.tokenize):
            raise TypeError(f"tokenize must be a function of a batch, not {self.tokenize!r}")
        for option, values in {"separator": self.separator, "pad": self.pad}.items():
            if isinstance(values, Mapping) and (unknown := values.keys() - columns):
                raise UsageError(f"{option} names {min(unknown)!r}, which is not packed")

    def _native(self, stored: Sequence[Column], tokenize: Callable[..., Any]) -> core.Pack:
        types = {} if self.tokenize else {column.name: column.dtype for column in stored}
        columns = [
            (name, self._separator_of(name), self._pad_of(name, types.get(name, "float64")))
            for name in self.columns
        ]
        fits_best = self.strategy == "best_fit"
        return core.Pack(columns, self.length, fits_best, tokenize if self.tokenize else None)

    @property
    def _token_column(self) -> str:
        return token_column(list(self.columns))

    def _separator_of(self, name: str) -> float | None:
        given, tokens = self.separator, self._token_column
        if given is None:
            return None
        by_name = given if isinstance(given, Mapping) else {tokens: given}
        return float(by_name.get(name, by_name.get(tokens, 0) if name == "labels" else 0))

    def _pad_of(self, name: str, dtype: str) -> float:
        """A token as the padding of labels or of a mask would be trained on."""
        given, is_tokens = self.pad, name == self._token_column
        if isinstance(given, Mapping):
            if name in given:
                return float(given[name])
        elif is_tokens or (given < 0 and _can_hold(dtype, given)):
            return float(given)
        return NO_LABEL if name == "labels" and _can_hold(dtype, NO_LABEL) else 0

    def _tokens_of(self, batch: Batch) -> list[_TokenLists]:
        assert self.tokenize is not None
        result, columns = run_transform(self.tokenize, batch), list(self.columns)
        if not isinstance(result, Mapping):
            result = {columns[0]: result}
        if missing := [name for name in columns if name not in result]:
            raise UsageError(f"tokenize must return a dict with the columns {missing}")
        return [_token_lists(name, result[name]) for name in columns]


@dataclass(frozen=True)
class Bucket:
    """Makes batches of rows of like length, so that less than a tenth of them would be padding.

    Args:
        column: The lists or strings whose lengths count.
        max_tokens: The most that a batch's rows times its longest row may be.
    """

    column: str
    max_tokens: int

    def __post_init__(self) -> None:
        if not isinstance(self.column, str):
            raise TypeError(f"column must be one column's name, not {self.column!r}")
        vars(self).update(max_tokens=whole_number("max_tokens", self.max_tokens, 1, bits=40))


def token_column(columns: Sequence[str]) -> str:
    others = [name for name in columns if name not in ("labels", "position_ids", "segment_ids")]
    return "input_ids" if "input_ids" in columns else (others or columns)[0]


def _can_hold(dtype: str, value: float) -> bool:
    if dtype == "bool":
        return value in (0, 1)
    return "int" not in dtype or np.iinfo(dtype).min <= value <= np.iinfo(dtype).max


def _token_lists(name: str, rows: Any) -> _TokenLists:
    values: NDArray[Any] | Ragged
    try:
        if isinstance(rows, Ragged):
            values, offsets = rows.values, rows.offsets
        else:
            offsets = np.cumsum([0, *map(len, rows)])
            filled = [row for row in rows if len(row)]
            if filled and hasattr(filled[0], "dtype"):
                values = np.concatenate(filled)
            else:
                values = np.array(list(chain.from_iterable(filled)))
        if isinstance(values, Ragged) or values.ndim != 1 or np.ma.is_masked(values):
            raise TypeError
        dtype = core.DType[values.dtype.name]
    except (KeyError, TypeError, ValueError):
        raise UsageError(f"tokenize must give a list of numbers in {name!r} for each row") from None
    flat = np.ascontiguousarray(values, values.dtype.name)
    return dtype, flat.view(np.uint8), np.ascontiguousarray(offsets, np.int64)
