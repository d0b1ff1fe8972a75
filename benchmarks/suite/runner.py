"""Runs a case: its contenders in turn, round after round."""

import sys
import time

from suite import commands, distant, passes, shape_passes
from suite.cases import Case
from suite.contenders import CONTENDERS, STREAMING
from suite.context import Context, Figures, Run
from suite.results import Entry
from suite.tools import ROOT, NoResultError
from suite.turns import Outcome, as_outcome, take_turns

# Contenders that take turns by the pass are timed this many times as long, for more turns.
LONGER = 3
# A contender's name and its variant.
Setting = tuple[str, str]


def _run(context: Context, case: Case, name: str, variant: str, seconds: float) -> Run:
    if name == "fio":
        return commands.fio(context, case, variant)
    if case.method in ("passes", "shapes"):
        method = shape_passes if case.method == "shapes" else passes
        run: Run = method.measure(context, case, CONTENDERS[name], variant, seconds)
        return (yield from run)
    if case.method == "distant":
        return distant.measure(context, case, name, variant)
    return commands.METHODS[case.method](context, case, variant)


def _warm(context: Context, case: Case, name: str) -> Figures:
    if case.cache != "warm":
        return {}
    folder = context.store.folder(case.dataset, CONTENDERS[name].layout_in(case))
    method = shape_passes if case.method == "shapes" else passes
    fill = (lambda: method.read_an_epoch(context, case)) if case.after_own_epoch else None
    return {"huge_page_share": context.store.cache.warm(folder, case.small_pages, fill)}


def _measure(context: Context, case: Case, settings: list[Setting]) -> dict[Setting, Outcome]:
    """One run of each, on the same files."""
    try:
        cache = _warm(context, case, settings[0][0])
    except (NoResultError, OSError) as error:
        return dict.fromkeys(settings, as_outcome(error))
    seconds = context.timed_s * (LONGER if len(settings) > 1 else 1)
    outcomes = take_turns({each: _run(context, case, *each, seconds) for each in settings})
    return {
        each: outcome if isinstance(outcome, NoResultError) else outcome | cache
        for each, outcome in outcomes.items()
    }


def _takes_turns(case: Case, name: str) -> bool:
    """Those whose speeds lie close, and who read the same cached files."""
    if case.method == "shapes":
        return True
    return (case.method, case.cache) == ("passes", "warm") and not CONTENDERS[name].is_peer


def _variants(case: Case, name: str) -> list[str]:
    if case.method == "distant":
        return distant.VARIANTS[name]
    return CONTENDERS[name].variants(case) if case.method != "generate" else [name]


def _fastest(outcomes: dict[Setting, Outcome], name: str) -> str:
    """The variant, which is the first if all have failed."""
    speeds = {
        variant: -1 if isinstance(outcome, NoResultError) else outcome.get("gb_per_s", 0)
        for (whose, variant), outcome in outcomes.items()
        if whose == name
    }
    return max(speeds, key=speeds.__getitem__)


def _try_variants(context: Context, case: Case, names: list[str]) -> dict[Setting, Outcome]:
    settings = [(name, variant) for name in names for variant in _variants(case, name)]
    if len(names) > 1:
        return _measure(context, case, settings)
    outcomes: dict[Setting, Outcome] = {}
    for setting in settings:
        outcomes |= _measure(context, case, [setting])
    name, variant = names[0], _fastest(outcomes, names[0])
    copies = CONTENDERS[name].is_peer and case.method == "passes"
    if copies and not isinstance(outcomes[name, variant], NoResultError):
        outcomes |= _measure(context, case, [(name, variant + STREAMING)])
    return outcomes


def _prepare(context: Context, case: Case, name: str) -> None:
    contender = CONTENDERS[name]
    if case.method in ("passes", "shapes") and name != "fio":
        contender.command(context.tools, shapes=case.method == "shapes")
    if case.method != "generate":
        context.store.folder(case.dataset, contender.layout_in(case))


def _give_up(context: Context, entry: Entry, error: NoResultError) -> None:
    reason = str(error).replace(str(context.store.root), "DATA").replace(str(ROOT), ".")
    entry.status, entry.reason = error.status, reason


def _round(context: Context, case: Case, entries: dict[str, Entry]) -> None:
    """The first tries each variant, and the later ones only the fastest."""
    if any(entry.runs for entry in entries.values()):
        outcomes = _measure(context, case, [(name, each.variant) for name, each in entries.items()])
    else:
        outcomes = _try_variants(context, case, list(entries))
        for (name, variant), outcome in outcomes.items():
            speed = None if isinstance(outcome, NoResultError) else outcome.get("gb_per_s")
            entries[name].tried[variant] = speed
    for name, entry in entries.items():
        variant = _fastest(outcomes, name)
        if isinstance(outcome := outcomes[name, variant], NoResultError):
            _give_up(context, entry, outcome)
        else:
            entry.variant = variant
            entry.runs.append(outcome)


def run_case(context: Context, case: Case, names: list[str]) -> dict[str, Entry]:
    entries = {name: Entry() for name in names}
    for name in names:
        try:
            _prepare(context, case, name)
        except NoResultError as error:
            _give_up(context, entries[name], error)
    together = [name for name in names if _takes_turns(case, name)]
    spent = {name: 0.0 for name in names if name not in together}
    once = case.method in ("paced", "capacity")
    for _ in range(min(context.repeats, 1) if once else context.repeats):
        if left := {name: entries[name] for name in together if entries[name].status == "ok"}:
            _round(context, case, left)
        for name in [name for name in spent if entries[name].status == "ok"]:
            entry, start = entries[name], time.monotonic()
            if not (entry.runs and CONTENDERS[name].slow and spent[name] >= context.pair_s):
                _round(context, case, {name: entry})
                spent[name] += (time.monotonic() - start) / len(entry.tried)
    for name, entry in entries.items():
        rate = entry.median("gb_per_s")
        outcome = f"{rate:.3g} GB/s" if rate else f"{entry.status} {entry.reason}"
        if rows := entry.median("rows_per_cpu_s"):
            outcome += f", {rows:,.0f} rows per CPU-second"
        print(f"{case.name}: {name}: {outcome}", file=sys.stderr)
    return entries
