"""A real S3 server on loopback, and fixtures that put a bucket or a proxy in front of a test."""

import contextlib
import os
import re
import shutil
import socket
import subprocess
import time
import urllib.request
import uuid
from collections import Counter
from pathlib import Path

import pyarrow.fs
import pytest
from support.proxy import Proxy

KEYS = {"AWS_ACCESS_KEY_ID": "test-key", "AWS_SECRET_ACCESS_KEY": "test-secret-value"}
STORE_VARIABLES = (
    *("AWS_", "AZURE_", "AZURITE_", "IDENTITY_", "IMDS_", "MSI_", "HF_", "HUGGING"),
    *("GOOGLE_", "GCE_", "NO_GCE_", "CLOUDSDK_", "STORAGE_EMULATOR_", "TRANSFORMERS_OFFLINE"),
)
# So that no test reaches a real service, or finds the credentials of whoever runs it.
NOWHERE = {
    "HF_ENDPOINT": "http://127.0.0.1:1",
    "HF_TOKEN_PATH": os.devnull,
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "STORAGE_EMULATOR_HOST": "http://127.0.0.1:1",
    "GCE_METADATA_HOST": "127.0.0.1:1",
    "CLOUDSDK_CONFIG": os.devnull,
    "AZURE_POD_IDENTITY_AUTHORITY_HOST": "http://127.0.0.1:1",
    "AZURE_AUTHORITY_HOST": "http://127.0.0.1:1",
    "AZURE_CONFIG_DIR": os.devnull,
}
ONE_VOLUME_AT_A_TIME = {"WEED_MASTER_VOLUME_GROWTH_COPY_1": "1"}


def free_ports(count):
    with contextlib.ExitStack() as held:
        sockets = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in sockets]


def wait_for_port(port, process):
    """Returns whether the process listens there, once it does or has ended."""
    deadline = time.monotonic() + 90
    while process.poll() is None and time.monotonic() < deadline:
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True
        time.sleep(0.1)
    return False


def s3_environment(port, **changes):
    """This process's environment, with S3 at a loopback port and no store anywhere else."""
    others = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(STORE_VARIABLES) and not name.lower().endswith("_proxy")
    }
    return {
        **others,
        **KEYS,
        **NOWHERE,
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        **changes,
    }


class Server:
    """SeaweedFS, with its files in `folder`."""

    def __init__(self, folder):
        parts = [
            f"{part}.port{kind}"
            for part in ("s3", "master", "volume", "filer")
            for kind in ("", ".grpc")
        ]
        ports = dict(zip([*parts, "metricsPort"], free_ports(len(parts) + 1), strict=True))
        self.port, self._metrics_port = ports["s3.port"], ports["metricsPort"]
        self._sockets = [
            Path(f"/tmp/seaweedfs-{name.split('.')[0]}-grpc-{port}.sock")
            for name, port in ports.items()
            if name.endswith("grpc")
        ]
        self._log = Path(folder) / "log"
        with self._log.open("w") as log:
            self._process = subprocess.Popen(
                [
                    *("weed", "server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3"),
                    *("-s3.port.iceberg=0", "-master.telemetry=false", "-volume.max=1000"),
                    *("-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"),
                    *(f"-{name}={port}" for name, port in ports.items()),
                ],
                cwd=folder,
                env={
                    "PATH": os.environ["PATH"],
                    "HOME": str(folder),
                    **KEYS,
                    **ONE_VOLUME_AT_A_TIME,
                },
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        self.filesystem = pyarrow.fs.S3FileSystem(
            access_key=KEYS["AWS_ACCESS_KEY_ID"],
            secret_key=KEYS["AWS_SECRET_ACCESS_KEY"],
            region="us-east-1",
            endpoint_override=f"http://127.0.0.1:{self.port}",
            allow_bucket_creation=True,
            allow_delayed_open=True,
        )

    def wait_until_listening(self):
        if not wait_for_port(self.port, self._process):
            pytest.fail(f"SeaweedFS did not start:\n{self._log.read_text()[-2000:]}")

    def stop(self):
        self._process.kill()
        self._process.wait()
        for path in self._sockets:
            path.unlink(missing_ok=True)

    def counts(self, bucket):
        """The server's own totals for a bucket: requests by its kinds, and "bytes" sent."""
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"http://127.0.0.1:{self._metrics_port}/metrics") as page:
            lines = [line for line in page.read().decode().splitlines() if f'"{bucket}"' in line]
        counts = Counter()
        for line in lines:
            if line.startswith("SeaweedFS_s3_request_total"):
                counts[re.search(r'type="(\w+)"', line)[1]] += int(float(line.split()[-1]))
            elif line.startswith("SeaweedFS_s3_bucket_traffic_sent_bytes_total"):
                counts["bytes"] += int(float(line.split()[-1]))
        return counts


class Bucket:
    """`address` is for pqfeed, run with `env`; `name` and `filesystem` are for pyarrow."""

    def __init__(self, server):
        self.server = server
        self.filesystem = server.filesystem
        self.name = f"test-{uuid.uuid4().hex[:12]}"
        self.address = f"s3://{self.name}"
        self.env = s3_environment(server.port)
        self.filesystem.create_dir(self.name)

    def put(self, key, content):
        with self.filesystem.open_output_stream(f"{self.name}/{key}", compression=None) as stream:
            stream.write(content)

    def get(self, key):
        with self.filesystem.open_input_file(f"{self.name}/{key}") as stream:
            return stream.read()

    def objects(self):
        found = self.filesystem.get_file_info(pyarrow.fs.FileSelector(self.name, recursive=True))
        return sorted(each.path.removeprefix(f"{self.name}/") for each in found if each.is_file)

    def upload(self, folder, prefix="data"):
        """Copies a folder's files, and returns their address."""
        for path in Path(folder).rglob("*"):
            if path.is_file():
                self.put(f"{prefix}/{path.relative_to(folder)}", path.read_bytes())
        return f"{self.address}/{prefix}"


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    if shutil.which("weed") is None:
        pytest.skip("SeaweedFS is not installed")
    folder = tmp_path_factory.mktemp("seaweedfs")
    server = Server(folder)
    try:
        server.wait_until_listening()
        # From its first write until it is 15 seconds old, SeaweedFS holds further writes back.
        Bucket(server).put("probe", bytes(4096))
        time.sleep(14)
        Bucket(server).put("probe", bytes(4096))
        yield server
    finally:
        server.stop()
        shutil.rmtree(folder)


@pytest.fixture
def bucket(s3_server):
    """An empty bucket of the test's own."""
    return Bucket(s3_server)


@pytest.fixture
def proxy(s3_server):
    """A proxy in front of the server; run pqfeed with its `env` to go through it."""
    with Proxy(s3_server.port) as running:
        running.env = s3_environment(running.port)
        yield running
