"""A holder for a matrix that was counted elsewhere."""

from __future__ import annotations

from typing import Any

import numpy as np

from cmcore._backend.registry import backend_for
from cmcore._counting.holder import Holder
from cmcore._meaning.stored_matrices import read_matrix
from cmcore._model.arrays import Array
from cmcore._model.classes import Labels
from cmcore._model.options import Rows, check_choice
from cmcore._model.presets import matrix_spec
from cmcore._model.spec import Spec
from cmcore._model.tally import check_total, tally_of_cells


def holder_of_matrix(
    matrix: Any, rows: Rows, labels: Labels | None, options: dict[str, Any]
) -> Holder:
    check_choice("rows", rows, ("pred", "true"))
    cells, labels = read_matrix(matrix, rows, labels, options.get("catch_all"))
    counts, owner = _as_counts(cells), backend_for(matrix)
    framework, device = options.pop("framework", None), options.pop("device", None)
    spec = _spec_for(counts, labels, rows, options)
    if framework is None and (device is not None or owner.name != "numpy"):
        framework, device = (
            owner.name,
            owner.arrays.place(matrix).device if device is None else device,
        )
    return Holder.of(
        tally_of_cells(spec, counts if rows == "pred" else counts.T), framework, device
    )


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
