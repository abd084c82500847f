"""Opens saved counts, counts the predictions in users' files, and merges counts."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, TypeAlias, TypeVar, Unpack, cast, overload

from cmcore._core import stored
from cmcore._core.arguments import DataOptions
from cmcore._core.arrays import Device
from cmcore._core.combining import first_difference, lined_up, spec_of_union, under_union
from cmcore._core.errors import Hint, InputError
from cmcore._core.kind import Kind, Options
from cmcore._core.options import FilePath, Framework, one_or_several
from cmcore._core.pickling import exported_from
from cmcore._core.spec import check_known, excluding
from cmcore._core.tally import Tally
from cmcore._engine.holder import Holder
from cmcore._engine.sums import is_summed_on_host, sum_of_tallies
from cmcore._files.joined import Unpaired
from cmcore._files.opening import ReadingOptions, open_files, with_left_out
from cmcore._kinds.base import Accumulator, accumulator_over
from cmcore._kinds.boxes.accumulator import BoxConfusionMatrix
from cmcore._kinds.matrix.accumulator import ConfusionMatrix
from cmcore._kinds.matrix.from_data import count_rows
from cmcore._kinds.matrix.kind import MATRIX
from cmcore._kinds.multilabel.accumulator import MultilabelConfusionMatrix
from cmcore._kinds.multilabel.files import count_tags
from cmcore._kinds.multilabel.kind import MULTILABEL
from cmcore._kinds.spans.accumulator import SpanConfusionMatrix
from cmcore._kinds.sweep.accumulator import ThresholdSweep
from cmcore._kinds.sweep.files import count_scores
from cmcore._kinds.sweep.kind import SWEEP
from cmcore._kinds.top_k import TopK
from cmcore.metrics._define import Exclude

AnyAccumulator: TypeAlias = (
    ConfusionMatrix
    | MultilabelConfusionMatrix
    | ThresholdSweep
    | TopK
    | BoxConfusionMatrix
    | SpanConfusionMatrix
)


Paths: TypeAlias = FilePath | Iterable[FilePath]

_A = TypeVar("_A", bound=Accumulator)
_AT_ONCE = 8  # parts that are merged in one stage


@exported_from("cmcore")
def load(
    path: FilePath, *, framework: Framework | None = None, device: Device = None
) -> AnyAccumulator:
    """The accumulator that `save` wrote to `path`. `ConfusionMatrix.load` insists on its kind.

    Without `framework`, the counts are read with NumPy, and move to wherever the next batch is.
    """
    return cast(AnyAccumulator, accumulator_over(Holder.of(stored.load(path), framework, device)))


class ReadOptions(DataOptions, total=False):
    group: str | Sequence[str] | None
    count: str | None
    id: str | None
    encoding: str
    sheet: str | None
    truth: Paths | None
    on: str | Sequence[str] | None
    skip_unpaired: Unpaired
    where: Mapping[str, Any] | None
    extract: str | None
    map: Mapping[Any, Any] | None
    exclude: Exclude


Columns: TypeAlias = str | Sequence[str]


@overload
def read(
    path: Paths, *, pred: str = ..., true: Columns = ..., **options: Unpack[ReadOptions]
) -> ConfusionMatrix: ...
@overload
def read(
    path: Paths,
    *,
    pred: str,
    true: Columns,
    multilabel: Literal[True],
    **options: Unpack[ReadOptions],
) -> MultilabelConfusionMatrix: ...
@overload
def read(
    path: Paths,
    *,
    score: Columns,
    true: Columns = ...,
    multilabel: bool = ...,
    top_label: bool = ...,
    **options: Unpack[ReadOptions],
) -> ThresholdSweep: ...


@exported_from("cmcore")
def read(
    path: Paths,
    *,
    pred: str | None = None,
    true: Columns | None = None,
    score: Columns | None = None,
    multilabel: bool = False,
    group: Columns | None = None,
    count: str | None = None,
    id: str | None = None,
    encoding: str = "utf-8",
    sheet: str | None = None,
    truth: Paths | None = None,
    on: Columns | None = None,
    skip_unpaired: Unpaired = None,
    where: Mapping[str, Any] | None = None,
    extract: str | None = None,
    map: Mapping[Any, Any] | None = None,
    exclude: Exclude = (),
    **options: Any,
) -> ConfusionMatrix | MultilabelConfusionMatrix | ThresholdSweep:
    """Counts files of predictions as `ConfusionMatrix.from_data` does. It needs the extra `files`.

    Args:
        path: files, folders or patterns: CSV, TSV, JSON Lines, Parquet or workbooks, which may be
            compressed.
        pred: the name of the column of predictions. "output.label" finds a nested field, and
            "resps.0" the first item of a list.
        true: that of the targets, or several one-hot columns.
        score: in place of `pred`, that of the positive class's scores; or one for each class, or
            one of lists. The result is then a `ThresholdSweep`.
        multilabel: whether the targets and predictions are lists of tags.
        group: that of the groups, or several to cross.
        count: that of how many samples each row stands for.
        id: that of the samples' ids, which are then kept, in sorted order, for `examples`.
        encoding: of text files: any of Python's, such as "cp1252" or "utf-16".
        sheet: of a workbook, if several have these columns.
        truth: other files, which hold the targets. `pred` and `true` are then "label" by default,
            and `on` is "id"; a JSON file of `{id: label}` has those columns.
        on: the columns of ids that pair their rows with the predictions. "qid=id" says that the
            predictions have "qid" where the truth has "id".
        skip_unpaired: "answers" leaves out predictions that the truth lacks, "truth" the targets
            that have no prediction, and "both" either. They count as `ignored`.
        where: takes only rows with these values, as in `{"split": ["dev", "test"]}`. The others
            count as `ignored`.
        extract: a regular expression whose first group finds the label in a prediction.
        map: replacements for predictions, after `extract`. Others stay as they are.
        exclude: classes that all averages of the result leave out.
    """
    if truth is not None:
        pred, true = "label" if pred is None and score is None else pred, true or "label"
    if (pred is None) == (score is None):
        raise TypeError(
            "read takes the column of predictions as pred=, or that of scores as score="
        )
    if multilabel and score is None and options.get("threshold") is not None:
        raise InputError("lists of tags take no threshold", Hint("; scores go in {}", "score="))
    options = {
        name: x for name, x in options.items() if x is not None or name not in MATRIX.defaults
    }
    if score is not None:
        _check_read_options(SWEEP, {n: x for n, x in options.items() if n != "threshold"}, "scores")
    else:
        _check_read_options(
            MULTILABEL if multilabel else MATRIX,
            options,
            "labels" if "top_label" in options else "tags",
        )
    options |= {"multilabel": True} if multilabel else {}
    roles = {"pred": pred, "score": score, "true": true, "group": group, "count": count, "id": id}
    reading = ReadingOptions(encoding, sheet, truth, on, skip_unpaired, where, extract, map)
    with open_files(path, roles, options, reading) as tables:
        if score is not None:
            [holder] = count_scores(tables, options, [tables.roles("score")])
        else:
            holder = count_tags(tables, options) if multilabel else count_rows(tables, options)
    if tables.left_out:
        holder = holder.beside(with_left_out(holder.tally(), tables))
    if one_or_several(exclude):
        holder = holder.copy(**excluding(holder.spec, exclude))
    return cast(ConfusionMatrix, accumulator_over(holder))


def _check_read_options(kind: Kind, options: Options, noun: str) -> None:
    if lacking := options.keys() & {"catch_all", "positive", "top_label"} - kind.defaults.keys():
        raise InputError(Hint("{}", min(lacking)), f" has no meaning for {noun}")
    own = {name: x for name, x in options.items() if name not in ("framework", "device")}
    check_known(kind, own, "read", ("thresholds",))


@exported_from("cmcore")
def merge(accumulators: Iterable[_A]) -> _A:
    """The sum of accumulators, with their classes and groups lined up by label.

    It has the options and the place of the first. Unlike with `+`, each may lack some classes or
    have them in another order, and sweeps from `from_data` may have other thresholds.

    >>> a = ConfusionMatrix.from_data(preds=["cat", "dog"], targets=["cat", "cat"])
    >>> b = ConfusionMatrix.from_data(preds=["pig"], targets=["pig"])
    >>> merge([a, b]).labels
    ['cat', 'dog', 'pig']
    """
    if isinstance(accumulators, Accumulator):
        raise TypeError("merge takes a list of accumulators, as in merge([a, b])")
    parts = list(accumulators)
    if not parts:
        raise ValueError("merge needs at least one accumulator")
    if not all(isinstance(part, Accumulator) and part._kind is parts[0]._kind for part in parts):
        raise TypeError("merge takes accumulators of one kind")
    holders = [part._holder for part in parts]
    first, *others = (holder.spec for holder in holders)
    differ = any(first_difference(first, spec) for spec in others)
    if not (differ or is_summed_on_host(first)):
        return parts[0]._over(functools.reduce(Holder.plus, holders[1:], holders[0].copy()))
    tallies = [holder.tally() for holder in holders]
    if not differ:
        total = _sum_in_stages(tallies, sum_of_tallies)
    else:
        total = _sum_in_stages(tallies, lambda few: sum_of_tallies(lined_up(few)))
        if len(tallies) > _AT_ONCE:  # the order of the classes must not depend on the stages
            total = under_union(total, spec_of_union(tallies))
    merged = next((holder for holder in holders if holder.is_placed), holders[0]).beside(total)
    merged.take_origins(holders)
    return parts[0]._over(merged)


def _sum_in_stages(parts: list[Tally], add: Callable[[list[Tally]], Tally]) -> Tally:
    """Adding each part to the whole would take time in the square of their number."""
    while len(parts) > _AT_ONCE:
        parts = [add(parts[at : at + _AT_ONCE]) for at in range(0, len(parts), _AT_ONCE)]
    return add(parts)
