import shutil
import subprocess
from pathlib import Path

import pytest


@pytest.mark.parametrize(
    ("program", "links_arrow"), [("examples/cpp/read_batches", False), ("bin/pqfeed", True)]
)
def test_only_a_program_that_uses_the_baselines_links_arrow(program, links_arrow):
    path = Path(shutil.which("pqfeed")).parents[1] / program
    libraries = subprocess.run(["ldd", path], capture_output=True, text=True, check=True).stdout
    assert ("libarrow" in libraries) == links_arrow
