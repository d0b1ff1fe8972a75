"""Where a dataset's pages are, so that native/read_only.cc need not parse anything."""

import functools
import io
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import pyarrow.parquet as pq

_TRUE, _FALSE, _I16, _I32, _I64, _BINARY, _STRUCT = 1, 2, 4, 5, 6, 8, 12
_UNCOMPRESSED_SIZE_FIELD, _COMPRESSED_SIZE_FIELD = 2, 3
_PART = 256 << 10
# For each way to read, the most bytes in a request and in a gap that it spans.
_REQUESTS = {"pread": (0, 0), "mmap": (0, 0), "direct": (2 << 20, 4096), "s3": (4 << 20, 96 << 10)}


def _varint(file: BinaryIO) -> int:
    value = shift = 0
    while (byte := file.read(1)[0]) & 0x80:
        value |= (byte & 0x7F) << shift
        shift += 7
    return value | byte << shift


def _sizes_in_struct(file: BinaryIO) -> dict[int, int]:
    """Passes a struct in Thrift's compact protocol, as far as pyarrow's page headers use it."""
    sizes, field = {}, 0
    while head := file.read(1)[0]:
        field, kind = field + (head >> 4), head & 0x0F
        if kind in (_I16, _I32, _I64):
            sizes[field] = _varint(file) >> 1
        elif kind == _BINARY:
            file.seek(_varint(file), io.SEEK_CUR)
        elif kind == _STRUCT:
            _sizes_in_struct(file)
        elif kind not in (_TRUE, _FALSE):
            raise ValueError(f"{file.name}: a page header has a field of Thrift type {kind}")
    return sizes


def _stored_ranges(path: Path, columns: tuple[str, ...]) -> Iterator[tuple[int, int, int]]:
    """The offset and the stored and real sizes of each compressed page. Uncompressed chunks come in
    parts, whose real size is 0."""
    metadata = pq.read_metadata(path)
    with path.open("rb") as file:
        for group in map(metadata.row_group, range(metadata.num_row_groups)):
            for chunk in map(group.column, range(group.num_columns)):
                if columns and chunk.path_in_schema not in columns:
                    continue
                start = chunk.dictionary_page_offset or chunk.data_page_offset
                if chunk.compression == "UNCOMPRESSED":
                    end = start + chunk.total_compressed_size
                    yield from ((at, min(_PART, end - at), 0) for at in range(start, end, _PART))
                    continue
                file.seek(start)
                while file.tell() < start + chunk.total_compressed_size:
                    sizes = _sizes_in_struct(file)
                    size = sizes[_COMPRESSED_SIZE_FIELD]
                    yield file.tell(), size, sizes[_UNCOMPRESSED_SIZE_FIELD]
                    file.seek(size, io.SEEK_CUR)


@functools.cache
def plan(folder: Path, columns: tuple[str, ...], way: str) -> str:
    """A line for each request: its file, offset and size, and then the same three numbers for each
    compressed page as in `_stored_ranges`, but counted from the request's start."""
    most_bytes, most_gap = _REQUESTS[way]
    lines = []
    for path in sorted(folder.iterdir()):
        requests: list[list[int]] = []
        for offset, size, real in _stored_ranges(path, columns):
            start, length = requests[-1][:2] if requests else (0, 0)
            if (
                not length
                or offset - start - length > most_gap
                or offset + size - start > most_bytes
            ):
                requests.append([start := offset, 0])
            requests[-1][1] = offset + size - start
            requests[-1] += [offset - start, size, real] if real else []
        lines += [" ".join(map(str, [path.name, *request])) for request in requests]
    return "\n".join(lines)
