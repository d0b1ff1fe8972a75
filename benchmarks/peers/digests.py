"""A number for each row of a table, which every reader must reproduce.

Column after column, digest = digest * MULTIPLIER + value, modulo 2**64. A scalar's value is its
bits, that of a string or a list the XXH3-64 of its bytes, and that of a null NULL.
"""

import itertools

import numpy as np
import pyarrow as pa
import xxhash
from numpy.typing import NDArray

MULTIPLIER = np.uint64(0x100000001B3)
NULL = np.uint64(0x9E3779B97F4A7C15)


def _values(column: pa.Array) -> NDArray[np.uint64]:
    if pa.types.is_primitive(column.type):
        numbers = column.to_numpy(zero_copy_only=False)
        bits: NDArray[np.uint64] = numbers.view(f"u{numbers.itemsize}").astype(np.uint64)
        return bits
    if pa.types.is_fixed_size_list(column.type):
        data = column.flatten().to_numpy()
        ends = np.arange(len(column) + 1) * column.type.list_size
    elif pa.types.is_list(column.type):
        data = column.values.to_numpy()
        ends = column.offsets.to_numpy()
    else:
        data = np.frombuffer(column.buffers()[2], np.uint8)
        ends = np.frombuffer(column.buffers()[1], np.int32, len(column) + 1, column.offset * 4)
    rows = (data[begin:end].data for begin, end in itertools.pairwise(ends.tolist()))
    return np.fromiter(map(xxhash.xxh3_64_intdigest, rows), np.uint64)


def row_digests(columns: list[pa.Array]) -> NDArray[np.uint64]:
    """Only floats may be null, as NumPy would give other nullable columns another type."""
    digests = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        values = _values(column)
        if column.null_count:
            values[column.is_null().to_numpy(zero_copy_only=False)] = NULL
        digests *= MULTIPLIER
        digests += values
    return digests
