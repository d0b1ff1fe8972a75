"""Runs that take turns by the pass, so that a change in the machine's speed meets them all."""

from collections.abc import Hashable
from typing import TypeVar

from suite.context import Figures, Run
from suite.tools import NoResultError

Key = TypeVar("Key", bound=Hashable)
Outcome = Figures | NoResultError


def as_outcome(error: NoResultError | OSError) -> NoResultError:
    return error if isinstance(error, NoResultError) else NoResultError("failed", str(error))


def take_turns(runs: dict[Key, Run]) -> dict[Key, Outcome]:
    """Each is brought to its first timed pass. Then the one that has been timed least goes next."""
    outcomes: dict[Key, Outcome] = {}
    timed_s = dict.fromkeys(runs, -1.0)
    try:
        while timed_s:
            key = min(timed_s, key=timed_s.__getitem__)
            try:
                timed_s[key] = next(runs[key])
                continue
            except StopIteration as end:
                outcomes[key] = end.value
            except (NoResultError, OSError) as error:
                outcomes[key] = as_outcome(error)
            del timed_s[key]
    finally:
        for run in runs.values():
            run.close()
    return {key: outcomes[key] for key in runs}
