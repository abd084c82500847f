"""How often the true class is among the k best scores."""

from __future__ import annotations

from typing import Any, Literal, Self

import numpy as np

from cmcore._backend.tracing import runs_as_written
from cmcore._counting.holder import Holder
from cmcore._ingest.from_data import holder_from_data
from cmcore._methods import of_batches, of_tables
from cmcore._methods.base import Accumulator
from cmcore._model.arguments import Groups, IgnoreIndex
from cmcore._model.arrays import Array, Device
from cmcore._model.classes import Label, Labels
from cmcore._model.kinds import TOP_K, USUAL_K
from cmcore._model.options import Framework, OnInvalid, Resampled, as_count
from cmcore._model.public_paths import exported_from
from cmcore._model.rearranging import hits_at
from cmcore._statistics.intervals import Bound
from cmcore.metrics._define import Average, Exclude
from cmcore.metrics._from_counts import at_rank, outcomes_of
from cmcore.metrics._resolve import MetricCall, key_of_read, resolve


@exported_from("cmcore")
class TopK(Accumulator):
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
        k: int = USUAL_K,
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
        self._start(locals())

    @classmethod
    def from_data(
        cls,
        *,
        targets: Any,
        scores: Any = None,
        preds: Any = None,
        group: Any = None,
        ids: Any = None,
        mask: Any = None,
        weights: Any = None,
        **options: Any,
    ) -> Self:
        """Counts data that is all at hand, as `ConfusionMatrix.from_data` does.

        The scores go by either name: `scores`, as in a sweep, or `preds`, as in `update`.

        >>> top = TopK.from_data(scores=[[0.5, 0.3, 0.2]], targets=[1], k=2)
        >>> print(top.accuracy())
        1.0
        """
        if (scores is None) == (preds is None):
            raise TypeError("give the scores once, as scores= or as preds=")
        batch = preds if scores is None else scores, targets, mask, weights, group
        return cls._over(holder_from_data(TOP_K, batch, options, ids))

    update = of_batches.update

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
        return self._holder.exact(lambda spec, cells: outcomes_of(spec, cells).support[0])

    @runs_as_written
    def accuracy(
        self, k: int | None = None, *, zero_division: float = 0.0, by_group: bool = False
    ) -> Array:
        """The share of samples whose true class is among the `k` best; by default its own k."""
        return self._at(k, resolve("accuracy", zero_division=zero_division), by_group)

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
        metric = resolve("recall", average=average, exclude=exclude, zero_division=zero_division)
        return self._at(k, metric, by_group)

    def interval(  # type: ignore[override]
        self,
        metric: Literal["accuracy", "recall"] = "accuracy",
        level: float = 0.95,
        *,
        k: int | None = None,
        over: Resampled = "samples",
        **options: Any,
    ) -> tuple[Bound, Bound]:
        """A confidence interval, as `ConfusionMatrix.interval` gives it."""
        with self._holder.reading() as tally:
            hits = Accumulator._over(Holder.of(hits_at(tally, self._checked(k))))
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
        kept, classes = of_tables.kept_samples(self), self._spec.classes
        rank, column = np.divmod(kept.cells[:, 0], classes.size)
        is_wanted = (rank < self._checked(k)) == bool(hit)
        if true is not None:
            is_wanted &= column == classes.position(true)
        return of_tables.listed(kept, is_wanted, kept.scores[:, 0], n)

    to_pandas = of_tables.to_pandas

    def _checked(self, k: int | None) -> int:
        if k is not None and as_count(k, "k") > self.k:
            raise ValueError(f"these counts reach k={self.k}; count with TopK(..., k={k})")
        return self.k if k is None else int(k)

    def _at(self, k: int | None, metric: MetricCall, by_group: bool) -> Array:
        rank = self._checked(k)
        return self._holder.measure(
            lambda spec, cells: metric.of(at_rank(outcomes_of(spec, cells, by_group), rank)),
            key_of_read(metric.function, (rank, by_group), metric.options),
        )

    def __repr__(self) -> str:
        return f"<TopK: {self.num_classes:,} classes, k up to {self.k}>"
