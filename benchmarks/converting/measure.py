"""The whole measurement. Only one dataset and one converted copy are on the disk at a time."""

import contextlib
import itertools
import json
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from converting.catalog import LOADERS, Loader, Settings
from converting.check import Expected
from converting.kinds import KINDS
from converting.runs import NO_S3, Case, ask
from suite import s3
from suite.tools import NoResultError

Entry = dict[str, Any]


@dataclass(frozen=True)
class Plan:
    work: Path
    kinds: list[str]
    loaders: list[str]
    stores: list[str]
    scale: float
    limit_s: float
    repeats: int
    tune: bool
    settings: Settings | None


def _files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.is_file())


def _tried(case: Case, settings: Settings) -> float:
    try:
        return float(replace(case, limit_s=case.limit_s / 2).epoch(settings)[0]["samples_per_s"])
    except NoResultError as error:
        print(f"{settings}: {error}", file=sys.stderr)
        return 0


def _measure(plan: Plan, case: Case, candidates: list[Settings], earlier: Entry) -> Entry:
    """With the fastest settings that were ever tried for this case, or else the first."""
    tried = earlier.get("tried", {})
    if plan.tune:
        tried = {json.dumps(settings): _tried(case, settings) for settings in candidates}
    settings = plan.settings or (json.loads(max(tried, key=tried.get)) if tried else candidates[0])
    entry: Entry = {"tried": tried, "settings": settings, "runs": []}
    try:
        # Short epochs are repeated, for about as long as a slow one may take.
        while len(entry["runs"]) < plan.repeats:
            figures, answer = case.epoch(settings)
            entry["runs"].append(figures)
            if (
                sum(run["wall_s"] for run in entry["runs"]) + figures["wall_s"]
                > 1.25 * case.limit_s
            ):
                break
    except NoResultError as error:
        return entry | {"problem": f"{error.status}: {error}"}
    if entry["runs"] and "state" in answer:
        try:
            entry["resume"] = case.resume(settings, answer)
        except NoResultError as error:
            entry["resume"] = {"problem": f"{error.status}: {error}"}
    return entry


@contextlib.contextmanager
def _copy(plan: Plan, loader: Loader, kind: str, files: list[Path]) -> Iterator[tuple[Path, Entry]]:
    """The folder that the loader reads, and what making it took."""
    if not loader.converts:
        yield files[0].parent, {}
        return
    with tempfile.TemporaryDirectory(dir=plan.work) as parent:
        folder = Path(parent, "copy")
        folder.mkdir()
        answer = ask(plan.work, loader, NO_S3, 600, kind=kind, files=files, folder=folder)
        yield folder, {"convert_s": answer["seconds"]}


def _dataset(
    plan: Plan, server: s3.Server, kind: str, parquet: Path, results: Entry
) -> Iterator[str]:
    maker = KINDS[kind]()
    digests = maker.write(parquet, max(1, round(maker.files * plan.scale)))
    names = [name for name in plan.loaders if kind in LOADERS[name].kinds]
    for _, same_copy in itertools.groupby(names, lambda name: LOADERS[name].module):
        sharing = list(same_copy)
        loader = LOADERS[sharing[0]]
        count = max(1, round(len(digests) * (loader.table_share if kind == "table" else 1)))
        expected = Expected(np.concatenate(digests[:count]))
        with contextlib.ExitStack() as held:
            folder, copy = held.enter_context(_copy(plan, loader, kind, _files(parquet)[:count]))
            files = _files(folder)
            copy |= {"bytes": sum(path.stat().st_size for path in files), "rows": len(expected)}
            for store in plan.stores:
                address, port = str(folder), NO_S3
                if store != "disk":
                    address = held.enter_context(server.holding(folder))
                    port = held.enter_context(s3.relay(server.port))
                where = (address, [str(path.relative_to(folder)) for path in files], port, folder)
                for name in sharing:
                    loader, key = LOADERS[name], f"{kind} {store} {name}"
                    limit_s = plan.limit_s if loader.converts else 10 * plan.limit_s
                    case = Case(plan.work, loader, kind, *where, expected, limit_s)
                    candidates = loader.candidates(kind, store)
                    results[key] = _measure(plan, case, candidates, results.get(key, {})) | copy
                    yield key


def measure(plan: Plan, results: Entry) -> Iterator[str]:
    """Fills `results` in, and yields each key that is done."""
    with s3.Server(plan.work) as server:
        for kind in plan.kinds:
            with tempfile.TemporaryDirectory(dir=plan.work) as parquet:
                yield from _dataset(plan, server, kind, Path(parquet), results)
