"""Parquet files built byte by byte, for layouts that Arrow's writer does not make, and for lies."""

import struct
from dataclasses import dataclass, field
from itertools import groupby

I32, I64, BINARY, LIST, STRUCT = 5, 6, 8, 9, 12


def varint(value):
    encoded = b""
    while value > 127:
        encoded += bytes([value & 127 | 128])
        value >>= 7
    return encoded + bytes([value])


def thrift(kind, value):
    """A struct is {field number: (kind, value)}; a list is (kind of its items, items)."""
    if kind in (I32, I64):
        return varint(value << 1 if value >= 0 else (-value << 1) - 1)
    if kind == BINARY:
        return varint(len(value)) + value
    if kind == LIST:
        inner, items = value
        return (
            bytes([0xF0 | inner]) + varint(len(items)) + b"".join(thrift(inner, i) for i in items)
        )
    fields = (bytes([k]) + thrift(I32, n) + thrift(k, v) for n, (k, v) in sorted(value.items()))
    return b"".join(fields) + b"\0"


def runs(levels):
    return [(level, len(list(same))) for level, same in groupby(levels)]


@dataclass
class Page:
    """A version 1 page of a `repeated int32` column. Levels are (level, count) runs."""

    repetitions: list
    values: bytes
    encoding: int = 0
    lies: dict = field(default_factory=dict)

    @property
    def entries(self):
        return sum(count for _, count in self.repetitions)

    def encode(self, compress):
        body = b""
        for levels in (self.repetitions, [(1, self.entries)]):
            encoded = b"".join(varint(count << 1) + bytes([level]) for level, count in levels)
            body += struct.pack("<I", len(encoded)) + encoded
        body += self.values
        stored = compress(body)
        claims = {"type": 0, "size": len(body), "stored": len(stored), "entries": self.entries}
        claims |= self.lies
        data = [claims["entries"], self.encoding, 3, 3]
        header = {1: (I32, claims["type"]), 2: (I32, claims["size"]), 3: (I32, claims["stored"])}
        header[5] = (STRUCT, {n: (I32, value) for n, value in enumerate(data, start=1)})
        return thrift(STRUCT, header) + stored


def dictionary_page(values, count=None):
    body = struct.pack(f"<{len(values)}i", *values)
    details = {1: (I32, count or len(values)), 2: (I32, 0)}
    header = {1: (I32, 2), 2: (I32, len(body)), 3: (I32, len(body)), 7: (STRUCT, details)}
    return thrift(STRUCT, header) + body


def cut_into_pages(rows, page_values):
    """Pages of so many values each, whatever that does to the rows."""
    levels = [min(index, 1) for row in rows for index in range(len(row))]
    values = [value for row in rows for value in row]
    parts = [slice(at, at + page_values) for at in range(0, len(values), page_values)]
    return [Page(runs(levels[p]), struct.pack(f"<{len(values[p])}i", *values[p])) for p in parts]


def write(
    path,
    pages,
    rows,
    *,
    offset=4,
    dictionary=b"",
    snappy=None,
    lies=None,
    nesting=0,
    first_rows=None,
):
    """One row group with the column `x`. Past `offset` 4 the file is sparse.

    With `first_rows` it has a page index, which gives those numbers.
    """
    chunk = dictionary + b"".join(page.encode(snappy or bytes) for page in pages)
    claims = {"rows": rows, "entries": sum(page.entries for page in pages), "offset": offset}
    claims |= {"stored": len(chunk), "size": len(chunk)} | (lies or {})
    column = {
        1: (I32, 1),
        2: (LIST, (I32, [0, 3])),
        3: (LIST, (BINARY, [b"x"])),
        4: (I32, 1 if snappy else 0),
        5: (I64, claims["entries"]),
        6: (I64, claims["size"]),
        7: (I64, claims["stored"]),
        9: (I64, claims["offset"]),
    }
    details = {2: (I64, 0), 3: (STRUCT, column)}
    index = b""
    if first_rows is not None:
        locations, at = [], offset + len(dictionary)
        for page, row in zip(pages, first_rows, strict=False):
            size = len(page.encode(snappy or bytes))
            locations.append({1: (I64, at), 2: (I32, size), 3: (I64, row)})
            at += size
        index = thrift(STRUCT, {1: (LIST, (STRUCT, locations))})
        details |= {4: (I64, offset + len(chunk)), 5: (I32, len(index))}
    group = {
        1: (LIST, (STRUCT, [details])),
        2: (I64, len(chunk)),
        3: (I64, claims["rows"]),
    }
    schema = [{3: (I32, 0), 4: (BINARY, b"group"), 5: (I32, 1)}] * (1 + nesting)
    schema.append({1: (I32, 1), 3: (I32, 2), 4: (BINARY, b"x")})
    footer = thrift(
        STRUCT,
        {
            1: (I32, 1),
            2: (LIST, (STRUCT, schema)),
            3: (I64, claims["rows"]),
            4: (LIST, (STRUCT, [group])),
        },
    )
    with open(path, "wb") as file:
        file.write(b"PAR1")
        file.seek(offset)
        file.write(chunk + index)
        file.write(footer + struct.pack("<I", claims.get("footer", len(footer))) + b"PAR1")
    return path
