"""What every kind of accumulator offers: its counts, reports, copies, sums and files."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Literal, Self

import numpy as np

from cmcore._backend.registry import backend_of, imported_frameworks, tensorflow_trace_type
from cmcore._backend.tracing import runs_as_written
from cmcore._counting.checks import cells_for_algebra
from cmcore._counting.holder import Holder, reading_all
from cmcore._counting.processes import Codec, all_reduce
from cmcore._display.reports.by_class import DEFAULT_METRICS, ReportWishes, build_report
from cmcore._display.reports.figures import Metrics
from cmcore._display.reports.report import Report
from cmcore._io import stored
from cmcore._meaning.positive import check_thresholds_are_clear
from cmcore._model.arrays import Array, Device
from cmcore._model.cells import Cells
from cmcore._model.classes import Label
from cmcore._model.combining import OWN_SETTINGS, first_difference
from cmcore._model.errors import FormatError, warn
from cmcore._model.kinds import Kind
from cmcore._model.options import FilePath, Framework, OnInvalid, Resampled, Rows, as_count
from cmcore._model.presets import make_spec
from cmcore._model.rearranging import one_group
from cmcore._model.spec import Spec
from cmcore._model.state import State
from cmcore._model.tally import Tally, have_equal_cells, left_out
from cmcore._statistics.group_means import GroupMean, Skip
from cmcore._statistics.intervals import Bound, Interval, Method, Request, interval_of
from cmcore.metrics._define import Average, Exclude
from cmcore.metrics._from_counts import outcomes_of, outcomes_of_tally, total_of
from cmcore.metrics._outcomes import Outcomes, with_arrays
from cmcore.metrics._resolve import MetricLike, key_of_read, resolve_for


def _ends(found: Interval) -> tuple[Bound, Bound]:
    low, high, _, doubt = found
    if doubt is not None:
        warn(doubt)
    return (float(low), float(high)) if np.ndim(low) == 0 else (low, high)


class Accumulator:
    _kind: ClassVar[Kind]
    _holder: Holder

    def _start(self, arguments: Mapping[str, Any]) -> None:
        """From a constructor's own arguments, by their names."""
        options = {name: x for name, x in arguments.items() if name in self._kind.defaults}
        place = arguments.get("framework"), arguments.get("device")
        spec = make_spec(self._kind, **options)
        check_thresholds_are_clear(spec)
        self._holder = Holder(spec, *place)

    @classmethod
    def _over(cls, holder: Holder) -> Self:
        new = cls.__new__(cls)
        new._holder = holder
        return new

    def _rearranged(self, rearrange: Callable[[Tally], Tally]) -> Holder:
        with self._holder.reading() as tally:
            return self._holder.beside(rearrange(tally))

    @property
    def _spec(self) -> Spec:
        return self._holder.spec

    # Counts

    @property
    def labels(self) -> list[Label]:
        """The names in the order of every output, or the values if there are no names."""
        return self._spec.reported.labels()

    @property
    def groups(self) -> list[Label] | None:
        """The groups' labels, in the order of results with `by_group=True`."""
        return None if (groups := self._spec.groups) is None else groups.labels()

    @property
    def total(self) -> float:
        """How many samples are in the cells: an int, or the sum of their weights."""
        total: float = self._holder.exact(total_of, to_host=True).item()
        return total

    @property
    def ignored(self) -> int:
        """How many samples `ignore_index` or a mask left out."""
        return left_out(self._holder.sides())[0]

    @property
    def invalid(self) -> int:
        """How many invalid samples were counted aside."""
        return left_out(self._holder.sides())[1]

    def check(self) -> None:
        """Raises `InvalidLabelError` now for samples that the next read would report."""
        self._holder.check()

    @runs_as_written
    def reset(self) -> None:
        """Sets all counts to zero. They stay on their device, and traced steps keep working."""
        self._holder.reset()

    @runs_as_written
    def outcomes(self, *, by_group: bool = False) -> Outcomes:
        """A snapshot for the functions of `cmcore.metrics`; `by_group` adds a leading axis."""
        holder = self._holder
        if holder.options.growing_option is None:
            holder.check_total()
            return outcomes_of(holder.options, cells_for_algebra(holder.snapshot()), by_group)
        with holder.reading() as tally:
            return with_arrays(outcomes_of_tally(tally.copy(), by_group), holder.native)

    def group(self, label: Label) -> Self:
        """The counts of one group. Ignored and invalid samples stay with the whole."""
        return self._over(self._rearranged(lambda tally: one_group(tally, label)))

    # Figures

    def _measure(self, metric: MetricLike, by_group: bool, /, **options: Any) -> Array:
        def read(spec: Spec, cells: Cells) -> Array:
            return resolve_for(spec, metric, **options).on(spec, cells, by_group)

        return self._holder.measure(read, key_of_read(metric, by_group, options))

    def interval(
        self,
        metric: MetricLike,
        level: float = 0.95,
        method: Method = None,
        seed: int | None = 0,
        *,
        draws: int = 1000,
        over: Resampled = "samples",
        **metric_options: Any,
    ) -> tuple[Bound, Bound]:
        """A confidence interval `(low, high)`: floats, or NumPy arrays by class.

        `metric` is a name, a function of `Outcomes`, or a `partial` of one. By default the method
        is the metric's standard formula, or else a bootstrap; it warns where it may not cover.
        Samples are taken as independent, unless `over="groups"` resamples whole groups. Of
        a sweep, "recall" takes `at_specificity`, and "specificity" takes `at_recall`.
        """
        request = Request(level, over, method, seed, draws)
        request.check(self._holder.options)
        with self._holder.reading() as tally:
            return _ends(interval_of(tally, metric, request, **metric_options))

    def group_mean(
        self, metric: MetricLike, skip: Skip = "undefined", **metric_options: Any
    ) -> Array:
        """Each class's mean over groups, such as cases, and then any `average` over classes.

        `skip` says which groups a class's mean leaves out. "undefined": those where the class is
        in neither side, as nnU-Net does, or where the metric is 0/0. "absent": those where it is
        not in the truth, as MONAI does. None: none, and 0/0 is `zero_division`. A class that is
        left out everywhere has NaN, and no part in averages.

        >>> cases = {"preds": [1, 1, 1, 0], "targets": [1, 1, 0, 0], "group": ["a", "a", "b", "b"]}
        >>> cm = ConfusionMatrix.from_data(**cases)
        >>> print(cm.group_mean("dice")[1], cm.group_mean("dice", skip="absent")[1])
        0.5 1.0
        """
        with self._holder.reading() as tally:
            return self._holder.native(GroupMean(tally, metric, skip, metric_options).value())

    def group_mean_interval(
        self,
        metric: MetricLike,
        skip: Skip = "undefined",
        *,
        level: float = 0.95,
        seed: int | None = 0,
        draws: int = 1000,
        **metric_options: Any,
    ) -> tuple[Bound, Bound]:
        """A confidence interval for `group_mean`, by a bootstrap of whole groups."""
        request = Request(level, "groups", None, seed, as_count(draws, "draws", least=2))
        with self._holder.reading() as tally:
            return _ends(GroupMean(tally, metric, skip, metric_options).interval(request))

    def report(
        self,
        metrics: Metrics = DEFAULT_METRICS,
        digits: int = 3,
        sort_by: str | None = None,
        intervals: bool = False,
        *,
        by_group: bool = False,
        average: Average = None,
        exclude: Exclude = (),
        level: float = 0.95,
        over: Resampled = "samples",
        gap: bool = False,
    ) -> Report:
        """A table of metrics, to print or convert.

        Args:
            metrics: names, functions of `Outcomes` (use `functools.partial` for options), or a
                mapping from headings to those. Overall metrics go above the table. The default
                is precision, recall and F1 for boxes and spans, recall for top-k, and "roc_auc"
                and "average_precision" for a sweep. "tp", "fp", "fn" and "tn" add those counts,
                and for boxes "average_precision" adds COCO's.
            digits: decimals in the text forms.
            sort_by: a column's name, for the worst rows first; "support" for the largest first.
            intervals: adds confidence intervals, at `level` and `over` samples or groups.
            by_group: a row for each group in place of each class.
            average: the one to show. By default macro and weighted, or for boxes and spans micro
                and macro. Within groups it is the first of those, or of two classes "binary".
            exclude: classes to leave out of averages.
            gap: by group, adds a row "gap" with each metric's highest value less its lowest.
        """
        request = Request(level, over) if intervals else None
        wishes = ReportWishes(metrics, digits, sort_by, request, by_group, average, exclude, gap)
        with self._holder.reading() as tally:
            return build_report(tally, wishes)

    def summary(
        self,
        metrics: Metrics = DEFAULT_METRICS,
        digits: int = 3,
        sort_by: str | None = None,
        intervals: bool = False,
        *,
        by_group: bool = False,
        average: Average = None,
        exclude: Exclude = (),
        level: float = 0.95,
        over: Resampled = "samples",
        gap: bool = False,
    ) -> None:
        """Prints the table of `report`: of over 100 rows, the 20 worst."""
        request = Request(level, over) if intervals else None
        wishes = ReportWishes(metrics, digits, sort_by, request, by_group, average, exclude, gap)
        with self._holder.reading() as tally:
            table = build_report(tally, wishes, only_worst=True)
        print(table)

    # Copies and sums

    def copy(
        self,
        *,
        on_invalid: OnInvalid | None = None,
        rows: Rows | None = None,
        positive: Label | None = None,
    ) -> Self:
        """An independent copy on the same device, with the options that are given changed."""
        if positive is not None and self._holder.options.cuts is not None:
            raise ValueError("scores were counted for one class, so positive cannot be changed")
        given = {"on_invalid": on_invalid, "rows": rows, "positive": positive}
        return self._over(self._holder.copy(**{n: x for n, x in given.items() if x is not None}))

    def to(self, framework: Framework, device: Device = None) -> Self:
        """A copy whose counts live in `framework`, on `device` or its default device."""
        new = Holder.of(self._holder.tally(), framework, device)
        new.router.learn(self._holder.router.known_axis())
        return self._over(new)

    def to_state(self) -> State:
        """A copy of the counts as a state for `cmcore.functional`, without any samples."""
        if self._spec.is_sparse:
            self._spec.check_fixed_size("a functional state")
        return self._holder.snapshot()

    @classmethod
    def from_state(cls, state: State) -> Self:
        """An accumulator with a copy of the counts of a `cmcore.functional` state."""
        if not hasattr(state, "witness") or state.spec.kind is not cls._kind:
            raise TypeError(
                f"{cls.__name__}.from_state takes a state of its own kind, not {state!r}"
            )
        if len(state.witness.shape) != 1:
            raise ValueError(
                f"this is a stack of states, of shape {tuple(state.witness.shape)[:-1]}: merge "
                "them, or after all_reduce take one, as in jax.tree.map(lambda x: x[0], state)"
            )
        return cls._over(Holder.around(backend_of(state).counters.copy(state)))

    def __add__(self, other: Accumulator | Literal[0]) -> Self:
        if isinstance(other, Accumulator):
            return self._over(self._holder.plus(other._holder))
        return self.__radd__(other)

    def __radd__(self, other: int) -> Self:
        is_start_of_sum = isinstance(other, int) and other == 0
        return self.copy() if is_start_of_sum else NotImplemented

    def __eq__(self, other: object) -> bool:
        """Whether classes and cells agree. Layout, store, framework and side counts may differ."""
        if not isinstance(other, Accumulator):
            return NotImplemented
        if first_difference(self._spec, other._spec, OWN_SETTINGS):
            return False
        with reading_all([self._holder, other._holder]) as tallies:
            return have_equal_cells(*tallies)

    def all_reduce(self, group: Any = None) -> Self:
        """A new accumulator with the sum over all processes, each of which must call this.

        It uses torch.distributed (`group` is a process group) or multi-process JAX, whichever
        is initialised. In a single process it returns a copy.
        """
        return self._over(
            all_reduce(self._holder, group, Codec(stored.to_bytes, stored.from_bytes))
        )

    # Storing

    def save(self, path: FilePath) -> None:
        """Writes the options and counts to a file for `load`, whole or not at all."""
        with self._holder.reading(checked=False) as tally:
            stored.save(tally, path)

    @classmethod
    def load(
        cls, path: FilePath, *, framework: Framework | None = None, device: Device = None
    ) -> Self:
        """As `cmcore.load`, for a file that must hold this kind of accumulator."""
        tally = stored.load(path)
        if (kind := tally.spec.kind) is not cls._kind:
            raise TypeError(
                f"{path} holds {kind.name} counts, not a {cls.__name__}; see cmcore.load"
            )
        return cls._over(Holder.of(tally, framework, device))

    def state_dict(self) -> dict[str, Any]:
        """The options and counts as plain Python values, for any checkpoint format."""
        with self._holder.reading(checked=False) as tally:
            return stored.to_dict(tally)

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Replaces the counts with stored ones of the same classes.

        The options stay, but counts from an earlier release bring the defaults that they had.
        """
        self._holder.replace(stored.from_dict(state_dict))

    def __getstate__(self) -> dict[str, Any]:
        holder = self._holder
        with holder.reading(checked=False) as tally:
            framework, axis = holder.location()[0].name, holder.router.known_axis()
            return {"file": stored.to_bytes(tally), "framework": framework, "known_axis": axis}

    def __setstate__(self, fields: dict[str, Any]) -> None:
        has_fields = fields.keys() >= {"framework", "known_axis"}
        if not (has_fields and isinstance(fields.get("file"), bytes)):
            raise FormatError("the pickled counts are damaged")
        # The device may not exist here, so the counts wait on the CPU for the next batch.
        framework = fields["framework"] if fields["framework"] in imported_frameworks() else None
        self._holder = Holder.of(stored.from_bytes(fields["file"]), framework, "cpu")
        self._holder.is_placed = False
        self._holder.router.learn(fields["known_axis"])

    def __copy__(self) -> Self:
        return self.copy()

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self.copy()

    def __tf_tracing_type__(self, context: object) -> object:
        return tensorflow_trace_type(self)
