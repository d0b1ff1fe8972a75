"""The results as the part of docs/performance.md between its markers."""

import statistics

from suite.cases import PEERS, STORAGES
from suite.datasets import DATASETS
from suite.results import Entry, Results

CHART = "performance.svg"
BEGIN, END = "<!-- results: begin -->", "<!-- results: end -->"
TITLES = {
    "pqfeed": "pqfeed",
    "pqfeed-blocks": "shuffled",
    "pyarrow": "pyarrow",
    "polars": "Polars",
    "duckdb": "DuckDB",
    "arrow-rs": "arrow-rs",
    "read-only": "reading alone",
}
Entries = dict[str, Entry]


def speed(entries: Entries, reader: str) -> float:
    """In GB/s; 0 without a result."""
    return entries.get(reader, Entry()).median("gb_per_s") or 0


def fastest_peer(entries: Entries) -> str:
    return max(PEERS, key=lambda peer: speed(entries, peer))


def measured(results: Results, storage: str) -> dict[str, Entries]:
    """By dataset."""
    names = {name: f"{name}-{storage}" for name in DATASETS}
    return {name: results.cases[case] for name, case in names.items() if case in results.cases}


def _cell(entries: Entries, reader: str) -> str:
    if reader not in entries:
        return ""
    if not (rate := speed(entries, reader)):
        return entries[reader].status
    return f"{rate:#.3g}"


def _table(results: Results) -> str:
    lines = [f"| GB/s | {' | '.join(TITLES.values())} |", "|---|" + "--:|" * len(TITLES)]
    for storage, title in STORAGES.items():
        cases = measured(results, storage)
        lines += [f"| **{title}** |"] if cases else []
        for name, entries in cases.items():
            lines.append(f"| `{name}` | {' | '.join(_cell(entries, each) for each in TITLES)} |")
    return "\n".join(lines)


def _beyond_speed(cases: list[Entries]) -> str:
    def more(key: str) -> int:
        return sum(
            (each["pqfeed"].median(key) or 0) > (each[fastest_peer(each)].median(key) or 0)
            for each in cases
        )

    def memory(reader: str) -> str:
        peaks = [each.get(reader, Entry()).median("peak_rss_bytes") or 0 for each in cases]
        return f"{min(peaks) / 1e6:,.0f} to {max(peaks) / 1e6:,.0f} MB"

    runs = [entry.values("gb_per_s") for each in cases for entry in each.values()]
    spreads = [max(each) / min(each) - 1 for each in runs if len(each) > 1] or [0]
    return (
        f"A reader's fastest round is typically {statistics.median(spreads):.0%} above its "
        f"slowest, and at most {max(spreads):.0%}. Against the fastest peer, pqfeed in order takes "
        f"more CPU time in {more('cpu_s_per_gb')} of these {len(cases)} cases, and longer to its "
        f"first rows in {more('first_batch_s')}. Its process peaks at {memory('pqfeed')} in order, "
        f"and at {memory('pqfeed-blocks')} shuffled."
    )


def _machine(results: Results) -> str:
    versions = [
        f"{TITLES[name]} {results.versions[name]}" for name in TITLES if name in results.versions
    ]
    facts = "{cores} cores of an {processor}, {memory} of memory, Linux {kernel} and {file system}"
    return f"The machine has {facts.format_map(results.machine)}. It ran {', '.join(versions)}."


def summary(results: Results) -> str:
    cases = [each for storage in STORAGES for each in measured(results, storage).values()]
    compared = [each for each in cases if speed(each, "pqfeed") and speed(each, fastest_peer(each))]
    parts = [
        "These are from tiny data, and say nothing of speed." * results.tiny,
        f"![pqfeed's first epoch against the fastest other Parquet reader]({CHART})",
        _table(results),
        _beyond_speed(compared) if compared else "",
        _machine(results),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def splice(page: str, fragment: str) -> str:
    """`page` with `fragment` between its markers."""
    before, begin, rest = page.partition(BEGIN)
    _, end, after = rest.partition(END)
    if not (begin and end):
        raise ValueError(f"the page lacks {BEGIN} and {END}")
    return f"{before}{BEGIN}\n\n{fragment}\n{END}{after}"
