"""Measurements that a command makes of itself: pqfeed run, pqfeed generate and fio."""

import json
import math
import tempfile
from pathlib import Path
from typing import Any

from suite.cases import Case
from suite.context import Context, Figures, rates
from suite.page_cache import data_files
from suite.tools import installed, output, peer_environment, pinned

PASS_SAMPLES_PER_S = 32
PASS_AU_PERCENT = 90


def _run(context: Context, case: Case, variant: str, *settings: str) -> Any:
    reader, _, unmapped = variant.partition(" ")
    cache = {"direct": "bypass", "warm": "keep" if unmapped else "map"}.get(case.cache, "keep")

    def run(data: str | Path, env: dict[str, str] | None) -> Any:
        words = ["pqfeed", "run", str(data), "--json", "--reader", reader, "--page-cache", cache]
        command = pinned([*words, f"reader.read_threads={case.threads}", *settings], case.cores)
        return json.loads(output(command, context.timeout_s, env))

    folder = context.store.folder(case.dataset)
    if case.cache != "s3":
        return run(folder, None)
    with context.s3.serving(folder, case.latency_s) as (address, env):
        return run(address, env)


def run_flat_out(context: Context, case: Case, reader: str) -> Figures:
    """No compute time. Three steps are the least in which `reopen` fills all its batches."""
    length = ["train.total_training_steps=3"] if reader == "reopen" else []
    result = _run(context, case, reader, "train.computation_time=0", *length)
    window = result["rates"]["window"]
    return {
        **({"window_samples_per_s": window["samples_per_s"]} if window else {}),
        **rates(result["payload_bytes"], result["wall_s"], result["cpu_s"]),
        "first_batch_s": result["first_batch_s"],
        "peak_rss_bytes": result["peak_rss_bytes"],
        "amplification": result["io"]["amplification"],
        "mean_request_bytes": result["io"]["mean_request_bytes"],
    }


def run_paced(context: Context, case: Case, reader: str) -> Figures:
    pace = ["train.computation_time=0.05"] if context.tiny else []
    return {"au_percent": _run(context, case, reader, *pace)["au_percent"]}


def capacity(context: Context, case: Case, reader: str) -> Figures:
    """The most accelerators that pass, going round the dataset with O_DIRECT.

    Batches and steps are a sixth of FLUX's, which is the same demand. The steps are many enough
    that the first page faults of all the batches do not decide.
    """

    def rate(*settings: str) -> float:
        result = _run(context, case, reader, *settings, "train.computation_time=0")
        return float(result["rates"]["sustained"]["samples_per_s"]) / PASS_SAMPLES_PER_S

    count = min(4 if context.tiny else 256, math.ceil(1.1 * rate("train.epochs=2")))
    while count > 0:
        pace = ["reader.batch_size=8", f"train.computation_time={0.02 if context.tiny else 0.225}"]
        run = [*pace, "--wrap-around", "--accelerators", str(count)]
        # Utilization alone would count what was read ahead as free.
        served = rate(*run, f"train.total_training_steps={18 if context.tiny else 90}")
        if served >= count:
            paced = _run(context, case, reader, *run, "train.total_training_steps=18")
            if paced["au_percent"] >= PASS_AU_PERCENT:
                break
        count = min(count - 1 - count // 25, math.floor(served))
    return {"accelerators": count}


def generate(context: Context, case: Case, writer: str) -> Figures:
    rows = 48 if context.tiny else case.dataset.file_rows
    with tempfile.TemporaryDirectory(dir=context.store.root) as folder:
        if writer == "pqfeed":
            size = ["dataset.num_files_train=1", f"dataset.num_samples_per_file={rows}"]
            size.append("dataset.parquet.row_group_size=48")  # as the peer writes
            words = ["pqfeed", "generate", folder, "--json", "-w", "flux_b200", *size]
            result = json.loads(output(pinned(words, 1), context.timeout_s))
            return rates(result["bytes_written"], result["wall_s"], result["cpu_s"])
        file = Path(folder, "flux.parquet")
        words = [str(context.tools.python()), "-m", "peers.write_speed", str(file), str(rows)]
        wall_s, cpu_s = output(pinned(words, 1), context.timeout_s, peer_environment()).split()
        return rates(file.stat().st_size, float(wall_s), float(cpu_s))


def fio(context: Context, case: Case, engine: str) -> Figures:
    """`raw`'s requests of 4 MiB, as many at once as it has workers, on the same files."""
    paths = data_files(context.store.folder(case.dataset))
    request = 64 << 10 if context.tiny else 4 << 20
    names = ":".join(str(path).replace(":", "\\:") for path in paths)
    depth = [f"--iodepth={case.threads}"]
    if engine == "psync":  # threads at places of their own, so that no cache below serves two
        depth = [f"--numjobs={case.threads}", "--rw=randread", "--randrepeat=0"]
    words = [
        *(installed("fio"), "--readonly", "--output-format=json", "--name=read", "--rw=read"),
        *(f"--filename={names}", "--file_service_type=sequential", f"--ioengine={engine}"),
        *("--direct=1", f"--bs={request}", "--thread", "--group_reporting", "--invalidate=0"),
        *("--time_based", f"--runtime={math.ceil(context.timed_s * 2000)}ms", *depth),
    ]
    # On huge pages, as raw's buffers are: on small ones each request is cut into many.
    text = output(pinned(words, case.cores), context.timeout_s, context.tools.on_huge_pages())
    job = json.loads(text[text.index("{") :])["jobs"][0]
    cpu_s = (job["usr_cpu"] + job["sys_cpu"]) / 100 * job["job_runtime"] / 1000
    return rates(job["read"]["io_bytes"], job["read"]["runtime"] / 1000, cpu_s)


METHODS = {"run": run_flat_out, "paced": run_paced, "capacity": capacity, "generate": generate}
