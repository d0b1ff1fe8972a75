"""What a trainer that resumes knows of its place."""

from typing import NamedTuple


class Start(NamedTuple):
    """Where a trainer is, with epochs from 0."""

    epoch: int
    batches: int | None
    """How many of the epoch it has had. None if it skips those itself, or is only beginning."""
    is_spent: bool = False
    """It takes this loop for the end of the epoch before, and would leave it after one batch."""
    skips_epochs: bool = False
    """It resumes a later epoch than it names, and skips all their batches in this one."""
