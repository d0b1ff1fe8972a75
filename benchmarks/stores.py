"""Times a first epoch from each store at 30 ms, beside Polars and `datasets` streaming.

The stores are the tests' mocks, behind the relay that adds 30 ms to each request. Each run is a
new process, and its time includes listing and opening. Every reader's rows are counted, and
the order of pqfeed's is checked.
"""

import argparse
import contextlib
import importlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
KINDS = {"tensors": (48, 16), "text": (20_000, 1000)}  # the rows of a file and of a row group
FILES = 12
POLARS_WAYS = ("stream", "stream ahead", "memory ahead")


def with_pqfeed(address: Any, kind: str) -> Callable[[], int]:
    import pqfeed

    def read() -> int:
        loader = pqfeed.Loader(pqfeed.Dataset(address), KINDS[kind][1] // 4)
        ids = [number for batch in loader for number in batch["id"].tolist()]
        assert ids == list(range(len(ids)))
        return len(ids)

    return read


def with_polars(address: Any, way: str) -> Callable[[], int]:
    from suite.readers import POLARS_AHEAD

    os.environ["POLARS_CONCURRENCY_BUDGET"] = "256"
    os.environ.update(POLARS_AHEAD if way.endswith("ahead") else {})
    import polars as pl

    account = {"gcs_base_url": os.environ["STORAGE_EMULATOR_HOST"], "disable_oauth": True}
    account |= dict.fromkeys(("private_key", "private_key_id", "client_email"), "")
    options = {
        "s3": {"aws_endpoint_url": os.environ["AWS_ENDPOINT_URL"], "aws_allow_http": "true"},
        "gs": {"service_account_key": json.dumps(account)},
        "az": {
            "allow_http": "true",
            "account_name": os.getenv("AZURE_STORAGE_ACCOUNT", ""),
            "account_key": os.getenv("AZURE_STORAGE_KEY", ""),
            "endpoint": os.getenv("AZURE_STORAGE_ENDPOINT", ""),
        },
    }.get(address[:2] if isinstance(address, str) else "")
    source = f"{address}/*.parquet" if isinstance(address, str) else address

    def read() -> int:
        frame = pl.scan_parquet(source, storage_options=options, credential_provider=None)
        if way.startswith("memory"):
            return len(frame.collect())
        return sum(map(len, frame.collect_batches(engine="streaming")))

    return read


def with_datasets(address: str, kind: str) -> Callable[[], int]:
    import datasets

    def read() -> int:
        name = address.removeprefix("hf://datasets/").removesuffix("/data")
        stream = datasets.load_dataset(name, split="train", streaming=True).with_format("arrow")
        return sum(map(len, stream.iter(KINDS[kind][1])))

    return read


def run_reader(reader: str, address: Any, variant: str) -> None:
    readers = {"pqfeed": with_pqfeed, "polars": with_polars, "datasets": with_datasets}
    read = readers[reader](address, variant)
    start = time.perf_counter()
    rows = read()
    print(json.dumps([rows, time.perf_counter() - start]), flush=True)
    os._exit(0)  # some readers' threads keep a process from ending


def make_objects(kind: str) -> dict[str, bytes]:
    import numpy as np
    import pyarrow as pa
    import pyarrow.parquet as pq

    from suite.datasets import MAKERS

    rows, group_rows = KINDS[kind]
    random = np.random.default_rng(0)
    if kind == "tensors":
        values = random.random(rows << 18, dtype=np.float32)
        columns = {"x": pa.FixedSizeListArray.from_arrays(values, 1 << 18)}
    else:
        columns = {"text": MAKERS[kind](random, rows)["text"]}
    objects = {}
    for index in range(FILES):
        table = pa.table(columns | {"id": np.arange(rows) + index * rows})
        sink = pa.BufferOutputStream()
        codec = "none" if kind == "tensors" else "snappy"
        pq.write_table(table, sink, group_rows, compression=codec, use_dictionary=False)
        objects[f"data/train-{index:05}-of-{FILES:05}.parquet"] = sink.getvalue().to_pybytes()
    return objects


@contextlib.contextmanager
def behind_relay(store: str, objects: dict[str, bytes]) -> Iterator[Any]:
    """A mock whose addresses and variables lead through the relay."""
    from suite.s3 import relay

    sys.path.append(str(ROOT / "tests"))
    mocks = importlib.import_module("support.mock_stores")
    kinds = {"s3": mocks.MockS3, "gs": mocks.MockGcs, "az": mocks.MockAzure}
    kinds |= {"https": mocks.MockWeb, "hf": importlib.import_module("support.mock_hub").MockCdn}
    with contextlib.ExitStack() as stack:
        mock = stack.enter_context(kinds[store](objects))
        for server in [mock, mock.hub] if store == "hf" else [mock]:
            server.port = stack.enter_context(relay(server.port))
            server.url = f"http://127.0.0.1:{server.port}"
        for key in objects:
            mock.etag(key)  # the first is slow
        if store == "hf":
            mock.hub.cdn_url = f"http://localhost:{mock.port}"
            mock.hub.limits = dict.fromkeys(mock.hub.limits, sys.maxsize)
        if store == "https":
            mock.is_public = True  # Polars looks a file up with HEAD
        yield mock


def seconds_of(python: str, mock: Any, reader: str, variant: str, rows: int) -> float:
    address = mock.address("data")
    if reader == "polars" and hasattr(mock, "hub"):
        # It ignores HF_ENDPOINT, and so gets the addresses that it would make of its listing.
        repository = address.removeprefix("hf:/").removesuffix("/data")
        address = [f"{mock.hub.url}{repository}/resolve/main/{key}" for key in mock.objects]
    job = json.dumps([reader, address, variant])
    with tempfile.TemporaryDirectory() as fresh:
        variables = mock.environment() | {"HF_HOME": fresh, "PQFEED_HOST_CACHE": fresh}
        variables["HTTPS_PROXY"] = "http://127.0.0.1:1"  # no reader may reach a real service
        words = [python, __file__, "--job", job]
        done = subprocess.run(words, env=variables, stdout=subprocess.PIPE, check=True, timeout=300)
    delivered, seconds = json.loads(done.stdout)
    if delivered != rows:
        raise SystemExit(f"{reader} delivered {delivered} rows of {rows}")
    return float(seconds)


def report(kind: str, options: argparse.Namespace) -> None:
    objects = make_objects(kind)
    megabytes = sum(map(len, objects.values())) / 1e6

    def rate(mock: Any, reader: str, variant: str, runs: int) -> float:
        python = options.polars_python if reader == "polars" else sys.executable
        rows = FILES * KINDS[kind][0]
        times = [seconds_of(python, mock, reader, variant, rows) for _ in range(runs)]
        return megabytes / statistics.median(times)

    for store in options.stores:
        with behind_relay(store, objects) as mock:
            ours = rate(mock, "pqfeed", kind, options.runs)
            polars = max(rate(mock, "polars", way, options.peer_runs) for way in POLARS_WAYS)
            streamed = f"{rate(mock, 'datasets', kind, 1):.0f}" if store == "hf" else ""
        cells = [f"{kind}, {megabytes:.0f} MB", store, f"{ours:.0f}", f"{polars:.0f}", streamed]
        print("|", " | ".join(cells), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--datasets", nargs="+", choices=KINDS, default=list(KINDS))
    parser.add_argument("--stores", nargs="+", default=["s3", "gs", "az", "https", "hf"])
    parser.add_argument("--runs", type=int, default=5, help="of pqfeed; the median counts")
    parser.add_argument("--peer-runs", type=int, default=3, help="of each setting of Polars")
    parser.add_argument("--polars-python", default=sys.executable, help="a Python with Polars")
    parser.add_argument("--job", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.job:
        run_reader(*json.loads(options.job))
    print("| data | store | pqfeed, MB/s | Polars | `datasets` |\n|---|---|--:|--:|--:|")
    for kind in options.datasets:
        report(kind, options)


if __name__ == "__main__":
    main()
