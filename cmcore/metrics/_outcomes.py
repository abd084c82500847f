"""The four numbers for each class that every metric is made of."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from cmcore._core import limits
from cmcore._core.arrays import Array, ArrayOps
from cmcore._core.cells import SparseCells, as_cells
from cmcore._core.classes import Classes
from cmcore._core.kind import COUNTS, Origin
from cmcore._core.options import Rows, check_choice
from cmcore._core.pickling import PickledByName
from cmcore._core.positive import said_positive
from cmcore._core.spec import Spec
from cmcore._core.tally import Tally
from cmcore._core.tracing import CONTAINERS
from cmcore._engine.registry import ops_for

Counts = tuple[Array, Array, Array, Array]  # tp, fp, fn and tn


@dataclass(frozen=True, eq=False)
class Outcomes(PickledByName):
    """True and false positives and negatives, as arrays whose last axis runs over classes.

    Leading axes (groups, thresholds, bootstrap draws) pass through every metric.

    Attributes:
        included: which classes averages may include; None for all of them.
        matrix: the confusion matrix, if it is known, with `rows` along its rows. That of a sparse
            store is opaque.
        classes: what `exclude=` looks values and names up in; None for positions.
        exclusive: whether each sample is in exactly one class. False for multilabel data.
        positive: the position of the class that `average="binary"` takes; None if nobody said.
        origin: "matches" or "ranks" for counts that define only some metrics; `tn` is then NaN.
    """

    tp: Array
    fp: Array
    fn: Array
    tn: Array
    included: Array | None = None
    matrix: Array | None = None
    classes: Classes | None = None
    exclusive: bool = True
    rows: Rows = "pred"
    positive: int | None = None
    origin: Origin | None = None

    @classmethod
    def from_matrix(cls, matrix: Array, *, rows: Rows) -> "Outcomes":
        """The outcomes of an array of shape (..., K, K), from any array API library."""
        check_choice("rows", rows, ("pred", "true"))
        ops = ops_for(matrix)
        if len(matrix.shape) < 2 or matrix.shape[-1] != matrix.shape[-2]:
            raise ValueError(f"a confusion matrix is square, not of shape {tuple(matrix.shape)}")
        is_wide = matrix.dtype == ops.xp.int64  # sums of narrower integers could overflow
        matrix = matrix if is_wide else ops.as_float(matrix)
        return cls(*counts_of_matrix(ops, matrix, rows), matrix=matrix, rows=rows)

    @property
    def support(self) -> Array:
        """How many samples are truly of each class."""
        return self.tp + self.fn

    def each_against_rest(self) -> "Outcomes":
        """Each class as a 2x2 problem of its own: the class axis becomes a leading axis."""
        xp = ops_for(self.tp).xp

        def pair(negative: Array, positive: Array) -> Array:
            return xp.stack([negative, positive], axis=-1)

        tp, fp, fn, tn = self.tp, self.fp, self.fn, self.tn
        lines = (
            [pair(tn, fn), pair(fp, tp)] if self.rows == "pred" else [pair(tn, fp), pair(fn, tp)]
        )
        matrix = xp.stack(lines, axis=-2)
        return Outcomes(
            pair(tn, tp), pair(fn, fp), pair(fp, fn), pair(tp, tn), matrix=matrix, rows=self.rows
        )

    def __getstate__(self) -> dict[str, Any]:
        """In plain values, so that a pickle names no private class."""
        plain: dict[str, Any] = {"classes": self.classes and asdict(self.classes)}
        if isinstance(cells := self.matrix, SparseCells):
            plain["matrix"] = cells.shape, cells.codes, cells.amounts
        return vars(self) | plain

    def __setstate__(self, pickled: dict[str, Any]) -> None:
        vars(self).update(pickled)
        if isinstance(classes := pickled["classes"], dict):
            is_found = classes.pop("by_alphabet", False)  # as it was called up to version 3
            vars(self)["classes"] = Classes(**{"is_found": is_found, **classes})
        if isinstance(cells := pickled["matrix"], tuple):
            vars(self)["matrix"] = SparseCells(*cells)


_ARRAYS = ["tp", "fp", "fn", "tn", "included", "matrix"]
_STATIC = ["classes", "exclusive", "rows", "positive", "origin"]
CONTAINERS[Outcomes] = _ARRAYS, _STATIC


def proper_classes(outcomes: Outcomes) -> int:
    """How many there are without a catch-all or a background."""
    return outcomes.tp.shape[-1] if outcomes.classes is None else outcomes.classes.proper


def with_fields(outcomes: Outcomes, **changes: Any) -> Outcomes:
    """`dataclasses.replace`, which torch.compile 2.6 cannot follow."""
    return Outcomes(**{**{name: getattr(outcomes, name) for name in _ARRAYS + _STATIC}, **changes})


def with_arrays(outcomes: Outcomes, convert: Callable[[Array], Array]) -> Outcomes:
    """Each of NumPy's converted."""
    arrays = {name: getattr(outcomes, name) for name in _ARRAYS}
    return with_fields(
        outcomes, **{n: convert(x) for n, x in arrays.items() if type(x) is np.ndarray}
    )


def outcomes_for(
    spec: Spec, counts: Counts, matrix: Array = None, origin: Origin | None = None
) -> Outcomes:
    """Counts by class, with what the spec says of those classes."""
    tp, fp, fn, tn = counts
    included = without(spec.reported.size, spec.unaveraged, tp)
    is_exclusive, positive = spec.table_for_each is None, said_positive(spec)
    return Outcomes(
        tp, fp, fn, tn, included, matrix, spec.reported, is_exclusive, spec.rows, positive, origin
    )


def outcomes_of(tally: Tally, by_group: bool = False) -> Outcomes:
    return tally.spec.kind.outcomes(tally.spec, tally.cells, by_group)


def summary_of(tally: Tally, by_group: bool = False) -> Outcomes:
    return tally.spec.kind.summary(tally.spec, tally.cells, by_group)


def counts_of_matrix(
    ops: ArrayOps, matrix: Array, rows: Rows, needed: Sequence[str] = COUNTS
) -> Counts:
    """Those that are not `needed` may be None: on a device, each operation is a launch."""
    tp = ops.diagonal(matrix)
    of_fp, of_fn = (-1, -2) if rows == "pred" else (-2, -1)
    if ops.is_integer(matrix):
        fp = ops.sum(matrix, of_fp) - tp if "fp" in needed or "tn" in needed else None
        fn = ops.sum(matrix, of_fn) - tp
    elif isinstance(matrix, np.ndarray) and matrix.shape[-1] ** 2 > limits.LARGE_MATRIX:
        margins = as_cells(matrix, "pred").margins()
        fp, fn = (margins[:, -axis].reshape(tp.shape) for axis in (of_fp, of_fn))
    else:  # subtracting floats would lose small errors beside a large diagonal
        position = ops.positions(matrix.shape[-1], matrix)
        errors = ops.xp.where(position[:, None] == position[None, :], 0.0, matrix)
        fp, fn = ops.sum(errors, of_fp), ops.sum(errors, of_fn)
    return tp, fp, fn, true_negatives(ops, tp, fp, fn) if "tn" in needed else None


def true_negatives(ops: ArrayOps, tp: Array, fp: Array, fn: Array) -> Array:
    xp = ops.xp
    if ops.is_integer(tp):
        return ops.sum(tp + fn, keepdims=True) - tp - fn - fp
    # In floats, a total of 10^12 would swallow a tn of 10. So add the other classes up
    # directly, and subtract only the smaller of the two errors.
    tn = xp.where(fp <= fn, sum_of_others(ops, tp + fn) - fp, sum_of_others(ops, tp + fp) - fn)
    return xp.where(tn < 0, 0.0, tn)


def sum_of_others(ops: ArrayOps, x: Array) -> Array:
    """For each entry along the last axis, the sum of the rest, without subtracting."""
    xp = ops.xp
    zero = xp.zeros_like(x[..., :1])
    before = xp.concat([zero, ops.running_sums(x)[..., :-1]], axis=-1)
    return before + xp.concat([sums_to_end(ops, x)[..., 1:], zero], axis=-1)


def sums_to_end(ops: ArrayOps, x: Array) -> Array:
    xp = ops.xp
    return xp.flip(ops.running_sums(xp.flip(x, axis=-1)), axis=-1)


def without(size: int, positions: list[int], like: Array) -> Array | None:
    """A mask over classes that leaves out `positions`; None if there are none."""
    if not positions:
        return None
    ops, left_out = ops_for(like), set(positions)
    return ops.constant([position not in left_out for position in range(size)], ops.xp.bool, like)
