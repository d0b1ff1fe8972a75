"""What every measurement is given, and what it returns."""

from collections.abc import Generator
from dataclasses import dataclass

from suite.data import Store
from suite.s3 import Loopback
from suite.tools import Tools

Figures = dict[str, float]
# A run that pauses before each timed pass, and yields the seconds that have been timed so far.
Run = Generator[float, None, Figures]


@dataclass(frozen=True)
class Context:
    tools: Tools
    store: Store
    s3: Loopback
    tiny: bool
    repeats: int
    timed_s: float
    pair_s: float
    timeout_s: float


def rates(payload_bytes: float, wall_s: float, cpu_s: float) -> Figures:
    gigabytes = payload_bytes / 1e9
    return {"gb_per_s": gigabytes / wall_s, "cpu_s_per_gb": cpu_s / gigabytes, "timed_s": wall_s}
