"""Models side by side, each against the first."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from cmcore._core.arrays import Array
from cmcore._core.combining import OWN_SETTINGS, first_difference
from cmcore._core.errors import Hint
from cmcore._core.options import FilePath, Over, Resampled, Skip, check_choice
from cmcore._core.pickling import exported_from
from cmcore._core.tally import Tally, total_of
from cmcore._display.by_class import check_has_positive, notes_on_averages
from cmcore._display.figures import Figures, Measure, as_figure, measures_for
from cmcore._display.report import Column, Figure, Report, Row
from cmcore._display.shown_classes import change_between, select
from cmcore._display.text import assumptions
from cmcore._engine.holder import reading_all
from cmcore._kinds.base import Accumulator
from cmcore._stats.comparison import (
    Difference,
    Paired,
    Triples,
    paired_differences,
    unpaired_differences,
)
from cmcore._stats.formulas import holm, mcnemar_p
from cmcore._stats.group_means import mean_differences
from cmcore._stats.intervals import Interval, Request, skip_of
from cmcore.metrics._calls import Metrics
from cmcore.metrics._define import Average
from cmcore.metrics._outcomes import summary_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.colors import Colormap


_MOST_CLASS_ROWS, _MOST_NAMED = 20, 5


@exported_from("cmcore")
def compare(
    a: Accumulator,
    b: Accumulator | Mapping[str, Accumulator],
    metrics: Metrics | None = None,
    average: Average | Literal["auto"] = "auto",
    over: Resampled = None,
    level: float = 0.95,
    seed: int | None = 0,
    *,
    draws: int = 1000,
    digits: int = 3,
    paired: bool = True,
    method: Literal["bootstrap", "normal"] | None = None,
    group_mean: bool | Skip = False,
) -> Report:
    """Each metric of two models, and b - a with an interval and a p-value.

    Args:
        a: the first model's counts.
        b: the second's, or a mapping from names to several. Each is then compared with `a`, with
            Holm's correction, and its keys end in "/" and its name.
        metrics: as in `report`. The default is accuracy and F1; for boxes and spans precision,
            recall and F1; for top-k accuracy and recall; and for sweeps the two areas. Sweeps may
            have different thresholds. Boxes may have "average_precision".
        average: for metrics by class; None compares each class. "auto" is the positive one
            of two classes or else the macro average, followed by each of up to 20 classes.
        over: as in `ConfusionMatrix.interval`. Paired samples need `keep_samples=True`, and are
            paired by id, or for boxes and spans by image or sentence. Groups need only be the same.
        paired: false for different samples, such as two months'. None need be kept then.
        method: "normal" is DeLong's test of two areas.
        group_mean: compares means over groups, such as cases, as in `report`.

    >>> a = ConfusionMatrix.from_data(preds=[0, 0, 1, 1], targets=[0, 1, 1, 1], keep_samples=True)
    >>> b = ConfusionMatrix.from_data(preds=[0, 1, 1, 1], targets=[0, 1, 1, 1], keep_samples=True)
    >>> figures = compare(a, b, ["accuracy"]).to_dict()
    >>> figures["difference/accuracy"], figures["fixed"], figures["mcnemar_p"]
    (0.25, 1, 1.0)
    """
    check_choice("paired", paired, (True, False))
    others: dict[str | None, Any] = {None: b}
    if isinstance(b, Mapping):
        others = {str(name): x for name, x in b.items()}
    if not others or not all(isinstance(x, Accumulator) for x in (a, *others.values())):
        raise TypeError(
            "compare takes two ConfusionMatrix objects, or two of another kind; in place of the "
            "second, a mapping from names to several"
        )
    request = Request(level, over, method, seed, draws, skip_of(group_mean))
    options = CompareOptions(metrics, average, request, digits, paired)
    with reading_all([x._holder for x in (a, *others.values())]) as tallies:
        return compared(tallies, list(others), options)


def compared(tallies: list[Tally], names: list[str | None], options: CompareOptions) -> Report:
    """`names` are those of the models after the first."""
    kind, requests = tallies[0].spec.kind, [options.request.settled(x) for x in tallies]
    # Paired models have the same samples, so what one knows of their groups holds for all.
    request = next((x for x in requests if x.over == "groups"), requests[0])
    if not options.is_paired:
        tallies = kind.statistics.lined_up(tallies)
    apart_from: tuple[str, ...] = (*OWN_SETTINGS, "thresholds", "score_type")
    if not (options.is_paired and request.over == "groups" and request.units is None):
        apart_from += ("groups",)
    for name, tally in zip([None, *names], tallies, strict=True):
        if difference := first_difference(tallies[0].spec, tally.spec, apart_from):
            raise ValueError(
                f"a and {'b' if name is None else repr(name)} have different {difference}; count "
                "both with the same labels= and options"
            )
    first, *others = map(kind.evaluated, tallies)
    if not options.is_paired:
        sides = zip(names, others, requests[1:], strict=True)
        rivals = [Rival(name, Paired((first, other)), own) for name, other, own in sides]
        return comparison_report(tallies[0], rivals, options._replace(request=requests[0]))
    pairs = [kind.statistics.paired(first, other, request) for other in others]
    if pairs[0].units is not None:
        request = request._replace(over="groups", units=pairs[0].units)
    rivals = list(map(Rival, names, pairs))
    return comparison_report(tallies[0], rivals, options._replace(request=request))


class Rival(NamedTuple):
    """A model against the first. One that is alone needs no name."""

    name: str | None
    pair: Paired
    request: Request | None = None  # its own, if it has other samples


class CompareOptions(NamedTuple):
    metrics: Metrics | None
    average: Average | Literal["auto"]
    request: Request
    digits: int = 3
    is_paired: bool = True
    titles: Sequence[str] = ("a", "b")
    notes: Sequence[str] = ()  # in place of what the counts assume, if the models differ in that


def comparison_report(counts: Tally, rivals: Sequence[Rival], options: CompareOptions) -> Report:
    """`counts` are the first model's own, before they were evaluated or paired."""
    first, request, kind = rivals[0].pair.tallies[0], options.request, counts.spec.kind
    figures = Figures(counts, request, request.group_mean)
    outcomes, classes = summary_of(first), first.spec.reported
    average, is_unsaid = options.average, options.average == "auto"
    if is_unsaid:
        average = "binary" if kind.usual_average(counts.spec) == "binary" else "macro"
    given = measures_for(counts.spec, kind.compared if options.metrics is None else options.metrics)
    given = [x._replace(metric=kind.prepared(counts, x.metric)) for x in given]
    averaged = [x for x in given if average is not None and x.has_class_axis(outcomes)]
    if averaged and is_unsaid:
        check_has_positive(average, outcomes)
    # Unless the user has asked for an average, its classes are shown too.
    by_class = [x for x in averaged if is_unsaid and x.metric.definition]
    are_few = classes.proper <= _MOST_CLASS_ROWS
    measures = [x.averaged(str(average), ()) if x in averaged else x for x in given]
    if are_few:
        measures += by_class
    calls = [measure.metric for measure in measures]
    for call in calls:
        call.check_can_differ(counts.spec, Hint("; for each class give {}", "average=None", "none"))
    if request.group_mean is not None:
        found = [
            mean_differences(x.pair.tallies, calls, request, options.is_paired) for x in rivals
        ]
    elif options.is_paired:
        found = [paired_differences(x.pair, calls, request) for x in rivals]
    else:
        found = [
            unpaired_differences(x.pair.tallies, calls, [request, x.request or request])
            for x in rivals
        ]

    rows, names, moves = [], classes.distinct_names()[: classes.proper], []
    for measure, by_rival in zip(measures, zip(*found, strict=True), strict=True):
        key = measure.column.key
        p_values, tails = holm(np.stack([x.change.p for x in by_rival]), request.tail)
        for rival, difference, p, tail in zip(rivals, by_rival, p_values, tails, strict=True):
            table, own = _table(difference, p, tail, figures, key), _suffix(rival)
            if p.ndim == 0:
                rows.append(Row(key + own, list(map(as_figure, table))))
                continue
            rows += [
                Row(f"{key}/{name}{own}", [as_figure(column[position]) for column in table])
                for position, name in enumerate(names)
            ]
            is_sure = holm(difference.change.p[: len(names)], request.tail)[0] < 2 * request.tail
            moves.append(_moves(measure, rival, names, difference.estimate[: len(names)] * is_sure))
    if len({row.name for row in rows}) < len(rows):
        raise ValueError("the names of the models and of the classes clash; rename the models")

    keys = ", ".join(x.column.key for x in averaged)
    notes = [f"{keys}: {average} average."] if averaged else []
    notes += notes_on_averages(classes, outcomes, average if averaged else None, (), False)
    if moves:
        notes += ["Classes that clearly changed, with Holm's correction for their number:", *moves]
    if by_class and not are_few and request.group_mean is None:
        notes += ["The largest changes of classes, which may be chance:"]
        notes += [_largest_moves(x, rival, names) for x in by_class for rival in rivals]
    overall = {column: x for rival in rivals for column, x in _changed_samples(rival).items()}
    notes.append("p: the least error rate at which the interval of the difference leaves out 0.")
    if overall:
        notes[-1] += " For accuracy it is McNemar's."
    if len(rivals) > 1:
        notes.append(f"Both have Holm's correction for the {len(rivals)} models.")
    if not options.is_paired:
        notes.append("The samples are taken to be different ones, and are not paired.")
    a, b = options.titles
    assumed = assumptions(first.spec) if options.notes else []
    columns = list(
        map(Column, ("a", "b", "difference", "p"), (a, b, f"{b} \N{MINUS SIGN} {a}", "p"))
    )
    return Report(
        "Metric",
        columns,
        rows,
        _overall=overall,
        _counts=_counts_of([first, *(rival.pair.tallies[1] for rival in rivals)]),
        _digits=options.digits,
        _notes=[*notes, *options.notes, *(x for x in figures.notes() if x not in assumed)],
        _average=average if averaged else None,
    )


def _counts_of(tallies: Sequence[Tally]) -> dict[str, float]:
    """Where the models differ, the figures that a gate should see: the worst."""
    ignored, invalid = zip(*(tally.left_out for tally in tallies), strict=True)
    total = min(total_of(tally.spec, tally.cells).item() for tally in tallies)
    return {"total": total, "ignored": max(ignored), "invalid": max(invalid)}


def _suffix(rival: Rival) -> str:
    return "" if rival.name is None else f"/{rival.name}"


def _table(
    difference: Difference, p: Array, tail: Array, figures: Figures, key: str
) -> list[Array]:
    intervals = *difference.intervals, difference.interval(tail)
    of_change = f"the difference in {key}" if difference.metric.is_of_scores else "differences"
    for name, ends in zip((key, key, of_change), intervals, strict=True):
        figures.note(ends, name)
    return [*map(_with_ends, (*difference.estimates, difference.estimate), intervals), p[..., None]]


def _with_ends(estimate: Any, ends: Interval) -> Any:
    return np.stack([estimate, ends.low, ends.high], axis=-1)


def _changed_samples(rival: Rival) -> dict[Column, Figure]:
    if not isinstance(rival.pair.pairing, Triples):
        return {}
    fixed, broken = rival.pair.pairing.changes()
    by = "" if rival.name is None else f" ({rival.name})"
    found = (fixed, broken, mcnemar_p(fixed, broken))
    titles = {"fixed": "Fixed", "broken": "Broken", "mcnemar_p": "McNemar's exact p"}
    pairs = zip(titles.items(), found, strict=True)
    return {Column(key + _suffix(rival), title + by): (x,) for (key, title), x in pairs}


def _largest_moves(measure: Measure, rival: Rival, names: Sequence[str]) -> str:
    metric = measure.metric.given(zero_division=np.nan)
    a, b = (
        x.spec.kind.prepared(x, metric).of(summary_of(x))[: len(names)] for x in rival.pair.tallies
    )
    with np.errstate(invalid="ignore"):
        return _moves(measure, rival, names, b - a)


def _moves(measure: Measure, rival: Rival, names: Sequence[str], changes: Array) -> str:
    gains, parts = np.nan_to_num(-changes if measure.metric.lower_is_better else changes), []
    for word, size in (("better", gains), ("worse", -gains)):
        places = np.argsort(-size, kind="stable")[: np.count_nonzero(size > 0)]
        listed = [f"{names[x]} ({changes[x]:+.3f})" for x in places[:_MOST_NAMED]]
        more = [f"{places.size - _MOST_NAMED:,} more"] if places.size > _MOST_NAMED else []
        parts.append(f"{word}: {', '.join(listed + more) or 'none'}")
    return f"{measure.column.key}{_suffix(rival)} is {'; '.join(parts)}."


@exported_from("cmcore")
def plot_difference(
    a: Accumulator,
    b: Accumulator,
    ax: Axes | None = None,
    *,
    path: FilePath | None = None,
    show: bool | None = None,
    normalize: Over | None = None,
    cmap: str | Colormap = "RdBu",
    top: int | None = None,
    order: Literal["cluster"] | None = None,
    title: str | None = None,
    vmax: float | None = None,
) -> Axes:
    """Draws `b` minus `a`, two confusion matrices of the same classes, in the layout of `a`.

    More hits and fewer errors take the upper end of `cmap`, and the reverse its lower end.
    With `normalize` it compares shares, which suits test sets of different sizes. The other
    arguments are as in `ConfusionMatrix.plot`.
    """
    from cmcore._display.heatmap import draw
    from cmcore._display.matrix_plots import Look, difference_picture

    if not all(isinstance(x, Accumulator) and x._spec.is_square for x in (a, b)):
        raise TypeError("a and b must be two ConfusionMatrix objects")
    if (mine := a._spec.reported) != (theirs := b._spec.reported):
        raise ValueError(
            f"a and b have different classes ({mine.describe()} and {theirs.describe()})"
        )
    with reading_all([a._holder, b._holder]) as tallies:
        first, second = (tally.whole("plot_difference").pooled() for tally in tallies)
        change, size_of_change = change_between(first, second, normalize)
    view = select(a._spec, size_of_change, top, order)._replace(cells=change)
    return draw(
        difference_picture(view, normalize, Look(cmap, title, vmax)), a._spec, (ax, path, show)
    )
