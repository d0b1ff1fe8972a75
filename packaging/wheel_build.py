"""wheel_build.py FOLDER: builds the self-contained wheel, for `./run wheel`."""

import fcntl
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import wheel_tools
from wheel_tools import PYTHON, ROOT, TOOLS, run


def build_wheel(folder: Path) -> Path:
    # conda-forge's GCC passes its own folder to its subprograms without quotes.
    if " " in str(ROOT):
        raise SystemExit(
            f"pqfeed: cannot build in '{ROOT}', since the compiler fails in a path with a space; "
            "move the folder"
        )
    try:
        TOOLS.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise SystemExit(f"pqfeed: cannot make {TOOLS} for the tools: {error.strerror}") from None
    with (TOOLS / "lock").open("w") as lock, tempfile.TemporaryDirectory(dir=TOOLS) as work:
        fcntl.flock(lock, fcntl.LOCK_EX)
        try:
            wheel_tools.install()
            # With its cache, CMake picks other flags for threads, and compiles everything again.
            (ROOT / "build" / "wheel" / "CMakeCache.txt").unlink(missing_ok=True)
            run(PYTHON, "-c", _COMPILE, work, TOOLS, str(len(os.sched_getaffinity(0))))
            (plain,) = Path(work).glob("*.whl")
            run(PYTHON, ROOT / "packaging" / "wheel_repair.py", plain, Path(work, "done"))
        except subprocess.CalledProcessError as error:
            raise SystemExit(f"pqfeed: the wheel was not built: {error.cmd[0]} failed") from None
        (wheel,) = Path(work, "done").iterdir()
        _deliver(wheel, folder)
        return folder / wheel.name


_COMPILE = """
import sys
from scikit_build_core.build import build_wheel
folder, tools, jobs = sys.argv[1:]
build_wheel(folder, {
    "build-dir": "build/wheel",
    "build.tool-args": f"-j{jobs}",
    "cmake.define.CMAKE_CXX_COMPILER_LAUNCHER": "ccache",
    "cmake.define.PQFEED_BUILD_PYTHON": "OFF",  # packaging/CMakeLists.txt has a module for each ABI
    "cmake.define.PQFEED_WHEEL_TOOLS": tools,
    "messages.after-failure": "",  # it is advice for users of pip
    "wheel.py-api": "cp310",
})
"""


def _deliver(wheel: Path, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    partial = folder / f".{wheel.name}.tmp"
    partial.write_bytes(wheel.read_bytes())
    partial.replace(folder / wheel.name)


if __name__ == "__main__":
    print(build_wheel(Path(sys.argv[1])))
