"""Kinds of data beyond those of datasets.py, as various programs write them. See ../kinds.py."""

import functools
import sysconfig
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.random import Generator

from suite.datasets import MAKERS, Columns

Maker = Callable[[Generator, int], Columns]
Writer = Callable[[pa.Table, Path], object]


def _lists(lengths: np.ndarray, values: pa.Array) -> pa.Array:
    return pa.ListArray.from_arrays(pa.array(np.cumsum([0, *lengths]), pa.int32()), values)


def _labels(random: Generator, rows: int, prefix: str, count: int) -> pa.Array:
    names = pa.array(f"{prefix}{'x' * (index % 5)}{index}" for index in range(count))
    return names.take(random.zipf(1.3, rows) % count)


def _phrases(random: Generator, lengths: np.ndarray) -> pa.Array:
    """So many words each, of the `text` dataset's."""
    documents = MAKERS["text"](random, int(lengths.sum()) // 400 + 100)["text"]
    words = pc.split_pattern(documents, " ").flatten()
    return pc.binary_join(_lists(lengths, words), " ")


def _table(random: Generator, rows: int) -> Columns:
    start = 1_700_000_000_000_000 + random.integers(2_000_000, size=rows).cumsum()
    return {
        "id": pa.arange(0, rows),
        "start": pa.array(start, pa.timestamp("us")),
        "end": pa.array(start + random.integers(3600, size=rows) * 10**6, pa.timestamp("us")),
        "passengers": pa.array(random.integers(1, 7, rows), mask=random.random(rows) < 0.05),
        "distance": pa.array(random.lognormal(1, 0.8, rows).round(2)),
        "fare": pa.array(random.lognormal(2.5, 0.6, rows).round(2)),
        "score": pa.array(random.random(rows, np.float32)),
        "zone": pa.array(random.zipf(1.3, rows) % 260, pa.int32()),
        "paid": pa.array(random.random(rows) < 0.9),
        "vendor": _labels(random, rows, "v", 4),
        "payment": _labels(random, rows, "card-", 6),
        "city": _labels(random, rows, "city of ", 2000),
    }


def _code(random: Generator, rows: int) -> Columns:
    """Real files, of Python's library and the packages beside it."""
    paths = sorted(Path(sysconfig.get_path("stdlib")).rglob("*.py"))
    paths = [paths[index] for index in random.permutation(len(paths))[:rows]]
    texts = [path.read_text(errors="replace")[:100_000] for path in paths]
    return {
        "content": pa.array(texts),
        "path": pa.array("/".join(path.parts[-3:]) for path in paths),
        "size": pa.array(map(len, texts)),
    }


def _chat(random: Generator, rows: int) -> Columns:
    turns = 2 * random.integers(1, 5, rows)
    speaker = np.arange(turns.sum()) % 2
    words = 1 + random.lognormal(2.7 + 1.5 * speaker, 0.7).astype(int)
    fields = [pa.array(["user", "assistant"]).take(speaker), _phrases(random, words)]
    return {
        "messages": _lists(turns, pa.StructArray.from_arrays(fields, ["role", "content"])),
        "source": _labels(random, rows, "set-", 12),
    }


def _short_lists(random: Generator, rows: int) -> Columns:
    def ids(mean: int, count: int, dtype: str) -> pa.Array:
        lengths = random.poisson(mean, rows)
        return _lists(lengths, pa.array((random.zipf(1.2, lengths.sum()) % count).astype(dtype)))

    return {"user": pa.arange(0, rows), "items": ids(8, 10**5, "i8"), "tags": ids(2, 500, "i4")}


def _sensors(random: Generator, rows: int) -> Columns:
    columns = {
        "time": pa.array(1_700_000_000_000 + random.integers(90, 110, rows).cumsum()),
        "count": pa.array(random.poisson(3, rows).cumsum(), pa.int32()),
    }
    for index, dtype in enumerate(("f4", "f4", "f4", "f8", "f8")):
        columns[f"reading{index}"] = pa.array(random.normal(size=rows).cumsum().astype(dtype))
    return columns


def _web(random: Generator, rows: int) -> Columns:
    """FineWeb-Edu's ten columns."""
    return MAKERS["text"](random, rows) | {
        "id": pa.array(f"<urn:uuid:{random.bytes(16).hex()}>" for _ in range(rows)),
        "dump": _labels(random, rows, "CC-MAIN-2024-", 3),
        "file_path": _labels(random, rows, "s3://commoncrawl/crawl-data/segments/warc/", 900),
        "language": pa.array(["en"] * rows),
        "language_score": pa.array(random.random(rows)),
        "token_count": pa.array(random.integers(50, 5000, rows)),
        "int_score": pa.array(random.integers(3, 6, rows)),
    }


def _documents(random: Generator, rows: int) -> Columns:
    return {"text": MAKERS["text"](random, rows)["text"]}


def _pictures(random: Generator, rows: int) -> Columns:
    """As Hugging Face's `datasets` stores an image."""
    columns = MAKERS["images"](random, rows)
    fields = [columns["jpg"], pa.array(f"{row}.jpg" for row in range(rows))]
    image = pa.StructArray.from_arrays(fields, ["bytes", "path"])
    return {"image": image, "label": columns["label"]}


def _captions(random: Generator, rows: int) -> Columns:
    """Like LAION's."""
    sites, names = _labels(random, rows, "https://cdn", 50_000), random.bytes(8 * rows).hex()
    files = pa.array(f"{names[at : at + 16]}.jpg" for at in range(0, len(names), 16))
    return {
        "url": pc.binary_join_element_wise(sites, files, ".example.org/images/"),
        "text": _phrases(random, random.integers(2, 20, rows)),
        "width": pa.array(random.integers(100, 2000, rows), mask=random.random(rows) < 0.01),
        "similarity": pa.array(random.random(rows)),
    }


def _by_pyarrow(group_rows: int, **options: Any) -> Writer:
    return functools.partial(pq.write_table, row_group_size=group_rows, **options)


def _by_polars(table: pa.Table, path: Path) -> None:
    pl.DataFrame(table).write_parquet(path)


def _by_duckdb(table: pa.Table, path: Path) -> None:
    duckdb.from_arrow(table).write_parquet(str(path))


def _with_deltas(table: pa.Table, path: Path) -> None:
    encodings = {
        field.name: "DELTA_BINARY_PACKED"
        if pa.types.is_integer(field.type)
        else "BYTE_STREAM_SPLIT"
        for field in table.schema
    }
    pq.write_table(table, path, compression="lz4", use_dictionary=False, column_encoding=encodings)


@dataclass(frozen=True)
class Kind:
    title: str
    make: Maker
    file_rows: int
    batch_rows: int
    writer: Writer

    def write(self, path: Path) -> pa.Table:
        table = pa.table(self.make(np.random.default_rng(0), self.file_rows))
        self.writer(table, path)
        return table


_CHUNKED = _by_pyarrow(1000, write_page_index=True, use_content_defined_chunking=True)
_BARE = _by_pyarrow(
    1024, compression="zstd", compression_level=3, use_dictionary=False, write_statistics=False
)
_MEDIA = _by_pyarrow(900, compression="none", use_dictionary=False, write_page_index=True)

KINDS = {
    "polars": Kind("a table by Polars, Zstd", _table, 500_000, 8192, _by_polars),
    "duckdb": Kind("a table by DuckDB, Snappy", _table, 500_000, 8192, _by_duckdb),
    "code": Kind("source code, Snappy", _code, 2000, 256, _by_pyarrow(1000)),
    "code-zstd": Kind("source code, Zstd", _code, 2000, 256, _by_pyarrow(1000, compression="zstd")),
    "code-gzip": Kind("source code, gzip", _code, 2000, 256, _by_pyarrow(1000, compression="gzip")),
    "chat": Kind("chat as lists of structs, Snappy", _chat, 20_000, 256, _by_pyarrow(1000)),
    "lists": Kind(
        "short lists of integers, Zstd",
        _short_lists,
        400_000,
        4096,
        _by_pyarrow(100_000, compression="zstd"),
    ),
    "deltas": Kind("DELTA and BYTE_STREAM_SPLIT, LZ4", _sensors, 10**6, 8192, _with_deltas),
    "fineweb": Kind("FineWeb-Edu's layout", _web, 10_000, 256, _by_pyarrow(1000)),
    "datatrove": Kind("the same with content-defined pages", _web, 10_000, 256, _CHUNKED),
    "nanochat": Kind("nanochat's layout, Zstd", _documents, 10_000, 256, _BARE),
    "media": Kind("images as `datasets` writes them", _pictures, 900, 128, _MEDIA),
    "laion": Kind("captions in one row group", _captions, 300_000, 1024, _by_pyarrow(300_000)),
}
