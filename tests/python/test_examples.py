"""The examples learn."""

import io
import json
import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

ROOT = Path(__file__).parents[2]

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.fixture
def example(torch, monkeypatch, capsys):
    """Runs one in this process, which has imported PyTorch. Returns its output and its figures."""

    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(ROOT / "examples" / name), run_name="__main__")
        output = capsys.readouterr().out
        return output, [float(figure) for figure in re.findall(r"epoch \d+: \w+ (\S+)", output)]

    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield run
    torch.set_num_threads(threads)


def test_the_denoiser_learns_and_resumes(example, tmp_path):
    random = np.random.default_rng(0)
    centres = {"t5_encodings": 0, "clip_encodings": 0, "mean": 2, "logvar": -2}
    columns = {
        name: pa.FixedSizeListArray.from_arrays(random.normal(centre, 0.1, 64 * 32), 32)
        for name, centre in centres.items()
    }
    pq.write_table(pa.table(columns), tmp_path / "flux.parquet")
    arguments = ("train_flux.py", tmp_path / "flux.parquet", "--checkpoint", tmp_path / "m.pt")
    _, first = example(*arguments, "--epochs=3")
    output, later = example(*arguments, "--epochs=5")
    assert (len(first), len(later), output[:8]) == (3, 2, "epoch 3:")
    assert later[-1] < 0.5 * first[0]


def test_the_language_model_learns_to_count_and_resumes(example, tmp_path):
    pytest.importorskip("transformers")
    random, paths = np.random.default_rng(0), [tmp_path / "a.parquet", tmp_path / "b.parquet"]
    for path in paths:
        rows = [(random.integers(31) + np.arange(random.integers(9, 60))) % 31 for _ in range(80)]
        pq.write_table(pa.table({"tokens": pa.array(rows, pa.list_(pa.uint16()))}), path)
    arguments = ("train_tokens.py", *paths, "--vocabulary=32", "--checkpoint", tmp_path / "m.pt")
    _, first = example(*arguments, "--epochs=1")
    output, later = example(*arguments, "--epochs=2")
    assert (len(first), len(later), output[:8]) == (1, 1, "epoch 1:")
    assert later[0] < 0.15 * np.log(32)


def test_the_chat_model_learns_only_the_answers(example, tmp_path):
    pytest.importorskip("transformers")
    noise = np.random.default_rng(0).integers(10**15, size=120)
    answer = {"role": "assistant", "content": "I see."}
    chats = [[{"role": "user", "content": str(number)}, answer] for number in noise]
    pq.write_table(pa.table({"messages": chats}), tmp_path / "chat.parquet")
    _, losses = example("train_chat.py", tmp_path, "--epochs=2")
    assert losses[-1] < 0.4  # the questions alone would cost over 1 a token


def write_images(folder, image_module):
    """As Hugging Face's push_to_hub lays them out. Sorted by label: the bright half's side."""
    random, names = np.random.default_rng(0), ["left", "top", "right"]
    features = {"image": {"_type": "Image"}, "label": {"names": names, "_type": "ClassLabel"}}
    (folder / "data").mkdir(parents=True)
    for split, count in {"train": 192, "test": 48}.items():
        images, labels = [], np.repeat(range(3), count // 3)
        for label in labels:
            pixels = random.integers(0, 128, (20, 24, 3), np.uint8)
            np.rot90(pixels, label)[:, :10] += 100
            image_module.fromarray(pixels).save(encoded := io.BytesIO(), "PNG")
            images.append({"bytes": encoded.getvalue(), "path": None})
        kind = pa.struct({"bytes": pa.binary(), "path": pa.string()})
        table = pa.table({"image": pa.array(images, kind), "label": labels})
        metadata = {"huggingface": json.dumps({"info": {"features": features}})}
        path = folder / "data" / f"{split}-00000-of-00001.parquet"
        pq.write_table(table.replace_schema_metadata(metadata), path, row_group_size=100)


def test_the_image_classifier_learns(example, tmp_path):
    write_images(tmp_path, pytest.importorskip("PIL.Image"))
    output, accuracies = example("train_images.py", tmp_path)
    assert "classes: left, top, right" in output
    assert accuracies[-1] > 0.95


def click_table(rows):
    """A click needs both a high count and an even category."""
    random = np.random.default_rng(0)
    counts, categories = random.integers(0, 20, (2, rows)), random.integers(0, 10, (2, rows))
    nulls = random.random((2, rows)) < 0.1
    columns = {"label": ((counts[0] > 3) & (categories[1] % 2 == 0) & ~nulls.any(0)).astype("i4")}
    for index in range(2):
        columns[f"dense_{index}"] = pa.array(counts[index], pa.int32(), mask=nulls[index])
        columns[f"sparse_{index}"] = pa.array(categories[index], mask=nulls[index])
    return pa.table(columns).sort_by("label")


def test_the_click_model_learns(example, tmp_path):
    pq.write_table(click_table(8000), tmp_path / "clicks.parquet", row_group_size=500)
    _, accuracies = example("train_clicks.py", tmp_path)
    assert accuracies[-1] > 0.95
