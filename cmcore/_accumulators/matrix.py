"""The confusion matrix of a classifier that picks one class for each sample."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, Literal, Never, Self, Unpack

import numpy as np

from cmcore._accumulators import derived
from cmcore._accumulators.from_data import holder_from_data
from cmcore._accumulators.holder import reading_both
from cmcore._accumulators.holders import beside, empty_holder, holder_of
from cmcore._accumulators.tabled import Tabled
from cmcore._backend.registry import backend_for, ops_for
from cmcore._backend.tracing import runs_as_written
from cmcore._containers.tables import read_matrix
from cmcore._display.field_reports import diagnostic_report
from cmcore._display.preview import axis_names
from cmcore._display.report import Report
from cmcore._inputs.matrices import as_counts, spec_for_counts
from cmcore._model.arrays import HOST_OPS, Array, Device, HostArray
from cmcore._model.cells import Cells, DenseCells
from cmcore._model.classes import Label, Labels, warn_if_positive_is_unclear
from cmcore._model.naming import exported_from
from cmcore._model.options import (
    FilePath,
    Framework,
    OnInvalid,
    Over,
    Resampled,
    Rows,
    Store,
    check_choice,
)
from cmcore._model.presets import IgnoreIndex, MatrixOptions, matrix_spec
from cmcore._model.state import Tally, empty_tally, tally_of_cells, with_chunks
from cmcore._statistics.intervals import Request
from cmcore.metrics._cells import in_layout, pooled
from cmcore.metrics._confusions import Confusion, most_confused
from cmcore.metrics._define import coverage, divide
from cmcore.metrics._outcomes import Outcomes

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
class ConfusionMatrix(Tabled[Never, Never]):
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
        keep_samples: also keeps each sample's id and pair, for `cmcore.compare`. It is eager only.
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

    @property
    def num_classes(self) -> int:
        """How many classes there are, a catch-all included."""
        return self._spec.reported.size

    @runs_as_written
    def coverage(self, *, by_group: bool = False) -> Array:
        """The share of samples whose prediction is one of the classes, not the catch-all."""
        return self._holder.measure(coverage, by_group)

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
        if self._spec.is_sparse:
            return self._holder.native(self.to_numpy())
        return self._holder.exact(
            lambda ops, spec, cells: in_layout(ops, pooled(ops, spec, cells), spec.rows)
        )

    @runs_as_written
    def normalized(self, over: Over) -> Array:
        """Each cell's share of its true class, its predicted class, or all samples."""
        check_choice("over", over, ("true", "pred", "all"))
        self._spec.storage.check_whole("normalized")
        rows = self._spec.rows
        axis = (0, 1) if over == "all" else int(over == rows)

        def shares(outcomes: Outcomes) -> Array:
            ops, matrix = ops_for(outcomes.tp), outcomes.matrix
            matrix = ops.as_float(
                in_layout(ops, matrix.dense()[0], rows) if isinstance(matrix, Cells) else matrix
            )
            return divide(ops, matrix, ops.xp.sum(matrix, axis=axis, keepdims=True), 0.0)

        return self._holder.measure(shares, by_group=False)

    def group(self, label: Label) -> Self:
        """The matrix of one group. Ignored and invalid samples stay with the whole."""
        if self._spec.groups is None:
            raise ValueError("group() needs groups=... in the constructor")
        position = self._spec.groups.position(label, "group")
        return self._derived(lambda tally: derived.one_group(tally, position))

    def most_confused(self, n: int = 10) -> list[Confusion]:
        """The `n` largest errors, as (true, predicted, count), largest first."""
        with self._holder.reading() as tally:
            return most_confused(self._spec.reported, tally.whole("most_confused"), n)

    def collapse(self, merged: Mapping[str, Label | Iterable[Label]]) -> Self:
        """A matrix in which each entry's classes are one. Other classes follow, as they were."""
        self._spec.storage.check_whole("collapse")
        return self._derived(lambda tally: derived.collapse(tally, merged))

    def one_vs_rest(self, label: Label) -> Self:
        """The 2x2 matrix of "not `label`" and `label`, in that order."""
        position = self._spec.classes.position(label)
        return self._derived(lambda tally: derived.one_vs_rest(tally, position))

    def _derived(self, derive: Callable[[Tally], Tally]) -> Self:
        with self._holder.reading() as tally:
            new = derive(tally)
        return self._over(beside(self._holder, new))

    def to_numpy(self, rows: Rows | None = None) -> HostArray:
        """An exact copy of the counts: int64, or float64 if weighted."""
        check_choice("rows", rows, (None, "pred", "true"))
        with self._holder.reading() as tally:
            cells = tally.whole("this output").pooled()
            matrix = cells.array[0] if isinstance(cells, DenseCells) else cells.dense()[0]
            return np.array(in_layout(HOST_OPS, matrix, rows or self._spec.rows), order="C")

    def to_scipy(self, rows: Rows | None = None) -> Any:
        """The cells that occur, as a `scipy.sparse.csr_array`."""
        from scipy.sparse import csr_array

        check_choice("rows", rows, (None, "pred", "true"))
        with self._holder.reading() as tally:
            cells = tally.whole("this output").pooled()
            _, pred, true, amounts = cells.gathered()
        places = (pred, true) if (rows or self._spec.rows) == "pred" else (true, pred)
        return csr_array((amounts, places), cells.shape[1:])

    def to_pandas(self) -> pandas.DataFrame:
        """The matrix as a DataFrame whose axes are named "predicted" and "true"."""
        import pandas

        index, columns = (pandas.Index(self.labels, name=n) for n in axis_names(self._spec.rows))
        return pandas.DataFrame(self.to_numpy(), index=index, columns=columns)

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
        from cmcore._display.plots.heatmap import draw
        from cmcore._display.plots.matrices import matrix_picture
        from cmcore._display.plots.selection import select

        with self._holder.reading() as tally:
            view = select(self._spec, tally.whole("plot").pooled(), top, order)
            picture = matrix_picture(view, normalize, values, margins, cmap, log)
        return draw(picture, (ax, path, show))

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

        return draw_errors(self.most_confused(n), self._spec.weighted, (ax, path, show))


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
    from cmcore._display.plots.heatmap import draw
    from cmcore._display.plots.matrices import difference_picture
    from cmcore._display.plots.selection import change_between, select

    if not isinstance(a, ConfusionMatrix) or not isinstance(b, ConfusionMatrix):
        raise TypeError("plot_difference takes two ConfusionMatrix objects")
    mine, theirs = a._spec.reported, b._spec.reported
    if mine != theirs:
        raise ValueError(
            f"a and b have different classes ({mine.describe()} and {theirs.describe()})"
        )
    with reading_both(a._holder, b._holder) as tallies:
        first, second = (tally.whole("plot_difference").pooled() for tally in tallies)
        change, size_of_change = change_between(first, second, normalize)
    view = select(a._spec, size_of_change, top, order)._replace(cells=change)
    return draw(difference_picture(view, normalize, cmap), (ax, path, show))
