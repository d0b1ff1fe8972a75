"""A dataset and its converted copies, on the disk and on S3. Each is made when first needed."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from converting.catalog import Loader
from converting.check import Expected
from converting.kinds import KINDS
from converting.runs import Place, convert
from suite import page_cache, s3


@dataclass
class Copy:
    folder: Path
    convert_s: float
    address: str | None = None  # on S3

    @property
    def size(self) -> int:
        return sum(path.stat().st_size for path in page_cache.files_in(self.folder))


class Copies(contextlib.ExitStack):
    def __init__(self, work: Path, server: s3.Server, kind: str, scale: float) -> None:
        super().__init__()
        self.kind, self._work, self._server = kind, work, server
        self._folder = Path(self.enter_context(tempfile.TemporaryDirectory(dir=work)))
        self._parquet = Copy(Path(tempfile.mkdtemp(dir=self._folder)), 0)
        self._converted: dict[tuple[str, str | None], Copy] = {}
        maker = KINDS[kind]()
        digests = maker.write(self._parquet.folder, max(1, round(maker.files * scale)))
        self.expected = Expected(np.concatenate(digests))

    def of(self, loader: Loader, codec: str | None) -> Copy:
        if not loader.converts:
            return self._parquet
        if (key := (loader.module, codec)) not in self._converted:
            folder = Path(tempfile.mkdtemp(dir=self._folder))
            page_cache.read_in(self._parquet.folder)
            files = page_cache.files_in(self._parquet.folder)
            seconds = convert(self._work, loader, self.kind, files, folder, codec)
            page_cache.evict(folder)  # or the disk would write it during a measurement
            self._converted[key] = Copy(folder, seconds)
        return self._converted[key]

    @contextlib.contextmanager
    def ready(self, copy: Copy, store: str) -> Iterator[Place]:
        """For one run: out of the page cache, or in the S3 server's and behind a new relay."""
        names = [str(path.relative_to(copy.folder)) for path in page_cache.files_in(copy.folder)]
        if store != "disk" and not copy.address:
            copy.address = self.enter_context(self._server.holding(copy.folder))
            os.sync()
        page_cache.evict(copy.folder)
        if store == "disk":
            yield Place(str(copy.folder), names)
            return
        assert copy.address
        self._server.read_in(copy.address)
        with s3.relay(self._server.port) as port:
            yield Place(copy.address, names, port)
