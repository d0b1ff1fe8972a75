"""Does converting pay? pqfeed on Parquet, beside other loaders on converted copies of it.

    ./run setup test s3 loaders
    ./run exec python benchmarks/loaders.py

docs/converting.md has the method.
"""

import argparse
import json
import math
import signal
import sys
import time
from collections.abc import Callable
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
from suite.tools import ROOT, NoResultError, Tools, installed, output

PAGE = ROOT / "docs/converting.md"


def positive(kind: type) -> Callable[[str], Any]:
    def number(text: str) -> Any:
        if not 0 < kind(text) < math.inf:
            raise argparse.ArgumentTypeError(f"{text} is not above 0")
        return kind(text)

    return number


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
    add("--scale", type=positive(float), default=1, help="the share of each dataset's files")
    add("--repeats", type=positive(int), default=5, help="the most timed epochs of a loader")
    add("--timeout-s", type=positive(float), default=300, help="longer epochs are not begun")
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
    for name in plan.loaders:
        found |= versions(interpreter(plan.work, LOADERS[name]))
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


def main() -> int:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    options = parse_arguments()
    to_docs = options.pop("docs")
    try:
        results = compare(Plan(**options))
    except (NoResultError, OSError) as error:
        print(f"loaders: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("loaders: interrupted; the finished cases are saved", file=sys.stderr)
        return 130
    print(*report.tables(results).values(), "\n".join(report.problems(results)), sep="\n\n")
    if to_docs:
        publish(results)
    return 0


if __name__ == "__main__":
    sys.exit(main())
