"""What a loader makes its batches from, and how."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ._batch import Assembler
from ._column import Column
from ._errors import UsageError
from ._mix import Mix
from ._native import core
from ._pack import Bucket, Pack
from ._settings import Settings

if TYPE_CHECKING:
    from collections.abc import Callable

    from ._core import _Arrays, _TokenLists


class Recipe:
    """A loader of one dataset has a mix of one source."""

    def __init__(
        self, mix: Mix, pack: Pack | None, bucket: Bucket | None, settings: Settings
    ) -> None:
        if not isinstance(pack, Pack | None) or not isinstance(bucket, Bucket | None):
            raise TypeError("pack takes a pqfeed.Pack, and bucket a pqfeed.Bucket")
        if pack and bucket:
            raise UsageError(
                "packed sequences all have one length, so give pack or bucket, not both"
            )
        self.mix, self.pack, self.bucket = mix, pack, bucket
        self.moves_apart = bool(pack or bucket)
        """The lengths of each rank's rows decide its steps."""
        self.assemble = mix._read[0]._assemble
        if self.moves_apart or len(mix.datasets) > 1 or mix.source_column:
            tokenize = self.tokens_of
            described = mix._native(mix._readers()).columns(self.options(settings, tokenize, list))
            self.assemble = Assembler([Column(*facts) for facts in described])
        self.columns = [column for column in self.assemble.columns if not column.masks_struct]
        self.data_name = "+".join(f"{one._files.fingerprint}/{len(one)}" for one in mix._read)
        views = [one._view for one in mix._read if not one._view.is_whole]
        self.view_name = "+".join(f"{view.digest():08x}" for view in views)

    def options(
        self,
        settings: Settings,
        tokenize: Callable[[_Arrays, int], list[_TokenLists]],
        peer_states: Callable[[], list[core.LoaderState]],
    ) -> core.LoaderOptions:
        """The caller keeps both functions for as long as the options are in use."""
        arguments: dict[str, Any] = vars(settings) | {
            "shuffle": core.Shuffle[settings.shuffle],
            "threads": settings.threads or self.mix._default_threads(),
            "pack": self.pack and self.pack._native(self.mix._read[0].columns, tokenize),
            "bucket": self.bucket and core.Bucket(self.bucket.column, self.bucket.max_tokens),
        }
        return core.LoaderOptions(**arguments, peer_states=peer_states)

    def tokens_of(self, arrays: _Arrays, source: int) -> list[_TokenLists]:
        assert self.pack is not None
        return self.pack._tokens_of(self.mix._sources[source]._assemble(arrays))
