"""What every kind of accumulator offers: its counts, reports, copies, sums and files."""

from __future__ import annotations

import types
from collections.abc import Callable, Hashable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self, cast

import numpy as np

from cmcore._core import stored
from cmcore._core.arrays import Array, Device, HostArray
from cmcore._core.classes import BINARY, Classes, Label
from cmcore._core.combining import OWN_SETTINGS, first_difference
from cmcore._core.errors import FormatError
from cmcore._core.kind import Kind
from cmcore._core.options import FilePath, Framework, OnInvalid, Resampled, Rows, Skip, as_count
from cmcore._core.pickling import PickledByName
from cmcore._core.positive import check_thresholds_are_clear
from cmcore._core.rearranging import one_group
from cmcore._core.samples import Samples
from cmcore._core.spec import Spec, make_spec
from cmcore._core.tally import State, Tally, have_equal_cells, left_out, total_of
from cmcore._core.tracing import python_is_traced, runs_as_written
from cmcore._data.batches import count_batch
from cmcore._display.by_class import ReportMaker, ReportOptions
from cmcore._display.report import Report
from cmcore._engine.holder import Holder, Read, reading_all
from cmcore._engine.processes import all_reduce
from cmcore._engine.reads import cells_for_algebra
from cmcore._engine.registry import backend_of, imported_frameworks, tensorflow_trace_type
from cmcore._engine.shapes import Batch
from cmcore._kinds.logged import LoggedAverage, LoggedMetrics
from cmcore._stats.group_means import GroupMean
from cmcore._stats.intervals import Bound, Interval, Method, Request, interval, skip_of
from cmcore.metrics._calls import MetricLike, MetricReader, Metrics, as_list, resolve_for
from cmcore.metrics._define import Average, Exclude
from cmcore.metrics._outcomes import Outcomes, outcomes_of, with_arrays

if TYPE_CHECKING:
    import pandas


_CONSTANT = frozenset({type(None), bool, int, float, str, types.FunctionType})
_MOST_READS = 256
_BY_KIND: dict[Kind, type[Accumulator]] = {}


def _ends(found: Interval) -> tuple[Bound, Bound]:
    low, high, _ = found
    return (float(low), float(high)) if np.ndim(low) == 0 else (low, high)


def interval_ends(
    tally: Tally, given: MetricLike, request: Request, /, by_group: bool = False, **options: Any
) -> tuple[Bound, Bound]:
    spec, request = tally.spec, request.settled(tally)
    request = request.of_one_group() if by_group else request
    metric = spec.kind.prepared(tally, resolve_for(spec, given, **options))
    return _ends(interval(tally, metric.outcomes(spec, tally.cells, by_group), metric, request))


class Accumulator(PickledByName):
    _kind: ClassVar[Kind]
    _holder: Holder
    # The counts of `step`, after what they were made for.
    _of_batch: tuple[LoggedMetrics, Spec, Self] | None = None

    def __init_subclass__(cls) -> None:
        if "_kind" in vars(cls):
            _BY_KIND.setdefault(cls._kind, cls)

    def _start(
        self, framework: Framework | None = None, device: Device = None, **options: Any
    ) -> None:
        spec = make_spec(self._kind, **options)
        check_thresholds_are_clear(spec)
        self._holder = Holder(spec, framework, device)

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
    def device(self) -> Device:
        """Where the counts live, as their framework names it."""
        return self._holder.location()[1]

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
            return self._kind.outcomes(
                holder.options, cells_for_algebra(holder.snapshot()), by_group
            )
        with holder.reading() as tally:
            return with_arrays(outcomes_of(tally.copy(), by_group), holder.native)

    def group(self, label: Label) -> Self:
        """The counts of one group. Ignored and invalid samples stay with the whole."""
        return self._over(self._rearranged(lambda tally: one_group(tally, label)))

    # Figures

    def _measure(self, metric: MetricLike, /, by_group: bool = False, **options: Any) -> Array:
        def make() -> Read:
            return MetricReader(resolve_for(self._holder.options, metric, **options), by_group)

        return self._read(make, by_group, metric, *options, *options.values())

    def _read(self, make: Callable[[], Read], by_group: bool, *others: Any) -> Array:
        """Keeps what `make` gives for the next call with this key, if all of that is constant."""
        key = by_group, *others
        if python_is_traced() or not all(
            type(x) in _CONSTANT or (type(x) is tuple and not x) for x in key
        ):
            return self._holder.measure(make(), by_group=by_group)
        reads = self._holder.reads
        if key not in reads:
            if len(reads) >= _MOST_READS:
                reads.clear()
            reads[key] = make()
        return self._holder.measure(reads[key], by_group=by_group)

    def figures(
        self, metrics: Metrics | None = None, *, average: LoggedAverage = "auto"
    ) -> dict[str, Array]:
        """Several metrics for a log, as one number for each key.

        Args:
            metrics: names, functions of `Outcomes`, or a mapping from keys to those. By default
                accuracy and F1, or what suits the kind of count.
            average: for metrics by class. "auto" is the positive class's of two classes, micro for
                boxes and spans, and otherwise macro. None gives each class a key, as in "f1/cat".

        >>> cm = ConfusionMatrix.from_data(preds=["cat", "cat"], targets=["cat", "dog"])
        >>> {key: float(x) for key, x in cm.figures("recall", average=None).items()}
        {'recall/cat': 1.0, 'recall/dog': 0.0}
        """
        return self._logged(metrics, average).read(self._holder)

    def step(
        self,
        preds: Any,
        targets: Any,
        metrics: Metrics | None = None,
        *,
        average: LoggedAverage = "auto",
        **batch: Any,
    ) -> dict[str, Array]:
        """Counts a batch as `update` does, and gives the `figures` of that batch alone.

        It does not wait for a GPU, so there the figures of a batch with invalid samples are NaN.
        """
        logged = self._logged(metrics, average)
        cast(Any, self).update(preds, targets, **batch)
        if not logged.keys:
            return {}
        with self._holder.guard():
            alone: Any = self._for_one_batch(logged)
            batch.pop("ids", None)
            if alone._holder.options.groups is None:
                batch.pop("group", None)
            alone.update(preds, targets, **batch)
            return logged.read(alone._holder, waits=False)

    def _logged(self, metrics: Metrics | None, average: LoggedAverage) -> LoggedMetrics:
        listed: Hashable = None
        if isinstance(metrics, Mapping):
            listed = tuple(metrics.items())
        elif metrics is not None:
            listed = metrics = tuple(as_list(metrics))
        key, known = (listed, average), self._holder.logged
        if key not in known:
            if len(known) >= _MOST_READS:
                known.clear()
            known[key] = LoggedMetrics(self._holder.options, metrics, average)
        return cast(LoggedMetrics, known[key])

    def _for_one_batch(self, logged: LoggedMetrics) -> Self:
        """Empty counts beside these, which are kept from step to step."""
        holder, kept = self._holder, self._of_batch
        if kept is None or kept[0] is not logged or kept[1] is not holder.options:
            backend, device = holder.location()
            alone = self._over(Holder(logged.batch_spec(holder.options), backend.name, device))
            self._of_batch = logged, holder.options, alone
        else:
            alone = kept[2]
            alone.reset()
        alone._holder.router.learn(holder.router.known_axis())
        return alone

    def _count_by_class(self, name: str) -> Array:
        return self._holder.exact(
            lambda spec, cells: getattr(spec.kind.outcomes(spec, cells), name)
        )

    def _kept_samples(self) -> Samples:
        with self._holder.reading() as tally:
            if tally.samples is None:
                raise ValueError("examples need keep_samples=True, or ids in from_data or read")
            return tally.samples

    def interval(
        self,
        metric: MetricLike,
        level: float = 0.95,
        method: Method = None,
        seed: int | None = 0,
        *,
        draws: int = 1000,
        over: Resampled = None,
        **metric_options: Any,
    ) -> tuple[Bound, Bound]:
        """A confidence interval `(low, high)`: floats, or NumPy arrays by class.

        `metric` is a name, a function of `Outcomes`, or a `partial` of one. It raises where no
        method holds. Of a sweep, "recall" takes `at_specificity`, and "specificity" `at_recall`.

        Args:
            method: by default one that held in simulations. "normal" is the textbook's for ROC AUC
                (DeLong's), kappa, and likelihood and odds ratios.
            over: what is resampled. By default the groups, if 10 or more have samples. Pixels,
                tokens, boxes and spans need their groups, images or sentences.
        """
        request = Request(level, over, method, seed, draws)
        with self._holder.reading() as tally:
            return interval_ends(tally, metric, request, **metric_options)

    def group_mean(
        self, metric: MetricLike, skip: Skip = "undefined", **metric_options: Any
    ) -> Array:
        """Each class's mean over groups, such as cases, and then any `average` over classes.

        `skip` says which groups a class's mean leaves out. "undefined": those where the class is
        in neither side, as nnU-Net does, or where the metric is 0/0. "absent": those where it is
        not in the truth. "monai": the same, and a macro average is taken within each group first,
        which is MONAI's default. None: none, and 0/0 is `zero_division`. A class that is left out
        everywhere has NaN, and no part in averages.

        >>> cases = {"preds": [1, 1, 1, 0], "targets": [1, 1, 0, 0], "group": ["a", "a", "b", "b"]}
        >>> cm = ConfusionMatrix.from_data(**cases)
        >>> print(cm.group_mean("dice")[1], cm.group_mean("dice", skip="absent")[1])
        0.5 1.0
        """
        with self._holder.reading() as tally:
            call = resolve_for(tally.spec, metric, **metric_options)
            return self._holder.native(GroupMean(tally, call, skip).value())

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
            call = resolve_for(tally.spec, metric, **metric_options)
            return _ends(GroupMean(tally, call, skip).interval(request))

    def report(
        self,
        metrics: Metrics | None = None,
        digits: int = 3,
        sort_by: str | None = None,
        intervals: bool = False,
        *,
        by_group: bool = False,
        average: Average = None,
        exclude: Exclude = (),
        level: float = 0.95,
        over: Resampled = None,
        gap: bool = False,
        group_mean: bool | Skip = False,
    ) -> Report:
        """A table of metrics, to print or convert.

        Args:
            metrics: names, with any options as in "fbeta(beta=2)"; functions of `Outcomes`; or a
                mapping from headings to those. Overall metrics go above the table. By default
                precision, recall and specificity; for boxes and spans F1 in place of the last; for
                top-k recall; and for a sweep "roc_auc" and "average_precision". "tp", "fp", "fn"
                and "tn" add those counts, and for boxes "average_precision" adds COCO's.
            digits: decimals in the text forms.
            sort_by: a column's name, for the worst rows first; "support" for the largest first.
            intervals: adds confidence intervals, with `level` and `over` as in `interval`.
            by_group: a row for each group in place of each class.
            average: the one to show. By default macro and weighted, or for boxes and spans micro
                and macro. Within groups it is the first of those, or of two classes "binary".
            exclude: classes to leave out of averages.
            gap: by group, adds a row "gap" with each metric's highest value less its lowest, and
                a row "ratio" with the lowest over the highest.
            group_mean: gives means over groups, such as cases, in place of pooled figures. It may
                be the `skip` of the method `group_mean`. By group, it adds a row "group_mean".
        """
        request = Request(level, over) if intervals else None
        options = ReportOptions(
            metrics, digits, sort_by, request, by_group, average, exclude, gap, skip_of(group_mean)
        )
        with self._holder.reading() as tally:
            return ReportMaker(tally, options).report()

    def summary(
        self,
        metrics: Metrics | None = None,
        digits: int = 3,
        sort_by: str | None = None,
        intervals: bool = False,
        *,
        by_group: bool = False,
        average: Average = None,
        exclude: Exclude = (),
        level: float = 0.95,
        over: Resampled = None,
        gap: bool = False,
        group_mean: bool | Skip = False,
    ) -> None:
        """Prints the table of `report`: of over 100 rows, the 20 worst."""
        request = Request(level, over) if intervals else None
        options = ReportOptions(
            metrics, digits, sort_by, request, by_group, average, exclude, gap, skip_of(group_mean)
        )
        with self._holder.reading() as tally:
            table = ReportMaker(tally, options).report(only_worst=True)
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
        if positive is not None and self._holder.options.thresholds is not None:
            raise ValueError("scores were counted for one class, so positive cannot be changed")
        given = {"on_invalid": on_invalid, "rows": rows, "positive": positive}
        return self._over(self._holder.copy(**{n: x for n, x in given.items() if x is not None}))

    def to(self, framework: Framework, device: Device = None) -> Self:
        """A copy whose counts live in `framework`, on `device` or its default device."""
        new = Holder.of(self._holder.tally(), framework, device)
        new.router.learn(self._holder.router.known_axis())
        new.share = self._holder.share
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
        is initialised. In a single process it returns a copy, and so it does of such a sum.
        """
        return self._over(all_reduce(self._holder, group))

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

    def to_bytes(self) -> bytes:
        """What `save` writes, uncompressed. Unless the counts grow, its length never changes."""
        with self._holder.reading(checked=False) as tally:
            return stored.to_bytes(tally, is_compressed=False)

    def load_state_dict(self, state_dict: Mapping[str, Any] | bytes) -> None:
        """Replaces the counts with those of the same classes from `state_dict` or `to_bytes`.

        The options stay, but counts from an earlier release bring the defaults that they had.
        """
        if isinstance(state_dict, bytes):
            self._holder.replace(stored.from_bytes(state_dict))
        else:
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


class ArrayAccumulator(Accumulator):
    """One whose batches are arrays."""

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
            preds: labels shaped like `targets`, or scores.
            targets: the true labels.
            mask: true where a sample counts. It has the rank of `targets`; size-1 axes repeat. For
                multilabel data it may have a value for each label, or one for each sample.
            weights: a weight for each sample, shaped like `mask`.
            group: each sample's group, shaped like `mask`; or one for each entry of the first axis;
                or one for the whole batch.
            ids: with `keep_samples`, an integer or a text for each sample. By default, its running
                position.
        """
        count_batch(self._holder, Batch(preds, targets, mask, weights, group), ids)


def outcomes_as_frame(counts: dict[str, Array], axes: dict[str, Any]) -> pandas.DataFrame:
    """With a column for each count, and a level of the index for each of their axes."""
    import pandas

    index = pandas.MultiIndex.from_product(list(axes.values()), names=list(axes))
    index = index if len(axes) > 1 else index.get_level_values(0)
    return pandas.DataFrame({name: np.array(x).ravel() for name, x in counts.items()}, index)


def listed_ids(
    kept: Samples, is_wanted: HostArray, rank: HostArray | None, n: int | None
) -> list[Any]:
    """The wanted samples by falling `rank`, and otherwise in the order in which they came."""
    places = np.flatnonzero(is_wanted)
    places = places if rank is None else places[np.argsort(-rank[places], kind="stable")]
    return list(kept.ids[places[: None if n is None else as_count(n, "n", least=0)]].tolist())


def answer_asked(labels: Classes, label: Label | None, given: Label) -> tuple[int, int]:
    """Which label's table is meant, and its yes or no. Without `label`, `given` names one."""
    if label is None:
        return labels.position(given, "label"), 1
    return labels.position(label, "label"), BINARY.position(given, "answer")


def accumulator_over(holder: Holder) -> Any:
    """An object of the public class for the holder's kind."""
    return _BY_KIND[holder.options.kind]._over(holder)
