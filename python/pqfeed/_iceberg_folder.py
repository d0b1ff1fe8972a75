"""Opens an Iceberg table that is known only by its folder, wherever it once lay."""

from __future__ import annotations

import io
import os
import re
from collections.abc import Mapping
from typing import NoReturn

from pyiceberg.catalog.noop import NoopCatalog
from pyiceberg.io import FileIO, InputFile, InputStream
from pyiceberg.serializers import FromInputFile
from pyiceberg.table import StaticTable
from pyiceberg.table.metadata import TableMetadata

from ._errors import UsageError
from ._native import core
from ._tables import as_root, own_address


class FolderIO(FileIO):
    """Reads with pqfeed's own storage. What the table puts below `location` is below `root`."""

    def __init__(self, root: str, s3: Mapping[str, object]) -> None:
        super().__init__()
        self.root = self.location = root
        self.storage = core.Storage(os.fsencode(root), core.S3Options(**s3))  # type: ignore[arg-type]

    def address(self, location: str) -> str:
        recorded = _without_scheme(self.location).rstrip("/") + "/"
        if _without_scheme(location).startswith(recorded):
            return self.root + _without_scheme(location).removeprefix(recorded)
        return own_address(location)

    def read(self, address: str) -> bytes:
        return self.storage.read(os.fsencode(address))

    def metadata(self, address: str) -> TableMetadata:
        return FromInputFile.table_metadata(_ReadFile(address, self.read(address)))

    def new_input(self, location: str) -> InputFile:
        return _ReadFile(location, self.read(self.address(location)))

    def new_output(self, location: str) -> NoReturn:
        raise PermissionError("pqfeed does not change tables")

    def delete(self, location: object) -> NoReturn:
        raise PermissionError("pqfeed does not change tables")


class _ReadFile(InputFile):
    def __init__(self, location: str, content: bytes) -> None:
        super().__init__(location)
        self._content = content

    def __len__(self) -> int:
        return len(self._content)

    def exists(self) -> bool:
        return True

    def open(self, seekable: bool = True) -> InputStream:
        return io.BytesIO(self._content)


def open_table(path: str, s3: Mapping[str, object]) -> StaticTable:
    """`path` is the table's folder, or one of the files in its metadata/."""
    is_folder = path.endswith("/")
    path = path if is_folder else own_address(path)
    files = FolderIO(path if is_folder else as_root(os.path.dirname(os.path.dirname(path))), s3)
    newest = _newest_metadata(files) if is_folder else path
    metadata = files.metadata(newest)
    files.location = metadata.location
    return StaticTable(("pqfeed", newest), metadata, newest, files, NoopCatalog("pqfeed"))


def _without_scheme(location: str) -> str:
    return re.sub(r"^\w+:/+|^/", "", location)


def _newest_metadata(files: FolderIO) -> str:
    """Every catalog numbers these files. The hint of Hadoop's catalog may lag behind them."""
    folder = files.root + "metadata/"
    by_number: dict[int, list[str]] = {}
    paths = sorted(files.storage.children(os.fsencode(folder)))
    for path in paths:
        if match := re.fullmatch(r"v?(\d+)\b.*metadata\.json", path.removeprefix(folder)):
            by_number.setdefault(int(match[1]), []).append(path)
    if (hint := folder + "version-hint.text") in paths:
        name = folder + files.read(hint).decode().strip().removesuffix(".metadata.json")
        if f"{name}.metadata.json" in paths:
            return f"{name}.metadata.json"
    # Two last files are a race for a commit. A table that was dropped leaves its files behind.
    choices = by_number[max(by_number)] if by_number else []
    first = by_number[min(by_number)] if by_number else []
    if len({files.metadata(path).table_uuid for path in {*first, *choices}}) > 1:
        choices = [path for same in by_number.values() for path in same][::-1]
    if len(choices) != 1:
        listed = choices or [path for path in paths if path.endswith(".metadata.json")]
        raise UsageError(
            f"{files.root}: only the table's catalog knows which is current of "
            f"{', '.join(listed[:5])}; open that file, or the table that the catalog loads"
        )
    return choices[0]
