import datetime
from decimal import Decimal

import pyarrow as pa
import pytest


@pytest.fixture
def every_type():
    """Two rows, of which the columns after `x` can be partitions."""
    moment = datetime.datetime(2020, 1, 2, 3, 4, 5, 6)
    return pa.table(
        {
            "nested": pa.array(
                [[("k", [{"a": 1}, None])], None],
                pa.map_(pa.string(), pa.list_(pa.struct({"a": "int32"}))),
            ),
            "x": [0, 1],
            "site": ["a b/c%20", "01"],
            "day": [moment.date(), None],
            "at": pa.array([moment, moment], pa.timestamp("us", "UTC")),
            "good": [True, False],
            "price": pa.array([Decimal("1.50"), None], pa.decimal128(5, 2)),
            "n": pa.array([7, -1], pa.int32()),
        }
    )
