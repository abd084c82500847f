"""How often the true class is among the k best scores."""

from __future__ import annotations

from typing import Any, Literal

import numpy as np

from cmcore._accumulators.counts import Counts
from cmcore._accumulators.holder import Holder
from cmcore._accumulators.holders import holder_of
from cmcore._accumulators.matrix import ConfusionMatrix
from cmcore._backend.tracing import runs_as_written
from cmcore._model.arguments import IgnoreIndex
from cmcore._model.arrays import Array, ArrayOps, Device
from cmcore._model.cells import Chunk
from cmcore._model.classes import Label, Labels
from cmcore._model.naming import exported_from
from cmcore._model.options import Framework, OnInvalid, Resampled, as_count
from cmcore._model.presets import matrix_spec, top_k_spec
from cmcore._model.spec import Spec
from cmcore._model.state import Tally, empty_tally, with_chunks
from cmcore._statistics.intervals import Bound
from cmcore.metrics._define import Average, Exclude, check_defined
from cmcore.metrics._outcomes import Outcomes, with_fields
from cmcore.metrics._resolve import Metric, resolve


@exported_from("cmcore")
class TopK(Counts):
    """Counts the rank of each sample's true class, so one pass gives every k up to its own.

    Of equal scores the lower class comes first, so top-1 is exactly a matrix's `accuracy`. The
    other arguments are as in `ConfusionMatrix`. `outcomes` has an axis over k = 1, 2, ...

    >>> top = TopK(3, k=2)
    >>> top.update([[0.5, 0.3, 0.2], [0.1, 0.2, 0.7]], [1, 2])
    >>> print(top.accuracy(k=1), top.accuracy())
    0.5 1.0
    """

    _kind = "top-k"

    def __init__(
        self,
        num_classes: int | None = None,
        k: int = 5,
        *,
        labels: Labels | None = None,
        ignore_index: IgnoreIndex = None,
        class_axis: int | None = None,
        one_hot: bool = False,
        weighted: bool = False,
        on_invalid: OnInvalid = "raise",
        groups: int | Labels | None = None,
        framework: Framework | None = None,
        device: Device = None,
    ) -> None:
        rules: dict[str, Any] = {"one_hot": one_hot, "weighted": weighted, "on_invalid": on_invalid}
        spec = top_k_spec(num_classes, k, labels, ignore_index, class_axis, groups, **rules)
        self._holder = Holder(spec, framework, device)

    @runs_as_written
    def update(
        self, preds: Any, targets: Any, *, mask: Any = None, weights: Any = None, group: Any = None
    ) -> None:
        """Counts a batch of scores with a class axis, as `ConfusionMatrix.update` does."""
        self._holder.update((preds, targets, mask, weights, group))

    @property
    def k(self) -> int:
        """The largest k that can be asked for."""
        return self._spec.shape[1] - 1

    @property
    def num_classes(self) -> int:
        """How many classes there are."""
        return self._spec.classes.size

    @property
    def groups(self) -> list[Label] | None:
        """The groups' labels, in the order of results with `by_group=True`."""
        return None if self._spec.groups is None else self._spec.groups.labels()

    @property
    def support(self) -> Array:
        """How many samples are truly of each class."""

        def pick(ops: ArrayOps, spec: Spec, cells: Array) -> Array:
            return ops.xp.sum(cells, axis=(0, 1))

        return self._holder.exact(pick)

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

    def interval(
        self,
        metric: Literal["accuracy", "recall"] = "accuracy",
        level: float = 0.95,
        *,
        k: int | None = None,
        over: Resampled = "samples",
        **options: Any,
    ) -> tuple[Bound, Bound]:
        """A confidence interval, as `ConfusionMatrix.interval` gives it."""
        check_defined(resolve(metric).name, "ranks")
        with self._holder.reading() as tally:
            hits = ConfusionMatrix._over(holder_of(_as_matrix(tally, self._checked(k)), None, None))
        low, high = hits.interval(metric, level, over=over, **options)
        definition = resolve(metric).definition
        if definition and definition.by_class and options.get("average") is None:
            return np.asarray(low)[..., :-1], np.asarray(high)[..., :-1]
        return low, high

    def _checked(self, k: int | None) -> int:
        if k is not None and as_count(k, "k") > self.k:
            raise ValueError(f"these counts reach k={self.k}; count with TopK(..., k={k})")
        return self.k if k is None else int(k)

    def _at(self, k: int | None, metric: Metric, by_group: bool) -> Array:
        row = self._checked(k) - 1

        def measure(outcomes: Outcomes) -> Array:
            own = {name: getattr(outcomes, name)[..., row, :] for name in ("tp", "fp", "fn", "tn")}
            return metric.of(with_fields(outcomes, **own))

        return self._holder.measure(measure, by_group)

    def __repr__(self) -> str:
        return f"<TopK: {self.num_classes:,} classes, k up to {self.k}>"


def _as_matrix(tally: Tally, k: int) -> Tally:
    """With hits on the diagonal, and misses in a catch-all."""
    shared = ("num_classes", "labels", "ignore_index", "groups", "weighted")
    given = {name: tally.spec.arguments[name] for name in shared}
    spec = matrix_spec(**given, store="sparse", catch_all=f"not in the top {k}")
    hits, misses = tally.cells[:, :k].sum(1).ravel(), tally.cells[:, k:].sum(1).ravel()
    group, true = np.divmod(np.arange(hits.size), spec.classes.size)
    missed = np.full_like(true, spec.classes.size)
    chunks = [Chunk(group, true, true, hits), Chunk(group, missed, true, misses)]
    return with_chunks(empty_tally(spec), chunks)
