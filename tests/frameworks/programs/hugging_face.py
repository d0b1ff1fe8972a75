"""One rank of a job that uses Accelerate and the transformers Trainer."""

import itertools
import os
import pickle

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
rank, ranks = accelerator.process_index, accelerator.num_processes
WORKERS = {"": {}, " with workers": {"num_workers": 2}}


def prepared(source, batch_size=None, config=None, **options):
    own = Accelerator(dataloader_config=DataLoaderConfiguration(**config or {}))
    return own.prepare(DataLoader(source, batch_size, **options))


def under_prepare():
    loader = prepared(dataset(8, rows=202))
    observed["prepare"] = [len(loader), ids(loader)]
    loader = prepared(dataset(rows=192, shuffle="blocks"), 8, {"dispatch_batches": False})
    observed["not dispatched"] = [len(loader), ids(loader)]
    for name, workers in WORKERS.items():
        source = dataset(8, rows=202, shuffle="blocks")
        loader = prepared(source, **workers)
        look = ids(itertools.islice(loader, 1))
        epochs = [ids(loader), ids(itertools.islice(loader, 3))]
        states, epochs[2:], counted = [], [[]], source.epoch
        for batch in loader:
            epochs[2].append(batch["id"].tolist())
            states.append(source.state_dict())
        epochs.append(ids(loader))
        resumed = []
        for step in (1, 12, 13):
            source = dataset(8, rows=202, shuffle="blocks")
            loader = prepared(source, **workers)
            source.load_state_dict(states[step - 1])
            resumed.append(ids(loader) + (ids(loader) if step < 13 else []))
        observed[f"prepared epochs{name}"] = {
            "look": look,
            "epochs": epochs,
            "resumed": resumed,
            "counted": counted,
            "states": states,
        }
    loader = prepared(dataset(8, rows=202, shuffle="blocks"))
    loader.set_epoch(2)
    observed["skipped"] = ids(accelerator.skip_first_batches(loader, 4))
    observed["refusals"] = [
        refusal(lambda: list(prepared(dataset(8, rank=rank, world_size=2)))),
        refusal(lambda: list(prepared(dataset(8, columns=["id", "input_ids"])))),
        refusal(lambda: prepared(dataset(8), config={"use_stateful_dataloader": True})),
        refusal(lambda: list(prepared(dataset(8, columns=["id", "input_ids"]), num_workers=1))),
        refusal(lambda: list(prepared(dataset(), 8, {"dispatch_batches": False}))),
    ]
    observed["not joined"] = [
        refusal(lambda f=f: list(prepared(dataset(3, columns=["input_ids"], transform=f))))
        for f in (lambda batch: batch["input_ids"].pad()[0], lambda batch: ["text"] * 3)
    ]
    try:
        list(prepared(dataset(8, transform=lambda batch: batch["missing"])))
    except (KeyError, RuntimeError) as error:
        observed["failed"] = repr(error)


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
    observed["stacked"] = refusal(make_trainer(transformers.Trainer, dataset(8), "stacked").train)


def widening(samples):
    ids = torch.stack([sample["id"] for sample in samples])
    return {"id": ids, "padded": torch.zeros(len(ids), int(ids.max()))}


def with_every_last_step():
    """Two full steps in batches of 2, and then each number of rows that may be left."""
    loops = observed["last steps"] = []
    for rows, single in itertools.product(range(4 * ranks + 1, 6 * ranks + 1), (False, True)):
        for workers in (0, 2) if rows == 4 * ranks + 1 else (0,):

            def fresh(rows=rows, single=single, workers=workers):
                source = dataset(None if single else 2, rows=rows)
                loader = DataLoader(source, 2 if single else None, num_workers=workers)
                return source, accelerator.prepare(loader)

            (source, loader), batches, gathered, states = fresh(), [], [], []
            for batch in loader:
                batches.append(batch["id"].tolist())
                gathered += accelerator.gather_for_metrics(batch)["id"].tolist()
                states.append(source.state_dict())
            afterwards = accelerator.gather(torch.tensor(list(itertools.chain(*batches)))).tolist()
            resumed = []
            for state in states[:2]:
                source, loader = fresh()
                source.load_state_dict(state)
                resumed.append(ids(loader))
            loops.append([rows, len(loader), batches, gathered, afterwards, resumed, ids(loader)])
    loader = prepared(dataset(2, rows=4 * ranks + 1))
    observed["looks inside"] = [b["id"].tolist() for b in loader if next(iter(loader))]
    observed["pickled"] = ids(pickle.loads(pickle.dumps(loader)))
    observed["split"] = ids(
        prepared(dataset(rows=4 * ranks + 1), 2 * ranks, {"split_batches": True})
    )
    source, split = dataset(rows=5 * ranks + 1), {"split_batches": True}
    observed["split, widening"] = ids(prepared(source, 2 * ranks, split, collate_fn=widening))
    loader = prepared(dataset(2, rows=4 * ranks + 3, drop_last=True))
    observed["dropped"] = [len(loader), ids(loader)]
    observed["too few"] = [
        refusal(lambda: next(iter(prepared(dataset(1, rows=4 * ranks + 1))))),
        refusal(lambda: list(prepared(dataset(1, rows=4 * ranks + 1, transform=dict)))),
        refusal(lambda: list(prepared(dataset(8, rows=1)))),
    ]
    trainer = make_trainer(transformers.Trainer, None, "one row")
    observed["one row"] = refusal(lambda: trainer.predict(dataset(rows=1)))
    for rows in (203, 193):
        runs = []
        for checkpoint in (None, 192 // (8 * ranks)):
            source = dataset(rows=rows, shuffle="blocks")
            trainer = make_trainer(transformers.Trainer, source, f"rows_{rows}")
            trainer.args.save_steps = 1000 if checkpoint else 192 // (8 * ranks)
            trainer.train(checkpoint and f"rows_{rows}/checkpoint-{checkpoint}")
            runs.append(list(trainer.model.seen))
            torch.distributed.barrier()
        held_out = dataset(rows=rows, columns=["id", "x", "label"])
        trainer.compute_metrics = lambda found: {"sum": int(found.predictions.sum())}
        results = trainer.predict(held_out).predictions.tolist(), trainer.evaluate(held_out)
        observed[f"trainer with {rows} rows"] = [*runs, results[0], results[1]["eval_sum"]]


if ranks == 2:
    under_the_process_group()
    under_prepare()
    observed["accelerate example"] = [
        example("train_accelerate.py", "--checkpoint=saved", f"--epochs={n}") for n in (2, 3)
    ]
    under_the_trainer()
    observed["transformers example"] = example("train_transformers.py", "--vocabulary=16")
with_every_last_step()
report(rank)
torch.distributed.barrier()
torch.distributed.destroy_process_group()
