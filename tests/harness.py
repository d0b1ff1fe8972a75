"""Running the command, and writing small datasets with pyarrow."""

import json
import re
import shutil
import subprocess
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq


class Cli:
    """The `pqfeed` on PATH. `prefix` is a command to run it under, such as mpirun or strace."""

    def __init__(self, folder):
        self.folder = folder

    def __call__(self, *args, status=0, prefix=(), **options):
        done = subprocess.run(
            self._words(args, prefix),
            cwd=self.folder,
            capture_output=True,
            text=True,
            stdin=subprocess.DEVNULL,
            timeout=240,
            **options,
        )
        assert done.returncode == status, f"exit {done.returncode}: {done.stderr}"
        return done

    def json(self, *args, **options):
        return json.loads(self(*args, "--json", **options).stdout)

    def error(self, *args, status=1, **options):
        """The one line that a failing command prints."""
        done = self(*args, status=status, **options)
        chatter = re.compile(r"pqfeed: warning|(?!pqfeed: ).*: \d+%")
        lines = [line for line in done.stderr.splitlines() if not chatter.match(line)]
        assert len(lines) == 1, done.stderr
        assert done.stdout == ""
        return lines[0]

    def start(self, *args, prefix=(), **options):
        return subprocess.Popen(
            self._words(args, prefix),
            cwd=self.folder,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            **options,
        )

    @staticmethod
    def _words(args, prefix):
        return [str(word) for word in (*prefix, "pqfeed", *args)]


def mpirun(ranks):
    """A prefix that runs a command on ranks that talk through shared memory only."""
    return [
        *("mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"),
        *("--mca", "pml", "ob1", "--mca", "btl", "self,sm", "-n", str(ranks)),
    ]


def tensor_table(rows, seed=0, width=256):
    """FLUX in small: a wide tensor, a narrow one and a scalar, with no two rows alike."""
    random = np.random.default_rng(seed)

    def tensor(size):
        values = random.standard_normal(rows * size, dtype=np.float32)
        return pa.FixedSizeListArray.from_arrays(pa.array(values), size)

    return pa.table(
        {"wide": tensor(width), "narrow": tensor(7), "label": random.integers(0, 2**62, rows)}
    )


def write_dataset(folder, rows_per_file, width=256, row_group_size=8, **options):
    """Writes folder/train/part_N.parquet, a file per entry, and returns the folder."""
    train = Path(folder) / "train"
    train.mkdir(parents=True, exist_ok=True)
    options.setdefault("compression", "none")
    for index, rows in enumerate(rows_per_file):
        path = train / f"part_{index:04}.parquet"
        pq.write_table(tensor_table(rows, index, width), path, row_group_size, **options)
    return Path(folder)


def wait_for_digests(folder, least_bytes=1):
    """Waits until a run in `folder` has written to the temporary file behind its --digests."""
    deadline = time.monotonic() + 60
    while not any(path.stat().st_size >= least_bytes for path in folder.glob(".*.tsv.*.tmp")):
        assert time.monotonic() < deadline, "the run did not start"
        time.sleep(0.02)


def is_tmpfs(path):
    mounts = [line.split() for line in Path("/proc/self/mounts").read_text().splitlines()]
    covering = [mount for mount in mounts if Path(path).is_relative_to(mount[1])]
    return covering[-1][2] == "tmpfs"


def sanitized():
    """Whether the command was built with the address sanitizer."""
    return b"__asan_init" in Path(shutil.which("pqfeed")).read_bytes()


def folder_contents(folder):
    """{relative path: bytes} of every file below a folder, hidden ones too."""
    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}
