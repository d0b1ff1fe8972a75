"""What a build could lose without a word. packaging/check runs these on the wheel too."""

import os
import subprocess
import sys

import pytest
from harness import is_tmpfs

# The kernel's answer on a file system that takes O_DIRECT and ignores it, such as ext4 with
# data=journal. The names come from the kernel's own header, and so check pqfeed's offsets.
NO_DIRECT_IO = """
#include <linux/stat.h>
#include <string.h>
int statx(int fd, const char* path, int flags, unsigned mask, struct statx* out) {
  memset(out, 0xff, sizeof *out);
  out->stx_mask = mask & STATX_DIOALIGN;
  out->stx_dio_offset_align = 0;
  return 0;
}
"""


def test_direct_io_is_refused_where_the_kernel_would_use_the_cache(cli, tmp_path, tiny_dataset):
    if is_tmpfs(tiny_dataset):
        pytest.skip("no direct I/O here")
    compile_it = [os.environ.get("CC", "cc"), "-xc", "-shared", "-fPIC", "-o", tmp_path / "a.so"]
    subprocess.run([*compile_it, "-"], input=NO_DIRECT_IO, text=True, check=True)
    run = ("run", tiny_dataset, "train.computation_time=0", "--page-cache=bypass")
    assert cli.json(*run)["samples"] > 0
    environment = os.environ | {
        "LD_PRELOAD": str(tmp_path / "a.so"),
        "ASAN_OPTIONS": "verify_asan_link_order=0",
    }
    assert "would use the page cache all the same" in cli.error(*run, env=environment)


@pytest.mark.parametrize(
    ("words", "status"), [(["--version"], 0), (["inspect", "a b"], 1), (["--no-such-flag"], 2)]
)
def test_the_module_runs_as_the_command(cli, tmp_path, words, status):
    module = subprocess.run(
        [sys.executable, "-m", "pqfeed", *words],
        cwd=tmp_path,
        env=os.environ | {"PATH": ""},
        capture_output=True,
        text=True,
    )
    command = cli(*words, status=status)
    assert (module.returncode, module.stdout) == (status, command.stdout)
    assert module.stderr == command.stderr
