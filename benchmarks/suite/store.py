"""The datasets on disk: written once, and kept."""

import contextlib
import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from suite.datasets import Dataset
from suite.page_cache import evict, files_in
from suite.tools import SETUP_SECONDS, Tools, output, peer_variables

DATA_VERSION = 2


@contextlib.contextmanager
def _writing(folder: Path) -> Iterator[Path]:
    """The folder appears only once it is whole."""
    print(f"writing {folder.parent.name}/{folder.name}", file=sys.stderr)
    partial = folder.with_name(f"{folder.name}.partial")
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir(parents=True)
    try:
        yield partial
        evict(partial)
        partial.rename(folder)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


class Stored:
    """One dataset under `work`, with the digests of its rows and the bytes of their values."""

    def __init__(self, dataset: Dataset, work: Path, tools: Tools) -> None:
        self._tools = tools
        self._root = work / f"data-{DATA_VERSION}" / dataset.name
        if not self._root.exists():
            with _writing(self._root) as partial:
                dataset.write(partial)
        self.schema = self._root / "schema.arrow"
        with np.load(self._root / "expected.npz") as expected:
            self.digests: NDArray[np.uint64] = expected["digests"]
            self.payload_bytes = int(expected["payload"])

    def folder(self, form: str = "parquet") -> Path:
        """Another format is converted from Parquet, by the peer's module of that name."""
        folder = self._root / form
        if not folder.exists():
            words = [str(self._tools.python()), "-m", "peers.convert", form]
            with _writing(folder) as partial:
                for source in files_in(self.folder()):
                    output([*words, source, partial], SETUP_SECONDS, os.environ | peer_variables())
        return folder
