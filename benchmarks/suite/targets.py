"""The speed targets, each computed from medians."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from suite.cases import (
    BLOCKS,
    CASES,
    FAR_MEMORY_BYTES,
    FAR_PEERS,
    FLUX,
    FORMAT_PEERS,
    GROWING,
    KEPT,
    MEMORY,
    PARQUET_PEERS,
    RELEASE,
    linear_case,
)
from suite.results import Results
from suite.shapes import SHAPES

SPEED, CPU, ROWS = "gb_per_s", "cpu_s_per_gb", "rows_per_cpu_s"
TIMES = "\N{MULTIPLICATION SIGN}"
SETTINGS = {"by default": "pqfeed", "files kept mapped": KEPT}
# Against the fastest other reader, and the block shuffle against reading in order.
SHAPE_BOUNDS: dict[str, tuple[float, float]] = {
    "dlrm": (3, 0.5),
    "clicks": (2, 0.5),
    "tokens": (3, 0.5),
    "text": (2, 0.5),
    "images": (2, 0.5),
}
NEAR_FLOOR = 0.9
Figure = float | None


@dataclass(frozen=True)
class Target:
    """`unit` is "%" (of a ratio), TIMES, "MB" (of bytes), "s" or "samples/s".

    Where `met_otherwise` says how, it is met whatever the figure.
    """

    measure: str
    figure: Figure
    bound: float
    unit: str
    at_most: bool = False
    without: tuple[str, ...] = ()
    met_otherwise: str = ""

    @property
    def verdict(self) -> str:
        if self.met_otherwise:
            return f"met, {self.met_otherwise}"
        if self.figure is None:
            return "not measured"
        if self.figure > self.bound if self.at_most else self.figure < self.bound:
            return "missed"
        return f"met, without {', '.join(self.without)}" if self.without else "met"

    def show(self, value: float) -> str:
        scale, digits = {"%": (100, 1), "MB": (1e-6, 1)}.get(self.unit, (1, 2))
        return f"{value * scale:.{digits}f}{' ' * self.unit[0].isalpha()}{self.unit}"


def _over(top: Figure, bottom: Figure) -> Figure:
    return top / bottom if top is not None and bottom else None


class _Targets:
    def __init__(self, results: Results) -> None:
        self.results = results

    def ours(self, case: str, key: str = SPEED) -> Figure:
        return self.results.median(case, "pqfeed", key)

    def ratio(self, case: str, other: str, key: str = SPEED, top: str = "pqfeed") -> Figure:
        return _over(self.results.median(case, top, key), self.results.median(case, other, key))

    def lead(self, case: str, other: str, key: str, top: str = "pqfeed") -> Figure:
        """Above 1 where pqfeed is the better."""
        ratio = self.ratio(case, other, key, top)
        return _over(1, ratio) if key == CPU else ratio

    def against_best(
        self, what: str, case: str, peers: tuple[str, ...], key: str, top: str = "pqfeed"
    ) -> Target:
        leads = {
            peer: lead for peer in peers if (lead := self.lead(case, peer, key, top)) is not None
        }
        best = min(leads, key=leads.__getitem__, default="none")
        bound, unit = (4, TIMES) if key == CPU else (0.9, "%")
        absent = tuple(peer for peer in peers if peer not in leads)
        return Target(f"{what} ({best})", leads.get(best), bound, unit, without=absent)

    def shapes(self) -> Iterator[Target]:
        for shape, (bound, _) in SHAPE_BOUNDS.items():
            case, what = f"shape-{shape}", f"{shape} in order, against the fastest other reader"
            best = self.against_best(what, case, PARQUET_PEERS, ROWS)
            target = replace(best, bound=bound, unit=TIMES)
            floor = self.ratio(case, "floor", ROWS)
            # A floor that a peer passes shows only that the peer has a faster codec.
            is_floor = floor and (best.figure is None or best.figure >= floor)
            if floor and is_floor and floor >= NEAR_FLOOR and target.verdict != "met":
                target = replace(target, met_otherwise=f"at {floor:.0%} of the floor")
            yield target
        for shape, (_, bound) in SHAPE_BOUNDS.items():
            case, what = f"shape-{shape}", f"{shape} with the block shuffle"
            speed = self.ratio(case, "pqfeed", ROWS, BLOCKS)
            yield Target(f"{what}, against in order", speed, bound, "%")
            read = self.ratio(case, "pqfeed", "read_bytes_per_row", BLOCKS)
            yield Target(f"{what}, bytes read against in order", read, 1.2, TIMES, at_most=True)

    def release(self) -> Iterator[Target]:
        ratios = {
            case.name: self.ratio(case.name, RELEASE)
            for case in CASES
            if RELEASE in case.contenders
        }
        measured = {name: ratio for name, ratio in ratios.items() if ratio is not None}
        worst = min(measured, key=measured.__getitem__, default="none")
        what = f"Against the release, in the worst case ({worst})"
        absent = tuple(name for name in ratios if name not in measured)
        yield Target(what, measured.get(worst), 0.95, "%", without=absent)

    def linear(self) -> Iterator[Target]:
        for what in GROWING:
            large, usual = (self.ours(linear_case(what, times).name, CPU) for times in (10, 1))
            measure = f"Ten times the {what}, CPU per value to open and read a table"
            yield Target(measure, _over(large, usual), 1.25, "%", at_most=True)

    def limits(self) -> Iterator[Target]:
        for rows in FLUX:
            what, case = f"In order, groups of {rows}, against", f"flux{rows}"
            yield Target(f"{what} pread", self.ratio(case, "pread"), 0.8 if rows == 8 else 0.9, "%")
            if rows != 8:
                yield Target(f"{what} pyarrow", self.ratio(case, "pyarrow"), 10, TIMES)
        yield Target("Two cores, against pread", self.ratio("two-cores", "pread"), 0.9, "%")
        unmapped = self.ratio("flux8", "pread", top="pqfeed-unmapped")
        yield Target("In order, groups of 8, not mapped, against pread", unmapped, 0.9, "%")
        small = self.ratio("small-pages", "pqfeed-unmapped")
        yield Target("Cached in small pages, by default against not mapped", small, 0.95, TIMES)

    def peers(self) -> Iterator[Target]:
        parquet = "per CPU-second, against the best Parquet reader"
        for rows in FLUX:
            for order, suffix in (("In order", ""), ("Shuffled", "-shuffled")):
                what = f"{order}, groups of {rows}, {parquet}"
                yield self.against_best(what, f"flux{rows}{suffix}", PARQUET_PEERS, CPU)
        after, formats = "Shuffled after rewrite", "against the best other format"
        yield self.against_best(f"{after}, {parquet}", "rewritten-shuffled", PARQUET_PEERS, CPU)
        for order, case in (("In order", "flux48"), (after, "rewritten-shuffled")):
            for setting, top in SETTINGS.items():
                what = f"{order}, {setting}, {formats}"
                yield self.against_best(what, case, FORMAT_PEERS, SPEED, top)

    def shuffle(self) -> Iterator[Target]:
        for what, case, most, share in (
            ("Shuffled, groups of 48", "large", 2, 0.45),
            ("Shuffled after rewrite", "rewritten", 1.05, 0.9),
        ):
            read = self.results.median(f"{case}-shuffled", "pqfeed-unmapped", "amplification")
            yield Target(f"{what}, bytes read over payload", read, most, TIMES, at_most=True)
            speed = _over(self.ours(f"{case}-shuffled"), self.ours(case))
            yield Target(f"{what}, against in order", speed, share, "%")
        for setting, name in (("files kept mapped", KEPT), ("not mapped", "pqfeed-unmapped")):
            cases = ("rewritten-shuffled", "rewritten")
            speed = _over(*(self.results.median(each, name, SPEED) for each in cases))
            yield Target(f"Shuffled after rewrite, {setting}, against in order", speed, 0.9, "%")

    def scale(self) -> Iterator[Target]:
        cases = [case.name for case in MEMORY]
        extra = {case: self.ours(case, "beyond_batches_bytes") for case in cases}
        worst = max((each for each in extra.values() if each is not None), default=None)
        absent = tuple(case for case in cases if extra[case] is None)
        yield Target("Memory beyond the batches, at worst", worst, 64e6, "MB", True, absent)
        first = self.ours("many-files", "first_batch_s")
        yield Target("First batch from 4,296 files", first, 1, "s", at_most=True)
        for part in ("files", "rows"):
            what, case = f"Ten times the {part}", f"scale-{part}"
            time = _over(self.ours("scale-base"), self.ours(case))
            yield Target(f"{what}, time per sample", time, 1.1, "%", at_most=True)
            memory = _over(*(self.ours(each, "peak_rss_bytes") for each in (case, "scale-base")))
            yield Target(f"{what}, peak memory", memory, 1.02, "%", at_most=True)
        rates = (
            self.ours(f"scale-first-{each}", "window_samples_per_s") for each in ("base", "files")
        )
        what = "Ten times the files, time per sample in a first epoch"
        yield Target(what, _over(*rates), 1.1, "%", at_most=True)
        dlio = self.results.dlio_generate_mb_per_s
        what = "DLIO's generator, measured apart" if dlio else "pyarrow's writer"
        other = dlio / 1000 if dlio else self.results.median("generate", "pyarrow", SPEED)
        speed = _over(self.ours("generate"), other)
        yield Target(f"generate on one core, against {what}", speed, 1, TIMES)

    def readers(self) -> Iterator[Target]:
        lead = self.lead("readers", "persistent", CPU)
        yield Target("paged against persistent, per CPU-second", lead, 8, TIMES)
        speed = self.ratio("readers", "reopen", top="persistent")
        yield Target("persistent against reopen", speed, 20, TIMES)
        memory = self.ratio("readers", "reopen", "peak_rss_bytes", "persistent")
        yield Target("persistent against reopen, peak memory", memory, 1.1, TIMES, at_most=True)
        for other, bound, unit in (("pqfeed", 0.95, "%"), ("pyarrow", 10, TIMES)):
            speed = self.ratio("flux48", other, top="pqfeed-python")
            name = "the C++ loader" if other == "pqfeed" else other
            yield Target(f"The Python loader against {name}", speed, bound, unit)

    def storage(self) -> Iterator[Target]:
        yield Target("Cold, against pread", self.ratio("cold", "pread"), 0.9, "%")
        for peer in ("polars", "lance"):
            yield Target(f"Cold, against {peer}", self.ratio("cold", peer), 1, TIMES)
        unmapped = self.ratio("cold", "polars", top="pqfeed-unmapped")
        yield Target("Cold and not mapped, against polars", unmapped, 1, TIMES)
        yield Target(
            "Cold and shuffled, against lance", self.ratio("cold-shuffled", "lance"), 1, TIMES
        )
        yield Target("O_DIRECT, against raw", self.ratio("direct", "raw"), 0.9, "%")
        first = self.ratio("direct-first", "raw")
        yield Target("O_DIRECT in a first epoch, against raw", first, 0.92, "%")
        cpu = _over(self.ours("direct", CPU), self.results.median("flux48", "pread", CPU))
        yield Target("O_DIRECT, CPU per GB against a warm pread", cpu, 1, TIMES, at_most=True)
        shuffled = _over(self.ours("direct-shuffled"), self.results.median("direct", "raw", SPEED))
        yield Target("O_DIRECT shuffled, against raw in order", shuffled, 0.7, "%")
        one = _over(self.ours("direct-one-thread"), self.ours("direct"))
        yield Target("O_DIRECT with one thread, against eight", one, 0.85, "%")
        yield Target("O_DIRECT, raw against fio", self.ratio("direct", "fio", top="raw"), 0.9, "%")
        sustained = self.ratio("accelerators", "raw", "accelerators")
        yield Target("Accelerators sustained with O_DIRECT, against raw", sustained, 0.9, "%")
        yield Target("S3, against raw", self.ratio("s3", "raw"), 0.9, "%")
        yield Target("S3, mean request", self.ours("s3", "mean_request_bytes"), 4e6, "MB")
        read = self.ours("s3", "amplification")
        yield Target("S3, bytes read over payload", read, 1.1, TIMES, at_most=True)
        utilization = _over(self.ours("s3-latency", "au_percent"), 100)
        yield Target("S3 with 20 ms added, one accelerator's AU", utilization, 0.9, "%")

    def distant(self) -> Iterator[Target]:
        def ahead(what: str, case: str, top: str = "pqfeed") -> Target:
            target = self.against_best(
                f"{far} {what}, against the best peer", case, FAR_PEERS, SPEED, top
            )
            return replace(target, bound=1, unit=TIMES)

        far = "S3 at 30 ms,"
        yield Target(f"{far} FLUX in order, against raw", self.ratio("far-flux", "raw"), 0.9, "%")
        yield ahead("FLUX in order", "far-flux")
        yield ahead("FLUX over TLS", "far-tls")
        for shape in SHAPES:
            yield ahead(f"{shape} in order", f"far-{shape}")
            yield ahead(f"{shape} in blocks", f"far-{shape}", BLOCKS)
        speed = self.ours("far-shuffled", "samples_per_s")
        yield Target(f"{far} FLUX shuffled, first epoch", speed, 64, "samples/s")
        for what, case, key, most, unit in (
            ("FLUX shuffled, bytes read over payload", "shuffled", "amplification", 2, TIMES),
            ("CPU time per GB over TLS", "tls", CPU, 0.77, "s"),
            ("first batch from 2,000 objects", "small", "first_batch_s", 3, "s"),
            ("until a stalled request is replaced", "stall", "stalled_s", 2, "s"),
            ("peak memory in a budget", "memory", "peak_rss_bytes", FAR_MEMORY_BYTES, "MB"),
        ):
            yield Target(f"{far} {what}", self.ours(f"far-{case}", key), most, unit, at_most=True)

    def other_data(self) -> Iterator[Target]:
        bounds = {"snappy": 4, "zstd": 2, "bfloat16": 3, "embeddings": 5, "npy": 1.5}
        for case, bound in bounds.items():
            yield Target(
                f"The {case} case, against pyarrow", self.ratio(case, "pyarrow"), bound, TIMES
            )


def targets(results: Results) -> list[Target]:
    of = _Targets(results)
    parts = (
        of.shapes,
        of.release,
        of.limits,
        of.peers,
        of.shuffle,
        of.scale,
        of.linear,
        of.readers,
        of.storage,
        of.distant,
        of.other_data,
    )
    return [target for part in parts for target in part()]
