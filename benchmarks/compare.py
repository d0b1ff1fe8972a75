"""Measures a first epoch of pqfeed beside other readers. See docs/performance.md."""

import argparse
import fnmatch
import sys
import time
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from suite import chart, machine, report
from suite.cases import CASES
from suite.command import exit_status, positive
from suite.readers import READERS
from suite.results import Results
from suite.runner import Bench, Trial
from suite.tools import ROOT, Tools


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog=f"Cases: {' '.join(case.name for case in CASES)}. Readers: {' '.join(READERS)}.",
    )
    add = parser.add_argument
    add("-o", dest="output", type=Path, required=True, metavar="DIR", help="where results go")
    add("--cases", default="*", metavar="A,B", help="names or patterns; !NAME leaves one out")
    add("--readers", default="*", metavar="A,B", help="likewise")
    add("--merge", action="store_true", help="update the results that DIR holds")
    add("--report-only", action="store_true", help="render DIR's results; measure nothing")
    add("--docs", action="store_true", help="also put the results into docs/performance.md")
    add("--work", type=Path, default=ROOT / ".pqfeed/benchmarks", help="where data and peers stay")
    add(
        "--repeats",
        type=int,
        choices=range(100),
        default=3,
        metavar="N",
        help="rounds (default 3); 0 only sets up and writes the data",
    )
    add("--timeout", type=positive, default=60, help="seconds for one epoch (default 60)")
    add("--no-setup", action="store_true", help="build and install nothing")
    add("--tiny", action="store_true", help="short rows, to try the benchmark itself")
    return parser.parse_args()


def choose(patterns: str, known: Iterable[str]) -> set[str]:
    names = list(known)
    chosen = set(names if patterns.startswith("!") else ())
    for pattern in patterns.split(","):
        found = set(fnmatch.filter(names, pattern.removeprefix("!")))
        if not found:
            raise ValueError(f"{pattern!r} matches none of: {' '.join(names)}")
        chosen = chosen - found if pattern.startswith("!") else chosen | found
    return chosen


def measure(arguments: argparse.Namespace, results: Results, saved: Path) -> None:
    cases = choose(arguments.cases, (case.name for case in CASES))
    readers = choose(arguments.readers, READERS)
    if not any(case.name in cases and readers & {*case.readers} for case in CASES):
        raise ValueError("none of those readers takes part in those cases")
    work = arguments.work.resolve()
    work.mkdir(parents=True, exist_ok=True)
    results.machine = machine.describe(work)
    with Bench(work, Tools(work, not arguments.no_setup), arguments.timeout) as bench:
        for case in CASES:
            names = [name for name in case.readers if name in readers]
            if case.name not in cases or not names:
                continue
            start = time.monotonic()
            sized = replace(case, dataset=case.dataset.tiny()) if arguments.tiny else case
            entries = Trial(bench, sized).run(names, arguments.repeats)
            if arguments.repeats:
                results.cases.setdefault(case.name, {}).update(entries)
                results.versions.update(machine.versions(work))
                results.save(saved)
            print(f"{case.name}: took {time.monotonic() - start:.0f} s", file=sys.stderr)


def render(results: Results, folder: Path, docs: bool) -> None:
    fragment, picture = report.summary(results), chart.svg(results)
    (folder / "performance.md").write_text(fragment, encoding="utf-8")
    (folder / report.CHART).write_text(picture, encoding="utf-8")
    if docs:
        # A peer without figures would leave pqfeed compared with a slower one.
        for case, entries in results.cases.items():
            for name, entry in entries.items():
                if entry.status != "ok":
                    raise ValueError(f"--docs needs every result, and {case} has none for {name}")
        page = ROOT / "docs" / "performance.md"
        page.write_text(report.splice(page.read_text("utf-8"), fragment), encoding="utf-8")
        page.with_name(report.CHART).write_text(picture, encoding="utf-8")
        results.save(page.with_suffix(".json"))
    print(fragment)


def compare(arguments: argparse.Namespace) -> None:
    saved = arguments.output / "results.json"
    if saved.exists() and not (arguments.merge or arguments.report_only):
        raise ValueError(f"{saved} exists; give --merge, or another folder")
    fresh = not saved.exists() and not arguments.report_only
    results = Results(tiny=arguments.tiny) if fresh else Results.load(saved)
    if arguments.docs and results.tiny:
        raise ValueError("--docs does not publish tiny results")
    arguments.output.mkdir(parents=True, exist_ok=True)
    if not arguments.report_only:
        if results.tiny != arguments.tiny:
            raise ValueError("tiny and full-size results cannot be merged")
        measure(arguments, results, saved)
        if not arguments.repeats:
            return
    render(results, arguments.output, arguments.docs)


if __name__ == "__main__":
    sys.exit(exit_status("compare", lambda: compare(parse_arguments())))
