"""Pre-trains a small language model on a mix of datasets that have lists of ids in `tokens`.

    python examples/train_tokens.py web books --weights 3 1 --vocabulary 50257 --checkpoint run.pt

It needs transformers. Under torchrun it can be killed, and started again on any number of ranks.
"""

import argparse
import os
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from transformers import LlamaConfig, LlamaForCausalLM

import pqfeed.torch

CONTEXT = 128
STEPS_BETWEEN_CHECKPOINTS = 100


def save(path: Path, state: dict[str, Any], **parts: Any) -> None:
    states = [state] * (dist.get_world_size() if dist.is_initialized() else 1)
    if dist.is_initialized():
        dist.all_gather_object(states, state)
    if state["rank"] == 0:
        stored = {name: part.state_dict() for name, part in parts.items()}
        torch.save(stored | {"data": states}, path.with_suffix(".part"))
        path.with_suffix(".part").replace(path)


def train(
    data: list[str], weights: list[float] | None, vocabulary: int, epochs: int, checkpoint: Path
) -> None:
    if "RANK" in os.environ:
        dist.init_process_group("gloo")
    sources = [pqfeed.Dataset(path, ["tokens"]) for path in data]
    batches = pqfeed.torch.IterableDataset(
        pqfeed.mix(sources, weights or [1] * len(data), by="tokens"),
        batch_size=2,
        shuffle="blocks",
        pack=pqfeed.Pack("tokens", CONTEXT, separator=vocabulary - 1),
        transform=pqfeed.torch.padding_free,
    )

    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 1}
    config = LlamaConfig(vocab_size=vocabulary, num_attention_heads=2, use_cache=False, **sizes)
    model = LlamaForCausalLM(config)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    if checkpoint.exists():
        stored = torch.load(checkpoint)
        model.load_state_dict(stored["model"])
        optimizer.load_state_dict(stored["optimizer"])
        batches.load_state_dict(stored["data"])
    shared = torch.nn.parallel.DistributedDataParallel(model) if dist.is_initialized() else model

    for epoch in range(batches.epoch, epochs):
        total, labels = 0.0, 0
        for step, batch in enumerate(batches, 1):
            optimizer.zero_grad()
            # Every token weighs the same, even in a last batch that has few or none.
            loss = shared(**batch, num_items_in_batch=2 * CONTEXT).loss
            loss.backward()
            optimizer.step()
            total += loss.item() * 2 * CONTEXT
            labels += int((batch["labels"] >= 0).sum())
            if step % STEPS_BETWEEN_CHECKPOINTS == 0:
                save(checkpoint, batches.state_dict(), model=model, optimizer=optimizer)
        save(checkpoint, batches.state_dict(), model=model, optimizer=optimizer)
        print(f"epoch {epoch}: loss {total / max(labels, 1):.3f}")
    if dist.is_initialized():
        dist.destroy_process_group()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Pre-train a small language model.")
    parser.add_argument("data", nargs="+")
    parser.add_argument("--weights", type=float, nargs="+", help="each dataset's share of tokens")
    parser.add_argument("--vocabulary", type=int, required=True, help="its last id ends a document")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--checkpoint", type=Path, required=True)
    train(**vars(parser.parse_args()))
