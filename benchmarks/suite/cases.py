"""What is measured, and who takes part."""

import itertools
from dataclasses import dataclass, replace

from suite import tables
from suite.data import Dataset
from suite.shapes import SHAPES, Table


@dataclass(frozen=True)
class Case:
    """`method` is "passes" (suite/passes.py), "shapes" (suite/shape_passes.py) or a key of
    suite.commands.METHODS.

    `cache` is "warm", "cold", "direct", or "s3" with `latency_s` added to each request. A warm
    one is filled in huge pages, or else in `small_pages`, or by a cold epoch of pqfeed's
    (`after_own_epoch`). A case that `reopens` the dataset does so in every pass. In the "distant"
    method (suite/distant.py), `far` may be "tls", "stall", "memory" or "first batch".
    """

    name: str
    title: str
    dataset: Dataset
    contenders: tuple[str, ...]
    method: str = "passes"
    shuffled: bool = False
    rewritten: bool = False
    cache: str = "warm"
    small_pages: bool = False
    cores: int = 1
    threads: int = 1
    max_rows: int | None = None
    latency_s: float = 0
    after_own_epoch: bool = False
    reopens: bool = False
    prefetch: int = 2
    far: str = ""


@dataclass(frozen=True)
class Headline:
    """A line of the chart. The fastest of `floors` is its floor, and `key` its figure of speed.

    The floors are measured in `floor_case`, if it is given.
    """

    label: str
    case: str
    floors: tuple[str, ...]
    key: str = "gb_per_s"
    floor_case: str = ""


OURS = ("pqfeed",)
KEPT = "pqfeed-kept"
RELEASE = "release"
BLOCKS = "pqfeed-blocks"
BOTH_WAYS = (*OURS, "pqfeed-unmapped")
LIMIT = (*BOTH_WAYS, RELEASE, "pread", "mapped-copy")
PARQUET_PEERS = ("pyarrow", "polars", "duckdb", "arrow-rs")
FORMAT_PEERS = ("lance", "vortex", "arrow-ipc")
_THREADED_PEERS = ("pyarrow", "polars", "duckdb", "lance", "vortex")
PARQUET = (*OURS, RELEASE, *PARQUET_PEERS)

FLUX = {8: Dataset(2, 8), 48: Dataset(3, 48), 288: Dataset(2, 288)}
_LARGE = replace(FLUX[48], links=12)
_NORMAL = Dataset(1, values="normal")
_EMBEDDINGS = Dataset(2, 32768, 98304, 1024, tables.EMBEDDINGS, "normal")
_NPY = Dataset(1, 256, shapes=tables.REAL_FLUX, values="npy", codec="snappy")
# Six steps an epoch: with fewer, the loader would not need all three of its batches.
_SMALL = Dataset(3, file_rows=48, links=6)


def _warm_flux() -> list[Case]:
    extra = {48: (KEPT, "pqfeed-python", "raw", *FORMAT_PEERS)}
    cases = []
    for rows, dataset in FLUX.items():
        title, everyone = f"FLUX, groups of {rows}", (*LIMIT, *PARQUET_PEERS)
        in_order = everyone + extra.get(rows, ())
        cases += [
            Case(f"flux{rows}", f"{title}, in order", dataset, in_order),
            Case(f"flux{rows}-shuffled", f"{title}, shuffled", dataset, everyone, shuffled=True),
        ]
    title, close = "FLUX, groups of 48, cached in small pages", ("pyarrow", "polars", "arrow-ipc")
    default = "FLUX, groups of 48, cached by pqfeed's first epoch"
    return [
        Case("default", default, FLUX[48], (*LIMIT, *PARQUET_PEERS), after_own_epoch=True),
        *cases,
        Case("small-pages", title, FLUX[48], (*LIMIT, KEPT, *close), small_pages=True),
    ]


def _rewritten_and_large() -> list[Case]:
    after = Case(
        "rewritten", "FLUX after rewrite, in order", FLUX[48], (*LIMIT, KEPT), rewritten=True
    )
    large = Case("large", "FLUX in 12 files, in order", _LARGE, (*BOTH_WAYS, RELEASE))
    return [
        after,
        replace(
            after,
            name="rewritten-shuffled",
            title="FLUX after rewrite, shuffled",
            contenders=(*LIMIT, KEPT, *PARQUET_PEERS, *FORMAT_PEERS),
            shuffled=True,
        ),
        large,
        replace(large, name="large-shuffled", title="FLUX in 12 files, shuffled", shuffled=True),
        Case(
            "two-cores",
            "FLUX in order on two cores",
            FLUX[48],
            (*LIMIT, *_THREADED_PEERS),
            cores=2,
            threads=2,
        ),
        Case("first-epoch", "FLUX in 12 files, first epoch", _LARGE, BOTH_WAYS, "run"),
        Case("readers", "pqfeed run", FLUX[48], (*OURS, "persistent", "reopen"), "run"),
    ]


def _other_data() -> list[Case]:
    pair = (*OURS, RELEASE, "pyarrow")
    return [
        Case("snappy", "Normal values, Snappy", replace(_NORMAL, codec="snappy"), PARQUET),
        Case("zstd", "Normal values, ZSTD", replace(_NORMAL, codec="zstd"), pair),
        Case("bfloat16", "Values of bfloat16 precision", replace(_NORMAL, values="bfloat16"), pair),
        Case("embeddings", "768-float embeddings", _EMBEDDINGS, PARQUET),
        Case("npy", "Real FLUX's npy blobs", _NPY, PARQUET),
    ]


def _memory_case(rows: int, shuffled: bool, direct: bool) -> Case:
    return Case(
        f"memory{rows}{'-shuffled' * shuffled}{'-direct' * direct}",
        f"Eight workers, groups of {rows}{', shuffled' * shuffled}{', O_DIRECT' * direct}",
        FLUX[rows],
        OURS,
        shuffled=shuffled,
        cache="direct" if direct else "warm",
        cores=2,
        threads=8,
    )


MEMORY = [_memory_case(*each) for each in itertools.product(FLUX, (False, True), (False, True))]


def _scale() -> list[Case]:
    many = replace(FLUX[48], links=4296)
    return [
        *MEMORY,
        Case("many-files", "4,296 files", many, OURS, cores=2, threads=8, max_rows=864),
        Case("scale-base", "6 files of 48 rows", _SMALL, OURS),
        Case("scale-files", "60 files of 48 rows", replace(_SMALL, links=60), OURS),
        Case("scale-rows", "6 files of 480 rows", Dataset(1, file_rows=480, links=6), OURS),
        Case("scale-first-base", "30 files, first epoch", replace(_SMALL, links=30), OURS, "run"),
        Case(
            "scale-first-files", "300 files, first epoch", replace(_SMALL, links=300), OURS, "run"
        ),
    ]


def _storage() -> list[Case]:
    def case(name: str, title: str, others: tuple[str, ...], method: str, cache: str) -> Case:
        return Case(name, title, FLUX[48], OURS + others, method, cache=cache, cores=2, threads=8)

    raw = ("raw",)
    cold_peers = ("pqfeed-unmapped", RELEASE, "pread", *_THREADED_PEERS, "arrow-ipc")
    first = case("direct-first", "FLUX in 12 files, O_DIRECT, first epoch", raw, "run", "direct")
    slow_s3 = case("s3-latency", "One accelerator on S3, 20 ms added", (), "paced", "s3")
    return [
        case("cold", "FLUX in order, cold", cold_peers, "passes", "cold"),
        replace(
            case(
                "cold-shuffled",
                "FLUX shuffled, cold",
                (RELEASE, "pread", "lance"),
                "passes",
                "cold",
            ),
            shuffled=True,
        ),
        case("direct", "FLUX in order, O_DIRECT", (RELEASE, *raw, "fio"), "passes", "direct"),
        replace(
            case(
                "direct-one-thread", "FLUX in order, O_DIRECT, one thread", (), "passes", "direct"
            ),
            threads=1,
        ),
        replace(first, dataset=_LARGE),
        replace(
            case("direct-shuffled", "FLUX shuffled, O_DIRECT", (RELEASE, *raw), "passes", "direct"),
            shuffled=True,
        ),
        case("accelerators", "Accelerators sustained, O_DIRECT", raw, "capacity", "direct"),
        case("s3", "FLUX in order, S3 on loopback", raw, "run", "s3"),
        replace(slow_s3, latency_s=0.02),
        Case("generate", "Writing FLUX", Dataset(1), (*OURS, "pyarrow"), "generate", cache="cold"),
    ]


def _shapes() -> list[Case]:
    in_order, exact = (*OURS, KEPT, BLOCKS, RELEASE, "floor", *PARQUET_PEERS), (*OURS, RELEASE)
    return [
        replace(case, after_own_epoch=True)
        for name, table in SHAPES.items()
        for case in (
            Case(f"shape-{name}", f"The {name} shape", table, in_order, "shapes"),
            Case(f"exact-{name}", f"The {name} shape, shuffle=True", table, exact, "shapes", True),
        )
    ]


FAR_MEMORY_BYTES = 640 << 20
FAR_PEERS = ("pyarrow", "polars")


def _distant() -> list[Case]:
    def case(name: str, title: str, data: Dataset, *others: str, far: str = "") -> Case:
        title = f"S3 at 30 ms: {title}"
        return Case(
            name, title, data, OURS + others, "distant", cache="s3", cores=2, threads=8, far=far
        )

    small = Table(1, 100, 100, 64, values="floats", width=10, links=2000)
    return [
        case("far-flux", "FLUX in order", FLUX[48], "raw", *FAR_PEERS),
        case("far-tls", "FLUX in order over TLS", FLUX[48], "raw", *FAR_PEERS, far="tls"),
        replace(case("far-shuffled", "FLUX shuffled", FLUX[48]), shuffled=True),
        case("far-stall", "FLUX with one request stalled", FLUX[48], far="stall"),
        case("far-memory", "FLUX in a budget of 640 MiB", FLUX[48], far="memory"),
        case("far-small", "2,000 small objects", small, far="first batch"),
        *(
            case(f"far-{name}", f"the {name} shape", table, BLOCKS, *FAR_PEERS)
            for name, table in SHAPES.items()
        ),
    ]


def _growing(times: int) -> dict[str, tuple[Table, int]]:
    """What grows, with a table and a prefetch depth."""
    narrow = Table(1, 1000, 1000, 500, values="floats", width=10)
    return {
        "files": (replace(narrow, links=200 * times), 2),
        "row groups": (replace(narrow, group_rows=100, file_rows=50_000 * times), 2),
        "list columns": (Table(1, 500, 500, 100, values="lists", width=200 * times), 2),
        "boolean columns": (replace(narrow, values="booleans", width=500 * times), 2),
        "batches ahead": (replace(narrow, links=200, batch_rows=16), 500 * times),
    }


def linear_case(what: str, times: int) -> Case:
    table, prefetch = _growing(times)[what]
    return Case(
        f"linear-{what.replace(' ', '-')}-x{times}",
        f"Opening and reading, with {'ten times ' * (times > 1)}the usual {what}",
        table,
        (*OURS, RELEASE),
        "shapes",
        reopens=True,
        prefetch=prefetch,
    )


GROWING = list(_growing(1))
CASES = [
    *_warm_flux(),
    *_rewritten_and_large(),
    *_shapes(),
    *_other_data(),
    *_scale(),
    *(linear_case(what, times) for what in GROWING for times in (1, 10)),
    *_storage(),
    *_distant(),
]
HEADLINES = [
    Headline("FLUX, from the page cache", "default", ("pread", "mapped-copy")),
    # A loop of buffered reads is slower than pqfeed, so the floor is the disk itself.
    Headline("FLUX, from disk", "cold", ("fio", "raw"), floor_case="direct"),
    Headline("FLUX, from S3 at 30 ms", "far-flux", ("raw",)),
    *(Headline(name, f"shape-{name}", ("floor",), "rows_per_cpu_s") for name in SHAPES),
]
