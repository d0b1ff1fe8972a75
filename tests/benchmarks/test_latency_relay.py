"""The relay passes bytes on unchanged, and never sooner than it says."""

import http.client
import random
import shutil
import subprocess
import time
from pathlib import Path

from support.mock_s3 import MockS3


def test_answers_are_whole_and_delayed():
    relay = Path(shutil.which("pqfeed")).parents[1] / "benchmarks/latency_relay"
    content = random.Random(0).randbytes(5 << 20)
    with MockS3({"key": content}) as server:
        words = [relay, str(server.port)]
        with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
            client = http.client.HTTPConnection("127.0.0.1", int(process.stdout.readline()))
            for size, least_s in ((1, 0.03), (len(content), 0.13)):
                start = time.monotonic()
                client.request("GET", "/bucket/key", headers={"Range": f"bytes=0-{size - 1}"})
                assert client.getresponse().read() == content[:size]
                assert time.monotonic() - start >= least_s
