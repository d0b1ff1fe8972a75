"""Does converting pay? pqfeed on Parquet, beside other loaders on converted copies of it.

    ./run setup test s3 loaders
    ./run exec python benchmarks/loaders.py

This measures into docs/converting.json, and writes the tables of docs/converting.md from that.
"""

import argparse
import json
import sys
from pathlib import Path

from converting import report
from converting.catalog import LOADERS, STORES
from converting.kinds import KINDS
from converting.measure import Plan, measure
from converting.runs import interpreter, versions
from suite import machine
from suite.tools import ROOT, output


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("--results", type=Path, default=ROOT / "docs/converting.json", help="updated case by case")
    add("--work", type=Path, default=ROOT / ".pqfeed/loaders", help="for venvs and 8 GB of data")
    for name, choices in {"kinds": [*KINDS], "loaders": [*LOADERS], "stores": [*STORES]}.items():
        add(f"--{name}", nargs="+", choices=choices, default=choices)
    add("--scale", type=float, default=1, help="the share of each dataset's files")
    add("--limit-s", type=float, default=8, help="an epoch that would take longer is cut")
    add("--repeats", type=int, default=3, help="the most epochs of a case")
    add("--tune", action="store_true", help="try all settings first, and record the speeds")
    add("--settings", type=json.loads, help="use these instead, as JSON")
    add("--tables-only", action="store_true", help="measure nothing")
    options = vars(parser.parse_args())
    path, tables_only = options.pop("results"), options.pop("tables_only")
    results = json.loads(path.read_text()) if path.exists() else {"versions": {}, "cases": {}}
    if not tables_only:
        plan = Plan(**options | {"work": options["work"].resolve()})
        plan.work.mkdir(parents=True, exist_ok=True)
        results["machine"] = machine.describe(plan.work)
        results["versions"]["pqfeed"] = output(["pqfeed", "--version"], 10).split()[1]
        for python in {interpreter(plan.work, LOADERS[name]) for name in plan.loaders}:
            results["versions"] |= versions(python)
        for key in measure(plan, results["cases"]):
            print(report.progress(key, results["cases"][key]), file=sys.stderr)
            path.write_text(report.to_json(results))
    if (page := path.with_suffix(".md")).exists():
        page.write_text(report.fill(page.read_text(), results))


if __name__ == "__main__":
    main()
