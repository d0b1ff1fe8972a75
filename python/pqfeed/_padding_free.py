"""Packed batches in the form that transformers takes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import torch

from ._errors import UsageError
from ._pack import NO_LABEL, token_column


def padding_free(
    batch: Mapping[str, Any] | Sequence[Mapping[str, Any]], *, mask: str | None = None
) -> dict[str, Any]:
    """A packed batch as one row without padding, as `DataCollatorWithFlattening` gives it.

    Pass the result to a model of transformers, without an attention mask. Each piece of a document
    then attends only to itself. A batch of nothing but padding becomes one token without a label.

    Args:
        batch: From a loader with `pack=`, or the single sequences that a `collate_fn` gets. Its
            tokens are `input_ids`, or else its first column. Its labels are `labels`, or else
            the tokens.
        mask: A packed column that is 0 for the tokens that are not to be learnt.
    """
    columns = batch if isinstance(batch, Mapping) else torch.utils.data.default_collate(list(batch))
    if "segment_ids" not in columns or "position_ids" not in columns:
        raise UsageError(
            "padding_free needs the segment_ids and position_ids of a loader that has pack=; the "
            "Trainer keeps them only with remove_unused_columns=False"
        )
    kept = torch.as_tensor(columns["segment_ids"]).reshape(-1) != 0
    kept[0] = True

    def flat(name: str) -> torch.Tensor:
        return torch.as_tensor(columns[name]).reshape(-1).long()[kept][None]

    tokens = token_column(list(columns))
    positions = flat("position_ids")
    is_first = positions == 0
    is_unlearnt = is_first if mask is None else is_first | (flat(mask) == 0)
    bounds = torch.cat(
        [is_first[0].nonzero()[:, 0], torch.tensor([positions.shape[1]], device=kept.device)]
    ).int()
    longest = int(bounds.diff().max())
    return {
        "input_ids": flat(tokens),
        "labels": flat("labels" if "labels" in columns else tokens).masked_fill(
            is_unlearnt, NO_LABEL
        ),
        "position_ids": positions,
        "seq_idx": is_first.cumsum(1).int() - 1,
        "cu_seq_lens_q": bounds,
        "cu_seq_lens_k": bounds,
        "max_length_q": longest,
        "max_length_k": longest,
    }
