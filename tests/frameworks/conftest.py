"""Each framework is launched once, on two or three ranks, and reports all that the tests check."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

HERE = Path(__file__).parent


def write_data(folder):
    """`id` is the row's number. 203 rows fill no batch, and do not divide between two ranks."""
    random = np.random.default_rng(0)
    x = random.standard_normal((203, 4), np.float32)
    tokens = [(random.integers(16) + np.arange(random.integers(4, 12))) % 16 for _ in x]
    table = {"id": range(len(x)), "x": list(x), "label": (x.sum(1) > 0) * 1, "input_ids": tokens}
    pq.write_table(pa.table(table), folder / "data.parquet", row_group_size=16)


@pytest.fixture(scope="session")
def launch(tmp_path_factory):
    """Runs a program of this folder, and returns by name what each of its ranks observed."""
    torch = pytest.importorskip("torch")

    def run(program, *environments):
        folder = tmp_path_factory.mktemp(program)
        write_data(folder)
        # The ranks meet at a store that is held here, as under torchrun, and only on loopback.
        listener = socket.create_server(("127.0.0.1", 0))
        host, port = listener.getsockname()
        store = torch.distributed.TCPStore(
            host, port, is_master=True, wait_for_workers=False, master_listen_fd=listener.detach()
        )
        common = os.environ | {
            "MASTER_ADDR": host,
            "MASTER_PORT": str(port),
            "TORCHELASTIC_USE_AGENT_STORE": "True",
            "TORCHELASTIC_RESTART_COUNT": "0",
            "GLOO_SOCKET_IFNAME": "lo",
            "OMP_NUM_THREADS": "1",
            "CUDA_VISIBLE_DEVICES": "",
            "HF_HUB_OFFLINE": "1",
            "HF_HUB_DISABLE_TELEMETRY": "1",
        }
        with (folder / "log").open("w") as log:
            command = [sys.executable, HERE / "programs" / f"{program}.py"]
            processes = [
                subprocess.Popen(command, cwd=folder, env=common | own, stdout=log, stderr=log)
                for own in environments
            ]
            try:
                codes = [process.wait(280) for process in processes]
            finally:
                for process in processes:
                    process.kill()
        del store
        assert not any(codes), (folder / "log").read_text()[-6000:]
        ranks = [json.loads(path.read_text()) for path in sorted(folder.glob("?.json"))]
        assert len(ranks) == max(len(environments), 2)
        return {name: [rank[name] for rank in ranks] for name in ranks[0]}

    return run
