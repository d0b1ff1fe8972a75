"""Finding, building and running the programs that the benchmark needs."""

import filecmp
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

BENCHMARKS = Path(__file__).resolve().parents[1]
ROOT = BENCHMARKS.parent
SETUP_SECONDS = 1800

# Peers allocate as they decode. These keep freed memory, on huge pages, so that they do not pay for
# page faults again and again.
ALLOCATORS = {
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1:glibc.malloc.mmap_max=0"
    ":glibc.malloc.trim_threshold=17179869184",
    "MIMALLOC_PURGE_DELAY": "-1",
    "POLARS_THP": "1",
}

Words = Sequence[str | Path]


class NoResultError(Exception):
    """Why a reader has no figures. `status` is "missing", "failed" or "timed out"."""

    def __init__(self, status: str, reason: str) -> None:
        super().__init__(reason)
        self.status = status


def last_line(text: str) -> str:
    lines = [line for line in text.splitlines() if line.strip() and not line.startswith("note:")]
    return lines[-1].strip()[:300] if lines else "it ended without a message"


def pin(cores: list[int]) -> None:
    """Every thread of this process."""
    for thread in os.listdir("/proc/self/task"):
        os.sched_setaffinity(int(thread), cores)


def pinned(words: Words, cores: int) -> list[str]:
    """The last cores, since the first takes most interrupts."""
    usable = sorted(os.sched_getaffinity(0))
    if len(usable) < cores:
        raise NoResultError("missing", f"this needs {cores} cores")
    return ["taskset", "-c", ",".join(map(str, usable[-cores:])), *map(str, words)]


def output(words: Words, timeout: float, env: dict[str, str] | None = None) -> str:
    try:
        done = subprocess.run(
            words,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=timeout,
            env=env,
        )
    except subprocess.TimeoutExpired:
        raise NoResultError("timed out", f"after {timeout:g} s") from None
    if done.returncode != 0:
        raise NoResultError("failed", last_line(done.stderr))
    return done.stdout


def installed(program: str) -> str:
    path = shutil.which(program)
    if path is None:
        raise NoResultError("missing", f"{program} is not installed; try ./run setup peers")
    return path


def python_variables() -> dict[str, str]:
    paths = [str(BENCHMARKS), *filter(None, [os.environ.get("PYTHONPATH")])]
    return {"PYTHONPATH": os.pathsep.join(paths), "OPENBLAS_NUM_THREADS": "1"}


def peer_variables() -> dict[str, str]:
    # A wheel would load the system's C++ library, which is too old for conda's own modules.
    library = Path(sys.base_prefix, "lib", "libstdc++.so.6")
    preload = {"LD_PRELOAD": str(library)} if library.exists() else {}
    return python_variables() | ALLOCATORS | preload


def native_program(name: str) -> Path:
    return Path(installed("pqfeed")).parents[1] / "benchmarks" / name


def venv_commands(venv: Path, wanted: Path, *options: str) -> Iterator[Words]:
    """Those that give a venv the packages that `wanted` lists; none if it has them."""
    stamp = venv / wanted.name
    if not stamp.exists() or stamp.read_text() != wanted.read_text():
        yield [sys.executable, "-m", "venv", *options, venv]
        install = ["install", "--disable-pip-version-check", "--only-binary=:all:", "-r"]
        yield [venv / "bin/python", "-m", "pip", *install, wanted]
        shutil.copy(wanted, stamp)


def _copy_if_changed(source: str, target: str) -> None:
    """Cargo goes by modification times, which differ from one checkout to the next."""
    if not (os.path.exists(target) and filecmp.cmp(source, target, shallow=False)):
        shutil.copy(source, target)


class Tools:
    """Sets each program up in `folder` when it is first asked for; a failure is not tried again."""

    def __init__(self, folder: Path, may_set_up: bool) -> None:
        self._folder = folder
        self._may_set_up = may_set_up
        self._problems: dict[str, str | None] = {}

    def native(self, name: str) -> Path:
        program = native_program(name)
        build: Words = ["cmake", "--build", program.parents[1], "--target", name]
        return self._once(name, program, lambda: [build])

    def python(self) -> Path:
        venv, wanted = self._folder / "venv", BENCHMARKS / "requirements.txt"
        return self._once(
            "the peers' venv", venv / "bin/python", lambda: venv_commands(venv, wanted)
        )

    def arrow_rs(self) -> Path:
        """Built from a copy, which keeps Cargo's lock file out of the sources."""
        crate = self._folder / "arrow_rs"

        def commands() -> Iterator[Words]:
            shutil.copytree(
                BENCHMARKS / "arrow_rs", crate, copy_function=_copy_if_changed, dirs_exist_ok=True
            )
            places: Words = [
                "--manifest-path",
                crate / "Cargo.toml",
                "--target-dir",
                crate / "target",
            ]
            yield [installed("cargo"), "build", "--release", *places]

        return self._once("arrow-rs", crate / "target/release/arrow-rs-reader", commands)

    def _once(self, name: str, program: Path, commands: Callable[[], Iterable[Words]]) -> Path:
        if self._may_set_up and name not in self._problems:
            print(f"setting up {name}", file=sys.stderr)
            self._problems[name] = None
            try:
                for command in commands():
                    output(command, SETUP_SECONDS)
            except NoResultError as error:
                self._problems[name] = f"could not set up {name}: {error}"
        if problem := self._problems.get(name):
            raise NoResultError("missing", problem)
        if not program.exists():
            raise NoResultError("missing", f"{name} is not set up")
        return program
