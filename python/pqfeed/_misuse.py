"""Refuses the ways of handing an IterableDataset to a DataLoader that would go wrong."""

from __future__ import annotations

from collections.abc import Sequence

from torch.utils.data import default_collate, default_convert

from ._column import Column
from ._errors import UsageError
from ._frameworks import Consumer
from ._native import core
from ._stream import Stream


def check_not_stacked(consumer: Consumer) -> None:
    """A collator of the user's own may well expect batches."""
    loader = consumer.loader
    collate = getattr(loader.collate_fn, "data_collator", loader.collate_fn)
    is_stock = getattr(collate, "__module__", "").startswith("transformers.")
    if loader.batch_size is not None and (collate is default_collate or is_stock):
        raise UsageError(
            "the dataset makes batches, and the DataLoader would stack them again. Give the "
            "DataLoader batch_size=None, or leave out the dataset's batch_size for single samples"
        )


def check_even_batches(consumer: Consumer, stream: Stream, start: core.Cursor) -> None:
    """Ranks may differ by a sample, which must not make them differ by a batch."""
    loader, settings = consumer.loader, stream.settings
    rows, most = start.all_samples, start.most_steps
    if loader.batch_size is None or settings.drop_last is not None or stream.recipe.moves_apart:
        return
    size, fewest = loader.batch_size, min(rows // settings.world_size, most)
    if fewest < most and (most if loader.drop_last else fewest) % size == 0:
        raise UsageError(
            f"{rows} samples in batches of {size} give some of the {settings.world_size} ranks a "
            "batch more than others, who would wait for ever. Give the dataset batch_size= and "
            "the DataLoader batch_size=None, or the dataset drop_last=True"
        )


def check_not_padded(consumer: Consumer, stream: Stream, start: core.Cursor) -> None:
    """Not even `gather_for_metrics` removes this padding."""
    loader = consumer.loader
    is_sharded = consumer.deals and consumer.dispatcher is None
    is_unknown = stream.recipe.moves_apart and consumer.batch_steps > 1
    if is_sharded and not loader.drop_last and (is_unknown or start.steps % consumer.batch_steps):
        samples = "the samples may" if is_unknown else f"{start.steps} samples do"
        raise UsageError(
            f"{samples} not fill steps of {consumer.batch_steps}, and with "
            "dispatch_batches=False Accelerate would repeat some. Leave that option out, do not "
            "prepare the DataLoader, or give it drop_last=True (dataloader_drop_last=True for the "
            "Trainer)"
        )


def check_can_be_dispatched(consumer: Consumer, columns: Sequence[Column]) -> None:
    """Accelerate would fail on the main process alone, and leave the others waiting."""
    if consumer.loader.collate_fn not in (default_collate, default_convert):
        return
    irregular = [column.name for column in columns if column.nullable or not column.is_fixed]
    if irregular:
        raise UsageError(
            f"Accelerate sends only plain tensors to the other ranks, and the columns {irregular} "
            "have nulls or vary in length. Do not prepare the DataLoader, so that each rank reads "
            "its own share; or use columns=, fill= or a transform"
        )
