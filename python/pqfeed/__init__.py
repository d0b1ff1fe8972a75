"""Training batches from ordinary Parquet files, at close to the speed of a raw read.

    dataset = pqfeed.Dataset("data/flux")
    for batch in pqfeed.Loader(dataset, batch_size=48, shuffle=True):
        ...  # a dict of NumPy arrays

`pqfeed.torch` adapts these to PyTorch, and `pqfeed.dlio` to the DLIO benchmark.
"""

import importlib
from types import ModuleType

from ._arrow import to_arrow
from ._batch import Batch
from ._casts import Stack
from ._column import Column
from ._context import Context
from ._dataset import DataFile, Dataset, S3Options
from ._errors import (
    BudgetError,
    ChangedError,
    CorruptError,
    Error,
    ForkError,
    NotFoundError,
    StorageError,
    UnsupportedError,
    UsageError,
)
from ._loader import Loader
from ._mix import Mix, mix
from ._native import core
from ._pack import Bucket, Pack
from ._ragged import Ragged
from ._rows import to_rows

__version__: str = core.VERSION

__all__ = [
    "Batch",
    "Bucket",
    "BudgetError",
    "ChangedError",
    "Column",
    "Context",
    "CorruptError",
    "DataFile",
    "Dataset",
    "Error",
    "ForkError",
    "Loader",
    "Mix",
    "NotFoundError",
    "Pack",
    "Ragged",
    "S3Options",
    "Stack",
    "StorageError",
    "UnsupportedError",
    "UsageError",
    "mix",
    "to_arrow",
    "to_rows",
]


def __getattr__(name: str) -> ModuleType:
    if name in ("torch", "dlio"):
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
