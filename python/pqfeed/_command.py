"""The `pqfeed` on PATH after pip install. It gives way to the native program."""

import os
import shutil
import signal
import sys
from pathlib import Path

from pqfeed import _core


def _add_mpi_folder() -> None:
    """Lets the program find the Open MPI that launched it, if that is not the system's."""
    launcher = shutil.which("mpirun")
    prefixes = [Path(launcher).resolve().parent.parent] if launcher else []
    for prefix in (*prefixes, Path(sys.prefix)):
        if library := next(prefix.glob("lib*/libmpi.so.40"), None):
            folders = (os.getenv("LD_LIBRARY_PATH"), str(library.parent))
            os.environ["LD_LIBRARY_PATH"] = ":".join(filter(None, folders))
            return


def main() -> None:
    if "OMPI_COMM_WORLD_SIZE" in os.environ or "PMIX_RANK" in os.environ:
        _add_mpi_folder()
    # Python ignores these two, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    # In an editable install, this file is not beside the native ones.
    program = Path(_core.__file__).with_name("pqfeed")
    try:
        os.execv(program, ["pqfeed", *sys.argv[1:]])
    except OSError as error:
        raise SystemExit(f"pqfeed: cannot start {program}: {error.strerror}") from None
