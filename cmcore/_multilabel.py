"""Confusion matrices for samples that may have several labels at once."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from cmcore._adapter import Framework, runs_as_written
from cmcore._arrays import Array, Device
from cmcore._classes import Labels
from cmcore._outcomes import in_layout
from cmcore._presentable import Reportable
from cmcore._preview import SHOWN, preview_columns
from cmcore._spec import IgnoreIndex, OnInvalid, Rows, check_choice, multilabel_spec
from cmcore._tables import Table
from cmcore_backends import adapter_named


class MultilabelConfusionMatrix(Reportable):
    """One 2x2 matrix for each label, with "absent" first and "present" second.

    `targets` hold 0 or 1 for each label, on axis 1 or the last axis. So do `preds`, unless
    `threshold` (one number, or one for each label) makes them scores. Each entry is counted,
    ignored or refused by itself, and `total`, `ignored` and `invalid` count entries. The other
    arguments are as in `ConfusionMatrix`; `rows="true"` gives scikit-learn's layout.

    >>> tags = MultilabelConfusionMatrix(labels=["sea", "sky"], threshold=0.5)
    >>> tags.update([[0.9, 0.8], [0.2, 0.1]], [[1, 0], [1, 0]])
    >>> tags.tp, tags.fp
    (array([1, 0]), array([0, 1]))
    """

    _kind = "multilabel"

    def __init__(
        self,
        num_labels: int | None = None,
        labels: Labels | None = None,
        threshold: float | Iterable[float] | None = None,
        *,
        rows: Rows = "pred",
        ignore_index: IgnoreIndex = None,
        class_axis: int | None = None,
        weighted: bool = False,
        on_invalid: OnInvalid = "raise",
        framework: Framework | None = None,
        device: Device = None,
    ) -> None:
        options = {"rows": rows, "weighted": weighted, "on_invalid": on_invalid}
        spec = multilabel_spec(num_labels, labels, threshold, ignore_index, class_axis, **options)
        self._start(spec, framework, device)

    @runs_as_written
    def update(self, preds: Any, targets: Any, *, mask: Any = None, weights: Any = None) -> None:
        """Counts a batch. `mask` and `weights` are for each entry, or for each sample."""
        self._update((preds, targets, mask, weights, None))

    @property
    def num_labels(self) -> int:
        return self._spec.reported.size

    @property
    def matrix(self) -> Array:
        """A snapshot of shape (labels, 2, 2), as an array of the counts' framework."""
        return self._exact(lambda ops, cells: in_layout(ops, cells, self._spec.rows))

    def to_numpy(self, rows: Rows | None = None) -> Array:
        """An exact copy of `matrix`: int64, or float64 if weighted."""
        check_choice("rows", rows, (None, "pred", "true"))
        cells = self._checked_tally().cells
        return np.ascontiguousarray(
            in_layout(adapter_named("numpy"), cells, rows or self._spec.rows)
        )

    def _preview(self) -> Table:
        cells = self._exact(lambda _, cells: cells[:SHOWN], on_host=True, checked=False)
        columns = {
            "TP": cells[:, 1, 1],
            "FP": cells[:, 1, 0],
            "FN": cells[:, 0, 1],
            "TN": cells[:, 0, 0],
        }
        return preview_columns(self._spec.reported, "Label", columns)
