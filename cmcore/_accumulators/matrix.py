"""The confusion matrix of a classifier that picks one class for each sample."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Literal, Never, Self, Unpack

import numpy as np

from cmcore._accumulators import derived
from cmcore._accumulators.base import Accumulator
from cmcore._accumulators.from_data import holder_from_data
from cmcore._accumulators.holder import Holder
from cmcore._accumulators.showing import as_html, as_text
from cmcore._backend.registry import backend_for, backend_of
from cmcore._backend.tracing import runs_as_written
from cmcore._containers.tables import read_matrix
from cmcore._display.preview import axis_names
from cmcore._display.report import Report
from cmcore._display.reporting import DEFAULT_METRICS, Metrics, build_report
from cmcore._inputs.matrices import as_counts, spec_for_counts
from cmcore._model.arrays import HOST_OPS, Array, Device, HostArray
from cmcore._model.classes import Label, Labels, warn_if_positive_is_unclear
from cmcore._model.naming import exported_from
from cmcore._model.options import FilePath, Framework, OnInvalid, Over, Rows, check_choice
from cmcore._model.presets import IgnoreIndex, MatrixOptions, changed, matrix_spec
from cmcore._model.state import Tally, tally_of_cells
from cmcore.metrics._cells import checked_cells, in_layout, pooled
from cmcore.metrics._confusions import Confusion, most_confused
from cmcore.metrics._define import coverage, divide

if TYPE_CHECKING:
    import pandas
    from matplotlib.axes import Axes
    from matplotlib.colors import Colormap


class _PlacedOptions(MatrixOptions, total=False):
    framework: Framework | None
    device: Device


class DataOptions(_PlacedOptions, total=False):
    num_classes: int | None
    labels: Labels | None
    rows: Rows


@exported_from("cmcore")
class ConfusionMatrix(Accumulator[Never, Never]):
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
        store: "classwise" keeps 3 counters for each class in place of the K x K cells.
        positive: of two classes, the one that `threshold` and `average="binary"` are about. By
            default the second.
        catch_all: the name of a last class, which takes every prediction outside the classes.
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
        store: Literal["dense", "classwise"] = "dense",
        positive: Label | None = None,
        catch_all: str | None = None,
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
        )
        if threshold is not None and positive is None:
            warn_if_positive_is_unclear(spec.classes)
        self._holder = Holder(spec, framework, device)

    @classmethod
    def from_data(
        cls,
        *,
        preds: Any,
        targets: Any,
        group: Any = None,
        counts: Any = None,
        mask: Any = None,
        weights: Any = None,
        **options: Unpack[DataOptions],
    ) -> Self:
        """Counts data that is all at hand, and finds the classes and groups that are not given.

        Classes are the sorted union of both sides, or an ordered categorical's own; with
        `catch_all`, those of the targets. Scores declare them by their width. `counts` says how
        many samples each row stands for. `options` are the constructor's.

        >>> cm = ConfusionMatrix.from_data(preds=["b", "a", "b"], targets=["a", "a", "b"])
        >>> cm.labels, cm.total
        (['a', 'b'], 3)
        """
        return cls._over(
            holder_from_data((preds, targets, mask, weights, group), counts, dict(options))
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
        tally = tally_of_cells(spec, in_layout(HOST_OPS, counts, rows))
        if framework is None and device is None:
            state = owner.counters.upload(tally, owner.arrays.place(matrix).device)
            return cls._over(Holder.around(state, is_placed=owner.name != "numpy"))
        return cls._over(Holder.of_tally(tally, framework or owner.name, device, is_placed=True))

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
        self._holder.update((preds, targets, mask, weights, group))

    @property
    def num_classes(self) -> int:
        """How many classes there are, a catch-all included."""
        return self._spec.reported.size

    @runs_as_written
    def coverage(self, *, by_group: bool = False) -> Array:
        """The share of samples whose prediction is one of the classes, not the catch-all."""
        return coverage(self.outcomes(by_group=by_group))

    @property
    def rows(self) -> Rows:
        """What the rows of every matrix output stand for: "pred" or "true"."""
        return self._spec.rows

    @property
    def groups(self) -> list[Label] | None:
        """The groups' labels, in the order of results with `by_group=True`."""
        return None if self._spec.groups is None else self._spec.groups.labels()

    @property
    def matrix(self) -> Array:
        """A snapshot of the counts, as an array of their framework on their device."""
        self._spec.storage.check_whole("matrix")
        spec = self._spec
        return self._holder.exact(
            lambda ops, cells: in_layout(ops, pooled(ops, spec, cells), spec.rows)
        )

    @runs_as_written
    def normalized(self, over: Over) -> Array:
        """Each cell's share of its true class, its predicted class, or all samples."""
        check_choice("over", over, ("true", "pred", "all"))
        self._spec.storage.check_whole("normalized")
        with self._holder.guard():
            state = self._holder.state()
            ops = backend_of(state).ops
            matrix = ops.as_float(pooled(ops, self._spec, checked_cells(state)))
            axis = {"true": 0, "pred": 1, "all": (0, 1)}[over]
            shares = divide(ops, matrix, ops.xp.sum(matrix, axis=axis, keepdims=True), 0.0)
            return in_layout(ops, shares, self._spec.rows)

    def group(self, label: Label) -> Self:
        """The matrix of one group. Ignored and invalid samples stay with the whole."""
        if self._spec.groups is None:
            raise ValueError("group() needs groups=... in the constructor")
        position = self._spec.groups.position(label, "group")
        cells = self._holder.exact(lambda _, cells: cells[position], to_host=True)
        return self._beside(tally_of_cells(changed(self._spec, groups=None), cells))

    def most_confused(self, n: int = 10) -> list[Confusion]:
        """The `n` largest errors, as (true, predicted, count), largest first."""
        self._spec.storage.check_whole("most_confused")
        return most_confused(self._spec.reported, self.to_numpy("true"), n)

    def collapse(self, merged: Mapping[str, Label | Iterable[Label]]) -> Self:
        """A matrix in which each entry's classes are one. Other classes follow, as they were."""
        self._spec.storage.check_whole("collapse")
        return self._beside(derived.collapse(self._holder.checked_tally(), merged))

    def one_vs_rest(self, label: Label) -> Self:
        """The 2x2 matrix of "not `label`" and `label`, in that order."""
        return self._beside(derived.one_vs_rest(self._holder, self._spec.classes.position(label)))

    def _beside(self, tally: Tally) -> Self:
        return self._over(self._holder.beside(tally))

    def to_numpy(self, rows: Rows | None = None) -> HostArray:
        """An exact copy of the counts: int64, or float64 if weighted."""
        check_choice("rows", rows, (None, "pred", "true"))
        self._spec.storage.check_whole("this output")
        matrix = pooled(HOST_OPS, self._spec, self._holder.checked_tally().cells)
        return np.ascontiguousarray(in_layout(HOST_OPS, matrix, rows or self._spec.rows))

    def to_pandas(self) -> pandas.DataFrame:
        """The matrix as a DataFrame whose axes are named "predicted" and "true"."""
        import pandas

        index, columns = (pandas.Index(self.labels, name=n) for n in axis_names(self._spec.rows))
        return pandas.DataFrame(self.to_numpy(), index=index, columns=columns)

    def report(
        self,
        metrics: Metrics = DEFAULT_METRICS,
        digits: int = 3,
        sort_by: str | None = None,
        intervals: bool = False,
        *,
        by_group: bool = False,
    ) -> Report:
        """A table of metrics, to print or convert.

        Args:
            metrics: names, functions of `Outcomes` (use `functools.partial` for options), or a
                mapping from headings to those. Overall metrics go above the table.
            digits: decimals in the text forms.
            sort_by: a column's name, for the worst rows first; "support" for the largest first.
            intervals: adds 95% confidence intervals.
            by_group: a row for each group in place of each class.
        """
        return build_report(
            self._holder.checked_tally(), metrics, digits, sort_by, intervals, by_group
        )

    def summary(
        self,
        metrics: Metrics = DEFAULT_METRICS,
        digits: int = 3,
        sort_by: str | None = None,
        intervals: bool = False,
        *,
        by_group: bool = False,
    ) -> None:
        """Prints the accuracy and the table of `report`: of over 100 rows, the 20 worst."""
        print(repr(self.report(metrics, digits, sort_by, intervals, by_group=by_group)))

    def plot(
        self,
        ax: Axes | None = None,
        *,
        path: FilePath | None = None,
        show: bool | None = None,
        normalize: Over | None = None,
        values: Literal["count", "share", "both"] | None = None,
        margins: bool = False,
        cmap: str | Colormap = "Blues",
        log: bool = False,
        top: int | None = None,
        order: Literal["cluster"] | None = None,
    ) -> Axes:
        """Draws the matrix as a heat map, and returns the axes.

        Args:
            ax: where to draw. By default, a new figure sized to fit.
            path: a file to save the figure to.
            show: whether to show it. By default, if there is a screen and no `ax` or `path`.
            normalize: colours cells by their share of their true or predicted class, or of all.
            values: what cells say. By default counts, or shares with `normalize`. Shares without
                `normalize` are of the true class.
            margins: adds totals, recall and precision along the edges.
            cmap: a matplotlib colour map.
            log: a logarithmic colour scale.
            top: shows only this many classes, those of the largest errors.
            order: "cluster" puts classes that are mistaken for each other side by side.
        """
        from cmcore._display.plots.matrices import draw_matrix
        from cmcore._display.plots.selection import select

        by_true = self.to_numpy("true")
        view = select(self._spec, by_true, top, order)
        return draw_matrix(view, by_true, normalize, values, margins, cmap, log, (ax, path, show))

    def plot_errors(
        self,
        n: int = 10,
        ax: Axes | None = None,
        *,
        path: FilePath | None = None,
        show: bool | None = None,
    ) -> Axes:
        """Draws the `n` largest confusions as bars. The other arguments are as in `plot`."""
        from cmcore._display.plots.errors import draw_errors

        confusions = most_confused(self._spec.reported, self.to_numpy("true"), n)
        return draw_errors(confusions, self._spec.weighted, (ax, path, show))

    def __repr__(self) -> str:
        return as_text(self._holder, type(self).__name__)

    def _repr_html_(self) -> str:
        return as_html(self._holder, type(self).__name__)


@exported_from("cmcore")
def plot_difference(
    a: ConfusionMatrix,
    b: ConfusionMatrix,
    ax: Axes | None = None,
    *,
    path: FilePath | None = None,
    show: bool | None = None,
    normalize: Over | None = None,
    cmap: str | Colormap = "RdBu",
    top: int | None = None,
    order: Literal["cluster"] | None = None,
) -> Axes:
    """Draws `b` minus `a`, two confusion matrices of the same classes, in the layout of `a`.

    With `normalize` it compares shares, which suits test sets of different sizes. The other
    arguments are as in `ConfusionMatrix.plot`.
    """
    from cmcore._display.plots.matrices import draw_difference
    from cmcore._display.plots.selection import select, shares_of

    if not isinstance(a, ConfusionMatrix) or not isinstance(b, ConfusionMatrix):
        raise TypeError("plot_difference takes two ConfusionMatrix objects")
    mine, theirs = a._spec.reported, b._spec.reported
    if mine != theirs:
        raise ValueError(
            f"a and b have different classes ({mine.describe()} and {theirs.describe()})"
        )
    change = shares_of(b.to_numpy("true"), normalize) - shares_of(a.to_numpy("true"), normalize)
    view = select(a._spec, np.abs(change), top, order)
    return draw_difference(view, change, normalize, cmap, (ax, path, show))
