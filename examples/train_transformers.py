"""Trains a tiny GPT-2 with the transformers Trainer, on a column `input_ids` of varying length.

    torchrun --nproc-per-node 2 examples/train_transformers.py path/to/dataset --vocabulary 50257

With --resume it goes on from the last checkpoint, even in mid-epoch.
"""

import argparse
from typing import Any

import torch
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments

import pqfeed.torch

CONTEXT = 64
NO_TARGET = -100


class OwnShareTrainer(Trainer):
    """Leaves the DataLoader unprepared, so that each rank reads only its own share."""

    def get_train_dataloader(self) -> DataLoader[Any]:
        return DataLoader(
            self.train_dataset, self.args.train_batch_size, collate_fn=self.data_collator
        )


def collate(samples: list[dict[str, Any]]) -> dict[str, torch.Tensor]:
    rows = [sample["input_ids"][:CONTEXT] for sample in samples]
    labels = pad_sequence(rows, batch_first=True, padding_value=NO_TARGET)
    return {"input_ids": labels.clamp(min=0), "attention_mask": labels >= 0, "labels": labels}


def train(data: str, vocabulary: int, epochs: int, output: str, resume: bool) -> None:
    torch.manual_seed(0)
    tokens = pqfeed.Dataset(data, ["input_ids"], ragged=["input_ids"], cast={"input_ids": "int64"})
    config = GPT2Config(vocab_size=vocabulary, n_positions=CONTEXT, n_embd=32, n_layer=1, n_head=2)
    config.bos_token_id = config.eos_token_id = None
    arguments = TrainingArguments(
        output,
        num_train_epochs=epochs,
        learning_rate=0.02,
        save_steps=10,
        save_total_limit=1,
        logging_strategy="epoch",
        report_to="none",
        use_cpu=not torch.cuda.is_available(),
    )
    trainer = OwnShareTrainer(
        GPT2LMHeadModel(config),
        arguments,
        data_collator=collate,
        train_dataset=pqfeed.torch.IterableDataset(tokens, shuffle="blocks"),  # single samples
    )
    trainer.train(resume_from_checkpoint=resume)
    for entry in trainer.state.log_history if trainer.is_world_process_zero() else ():
        if "loss" in entry:
            print(f"epoch {round(entry['epoch']) - 1}: loss {entry['loss']:.4f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Train a tiny GPT-2 with the Trainer.")
    parser.add_argument("data")
    parser.add_argument("--vocabulary", type=int, required=True)
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--output", default="checkpoints")
    parser.add_argument("--resume", action="store_true")
    train(**vars(parser.parse_args()))
