"""Packed batches in the form that transformers takes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import torch

from ._errors import UsageError

_NO_LABEL = -100


def padding_free(batch: Mapping[str, Any], *, mask: str | None = None) -> dict[str, Any]:
    """A packed batch as one row without padding, as `DataCollatorWithFlattening` gives it.

    Pass the result to a model of transformers, without an attention mask. Each piece of a document
    then attends only to itself. A batch of nothing but padding becomes one token without a label.

    Args:
        batch: From a loader with `pack=`. Its tokens are `input_ids`, or else its first column.
            Its labels are `labels`, or else the tokens.
        mask: A packed column that is 0 for the tokens that are not to be learnt.
    """
    if "segment_ids" not in batch or "position_ids" not in batch:
        raise UsageError("padding_free takes a batch of a loader that has pack=")
    kept = torch.as_tensor(batch["segment_ids"]).reshape(-1) != 0
    kept[0] = True

    def flat(name: str) -> torch.Tensor:
        return torch.as_tensor(batch[name]).reshape(-1).long()[kept][None]

    tokens = "input_ids" if "input_ids" in batch else next(iter(batch))
    positions = flat("position_ids")
    is_first = positions == 0
    is_unlearnt = is_first if mask is None else is_first | (flat(mask) == 0)
    bounds = torch.cat(
        [is_first[0].nonzero()[:, 0], torch.tensor([positions.shape[1]], device=kept.device)]
    ).int()
    longest = int(bounds.diff().max())
    return {
        "input_ids": flat(tokens),
        "labels": flat("labels" if "labels" in batch else tokens).masked_fill(
            is_unlearnt, _NO_LABEL
        ),
        "position_ids": positions,
        "seq_idx": is_first.cumsum(1).int() - 1,
        "cu_seq_lens_q": bounds,
        "cu_seq_lens_k": bounds,
        "max_length_q": longest,
        "max_length_k": longest,
    }
