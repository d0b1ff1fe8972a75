"""A Lightning job, which starts its second rank itself."""

import itertools

import lightning
import torch
from common import dataset, example, observed, refusal, report
from lightning.pytorch.callbacks import ModelCheckpoint
from torch.utils.data import DataLoader
from torchdata.stateful_dataloader import StatefulDataLoader

import pqfeed


class Recorder(lightning.LightningModule):
    def __init__(self, sets_epoch_of=None, estimates=False):
        super().__init__()
        self.linear, self.seen, self.validated = torch.nn.Linear(4, 1), [], []
        self.sets_epoch_of, self.estimates, self.epochs = sets_epoch_of, estimates, []

    def on_train_epoch_start(self):
        if self.sets_epoch_of is not None:
            self.sets_epoch_of.set_epoch(self.current_epoch)

    def training_step(self, batch):
        self.seen.append(batch["id"].tolist())
        self.epochs.append(self.current_epoch)
        return self.linear(torch.ones(4)).square().mean()

    def validation_step(self, batch):
        self.validated.append(batch["id"].tolist())

    def configure_optimizers(self):
        assert not self.estimates or self.trainer.estimated_stepping_batches in (15, -1)
        return torch.optim.SGD(self.parameters(), lr=0.1)


def fit(model, *loaders, resume=None, saving=None, **options):
    trainer = lightning.Trainer(
        accelerator="cpu",
        devices=2,
        strategy="ddp",
        logger=False,
        enable_progress_bar=False,
        enable_model_summary=False,
        enable_checkpointing=saving is not None,
        callbacks=saving,
        num_sanity_val_steps=0,
        **{"max_epochs": 3} | options,
    )
    trainer.fit(model, *loaders, ckpt_path=resume)
    return model


def budget(source):
    return source.dataset.stats()["memory"]["limit_bytes"]


# Made before the launch, when rank 0 knows of no other.
train, valid = dataset(8, shuffle="blocks"), dataset(8)
budget_before = budget(train)
model = fit(Recorder(), DataLoader(train, None), DataLoader(valid, None))
observed["defaults"] = {"seen": model.seen, "validated": model.validated}
observed["budget"] = [budget_before, budget(train)]
observed["samples read"] = train.stats()["samples"]

LOADERS = {
    "DataLoader": lambda source: DataLoader(source, None),
    "workers": lambda source: DataLoader(source, None, num_workers=2),
    "persistent": lambda source: DataLoader(source, None, num_workers=2, persistent_workers=True),
    "single samples": lambda source: DataLoader(source, 8),
    "dataset": lambda source: source,
    "set_epoch": lambda source: StatefulDataLoader(source, None),
    "StatefulDataLoader": lambda source: StatefulDataLoader(source, None),
    "stateful workers": lambda source: StatefulDataLoader(source, None, num_workers=2),
    "limited": lambda source: source,
    "validating": lambda source: DataLoader(source, None),
    "read before": lambda source: list(source) and DataLoader(source, None),
    "estimating": lambda source: source,
    "estimating, stateful": lambda source: StatefulDataLoader(source, None),
    "estimating with workers": lambda source: DataLoader(source, None, num_workers=2),
}
for name, make in LOADERS.items():

    def run(name=name, make=make, **options):
        source = dataset(None if name == "single samples" else 8, rows=80, shuffle="blocks")
        model = Recorder(source if name == "set_epoch" else None, name.startswith("estimating"))
        loaders = [make(source), DataLoader(valid, None) if name == "validating" else None]
        limit = 4 if name == "limited" else None
        return fit(model, *loaders, limit_train_batches=limit, **options).seen

    saving = [
        ModelCheckpoint(name, "{step}", every_n_train_steps=1, save_top_k=-1),
        ModelCheckpoint(name, "{epoch}", save_top_k=-1),
    ]
    whole = run(saving=saving)
    steps = len(whole) // 3
    places = {f"step={done}": done for done in (steps - 1, steps + 1, 2 * steps)}
    resumed = {
        place: [done, run(resume=f"{name}/{place}.ckpt")]
        for place, done in (places | {"epoch=0": steps}).items()
    }
    observed[name] = {"whole": whole, "resumed": resumed}

observed["one batch an epoch"] = [
    fit(Recorder(), LOADERS[name](dataset(8, rows=16, shuffle="blocks"))).seen
    for name in ("dataset", "workers")
]
observed["another seed"] = refusal(
    lambda: fit(
        Recorder(estimates=True),
        dataset(8, rows=80, shuffle="blocks", seed=1),
        resume="estimating/step=2.ckpt",
    )
)

# Training that is bounded by steps, stopped in mid-epoch and between epochs, and saved afterwards.
for name in ("DataLoader", "persistent", "dataset", "stateful workers"):
    seen, last = [], None
    for steps in (3, 5, 7, 10, 15):
        source = dataset(8, rows=80, shuffle="blocks")
        model = fit(Recorder(), LOADERS[name](source), resume=last, max_steps=steps, max_epochs=-1)
        model.trainer.save_checkpoint(last := f"{name}/stopped_{steps}.ckpt")
        seen += model.seen
    observed[name]["in stages"] = seen


def packed(kind):
    pack = pqfeed.Pack("id", 16, tokenize=lambda rows: [[n] * (n % 7 + 1) for n in rows["id"]])
    return LOADERS[kind](dataset(2, rows=80, columns=["id"], shuffle="blocks", pack=pack))


def sized(kind):
    return LOADERS[kind](dataset(8, rows=80, shuffle="blocks"))


# Each run resumes from the one before: at an epoch's last batch but one, at its last, and so on.
for make, kind in [
    *((packed, kind) for kind in ("dataset", "DataLoader", "StatefulDataLoader", "estimating")),
    *((sized, kind) for kind in ("dataset", "DataLoader", "estimating")),
]:
    name = f"{make.__name__} {kind}"
    whole = fit(Recorder(), make(kind))
    steps = whole.epochs.count(0)
    runs, stages, last = [], [], None
    for done, place in itertools.pairwise([0, 2, steps - 1, steps, steps + 2, 2 * steps + 1, None]):
        saving = [ModelCheckpoint(f"{name}/{done}", "{step}", every_n_train_steps=1, save_top_k=-1)]
        model = Recorder(estimates=kind == "estimating")
        runs.append([done, fit(model, make(kind), resume=last, saving=saving).seen])
        last = f"{name}/{done}/step={place}.ckpt"
    last = None
    for stop in (2, steps + 1, steps + 3, 2 * steps + 1) if make is packed else ():
        model = fit(Recorder(), make(kind), resume=last, max_steps=stop, max_epochs=-1)
        model.trainer.save_checkpoint(last := f"{name}/stopped_{stop}.ckpt")
        stages += model.seen
    observed[name] = {"whole": whole.seen, "runs": runs, "stages": stages}
observed["packed by workers"] = refusal(lambda: fit(Recorder(), packed("stateful workers")))

observed["example"] = example("train_lightning.py", "--devices=2")
report(torch.distributed.get_rank())
torch.distributed.barrier()
