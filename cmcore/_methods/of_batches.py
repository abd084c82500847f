"""The `update` of the kinds whose batches are arrays."""

from __future__ import annotations

from typing import Any

from cmcore._backend.tracing import runs_as_written
from cmcore._methods.base import Accumulator


@runs_as_written
def update(
    self: Accumulator,
    preds: Any,
    targets: Any,
    *,
    mask: Any = None,
    weights: Any = None,
    group: Any = None,
    ids: Any = None,
) -> None:
    """Counts a batch.

    Args:
        preds: labels shaped like `targets`, or scores.
        targets: the true labels.
        mask: true where a sample counts. It has the rank of `targets`; size-1 axes repeat. For
            multilabel data it may have a value for each label, or one for each sample.
        weights: a weight for each sample, shaped like `mask`.
        group: each sample's group, shaped like `mask`; or one for each entry of the first axis;
            or one for the whole batch.
        ids: with `keep_samples`, an integer or a text for each sample. By default, its running
            position.
    """
    self._holder.update((preds, targets, mask, weights, group), ids)
