"""Writes Parquet files in a peer's own format: python -m peers.convert FORMAT SOURCE TARGET."""

import importlib
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq


def main(name: str, source: str, target: str) -> None:
    write = importlib.import_module(f"peers.with_{name}").write
    for path in Path(source).glob("*.parquet"):
        file = pq.ParquetFile(path)
        table = pa.concat_tables(map(file.read_row_group, range(file.num_row_groups)))
        write(table, str(Path(target, f"{path.stem}.{name}")))


main(*sys.argv[1:])
