"""How each contender is started, and the settings among which its best is chosen."""

import sys
from dataclasses import dataclass

from suite.cases import Case
from suite.tools import Tools, Words, peer_environment, python_environment

# Added to a peer's variant: it copies past the processor's cache, as pqfeed does.
STREAMING = ", streaming copy"


@dataclass(frozen=True)
class Contender:
    """`program` is "loader", "pread", "floor", "arrow_rs", "fio" or a module of peers/.

    `scans` and `takes` are its variants in order and shuffled, and `shapes` those in the cases of
    that method. A `slow` one may read only part of an epoch. It reports the "hashes" of its rows,
    their "ids", or "nothing". A `released` one is the last release and not this checkout.
    """

    program: str
    scans: tuple[str, ...]
    takes: tuple[str, ...] = ()
    layout: str | None = None
    slow: bool = False
    reports: str = "hashes"
    shapes: tuple[str, ...] = ()
    released: bool = False

    def variants(self, case: Case) -> list[str]:
        if case.method == "shapes":
            return list(self.shapes)
        names = self.takes if case.shuffled and self.takes else self.scans
        # Pages that are mapped cannot be evicted.
        if case.cache == "cold":
            return list(dict.fromkeys(name.replace("mmap", "read") for name in names))
        return list(names)

    @property
    def is_peer(self) -> bool:
        return self.program not in ("loader", "pread", "floor", "fio", "with_pqfeed")

    def layout_in(self, case: Case) -> str:
        return self.layout or ("rewritten" if case.rewritten else "parquet")

    def command(
        self, tools: Tools, streaming: bool = False, shapes: bool = False
    ) -> tuple[Words, dict[str, str]]:
        if self.program in ("loader", "pread", "floor"):
            name = "shape" if shapes and self.program == "loader" else self.program
            return [(tools.released if self.released else tools.native)(name)], python_environment()
        if self.program == "with_pqfeed":
            return [sys.executable, "-m", "peers", self.program], python_environment()
        if self.program == "arrow_rs":
            return [tools.arrow_rs()], peer_environment(streaming)
        if shapes:
            reader = self.program.removeprefix("with_")
            return [tools.python(), "-m", "peers.shapes", reader], peer_environment()
        return [tools.python(), "-m", "peers", self.program], peer_environment(streaming)


CONTENDERS = {
    "pqfeed": Contender("loader", ("paged",), shapes=("paged",)),
    "pqfeed-blocks": Contender("loader", (), shapes=("blocks",)),
    "release": Contender("loader", ("paged",), shapes=("paged",), released=True),
    "pqfeed-unmapped": Contender("loader", ("paged unmapped",)),
    "pqfeed-kept": Contender("loader", ("paged kept",), shapes=("kept",)),
    "pqfeed-python": Contender("with_pqfeed", ("paged",)),
    "persistent": Contender("loader", ("persistent",), slow=True),
    "reopen": Contender("loader", ("reopen",), slow=True),
    "raw": Contender("loader", ("raw",), reports="ids"),
    "pread": Contender("pread", ("pread",), reports="nothing"),
    "mapped-copy": Contender("pread", ("mmap",), reports="nothing"),
    "floor": Contender("floor", (), reports="nothing", shapes=("pread", "mmap")),
    "fio": Contender("fio", ("psync", "libaio")),
    "pyarrow": Contender(
        "with_pyarrow",
        ("mmap rows", "mmap batches", "mmap groups"),
        ("mmap rows",),
        slow=True,
        shapes=("batches", "groups"),
    ),
    "polars": Contender(
        "with_polars",
        ("stream", "slices"),
        ("slices", "filter"),
        slow=True,
        shapes=("stream", "files", "files in memory"),
    ),
    "duckdb": Contender(
        "with_duckdb", ("rows", "batches"), ("filter",), slow=True, shapes=("batches", "groups")
    ),
    "arrow-rs": Contender(
        "arrow_rs", ("rows", "batches"), ("rows",), slow=True, shapes=("batches", "groups")
    ),
    "lance": Contender(
        "with_lance", ("rows", "batches", "pairs"), ("rows", "batches"), layout="lance"
    ),
    "vortex": Contender("with_vortex", ("mmap", "mmap rows", "read"), layout="vortex"),
    "arrow-ipc": Contender("with_ipc", ("mmap",), layout="ipc"),
}
