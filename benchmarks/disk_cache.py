"""Times later epochs from the disk cache against the same files on the same disk.

    python benchmarks/disk_cache.py FOLDER BATCH_SIZE

The files are served by the tests' S3 server. With "cold", the page cache is emptied of them first.
"""

import os
import statistics
import sys
import tempfile
import time
import warnings
from pathlib import Path
from typing import Any

import pqfeed
from suite import page_cache, s3

PAIRS = 7


def seconds(dataset: pqfeed.Dataset, batch_size: int, shuffle: Any, evict: Path | None) -> float:
    dataset.drop_cached_data()
    if evict:
        page_cache.evict(evict)
    start = time.perf_counter()
    for _ in pqfeed.Loader(dataset, batch_size, shuffle=shuffle):
        pass
    return time.perf_counter() - start


def main(folder: Path, batch_size: int) -> None:
    warnings.simplefilter("ignore")
    with (
        s3.Server(folder.parent) as server,
        server.holding(folder) as address,
        tempfile.TemporaryDirectory(dir=folder.parent) as cache,
    ):
        os.environ.update(s3.environment(server.port))
        local, cached = pqfeed.Dataset(folder), pqfeed.Dataset(address, disk_cache=cache)
        seconds(cached, batch_size, False, None)
        first = cached.stats()["io"]["bytes"]
        for cold in (False, True):
            for shuffle in (False, "blocks", True):
                ratios = [
                    seconds(local, batch_size, shuffle, folder if cold else None)
                    / seconds(cached, batch_size, shuffle, Path(cache) if cold else None)
                    for _ in range(PAIRS)
                ]
                state = "cold" if cold else "warm"
                print(f"{state} shuffle={shuffle!s:8}{statistics.median(ratios):.2f}", flush=True)
        print(f"fetched {first} bytes at first, and {cached.stats()['io']['bytes'] - first} later")


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
