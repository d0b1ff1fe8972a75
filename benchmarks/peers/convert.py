"""Writes a Parquet file in a peer's own format: python -m peers.convert FORMAT FILE FOLDER."""

import importlib
import sys
from pathlib import Path

import pyarrow.parquet as pq


def main(name: str, source: str, target: str) -> None:
    write = importlib.import_module(f"peers.with_{name}").write
    write(pq.ParquetFile(source).read(), str(Path(target, f"{Path(source).stem}.{name}")))


main(*sys.argv[1:])
