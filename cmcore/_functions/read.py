"""Counts the predictions in users' files."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, Literal, TypeAlias, Unpack, overload

from cmcore._accumulators.matrix import ConfusionMatrix
from cmcore._accumulators.multilabel import MultilabelConfusionMatrix
from cmcore._accumulators.sweep import ThresholdSweep
from cmcore._ingest.files import count_rows, open_files
from cmcore._ingest.score_files import count_scores
from cmcore._ingest.tag_files import count_tags
from cmcore._model.arguments import DataOptions
from cmcore._model.errors import InputError
from cmcore._model.kinds import MATRIX, MULTILABEL, SWEEP
from cmcore._model.messages import advice
from cmcore._model.options import FilePath
from cmcore._model.presets import check_known
from cmcore._model.public_paths import exported_from

Paths: TypeAlias = FilePath | Iterable[FilePath]


class ReadOptions(DataOptions, total=False):
    group: str | Sequence[str] | None
    count: str | None
    id: str | None
    encoding: str
    sheet: str | None
    truth: Paths | None
    on: str | None


@overload
def read(
    path: Paths, *, pred: str, true: str, **options: Unpack[ReadOptions]
) -> ConfusionMatrix: ...
@overload
def read(
    path: Paths, *, pred: str, true: str, multilabel: Literal[True], **options: Unpack[ReadOptions]
) -> MultilabelConfusionMatrix: ...
@overload
def read(
    path: Paths, *, score: str | Sequence[str], true: str, **options: Unpack[ReadOptions]
) -> ThresholdSweep: ...


@exported_from("cmcore")
def read(
    path: Paths,
    *,
    pred: str | None = None,
    true: str,
    score: str | Sequence[str] | None = None,
    multilabel: bool = False,
    group: str | Sequence[str] | None = None,
    count: str | None = None,
    id: str | None = None,
    encoding: str = "utf-8",
    sheet: str | None = None,
    truth: Paths | None = None,
    on: str | None = None,
    **options: Any,
) -> ConfusionMatrix | MultilabelConfusionMatrix | ThresholdSweep:
    """Counts files of predictions as `ConfusionMatrix.from_data` does. It needs the extra `files`.

    Args:
        path: files, folders or patterns: CSV, TSV, JSON Lines, Parquet or workbooks, which may be
            compressed.
        pred: the name of the column of predictions. "output.label" finds a nested field.
        true: that of the targets.
        score: in place of `pred`, that of the positive class's scores, or one for each class. The
            result is then a `ThresholdSweep`.
        multilabel: whether both columns hold lists of tags, for a `MultilabelConfusionMatrix`.
        group: that of the groups, or several to cross.
        count: that of how many samples each row stands for.
        id: that of the samples' ids, which are then kept, in sorted order, for `examples`.
        encoding: of text files: any of Python's, such as "cp1252" or "utf-16".
        sheet: of a workbook, if several have these columns.
        truth: other files, which hold the targets.
        on: the column of ids that pairs their rows with the predictions.
    """
    if (pred is None) == (score is None):
        raise TypeError(
            "read takes the column of predictions as pred=, or that of scores as score="
        )
    if multilabel and (score is not None or options.get("threshold") is not None):
        raise InputError(advice("{} reads", "multilabel=True") + " lists of tags, not scores")
    kind = MULTILABEL if multilabel else MATRIX if score is None else SWEEP
    options = {
        name: x for name, x in options.items() if x is not None or name not in MATRIX.defaults
    }
    apart = ("framework", "device", *["threshold"] * (kind is SWEEP))
    for name in options.keys() & {"catch_all", "positive"} - kind.defaults.keys():
        raise InputError(
            advice("{}", name) + f" has no meaning for {'tags' if multilabel else 'scores'}"
        )
    check_known(kind, {n: x for n, x in options.items() if n not in apart}, "read", ("thresholds",))
    roles = {"pred": pred, "score": score, "true": true, "group": group, "count": count, "id": id}
    with open_files(path, roles, options, encoding, sheet, truth, on) as tables:
        if kind is SWEEP:
            return ThresholdSweep._over(count_scores(tables, options, [tables.roles("score")])[0])
        if kind is MULTILABEL:
            return MultilabelConfusionMatrix._over(count_tags(tables, options))
        return ConfusionMatrix._over(count_rows(tables, options))
