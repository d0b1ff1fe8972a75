import subprocess
import sys
import textwrap

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import pqfeed


@pytest.fixture(scope="session")
def numbered(tmp_path_factory):
    """Four files of 25 rows. `id` is the sample's number, and `x` is 64 floats made from it."""
    folder = tmp_path_factory.mktemp("numbered")
    for index in range(4):
        ids = np.arange(25) + 25 * index
        values = (ids[:, None] * 64 + np.arange(64)).astype(np.float32)
        table = pa.table({"id": ids, "x": pa.FixedSizeListArray.from_arrays(values.ravel(), 64)})
        pq.write_table(table, folder / f"{index}.parquet", row_group_size=10)
    return folder


@pytest.fixture(scope="session")
def varied(tmp_path_factory):
    """A file with a column of each form, and its table."""
    table = pa.table(
        {
            "flag": [True, False, True, True],
            "half": pa.array(np.array([0.5, -1, 2, 3], np.float16)),
            "bits": pa.array([[0x3F80, 0xC000]] * 4, pa.list_(pa.uint16(), 2)),
            "maybe": pa.array([1, None, 3, None], pa.int32()),
            "pair": pa.array([[1.0, 2.0], None, [3.0, 4.0], [5.0, 6.0]]),
            "text": ["é", None, "", "four"],
            "blob": [b"\x00\xff", b"", b"a", b"bc"],
            "tokens": [[1, 2, 3], [], None, [4]],
            "words": [["a", "bc"], [], ["d"], ["", "e", "f"]],
            "nested": [[[1], [2, 3]], [], [[]], [[4]]],
        }
    )
    path = tmp_path_factory.mktemp("varied") / "varied.parquet"
    pq.write_table(table, path)
    return path, table


@pytest.fixture
def script(tmp_path):
    """Runs Python code in a new interpreter, which must end cleanly, and returns its output."""

    def run(code, *arguments, env=None):
        path = tmp_path / "script.py"
        path.write_text(textwrap.dedent(code))
        command = [sys.executable, "-W", "ignore::DeprecationWarning", path, *arguments]
        done = subprocess.run(command, capture_output=True, text=True, timeout=120, env=env)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout.strip()

    return run


@pytest.fixture(scope="session")
def torch():
    """Imported late, so that a test process that runs none of these is spared the seconds."""
    return pytest.importorskip("torch")


@pytest.fixture(params=["numpy", "torch"])
def make(request):
    """Each of the two loaders."""
    if request.param == "numpy":
        return pqfeed.Loader
    request.getfixturevalue("torch")
    return pqfeed.torch.IterableDataset
