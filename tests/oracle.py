"""What `run --digests` must write, worked out with pyarrow and numpy alone."""

import io
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import xxhash


def parquet_files(data):
    data = Path(data)
    if data.is_file():
        return [data]
    folder = data / "train" if (data / "train").is_dir() else data
    return sorted(folder.rglob("*.parquet"), key=str)


def value_bytes(array, decode_npy=False):
    """The bytes of an array's values that are not null, lists flattened."""
    kind = array.type
    if isinstance(kind, pa.BaseExtensionType):
        return value_bytes(array.storage, decode_npy)
    if pa.types.is_dictionary(kind):
        return value_bytes(pa.array(array.to_pylist(), kind.value_type), decode_npy)
    if hasattr(kind, "value_type"):
        items = [item.values for item in array if item.is_valid]
        return b"".join(value_bytes(item, decode_npy) for item in items)
    if pa.types.is_null(kind):
        return b""
    if pa.types.is_boolean(kind):
        return bytes(value for value in array.to_pylist() if value is not None)
    if pa.types.is_primitive(kind):
        width = kind.bit_width // 8
        stored = array.buffers()[1].slice(array.offset * width, len(array) * width).to_pybytes()
        if array.null_count == 0:
            return stored
        return b"".join(
            stored[i * width : (i + 1) * width] for i, item in enumerate(array) if item.is_valid
        )
    return b"".join(_blob(value, decode_npy) for value in array.to_pylist() if value is not None)


def _blob(value, decode_npy):
    if isinstance(value, str):
        return value.encode()
    if decode_npy and value.startswith(b"\x93NUMPY"):
        tensor = np.load(io.BytesIO(value))
        return tensor.astype(tensor.dtype.newbyteorder("<")).tobytes()
    return value


def row_hashes(files, columns=None, decode_npy=False):
    """For each file, its rows as (file name, row, hash)."""
    names = [name for name in pq.read_schema(files[0]).names if not columns or name in columns]
    hashed = []
    for path in files:
        table = pq.ParquetFile(path).read(columns=names, use_threads=False)
        rows = []
        for row in range(table.num_rows):
            chunks = [chunk for name in names for chunk in table[name].slice(row, 1).chunks]
            content = b"".join(value_bytes(chunk, decode_npy) for chunk in chunks if len(chunk))
            rows.append((Path(path).name, row, xxhash.xxh3_64_hexdigest(content)))
        hashed.append(rows)
    return hashed


def _shuffled(items, seed):
    items = list(items)
    np.random.RandomState(seed).shuffle(items)
    return items


def dlio_file_lists(files, accelerators, epochs, seed=123):
    """Yields each epoch's file indices by accelerator, under DLIO's file_shuffle."""
    ranks = range(accelerators)
    lists = [list(range(rank, files, accelerators))[: files // accelerators] for rank in ranks]
    for epoch in range(1, epochs + 1):
        received = [[] for _ in ranks]
        for sender in ranks:
            for position, file in enumerate(_shuffled(lists[sender], seed + epoch)):
                received[(position + sender) % accelerators].append(file)
        lists = [_shuffled(received[rank], seed + epoch + 31 * rank) for rank in ranks]
        yield lists


def _stretches(rows, batch_size, accelerators):
    steps = len(rows) // (batch_size * accelerators)
    stride = -(-len(rows) // accelerators)
    if (accelerators - 1) * stride + steps * batch_size > len(rows):
        stride = len(rows) // accelerators
    return [rows[rank * stride :][: steps * batch_size] for rank in range(accelerators)]


def expected_digests(data, batch_size, accelerators=1, epochs=1, file_shuffle=False, **hashing):
    """{(epoch, accelerator): [(file name, row, hash), ...]}, unshuffled or shuffled by file."""
    files = row_hashes(parquet_files(data), **hashing)
    expected = {}
    for epoch, lists in enumerate(dlio_file_lists(len(files), accelerators, epochs), start=1):
        if file_shuffle:
            shares = [[row for index in indices for row in files[index]] for indices in lists]
        else:
            shares = _stretches([row for rows in files for row in rows], batch_size, accelerators)
        count = min(map(len, shares)) // batch_size * batch_size
        for accelerator, share in enumerate(shares):
            expected[epoch, accelerator] = share[:count]
    return expected


def read_digests(path):
    """A digests file, in the form that expected_digests returns."""
    found = {}
    for line in Path(path).read_text().splitlines():
        epoch, accelerator, name, row, digest = line.split("\t")
        found.setdefault((int(epoch), int(accelerator)), []).append((name, int(row), digest))
    return found
