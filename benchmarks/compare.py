"""Measures pqfeed beside its peers and checks the speed targets. See docs/performance.md."""

import argparse
import fnmatch
import os
import signal
import sys
import time
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from suite import chart, machine, release, report
from suite.cases import CASES
from suite.contenders import CONTENDERS
from suite.context import Context
from suite.data import Store
from suite.results import Results
from suite.runner import run_case
from suite.s3 import Loopback
from suite.tools import ROOT, Tools


def positive(text: str) -> float:
    if not 0 < float(text) < 1e6:
        raise ValueError(text)
    return float(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog=f"Cases: {' '.join(case.name for case in CASES)}. "
        f"Contenders: {' '.join(CONTENDERS)}.",
    )
    add = parser.add_argument
    add("-o", dest="output", type=Path, required=True, metavar="DIR", help="where results go")
    add("--cases", default="*", metavar="A,B", help="names or patterns; !NAME leaves one out")
    add("--contenders", default="*", metavar="A,B", help="likewise")
    add("--merge", action="store_true", help="update the results that DIR holds")
    add("--report-only", action="store_true", help="render DIR's results; measure nothing")
    add("--docs", action="store_true", help="also put the summary into docs/performance.md")
    add("--work", type=Path, default=ROOT / ".pqfeed/benchmarks", help="where data and peers stay")
    add(
        "--repeats",
        type=int,
        choices=range(100),
        default=3,
        metavar="N",
        help="rounds (default 3); 0 only sets up and writes the data",
    )
    add("--seconds", type=positive, help="the least timed part of a run (default 0.5)")
    add(
        "--slow-seconds",
        type=positive,
        default=4,
        help="stop repeating a slow contender after this",
    )
    add("--timeout", type=positive, default=60, help="seconds for one pass (default 60)")
    add("--dlio-generate", type=positive, metavar="MB/S", help="DLIO's generator on one core")
    add(
        "--release-build",
        type=Path,
        default=os.environ.get("PQFEED_RELEASE_BUILD"),
        metavar="DIR",
        help=f"a ready build/release of {release.COMMIT} (default: PQFEED_RELEASE_BUILD, or else "
        "it is built from the repository's history)",
    )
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
    contenders = choose(arguments.contenders, CONTENDERS)
    if not any(case.name in cases and contenders & {*case.contenders} for case in CASES):
        raise ValueError("none of those contenders takes part in those cases")
    work = arguments.work.resolve()
    tools = Tools(work, not arguments.no_setup, arguments.release_build)
    store = Store(work, tools)
    results.machine = machine.describe(work)
    seconds = arguments.seconds or (0.01 if arguments.tiny else 0.5)
    limits = arguments.repeats, seconds, arguments.slow_seconds, arguments.timeout
    with Loopback() as s3:
        context = Context(tools, store, s3, arguments.tiny, *limits)
        for case in CASES:
            names = [name for name in case.contenders if name in contenders]
            if case.name not in cases or not names:
                continue
            start = time.monotonic()
            sized = replace(case, dataset=case.dataset.tiny()) if arguments.tiny else case
            entries = run_case(context, sized, names)
            if arguments.repeats:
                results.cases.setdefault(case.name, {}).update(entries)
                results.versions.update(machine.versions(work))
                results.save(saved)
            print(f"{case.name}: took {time.monotonic() - start:.0f} s", file=sys.stderr)


def render(results: Results, folder: Path, docs: bool) -> None:
    fragment, picture = report.summary(results), chart.svg(results)
    whole = f"{fragment}\n{report.details(results)}"
    (folder / "performance.md").write_text(whole, encoding="utf-8")
    (folder / report.CHART).write_text(picture, encoding="utf-8")
    if docs:
        page = ROOT / "docs" / "performance.md"
        page.write_text(report.splice(page.read_text("utf-8"), fragment), encoding="utf-8")
        page.with_name(report.CHART).write_text(picture, encoding="utf-8")
    print(*[report.TINY] * results.tiny, report.target_table(results), sep="\n\n")


def compare(arguments: argparse.Namespace) -> None:
    saved = arguments.output / "results.json"
    if saved.exists() and not (arguments.merge or arguments.report_only):
        raise ValueError(f"{saved} exists; give --merge, or another folder")
    fresh = not saved.exists() and not arguments.report_only
    results = Results(tiny=arguments.tiny) if fresh else Results.load(saved)
    results.dlio_generate_mb_per_s = arguments.dlio_generate or results.dlio_generate_mb_per_s
    if arguments.docs and results.tiny:
        raise ValueError("--docs does not publish tiny results")
    arguments.output.mkdir(parents=True, exist_ok=True)
    if not arguments.report_only:
        if results.tiny != arguments.tiny:
            raise ValueError("tiny and full-size results cannot be merged")
        measure(arguments, results, saved)
        if not arguments.repeats:
            return
    results.save(saved)
    render(results, arguments.output, arguments.docs)


def main() -> int:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        compare(parse_arguments())
    except (OSError, ValueError) as error:
        print(f"compare: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("compare: interrupted; the finished cases are saved", file=sys.stderr)
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
