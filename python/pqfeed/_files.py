"""A dataset's files: listed once, and opened by each process that reads them."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from ._casts import Conversions
from ._errors import ChangedError, Error, TableNeedsPlan, UsageError
from ._job import group_share, in_worker, process_group, unannounced_ranks_on_host, worker_place
from ._native import ProcessLocal, core
from ._planners import format_of, plan_table
from ._tables import TablePlan

if TYPE_CHECKING:
    from deltalake import DeltaTable
    from pyiceberg.table import Table

Path: TypeAlias = str | os.PathLike[str]
Source: TypeAlias = "Path | Iterable[Path] | DeltaTable | Table"


class _Opened(NamedTuple):
    reader: core.Reader
    budget_divisor: int
    knew_group: bool


class Files:
    """What a dataset and its views share."""

    def __init__(
        self,
        source: Source,
        version: int | str | None,
        selection: Mapping[str, Any],
        conversions: Conversions,
        options: Mapping[str, Any],
        s3: Mapping[str, Any],
    ) -> None:
        self.options = options
        self.table: TablePlan | None = None
        self._is_list = False
        if table_format := format_of(source):
            self.table = plan_table(source, table_format, version, s3)
        else:
            self._is_list = not isinstance(source, str | bytes | os.PathLike)
            self._paths = _paths(source if self._is_list else [source])
            if not self._is_list and self._paths[0].endswith(".metadata.json"):
                self.table = plan_table(self._paths[0], "Iceberg", version, s3)
        if self.table is not None:
            self._paths = [self.table.root]
        self._selection = selection
        self._conversions = conversions
        self._s3 = s3
        self._opened: ProcessLocal[_Opened] = ProcessLocal()
        self._group = group_share()
        self._ranks_on_host = unannounced_ranks_on_host()
        self._hash_of_pages = 0
        self.listing: list[tuple[str, int, int, int, str]] = []
        reader = self._open_first(version)
        self.listing = reader.files()
        self.fingerprint = reader.fingerprint()
        self._opened.set(_Opened(reader, self.budget_divisor(), self._group is not None))

    def reader(self) -> core.Reader:
        """This process's. It is replaced once ranks turn out to share the default budget."""
        opened = self._opened.get()
        if opened is not None and (opened.knew_group or process_group() is None):
            return opened.reader
        divisor = self.budget_divisor()
        if opened is None or opened.budget_divisor < divisor:
            opened = _Opened(self._reopen(), divisor, False)
        self._opened.set(opened._replace(knew_group=process_group() is not None))
        return opened.reader

    def budget_divisor(self) -> int:
        """How many processes share the budget that the core would give to each."""
        return 1 if self.options["memory"] else self._sharers()

    def default_threads(self) -> int:
        """This process's share of the rank's cores; 0, for the core's choice, if it has all."""
        sharers = self._sharers()
        return 0 if sharers == 1 else max(core.cores() // sharers, 1)

    def _sharers(self) -> int:
        if (group := group_share()) not in (None, self._group) and not in_worker():
            self._group, self._ranks_on_host = group, unannounced_ranks_on_host()
        return self._ranks_on_host * worker_place()[1]

    def hash_of_pages(self, reader: core.Reader | None) -> int:
        """0 while the files cannot be read, which must not keep a checkpoint from being saved."""
        if not self._hash_of_pages:
            opened = self._opened.get()
            try:
                reader = reader or (self._reopen() if opened is None else opened.reader)
            except Error:
                return 0
            self._hash_of_pages = reader.hash_of_pages()
        return self._hash_of_pages

    def close(self) -> None:
        self._opened.set(None)

    def __getstate__(self) -> dict[str, Any]:
        self.budget_divisor()  # a spawned worker is no member of the process group
        return vars(self)

    def _open_first(self, version: int | str | None) -> core.Reader:
        """Plans a table that the paths turn out to lead into. Other processes get that plan."""
        try:
            reader = self._open()
        except TableNeedsPlan as need:
            table_format, root = need.args
        else:
            if version is not None and self.table is None:
                raise UsageError(
                    f"{self._name()} is not read as a Delta or Iceberg table; leave out version="
                )
            return reader
        self.table = plan_table(root, table_format, version, self._s3)
        return self._open()

    def _name(self) -> str:
        return os.fsdecode(core.public_address(os.fsencode(self._paths[0])))

    def _reopen(self) -> core.Reader:
        reader = self._open()
        if reader.fingerprint() != self.fingerprint:
            raise ChangedError(f"{self._name()}: the files changed after they were listed")
        return reader

    def _open(self) -> core.Reader:
        memory = self.options["memory"] or core.default_memory() // self.budget_divisor()
        listing = [
            (os.fsencode(path), size, os.fsencode(tag)) for path, *_, size, tag in self.listing
        ]
        return core.Reader(
            [os.fsencode(path) for path in self._paths],
            dataset=core.DatasetOptions(
                **self._selection,
                **self._conversions.native(),
                listing=listing,
                is_list=self._is_list,
                table=None if self.table is None else self.table.native(),
            ),
            s3=core.S3Options(**self._s3),
            **{**self.options, "memory": memory},
        )


def _paths(given: Any) -> list[str]:
    paths = [os.fsdecode(item) for item in given]
    if not paths:
        raise UsageError("the list of paths is empty")
    if any("\0" in item for item in paths):
        raise UsageError("a path holds a null character")
    for item in paths:
        if match := re.match(r"(https?|s3|gs|az|abfss?|hf):/(?!/)", item):
            raise UsageError(
                f"an address begins with {match[1]}:// and must be a str, since pathlib drops a "
                "slash from it"
            )
    return [_anchored(item) for item in paths]


def _anchored(path: str) -> str:
    """Files are opened again later, perhaps after the program has changed its folder."""
    if path.startswith("~") and not os.path.exists(path.partition("/")[0]):
        path = os.path.expanduser(path)
    if not path or "://" in path or os.path.isabs(path):
        return path
    return os.path.join(os.getcwd(), path)
