"""What is measured, and who takes part."""

from dataclasses import dataclass

from suite.datasets import DATASETS, Dataset

PEERS = ("pyarrow", "polars", "duckdb", "arrow-rs")
STORAGES = {
    "cache": "page cache, 1 core",
    "disk": "cold disk, 2 cores",
    "s3": "S3 at 30 ms, 2 cores",
}


@dataclass(frozen=True)
class Case:
    name: str
    dataset: Dataset
    storage: str
    readers: tuple[str, ...]
    shuffled: bool = False

    @property
    def cores(self) -> int:
        return 1 if self.storage == "cache" else 2


def _in_order(name: str, storage: str) -> Case:
    # DuckDB's wheel and our arrow-rs program have no S3 client.
    peers = PEERS[:2] if storage == "s3" else PEERS
    readers = ("pqfeed", "pqfeed-blocks", *peers, "read-only")
    return Case(f"{name}-{storage}", DATASETS[name], storage, readers)


CASES = [
    *(_in_order(name, storage) for storage in STORAGES for name in DATASETS),
    # MLPerf Storage's own row groups, beside the same rows in other formats.
    Case(
        "flux-shuffled-disk",
        Dataset("flux", 2, 288, 288, 48, "none"),
        "disk",
        ("pqfeed", "arrow-ipc", "lance"),
        shuffled=True,
    ),
]
