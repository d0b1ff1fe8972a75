"""Both families of readers convert numbers with code of their own; each must agree with NumPy."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import pqfeed

TYPES = [
    np.dtype(code)
    for code in ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"]
]


def samples(dtype):
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind == "f":
        limits = np.finfo(dtype)
        values = [0, 1, -1, 0.1, 300, limits.max, limits.smallest_subnormal, -np.inf, np.nan]
    else:
        limits = np.iinfo(dtype)
        values = [0, 1, 100, limits.min, limits.max // 3, limits.max]
    return np.array(values, dtype)


def converted(value, dtype):
    """None if it does not fit."""
    with np.errstate(all="ignore"):
        result = value.astype(dtype)
    rounds = dtype.kind == "f" and value.dtype.kind == "f"
    fits = np.isinf(result) == np.isinf(value) if rounds else result.item() == value.item()
    return result if fits else None


@pytest.mark.parametrize("reader", ["paged", "persistent"])
@pytest.mark.parametrize("stored", TYPES, ids=str)
def test_a_cast_gives_numpys_value_or_an_error(tmp_path, stored, reader):
    values = samples(stored)
    path = tmp_path / "a.parquet"
    pq.write_table(pa.table({"x": values}), path, row_group_size=1)
    for dtype in TYPES:
        dataset = pqfeed.Dataset(path, cast={"x": dtype}, reader=reader)
        for row, value in enumerate(values):
            if (expected := converted(value, dtype)) is None:
                with pytest.raises(pqfeed.Error, match=f"column 'x'.* does not fit {dtype}"):
                    dataset.take([row])
            else:
                np.testing.assert_array_equal(dataset.take([row])["x"], [expected], strict=True)
