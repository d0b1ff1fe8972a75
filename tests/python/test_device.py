"""device=. Without a GPU, the CUDA path runs with PyTorch's CUDA calls replaced."""

import contextlib
import dataclasses
import threading
import types
from unittest.mock import Mock

import pytest

import pqfeed


class Movable:
    def __init__(self, tensor):
        self.tensor = tensor

    def to(self, device):
        return Movable(self.tensor.to(device))


def delivered(numbered, transform, device="meta"):
    (batch,) = pqfeed.torch.IterableDataset(numbered, 100, transform=transform, device=device)
    return batch


def test_objects_with_their_own_to_are_moved_and_others_refused(torch, numbered):
    def transform(batch):
        rows = batch["id"]
        return {"own": [Movable(rows)], "plain": types.SimpleNamespace(rows=rows), "text": ["a"]}

    batch = delivered(numbered, transform)
    assert batch["own"][0].tensor.is_meta and batch["plain"].rows.is_meta
    opaque = type("Opaque", (), {"__init__": Movable.__init__})
    with pytest.raises(pqfeed.UsageError, match="tensors of a Opaque"):
        delivered(numbered, lambda batch: opaque(batch["id"]))


def test_cuda_gets_one_stream_and_tensors_that_can_be_pinned(torch, numbered, monkeypatch):
    def pin_memory(tensor):
        """As PyTorch's own does, which fails where elements share their memory."""
        return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype).copy_(tensor)

    def transform(batch):
        x = batch["x"]
        return x[:1].expand(3, 64), x[0].unfold(0, 4, 2), x.T, x[0, :3] > 1, x.sum(), x[:0], x, x

    streams = Mock()
    monkeypatch.setattr(torch.cuda, "Stream", streams)
    monkeypatch.setattr(torch.cuda, "current_stream", Mock())
    monkeypatch.setattr("pqfeed._device._SMALLEST_PINNED", 16)
    monkeypatch.setattr(torch.cuda, "device", contextlib.nullcontext)
    monkeypatch.setattr(torch.cuda, "stream", contextlib.nullcontext)
    monkeypatch.setattr(torch.Tensor, "pin_memory", pin_memory)
    monkeypatch.setattr(torch.Tensor, "to", lambda tensor, *_, **__: tensor)
    monkeypatch.setattr(torch.Tensor, "record_stream", Mock())
    expected = transform(pqfeed.torch.to_tensors(pqfeed.Dataset(numbered)[:]))
    for _ in range(2):
        dataset = pqfeed.torch.IterableDataset(numbered, 100, transform=transform, device="cuda:99")
        for batch in (*dataset, *dataset):
            torch.testing.assert_close(batch, expected, rtol=0, atol=0)
            assert batch[2].stride() == expected[2].stride()
    assert streams.call_count == 1


def test_only_one_batch_for_each_thread_waits_on_the_device(torch, numbered):
    begun = threading.Semaphore(0)
    options = {"threads": 3, "transform": lambda batch: begun.release(), "device": "meta"}
    batches = iter(pqfeed.torch.IterableDataset(numbered, 1, **options))
    next(batches)
    assert all(begun.acquire(timeout=30) for _ in range(4))
    assert not begun.acquire(timeout=0.05)


def test_a_dataclass_goes_to_the_device(torch, numbered):
    inputs = dataclasses.make_dataclass("Inputs", ["id", "x"], frozen=True)
    options = {"transform": lambda batch: inputs(**batch), "device": "meta"}
    (batch,) = pqfeed.torch.IterableDataset(numbered, 100, **options)
    assert batch.id.is_meta and batch.x.is_meta


def test_every_tensor_goes_to_the_device_after_the_transform(torch, varied):
    def transform(batch):
        return batch, [batch["tokens"].pad()[0]]

    dataset = pqfeed.torch.IterableDataset(varied[0], 4, transform=transform, device="meta")
    ((batch, [padded]),) = dataset
    tensors = [padded, batch["flag"], batch["nested"].values.values]
    tensors += [*vars(batch["maybe"]).values(), *vars(batch["tokens"]).values()]
    assert {tensor.device.type for tensor in tensors} == {"meta"}
    assert batch["words"] == varied[1]["words"].to_pylist()


@pytest.mark.filterwarnings("ignore")
def test_workers_cannot_use_a_device(torch, numbered):
    dataset = pqfeed.torch.IterableDataset(numbered, 4, device="meta")
    with pytest.raises(pqfeed.UsageError, match="num_workers=0"):
        list(torch.utils.data.DataLoader(dataset, batch_size=None, num_workers=1))


def test_batches_arrive_on_a_gpu(torch, numbered, varied):
    if not torch.cuda.is_available():
        pytest.skip("there is no GPU")
    sums = [b["x"].sum(1) for b in pqfeed.torch.IterableDataset(numbered, 2, device="cuda")]
    assert sums[0].is_cuda
    assert torch.cat(sums).tolist() == pqfeed.Dataset(numbered)[:]["x"].sum(1).tolist()
    (batch,) = pqfeed.torch.IterableDataset(varied[0], 4, device="cuda")
    assert pqfeed.to_rows(batch) == varied[1].to_pylist()
    assert batch["tokens"].pad()[0].tolist() == [[1, 2, 3], [0, 0, 0], [0, 0, 0], [4, 0, 0]]
    assert all(part.is_pinned() for part in vars(batch["tokens"].to("cpu").pin_memory()).values())
    expanded = delivered(numbered, lambda batch: batch["id"][:1].expand(3), "cuda")
    assert expanded.tolist() == [0, 0, 0]


def test_a_gpu_that_lags_gets_the_right_values(torch, numbered):
    if not torch.cuda.is_available():
        pytest.skip("there is no GPU")

    def transform(batch):
        x = batch["x"]
        return x[0, :3] > 1, x.bfloat16(), batch["id"].sum(), x.repeat(5000, 1), x.T, x[:0]

    busy = torch.ones(4096, 4096, device="cuda")
    late = []
    for batch in pqfeed.torch.IterableDataset(numbered, 1, transform=transform, device="cuda"):
        busy @ busy
        late.append([tensor.clone() for tensor in batch])
    expected = list(pqfeed.torch.IterableDataset(numbered, 1, transform=transform))
    torch.testing.assert_close(late, expected, rtol=0, atol=0, check_device=False)
