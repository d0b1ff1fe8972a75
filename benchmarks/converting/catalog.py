"""The loaders, and the settings that --tune tries for each, the likeliest first."""

from dataclasses import dataclass
from typing import Any

Settings = dict[str, Any]
CONVERTED = ("tokens", "table", "jpegs")
STORES = ("disk", "s3-30ms")


@dataclass(frozen=True)
class Loader:
    title: str
    module: str
    disk: list[Settings]
    s3: list[Settings]
    kinds: tuple[str, ...] = CONVERTED
    venv: str | None = "peers"
    converts: bool = True
    # One that spends Python on each row would take minutes to convert the table, so it gets part.
    table_share: float = 1
    exit_s: float = 0  # the time that it needs to free its shared memory

    def candidates(self, kind: str, store: str) -> list[Settings]:
        """Decoding on one core is not worth a try."""
        found = self.disk if store == "disk" else self.s3
        return [each for each in found if kind != "jpegs" or 0 not in each.values()]


def _each(name: str, *values: Any, **others: Any) -> list[Settings]:
    return [{name: value, **others} for value in values]


LOADERS = {
    "pqfeed": Loader("pqfeed", "pqfeed", [{}], [{}], (*CONVERTED, "flux"), None, converts=False),
    "litdata": Loader(
        "LitData",
        "litdata",
        [{"workers": 2, "backend": "thread"}, *_each("workers", 0, 2)],
        [
            {"workers": 2, "backend": "thread", "ahead": 32},
            *_each("workers", 0, 2, ahead=32),
        ],
    ),
    "mosaic": Loader(
        "Streaming",
        "mosaic",
        [*_each("workers", 2, 0, by_index=True), {"workers": 2}],
        _each("workers", 8, 2),
        venv="mosaic",
        table_share=1 / 8,
        exit_s=3,
    ),
    "webdataset": Loader(
        "WebDataset",
        "webdataset",
        _each("workers", 2, 0),
        _each("workers", 4),
        table_share=1 / 16,
    ),
    "datasets-mapped": Loader(
        "`datasets`, mapped",
        "datasets",
        [*_each("workers", 2, 0), {"threads": 2}],
        _each("workers", 2, 0),
    ),
    "datasets-streamed": Loader(
        "`datasets`, streamed",
        "datasets",
        _each("workers", 0, 2, buffer=8),
        _each("workers", 0, 4, buffer=8),
    ),
    "lance-rows": Loader("Lance, rows", "lance", _each("threads", 2), _each("threads", 16)),
    "lance-batches": Loader(
        "Lance, batches",
        "lance",
        _each("threads", 0, 2, ahead=16),
        _each("ahead", 128, 1024, threads=2),
    ),
    "s3dlio": Loader(
        "s3dlio",
        "s3dlio",
        _each("threads", 4, 8),
        _each("threads", 8, 18),
        ("flux",),
        converts=False,
    ),
}
