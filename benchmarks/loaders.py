"""Does converting pay? pqfeed on Parquet, beside other loaders on converted copies of it.

    ./run setup test s3 loaders
    ./run exec python benchmarks/loaders.py

docs/converting.md has the method.
"""

import argparse
import json
import sys
import time
from importlib.util import find_spec
from pathlib import Path
from typing import Any

if not all(map(find_spec, ("torch", "torchvision", "datasets"))):
    sys.exit("loaders: packages are missing; first run ./run setup test s3 loaders")

from converting import report
from converting.catalog import LOADERS, STORES
from converting.kinds import KINDS
from converting.measure import Plan, measure
from converting.runs import interpreter, versions
from suite import machine
from suite.command import exit_status, positive, positive_integer
from suite.tools import ROOT, Tools, installed, output

PAGE = ROOT / "docs/converting.md"


def parse_arguments() -> dict[str, Any]:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add(
        "--work",
        type=lambda text: Path(text).resolve(),
        default=ROOT / ".pqfeed/loaders",
        help="on the disk to measure, for the results, the peers and 20 GB of data",
    )
    for name, choices in {"kinds": [*KINDS], "loaders": [*LOADERS], "stores": [*STORES]}.items():
        add(f"--{name}", nargs="+", choices=choices, default=choices)
    add("--scale", type=positive, default=1, help="the share of each dataset's files")
    add("--repeats", type=positive_integer, default=5, help="the most timed epochs of a loader")
    add("--timeout-s", type=positive, default=300, help="longer epochs are not begun")
    add("--docs", action="store_true", help="replace these cases in the manual, too")
    return vars(parser.parse_args())


def publish(results: dict[str, Any]) -> None:
    """A case is replaced whole, so that its loaders always ran side by side. Other cases stay if
    they are from the same kind of machine."""
    saved = json.loads(PAGE.with_suffix(".json").read_text())
    if saved["machine"] == results["machine"]:
        results = results | {key: saved[key] | results[key] for key in ("versions", "cases")}
    text = report.to_json(results)
    PAGE.with_suffix(".json").write_text(text)
    PAGE.write_text(report.fill(PAGE.read_text(), json.loads(text)))


def compare(plan: Plan) -> dict[str, Any]:
    plan.work.mkdir(parents=True, exist_ok=True)
    installed("weed")
    Tools(plan.work, may_set_up=True).native("latency_relay")
    found = {"pqfeed": output(["pqfeed", "--version"], 10).split()[1]}
    for python in dict.fromkeys(interpreter(plan.work, LOADERS[name]) for name in plan.loaders):
        found |= versions(python)
    results: dict[str, Any] = {
        "versions": found,
        "machine": machine.describe(plan.work),
        "cases": {},
    }
    path = plan.work / time.strftime("results-%Y%m%d-%H%M%S.json")
    print(f"each finished case is saved in {path}", file=sys.stderr)
    for case, entries in measure(plan):
        results["cases"][case] = entries
        path.write_text(report.to_json(results))
    return results


def main() -> None:
    options = parse_arguments()
    to_docs = options.pop("docs")
    results = compare(Plan(**options))
    print(*report.tables(results).values(), "\n".join(report.problems(results)), sep="\n\n")
    if to_docs:
        publish(results)


if __name__ == "__main__":
    sys.exit(exit_status("loaders", main))
