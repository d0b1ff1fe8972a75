"""Installs what builds the wheel into .pqfeed/wheel, where later builds find it again."""

import os
import platform
import re
import shutil
import subprocess
import sys
import zipfile
from collections.abc import Callable
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TOOLS = ROOT / ".pqfeed" / "wheel"
PREFIX = TOOLS / "env"
PYTHON = PREFIX / "bin" / "python"
ARROW = TOOLS / "arrow"
PLATFORM = f"manylinux_2_28_{platform.machine()}"
# nanobind keeps to the stable ABI from Python 3.12 on, so these get a module each.
OLDER_PYTHONS = ("3.10", "3.11")


def run(*words: str | Path, cwd: Path = ROOT) -> None:
    """Runs a program of the environment, apart from the caller's compilers and Python packages."""
    foreign = re.compile(
        r"PYTHON.*|CMAKE_.*|SKBUILD_.*|(C|CXX|CPP|LD)FLAGS|(C|C_INCLUDE_|CPLUS_INCLUDE_)PATH"
        r"|(LD_)?LIBRARY_PATH|PIP_(CONSTRAINT|REQUIRE_.*)"
    )
    variables = {name: text for name, text in os.environ.items() if not foreign.fullmatch(name)}
    variables.setdefault("CCACHE_DIR", str(ROOT / ".pqfeed" / "ccache"))
    variables |= {
        "PATH": f"{PREFIX}/bin:/usr/bin:/bin",
        "CC": f"{PREFIX}/bin/gcc",
        "CXX": f"{PREFIX}/bin/g++",
        "CONDA_PREFIX": str(PREFIX),
        "CMAKE_PREFIX_PATH": str(PREFIX),
        "PYTHONNOUSERSITE": "1",
        # With these, checkouts that share a CCACHE_DIR share its objects.
        "CCACHE_BASEDIR": str(ROOT),
        "CCACHE_COMPILERCHECK": "%compiler% --version",
    }
    subprocess.run(words, cwd=cwd, env=variables, stdin=subprocess.DEVNULL, check=True)


def install() -> None:
    pins = {spec.partition("=")[0]: spec for spec in _specs(ROOT / "environment.yml")}
    specs = [pins.get(spec, spec) for spec in _specs(ROOT / "packaging" / "environment.yml")]
    if platform.machine() != "x86_64":
        specs = [spec.replace("linux-64", f"linux-{platform.machine()}") for spec in specs]
    _provide(PREFIX, specs, _make_environment)
    for version in OLDER_PYTHONS:
        _provide(TOOLS / f"python{version}", [f"python={version}"], _from_conda_forge)
    # conda-forge's Arrow links dozens of libraries, and a libstdc++ that few systems have.
    _provide(ARROW, [pins["libarrow"].replace("libarrow=", "pyarrow==") + ".*"], _unpack_wheel)


def _specs(file: Path) -> list[str]:
    return re.findall(r"^ *- *(\S+)", file.read_text().partition("dependencies:")[2], re.MULTILINE)


def _provide(folder: Path, specs: list[str], make: Callable[[Path, list[str]], None]) -> None:
    # An environment holds its own path, so one that was moved is made again.
    stamp, wanted = folder / ".installed", "\n".join([str(folder), *specs])
    if stamp.exists() and stamp.read_text() == wanted:
        return
    print(f"pqfeed: installing {folder}", file=sys.stderr, flush=True)
    for outdated in (folder, ROOT / "build" / "wheel"):
        shutil.rmtree(outdated, ignore_errors=True)
    make(folder, specs)
    stamp.write_text(wanted)


def _from_conda_forge(prefix: Path, specs: list[str]) -> None:
    names = ("micromamba", "mamba", "conda", os.getenv("MAMBA_EXE"), os.getenv("CONDA_EXE"))
    tool = next((path for name in names if name and (path := shutil.which(name))), None)
    if tool is None:
        raise SystemExit("pqfeed: install micromamba, mamba or conda first")
    words = [tool, "create", "--quiet", "--yes", "--prefix", str(prefix)]
    words += ["--override-channels", "--channel", "conda-forge", *specs]
    subprocess.run(words, stdin=subprocess.DEVNULL, check=True)


def _make_environment(prefix: Path, specs: list[str]) -> None:
    _from_conda_forge(prefix, specs)
    _fit_azure_to_old_systems(prefix / "lib")


def _fit_azure_to_old_systems(libraries: Path) -> None:
    """Azure's libraries need two trivial functions that only a newer libstdc++ has.

    They get those from a library of ours, and then ask for older versions. Should they come to
    need another function of the newer ones, linking the command fails.
    """
    supplement = "libpqfeed_cxx.so"
    source = ROOT / "packaging" / "native" / "newer_libstdcxx.cc"
    run("g++", "-shared", "-fPIC", "-O2", source, "-o", libraries / supplement)
    functions = ("_ZSt28__throw_bad_array_new_lengthv", "__cxa_call_terminate")
    older = {b"GLIBCXX_3.4.29": b"GLIBCXX_3.4.21", b"CXXABI_1.3.15": b"CXXABI_1.3.9"}
    for name in ("libazure-core.so", "libazure-identity.so"):
        library = (libraries / name).resolve()
        content = library.read_bytes()
        for new, old in older.items():
            content = content.replace(new + b"\0", old.ljust(len(new) + 1, b"\0"))
            content = content.replace(_version_entry(new), _version_entry(old))
        library.unlink()  # it is a hard link into conda's cache
        library.write_bytes(content)
        run(
            "patchelf",
            *(f for each in functions for f in ("--clear-symbol-version", each)),
            library,
        )
        run("patchelf", "--add-needed", supplement, library)


def _version_entry(name: bytes) -> bytes:
    """How the entry of a needed version begins: the ELF hash of its name, and no flags."""
    value = 0
    for letter in name:
        value = (value << 4) + letter
        value = (value ^ (value >> 24 & 0xF0)) & 0x0FFFFFFF
    return value.to_bytes(4, "little") + bytes(2)


def _unpack_wheel(folder: Path, specs: list[str]) -> None:
    options = ("--quiet", "--no-deps", "--only-binary=:all:", "--platform", PLATFORM)
    run(PYTHON, "-m", "pip", "download", *options, "--dest", folder, *specs)
    (wheel,) = folder.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder)
    wheel.unlink()
