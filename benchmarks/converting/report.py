"""The tables of docs/converting.md, each between two comments that name it."""

import json
import re
import statistics
import textwrap
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from converting.catalog import CONVERTED, LOADERS, STORES

Entry = dict[str, Any]
_TITLES = {"tokens": "tokens", "table": "table", "jpegs": "JPEGs", "flux": "FLUX"}


def _median(entry: Entry, key: str) -> float:
    return float(statistics.median(run[key] for run in entry["runs"]))


def _speed(entry: Entry | None) -> float:
    """0 for a loader that failed, even if only in one of its runs."""
    return entry["rows"] / _median(entry, "wall_s") if entry and "problem" not in entry else 0


def _short(value: float, digits: int = 2) -> str:
    value = float(f"{value:.{digits}g}")
    return f"{value:,.0f}" if value >= 10 else f"{value:g}"


def _status(entry: Entry) -> str:
    return str(entry["problem"].partition(":")[0])


def _table(rows: Iterable[list[str]]) -> str:
    lines = ["| " + " | ".join(row) + " |" for row in rows]
    return "\n".join([lines[0], "|---" * (lines[0].count("|") - 1) + "|", *lines[1:]])


def _title(case: str) -> str:
    kind, store = case.split()
    return _TITLES[kind] + ("" if store == "disk" else ", S3")


def _by_loader(cases: Entry, corner: str, cell: Callable[[Entry], str]) -> list[list[str]]:
    """A row for each loader, and a column for each case."""

    def shown(entry: Entry | None) -> str:
        return "" if not entry else cell(entry) if _speed(entry) else _status(entry)

    rows = [
        [loader.title, *(shown(entries.get(name)) for entries in cases.values())]
        for name, loader in LOADERS.items()
    ]
    return [[corner, *map(_title, cases)], *(row for row in rows if any(row[1:]))]


def _ratios(cases: Entry) -> list[list[str]]:
    def beside_fastest(entries: Entry, names: list[str]) -> list[str]:
        """The ratio of the medians, and its range over the rounds in which both ran."""
        best = max(names, key=lambda name: _speed(entries.get(name)))
        ours, theirs = entries.get("pqfeed", {}), entries.get(best, {})
        if not (_speed(ours) and _speed(theirs)):
            return ["", ""]
        pairs = zip(ours["runs"], theirs["runs"], strict=False)
        each = [other["wall_s"] / own["wall_s"] for own, other in pairs]
        spread = f" ({min(each):.2f} to {max(each):.2f})" if len(each) > 1 else ""
        return [LOADERS[best].title, f"**{_speed(ours) / _speed(theirs):.2f}**{spread}"]

    peers = [name for name, loader in LOADERS.items() if loader.is_peer]
    of_rows = [name for name in peers if LOADERS[name].shuffles_rows]
    rows = [
        [_title(case), *beside_fastest(entries, of_rows), *beside_fastest(entries, peers)]
        for case, entries in cases.items()
    ]
    return [["", "fastest that shuffles rows", "ratio", "fastest of all", "ratio"], *rows]


def _costs(entry: Entry) -> str:
    return f"{_short(_median(entry, 'cpu_s'))}; {_short(entry['memory_bytes'] / 1e6)}"


def _waits(entry: Entry) -> str:
    first, resume = _short(_median(entry, "first_batch_s")), entry.get("resume")
    if not resume or "problem" in resume:
        return f"{first}; {_status(resume) if resume else 'none'}"
    return f"{first}; {_short(resume['seconds'])}{'' if resume['exact'] else '†'}"


def _copies(cases: Entry) -> list[list[str]]:
    """Those that are read from the disk."""

    def cell(kind: str, name: str) -> str:
        if "bytes" not in (entry := cases.get(f"{kind} disk", {}).get(name, {})):
            return ""
        return f"{_short(entry['convert_s'])}; {_short(entry['bytes'] / 1e9)}"

    rows = {}
    for name, loader in LOADERS.items():
        if any(cells := [cell(kind, name) for kind in CONVERTED]):
            rows[loader.module] = [loader.title.partition(",")[0], *cells]
    return [["seconds; GB", *(_TITLES[kind] for kind in CONVERTED)], *rows.values()]


def tables(results: Entry) -> dict[str, str]:
    order = [f"{kind} {store}" for kind in _TITLES for store in STORES]
    cases = {case: results["cases"][case] for case in order if case in results["cases"]}
    found = {
        "ratios": _ratios(cases),
        "speeds": _by_loader(cases, "1,000 samples/s", lambda each: _short(_speed(each) / 1000, 3)),
        "mixing": _by_loader(cases, "mixing", lambda each: f"{each['mixing']:.0f}"),
        "costs": _by_loader(cases, "CPU s; peak MB", _costs),
        "waits": _by_loader(cases, "first batch; resume", _waits),
        "copies": _copies(cases),
    }
    return {name: _table(rows) for name, rows in found.items() if len(rows) > 1}


def fill(page: str, results: Entry) -> str:
    for name, table in tables(results).items():
        filled = f"<!--{name}-->\n{table}\n\n<!--/{name}-->"
        page = re.sub(f"<!--{name}-->.*<!--/{name}-->", filled, page, flags=re.S)
    return page


def problems(results: Entry) -> Iterator[str]:
    for case, entries in results["cases"].items():
        for name, entry in entries.items():
            for settings, speed in entry.get("tried", {}).items():
                if not speed:
                    yield f"{case}, {name}: no trial ended with {settings}"
            for step, each in {"": entry, "resuming ": entry.get("resume", {})}.items():
                if "problem" in each:
                    yield f"{case}, {name}: {step}{each['problem']}"


def to_json(results: Entry) -> str:
    """With a line for each loader in each case, and four digits."""

    def lines(value: Any, depth: int) -> str:
        if depth == 0 or not isinstance(value, dict):
            return json.dumps(value)
        items = (f"{json.dumps(key)}: {lines(each, depth - 1)}" for key, each in value.items())
        return "{\n" + textwrap.indent(",\n".join(items), " ") + "\n}"

    rounded = json.loads(json.dumps(results), parse_float=lambda text: float(f"{float(text):.4g}"))
    return lines(rounded, 3) + "\n"
