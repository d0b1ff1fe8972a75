import pickle
import uuid

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xxhash

import pqfeed

WORDS = ["fr", "de", "", "é", "x" * 3000, None]
NUMBERS = [-1, 0, 7, 2**31 - 1, None]


def code(value, codes):
    """As the manual defines it."""
    if isinstance(value, list):
        return [code(item, codes) for item in value]
    if isinstance(codes, list):
        return codes.index(value) if value in codes else len(codes)
    if value is None:
        return 0
    key = value.encode() if isinstance(value, str) else (value % 2**64).to_bytes(8, "little")
    return xxhash.xxh64_intdigest(key) % codes


@pytest.fixture(scope="module")
def categories(tmp_path_factory):
    """Files in each encoding, of which the last lacks two columns; and their rows."""
    folder, rng, rows = tmp_path_factory.mktemp("categories"), np.random.default_rng(0), []

    def draw(values, count):
        return [values[index] for index in rng.integers(len(values), size=count)]

    deltas = {"word": "DELTA_BYTE_ARRAY", "number": "DELTA_BINARY_PACKED"}
    lengths = {"word": "DELTA_LENGTH_BYTE_ARRAY", "number": "BYTE_STREAM_SPLIT"}
    for year, (site, options) in enumerate(
        [
            ("de", {"dictionary_pagesize_limit": 100, "write_batch_size": 1200}),
            ("en", {"use_dictionary": False, "compression": "none"}),
            ("fr", {"use_dictionary": False, "column_encoding": deltas}),
            ("it", {"use_dictionary": False, "column_encoding": lengths}),
            (None, {}),
        ]
    ):
        columns = {
            "word": draw(WORDS, 2500),
            "number": pa.array(draw(NUMBERS, 2500), pa.int32() if year % 2 else pa.int64()),
            "words": [draw(WORDS[:4] + WORDS[5:], count) for count in rng.integers(4, size=2500)],
            "numbers": [draw(NUMBERS, count) for count in rng.integers(4, size=2500)],
            "large": pa.array(draw([1, 2**64 - 1], 2500), pa.uint64()),
        }
        table = pa.table(columns).drop_columns([] if site else ["word", "number"])
        path = folder / f"year={year}" / f"site={site or '__HIVE_DEFAULT_PARTITION__'}"
        path.mkdir(parents=True)
        pq.write_table(table, path / "0.parquet", **options)
        others = {"word": None, "number": None, "year": year, "site": site}
        rows += [others | row for row in table.to_pylist()]
    return folder, rows


LISTS = {
    "word": ["de", "é", "x" * 3000, "unseen"],
    "words": ["", "fr"],
    "site": ["fr", "de"],
    "number": [7, -1, 2**64 - 1],
    "numbers": [2**31 - 1, 0],
    "year": [3, 1],
    "large": [-1, 2**64 - 1],
}


@pytest.mark.parametrize("codes", [LISTS, dict.fromkeys(LISTS, 100_003)], ids=["lists", "hashes"])
def test_codes_are_places_in_a_list_or_hashes(categories, codes):
    folder, rows = categories
    dataset = pickle.loads(pickle.dumps(pqfeed.Dataset(folder, codes=codes)))
    assert {(column.dtype, column.nullable) for column in dataset.columns} == {("int64", False)}
    expected = [{name: code(row[name], codes[name]) for name in codes} for row in rows]
    assert pqfeed.to_rows(dataset[:]) == expected
    ids = np.random.default_rng(1).integers(len(rows), size=2000)
    assert pqfeed.to_rows(dataset.take(ids)) == [expected[index] for index in ids]
    for shuffle in (True, "blocks"):
        (batch,) = pqfeed.Loader(dataset, len(rows), shuffle=shuffle)
        assert sorted(map(repr, pqfeed.to_rows(batch))) == sorted(
            map(repr, pqfeed.to_rows(dataset[:]))
        )


def test_stacks_casts_and_fills_take_codes_and_filters_take_values(categories):
    folder, rows = categories
    codes = {"word": ["fr"], "site": 50, "number": 9}
    batch = pqfeed.Dataset(
        folder,
        ["number"],
        codes=codes,
        cast={"number": "int16"},
        fill={"number": 9},
        stack={"all": pqfeed.Stack(["word", "site", "number"], "int32", fill=-1)},
        filters=[("word", "not in", ["de"])],
    )[:]
    rows = [row for row in rows if row["word"] != "de"]
    assert (batch["all"].dtype, batch["number"].dtype) == (np.int32, np.int16)
    assert batch["all"].tolist() == [
        [code(row[name], codes[name]) for name in codes] for row in rows
    ]
    assert batch["number"].tolist() == [
        9 if row["number"] is None else code(row["number"], 9) for row in rows
    ]


def test_uuids_and_columns_that_are_null_in_some_files_or_in_all(tmp_path):
    name = uuid.UUID(int=0xABC << 100)
    names = pa.array([name.bytes, bytes(16)], pa.uuid())
    for file, word in enumerate([pa.nulls(2), ["fr", "de"]]):
        table = pa.table({"name": names, "word": word, "none": pa.nulls(2)})
        (tmp_path / "site=__HIVE_DEFAULT_PARTITION__").mkdir(exist_ok=True)
        pq.write_table(table, tmp_path / "site=__HIVE_DEFAULT_PARTITION__" / f"{file}.parquet")
    codes = {"name": [str(name)], "word": ["de"], "none": ["a", "b"], "site": ["fr"]}
    stack = {"all": pqfeed.Stack(list(codes), "int8")}
    batch = pqfeed.Dataset(tmp_path, [], codes=codes, stack=stack)[:]
    assert batch["all"].T.tolist() == [[0, 1, 0, 1], [1, 1, 1, 0], [2] * 4, [1] * 4]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"codes": {"text": ["a", "b", "a"]}}, "twice, at places 0 and 2"),
        ({"codes": {"text": [1]}}, "must list strings"),
        ({"codes": {"maybe": [1, None]}}, "must list integers"),
        ({"codes": {"text": {"a", "b"}}}, "whose order gives the codes"),
        ({"codes": {"text": "ab"}}, "a list of values"),
        ({"codes": {"text": []}}, "is empty"),
        ({"codes": {"text": 0}}, "codes"),
        ({"codes": {"text": True}}, "a list of values"),
        ({"codes": {"text": 129}, "cast": {"text": "int8"}}, "up to 128, which is too many"),
        (
            {"codes": {"text": 2**24 + 2}, "stack": {"all": pqfeed.Stack(["text"], "float32")}},
            "too many for float32",
        ),
        ({"codes": {"half": 5}}, "only strings and integers"),
        ({"codes": {"text": 5}, "columns": ["flag"]}, "not among those read"),
        ({"codes": {"text": 5}, "reader": "handle"}, "use paged"),
    ],
)
def test_wrong_codes_are_named(varied, options, message):
    with pytest.raises((pqfeed.UsageError, TypeError), match=message):
        pqfeed.Dataset(varied[0], **options)
