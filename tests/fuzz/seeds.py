"""Writes valid inputs for the fuzz targets to start from: seeds.py FOLDER"""

import decimal
import io
import struct
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

ROWS = 140
NUMBERS = [i * i % 97 for i in range(ROWS)]
ENCODINGS = {
    "PLAIN": 0,
    "RLE": 3,
    "DELTA_BINARY_PACKED": 5,
    "DELTA_LENGTH_BYTE_ARRAY": 6,
    "DELTA_BYTE_ARRAY": 7,
    "RLE_DICTIONARY": 8,
    "BYTE_STREAM_SPLIT": 9,
}
# By their numbers in values.cc.
COLUMNS = {
    0: pa.array([n > 20 for n in NUMBERS]),
    1: pa.array(NUMBERS, pa.int8()),
    4: pa.array([n**9 for n in NUMBERS]),
    7: pa.array(NUMBERS, pa.float32()),
    10: pa.array([b"%03d" % n for n in NUMBERS], pa.binary(3)),
    11: pa.array(["ab" * (n % 5) + str(n) for n in NUMBERS]),
    14: pa.array([decimal.Decimal(n**9) for n in NUMBERS], pa.decimal128(25, 0)),
}


def parquet(table, **options):
    sink = io.BytesIO()
    pq.write_table(table, sink, compression="none", **options)
    return sink.getvalue()


def split_page(page):
    """A page's header and body. The header's second field is the body's size, in zigzag."""
    size = (page[3] & 0x7F | (page[4] << 7 if page[3] & 0x80 else 0)) // 2
    return page[:-size], page[-size:]


def pages():
    for kind, values in COLUMNS.items():
        table = pa.table([values], pa.schema([pa.field("x", values.type, nullable=False)]))
        for name, encoding in ENCODINGS.items():
            dictionary = name == "RLE_DICTIONARY"
            try:
                file = parquet(
                    table, use_dictionary=dictionary, column_encoding=None if dictionary else name
                )
            except (OSError, pa.ArrowException):
                continue  # not an encoding for this type
            chunk = pq.read_metadata(pa.BufferReader(file)).row_group(0).column(0)
            start = chunk.data_page_offset
            body = split_page(file[4:start])[1] if start > 4 else b""
            header, section = split_page(file[start : 4 + chunk.total_compressed_size])
            size = len(values.unique()) if body else 0
            choices = (kind, 0, 31, encoding, ROWS - 1, 50, 70, size, len(body))
            yield "values", struct.pack(">4B5H", *choices) + body + section
            yield "headers", b"\2" + header


def codecs():
    text = b"".join(b"%d, " % n for n in NUMBERS)
    start = struct.pack(">3H", len(text), 100, 9)
    for number, name in {1: "snappy", 2: "gzip", 4: "brotli", 6: "zstd", 7: "lz4_raw"}.items():
        stored = pa.compress(text, name, asbytes=True)
        yield "codecs", bytes([number]) + start + stored
    yield "codecs", b"\5" + start + struct.pack(">2I", len(text), len(stored)) + stored


def snappy():
    text = b"".join(b"%d, " % n for n in NUMBERS) * 2 + b"ab" * 200
    yield "snappy", b"\0\1\0" + pa.compress(text, "snappy", asbytes=True)[2:]
    yield "snappy_blocks", b"\3\20" + b"\14abcd" * 3 + b"\4ab\6\2\0"


def footers():
    rows = [{"a": [{"b": 1.5, "c": "x"}], "d": decimal.Decimal("1.5")}] * 2
    columns = {
        "m": pa.array([[("k", 1)]] * 2, pa.map_(pa.string(), pa.int8())),
        "t": pa.FixedShapeTensorArray.from_numpy_ndarray(np.zeros((2, 2, 3), "f2")),
        "s": pa.array([1, None], pa.timestamp("us")),
    }
    for table in pa.Table.from_pylist(rows), pa.table(columns):
        for store_schema in False, True:
            file = parquet(table, row_group_size=1, store_schema=store_schema)
            yield "footer", b"\0" + file[-8 - int.from_bytes(file[-8:-4], "little") : -8]
        yield "footer", b"\1" + table.schema.serialize().to_pybytes()


def arrays():
    file = io.BytesIO()
    np.save(file, np.zeros((1, 2), "u2"))
    yield "headers", b"\0" + file.getvalue()


if __name__ == "__main__":
    for number, (target, seed) in enumerate(
        [*pages(), *codecs(), *snappy(), *footers(), *arrays()]
    ):
        folder = Path(sys.argv[1], f"{target}-corpus")
        folder.mkdir(exist_ok=True)
        (folder / f"seed-{number}").write_bytes(seed)
