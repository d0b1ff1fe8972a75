"""The tests' S3 server on loopback, and the relay that adds 30 ms to each request."""

import contextlib
import importlib
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import pyarrow.fs

from suite import page_cache
from suite.tools import ROOT, installed, native_program


def _support() -> Any:
    if str(ROOT / "tests") not in sys.path:
        sys.path.append(str(ROOT / "tests"))
    return importlib.import_module("support.s3")


def environment(port: int) -> dict[str, str]:
    """This process's, with S3 at a loopback port and no store anywhere else."""
    variables: dict[str, str] = _support().s3_environment(port)
    return variables


class Server(contextlib.ExitStack):
    """SeaweedFS, with its files in a temporary folder under `parent`."""

    def __init__(self, parent: Path) -> None:
        super().__init__()
        installed("weed")
        with contextlib.ExitStack() as starting:
            folder = starting.enter_context(tempfile.TemporaryDirectory(dir=parent))
            self._server = _support().Server(folder)
            starting.callback(self._server.stop)
            self._server.wait_until_listening()
            self.push(starting.pop_all())
        self._folder = Path(folder)
        self.port: int = self._server.port

    def read_in(self, address: str) -> None:
        """Brings the server's files for an address from `holding` into the page cache."""
        page_cache.read_in(self._folder, f"{urlsplit(address).netloc}_*.dat")

    @contextlib.contextmanager
    def holding(self, folder: Path) -> Iterator[str]:
        """The address of a copy of `folder`, which is deleted afterwards."""
        bucket = _support().Bucket(self._server)

        def upload(path: Path) -> None:
            key = f"{bucket.name}/data/{path.relative_to(folder)}"
            sink = bucket.filesystem.open_output_stream(key, compression=None)
            with path.open("rb") as source, sink:
                shutil.copyfileobj(source, sink, 16 << 20)
            # The server is slow the first time, which would count against whoever went first.
            with bucket.filesystem.open_input_stream(key, compression=None) as stream:
                while stream.read_buffer(64 << 20).size:
                    pass

        with ThreadPoolExecutor(3) as pool:
            list(pool.map(upload, page_cache.files_in(folder)))
        yield f"{bucket.address}/data"
        keys = _support().KEYS
        pyarrow.fs.S3FileSystem(
            access_key=keys["AWS_ACCESS_KEY_ID"],
            secret_key=keys["AWS_SECRET_ACCESS_KEY"],
            region="us-east-1",
            endpoint_override=f"http://127.0.0.1:{self.port}",
            allow_bucket_deletion=True,
        ).delete_dir(bucket.name)


@contextlib.contextmanager
def relay(port: int) -> Iterator[int]:
    """The port of a relay to that one."""
    words, pipe = [str(native_program("latency_relay")), str(port)], subprocess.PIPE
    with subprocess.Popen(words, stdin=pipe, stdout=pipe) as process:
        assert process.stdout
        yield int(process.stdout.readline())
