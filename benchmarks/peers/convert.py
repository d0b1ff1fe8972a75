"""Writes a Parquet file in a peer's own format: python -m peers.convert FORMAT FILE FOLDER."""

import importlib
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq


def main(name: str, source: str, target: str) -> None:
    write = importlib.import_module(f"peers.with_{name}").write
    file = pq.ParquetFile(source)
    table = pa.concat_tables(map(file.read_row_group, range(file.num_row_groups)))
    write(table, str(Path(target, f"{Path(source).stem}.{name}")))


main(*sys.argv[1:])
