"""The loaders on one dataset in one store: tuned, checked, and then timed in turns."""

import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from converting.catalog import LOADERS, Loader
from converting.copies import Copies
from converting.runs import Answer, Mode, epoch
from converting.tuning import Settings, tune
from suite import s3
from suite.tools import NoResultError

Entry = dict[str, Any]
# A loader gets no further epoch once its epochs have taken this long.
_ENOUGH_S = 15
_TRIAL = Mode(limit_s=6)


@dataclass(frozen=True)
class Plan:
    work: Path
    kinds: list[str]
    loaders: list[str]
    stores: list[str]
    scale: float
    repeats: int
    timeout_s: float


class Case:
    """One loader's runs, whose figures it gathers in `entry`."""

    def __init__(self, plan: Plan, copies: Copies, store: str, loader: Loader) -> None:
        self._plan, self._copies, self._store, self._loader = plan, copies, store, loader
        self._rows = len(copies.expected)
        self._settings: Settings = {}
        self._likely_s = 0.0
        self.entry: Entry = {"rows": self._rows, "runs": []}

    def _run(self, settings: Settings, mode: Mode, state: bytes | None = None) -> Answer:
        copies, plan = self._copies, self._plan
        with copies.ready(copies.of(self._loader, settings.get("codec")), self._store) as place:
            job = {"kind": copies.kind, "rows": self._rows, "settings": settings, "state": state}
            answer = epoch(plan.work, self._loader, place, mode, plan.timeout_s, **job)
        try:
            if mode.checks:
                copies.expected.check(answer["digests"], whole=not answer["cut"])
            elif not answer["cut"] and answer["rows"] != self._rows:
                raise ValueError(f"{answer['rows']} rows came of {self._rows}")
        except ValueError as error:
            raise NoResultError("failed", str(error)) from None
        return answer

    def _trial(self, settings: Settings) -> float:
        """Samples a second, if a trial that was cut had gone on as since its first batch."""
        try:
            answer = self._run(settings, _TRIAL)
            if not answer["cut"] and answer["wall_s"] < 1.5:  # so short a one is noisy
                answer = min(answer, self._run(settings, _TRIAL), key=lambda each: each["wall_s"])
        except NoResultError as error:
            print(f"{self._loader.title} failed with {settings}: {error}", file=sys.stderr)
            return 0
        row_s = (answer["wall_s"] - answer["first_batch_s"]) / answer["later_rows"]
        return float(self._rows / (answer["wall_s"] + row_s * (self._rows - answer["rows"])))

    def tune(self) -> None:
        choices = self._loader.choices_for(self._copies.kind, self._store)
        self._settings, tried = tune(choices, self._trial)
        copy = self._copies.of(self._loader, self._settings.get("codec"))
        self.entry |= {"settings": self._settings, "tried": tried}
        self.entry |= {"convert_s": copy.convert_s, "bytes": copy.size}
        if speed := max(tried.values(), default=0):
            self._likely_s = self._rows / speed
        if self._likely_s > self._plan.timeout_s:
            raise NoResultError("too slow", f"an epoch would take about {self._likely_s:.0f} s")

    def _count(self, answer: Answer) -> None:
        self.entry["runs"].append(
            {key: answer[key] for key in ("wall_s", "cpu_s", "first_batch_s")}
        )

    def check(self) -> None:
        """Checking and watching the memory take time, which is negligible only in a long epoch."""
        is_long = self._likely_s > _ENOUGH_S
        answer = self._run(self._settings, Mode(checks=True, keeps_freed_memory=is_long))
        self.entry["mixing"] = self._copies.expected.mixing(answer["digests"])
        self.entry["memory_bytes"] = answer["memory_bytes"]
        if is_long:
            self._count(answer)
        if "state" in answer:
            self.entry["resume"] = self._resume(answer)

    def _resume(self, whole: Answer) -> Entry:
        """It is exact if the first batch has the rows that came next in the epoch."""
        try:
            answer = self._run(self._settings, Mode(checks=True), whole["state"])
        except NoResultError as error:
            return {"problem": f"{error.status}: {error}"}
        came = whole["digests"][whole["state_rows"] :][: answer["rows"]]
        return {"seconds": answer["first_batch_s"], "exact": set(came) == set(answer["digests"])}

    def time(self) -> None:
        if sum(run["wall_s"] for run in self.entry["runs"]) < _ENOUGH_S:
            self._count(self._run(self._settings, Mode()))

    def attempt(self, step: Callable[["Case"], None]) -> None:
        """Nothing more is done after a failure."""
        try:
            if "problem" not in self.entry:
                step(self)
        except NoResultError as error:
            self.entry["problem"] = f"{error.status}: {error}"


def _compare(plan: Plan, copies: Copies, store: str) -> Entry:
    names = [name for name in plan.loaders if copies.kind in LOADERS[name].kinds]
    cases = {name: Case(plan, copies, store, LOADERS[name]) for name in names}
    for name, case in cases.items():
        print(f"{copies.kind}, {store}: tuning and checking {name}", file=sys.stderr)
        case.attempt(Case.tune)
        case.attempt(Case.check)
    for number in range(1, plan.repeats + 1):
        print(f"{copies.kind}, {store}: timing round {number}", file=sys.stderr)
        for case in cases.values():
            case.attempt(Case.time)
    return {name: case.entry for name, case in cases.items()}


def measure(plan: Plan) -> Iterator[tuple[str, Entry]]:
    """For each "KIND STORE", the loaders' entries. Only one dataset is on the disk at a time."""
    for kind in plan.kinds:
        with s3.Server(plan.work) as server, Copies(plan.work, server, kind, plan.scale) as copies:
            for store in plan.stores:
                yield f"{kind} {store}", _compare(plan, copies, store)
