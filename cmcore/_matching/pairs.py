"""What a matcher gives, and the batch that counts it."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from cmcore._backend.registry import on_host
from cmcore._containers.unpack import Pieces, stacked, unpack
from cmcore._inputs.coded import Coded
from cmcore._model.arrays import HostArray

INVALID, LEFT_OUT = -1, -2  # in place of a class's position


class Pairs(NamedTuple):
    """Positions among the classes and the background. LEFT_OUT stands only in `true`."""

    pred: HostArray
    true: HostArray
    owner: HostArray  # the image or sentence of each
    owners: int
    # Only if samples are kept:
    scores: HostArray | None = None
    details: HostArray | None = None
    is_ranked: HostArray | None = None  # whether a pair is for average precision, and in no cell

    def plus(self, pred: Any, true: Any, owner: HostArray, details: Any = 0) -> Pairs:
        """With more pairs, which have no scores."""
        more = [np.broadcast_to(x, owner.shape) for x in (pred, true, owner)]
        pred, true, owners = map(np.concatenate, zip(self[:3], more, strict=True))
        if self.scores is None or self.details is None:
            return Pairs(pred, true, owners, self.owners)
        scores = np.append(self.scores, np.full(owner.size, np.nan))
        details = np.broadcast_to(details, (owner.size, self.details.shape[1]))
        return Pairs(pred, true, owners, self.owners, scores, np.vstack([self.details, details]))

    def with_ranked(self, ranked: Pairs) -> Pairs:
        """Followed by the detections of another matching, which are only to be kept."""
        is_wanted = (ranked.true != LEFT_OUT) & ~np.isnan(np.asarray(ranked.scores))

        def both(name: str) -> HostArray:
            return np.concatenate([getattr(self, name), getattr(ranked, name)[is_wanted]])

        columns = {name: both(name) for name in ("pred", "true", "owner", "scores", "details")}
        is_ranked = np.arange(columns["pred"].size) >= self.pred.size
        return Pairs(**columns, owners=self.owners, is_ranked=is_ranked)

    def as_batch(self, group: Any, noun: str) -> tuple[Any, ...]:
        """`group` is one for each owner, or one for all."""
        if group is not None:
            group = unpack(group)
            group = on_host(stacked(group) if isinstance(group, Pieces) else group)
            codes = group.codes if isinstance(group, Coded) else group
            if codes.shape and codes.size != self.owners:
                raise ValueError(
                    f"group has {codes.size:,} entries; give one for each of the {self.owners:,} "
                    f"{noun}, or one for all"
                )
            codes = codes.reshape(-1)[self.owner] if codes.shape else codes
            group = Coded(codes, group.categories) if isinstance(group, Coded) else codes
        return self.pred, self.true, self.true != LEFT_OUT, None, group
