"""How often the true class is among the k best scores."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np

from cmcore._core.arguments import Groups, IgnoreIndex
from cmcore._core.arrays import Array, Device
from cmcore._core.cells import Cells
from cmcore._core.classes import Label, Labels, classes_in
from cmcore._core.combining import group_places, places_among, united_classes, united_ignore_index
from cmcore._core.kind import COUNTS, KEEPING, READING, Kind, Options
from cmcore._core.options import Framework, OnInvalid, Resampled, as_count
from cmcore._core.rearranging import CARRIED_OPTIONS, moved, to_classes
from cmcore._core.spec import Spec, matrix_spec
from cmcore._core.tally import Tally, tables_of
from cmcore._core.tracing import runs_as_written
from cmcore._data.from_data import DataAtHand
from cmcore._display.figures import Figures, Measure, as_figure, measure_of
from cmcore._display.report import Column, Figure
from cmcore._engine.holder import Read
from cmcore._engine.shapes import Batch
from cmcore._kinds.base import ArrayAccumulator, accumulator_over, listed_ids, outcomes_as_frame
from cmcore._stats.intervals import Bound, Request
from cmcore._stats.statistics import Statistics
from cmcore.metrics._calls import MetricCall, MetricReader, resolve
from cmcore.metrics._define import Average, Exclude
from cmcore.metrics._outcomes import Outcomes, outcomes_for, outcomes_of, sums_to_end, with_fields

if TYPE_CHECKING:
    import pandas


_USUAL_K = 5


class TopKKind(Kind):
    name = "top-k"
    defaults = KEEPING | READING | {"num_classes": None, "labels": None, "k": None, "one_hot": None}
    statistics = Statistics()
    origin = "ranks"
    reported, compared, logged = ("recall",), ("accuracy", "recall"), ("accuracy",)
    ranked_by = "recall"

    def fields(self, options: Options) -> Options:
        classes, given = classes_in(options), options["k"]
        k = options["k"] = min(_USUAL_K, classes.size) if given is None else as_count(given, "k")
        if k > classes.size:
            raise ValueError(
                f"k is {k}, but there are only {classes.size} classes; give a smaller k"
            )
        return {"classes": classes, "reported": classes, "most_rank": k}

    def agreed(self, spec: Spec) -> dict[str, object]:
        return {"ranks": spec.most_rank}

    def united(self, parts: Sequence[Tally]) -> Options:
        specs = [part.spec for part in parts]
        changes = united_classes(specs)
        return changes | {"ignore_index": united_ignore_index(specs, changes["labels"])}

    def moved_under(self, tally: Tally, spec: Spec) -> Tally:
        cell = to_classes(places_among(tally.spec.reported, spec.reported), rows_too=False)
        return moved(tally, spec, group_places(tally.spec, spec), cell=cell)

    def outcomes(
        self, spec: Spec, cells: Cells, by_group: bool = False, needed: Sequence[str] = COUNTS
    ) -> Outcomes:
        """With an axis over k = 1, 2, ... before that of the classes."""
        ops, turn = cells.ops, cells.ops.xp.matrix_transpose
        by_class = turn(tables_of(spec, cells, by_group)[..., 0, :, :])
        hits = turn(ops.running_sums(by_class)[..., :-1])
        misses = turn(sums_to_end(ops, by_class)[..., 1:])
        counts = hits, ops.xp.zeros_like(hits), misses, ops.as_float(hits) * math.nan
        return outcomes_for(spec, counts, origin="ranks")

    def summary(self, spec: Spec, cells: Cells, by_group: bool = False) -> Outcomes:
        return _at_rank(self.outcomes(spec, cells, by_group), spec.arguments["k"])

    def evaluated(self, tally: Tally) -> Tally:
        return _as_matrix(tally, tally.spec.arguments["k"])

    def usual_average(self, spec: Spec) -> Literal["macro"]:
        return "macro"

    def key_prefix(self, spec: Spec) -> str:
        return f"top_{spec.most_rank}_"

    def headline(self, tally: Tally) -> list[Measure]:
        title = f"Top-{tally.spec.most_rank} accuracy"
        return [Measure(Column("accuracy", title), resolve("accuracy"))]

    def further_figures(self, tally: Tally, request: Request | None) -> dict[Column, Figure]:
        if tally.spec.most_rank == 1:
            return {}
        first = _as_matrix(tally, 1)
        accuracy = Figures(first, request).of(measure_of("accuracy"), outcomes_of(first))
        return {Column("top_1_accuracy", "Top-1 accuracy"): as_figure(accuracy)}

    def notes(self, tally: Tally) -> list[str]:
        return [f"A sample is a hit if its class is among the {tally.spec.most_rank} best."]


def _at_rank(outcomes: Outcomes, k: int) -> Outcomes:
    return with_fields(outcomes, **{x: getattr(outcomes, x)[..., k - 1, :] for x in COUNTS})


def _as_matrix(tally: Tally, k: int) -> Tally:
    """An ordinary one, with the hits at k on its diagonal and the misses in a catch-all."""
    names = (*CARRIED_OPTIONS, "num_classes", "labels", "ignore_index")
    given = {name: tally.spec.arguments[name] for name in names}
    spec = matrix_spec(**given, store="sparse", catch_all=f"not in the top {k}")
    missed = spec.classes.size
    return moved(tally, spec, cell=lambda _, rank, true: (np.where(rank < k, true, missed), true))


class _ReaderAtRank(MetricReader):
    def __init__(self, metric: MetricCall, by_group: bool, k: int) -> None:
        super().__init__(metric, by_group)
        self._k = k

    def outcomes(self, spec: Spec, cells: Cells) -> Outcomes:
        return _at_rank(super().outcomes(spec, cells), self._k)


TOP_K = TopKKind()


class TopK(ArrayAccumulator):
    """Counts the rank of each sample's true class, so one pass gives every k up to its own.

    Of equal scores the lower class comes first, so top-1 is exactly a matrix's `accuracy`. The
    other arguments are as in `ConfusionMatrix`. `outcomes` has an axis over k = 1, 2, ... Reports
    and comparisons are at its own k, which by default is 5, or the number of classes if less.

    >>> top = TopK(3, k=2)
    >>> top.update([[0.5, 0.3, 0.2], [0.1, 0.2, 0.7]], [1, 2])
    >>> print(top.accuracy(k=1), top.accuracy())
    0.5 1.0
    """

    _kind = TOP_K

    def __init__(
        self,
        num_classes: int | None = None,
        k: int | None = None,
        *,
        labels: Labels | None = None,
        ignore_index: IgnoreIndex = None,
        class_axis: int | None = None,
        one_hot: bool | None = None,
        weighted: bool = False,
        on_invalid: OnInvalid = "raise",
        groups: Groups = None,
        store: Literal["dense", "sparse"] = "dense",
        keep_samples: bool = False,
        framework: Framework | None = None,
        device: Device = None,
    ) -> None:
        self._start(
            num_classes=num_classes,
            k=k,
            labels=labels,
            ignore_index=ignore_index,
            class_axis=class_axis,
            one_hot=one_hot,
            weighted=weighted,
            on_invalid=on_invalid,
            groups=groups,
            store=store,
            keep_samples=keep_samples,
            framework=framework,
            device=device,
        )

    @classmethod
    def from_data(
        cls,
        *,
        scores: Any,
        targets: Any,
        group: Any = None,
        ids: Any = None,
        mask: Any = None,
        weights: Any = None,
        **options: Any,
    ) -> Self:
        """Counts data that is all at hand, as `ConfusionMatrix.from_data` does.

        >>> top = TopK.from_data(scores=[[0.5, 0.3, 0.2]], targets=[1], k=2)
        >>> print(top.accuracy())
        1.0
        """
        data = DataAtHand(TOP_K, Batch(scores, targets, mask, weights, group), options, ids)
        data.find_groups()
        data.find_classes()
        return cls._over(data.counted(*data.plain()))

    @property
    def k(self) -> int:
        """The largest k that can be asked for."""
        return self._holder.options.shape[1] - 1

    @property
    def num_classes(self) -> int:
        """How many classes there are."""
        return self._spec.classes.size

    @property
    def support(self) -> Array:
        """How many samples are truly of each class."""
        return self._count_by_class("support")[0]

    @runs_as_written
    def accuracy(
        self, k: int | None = None, *, zero_division: float = 0.0, by_group: bool = False
    ) -> Array:
        """The share of samples whose true class is among the `k` best; by default its own k."""
        return self._at(k, "accuracy", by_group, zero_division=zero_division)

    @runs_as_written
    def recall(
        self,
        k: int | None = None,
        *,
        average: Average = None,
        exclude: Exclude = (),
        zero_division: float = 0.0,
        by_group: bool = False,
    ) -> Array:
        """`accuracy` for each true class."""
        return self._at(
            k, "recall", by_group, average=average, exclude=exclude, zero_division=zero_division
        )

    def interval(  # type: ignore[override]
        self,
        metric: Literal["accuracy", "recall"] = "accuracy",
        level: float = 0.95,
        *,
        k: int | None = None,
        over: Resampled = None,
        **options: Any,
    ) -> tuple[Bound, Bound]:
        """A confidence interval, as `ConfusionMatrix.interval` gives it."""
        resolve(metric).check_origin(TOP_K.origin)
        with self._holder.reading() as tally:
            hits = accumulator_over(self._holder.beside(_as_matrix(tally, self._checked(k))))
        low, high = hits.interval(metric, level, over=over, **options)
        definition = resolve(metric).definition
        if definition and definition.by_class and options.get("average") is None:
            return np.asarray(low)[..., :-1], np.asarray(high)[..., :-1]
        return low, high

    def examples(
        self,
        *,
        true: Label | None = None,
        k: int | None = None,
        hit: bool = False,
        n: int | None = 20,
    ) -> list[int | str]:
        """The ids whose true class is not among the `k` best, or with `hit` is.

        It needs `keep_samples`. Those with the highest winning score come first.

        >>> top = TopK(3, k=2, keep_samples=True)
        >>> top.update([[0.5, 0.3, 0.2], [0.1, 0.2, 0.7]], [2, 2], ids=["a", "b"])
        >>> top.examples(), top.examples(true=2, hit=True)
        (['a'], ['b'])
        """
        kept, classes = self._kept_samples(), self._spec.classes
        rank, column = np.divmod(kept.cells[:, 0], classes.size)
        is_wanted = (rank < self._checked(k)) == bool(hit)
        if true is not None:
            is_wanted &= column == classes.position(true)
        return listed_ids(kept, is_wanted, kept.scores[:, 0], n)

    def _checked(self, k: int | None) -> int:
        if k is not None and as_count(k, "k") > self.k:
            raise ValueError(f"these counts reach k={self.k}; count with TopK(..., k={k})")
        return self.k if k is None else int(k)

    def _at(self, k: int | None, metric: str, by_group: bool, **options: Any) -> Array:
        rank = self._checked(k)

        def make() -> Read:
            return _ReaderAtRank(resolve(metric, **options), by_group, rank)

        return self._read(make, by_group, metric, rank, *options.values())

    def to_pandas(self) -> pandas.DataFrame:
        """A DataFrame with a row for each k and class, and the columns "tp" and "fn"."""
        with self._holder.reading() as tally:
            outcomes, axes = outcomes_of(tally), {"k": range(1, self.k + 1), "class": self.labels}
            return outcomes_as_frame({"tp": outcomes.tp, "fn": outcomes.fn}, axes)

    def __repr__(self) -> str:
        return f"<TopK: {self.num_classes:,} classes, k up to {self.k}>"
