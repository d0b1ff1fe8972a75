"""Times a loader on a Delta table with 1% of its rows deleted, against the same table without."""

import statistics
import sys
import tempfile
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import convert_to_deltalake

import pqfeed

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
from tables.deletes import delete_from_delta

FILES = 8
PAIRS = 15
RANDOM = np.random.default_rng(0)


def clicks(rows: int) -> dict[str, Any]:
    counts = {f"count{index}": RANDOM.integers(0, 1000, rows) for index in range(5)}
    scores = {f"score{index}": RANDOM.random(rows, np.float32) for index in range(5)}
    return counts | scores | {"site": pa.array(RANDOM.integers(0, 50, rows)).cast(pa.string())}


def floats(rows: int) -> dict[str, Any]:
    return {f"x{index}": RANDOM.random(rows, np.float32) for index in range(20)}


def tokens(rows: int) -> dict[str, Any]:
    offsets = np.cumsum([0, *RANDOM.integers(100, 900, rows)])
    return {
        "ids": pa.ListArray.from_arrays(offsets, RANDOM.integers(0, 50_000, offsets[-1], np.int32))
    }


def text(rows: int) -> dict[str, Any]:
    words = RANDOM.zipf(1.3, (rows, 200)) % 30_000
    return {"text": [" ".join(map(str, row)) for row in words.tolist()]}


def rate(dataset: pqfeed.Dataset, batch_size: int, shuffle: Any) -> float:
    start = time.perf_counter()
    steps = sum(1 for _ in pqfeed.Loader(dataset, batch_size, shuffle=shuffle))
    return steps / (time.perf_counter() - start)


def main() -> None:
    warnings.filterwarnings("ignore", "a shuffle buffer")
    uncompressed = {"compression": "none", "use_dictionary": False}
    for make, rows, batch_size, options in [
        (clicks, 500_000, 8192, {}),
        (floats, 500_000, 8192, uncompressed),
        (tokens, 20_000, 64, {}),
        (text, 20_000, 256, {}),
    ]:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            for index in range(FILES):
                pq.write_table(pa.table(make(rows)), folder / f"{index}.parquet", **options)
            convert_to_deltalake(folder)
            delete_from_delta(
                folder, lambda file: np.flatnonzero(RANDOM.random(len(file)) < 0.01).tolist()
            )
            whole, deleted = (pqfeed.Dataset(folder, version=version) for version in (0, 1))
            for shuffle in (False, "blocks"):
                ratios = [
                    rate(deleted, batch_size, shuffle) / rate(whole, batch_size, shuffle)
                    for _ in range(PAIRS)
                ]
                print(f"{make.__name__:8}shuffle={shuffle!s:8}{statistics.median(ratios):.2f}")


if __name__ == "__main__":
    main()
