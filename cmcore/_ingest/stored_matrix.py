"""A holder for a matrix that was counted elsewhere."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from cmcore._backend.registry import backend_for
from cmcore._counting.holder import Holder
from cmcore._io.tables.grids import read_grid
from cmcore._io.tables.source import FileOptions
from cmcore._meaning.discovery import is_by_alphabet
from cmcore._meaning.odd_counts import warn_of_found_classes
from cmcore._meaning.sheets import OUTCOMES, named_outcomes
from cmcore._meaning.stored_matrices import read_matrix
from cmcore._meaning.typed_matrices import typed_matrix
from cmcore._model.arguments import parse_positive
from cmcore._model.arrays import Array
from cmcore._model.classes import Labels, parse_classes
from cmcore._model.errors import InputError
from cmcore._model.kinds import MATRIX
from cmcore._model.messages import file_named, message_of
from cmcore._model.options import Rows, check_choice
from cmcore._model.presets import changed, check_known, matrix_spec
from cmcore._model.spec import Spec
from cmcore._model.tally import check_total, tally_of_cells


def holder_of_matrix(
    matrix: Any, rows: Rows | None, labels: Labels | None, options: dict[str, Any]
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
    spec = changed(spec, by_alphabet=is_labelled and is_by_alphabet(spec.classes.labels()))
    tally = tally_of_cells(spec, counts if rows == "pred" else counts.T)
    holder = Holder.of(tally, framework, device)
    if is_labelled:
        warn_of_found_classes(spec, tally.cells)
    return holder


def holder_of_file(path: Path, rows: Rows, given: FileOptions, options: dict[str, Any]) -> Holder:
    options = dict(options)
    try:
        return holder_of_matrix(
            typed_matrix(*read_grid(path, given)), rows, options.pop("labels", None), options
        )
    except ValueError as error:
        raise InputError("cannot read " + file_named(path) + ": " + message_of(error)) from None


def _of_outcomes(named: dict[str, Any], rows: Rows, labels: Labels | None, positive: Any) -> Array:
    if len(named) < 4:
        raise ValueError(f"a matrix needs all of TP, FP, FN and TN, and this has {list(named)}")
    step = -1 if parse_positive(positive, parse_classes(2, labels, "classes")) == 0 else 1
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
