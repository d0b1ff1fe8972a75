"""A loader whose batches are made by a DataLoader's workers.

Workers get a copy of the loader, and end with the loop. So the process that starts them keeps the
position: it tells them where each loop begins, and counts the batches that it takes from them.
"""

from __future__ import annotations

import json
import sys
import time
import weakref
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ._agreement import Address
from ._errors import UsageError
from ._settings import Settings
from ._state import NextLoop, bookmark_from, stored_bookmark

if TYPE_CHECKING:
    from ._core import _Learnt

_SLOT_BYTES = 1 << 18
_READ_ATTEMPTS = 100
# Loops take turns at two slots, so that a slow worker never reads one that is being written.
_HEADER, _LOOPS, _POSTS = 0, 1, 3


class Board:
    """Shared memory for one DataLoader's workers and the process that started them."""

    def __init__(self, workers: int) -> None:
        torch = sys.modules["torch"]
        self.workers = workers
        self._memory = torch.zeros(
            _POSTS + 2 * workers, _SLOT_BYTES, dtype=torch.uint8
        ).share_memory_()

    @property
    def loops(self) -> int:
        """How many have been announced."""
        return int(self._numbers(_HEADER)[0])

    @property
    def is_used(self) -> bool:
        """Whether the workers read this loader, which a fork does not tell in advance."""
        return bool(self._numbers(_HEADER)[1])

    def mark_used(self) -> None:
        self._numbers(_HEADER)[1] = 1

    def announce(self, start: NextLoop, is_empty: bool) -> None:
        for worker in range(self.workers):
            self._numbers(_POSTS + worker)[0] = 0
        self._write(_LOOPS + (self.loops + 1) % 2, [start, is_empty])
        self._numbers(_HEADER)[0] += 1

    def start_of(self, loop: int) -> NextLoop:
        return NextLoop(*self._read(_LOOPS + loop % 2)[0])

    def is_empty(self, loop: int) -> bool:
        return bool(self._read(_LOOPS + loop % 2)[1])

    def post(self, worker: int, state: Mapping[str, Any]) -> None:
        self._write(_POSTS + worker, dict(state))

    def posted(self) -> list[dict[str, Any]] | None:
        """The states that a StatefulDataLoader gave the workers, once all have one."""
        states = [self._read(_POSTS + worker) for worker in range(self.workers)]
        return None if None in states else states

    def report(self, worker: int, loop: int, findings: Sequence[_Learnt]) -> None:
        stored = [[stored_bookmark(bookmark), steps] for bookmark, steps in findings]
        self._write(_POSTS + self.workers + worker, [loop, stored])

    def findings(self, loop: int) -> list[_Learnt]:
        reports = [self._read(_POSTS + self.workers + worker) for worker in range(self.workers)]
        stored = [one for report in reports if report and report[0] == loop for one in report[1]]
        return [(bookmark_from(bookmark), steps) for bookmark, steps in stored]

    def _numbers(self, slot: int) -> NDArray[np.int64]:
        return self._memory.numpy()[slot].view(np.int64)  # type: ignore[no-any-return]

    def _write(self, slot: int, value: Any) -> None:
        text = json.dumps(value).encode()
        if 16 + len(text) > _SLOT_BYTES:
            raise UsageError("the state is too large to hand to workers; use num_workers=0")
        self._memory.numpy()[slot, 16 : 16 + len(text)] = np.frombuffer(text, np.uint8)
        self._numbers(slot)[1] = zlib.crc32(text)
        self._numbers(slot)[0] = len(text)

    def _read(self, slot: int) -> Any:
        """None if it is empty, or stays half written."""
        for _ in range(_READ_ATTEMPTS):
            length, checksum = self._numbers(slot)[:2]
            text = self._memory.numpy()[slot, 16 : 16 + length].tobytes()
            if not length or zlib.crc32(text) == checksum:
                return json.loads(text) if length else None
            time.sleep(0.001)
        return None


@dataclass
class Crew:
    """What a loader's copy in a worker is given."""

    board: Board
    settings: Settings | None = None
    store_address: Address | None = None
    error: Exception | None = None
    """Why the loop cannot be, which matters only if the workers read this loader."""


def joint_state(states: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """The place of a loop, from those of its workers, each of which is at its own next step."""
    latest = max(states, key=lambda state: (state["epoch"], state["step"]))
    step = min(state["step"] for state in states)
    if any(state["epoch"] != latest["epoch"] for state in states):  # some have yet to begin it
        step = max(latest["step"] - (len(states) - 1) * latest.get("worker_steps", 1), 0)
    finished = all(state["finished"] and state["epoch"] == latest["epoch"] for state in states)
    joint = {**latest, "step": step, "finished": finished, "ended_early": False}
    if "bookmark" in latest:
        begun = [state for state in states if state["epoch"] == latest["epoch"]]
        joint["bookmark"] = min(begun, key=lambda state: state["step"])["bookmark"]
        joint["steps"] = max(state["steps"] or 0 for state in begun) or None
    return joint


def turn_among(states: Sequence[Mapping[str, Any]], worker: int) -> int:
    """How many workers a resumed StatefulDataLoader asks for a batch before this one."""

    def next_turn(number: int) -> tuple[int, int]:
        turn, within = divmod(states[number]["step"], states[number].get("worker_steps", 1))
        return states[number]["epoch"], turn + (len(states) if within else 0)

    return sorted(range(len(states)), key=next_turn).index(worker)


def batches_taken(iterator: Any) -> Callable[[], int]:
    """Counts for a DataLoader's iterator, even after its end, and without keeping it alive."""
    attributes = vars(iterator)
    return lambda: attributes.get("_rcvd_idx", 0)


def left_checker(loader: Any) -> Callable[[], bool]:
    """Tells whether a loop of persistent workers was left: only the DataLoader has its iterator."""
    alive = weakref.ref(loader)

    def is_left() -> bool:
        owner = alive()
        if owner is None or not owner.persistent_workers or owner._iterator is None:
            return False
        return bool(owner._iterator._rcvd_idx) and sys.getrefcount(owner._iterator) == 2

    return is_left


def call_before_later_loops(iterator: Any, function: Callable[[], None]) -> None:
    """Persistent workers serve many loops, and nothing else tells their dataset of a new one."""
    earlier, reset, alive = (
        vars(iterator).get("_reset"),
        type(iterator)._reset,
        weakref.ref(iterator),
    )

    def begin(loader: Any, first_iter: bool = False, **options: Any) -> None:
        if not first_iter:
            function()
        if earlier is None:
            reset(alive(), loader, first_iter, **options)
        else:
            earlier(loader, first_iter, **options)

    iterator._reset = begin
