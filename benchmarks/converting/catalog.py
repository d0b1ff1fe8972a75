"""The loaders, and the settings that are tried for each."""

import os
from dataclasses import dataclass, field, replace

from converting.tuning import Choice

CONVERTED = ("tokens", "table", "jpegs")
STORES = ("disk", "s3-30ms")
CORES = len(os.sched_getaffinity(0))
Choices = dict[str, Choice]


@dataclass(frozen=True)
class Loader:
    title: str
    module: str
    choices: Choices = field(default_factory=dict)
    on_s3: Choices = field(default_factory=dict)  # further ones, or replacements
    kinds: tuple[str, ...] = CONVERTED
    venv: str | None = "peers"
    converts: bool = True
    shuffles_rows: bool = True  # or only whole batches
    exit_s: float = 0  # the time that it needs to free its shared memory

    @property
    def is_peer(self) -> bool:
        return self.venv is not None

    def choices_for(self, kind: str, store: str) -> Choices:
        """A `codec` is a setting of the copy."""
        found = self.choices | ({} if store == "disk" else self.on_s3)
        if kind == "jpegs":  # which do not compress, and need every core for decoding
            return {name: replace(found[name], apart=()) for name in found if name != "codec"}
        return found


def _per_core(first: int) -> Choice:
    """Workers or threads. With none, nothing is handed from one to another."""
    return Choice([CORES << power for power in range(8)], first * CORES, apart=[0])


def _one_of(*values: object) -> Choice:
    return Choice(values, values[0])


def _read_ahead(first: int) -> Choice:
    return Choice([4**power for power in range(1, 8)], first)


_CODEC = _one_of(None, "zstd")

LOADERS = {
    "pqfeed": Loader("pqfeed", "pqfeed", kinds=(*CONVERTED, "flux"), venv=None, converts=False),
    "pqfeed-files": Loader(
        "pqfeed, files", "pqfeed", {"shuffle": _one_of("files")}, venv=None, converts=False
    ),
    "litdata": Loader(
        "LitData",
        "litdata",
        {"backend": _one_of("thread", "process"), "workers": _per_core(1)},
        {"ahead": _read_ahead(64), "codec": _CODEC},
    ),
    "mosaic": Loader(
        "Streaming",
        "mosaic",
        {"workers": _per_core(1), "by_index": _one_of(True, False)},
        {"workers": _per_core(2), "by_index": _one_of(False), "codec": _CODEC},
        venv="mosaic",
        exit_s=3,
    ),
    "webdataset": Loader(
        "WebDataset", "webdataset", {"workers": _per_core(1)}, {"workers": _per_core(2)}
    ),
    "datasets-mapped": Loader(
        "`datasets`, mapped",
        "datasets",
        {"backend": _one_of("thread", "process"), "workers": _per_core(1)},
    ),
    "datasets-streamed": Loader(
        "`datasets`, streamed", "datasets", {"workers": _per_core(1), "buffer": _one_of(8)}
    ),
    "lance-rows": Loader(
        "Lance, rows", "lance", {"threads": _per_core(1)}, {"threads": _per_core(8)}
    ),
    "lance-batches": Loader(
        "Lance, batches",
        "lance",
        {"together": Choice([1, 4, 16], 4), "ahead": _read_ahead(64), "threads": _per_core(1)},
        {"ahead": _read_ahead(256)},
        shuffles_rows=False,
    ),
    "s3dlio": Loader(
        "s3dlio",
        "s3dlio",
        {"threads": _per_core(2), "direct": _one_of(False, True)},
        {"threads": _per_core(4), "direct": _one_of(False)},
        ("flux",),
        converts=False,
        shuffles_rows=False,
    ),
}
