"""The tests' S3 server and proxy, on loopback, holding one dataset."""

import contextlib
import importlib
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from suite.page_cache import data_files
from suite.tools import ROOT, SETUP_SECONDS, installed, output


class Loopback(contextlib.ExitStack):
    """Starts the server when it is first needed, and stops it on exit."""

    def __init__(self) -> None:
        super().__init__()
        self._buckets: dict[Path, tuple[str, int]] = {}
        sys.path.append(str(ROOT / "tests"))

    def _upload(self, folder: Path) -> tuple[str, int]:
        installed("weed")
        support = importlib.import_module("support.s3")
        server = support.Server(self.enter_context(tempfile.TemporaryDirectory(dir=folder.parent)))
        self.callback(server.stop)
        server.wait_until_listening()
        bucket = support.Bucket(server)
        for path in data_files(folder):
            bucket.put(f"data/{path.name}", path.read_bytes())
        address = f"{bucket.address}/data"
        # The server is slow the first time, which would count against whoever went first.
        warm_up = ["pqfeed", "run", address, "--reader=raw", "train.computation_time=0"]
        output(warm_up, SETUP_SECONDS, support.s3_environment(server.port))
        return address, server.port

    @contextlib.contextmanager
    def serving(self, folder: Path, latency_s: float) -> Iterator[tuple[str, dict[str, str]]]:
        """The address of a copy of `folder`, and the environment in which to read it."""
        if folder not in self._buckets:
            self._buckets[folder] = self._upload(folder)
        address, port = self._buckets[folder]
        support = importlib.import_module("support.s3")
        if not latency_s:
            yield address, support.s3_environment(port)
            return
        with support.Proxy(port) as proxy:
            proxy.latency = latency_s
            yield address, support.s3_environment(proxy.port)
