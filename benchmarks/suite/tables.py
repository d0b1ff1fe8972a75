"""The values of the benchmark's datasets, and the hashes that every contender must reproduce."""

import io
import math
from typing import Any

import numpy as np
import pyarrow as pa
import xxhash
from numpy.typing import NDArray

Shapes = dict[str, tuple[int, ...]]
Values = list[NDArray[Any]]

FLUX: Shapes = {
    "t5_encodings": (524328,),
    "clip_encodings": (409,),
    "mean": (8232,),
    "logvar": (8232,),
    "timestamp": (7,),
}
REAL_FLUX: Shapes = {
    "t5_encodings": (256, 4096),
    "clip_encodings": (768,),
    "mean": (16, 32, 32),
    "logvar": (16, 32, 32),
}
EMBEDDINGS: Shapes = {"embedding": (768,)}


def widths(shapes: Shapes, kind: str) -> list[int]:
    """Each column's bytes in a row."""
    return [math.prod(shape) * (2 if kind == "npy" else 4) for shape in shapes.values()]


def draw(shapes: Shapes, kind: str, rows: int, seed: tuple[int, ...]) -> Values:
    """`kind` is "uniform", "normal", "bfloat16" (as float32) or "npy" (bfloat16 as uint16)."""
    random = np.random.default_rng(seed)

    def column(shape: tuple[int, ...]) -> NDArray[Any]:
        if kind == "uniform":
            return random.random((rows, *shape), np.float32)
        normal = random.standard_normal((rows, *shape), np.float32)
        if kind == "normal":
            return normal
        upper = (normal.view(np.uint32) + 0x8000) >> 16
        return upper.astype(np.uint16) if kind == "npy" else (upper << 16).view(np.float32)

    return [column(shape) for shape in shapes.values()]


def _npy_file(row: NDArray[Any]) -> bytes:
    file = io.BytesIO()
    np.save(file, row)
    return file.getvalue()


def to_table(shapes: Shapes, values: Values) -> pa.Table:
    columns = [
        pa.array(map(_npy_file, column), pa.binary())
        if column.dtype == np.uint16
        else pa.FixedSizeListArray.from_arrays(column.ravel(), column.shape[1])
        for column in values
    ]
    return pa.table(columns, names=list(shapes))


def hash_rows(values: Values) -> list[int]:
    """XXH3-64 of each row, column after column, each hash seeding the next."""
    hashes = [0] * len(values[0])
    for column in values:
        hashes = [
            xxhash.xxh3_64_intdigest(row.data, seed)
            for row, seed in zip(column, hashes, strict=True)
        ]
    return hashes
