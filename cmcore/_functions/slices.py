"""Where a model is worse."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from cmcore._display.reports.figures import measure_of
from cmcore._display.reports.slices import SliceReport, slice_report
from cmcore._ingest.files import open_files
from cmcore._ingest.slice_data import is_table, of_files, of_frame
from cmcore._model.options import as_count, check_options, one_or_several
from cmcore._model.public_paths import exported_from
from cmcore._statistics.influence import MetricOfCells
from cmcore._statistics.intervals import Request
from cmcore._statistics.slice_search import search
from cmcore.metrics._define import Average
from cmcore.metrics._from_counts import outcomes_of_tally
from cmcore.metrics._logged import usual_average
from cmcore.metrics._resolve import MetricLike

_OF_COUNTING = (
    "num_classes",
    "labels",
    "positive",
    "threshold",
    "score_type",
    "catch_all",
    "ignore_index",
    "on_invalid",
)
_OF_FILES = ("encoding", "sheet", "truth", "on")


@exported_from("cmcore")
def slices(
    data: Any,
    pred: str,
    true: str,
    by: str | Sequence[str],
    metric: MetricLike | None = None,
    depth: int = 2,
    min_support: int = 30,
    *,
    average: Average = None,
    count: str | None = None,
    level: float = 0.95,
    digits: int = 3,
    **options: Any,
) -> SliceReport:
    """Searches some columns, and their pairs, for where the model is worse than elsewhere.

    Rows come by the strength of that evidence, with a p-value corrected for the number of slices.

    Args:
        data: a frame, a dict of columns, or files as in `read`.
        pred: the name of the column of predictions.
        true: that of the targets.
        by: those to slice by. Numbers and dates with over 12 values are cut into up to 4 bins, and
            missing values are a slice of their own.
        metric: a name or a function of `Outcomes`; accuracy by default.
        depth: how many columns a slice may combine.
        min_support: the fewest samples of a slice.
        average: for a metric by class. By default it is the positive one's of two classes, and
            otherwise the macro average.
        count: the column of how many samples each row stands for.
        options: `labels`, `positive`, `threshold`, `score_type`, `catch_all`, `ignore_index` and
            `on_invalid` as in `ConfusionMatrix`; for files also `encoding`, `sheet`, `truth` and
            `on` as in `read`.

    >>> site, guess = ["north"] * 40 + ["south"] * 40, [0] * 20 + [1] * 60
    >>> found = slices({"site": site, "guess": guess, "y": [1] * 80}, "guess", "y", by="site")
    >>> found.to_dict()["difference/site=north"]
    -0.5
    """
    check_options("slices", options, _OF_COUNTING if is_table(data) else _OF_COUNTING + _OF_FILES)
    depth, min_support = as_count(depth, "depth"), as_count(min_support, "min_support")
    measure, request = measure_of("accuracy" if metric is None else metric), Request(level)
    roles, names = (
        {"pred": pred, "true": true, "count": count},
        list(dict.fromkeys(one_or_several(by))),
    )
    if not names:
        raise ValueError("by must name a column at least")
    if is_table(data):
        tally, samples = of_frame(data, roles, names, options)
    else:
        reading = {name: options.pop(name) for name in _OF_FILES if name in options}
        with open_files(data, roles | {"by": names}, options, **reading) as tables:
            tally, samples = of_files(tables, options)
    request.check(tally.spec)
    if measure.has_class_axis(outcomes_of_tally(tally)):
        measure = measure.averaged(average or usual_average(tally.spec), ())
    found = search(samples, MetricOfCells(tally, measure.metric), depth, min_support)
    return slice_report(tally, measure, found, request, digits, min_support)
