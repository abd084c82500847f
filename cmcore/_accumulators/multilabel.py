"""Confusion matrices for samples that may have several labels at once."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from cmcore._accumulators.holder import Holder
from cmcore._accumulators.tabled import Tabled
from cmcore._backend.tracing import runs_as_written
from cmcore._model.arguments import IgnoreIndex
from cmcore._model.arrays import HOST_OPS, Array, Device, HostArray
from cmcore._model.classes import Labels
from cmcore._model.naming import exported_from
from cmcore._model.options import FilePath, Framework, OnInvalid, Rows, check_choice
from cmcore._model.presets import multilabel_spec
from cmcore.metrics._cells import in_layout
from cmcore.metrics._define import Average, Exclude

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@exported_from("cmcore")
class MultilabelConfusionMatrix(Tabled[Average, Exclude]):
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
        spec = multilabel_spec(
            num_labels,
            labels,
            threshold,
            ignore_index,
            class_axis,
            rows=rows,
            weighted=weighted,
            on_invalid=on_invalid,
        )
        self._holder = Holder(spec, framework, device)

    @runs_as_written
    def update(self, preds: Any, targets: Any, *, mask: Any = None, weights: Any = None) -> None:
        """Counts a batch. `mask` and `weights` are for each entry, or for each sample."""
        self._holder.update((preds, targets, mask, weights, None))

    @property
    def num_labels(self) -> int:
        """How many labels there are."""
        return self._spec.reported.size

    @property
    def matrix(self) -> Array:
        """A snapshot of shape (labels, 2, 2), as an array of the counts' framework."""
        return self._holder.exact(lambda ops, spec, cells: in_layout(ops, cells, spec.rows))

    def to_numpy(self, rows: Rows | None = None) -> HostArray:
        """An exact copy of `matrix`: int64, or float64 if weighted."""
        check_choice("rows", rows, (None, "pred", "true"))
        with self._holder.reading() as tally:
            return np.array(in_layout(HOST_OPS, tally.cells, rows or self._spec.rows), order="C")

    def plot(
        self,
        ax: Axes | None = None,
        *,
        path: FilePath | None = None,
        show: bool | None = None,
        top: int | None = None,
        title: str | None = None,
    ) -> Axes:
        """Draws each label's hits, misses and false alarms as a bar, and returns the axes.

        Of more than `top` labels, by default 40, it shows those with the most errors. The other
        arguments are as in `ConfusionMatrix.plot`.
        """
        from cmcore._display.plots.labels import draw_labels

        self.check()
        return draw_labels(self._holder.tally(), top, title, (ax, path, show))
