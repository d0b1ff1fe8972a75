"""The last release as a contender, built from this repository's history."""

from collections.abc import Iterator
from pathlib import Path

COMMIT = "2400cdc"

Command = list[str | Path]


def build_commands(repository: Path, source: Path, target: str) -> Iterator[Command]:
    """Leaves the build in `source`/build/release."""
    if not (source / "CMakePresets.json").exists():
        source.mkdir(parents=True, exist_ok=True)
        archive = source.with_suffix(".tar")
        yield ["git", "-C", repository, "archive", "--output", archive, COMMIT]
        yield ["tar", "-xf", archive, "-C", source]
        archive.unlink()
    yield ["cmake", "-S", source, "--preset", "release", "-DPQFEED_BUILD_PYTHON=OFF"]
    yield ["cmake", "--build", source / "build/release", "--target", target]
