"""Counts Dask arrays and columns, a chunk at a time."""

from __future__ import annotations

import functools
from typing import Any

import dask.array as da
import numpy as np

from cmcore._core.arrays import Array
from cmcore._core.spec import Spec, changed
from cmcore._engine.registry import backend_for, on_host
from cmcore._engine.shapes import OPERAND_NAMES, Placement, arrange
from cmcore._kinds.matrix.accumulator import ConfusionMatrix

__all__ = ["confusion_matrix"]

_SUMMED_AT_ONCE = 8


def confusion_matrix(
    preds: Any,
    targets: Any,
    *,
    mask: Any = None,
    weights: Any = None,
    group: Any = None,
    **options: Any,
) -> ConfusionMatrix:
    """Computes the matrix on the current scheduler. `options` are those of `ConfusionMatrix`.

    The operands follow the rules of `ConfusionMatrix.update`, and may be chunked differently.
    Columns are paired by position, which takes one more pass to learn their partitions' lengths.
    """
    empty = ConfusionMatrix(**options)
    operands = [_as_array(x) for x in (preds, targets, mask, weights, group)]
    shapes = [None if x is None else x.shape for x in operands]
    placements = arrange(empty._spec, shapes, operands[0].dtype.name, lambda: None).placements

    names, indexed = [], []
    for name, x, placement in zip(OPERAND_NAMES, operands, placements, strict=True):
        if placement is not None:
            rank = len(placement.axes)
            names.append(name)
            indexed += [
                _aligned(x, placement),
                (*range(rank), rank + len(names))[: _rank(placement)],
            ]
    partial_counts = da.blockwise(
        functools.partial(_count_chunk, changed(empty._spec, class_axis=-1), names, rank),
        tuple(range(rank)),
        *indexed,
        concatenate=True,  # a sample's scores must be in one chunk
        adjust_chunks=dict.fromkeys(range(rank), 1),
        meta=np.empty((0,) * rank, object),
    )
    total: ConfusionMatrix = partial_counts.sum(dtype=object, split_every=_SUMMED_AT_ONCE).compute()
    return empty + total


def _as_array(x: Any) -> Array:
    if x is None:
        return None
    if hasattr(x, "map_partitions"):
        x = x.map_partitions(np.asarray)
    if isinstance(x, da.Array):
        return x.copy().compute_chunk_sizes() if np.isnan(x.shape).any() else x
    return da.from_array(on_host(backend_for(x).arrays.prepare(x)), chunks=-1)


def _rank(placement: Placement) -> int:
    return len(placement.axes) + (placement.class_axis is not None)


def _aligned(x: Array, placement: Placement) -> Array:
    """`x` with one axis for each sample axis, and then its class axis."""
    kept = [axis for axis in (*placement.axes, placement.class_axis) if axis is not None]
    spare = [axis for axis in range(x.ndim) if axis not in kept]
    x = x.transpose([*spare, *kept])[(0,) * len(spare)]
    return x[tuple(None if axis is None else slice(None) for axis in placement.axes)]


def _count_chunk(spec: Spec, names: list[str], rank: int, *chunks: Array) -> Array:
    matrix = ConfusionMatrix(**spec.public_arguments)
    matrix.update(**dict(zip(names, chunks, strict=True)))
    return np.full((1,) * rank, matrix, object)
