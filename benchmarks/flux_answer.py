"""Writes docs/flux-evaluation.md from flux_answer.md and the results in docs/flux-evaluation/.

In the template, `{name}` is a field of `str.format`, and `<<name? this || that>>` chooses its
words by whether the field is true.
"""

import argparse
import json
import math
import operator
import re
import statistics
import sys
from collections.abc import Iterable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

TEMPLATE = Path(__file__).resolve().with_suffix(".md")
PAGE = TEMPLATE.parents[1] / "docs/flux-evaluation.md"
RESULTS = PAGE.with_suffix("")

# Each backend's name on the page, its evaluation, and its name there if that has several.
BACKENDS = {
    "disk": ("near", "disk"),
    "O_DIRECT": ("direct", ""),
    "tmpfs": ("near", "tmpfs"),
    "NFS": ("nfs", ""),
    "local S3": ("near", "s3"),
    "S3 at 30 ms": ("far", ""),
}
LONG = "disk, long"
FORMATS = {"pqfeed": "Parquet, `paged`", "arrow-ipc": "Arrow IPC", "lance": "Lance"}
FORMATS_CASE = "flux-shuffled-disk"
LIMITS = {"cpu": "CPU", "storage": "storage", "memory": "memory"}
# Parts of a measurement that are long or name the host, and that `pqfeed report` can do without.
LEFT_OUT = {
    *("histogram", "timeline", "by_accelerator", "hosts", "host", "workload", "columns"),
    *("routes", "versions", "backend", "data"),
}

Json = Any


def load(path: Path) -> Json:
    return json.loads(path.read_text())


def abridge(value: Json) -> Json:
    if isinstance(value, dict):
        return {key: abridge(each) for key, each in value.items() if key not in LEFT_OUT}
    if isinstance(value, list):
        return list(map(abridge, value))
    return float(f"{value:.6g}") if isinstance(value, float) else value


def metered_run(folder: Path) -> Json:
    """DLIO and `pqfeed run` write the same files. The folder is named READER-RANKSxWORKERS."""
    reader, _, shape = folder.name.partition("-")
    accelerators, workers = map(int, shape.split("x"))
    run = {"reader": reader, "accelerators": accelerators, "workers": workers}
    run |= load(folder / "usage.json")
    if run["fits"]:
        compute = load(folder / "0_output.json")["1"]["compute"]["block1"]
        run |= {
            "au_percent": load(folder / "summary.json")["metric"]["train_au_mean_percentage"],
            "steps": len(compute),
            "compute_s": sum(compute),
            "epoch_s": float(load(folder / "0_per_epoch_stats.json")["1"]["duration"]),
        }
    return abridge(run)


def take(source: Path, target: Path) -> None:
    """Replaces those of the kept results that `source` holds anew."""
    found = {path.parent.name: load(path) for path in source.glob("*/results.json")}
    for results in found.values():
        for case in results["cases"] if results.get("kind") == "evaluation" else ():
            for measurement in case["measurements"]:
                measurement["result"] = abridge(measurement["result"])
    if runs := [metered_run(path.parent) for path in sorted(source.glob("*/usage.json"))]:
        found["dlio"] = runs
    if not found:
        sys.exit(f"no folder in {source} holds a results.json or a usage.json")
    for name, results in found.items():
        (target / f"{name}.json").write_text(json.dumps(results, separators=(",", ":")) + "\n")


def figure(value: float | None, unit: float = 1, digits: int = 3) -> str:
    if value is None:
        return "n/a"
    scientific = f"{value / unit:.{digits - 1}e}"
    decimals = digits - 1 - int(scientific.partition("e")[2])
    return f"{float(scientific):,.{max(decimals, 0)}f}" if value else "0"


def percent(value: float) -> str:
    """Rounded down, so that a miss never reads as the threshold."""
    return f"{math.floor(10 * value) / 10}%"


def listed(words: Iterable[str]) -> str:
    *others, last = list(words) or [""]
    return f"{', '.join(others)} and {last}" if others else last


def rows(table: Iterable[Iterable[object]]) -> str:
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in table)


class Outcome:
    """One reader on one backend, in the evaluation's first layout, which is its workload's."""

    def __init__(self, evaluation: Json, reader: str, backend: str = "") -> None:
        def own(entries: Json) -> Json:
            wanted = {key: self.case[key] for key in ("backend", "layout")} | {"reader": reader}
            return next((each for each in entries if wanted.items() <= each.items()), None)

        if not evaluation["complete"]:
            sys.exit(f"`pqfeed {' '.join(evaluation['arguments'])}` was not finished")
        self.case = next(case for case in evaluation["cases"] if backend in ("", case["backend"]))
        self.found, self.capacity = own(evaluation["verdicts"]), own(evaluation["capacity"])
        self.run = next(
            each["result"]
            for each in self.case["measurements"]
            if (each["kind"], each["reader"]) == ("training", reader)
        )
        self.reader = reader
        self.passes = self.found["verdict"] == "GO"
        self.limit = LIMITS.get(self.found["limit"], "")
        self.verdict = self.found["verdict"] + f" ({self.limit})" * bool(self.limit)
        self.utilization = percent(self.mean("sustained_au_percent"))
        self.margin = self.mean("sustained_au_percent") - self.case["target"]["au_percent"]
        self.rate = self.mean("training_samples_per_s")
        self.top_rate = self.mean("no_compute_samples_per_s")

    def mean(self, key: str) -> Json:
        return self.found[key] and self.found[key]["mean"]

    def throughput(self) -> list[str]:
        size = self.case["dataset"]["sample_bytes"]
        return [
            self.verdict,
            self.utilization,
            figure(self.rate),
            figure(self.rate * size, 1e6),
            figure(self.top_rate),
        ]

    def costs(self) -> list[str]:
        """All from the run at the accelerator's pace."""
        run, latency = self.run, self.run["latency"]["batch"]
        reads = run["storage"]["device"] or run["io"]
        workers = [worker["cpu_s"] / run["wall_s"] for worker in run["workers"]]
        return [
            figure(100 * run["cpu"]["cores"], digits=2),
            "/".join(figure(100 * each(workers), digits=2) for each in (statistics.mean, max)),
            figure(run["peak_rss_bytes"], 1e9, 2),
            figure(reads["iops"], digits=2),
            figure(reads["mean_request_bytes"], 1e6, 2),
            "/".join(figure(latency[key], 1e-3, 2) for key in ("p50_s", "p99_s")),
        ]

    def verified(self) -> int:
        verify = next(each for each in self.case["measurements"] if each["kind"] == "verify")
        return int(min(each["samples"] for each in verify["result"]["readers"]))

    def most(self) -> list[str]:
        count = f"{self.capacity['accelerators']}{' or more' * self.capacity['at_least']}"
        return [count, LIMITS.get(self.capacity["limit"], "not found")]


def outcomes_of(results: Json, reader: str) -> dict[str, Outcome]:
    short = {name: Outcome(results[file], reader, own) for name, (file, own) in BACKENDS.items()}
    return {LONG: Outcome(results["long"], reader)} | short


def reader_fields(outcomes: dict[str, Outcome]) -> SimpleNamespace:
    """In words, the disk counts with the worse of its two runs."""
    backends = {name: outcomes[name] for name in BACKENDS}
    if not outcomes[LONG].passes:
        backends["disk"] = outcomes[LONG]

    def where(verdict: str) -> str:
        return listed(name for name, each in backends.items() if each.found["verdict"] == verdict)

    return SimpleNamespace(
        everywhere=all(each.passes for each in backends.values()),
        passes=where("GO"),
        fails=where("NO-GO"),
        close=listed(name for name, each in backends.items() if abs(each.margin) < 1),
        undecided=where("INCONCLUSIVE"),
        table=rows([name, *each.throughput()] for name, each in outcomes.items()),
        far=outcomes["S3 at 30 ms"],
    )


def dlio_fields(runs: Json) -> SimpleNamespace:
    def decodes(run: Json) -> float:
        return float(run["read_bytes"] / run["file_bytes"])

    def row(run: Json) -> list[object]:
        name = "DLIO" if run["reader"] == "dlio" else f"`{run['reader']}`"
        start = [name, run["accelerators"], run["workers"]]
        if not run["fits"]:
            return [*start, "out of memory", "", "", "", f"over {run['peak_bytes'] // 10**9}"]
        return [
            *start,
            percent(run["au_percent"]),
            percent(100 * run["compute_s"] / run["epoch_s"]),
            f"{decodes(run):.1f}",
            figure(run["cpu_s"] / run["file_bytes"], 1e-9, 2),
            figure(run["peak_bytes"], 1e9, 2),
        ]

    runs = sorted(runs, key=lambda run: (run["accelerators"], -run["workers"], run["reader"]))
    done = [run for run in runs if run["fits"] and run["reader"] == "dlio"]
    ours = {run["accelerators"] for run in runs if run["reader"] == "persistent"}
    widest = max(done, key=lambda run: run["workers"])

    def total(key: str) -> float:
        return float(sum(run[key] for run in done))

    return SimpleNamespace(
        table=rows(map(row, runs)),
        unpaired=listed(
            str(run["accelerators"]) for run in done if run["accelerators"] not in ours
        ),
        workers=widest["workers"],
        decodes=f"{decodes(widest):.1f}",
        kernel_percent=round(100 * total("kernel_cpu_s") / total("cpu_s")),
        steps=listed(map(str, sorted({run["steps"] for run in done}))),
    )


def format_fields(results: Json) -> SimpleNamespace:
    entries = results["cases"][FORMATS_CASE]

    def values(reader: str, key: str) -> list[float]:
        return sorted(run[key] for run in entries[reader]["runs"])

    def row(reader: str) -> list[str]:
        rates = values(reader, "samples_per_s")
        return [
            FORMATS[reader],
            figure(entries[reader]["file_bytes"], 1e6, 4),
            figure(statistics.median(rates)),
            f"{figure(rates[0])} to {figure(rates[-1])}",
            figure(statistics.median(values(reader, "cpu_s_per_gb")), digits=2),
        ]

    def compared(reader: str) -> str:
        own, parquet = (
            [run["samples_per_s"] for run in entries[name]["runs"]] for name in (reader, "pqfeed")
        )
        wins = sum(map(operator.gt, own, parquet))
        ratio = statistics.median(own) / statistics.median(parquet)
        return f"beat Parquet in {wins} of {len(own)} rounds, with {ratio:.2f} times its rate"

    return SimpleNamespace(
        table=rows(map(row, FORMATS)),
        ipc=compared("arrow-ipc"),
        lance=compared("lance"),
        ipc_faster=statistics.median(values("arrow-ipc", "samples_per_s"))
        > statistics.median(values("pqfeed", "samples_per_s")),
        ipc_cheaper=values("arrow-ipc", "cpu_s_per_gb")[-1] < values("pqfeed", "cpu_s_per_gb")[0],
        lance_version=results["versions"]["pylance"],
    )


def dlrm_fields(evaluation: Json) -> SimpleNamespace:
    old, new = (Outcome(evaluation, reader) for reader in ("persistent", "paged"))
    return SimpleNamespace(
        needed=figure(new.found["pass_samples_per_s"], 1e6),
        rows=f"{new.case['dataset']['rows']:,}",
        persistent=old,
        paged=new,
        late=any("woke the accelerators" in each for each in evaluation["warnings"]),
        persistent_rate=figure(old.rate, 1e6, 2),
        paged_rate=figure(new.rate, 1e6, 2),
    )


def fields(folder: Path) -> dict[str, Json]:
    results = {path.stem: load(path) for path in sorted(folder.glob("*.json"))}
    dlio, formats = results.pop("dlio"), results.pop("formats")
    persistent, paged = (outcomes_of(results, reader) for reader in ("persistent", "paged"))
    both = [*persistent.items(), *paged.items()]
    long, short = persistent[LONG], persistent["disk"]
    if any(
        each.case["dataset"]["group_rows"] != long.case["dataset"]["group_rows"] for _, each in both
    ):
        sys.exit("the backends were measured with row groups of different sizes")
    target, machine = long.case["target"], results["long"]["machine"]
    files = long.run["dataset"]
    before = Outcome(results["before"], "reopen")
    small_groups = Outcome(results["far-48"], "persistent")
    long_commit = results["long"]["versions"]["commit"][:7]
    commits = {each["versions"]["commit"][:7] for each in results.values()}
    return {
        "persistent": reader_fields(persistent),
        "paged": reader_fields(paged),
        "before": before,
        "before_rate": figure(before.rate, digits=2),
        "small_groups": small_groups,
        "small_groups_rate": figure(small_groups.top_rate),
        "needed": figure(long.found["pass_samples_per_s"]),
        "costs": rows([f"`{each.reader}`", name, *each.costs()] for name, each in both),
        "capacity": rows(
            [f"`{each.reader}`", name, *each.most()] for name, each in both if each.capacity
        ),
        "dlio": dlio_fields(dlio),
        "formats": format_fields(formats),
        "dlrm": dlrm_fields(results["dlrm"]),
        "target": target,
        "verified": long.verified(),
        "verified_short": min(paged[name].verified() for name in BACKENDS),
        "long_share": figure(files["stored_bytes"] / machine["memory_bytes"], digits=2),
        "group_rows": long.case["dataset"]["group_rows"],
        "group_batches": long.case["dataset"]["group_rows"] // target["batch_size"],
        "group_mb": figure(files["stored_bytes"] / files["row_groups"], 1e6),
        "sample_mb": figure(long.case["dataset"]["sample_bytes"], 1e6),
        "long_busy": any("other work" in each.lower() for each in results["long"]["warnings"]),
        "long_steps": long.run["steps"],
        "long_gb": figure(long.case["dataset"]["stored_bytes"], 1e9),
        "short_steps": short.run["steps"],
        "short_gb": figure(short.case["dataset"]["stored_bytes"], 1e9, 2),
        "machine": machine,
        "memory_gb": figure(machine["memory_bytes"], 1e9),
        "budget_gb": figure(long.run["memory"]["limit_bytes"], 1e9),
        "versions": results["long"]["versions"],
        "long_commit": long_commit,
        "other_commits": listed(sorted(commits - {long_commit})),
        "date": results["long"]["started"][:10],
    }


def render(folder: Path) -> str:
    known = fields(folder)

    def choose(found: re.Match[str]) -> str:
        true = f"{{{found[1]}}}".format(**known) not in ("", "False")
        return found[2] if true else found[3] or ""

    # A posted comment shows every line break, so a paragraph becomes one line.
    parts = re.split(r"(```.*?```)", TEMPLATE.read_text(), flags=re.S)
    parts[::2] = (re.sub(r"(?<=\S)\n *(?!- |\|[ -]|\{\S+\n)(?=\S)", " ", p) for p in parts[::2])
    text, count = "".join(parts), 1
    while count:  # from the inside out
        text, count = re.subn(
            r"<<(\S+)\? ((?:(?!<<).)*?)(?: \|\| ((?:(?!<<).)*?))?>>", choose, text
        )
    return re.sub(r"^ (?=\S)|(?<=\S) +(?=[ .]|$)", "", text, flags=re.M).format(**known)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("new", nargs="?", type=Path, help="a folder of new results to take first")
    if new := parser.parse_args().new:
        take(new, RESULTS)
    PAGE.write_text(render(RESULTS))


if __name__ == "__main__":
    main()
