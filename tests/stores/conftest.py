import contextlib
import io
import ssl
import subprocess

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.mock_hub import MockCdn
from support.mock_s3 import MockS3
from support.mock_stores import MockAzure, MockGcs, MockWeb

import pqfeed

MOCKS = {"s3": MockS3, "gs": MockGcs, "az": MockAzure, "hf": MockCdn, "https": MockWeb}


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
        expected = self.values[:20] if isinstance(path, str) and ".parquet" in path else self.values
        np.testing.assert_array_equal(dataset[:]["x"], expected)
        return dataset.stats()["io"]


@pytest.fixture(scope="session")
def data():
    return Data()


@pytest.fixture
def serve(data, use_environment, tmp_path):
    """Starts a mock that serves `data`, and points this process's variables at it."""
    with contextlib.ExitStack() as running:

        def start(name, objects=None):
            server = running.enter_context(MOCKS[name](dict(objects or data.objects)))
            own = {"HF_HOME": str(tmp_path / "hf"), "PQFEED_HOST_CACHE": str(tmp_path)}
            use_environment(server.environment() | own)
            server.name = name
            server.folder, server.first = server.address("data"), server.address("data/0.parquet")
            return server

        yield start


@pytest.fixture
def secure(tmp_path):
    """Has a server that has not started speak TLS, and returns its certificate's path."""

    def wrap(server):
        request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
        files = "-addext subjectAltName=IP:127.0.0.1 -keyout key -out certificate"
        words = ["openssl", *request.split(), *files.split()]
        subprocess.run(words, cwd=tmp_path, check=True, capture_output=True)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(tmp_path / "certificate", tmp_path / "key")
        server.socket = context.wrap_socket(server.socket, server_side=True)
        server.url = f"https://127.0.0.1:{server.port}"
        return str(tmp_path / "certificate")

    return wrap


@pytest.fixture
def mock(serve):
    return serve("s3")


@pytest.fixture(params=MOCKS)
def store(serve, request):
    return serve(request.param)
