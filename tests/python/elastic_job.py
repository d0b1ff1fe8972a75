"""A job for torchrun that notes its tokens in a checkpoint, and kills a rank at a step."""

import json
import os
import signal
import sys
from pathlib import Path

import torch
import torch.distributed as dist

import pqfeed.torch

checkpoint, kill_step = Path(sys.argv[1]) / "checkpoint.json", int(sys.argv[2])
dist.init_process_group("gloo")
sources = [pqfeed.Dataset(folder) for folder in sys.argv[3:]]
views = [source.select(source.ids % 4 > 0) for source in sources]
batches = pqfeed.torch.IterableDataset(
    pqfeed.mix(views, [2, 1, 1], "all_exhausted_without_replacement"),
    2,
    shuffle="blocks",
    window=100_000,
    pack=pqfeed.Pack("tokens", 32, "best_fit"),
)
tokens = []
if checkpoint.exists():
    stored = json.loads(checkpoint.read_text())
    batches.load_state_dict(stored["states"])
    tokens = stored["tokens"] if dist.get_rank() == 0 else []


def save():
    parts = [None] * dist.get_world_size()
    dist.all_gather_object(parts, (batches.state_dict(), tokens))
    if dist.get_rank() == 0:
        joined = [token for _, own in parts for token in own]
        checkpoint.write_text(json.dumps({"states": [part[0] for part in parts], "tokens": joined}))


for step, batch in enumerate(batches, 1):
    tokens += batch["tokens"][batch["segment_ids"] > 0].tolist()
    dist.all_reduce(count := torch.tensor([step]))
    assert count == step * dist.get_world_size()
    if step == kill_step and dist.get_rank() == 1:
        os.kill(os.getpid(), signal.SIGKILL)
    if step % 5 == 0:
        save()
save()
dist.destroy_process_group()
