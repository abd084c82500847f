"""The confusion matrix of a classifier that picks one class for each sample."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, Self, Unpack

import numpy as np

from cmcore._accumulators import derived
from cmcore._accumulators.from_data import holder_from_data
from cmcore._accumulators.holders import empty_holder, holder_of
from cmcore._accumulators.square import Square
from cmcore._backend.registry import backend_for
from cmcore._backend.tracing import runs_as_written
from cmcore._containers.tables import read_matrix
from cmcore._display.field_reports import diagnostic_report
from cmcore._display.report import Report
from cmcore._inputs.matrices import as_counts, spec_for_counts
from cmcore._model.arguments import IgnoreIndex
from cmcore._model.arrays import HOST_OPS, Array, Device
from cmcore._model.cells import DenseCells
from cmcore._model.classes import Label, Labels, warn_if_positive_is_unclear
from cmcore._model.naming import exported_from
from cmcore._model.options import (
    Framework,
    OnInvalid,
    Resampled,
    Rows,
    Store,
    as_count,
    check_choice,
)
from cmcore._model.presets import MatrixOptions, matrix_spec
from cmcore._model.samples import by_confidence
from cmcore._model.state import empty_tally, tally_of_cells, with_chunks
from cmcore._statistics.intervals import Request
from cmcore.metrics._cells import in_layout
from cmcore.metrics._define import coverage


class _PlacedOptions(MatrixOptions, total=False):
    framework: Framework | None
    device: Device


class DataOptions(_PlacedOptions, total=False):
    num_classes: int | None
    labels: Labels | None
    rows: Rows


@exported_from("cmcore")
class ConfusionMatrix(Square):
    """Counts predictions against the truth, where the tensors are, and derives metrics.

    Args:
        num_classes: how many classes there are, unless `labels` says so.
        labels: names for classes 0..K-1, or the integers found in the data, or a mapping from
            those integers to names.
        rows: "pred" for `matrix[pred, true]`; "true" for scikit-learn's layout.
        ignore_index: targets to drop: integers, names or NaN.
        class_axis: where scores hold their classes. By default axis 1 or -1, whichever fits.
        threshold: with two classes, `preds` are scores, and `score >= threshold` is positive.
        one_hot: whether targets have a class axis too.
        weighted: allows `weights=`, and makes the counts floats.
        on_invalid: "raise" or "skip", for labels outside the classes and NaN scores.
        groups: a number of groups, or their labels, to keep a matrix for each.
        store: in place of all K x K cells, "sparse" keeps those that occur, and "classwise" keeps
            3 counters for each class.
        positive: of two classes, the one that `threshold` and `average="binary"` are about. By
            default the second.
        catch_all: the name of a last class, which takes every prediction outside the classes.
        keep_samples: also keeps each sample's id and pair, for `examples` and `cmcore.compare`.
            It is eager only.
        framework: where to create the counts. By default, where the first `preds` are.
        device: a device of that framework.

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
        store: Store = "dense",
        positive: Label | None = None,
        catch_all: str | None = None,
        keep_samples: bool = False,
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
            positive=positive,
            catch_all=catch_all,
            keep_samples=keep_samples,
        )
        if threshold is not None and positive is None:
            warn_if_positive_is_unclear(spec.classes)
        self._holder = empty_holder(spec, framework, device)

    @classmethod
    def from_data(
        cls,
        *,
        preds: Any,
        targets: Any,
        group: Any = None,
        counts: Any = None,
        ids: Any = None,
        mask: Any = None,
        weights: Any = None,
        **options: Unpack[DataOptions],
    ) -> Self:
        """Counts data that is all at hand, and finds the classes and groups that are not given.

        Classes are the sorted union of both sides, or an ordered categorical's own; with
        `catch_all`, those of the targets. Scores declare them by their width. `counts` says how
        many samples each row stands for, and `ids` imply `keep_samples`. `options` are the
        constructor's; the store is sparse by default where a dense one would be wasteful.

        >>> cm = ConfusionMatrix.from_data(preds=["b", "a", "b"], targets=["a", "a", "b"])
        >>> cm.labels, cm.total
        (['a', 'b'], 3)
        """
        return cls._over(
            holder_from_data((preds, targets, mask, weights, group), counts, ids, dict(options))
        )

    @classmethod
    def from_matrix(
        cls,
        matrix: Any,
        *,
        rows: Rows,
        labels: Labels | None = None,
        **options: Unpack[_PlacedOptions],
    ) -> Self:
        """A matrix with stored counts, whose rows are `rows`. `options` are the constructor's.

        A labelled table (a frame, or a dict of dicts) keeps its labels, need not be square, and
        loses its totals. It is weighted if a count is fractional, unless `weighted` says otherwise.
        """
        check_choice("rows", rows, ("pred", "true"))
        owner = backend_for(matrix)
        cells, labels = read_matrix(matrix, rows, labels, options.get("catch_all"))
        counts = as_counts(cells)
        framework, device = options.pop("framework", None), options.pop("device", None)
        spec = spec_for_counts(counts, labels, rows, dict(options))
        by_pred = in_layout(HOST_OPS, counts, rows)
        if spec.is_sparse:
            tally = with_chunks(empty_tally(spec), DenseCells(by_pred[None]).chunks())
        else:
            tally = tally_of_cells(spec, by_pred)
        if framework is None and device is None and owner.name != "numpy":
            device = owner.arrays.place(matrix).device
        is_placed = framework is not None or device is not None or owner.name != "numpy"
        return cls._over(holder_of(tally, (framework or owner.name) if is_placed else None, device))

    @runs_as_written
    def update(
        self,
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
            preds: labels shaped like `targets`, or scores with a class axis.
            targets: the true labels.
            mask: true where a sample counts. It has the rank of `targets`; size-1 axes repeat.
            weights: a weight for each sample, shaped like `mask`.
            group: each sample's group, shaped like `mask`; or one for each entry of the first
                axis; or one for the whole batch.
            ids: with `keep_samples`, an integer or a text for each sample. By default, its
                running position.
        """
        self._holder.update((preds, targets, mask, weights, group), ids)

    @runs_as_written
    def coverage(self, *, by_group: bool = False) -> Array:
        """The share of samples whose prediction is one of the classes, not the catch-all."""
        return self._holder.measure(coverage, by_group)

    def examples(
        self, *, true: Label | None = None, predicted: Label | None = None, n: int | None = 20
    ) -> list[int | str]:
        """The ids behind a cell, or without one side a row or column. It needs `keep_samples`.

        The most confident come first: those with the highest winning score, or the furthest from
        `threshold`. Predictions without scores keep their order. `n=None` gives them all.

        >>> cm = ConfusionMatrix(2, keep_samples=True)
        >>> cm.update([[0.4, 0.6], [0.9, 0.1], [0.2, 0.8]], [0, 0, 0], ids=["a", "b", "c"])
        >>> cm.examples(true=0, predicted=1)
        ['c', 'a']
        """
        classes, most = self._spec.reported, None if n is None else as_count(n, "n", least=0)
        with self._holder.reading() as tally:
            if (kept := tally.samples) is None:
                raise ValueError("examples need keep_samples=True, or ids in from_data or read")
        is_wanted = np.ones(kept.codes.size, bool)
        for label, step in ((true, 1), (predicted, classes.size)):
            if label is not None:
                is_wanted &= kept.codes // step % classes.size == classes.position(label)
        order = by_confidence(kept.scores[is_wanted], self._spec.cuts)[:most]
        return list(kept.ids[np.flatnonzero(is_wanted)[order]].tolist())

    def collapse(self, merged: Mapping[str, Label | Iterable[Label]]) -> Self:
        """A matrix in which each entry's classes are one. Other classes follow, as they were."""
        self._spec.storage.check_whole("collapse")
        return self._derived(lambda tally: derived.collapse(tally, merged))

    def one_vs_rest(self, label: Label) -> Self:
        """The 2x2 matrix of "not `label`" and `label`, in that order."""
        position = self._spec.classes.position(label)
        return self._derived(lambda tally: derived.one_vs_rest(tally, position))

    def diagnostic_report(
        self,
        prevalence: float | None = None,
        level: float = 0.95,
        *,
        over: Resampled = "samples",
        digits: int = 3,
    ) -> Report:
        """What a clinical paper prints of a test for the positive class, each with its interval.

        With `prevalence`, the predictive values are those in a population that has it.

        >>> cm = ConfusionMatrix.from_matrix([[54, 32], [27, 231]], rows="true")
        >>> round(cm.diagnostic_report(prevalence=0.25).to_dict()["ppv"], 3)
        0.445
        """
        with self._holder.reading() as tally:
            return diagnostic_report(tally, prevalence, Request(level, over), digits)
