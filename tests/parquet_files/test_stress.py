"""Random layouts, read in several ways at once, under random budgets and kinds of storage."""

import os
import random
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from parquet_files import handmade
from parquet_files.compare import within_the_least_memory
from parquet_files.test_hints import INDEXES, first_rows

import pqfeed

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

SEEDS = range(int(os.environ.get("PQFEED_TEST_SEEDS", "16")))
FILL = 7


def numbers(dice, dtype, count):
    distinct = dice.choice([3, 1000, 1 << 20])
    values = np.random.default_rng(dice.getrandbits(32)).integers(0, distinct, count)
    return values % 2 == 0 if dtype == "bool" else values.astype(dtype)


def nulls(dice, count):
    """None, a few, many, or whole stretches."""
    share = dice.choice([0, 0, 0, 0.002, 0.3])
    stretch = dice.choice([1, 1, 200])
    draws = np.random.default_rng(dice.getrandbits(32)).random(count // stretch + 1)
    return np.repeat(draws < share, stretch)[:count]


def lists(lengths, items, null):
    offsets = np.concatenate([[0], np.cumsum(lengths)]).astype(np.int64)
    return pa.LargeListArray.from_arrays(offsets, items, mask=pa.array(null))


def dense_column(dice, rows, most_values):
    """Scalars or tensors. Returns what to write, and the masked array to expect."""
    shapes = [(), (), (), (1,), (5,), (3, 1, 2), (300,), (20, 70), (40_000,)]
    shape = dice.choice([shape for shape in shapes if rows * np.prod(shape) <= most_values])
    dtype = dice.choice(["float32", "float32", "int64", "int32", "uint8", "float64", "bool"])
    values = numbers(dice, dtype, rows * int(np.prod(shape)))
    mask = nulls(dice, len(values))
    array = pa.array(values, mask=mask)
    expected = np.ma.masked_array(values, mask).reshape(rows, *shape)
    if not shape:
        return array, expected
    if len(shape) > 1 and dice.random() < 0.4:
        order = dice.sample(range(len(shape)), len(shape))
        kind = pa.fixed_shape_tensor(array.type, shape, permutation=order)
        storage = pa.FixedSizeListArray.from_arrays(array, int(np.prod(shape)))
        permuted = expected.transpose(0, *(axis + 1 for axis in order))
        return pa.ExtensionArray.from_storage(kind, storage), permuted
    for length in shape[:0:-1]:
        array = pa.FixedSizeListArray.from_arrays(array, length)
    null = nulls(dice, rows)
    expected[null] = np.ma.masked
    return pa.FixedSizeListArray.from_arrays(array, shape[0], mask=pa.array(null)), expected


def ragged_column(dice, rows, most_values, depth):
    if depth == 0:
        text = dice.random() < 0.4
        values = pa.array(numbers(dice, "int32", rows), mask=nulls(dice, rows))
        return values.cast(pa.large_string()) if text else values
    longest = dice.choice([n for n in (1, 4, 60, 3000) if n == 1 or rows * n <= most_values])
    null = nulls(dice, rows)
    lengths = numbers(dice, "int64", rows) * 997 % (longest + 1) * ~null
    return lists(lengths, ragged_column(dice, lengths.sum(), most_values, depth - 1), null)


def text_column(dice, rows, most_values):
    longest = dice.choice([n for n in (1, 30, 2000) if n == 1 or rows * n <= most_values])
    words = pa.array(numbers(dice, "int64", rows), mask=nulls(dice, rows)).cast(pa.large_string())
    return pc.binary_repeat(words, numbers(dice, "int64", rows) % (longest + 1))


def writer_options(dice, rows):
    return {
        "compression": dice.choice(["none", "none", "none", "snappy", "zstd"]),
        "data_page_version": dice.choice(["1.0", "1.0", "2.0"]),
        "data_page_size": dice.choice([3000, 70_000, 1 << 20]),
        "write_batch_size": dice.choice([100, 1024]),
        "dictionary_pagesize_limit": dice.choice([2000, 1 << 20]),
        "row_group_size": rows // dice.choice([1, 1, 3, 20]) + 1,
        "use_dictionary": dice.random() < 0.4,
        "write_statistics": dice.random() < 0.7,
        "write_page_index": dice.random() < 0.5,
        "write_page_checksum": dice.random() < 0.15,
    }


def encodings(dice, path):
    choices = {
        "BYTE_ARRAY": ["DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"],
        "BOOLEAN": ["RLE"],
        "INT32": ["DELTA_BINARY_PACKED", "BYTE_STREAM_SPLIT"],
        "INT64": ["DELTA_BINARY_PACKED", "BYTE_STREAM_SPLIT"],
    }
    return {
        leaf.path: dice.choice(["PLAIN", *choices.get(leaf.physical_type, ["BYTE_STREAM_SPLIT"])])
        for leaf in pq.ParquetFile(path).schema
    }


def write_with_arrow(dice, folder):
    """Returns the expected columns, and the options to open the folder with."""
    rows = dice.choice([12, 40, 700, 5000, 60_000])
    most_values = dice.choice([100_000, 100_000, 1_500_000])
    arrays, expected = {"id": pa.array(np.arange(rows))}, {"id": np.ma.arange(rows)}
    options = {"ragged": [], "cast": {}, "fill": {}}
    for name in "abcd"[: dice.randint(1, 4)]:
        kind = dice.choice(["dense", "dense", "dense", "lists", "lists", "text"])
        if kind == "lists":
            arrays[name] = ragged_column(dice, rows, most_values, dice.choice([1, 1, 2, 3]))
            expected[name] = arrays[name]
            options["ragged"].append(name)
        elif kind == "text":
            arrays[name] = expected[name] = text_column(dice, rows, most_values)
        else:
            arrays[name], expected[name] = dense_column(dice, rows, most_values)
            if dice.random() < 0.2:
                options["cast"][name] = "float64"
                expected[name] = expected[name].astype("float64")
            if dice.random() < 0.2 and arrays[name].type != pa.bool_():
                options["fill"][name] = 1 if expected[name].dtype == bool else FILL
                expected[name] = np.ma.masked_array(expected[name].filled(options["fill"][name]))
    scalars = [name for name in arrays if pa.types.is_primitive(arrays[name].type)]
    scalars = [name for name in scalars[1:] if name not in options["cast"] | options["fill"]]
    if scalars and dice.random() < 0.4:
        options["stack"] = {"stack": pqfeed.Stack(scalars, dtype="float64", fill=-1)}
        columns = [expected.pop(name).astype("float64").filled(-1) for name in scalars]
        expected["stack"] = np.ma.masked_array(np.stack(columns, axis=1))

    table = pa.table(arrays)
    cuts = [0, *sorted(dice.choices(range(rows + 1), k=dice.choice([0, 0, 2, 14]))), rows]
    for number in range(len(cuts) - 1):
        part = table[cuts[number] : cuts[number + 1]]
        path = folder / f"{number:03}.parquet"
        settings = writer_options(dice, len(part))
        if not settings["use_dictionary"] and dice.random() < 0.3:
            pq.write_table(part[:0], path)
            settings["column_encoding"] = encodings(dice, path)
        pq.write_table(part, path, **settings)
    return expected, options


def write_by_hand(dice, folder):
    """Rows that span pages, with indexes that mislead. A row's first value is its id."""
    rows, longest, equal = [], dice.choice([3, 40, 900]), dice.random() < 0.4
    for number in range(dice.choice([1, 6])):
        lengths = [longest if equal else dice.randint(1, longest) for _ in range(60)]
        part = [[len(rows) + at, *range(at, at + size - 1)] for at, size in enumerate(lengths)]
        pages = handmade.cut_into_pages(part, dice.choice([1, 2, 7, 14, 200]) * longest // 2 + 1)
        count = dice.choice(list(INDEXES.values()))
        index = first_rows(pages, count) if count else None
        handmade.write(folder / f"{number}.parquet", pages, len(part), first_rows=index)
        rows += part
    if equal:
        return {"x": np.ma.masked_array(rows, dtype="int32")}, {}
    return {"x": pa.array(rows, pa.large_list(pa.int32()))}, {"ragged": ["x"]}


def as_arrow(column):
    if not isinstance(column, pqfeed.Ragged):
        return pa.array(np.ma.getdata(column), mask=np.ma.getmaskarray(column))
    null = np.zeros(len(column), bool) if column.valid is None else ~column.valid.astype(bool)
    if column.kind == "list":
        return lists(np.diff(column.offsets), as_arrow(column.values), null)
    buffers = [pa.array(~null).buffers()[1], *map(pa.py_buffer, (column.offsets, column.values))]
    return pa.Array.from_buffers(pa.large_string(), len(column), buffers)


def check(batch, expected, ids=None):
    """Returns the batch's ids."""
    if ids is None and "id" in batch:
        ids = batch["id"]
    elif ids is None:
        x = batch["x"]
        ids = x.values[x.offsets[:-1]] if isinstance(x, pqfeed.Ragged) else x[:, 0]
    ids = np.array(ids)
    assert batch.keys() == expected.keys()
    for name, column in expected.items():
        if isinstance(column, pa.Array):
            assert as_arrow(batch[name]).equals(column.take(ids)), name
        else:
            ours, theirs = batch[name], column[ids]
            assert ours.dtype == theirs.dtype, name
            assert np.array_equal(np.ma.getmaskarray(ours), np.ma.getmaskarray(theirs)), name
            assert np.array_equal(np.ma.filled(ours, 0), theirs.filled(0)), name
    return ids


def takes(dice, dataset, expected):
    rows = len(dataset)
    for _ in range(6):
        # Runs that repeat and overlap.
        near = dice.choice([rows, min(rows, 30)])
        base = dice.randint(0, rows - near)
        starts = [base + dice.randrange(near) for _ in range(dice.choice([1, 1, 4, 30]))]
        longest = dice.choice([1, 5, rows // len(starts) + 1])
        runs = [np.arange(at, min(rows, at + dice.randint(1, longest))) for at in starts]
        ids = np.concatenate(runs)
        check(dataset.take(ids, threads=dice.choice([1, 4])), expected, ids)
        if dice.random() < 0.1:
            dataset.drop_cached_data()


def epochs(dice, dataset, expected):
    ids = np.arange(len(dataset))
    if dice.random() < 0.3:
        ids = np.sort(np.random.default_rng(dice.getrandbits(32)).choice(ids, len(ids)))
        dataset = dataset.select(ids)
    shuffle = dice.choice([False, False, True, "blocks"])
    loader = pqfeed.Loader(
        dataset,
        len(ids) // dice.choice([1, 3, 7, 19]) + 1,
        shuffle=shuffle,
        threads=dice.choice([1, 3, 8]),
        prefetch=dice.choice([1, 2, 5]),
        **({"window": dice.choice(["1MiB", "8MiB"])} if shuffle == "blocks" else {}),
    )
    if dice.random() < 0.4:
        for batch in islice(loader, 1):  # an epoch that is abandoned
            check(batch, expected)
    seen = np.concatenate([check(batch, expected) for batch in loader])
    assert np.array_equal(np.sort(seen) if shuffle else seen, ids)


def storage_options(dice, folder):
    options = {"cache": dice.choice([0, 0, "2MiB"]), "map_cached": dice.random() < 0.7}
    options["keep_mapped"] = dice.choice([0, 0, "1GiB"]) if options["map_cached"] else 0
    if dice.random() < 0.3:
        for path in folder.iterdir():
            with open(path, "rb") as file:
                os.fsync(file.fileno())
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    if dice.random() < 0.4:
        try:
            pqfeed.Dataset(folder, direct_io=True).close()
            options["direct_io"] = True
        except pqfeed.StorageError as error:
            assert "direct I/O is not available" in str(error)
    return options


@pytest.mark.parametrize("seed", SEEDS)
def test_any_mix_of_access_delivers_what_was_written(tmp_path, seed):
    dice = random.Random(seed)
    expected, options = (write_by_hand if seed % 5 == 4 else write_with_arrow)(dice, tmp_path)

    def job(uses=(takes, epochs)):
        use, its_seed = dice.choice(uses), dice.random()
        return lambda dataset: use(random.Random(its_seed), dataset, expected)

    dataset = pqfeed.Dataset(tmp_path, **options, **storage_options(dice, tmp_path))
    with dataset, ThreadPoolExecutor(3) as pool:
        for running in [pool.submit(job(), dataset) for _ in range(4)]:
            running.result()
    # No amount is named for the rows of a take that are larger than the mean.
    ragged = any(isinstance(column, pa.Array) for column in expected.values())
    use = job([epochs]) if ragged else job()
    within_the_least_memory(tmp_path, options | storage_options(dice, tmp_path), use)
