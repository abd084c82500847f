"""Counts the predictions in users' files."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Unpack

from cmcore._accumulators.matrix import ConfusionMatrix
from cmcore._ingest.files import count_rows, open_files
from cmcore._io.tables.source import FileOptions
from cmcore._model.arguments import DataOptions
from cmcore._model.kinds import MATRIX
from cmcore._model.options import FilePath
from cmcore._model.presets import check_known
from cmcore._model.public_paths import exported_from


@exported_from("cmcore")
def read(
    path: FilePath | Iterable[FilePath],
    *,
    pred: str,
    true: str,
    group: str | None = None,
    count: str | None = None,
    id: str | None = None,
    encoding: str = "utf-8",
    sheet: str | None = None,
    **options: Unpack[DataOptions],
) -> ConfusionMatrix:
    """Counts files of predictions as `ConfusionMatrix.from_data` does. It needs the extra `files`.

    Args:
        path: files, folders or patterns: CSV, TSV, JSON Lines, Parquet or workbooks, which may be
            compressed.
        pred: the name of the column of predictions.
        true: that of the targets.
        group: that of the groups.
        count: that of how many samples each row stands for.
        id: that of the samples' ids, which are then kept, in sorted order, for `examples`.
        encoding: of text files: any of Python's, such as "cp1252" or "utf-16".
        sheet: of a workbook, if several have these columns.
    """
    roles = {"pred": pred, "true": true, "group": group, "count": count, "id": id}
    check_known(
        MATRIX, {n: x for n, x in options.items() if n not in ("framework", "device")}, "read"
    )
    with open_files(path, roles, FileOptions(encoding, sheet), options.get("threshold")) as tables:
        return ConfusionMatrix._over(count_rows(tables, dict(options)))
