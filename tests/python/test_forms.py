"""What can be done with a batch: padding, plain rows, and handing it to Arrow."""

import gc
import itertools
import pickle
import weakref

import numpy as np
import pyarrow as pa
import pytest

import pqfeed


def ragged(rows, dtype):
    """Made here and not read, so that it can hold nulls anywhere."""
    items = [item for row in rows for item in row or ()]
    values = np.array([item or 0 for item in items], dtype)
    if None in items:
        values = np.ma.MaskedArray(values, [item is None for item in items])
    offsets = np.cumsum([0] + [len(row or ()) for row in rows])
    return pqfeed.Ragged(values, offsets, np.array([row is not None for row in rows], bool))


@pytest.fixture(params=["numpy", "torch"])
def convert(request):
    if request.param == "numpy":
        return lambda rows: rows
    request.getfixturevalue("torch")
    return lambda rows: pqfeed.torch.to_tensors({"rows": rows})["rows"]


@pytest.mark.parametrize("dtype", ["int64", "uint16", "float32"])
def test_padding_equals_a_plain_loop(convert, dtype):
    random = np.random.default_rng(0)
    choices = itertools.product([0, 1, 6], [None, 0, 3, 9], ["left", "right"], [1, 4], [0, 0.3])
    for count, length, side, multiple, nulls in choices:
        rows = [random.integers(1, 99, random.integers(6)).tolist() for _ in range(count)]
        rows = [[None if random.random() < nulls else item for item in row] for row in rows]
        rows = [None if random.random() < nulls else row for row in rows]
        padded, mask = convert(ragged(rows, dtype)).pad(65535, length, side, multiple)

        kept = [(row or [])[:length] for row in rows]
        width = max(map(len, kept), default=0) if length is None else length
        width = -(-width // multiple) * multiple
        gaps = [[None] * (width - len(row)) for row in kept]
        lines = [r + g if side == "right" else g + r for r, g in zip(kept, gaps, strict=True)]
        assert (padded.shape, str(padded.dtype).removeprefix("torch.")) == ((count, width), dtype)
        assert padded.tolist() == [[item or 65535 for item in line] for line in lines]
        assert mask.tolist() == [[item is not None for item in line] for line in lines]


def test_lists_of_lists_are_padded_at_each_level(convert, varied):
    padded, mask = convert(pqfeed.Dataset(varied[0])[:]["nested"]).pad(-1)
    nothing = [[-1, -1], [-1, -1]]
    assert padded.tolist() == [[[1, -1], [2, 3]], nothing, nothing, [[4, -1], [-1, -1]]]
    assert mask.tolist() == (padded != -1).tolist()


@pytest.mark.parametrize(
    "options", [{"value": -100}, {"value": 0.5}, {"side": "up"}, {"multiple": 0}, {"length": -1}]
)
def test_bad_padding_is_refused(convert, options):
    with pytest.raises(pqfeed.UsageError):
        convert(ragged([[1], []], "uint16")).pad(**options)


def test_a_ragged_tensor_has_rows_and_moves(torch, varied):
    batch = pqfeed.torch.to_tensors(pqfeed.Dataset(varied[0])[:])
    tokens, nested = batch["tokens"], batch["nested"]
    assert (tokens.num_rows, tokens.row(-1).tolist(), tokens.row(2)) == (4, [4], None)
    assert [row.tolist() for row in nested.rows()] == varied[1]["nested"].to_pylist()
    with pytest.raises(IndexError):
        tokens.row(4)
    types = [part.dtype for part in vars(tokens.to(torch.float16)).values()]
    assert types == [torch.float16, torch.int64, torch.bool]
    moved = nested.to("meta", non_blocking=True)
    parts = [moved.offsets, moved.values.values, *vars(batch["maybe"].to(device="meta")).values()]
    assert {part.device.type for part in parts} == {"meta"}


def test_rows_equal_pyarrows(varied, torch):
    path, table = varied
    batch = pqfeed.Dataset(path)[:]
    (tensors,) = pqfeed.torch.IterableDataset(path, 4)
    for form in (batch, pickle.loads(pickle.dumps(batch)), tensors):
        assert pqfeed.to_rows(form) == table.to_pylist()
    assert pqfeed.to_rows(pqfeed.Dataset(path)[:0]) == []
    with pytest.raises(pqfeed.UsageError, match="takes a batch"):
        pqfeed.to_rows(pqfeed.Dataset(path)[0])


def test_masked_columns_are_ordinary_masked_arrays(varied):
    maybe = pqfeed.Dataset(varied[0])[:]["maybe"]
    assert vars(maybe).keys() == vars(np.ma.MaskedArray([1], [False])).keys()
    maybe[1], maybe[0] = 5, np.ma.masked
    assert (maybe.sum(), maybe.filled(-1).tolist()) == (8, [-1, 5, 3, -1])


@pytest.mark.parametrize("rows", [slice(None), slice(1, 3), slice(0)])
def test_pyarrow_and_polars_take_a_batch(varied, rows):
    path, table = varied
    batch = pqfeed.Dataset(path)[rows]
    record = pa.record_batch(pqfeed.to_arrow(batch))
    record.validate(full=True)
    assert record.to_pylist() == table.to_pylist()[rows]
    assert record.schema.field("bits").type == pa.list_(pa.uint16(), 2)
    frame = pytest.importorskip("polars").DataFrame(pqfeed.to_arrow(batch))
    assert frame.to_dicts() == table.to_pylist()[rows]


def test_arrow_shares_the_values_and_lets_go_of_them():
    values = np.arange(24.0).reshape(2, 3, 4).copy()
    expected, address, alive = values.tolist(), values.ctypes.data, weakref.ref(values)
    pqfeed.to_arrow({"x": values}).__arrow_c_array__()  # capsules that nobody takes
    table = pa.table(pqfeed.to_arrow({"x": values, "y": ragged([[1, None], None], "int8")}))
    del values
    gc.collect()
    assert table["x"].chunk(0).buffers()[-1].address == address
    assert table.to_pydict() == {"x": expected, "y": [[1, None], None]}
    del table
    assert alive() is None


@pytest.mark.parametrize(
    ("batch", "error"),
    [
        ({"a": np.zeros(1), "b": np.zeros(2)}, pqfeed.UsageError),
        ({"a": pqfeed.Ragged(np.zeros(1), np.array([0, 2]))}, pqfeed.UsageError),
        ({"a": ["text"]}, TypeError),
    ],
)
def test_what_arrow_could_not_read_is_refused(batch, error):
    with pytest.raises(error):
        pqfeed.to_arrow(batch)


@pytest.mark.parametrize("side", ["left", "right"])
def test_padding_passes_gradients_on(torch, side):
    values = torch.arange(6.0, requires_grad=True)
    offsets = torch.tensor([0, 4, 4, 6])
    padded, mask = pqfeed.torch.RaggedTensor(values, offsets, None).pad(-1, 3, side)
    plain = pqfeed.torch.RaggedTensor(values.detach(), offsets, None).pad(-1, 3, side)
    torch.testing.assert_close((padded, mask), plain)
    padded.sum().backward()
    assert values.grad.tolist() == [1, 1, 1, 0, 1, 1]
