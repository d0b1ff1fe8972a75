"""What the benchmarks' command lines share."""

import signal
import sys
from collections.abc import Callable

from suite.tools import NoResultError


def positive(text: str) -> float:
    if not 0 < float(text) < 1e6:
        raise ValueError(text)
    return float(text)


def positive_integer(text: str) -> int:
    positive(text)
    return int(text)


def exit_status(name: str, work: Callable[[], None]) -> int:
    """Does the work, and says why it ended early. SIGTERM cleans up as Ctrl-C does."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        work()
    except (NoResultError, OSError, ValueError) as error:
        print(f"{name}: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print(f"{name}: interrupted; the finished cases are saved", file=sys.stderr)
        return 130
    return 0
