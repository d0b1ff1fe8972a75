"""wheel_repair.py WHEEL FOLDER: makes a wheel self-contained. It needs the wheel's tools."""

import json
import re
import shutil
import sys
from pathlib import Path

from wheel_tools import ARROW, PLATFORM, PREFIX, PYTHON, TOOLS, run


def forget_build_paths(libraries: Path) -> None:
    """OpenSSL and libcurl would look for settings and certificates where they were installed.

    On another machine, anybody might make that folder.
    """
    path = bytes(TOOLS)
    for library in libraries.iterdir():
        library.write_bytes(library.read_bytes().replace(path, b"/dev/null".ljust(len(path), b"/")))


# Compiled into our own files, where no library's name shows them.
LINKED_IN = ("cli11", "inja", "libhwy", "libstdcxx", "nanobind", "nlohmann_json", "yaml-cpp-static")


def licence_folder(package: dict[str, str]) -> Path:
    if package["name"] == "libstdcxx":
        return PREFIX / "share" / "licenses" / "libstdc++"
    # Only conda's package cache has these, and `conda clean` empties it.
    texts = Path(package["extracted_package_dir"], "info", "licenses")
    if not texts.is_dir():
        raise SystemExit(f"pqfeed: {texts} is gone; delete {PREFIX}, and build again")
    return texts


def add_licences(libraries: Path, folder: Path) -> None:
    # auditwheel puts a hash into each name.
    copied = {f"lib/{re.sub(r'-[0-9a-f]{8}', '', file.name)}" for file in libraries.iterdir()}
    for record in (PREFIX / "conda-meta").glob("*.json"):
        package = json.loads(record.read_text())
        if package["name"] in LINKED_IN or copied.intersection(package["files"]):
            own = folder / package["name"]
            shutil.copytree(licence_folder(package), own)
            (own / "PACKAGE").write_text(
                "{name} {version} {build} from conda-forge: {license}\n".format_map(package)
            )
    (texts,) = ARROW.glob("*.dist-info/licenses")
    shutil.copytree(texts, folder / "arrow")


def main(plain: Path, folder: Path) -> None:
    work = plain.parent / "repaired"
    options = ("--plat", PLATFORM, "--only-plat", "--zip-compression-level", "0")
    run(PYTHON, "-m", "auditwheel", "repair", *options, "--wheel-dir", work, plain)
    run(PYTHON, "-m", "wheel", "unpack", "--dest", work / "files", *work.glob("*.whl"))
    (files,) = (work / "files").iterdir()
    (information,) = files.glob("*.dist-info")
    forget_build_paths(files / "pqfeed.libs")
    add_licences(files / "pqfeed.libs", information / "licenses")
    folder.mkdir()
    run(PYTHON, "-m", "wheel", "pack", "--dest-dir", folder, files)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
