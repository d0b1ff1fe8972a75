"""The search for a loader's fastest settings."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

Settings = dict[str, Any]
_CLEAR_GAIN = 1.05


@dataclass(frozen=True)
class Choice:
    """A setting's values in their order, and the one to begin with."""

    values: Sequence[Any]
    first: Any
    apart: Sequence[Any] = ()  # always tried, since their neighbours say nothing about them


def tune(
    choices: dict[str, Choice], speed: Callable[[Settings], float]
) -> tuple[Settings, dict[str, float]]:
    """Moves one setting at a time, in each direction for as long as that is clearly faster.

    Gives the fastest settings, and the speed of all that were tried, by their JSON.
    """
    best = {name: choice.first for name, choice in choices.items()}
    tried: dict[str, float] = {}

    def speed_once(settings: Settings) -> float:
        if (key := json.dumps(settings)) not in tried:
            tried[key] = speed(settings)
        return tried[key]

    for name, choice in choices.items():
        at, seen = choice.values.index(choice.first), [best]
        for further in (choice.values[at + 1 :], choice.values[:at][::-1], choice.apart):
            for value in further:
                to_beat = _CLEAR_GAIN * max(map(speed_once, seen))
                seen.append(best | {name: value})
                if speed_once(seen[-1]) <= to_beat and further is not choice.apart:
                    break
        best = max(seen, key=speed_once) if len(seen) > 1 else best
    return best, tried
