"""Folders of small files."""

import pyarrow as pa
import pyarrow.parquet as pq

import pqfeed


def write(path, metadata=None, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns, metadata=metadata), path)


def write_numbered(folder, *names):
    """A row in each file, whose `x` is the file's place in `names`."""
    for number, name in enumerate(names):
        write(folder / name, x=[number])


def numbers(path, **options):
    return pqfeed.Dataset(path, **options)[:]["x"].tolist()
