"""One conversion, epoch or resume, in a process of its own: `python -m converting.worker FOLDER`.

It reads FOLDER/request, imports, makes FOLDER/ready, waits for the end of its input, and then
works and writes FOLDER/answer.
"""

import importlib
import os
import pickle
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from converting.check import digests
from converting.job import Job, Stream
from converting.kinds import KINDS
from converting.processes import cpu_seconds, memory_bytes


def read(
    batches: Callable[[Job], Stream], job: Job, checks: bool, limit_s: float
) -> dict[str, Any]:
    """A resumed epoch is cut after one batch, and one that would not end by `limit_s` sooner.

    With `checks`, it takes each row's digest, and saves a state in the middle.
    """
    seen = np.full(2 * job.rows * checks, 1, np.uint64)  # touched, so that it is not the loader's
    answer: dict[str, Any] = {"idle_bytes": memory_bytes(os.getpid())[0], "cut": False}
    rows, idle_cpu_s, start = 0, cpu_seconds(os.getpid()), time.perf_counter()
    stream = batches(job)
    for step, batch in enumerate(stream.batches, 1):
        wall_s, size = time.perf_counter() - start, len(batch[0])
        if step == 1:
            first_batch_s, first_rows = wall_s, size
        if checks:
            seen[rows : rows + size] = digests(batch)
        if checks and stream.state and step == job.middle_step:
            answer |= {"state": pickle.dumps(stream.state(step)), "state_rows": rows + size}
        rows += size
        is_late = wall_s - first_batch_s > limit_s * max(0.3, rows / job.rows)
        answer["cut"] = bool(job.state) or (is_late and rows < job.rows)
        # The clock stops at the last row, before a loader shuts its workers down.
        if answer["cut"] or rows == job.rows:
            answer |= {"wall_s": wall_s, "cpu_s": cpu_seconds(os.getpid()) - idle_cpu_s}
            answer |= {"first_batch_s": first_batch_s, "later_rows": max(1, rows - first_rows)}
        if answer["cut"]:
            break
    return {**answer, "rows": rows, "digests": seen[:rows]}


def main(folder: Path) -> None:
    request = pickle.loads((folder / "request").read_bytes())
    module = importlib.import_module(f"converting.with_{request.pop('module')}")
    kind = KINDS[request.pop("kind")]()
    (folder / "ready").touch()
    sys.stdin.read()
    if "files" in request:
        start = time.perf_counter()
        module.convert(kind, **request)
        answer = {"seconds": time.perf_counter() - start}
    else:
        checks, limit_s, state = map(request.pop, ("checks", "limit_s", "state"))
        job = Job(kind, scratch=folder / "cache", state=state and pickle.loads(state), **request)
        answer = read(module.batches, job, checks, limit_s)
    (folder / "partial").write_bytes(pickle.dumps(answer))
    (folder / "partial").rename(folder / "answer")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
