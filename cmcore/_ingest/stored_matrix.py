"""A holder for a matrix that was counted elsewhere."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from cmcore._backend.registry import backend_for
from cmcore._counting.holder import Holder
from cmcore._io.tables.grids import read_grid
from cmcore._io.tables.source import FileOptions
from cmcore._meaning.identity import loosely
from cmcore._meaning.odd_counts import check_found_classes
from cmcore._meaning.positive import positive_class
from cmcore._meaning.sheets import OUTCOMES, named_outcomes
from cmcore._meaning.stored_matrices import read_matrix
from cmcore._meaning.typed_matrices import typed_matrix
from cmcore._model.arguments import parse_positive
from cmcore._model.arrays import Array
from cmcore._model.classes import Classes, Labels, parse_classes
from cmcore._model.errors import InputError
from cmcore._model.kinds import BOXES, MATRIX
from cmcore._model.messages import advice, file_named, message_of
from cmcore._model.options import Rows, check_choice
from cmcore._model.presets import changed, check_known, make_spec, matrix_spec
from cmcore._model.spec import Spec
from cmcore._model.tally import Tally, check_total, tally_of_cells

_BACKGROUNDS = ("background", "__background__", "bg", "unmatched")
_ROUNDING = 0.005  # of a share with two decimals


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
    if (
        place is not None
        and not cells[place, place]
        and (cells[place].any() or cells[:, place].any())
    ):
        raise InputError(
            f"no sample of {spec.classes.label(place)!r} is right, as in a detector's matrix"
            + advice("; if it is one, give {}", "background=True", "yes")
            + advice(", and if that is a class like the others, {}", "background=False", "no")
        )


def _of_detector(spec: Spec, cells: Array) -> Tally:
    """Without a class of that name, the last one is the background."""
    place = _place_of_background(spec.classes)
    place = spec.classes.size - 1 if place is None else place
    if spec.weighted or cells[place, place]:
        raise ValueError("a detector's matrix has whole counts, and 0 for background as background")
    order = [x for x in range(spec.classes.size) if x != place]
    labels = [spec.classes.label(x) for x in order]
    boxes = make_spec(BOXES, labels=labels, rows=spec.rows, iou=None, min_score=None)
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
                "precision, accuracy and the like need counts; multiply each class by its size"
                + advice(", or to take the classes as equally large, give {}", "weighted=True")
            )


def holder_of_file(path: Path, rows: Rows, given: FileOptions, options: dict[str, Any]) -> Holder:
    options = dict(options)
    background = options.pop("background", None)
    try:
        return holder_of_matrix(
            typed_matrix(*read_grid(path, given)),
            rows,
            options.pop("labels", None),
            options,
            background,
        )
    except ValueError as error:
        raise InputError("cannot read " + file_named(path) + ": " + message_of(error)) from None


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
