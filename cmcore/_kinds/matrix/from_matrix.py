"""A confusion matrix that was counted elsewhere, with whatever labels its table has."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

import numpy as np

from cmcore._core.arguments import parse_positive
from cmcore._core.arrays import Array, HostArray
from cmcore._core.classes import (
    Classes,
    Labels,
    as_number_if_spelt,
    is_word,
    loosely,
    one_spelling,
    parse_classes,
)
from cmcore._core.errors import Hint, InputError, unreadable
from cmcore._core.kind import KINDS
from cmcore._core.options import Rows, check_choice
from cmcore._core.positive import positive_class
from cmcore._core.spec import Spec, changed, check_known, make_spec, matrix_spec
from cmcore._core.tally import Tally, check_total, tally_of_cells
from cmcore._data.labelled_tables import (
    OUTCOMES,
    LabelledTable,
    labelled_table,
    named_outcomes,
    rows_by_titles,
)
from cmcore._data.named_axes import positions_among, without_affixes
from cmcore._engine.holder import Holder
from cmcore._engine.registry import backend_for
from cmcore._files.paths import FileOptions
from cmcore._kinds.matrix.from_data import check_found_classes
from cmcore._kinds.matrix.kind import MATRIX
from cmcore._kinds.matrix.matrix_files import read_grid, typed_matrix

_BACKGROUNDS = ("background", "__background__", "bg", "unmatched")
_ROUNDING = 0.005  # of a share with two decimals

_TOTALS = re.compile(r"(?:(?:grand|row|col|column)[ _])?(?:all|totals?|sum|σ|support)|__all__")  # noqa: RUF001
_RATES = re.compile(
    r".*\b(?:accuracy|precision|recall|error|rate|f1|sensitivity|specificity)\b.*|.*%"
)


def holder_of_matrix(
    matrix: Any,
    rows: Rows | None,
    labels: Labels | None,
    options: dict[str, Any],
    background: bool | None = None,
) -> Holder:
    framework, device = options.pop("framework", None), options.pop("device", None)
    check_known(MATRIX, options, "from_matrix", ("num_classes",))
    owner, named = backend_for(matrix), named_outcomes(matrix)
    if framework is None and (device is not None or owner.name != "numpy"):
        framework = owner.name
        device = owner.arrays.place(matrix).device if device is None else device
    if named is None and rows is None:
        raise TypeError('from_matrix needs rows="true" or rows="pred", for what its rows are')
    check_choice("rows", rows := rows or "pred", ("pred", "true"))
    if named is None:
        cells, found = read_matrix(matrix, rows, labels, options.get("catch_all"))
    else:
        cells, found = _of_outcomes(named, rows, labels, options.get("positive")), labels
    counts, is_labelled = _as_counts(cells), labels is None and found is not None
    spec = _spec_for(counts, found, rows, options)
    spec = changed(spec, is_found=is_labelled)
    by_pred = counts if rows == "pred" else counts.T
    if background:
        return Holder.of(_of_detector(spec, by_pred), framework, device)
    if background is None:
        _check_has_no_background(spec, by_pred)
    if "weighted" not in options and spec.weighted:
        _check_are_no_shares(by_pred)
    tally = tally_of_cells(spec, by_pred)
    if is_labelled:
        check_found_classes(spec, tally.cells)
    return Holder.of(tally, framework, device)


def _place_of_background(classes: Classes) -> int | None:
    names = [loosely(name) for name in classes.names or ()]
    return next((names.index(x) for x in _BACKGROUNDS if x in names), None)


def _check_has_no_background(spec: Spec, cells: Array) -> None:
    """A detector's background is never right, since nothing counts its true negatives."""
    place = _place_of_background(spec.classes)
    if place is None or cells[place, place]:
        return
    if cells[place].any() or cells[:, place].any():
        raise InputError(
            f"no sample of {spec.classes.label(place)!r} is right, as in a detector's matrix",
            Hint("; if it is one, give {}", "background=True", "yes"),
            Hint(", and if that is a class like the others, {}", "background=False", "no"),
        )


def _of_detector(spec: Spec, cells: Array) -> Tally:
    """Without a class of that name, the last one is the background."""
    place = _place_of_background(spec.classes)
    place = spec.classes.size - 1 if place is None else place
    if spec.weighted or cells[place, place]:
        raise ValueError("a detector's matrix has whole counts, and 0 for background as background")
    order = [x for x in range(spec.classes.size) if x != place]
    labels = [spec.classes.label(x) for x in order]
    boxes = make_spec(KINDS["boxes"], labels=labels, rows=spec.rows, iou=None, min_score=None)
    return tally_of_cells(boxes, cells[np.ix_([*order, place], [*order, place])])


def _check_are_no_shares(by_pred: Array) -> None:
    """Shares of each class have lost the classes' sizes, on which most figures rest."""
    for axis, side in enumerate(("true", "predicted")):
        sums = by_pred.sum(axis)
        sums = sums[sums > 0]
        tolerance = min(_ROUNDING * len(by_pred), 0.05)
        if sums.size > 1 and any(np.allclose(sums, whole, tolerance, 0) for whole in (1, 100)):
            raise InputError(
                f"each {side} class adds up to {round(sums[0])}, so these are shares, and "
                "precision, accuracy and the like need counts; multiply each class by its size",
                Hint(", or to take the classes as equally large, give {}", "weighted=True"),
            )


def holder_of_file(path: Path, rows: Rows, given: FileOptions, options: dict[str, Any]) -> Holder:
    options = dict(options)
    background = options.pop("background", None)
    try:
        table, labels = typed_matrix(*read_grid(path, given)), options.pop("labels", None)
        return holder_of_matrix(table, rows, labels, options, background)
    except ValueError as error:
        raise unreadable(path, error) from None


def _of_outcomes(named: dict[str, Any], rows: Rows, labels: Labels | None, positive: Any) -> Array:
    if len(named) < 4:
        raise ValueError(f"a matrix needs all of TP, FP, FN and TN, and this has {list(named)}")
    classes = parse_classes(2, labels, "classes")
    step = 1 if positive_class(classes, parse_positive(positive, classes)) else -1
    cells = np.array([[np.asarray(named[x]).item() for x in line] for line in OUTCOMES])[
        ::step, ::step
    ]
    return cells if rows == "pred" else cells.T


def _as_counts(matrix: Array) -> Array:
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"a confusion matrix is square, not of shape {matrix.shape}")
    if np.ma.is_masked(matrix) or not np.can_cast(matrix.dtype, np.longdouble):
        raise TypeError(f"counts must be plain numbers below 2^63, not of dtype {matrix.dtype}")
    if not (np.isfinite(matrix) & (matrix >= 0)).all():
        raise ValueError("counts must be finite and not negative")
    return matrix


def _spec_for(counts: Array, labels: Labels | None, rows: Rows, options: dict[str, Any]) -> Spec:
    for name in options.keys() & {"groups", "store", "keep_samples"}:
        if (name, options[name]) != ("store", "sparse"):
            raise TypeError(
                f"from_matrix makes one whole matrix without samples, so it takes no {name}="
            )
    is_whole = counts.dtype.kind in "biu" or bool((counts == np.floor(counts)).all())
    size = len(counts) - (options.get("catch_all") is not None)
    spec = matrix_spec(size, labels, rows=rows, **{"weighted": not is_whole, **options})
    if (counts[size:] if rows == "true" else counts[:, size:]).any():
        raise ValueError("the last class is the catch-all, which is never a true class; check rows")
    if not spec.weighted and not is_whole:
        raise ValueError("fractional counts need weighted=True")
    if not spec.weighted:
        check_total(counts)
    return spec


def read_matrix(
    matrix: Any, rows: Rows, labels: Labels | None, catch_all: str | None
) -> tuple[HostArray, Labels | None]:
    """Square cells in the table's layout, with a catch-all last, and the labels without it."""
    table = labelled_table(matrix)
    if table.cells.ndim != 2 or (table.rows is None and table.columns is None):
        if labels is None:
            _check_no_unnamed_totals(table.cells)
        return table.cells, labels
    if table.rows is None or table.columns is None:
        table = _with_both_axes(table)
    if table.cells.dtype.kind == "f":  # a pivot leaves empty the pairs that never occur
        table = table._replace(cells=np.nan_to_num(table.cells, posinf=np.inf, neginf=-np.inf))
    table = _in_one_spelling(_without_totals(table))
    if (said := rows_by_titles(table.titles)) not in (None, rows):
        row, column = (title.strip() for title in table.titles)
        called = f"its rows {row!r}" if rows_by_titles((row, "")) else f"its columns {column!r}"
        raise InputError(
            f"the table calls {called}, which does not go with rows={rows!r}",
            Hint("; give {}, or rename that axis", f"rows={said!r}", said),
        )
    if table.rows is None or table.columns is None:
        if labels is None:
            raise InputError(
                "the table's rows and columns share no label; rename them",
                Hint(", or to pair them by position, name the classes with {}", "labels=[...]"),
            )
        return table.cells, labels
    if None in table.rows or None in table.columns:
        raise ValueError("the table has a row or a column whose label is missing")
    cells, found = _squared(table.cells, table.rows, table.columns, catch_all)
    if labels is None:
        _check_no_unnamed_totals(cells)
    return (cells, found) if labels is None else _under(cells, found, labels)


def _with_both_axes(table: LabelledTable) -> LabelledTable:
    """An axis without labels has those of the other one."""
    height, width = table.cells.shape
    known = table.rows or table.columns or []
    classes = [label for label in known if not _TOTALS.fullmatch(loosely(label))]
    size = width if table.rows else height
    if size in (len(known), len(classes)):
        other = known if size == len(known) else classes
    elif all(isinstance(as_number_if_spelt(label), int) for label in classes):
        other = list(range(size))
    else:
        raise ValueError(
            f"a table of shape {table.cells.shape} needs labels on both axes, as it is not square"
        )
    return table._replace(rows=table.rows or other, columns=table.columns or other)


def _without_totals(table: LabelledTable) -> LabelledTable:
    """Lines that are named like totals are dropped if they are. "Support" may be a class too."""
    axes, kept, are_sums = [table.rows or [], table.columns or []], [], []
    named = [np.array([bool(_TOTALS.fullmatch(loosely(x))) for x in axis], bool) for axis in axes]
    for side, cells in enumerate((table.cells, table.cells.T)):
        sums = cells[~named[side]].sum(0)
        is_sum = np.isclose(cells, sums, atol=0)
        are_sums.append(named[side] & is_sum[:, ~named[1 - side]].all(1) & (~named[side]).any())
    for side, cells in enumerate((table.cells, table.cells.T)):
        across = dict(zip(axes[1 - side], are_sums[1 - side], strict=True))
        kept.append(
            [i for i, x in enumerate(axes[side]) if not (are_sums[side][i] and across.get(x, True))]
        )
        for line in kept[-1]:
            label = axes[side][line]
            is_rate = _RATES.fullmatch(loosely(label).replace("_", " ")) and (cells[line] % 1).any()
            is_spoilt = "total" in loosely(label) and named[side][line] and across.get(label)
            if ((named[side][line] or is_rate) and label not in across) or is_spoilt:
                raise ValueError(
                    f"the {('row', 'column')[side]} {label!r} holds neither a class's counts nor "
                    "the totals of the others; drop it and any other margins first"
                )
    rows, columns = ([axis[i] for i in lines] for axis, lines in zip(axes, kept, strict=True))
    return LabelledTable(table.cells[np.ix_(*kept)], rows, columns, table.titles)


def _check_no_unnamed_totals(cells: HostArray) -> None:
    has_room = cells.ndim == 2 and min(cells.shape) >= 3 and cells.dtype.kind in "iuf"
    if not (has_room and cells[-1, -1] > 0):
        return
    if all(np.allclose(x[-1], x[:-1].sum(0, np.float64), atol=0) for x in (cells, cells.T)):
        raise InputError(
            "the last row and column equal the totals of the others; if they are margins, drop "
            "them",
            Hint(", and if they are a class, give {}", "labels=[...]"),
        )


def _in_one_spelling(table: LabelledTable) -> LabelledTable:
    """Makes the two axes name a class alike. Axes that share no class are left without labels."""
    rows, columns, titles = table.rows or [], table.columns or [], table.titles
    (bare_rows, above), (bare_columns, beside) = without_affixes(rows), without_affixes(columns)
    if not set(rows) & set(columns) and set(map(loosely, bare_rows)) & set(
        map(loosely, bare_columns)
    ):
        rows = bare_rows
        columns = bare_columns
        titles = (f"{titles[0]} {above}", f"{titles[1]} {beside}")
    if any(isinstance(label, (int, float)) for label in (*rows, *columns)):
        truths = {"true": 1, "false": 0} if all(isinstance(x, int) for x in rows) else {}
        axes = [[truths.get(str(x).lower(), x) for x in axis] for axis in (rows, columns)]
        spell = one_spelling([*axes[0], *axes[1]])
        rows, columns = (list(map(spell, axis)) for axis in axes)
    by_spelling = {loosely(label): label for label in rows}
    if len(by_spelling) == len(rows) and len(set(map(loosely, columns))) == len(columns):
        columns = [by_spelling.get(loosely(label), label) for label in columns]
    if not set(rows) & set(columns) and len(rows) == len(columns) > 1:
        return LabelledTable(table.cells, titles=titles)
    return LabelledTable(table.cells, rows, columns, titles)


def _squared(
    cells: HostArray, rows: list[Any], columns: list[Any], catch_all: str | None
) -> tuple[HostArray, list[Any]]:
    if rows == columns and catch_all in (None, rows[-1]):  # where even a repeated name is clear
        found = rows[: len(rows) - (catch_all is not None)]
        return cells, found if catch_all is None else _numbers_if_all(found)
    if any(len(set(axis)) < len(axis) for axis in (rows, columns)):
        raise ValueError(
            "a label is repeated, and the rows and columns differ, so they cannot be paired"
        )
    found = [label for label in dict.fromkeys([*rows, *columns]) if label != catch_all]
    if all(axis == sorted(axis) for axis in (rows, columns)):
        found.sort()
    places = {x: i for i, x in enumerate(found if catch_all is None else [*found, catch_all])}
    square = np.zeros((len(places), len(places)), cells.dtype)
    square[np.ix_([places[x] for x in rows], [places[x] for x in columns])] = cells
    return square, found if catch_all is None else _numbers_if_all(found)


def _numbers_if_all(labels: list[Any]) -> list[Any]:
    """A catch-all's name has made the table's other labels text."""
    return labels if any(map(is_word, labels)) else list(map(as_number_if_spelt, labels))


def _under(cells: HostArray, found: list[Any], labels: Labels) -> tuple[HostArray, Labels]:
    """Lines the table up with the given labels; if they are not its own, they rename it."""
    classes = parse_classes(None, labels, "")
    places: list[Any] = positions_among(found, classes)
    as_given: Labels = classes.as_argument() or range(classes.size)
    if None in places or len(set(places)) < len(places):
        if len(found) == classes.size and not _contradict(found, classes):
            return cells, as_given
        raise ValueError(
            f"the table's labels {found[:6]} are not all among {classes.describe()}; rename them "
            "in the table, or pass an array"
        )
    places += range(classes.size, classes.size + len(cells) - len(found))
    square = np.zeros((classes.size + len(cells) - len(found),) * 2, cells.dtype)
    square[np.ix_(places, places)] = cells
    return square, as_given


def _contradict(found: list[Any], classes: Classes) -> bool:
    given = [loosely(name) for name in classes.names or ()]
    return any(loosely(x) in given and given[i] != loosely(x) for i, x in enumerate(found))
