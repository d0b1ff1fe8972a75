import io

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.mock_s3 import MockS3
from support.s3 import s3_environment

import pqfeed


class Data:
    """Ten files of 20 rows, with no two values alike, and too long to come with their footers."""

    def __init__(self):
        self.values = np.arange(200 * 1024, dtype=np.int64).reshape(200, 1024)
        self.objects = {}
        for index, rows in enumerate(np.split(self.values, 10)):
            table = pa.table({"x": pa.FixedSizeListArray.from_arrays(rows.ravel(), 1024)})
            file = io.BytesIO()
            pq.write_table(table, file, compression="none", use_dictionary=False)
            self.objects[f"data/{index}.parquet"] = file.getvalue()

    def open(self, path="s3://bucket/data", **options):
        return pqfeed.Dataset(path, s3=pqfeed.S3Options(**options))

    def read(self, path="s3://bucket/data", **options):
        """Checks every value of a folder or of the first file, and returns the counts."""
        dataset = self.open(path, **options)
        expected = self.values[:20] if path.endswith(".parquet") else self.values
        np.testing.assert_array_equal(dataset[:]["x"], expected)
        return dataset.stats()["io"]


@pytest.fixture(scope="session")
def data():
    return Data()


@pytest.fixture
def mock(data, use_environment):
    """A mock that serves `data`, and that this process's variables point at."""
    with MockS3(dict(data.objects)) as running:
        use_environment(s3_environment(running.port))
        yield running
