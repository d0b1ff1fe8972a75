"""One rank of a job that uses Accelerate and the transformers Trainer."""

import itertools
import os

import torch
import transformers
from accelerate import Accelerator, DataLoaderConfiguration
from common import dataset, example, ids, observed, refusal, report
from torch.utils.data import DataLoader

import pqfeed.torch

os.environ["ACCELERATE_USE_CPU"] = "true"
# The Trainer loads an optimizer onto "cpu:0" with several CPU ranks, which PyTorch does not know.
torch.serialization.register_package(0, lambda _: None, lambda storage, _: storage)
accelerator = Accelerator()
rank = accelerator.process_index
WORKERS = {"": {}, " with workers": {"num_workers": 2}}


def prepared(source, batch_size=None, config=None, **options):
    own = Accelerator(dataloader_config=DataLoaderConfiguration(**config or {}))
    return own.prepare(DataLoader(source, batch_size, **options))


def from_main_process(state):
    states = [state]
    torch.distributed.broadcast_object_list(states)
    return states[0]


def under_prepare():
    loader = prepared(dataset(8, rows=202))
    observed["prepare"] = [len(loader), ids(loader)]
    loader = accelerator.prepare(DataLoader(dataset(8), None))
    observed["padded"] = ids(loader)
    observed["gathered"] = [accelerator.gather_for_metrics(b["id"]).tolist() for b in loader]
    loader = prepared(dataset(rows=192, shuffle="blocks"), 8, {"dispatch_batches": False})
    observed["not dispatched"] = [len(loader), ids(loader)]
    for name, workers in WORKERS.items():
        source = dataset(8, rows=202, shuffle="blocks")
        loader = prepared(source, **workers)
        look = ids(itertools.islice(loader, 1))
        epochs = [ids(loader), ids(itertools.islice(loader, 3))]
        states, epochs[2:] = [], [[]]
        for batch in loader:
            epochs[2].append(batch["id"].tolist())
            states.append(from_main_process(source.state_dict()))
        epochs.append(ids(loader))
        resumed = []
        for step in (1, 12, 13):
            source = dataset(8, rows=202, shuffle="blocks")
            loader = prepared(source, **workers)
            source.load_state_dict(states[step - 1])
            resumed.append(ids(loader) + (ids(loader) if step < 13 else []))
        observed[f"prepared epochs{name}"] = {"look": look, "epochs": epochs, "resumed": resumed}
    observed["idle state"] = refusal(lambda: dataset(8).load_state_dict(source.state_dict()))
    loader = prepared(dataset(8, rows=202, shuffle="blocks"))
    loader.set_epoch(2)
    observed["skipped"] = ids(accelerator.skip_first_batches(loader, 4))
    observed["refusals"] = [
        refusal(lambda: list(prepared(dataset(8, rank=rank, world_size=2)))),
        refusal(lambda: list(prepared(dataset(8, columns=["id", "input_ids"])))),
        refusal(lambda: prepared(dataset(8), config={"use_stateful_dataloader": True})),
    ]


def under_the_process_group():
    loader = pqfeed.Loader("data.parquet", 8, columns=["id"])
    observed["own share"] = [ids(loader), loader.stats()["samples"]]
    disagreeing = {
        "seeds": dataset(8, rows=99, shuffle=True, seed=rank),
        "splits": pqfeed.Loader(loader.dataset.random_split([77, 126], seed=rank)[0]),
    }
    torch.distributed.barrier()
    for name, source in disagreeing.items():
        observed[name] = refusal(lambda source=source: list(source))
    observed["seeds with workers"] = refusal(
        lambda: list(DataLoader(disagreeing["seeds"], None, num_workers=1))
    )
    # Neither is a disagreement, and neither may wait for the other rank.
    two_seeds = [dataset(8, rows=98, shuffle=True, seed=seed) for seed in (1, 2)]
    observed["two seeds"] = len(ids(two_seeds[rank]))
    observed["alone"] = len(ids(dataset(8, rows=97, shuffle=True))) if rank else 0


class Recorder(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear, self.seen = torch.nn.Linear(4, 1), []

    def forward(self, id, x, labels=None):
        assert x.shape == (len(id), 4)
        self.seen.append(id.tolist())
        return {"loss": self.linear(x).square().mean(), "logits": id}


class OwnShareTrainer(transformers.Trainer):
    def get_train_dataloader(self):
        size, collate = self.args.train_batch_size, self.data_collator
        return DataLoader(self.train_dataset, size, collate_fn=collate)


class OwnBatchesTrainer(transformers.Trainer):
    def get_train_dataloader(self):
        return DataLoader(self.train_dataset, batch_size=None)


def make_trainer(kind, source, folder, **options):
    arguments = transformers.TrainingArguments(
        folder, num_train_epochs=3, save_steps=13, report_to="none", use_cpu=True, **options
    )
    return kind(Recorder(), arguments, train_dataset=source)


def under_the_trainer():
    variants = {
        "trainer": (transformers.Trainer, {}),
        "trainer with workers": (transformers.Trainer, {"dataloader_num_workers": 2}),
        "trainer with own shares": (OwnShareTrainer, {}),
        "trainer with own batches": (OwnBatchesTrainer, {}),
    }
    for name, (kind, options) in variants.items():
        runs = []
        for checkpoint in (None, 17, 26):
            batches = {"batch_size": 8, "even_steps": True} if kind is OwnBatchesTrainer else {}
            source = dataset(rows=202, shuffle="blocks", **batches)
            trainer = make_trainer(kind, source, name, **options)
            trainer.args.save_steps = 1 if checkpoint is None else 1000
            trainer.train(checkpoint and f"{name}/checkpoint-{checkpoint}")
            runs.append([trainer.model.seen, source.stats()["samples"]])
            torch.distributed.barrier()
        observed[name] = runs
    trainer = make_trainer(transformers.Trainer, None, "predicting")
    predicted = trainer.predict(dataset(columns=["id", "x", "label"]))
    observed["predicted"] = predicted.predictions.tolist()
    observed["stacked"] = refusal(make_trainer(transformers.Trainer, dataset(8), "stacked").train)


under_the_process_group()
under_prepare()
observed["accelerate example"] = [
    example("train_accelerate.py", "--checkpoint=saved", f"--epochs={epochs}") for epochs in (2, 3)
]
under_the_trainer()
observed["transformers example"] = example("train_transformers.py", "--vocabulary=16")
report(rank)
torch.distributed.barrier()
torch.distributed.destroy_process_group()
