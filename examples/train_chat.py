"""Teaches a small language model the assistant's turns of conversations. It needs transformers.

    python examples/train_chat.py path/to/dataset

The dataset has a column `messages`, with a list of `role` and `content` for each conversation.
"""

import argparse
from functools import partial

import torch
from transformers import LlamaConfig, LlamaForCausalLM

import pqfeed.torch

CONTEXT = 128
END_OF_TURN = 256  # the other tokens are bytes


def tokenize(batch: pqfeed.Batch) -> dict[str, list[list[int]]]:
    """A real tokenizer's `apply_chat_template` gives these two columns as well."""
    columns: dict[str, list[list[int]]] = {"input_ids": [], "assistant_masks": []}
    for row in pqfeed.to_rows(batch):
        tokens, mask = [], []
        for message in row["messages"]:
            header = f"{message['role']}:".encode()
            content = [*message["content"].encode(), END_OF_TURN]
            tokens += [*header, *content]
            mask += [0] * len(header) + [int(message["role"] == "assistant")] * len(content)
        columns["input_ids"].append(tokens)
        columns["assistant_masks"].append(mask)
    return columns


def train(data: str, epochs: int) -> None:
    batches = pqfeed.torch.IterableDataset(
        pqfeed.Dataset(data, ["messages"]),
        batch_size=2,
        shuffle="blocks",
        pack=pqfeed.Pack(["input_ids", "assistant_masks"], CONTEXT, "best_fit", tokenize=tokenize),
        transform=partial(pqfeed.torch.padding_free, mask="assistant_masks"),
    )
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 1}
    config = LlamaConfig(
        vocab_size=END_OF_TURN + 1, num_attention_heads=2, use_cache=False, **sizes
    )
    model = LlamaForCausalLM(config)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    for epoch in range(epochs):
        total, labels = 0.0, 0
        for batch in batches:
            optimizer.zero_grad()
            count = int((batch["labels"] >= 0).sum())
            loss = model(**batch, num_items_in_batch=max(count, 1)).loss
            loss.backward()
            optimizer.step()
            total, labels = total + loss.item() * count, labels + count
        padding = batches.stats()["padded_tokens"]
        print(f"epoch {epoch}: loss {total / labels:.3f} with {padding} tokens of padding")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Train a small model on conversations.")
    parser.add_argument("data")
    parser.add_argument("--epochs", type=int, default=3)
    train(**vars(parser.parse_args()))
