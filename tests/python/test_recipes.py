"""Mixes, packing, buckets and the transform's context."""

import itertools
import pickle
import warnings
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from python.recipes import (
    SEPARATOR,
    SHUFFLES,
    STOPS,
    contents,
    on_ranks,
    saved,
    split_words,
    tokens_in,
    write_source,
)

import pqfeed

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    folder, generator = tmp_path_factory.mktemp("sources"), np.random.default_rng(0)
    lengths = [
        generator.lognormal(3, 0.9, 3000).astype(int).clip(0, 500),
        generator.integers(80, 120, 600),
        np.full(50, 4),
    ]
    paths = [write_source(folder / str(n), 10_000 * n, own) for n, own in enumerate(lengths)]
    return [pqfeed.Dataset(path) for path in paths]


def write(path, **columns):
    pq.write_table(pa.table(columns), path)
    return pqfeed.Dataset(path)


def joined(loader, name):
    return np.concatenate([batch[name] for batch in loader])


@pytest.mark.parametrize("shuffle", SHUFFLES)
def test_every_stretch_has_the_shares_on_every_rank(sources, shuffle):
    mixed = pqfeed.mix(sources, [7, 2, 1], "all_exhausted", source_column="from")
    for loader in on_ranks(mixed, 3, 16, shuffle=shuffle):
        batches = list(loader)
        assert len(batches) == len(loader)
        origins = joined(batches, "from")
        assert (origins == joined(batches, "id") // 10_000).all()
        for source, share in enumerate([70, 20, 10]):
            counts = np.convolve(origins == source, np.ones(100), "valid")
            assert np.abs(counts - share).max() <= 2


@pytest.mark.parametrize("shuffle", SHUFFLES)
@pytest.mark.parametrize(
    ("stop", "rows"),
    [*zip(STOPS, [[250, 100, 50], [3000, 1200, 600], [3000, 600, 50]], strict=True)],
)
def test_the_stop_rules(sources, shuffle, stop, rows):
    loaders = on_ranks(
        pqfeed.mix(sources, [5, 2, 1], stop), 2, 32, shuffle=shuffle, even_steps=True
    )
    ids = np.concatenate([joined(loader, "id") for loader in loaders])
    for index, (source, count) in enumerate(zip(sources, rows, strict=True)):
        times = Counter(ids[ids // 10_000 == index].tolist())
        assert (times.total(), len(times)) == (count, min(count, len(source)))
        assert len(set(times.values())) == 1
    assert loaders[0].dropped_samples == 3650 - len(set(ids))
    again = joined(loaders[0], "id")
    assert np.array_equal(again, ids[: len(again)]) == (shuffle is False)


@pytest.mark.parametrize("shuffle", SHUFFLES[1:])
def test_ranks_that_are_whole_rounds_apart_get_other_rows(sources, shuffle):
    mixed = pqfeed.mix([sources[0].select(slice(1200)), sources[1]], [1, 1], STOPS[1])
    loaders = on_ranks(mixed, 2, 20, shuffle=shuffle, window=200_000)
    first, second = (joined(loader, "id").reshape(-1, 20) for loader in loaders)
    assert sum(len({*a} & {*b}) for a, b in zip(first, second, strict=True)) < 30


def test_shares_of_tokens(sources):
    views = [sources[0].select(np.diff(sources[0][:]["tokens"].offsets) > 20), sources[1]]
    tokens = joined_values(pqfeed.Loader(pqfeed.mix(views, [1, 3], by="tokens"), 64, shuffle=True))
    assert np.mean(tokens < 10_000_000) == pytest.approx(0.25, abs=0.02)


def write_lengths(path, value, lengths):
    offsets = np.r_[0, np.cumsum(lengths)].astype(np.int32)
    tokens = pa.ListArray.from_arrays(offsets, np.full(offsets[-1], value, np.int8))
    pq.write_table(pa.table({"tokens": tokens}), path, row_group_size=10_000)
    return pqfeed.Dataset(path)


@pytest.mark.parametrize("runs", [1, 64])
def test_shares_of_tokens_from_a_source_that_is_sorted_by_length(tmp_path, runs):
    lengths = np.tile(np.linspace(1, 100, 65_536 // runs).astype(int), runs)
    parts = [
        write_lengths(tmp_path / "sorted.parquet", 1, lengths),
        write_lengths(tmp_path / "even.parquet", 0, np.full(60_000, 50)),
    ]
    mixed = pqfeed.mix(parts, [1, 3], by="tokens")
    for shuffle in ("blocks", True):
        for loader in on_ranks(mixed, 4, 2000, shuffle=shuffle):
            shares = [np.mean(batch["tokens"].values) for batch in loader]
            assert shares == pytest.approx([0.25] * len(loader), abs=0.03)
    for shuffle in (False, "files"):
        with pytest.raises(pqfeed.UsageError, match=r"source 0 differs by 5\d%.*blocks"):
            pqfeed.Loader(mixed, 8, shuffle=shuffle)
    assert len(pqfeed.Loader(pqfeed.mix(parts, [1, 3]), 1000)) == 80


@pytest.mark.parametrize("rows", [300, 600, 2000, 100_000])
def test_lengths_with_a_long_tail_need_no_shuffle(tmp_path, rows):
    for seed in range(5):
        lengths = np.random.default_rng(seed).lognormal(2, 1.5, rows).astype(int)
        parts = [
            write_lengths(tmp_path / f"tail-{seed}.parquet", 1, lengths),
            write_lengths(tmp_path / f"even-{seed}.parquet", 0, np.full(rows, 30)),
        ]
        tokens = joined_values(pqfeed.Loader(pqfeed.mix(parts, [1, 1], by="tokens"), 1000))
        assert np.mean(tokens) == pytest.approx(0.5, abs=0.02)


@pytest.mark.parametrize("place", [0, 123_000, 398_000])
def test_a_small_part_with_long_rows_counts_for_the_shares(tmp_path, place):
    lengths = np.random.default_rng(0).integers(1, 20, 400_000)
    lengths[place : place + 2000] = 2000
    parts = [
        write_lengths(tmp_path / "uneven.parquet", 1, lengths),
        write_lengths(tmp_path / "even.parquet", 0, np.full(400_000, 20)),
    ]
    loader = pqfeed.Loader(pqfeed.mix(parts, [1, 1], by="tokens"), 10_000, shuffle=True)
    assert np.mean(joined_values(loader)) == pytest.approx(0.5, abs=0.005)


def joined_values(loader):
    return np.concatenate([batch["tokens"].values for batch in loader])


def test_a_mix_keeps_every_form_of_column(varied, tmp_path):
    path, table = varied
    pq.write_table(table.take([0, 2]).select(table.column_names[::-1]), tmp_path / "part.parquet")
    parts = [pqfeed.Dataset(tmp_path / "part.parquet"), pqfeed.Dataset(path)]
    for size in (1, 4):
        mixed = pqfeed.mix(parts, [1, 2], STOPS[2])
        rows = [row for batch in pqfeed.Loader(mixed, size) for row in pqfeed.to_rows(batch)]
        assert rows == table.take([0, 0, 1, 2, 2, 3]).to_pylist()


def test_sources_that_cannot_be_mixed(sources, tmp_path):
    empty = sources[0].select([])
    assert (
        len(joined(pqfeed.Loader(pqfeed.mix([empty, sources[2]], [0, 1], STOPS[1]), 7), "id")) == 50
    )
    for arguments, words in [
        (([empty, sources[2]], [1, 1]), "source 0 has no samples"),
        ((sources, [0, 0, 0]), "one above 0"),
        ((sources, [1, -1, 1]), "at least 0"),
        ((sources, [1, float("nan"), 1]), "at least 0"),
        ((sources, [1, 1]), "2 weights for 3"),
        ((sources, [1, 1, 1], "never"), "first_exhausted"),
        ((sources, [1, 1e-30, 1], STOPS[1]), "never be exhausted"),
        ((sources, [1, 1, 1], STOPS[0], "id"), "no length"),
        (([sources[0], write(tmp_path / "a.parquet", id=[1])], [1, 1]), "the same columns"),
        (([tmp_path / "a.parquet", write(tmp_path / "b.parquet", id=[0.5])], [1, 1]), "cast"),
    ]:
        with pytest.raises(pqfeed.UsageError, match=words):
            pqfeed.Loader(pqfeed.mix(*arguments))


def test_sources_share_one_budget_and_a_mix_can_be_pickled(sources):
    paths = [[file.path for file in source.files] for source in sources[:2]]
    mixed = pqfeed.mix([pqfeed.Dataset(own, memory="64MiB") for own in paths], [1, 1])
    loader = pqfeed.Loader(mixed, 50, shuffle="blocks", window="1MiB")
    copy = pickle.loads(pickle.dumps(loader))
    assert list(map(contents, loader)) == list(map(contents, copy))
    assert loader.stats()["memory"]["limit_bytes"] == 64 << 20
    default = sources[0].stats()["memory"]["limit_bytes"]
    assert default - 3 < pqfeed.mix(sources, [1, 1, 1]).stats()["memory"]["limit_bytes"] <= default


@pytest.mark.parametrize("tokenize", [None, split_words])
def test_concat_is_the_documents_end_to_end(sources, tokenize):
    pack = pqfeed.Pack(["tokens", "labels"], 50, separator=SEPARATOR, pad=-1, tokenize=tokenize)
    loader = pqfeed.Loader(sources[0], 8, pack=pack)
    batches = list(loader)
    assert list(batches[0]) == ["tokens", "labels", "position_ids", "segment_ids"]
    assert {column.shape for batch in batches for column in batch.values()} == {(8, 50)}
    documents = [[*row, SEPARATOR] for row in sources[0][:]["tokens"].tolist()]
    whole = np.concatenate(documents)
    padding = -len(whole) % 400
    assert joined(batches, "tokens").ravel().tolist() == [*whole, *[-1] * padding]
    labels = np.where(whole == SEPARATOR, SEPARATOR, -whole)
    assert joined(batches, "labels").ravel().tolist() == [*labels, *[-1] * padding]
    within = np.concatenate([np.arange(len(row)) for row in documents])
    positions = np.minimum(within, np.arange(len(whole)) % 50)
    assert joined(batches, "position_ids").ravel().tolist() == [*positions, *[0] * padding]
    starts = np.pad(positions == 0, (0, padding)).reshape(-1, 50)
    segments = starts.cumsum(1).ravel()[: len(whole)]
    assert joined(batches, "segment_ids").ravel().tolist() == [*segments, *[0] * padding]
    counts = [loader.stats()[key] for key in ("tokens", "padded_tokens", "dropped_tokens")]
    assert counts == [len(whole), padding, 0]


def test_best_fit_cuts_only_long_documents_and_pads_little(sources):
    pack = pqfeed.Pack("tokens", 128, "best_fit")
    loader = pqfeed.Loader(sources[0], 4, shuffle="blocks", pack=pack)
    batches = list(loader)
    assert Counter(itertools.chain(*map(contents, batches))) == tokens_in(sources[0])
    is_first = (joined(batches, "position_ids") == 0) & (joined(batches, "segment_ids") > 0)
    assert (joined(batches, "tokens")[is_first] % 1000 % 128 == 0).all()
    assert loader.stats()["padded_tokens"] < 0.02 * loader.stats()["tokens"]


@pytest.mark.parametrize("strategy", ["concat", "best_fit"])
@pytest.mark.parametrize("ranks", [1, 3])
@pytest.mark.parametrize("drop_last", [None, True])
def test_ranks_take_the_same_steps_and_count_what_they_drop(sources, strategy, ranks, drop_last):
    pack = pqfeed.Pack("tokens", 64, strategy)
    loaders = on_ranks(sources[0], ranks, 5, pack=pack, drop_last=drop_last)
    steps = [[(batch, saved(loader)) for batch in loader] for loader in loaders]
    assert len({len(own) for own in steps}) == 1
    delivered = Counter(token for own in steps for batch, _ in own for token in contents(batch))
    dropped = sum(loader.stats()["dropped_tokens"] for loader in loaders)
    assert delivered <= tokens_in(sources[0])
    assert delivered.total() + dropped == tokens_in(sources[0]).total()
    assert (dropped > 0) == bool(drop_last)
    if drop_last:
        assert all(batch["segment_ids"][:, 0].all() for own in steps for batch, _ in own)
    for later in (loaders[0], pqfeed.Loader(sources[0], 2, pack=pack)):
        later.load_state_dict([own[-1][1] for own in steps])
        assert later.epoch == 1


def test_masks_get_values_of_their_own(tmp_path):
    mask = pa.array([[True], None, [False, True]])
    dataset = write(tmp_path / "a.parquet", input_ids=[[5], None, [6, 7]], mask=mask)
    for options, expected in [
        ({"separator": 300, "pad": 300}, [[5, 300, 6, 7, 300, 300], [1, 0, 0, 1, 0, 0]]),
        ({"separator": {"input_ids": 9, "mask": 1}}, [[5, 9, 6, 7, 9, 0], [1, 1, 0, 1, 1, 0]]),
    ]:
        [batch] = pqfeed.Loader(dataset, pack=pqfeed.Pack(["input_ids", "mask"], 6, **options))
        assert [batch["input_ids"][0].tolist(), batch["mask"][0].tolist()] == expected


@pytest.mark.parametrize("tokenize", [None, dict])
def test_padding_is_never_a_label_or_part_of_a_mask(tmp_path, tokenize):
    dataset = write(tmp_path / "a.parquet", mask=[[1]], labels=[[5]], input_ids=[[5]])
    for options, expected in [
        ({}, [[1, 0, 0], [5, -100, -100], [5, 0, 0]]),
        ({"separator": 2, "pad": 1}, [[1, 0, 0], [5, 2, -100], [5, 2, 1]]),
        ({"separator": {"input_ids": 2}, "pad": {"mask": 7}}, [[1, 0, 7], [5, 2, -100], [5, 2, 0]]),
        ({"pad": {"labels": 0}}, [[1, 0, 0], [5, 0, 0], [5, 0, 0]]),
    ]:
        pack = pqfeed.Pack(["mask", "labels", "input_ids"], 3, tokenize=tokenize, **options)
        [batch] = pqfeed.Loader(dataset, pack=pack)
        assert [batch[name][0].tolist() for name in pack.columns] == expected
    [batch] = pqfeed.Loader(dataset, pack=pqfeed.Pack(["labels", "mask"], 2, tokenize=tokenize))
    assert batch["labels"].tolist() == [[5, -100]]


def test_advice_where_drop_last_would_read_much_first(sources):
    endless = pqfeed.mix(sources[:2], [1e-6, 1], STOPS[1])
    options = {"pack": pqfeed.Pack("tokens", 64), "rank": 0, "world_size": 2}
    with pytest.warns(UserWarning, match="Leave out drop_last"):
        pqfeed.Loader(endless, drop_last=True, **options)
    with warnings.catch_warnings(action="error"):
        pqfeed.Loader(endless, drop_last=True, max_steps=100, **options)
        pqfeed.Loader(endless, **options)


def test_what_cannot_be_packed(tmp_path):
    small = pa.array([[1], [2]], pa.list_(pa.uint8()))
    columns = {"a": [[1], [2, 3]], "b": small, "holes": [[1], [None]], "text": ["x", "y"]}
    dataset = write(tmp_path / "a.parquet", none=pa.array([[], []], small.type), **columns)
    for pack, words in [
        (pqfeed.Pack(["a", "b"], 4), "sample 1 has 2 values in column 'a' and 1 in 'b'"),
        (pqfeed.Pack("b", 4, separator=256), "cannot hold"),
        (pqfeed.Pack("holes", 4), "sample 1 has a null"),
        (pqfeed.Pack("text", 4), "tokenize"),
        (pqfeed.Pack("c", 4), "no column 'c'"),
        (pqfeed.Pack("none", 4), "no steps"),
        (pqfeed.Pack("c", 4, tokenize=lambda _: {"d": []}), r"columns \['c'\]"),
        (pqfeed.Pack("c", 4, tokenize=lambda _: {"c": [[1]]}), "each of the 2 rows"),
        (pqfeed.Pack("c", 4, tokenize=lambda batch: {"c": batch["text"].tolist()}), "numbers"),
    ]:
        with pytest.raises(pqfeed.UsageError, match=words):
            list(pqfeed.Loader(dataset, pack=pack))


def test_a_tokenizer_that_fails_once_loses_nothing(sources):
    calls = itertools.count()

    def flaky(batch):
        if next(calls) == 2:
            raise KeyError("once")
        return split_words(batch)

    options = {"shuffle": "blocks", "window": 200_000}
    batches = iter(
        pqfeed.Loader(sources[1], 9, pack=pqfeed.Pack("tokens", 99, tokenize=flaky), **options)
    )
    found = []
    with pytest.raises(KeyError, match="once"):
        found.extend(map(contents, batches))
    found.extend(map(contents, batches))
    assert found == [
        *map(contents, pqfeed.Loader(sources[1], 9, pack=pqfeed.Pack("tokens", 99), **options))
    ]


def test_single_sequences_go_through_a_data_loader(torch, sources):
    pack = pqfeed.Pack("tokens", 16)
    samples = pqfeed.torch.IterableDataset(sources[2], pack=pack)
    batches = list(torch.utils.data.DataLoader(samples, batch_size=5))
    assert [tuple(batch["tokens"].shape) for batch in batches] == [(5, 16), (5, 16), (3, 16)]
    assert Counter(itertools.chain(*map(contents, batches))) == tokens_in(sources[2])
    flat = torch.utils.data.DataLoader(samples, 5, collate_fn=pqfeed.torch.padding_free)
    assert [batch["input_ids"][0].tolist() for batch in flat] == list(map(contents, batches))


@pytest.mark.parametrize("attention", ["sdpa", "eager"])
def test_the_loss_is_that_of_the_unpacked_documents(torch, tmp_path, attention):
    transformers = pytest.importorskip("transformers")
    generator = np.random.default_rng(0)
    documents = [generator.integers(1, 50, length).tolist() for length in (5, 17, 2, 9, 30, 11)]
    dataset = write(tmp_path / "a.parquet", input_ids=documents)
    pack = pqfeed.Pack("input_ids", 32, "best_fit")
    [packed] = pqfeed.torch.IterableDataset(
        dataset, 4, pack=pack, transform=pqfeed.torch.padding_free
    )

    pieces = packed["input_ids"][0].split(packed["cu_seq_lens_q"].diff().tolist())
    assert sorted(piece.tolist() for piece in pieces) == sorted(documents)
    collate = transformers.DataCollatorWithFlattening(
        return_flash_attn_kwargs=True, return_seq_idx=True
    )
    expected = collate([{"input_ids": piece.tolist()} for piece in pieces])
    assert packed.keys() == expected.keys()
    for key, value in expected.items():
        assert type(packed[key]) is type(value)
        torch.testing.assert_close(packed[key], value)

    torch.manual_seed(0)
    sizes = {
        "hidden_size": 16,
        "intermediate_size": 16,
        "num_hidden_layers": 2,
        "num_attention_heads": 2,
    }
    config = transformers.LlamaConfig(
        vocab_size=50,
        initializer_range=0.5,
        use_cache=False,
        attn_implementation=attention,
        **sizes,
    )
    model = transformers.LlamaForCausalLM(config)
    with torch.no_grad():
        sums = [model(piece[None], labels=piece[None]).loss * (len(piece) - 1) for piece in pieces]
        alone = sum(sums).item() / sum(len(piece) - 1 for piece in pieces)
        assert model(**packed).loss.item() == pytest.approx(alone, rel=1e-5)
        leaking = model(packed["input_ids"], labels=packed["labels"]).loss.item()
    assert leaking != pytest.approx(alone, rel=1e-3)


def test_the_trainer_resumes_packing_exactly_or_refuses(torch, tmp_path):
    transformers = pytest.importorskip("transformers")
    dataset = write(tmp_path / "a.parquet", input_ids=[[row] * 3 for row in range(16)])

    def train(step=None, **options):
        seen = []

        class Model(torch.nn.Linear):
            def forward(self, input_ids, **_):
                seen.append(input_ids.tolist())
                return {"loss": self.weight.sum()}

        options |= {"max_steps": 7, "save_steps": 3, "per_device_train_batch_size": 2}
        transformers.Trainer(
            Model(1, 1),
            transformers.TrainingArguments(
                tmp_path, remove_unused_columns=False, use_cpu=True, report_to=[], **options
            ),
            pqfeed.torch.padding_free,
            pqfeed.torch.IterableDataset(dataset, shuffle=True, pack=pqfeed.Pack("input_ids", 6)),
        ).train(step and str(tmp_path / f"checkpoint-{step}"))
        return seen

    whole = train()
    with pytest.raises(pqfeed.UsageError, match="after the first epoch"):
        train(6)
    assert len(train(6, ignore_data_skip=True)) == 1
    assert train(3) == whole[3:]


@pytest.mark.parametrize("shuffle", SHUFFLES)
def test_buckets_pad_little_and_keep_ranks_alike(sources, shuffle):
    loaders = on_ranks(sources[0], 3, shuffle=shuffle, bucket=pqfeed.Bucket("tokens", 500))
    steps = [list(loader) for loader in loaders]
    assert sorted(np.concatenate([joined(own, "id") for own in steps])) == [*range(3000)]
    lengths = [[np.diff(batch["tokens"].offsets) for batch in own] for own in steps]
    longest = np.array([[rows.max() for rows in own] for own in lengths])
    sizes = longest * [list(map(len, own)) for own in lengths]
    assert sizes.max() <= 500
    assert tokens_in(sources[0]).total() > 0.9 * sizes.sum()
    assert (
        sum(loader.stats()["padded_tokens"] for loader in loaders)
        == sizes.sum() - tokens_in(sources[0]).total()
    )
    assert np.median(longest.max(0) / longest.min(0).clip(1)) < 1.3
    assert longest.std() > 20


def test_buckets_of_wide_rows_keep_to_the_window(tmp_path):
    path, rows = tmp_path / "a.parquet", 3000
    table = pa.table(
        {"text": [[0] * (row % 9) for row in range(500)], "image": [bytes(50_000)] * 500}
    )
    with pq.ParquetWriter(path, table.schema, use_dictionary=False) as writer:
        for _ in range(rows // 500):
            writer.write_table(table, 50)
    options = {"bucket": pqfeed.Bucket("text", 256), "memory": "96MiB", "threads": 1}
    loader = pqfeed.Loader(path, window="16MiB", **options)
    assert sum(len(batch["text"]) for batch in loader) == rows
    with pytest.raises(pqfeed.BudgetError, match="smaller window"):
        list(pqfeed.Loader(path, **options))
    with pytest.raises(pqfeed.UsageError, match="the window"):
        pqfeed.Loader(path, **options).load_state_dict(saved(loader))


def test_a_row_above_the_budget_is_named(sources):
    mixed = pqfeed.mix([sources[2], sources[1]], [1, 1])
    with pytest.raises(
        pqfeed.UsageError, match=r"sample 0 of source 1 has \d+ values in column 'tokens'"
    ):
        list(pqfeed.Loader(mixed, bucket=pqfeed.Bucket("tokens", 50)))


def test_a_context_repeats_with_any_threads_and_after_a_resume(make, sources):
    def note(batch, context):
        assert (context.ids == np.asarray(batch["id"])).all()
        return context.epoch, context.step, context.rng.random()

    def loader(**options):
        return make(sources[0], 100, shuffle="blocks", transform=note, **options)

    first = loader(threads=1)
    notes, states = zip(*[(one, saved(first)) for _ in range(2) for one in first], strict=True)
    assert [one[:2] for one in notes] == [*itertools.product(range(2), range(30))]
    later = loader(threads=4)
    later.load_state_dict(states[11])
    assert (*later, *later) == notes[12:]
    others = [*loader(seed=1), *loader(rank=1, world_size=2)]
    assert len({one[2] for one in [*notes, *others]}) == len(notes) + len(others)
    optional = make(sources[2], 50, transform=lambda batch, scale=2: scale)
    assert list(optional) == [2]
