"""How each reader is started, and the settings among which its best is chosen."""

import sys
from dataclasses import dataclass

from suite.tools import Tools, Words, peer_variables, python_variables

# Polars sizes its limits in bytes by the cores: with two, one FLUX row group fills them.
POLARS_AHEAD = {
    "POLARS_ROW_GROUP_PREFETCH_KBYTES_BUDGET": str(2 << 20),
    "POLARS_INFLIGHT_INIT_BYTE_BUDGET": str(256 << 20),
    "POLARS_DOWNLOAD_CHUNK_SIZE_RANDOM_ACCESS": str(4 << 20),
}


@dataclass(frozen=True)
class Reader:
    """`program` is a module of peers/, "arrow_rs" or "read_only", and explains its own variants.

    There is a list of those for each storage, and one for the shuffled case.
    """

    program: str
    cache: tuple[str, ...] = ()
    disk: tuple[str, ...] = ()
    s3: tuple[str, ...] = ()
    shuffled: tuple[str, ...] = ()
    form: str = "parquet"

    def command(self, tools: Tools, variant: str) -> tuple[Words, dict[str, str]]:
        """With the variables to add to its environment."""
        if self.program == "read_only":
            return [tools.native(self.program)], {}
        if self.program == "arrow_rs":
            return [tools.arrow_rs()], peer_variables()
        if self.program == "with_pqfeed":
            return [sys.executable, "-m", "peers", self.program], python_variables()
        variables = peer_variables()
        if self.program == "with_polars":
            variables["POLARS_CONCURRENCY_BUDGET"] = "256"
            variables |= POLARS_AHEAD if variant.endswith(" ahead") else {}
        return [tools.python(), "-m", "peers", self.program], variables


READERS = {
    "pqfeed": Reader("with_pqfeed", ("in order",), ("in order",), ("in order",), ("exact",)),
    "pqfeed-blocks": Reader("with_pqfeed", ("blocks",), ("blocks",), ("blocks",)),
    "pyarrow": Reader(
        "with_pyarrow",
        cache=("small", "group"),
        disk=("small", "scanner", "ahead 4"),
        s3=("scanner", "ahead 32", "ahead 64 wide"),
    ),
    "polars": Reader(
        "with_polars",
        cache=("stream", "files", "files in memory", "group"),
        disk=("stream", "stream ahead", "files"),
        s3=("stream", "stream ahead", "memory ahead"),
    ),
    "duckdb": Reader("with_duckdb", cache=("small", "group"), disk=("small ahead", "group ahead")),
    "arrow-rs": Reader(
        "arrow_rs",
        cache=("mmap small 1", "mmap group 1", "read small 1"),
        disk=("mmap small 2", "huge small 2", "huge small 6", "read small 2", "read small 6"),
    ),
    "read-only": Reader(
        "read_only",
        cache=("pread 1", "mmap 1"),
        disk=("pread 8", "direct 8", "direct 32"),
        s3=("s3 48", "s3 128"),
    ),
    "arrow-ipc": Reader(
        "with_ipc",
        shuffled=("pread 4 1", "pread 16 1", "mmap 4 12", "mmap 8 12", "mmap 4 48"),
        form="ipc",
    ),
    "lance": Reader("with_lance", shuffled=("4 1", "16 1", "4 6", "2 48"), form="lance"),
}
