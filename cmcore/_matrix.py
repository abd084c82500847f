"""The confusion matrix of a classifier that picks one class for each sample."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, Literal, Self

import numpy as np

from cmcore import _operations
from cmcore._adapter import Framework, runs_as_written
from cmcore._arrays import Array, Device
from cmcore._classes import Label, Labels
from cmcore._operations import Confusion
from cmcore._outcomes import checked_cells, in_layout, pooled
from cmcore._presentable import Drawable
from cmcore._spec import IgnoreIndex, OnInvalid, Rows, check_choice, matrix_spec
from cmcore._state import tally_dtype, tally_of_cells
from cmcore.metrics._define import divide
from cmcore_backends import adapter_for, adapter_named


class ConfusionMatrix(Drawable):
    """Counts predictions against the truth, where the tensors are, and derives metrics.

    Args:
        num_classes: how many classes there are, unless `labels` says so.
        labels: names for classes 0..K-1, or the integers found in the data, or a mapping from
            those integers to names.
        rows: "pred" for `matrix[pred, true]`; "true" for scikit-learn's layout.
        ignore_index: targets to drop: integers, names or NaN.
        class_axis: where scores hold their classes. By default axis 1 or -1, whichever fits.
        threshold: with two classes, `preds` are scores, and `score >= threshold` is the second.
        one_hot: whether targets have a class axis too.
        weighted: allows `weights=`, and makes the counts floats.
        on_invalid: "raise" or "skip", for labels outside the classes and NaN scores.
        groups: a number of groups, or their labels, to keep a matrix for each.
        store: "classwise" keeps 3 counters for each class in place of the K x K cells.
        framework, device: where to create the counts. By default, where the first `preds` are.

    >>> cm = ConfusionMatrix(labels=["cat", "dog"])
    >>> cm.update([0, 1, 1, 1], [0, 0, 1, 1])
    >>> cm.recall()
    array([0.5, 1. ])
    """

    _kind = "matrix"

    def __init__(
        self,
        num_classes: int | None = None,
        labels: Labels | None = None,
        *,
        rows: Rows = "pred",
        ignore_index: IgnoreIndex = None,
        class_axis: int | None = None,
        threshold: float | None = None,
        one_hot: bool = False,
        weighted: bool = False,
        on_invalid: OnInvalid = "raise",
        groups: int | Labels | None = None,
        store: Literal["dense", "classwise"] = "dense",
        framework: Framework | None = None,
        device: Device = None,
    ) -> None:
        spec = matrix_spec(
            num_classes,
            labels,
            rows=rows,
            ignore_index=ignore_index,
            class_axis=class_axis,
            threshold=threshold,
            one_hot=one_hot,
            weighted=weighted,
            on_invalid=on_invalid,
            groups=groups,
            store=store,
        )
        self._start(spec, framework, device)

    @classmethod
    def from_matrix(
        cls, matrix: Any, *, rows: Rows, labels: Labels | None = None, **options: Any
    ) -> Self:
        """A matrix with stored counts, whose rows are `rows`. `options` are the constructor's.

        It is weighted if a count is fractional, unless `weighted` says otherwise.
        """
        owner = adapter_for(matrix)
        counts = _operations.as_counts(owner.to_numpy(owner.prepare(matrix)))
        framework, device = options.pop("framework", None), options.pop("device", None)
        spec = _operations.spec_for_counts(counts, labels, rows, options)
        tally = tally_of_cells(spec, in_layout(adapter_named("numpy"), counts, rows))
        if framework is None and device is None:
            return cls._around(owner.upload(tally, owner.device_of(matrix)), owner.name != "numpy")
        adapter = adapter_named(framework or owner.name)
        return cls._around(adapter.upload(tally, adapter.find_device(device)))

    @runs_as_written
    def update(
        self, preds: Any, targets: Any, *, mask: Any = None, weights: Any = None, group: Any = None
    ) -> None:
        """Counts a batch.

        Args:
            preds: labels shaped like `targets`, or scores with a class axis.
            targets: the true labels.
            mask: true where a sample counts. It has the rank of `targets`; size-1 axes repeat.
            weights: a weight for each sample, shaped like `mask`.
            group: each sample's group, shaped like `mask`; or one for each entry of the first
                axis; or one for the whole batch.
        """
        if group is not None:
            group = _operations.group_values(self._spec, group)
        self._update((preds, targets, mask, weights, group))

    @property
    def num_classes(self) -> int:
        return self._spec.classes.size

    @property
    def rows(self) -> Rows:
        """What the rows of every matrix output stand for: "pred" or "true"."""
        return self._spec.rows

    @property
    def groups(self) -> list[Any] | None:
        """The groups' labels, in the order of results with `by_group=True`."""
        return None if self._spec.groups is None else self._spec.groups.labels()

    @property
    def matrix(self) -> Array:
        """A snapshot of the counts, as an array of their framework on their device."""
        self._need_cells("matrix")
        spec = self._spec
        return self._exact(lambda ops, cells: in_layout(ops, pooled(ops, spec, cells), spec.rows))

    @runs_as_written
    def normalized(self, over: Literal["true", "pred", "all"]) -> Array:
        """Each cell's share of its true class, its predicted class, or all samples."""
        check_choice("over", over, ("true", "pred", "all"))
        self._need_cells("normalized")
        with self._guard():
            state = self._state()
            ops = state.adapter
            matrix = ops.as_float(pooled(ops, self._spec, checked_cells(state)))
            axis = {"true": 0, "pred": 1, "all": (0, 1)}[over]
            shares = divide(ops, matrix, ops.xp.sum(matrix, axis=axis, keepdims=True), 0.0)
            return in_layout(ops, shares, self._spec.rows)

    def group(self, label: Label) -> Self:
        """The matrix of one group. Ignored and invalid samples stay with the whole."""
        if self._spec.groups is None:
            raise ValueError("group() needs groups=... in the constructor")
        position = self._spec.groups.position(label, "group")
        cells = self._exact(lambda _, cells: cells[position], on_host=True)
        return self._beside(tally_of_cells(self._spec.changed(groups=None), cells))

    def most_confused(self, n: int = 10) -> list[Confusion]:
        """The `n` largest errors, as (true, predicted, count), largest first."""
        self._need_cells("most_confused")
        return _operations.most_confused(self._spec.classes, self.to_numpy("true"), n)

    def collapse(self, merged: Mapping[str, Label | Iterable[Label]]) -> Self:
        """A matrix in which each entry's classes are one. Other classes follow, as they were."""
        self._need_cells("collapse")
        return self._beside(_operations.collapse(self._checked_tally(), merged))

    def one_vs_rest(self, label: Label) -> Self:
        """The 2x2 matrix of "not `label`" and `label`, in that order."""
        position = self._spec.classes.position(label)
        spec = _operations.one_vs_rest_spec(self._spec, position)
        with self._guard():
            cells = self._exact(
                lambda ops, cells: _operations.one_vs_rest(ops, self._spec, cells, position),
                on_host=True,
            )
            tally = tally_of_cells(spec, np.asarray(cells, tally_dtype(spec)))
            return self._beside(_operations.with_sides_of(self._state(), tally))
