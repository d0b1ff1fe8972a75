"""One conversion, epoch or resume, in a process of its own: `python -m converting.worker FOLDER`.

It reads FOLDER/request, and writes FOLDER/answer. Imports are over before the clock starts.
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


def read(batches: Callable[[Job], Stream], job: Job, limit_s: float) -> dict[str, Any]:
    """An epoch is cut, from half of `limit_s` on, if it is too slow to end by then.

    It saves one state, in its middle or else where it is cut.
    """
    seen = np.full(2 * job.rows, 1, np.uint64)  # touched, so that it is not the loader's memory
    answer: dict[str, Any] = {"idle_bytes": memory_bytes(os.getpid())[0], "cut": False}
    rows, check_s, idle_cpu_s, start = 0, 0.0, cpu_seconds(os.getpid()), time.perf_counter()
    stream = batches(job)
    for step, batch in enumerate(stream.batches, 1):
        wall_s, before = time.perf_counter() - start, time.thread_time()
        if step == 1:
            answer |= {"first_batch_s": wall_s, "first_rows": len(batch[0])}
            answer["first_cpu_s"] = cpu_seconds(os.getpid()) - idle_cpu_s
        seen[rows : rows + len(batch[0])] = digests(batch)
        rows += len(batch[0])
        check_s += time.thread_time() - before
        spent_s = wall_s - answer["first_batch_s"]
        late = spent_s > limit_s * max(0.5, rows / job.rows) and rows < job.rows
        if job.state or (late and ("state" in answer or not stream.state)):
            answer["cut"] = True
        elif stream.state and "state" not in answer and (late or step == job.middle_step):
            answer |= {"state": pickle.dumps(stream.state(step)), "state_rows": rows}
        # The clock stops at the last row, before a loader shuts its workers down.
        if answer["cut"] or rows == job.rows:
            answer["wall_s"] = time.perf_counter() - start
            answer["cpu_s"] = cpu_seconds(os.getpid()) - idle_cpu_s
        if answer["cut"]:
            break
    return {**answer, "check_s": check_s, "digests": seen[:rows]}


def main(folder: Path) -> None:
    request = pickle.loads((folder / "request").read_bytes())
    module = importlib.import_module(f"converting.with_{request.pop('module')}")
    kind = KINDS[request.pop("kind")]()
    if "files" in request:
        start = time.perf_counter()
        module.convert(kind, **request)
        answer = {"seconds": time.perf_counter() - start}
    else:
        limit_s, state, not_before = map(request.pop, ("limit_s", "state", "not_before"))
        job = Job(kind, scratch=folder / "cache", state=state and pickle.loads(state), **request)
        time.sleep(max(0, not_before - time.monotonic()))
        answer = read(module.batches, job, limit_s)
    (folder / "partial").write_bytes(pickle.dumps(answer))
    (folder / "partial").rename(folder / "answer")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
