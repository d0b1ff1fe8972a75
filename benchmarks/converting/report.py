"""The tables of docs/converting.md, each between two comments that name it."""

import json
import re
import statistics
from collections.abc import Iterable
from typing import Any

from converting.catalog import CONVERTED, LOADERS, STORES

Entry = dict[str, Any]
_TITLES = {"table": "table", "tokens": "tokens", "jpegs": "JPEGs", "flux": "FLUX"}


def median(entry: Entry, key: str) -> float:
    """0 for a case that failed, even if only in one of its runs."""
    runs = [] if "problem" in entry else entry.get("runs", [])
    return float(statistics.median(run[key] for run in runs)) if runs else 0


def _short(value: float, digits: int = 2) -> str:
    value = float(f"{value:.{digits}g}")
    return f"{value:,.0f}" if value >= 10 else f"{value:g}"


def _table(rows: Iterable[list[str]]) -> str:
    lines = ["| " + " | ".join(row) + " |" for row in rows]
    return "\n".join([lines[0], "|---" * (lines[0].count("|") - 1) + "|", *lines[1:]])


def _title(kind: str, store: str) -> str:
    return _TITLES[kind] + ("" if store == "disk" else ", S3")


def _cut(entry: Entry) -> str:
    return "†" if any(run["cut"] for run in entry["runs"]) else ""


def _speeds(cases: Entry) -> str:
    def cell(entry: Entry) -> str:
        if not median(entry, "samples_per_s"):
            return str(entry.get("problem", "")).partition(":")[0]
        return _short(median(entry, "samples_per_s") / 1000) + _cut(entry)

    places = [(kind, store) for kind in CONVERTED for store in STORES]
    rows = [
        [
            loader.title,
            f"{median(cases.get(f'tokens disk {name}', {}), 'mixing'):.0f}",
            *(cell(cases.get(f"{kind} {store} {name}", {})) for kind, store in places),
        ]
        for name, loader in LOADERS.items()
        if CONVERTED[0] in loader.kinds
    ]
    return _table([["", "mixing", *(_title(*place) for place in places)], *rows])


def _ratio(ours: Entry, theirs: Entry) -> str:
    """Of the medians, and in brackets from our slowest run against their fastest to the reverse."""
    mine, other = ([run["samples_per_s"] for run in each["runs"]] for each in (ours, theirs))
    middle = statistics.median(mine) / statistics.median(other)
    return (
        f"{middle:.1f}x{_cut(theirs)} ({min(mine) / max(other):.1f}-{max(mine) / min(other):.1f})"
    )


def _costs(cases: Entry) -> str:
    """pqfeed's, and those of the fastest other loader."""

    def figures(entry: Entry) -> list[str]:
        found = [median(entry, "cpu_s"), median(entry, "memory_bytes") / 1e6]
        found.append(median(entry, "first_batch_s"))
        resume = entry.get("resume", {"problem": "none"})
        if "problem" in resume:
            return [*map(_short, found), resume["problem"].partition(":")[0]]
        return [*map(_short, found), _short(resume["seconds"]) + ("" if resume["exact"] else "‡")]

    rows = [["", "fastest other", "speed", "CPU, s", "memory, MB", "first batch, s", "resume, s"]]
    for kind in (*CONVERTED, "flux"):
        for store in STORES:
            entries = {name: cases.get(f"{kind} {store} {name}", {}) for name in LOADERS}
            ours = entries.pop("pqfeed")
            best = max(entries, key=lambda name: median(entries[name], "samples_per_s"))
            if median(ours, "samples_per_s") and median(entries[best], "samples_per_s"):
                pairs = map("/".join, zip(figures(ours), figures(entries[best]), strict=True))
                ratio = _ratio(ours, entries[best])
                rows.append([_title(kind, store), LOADERS[best].title, ratio, *pairs])
    return _table(rows)


def _copies(cases: Entry) -> str:
    def cell(kind: str, name: str) -> str:
        entry, whole = cases.get(f"{kind} disk {name}"), cases.get(f"{kind} disk pqfeed")
        if not (entry and whole):
            return ""
        times = whole["rows"] / entry["rows"]
        seconds, size = entry.get("convert_s", 0) * times, entry["bytes"] * times / 1e9
        return f"{_short(seconds)}/{_short(size)}{'†' if times > 1 else ''}"

    names = {each.module: name for name, each in LOADERS.items() if CONVERTED[0] in each.kinds}
    rows = [
        [LOADERS[name].title.partition(",")[0], *(cell(kind, name) for kind in CONVERTED)]
        for name in names.values()
    ]
    return _table([["seconds/GB", *(_TITLES[kind] for kind in CONVERTED)], *rows])


def fill(page: str, results: Entry) -> str:
    for name, table in {"speeds": _speeds, "costs": _costs, "copies": _copies}.items():
        filled = f"<!--{name}-->\n{table(results['cases'])}\n\n<!--/{name}-->"
        page = re.sub(f"<!--{name}-->.*<!--/{name}-->", filled, page, flags=re.S)
    return page


def progress(key: str, entry: Entry) -> str:
    speeds = [_short(run["samples_per_s"], 3) for run in entry["runs"]]
    tried = [_short(speed, 3) for speed in entry["tried"].values()]
    outcome = entry.get("problem", " ".join(speeds) + " samples/s")
    return f"{key} {entry['settings']}: {outcome} (tried: {' '.join(tried)})"


def to_json(results: Entry) -> str:
    """With a line for each case, and four digits."""
    rounded = json.loads(json.dumps(results), parse_float=lambda text: float(f"{float(text):.4g}"))
    cases = (
        f" {json.dumps(key)}: {json.dumps(each)}" for key, each in rounded.pop("cases").items()
    )
    return json.dumps(rounded, indent=1)[:-2] + ',\n "cases": {\n' + ",\n".join(cases) + "\n}}\n"
