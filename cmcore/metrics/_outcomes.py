"""The four numbers for each class that every metric is made of."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from cmcore._backend.registry import ops_for
from cmcore._backend.tracing import CONTAINERS, python_is_traced
from cmcore._model.arrays import Array, ArrayOps
from cmcore._model.cells import LARGE, SparseCells, as_cells
from cmcore._model.classes import Classes
from cmcore._model.kinds import Origin
from cmcore._model.options import Rows, check_choice
from cmcore._model.public_paths import exported_from


@exported_from("cmcore")
@dataclass(frozen=True, eq=False)
class Outcomes:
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
        return settled(outcomes_of_matrix(ops, matrix if is_wide else ops.as_float(matrix), rows))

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


class _Lazy(Outcomes):
    """Computes a count when it is first asked for: on a device, each operation is a launch."""

    def __init__(self, known: dict[str, Any], later: dict[str, Callable[[], Array]]) -> None:
        vars(self).update(known, _later=later)

    def __getattr__(self, name: str) -> Array:
        if name not in self._later:
            raise AttributeError(name)
        return vars(self).setdefault(name, self._later[name]())


def with_fields(outcomes: Outcomes, **changes: Any) -> Outcomes:
    """`dataclasses.replace`, which torch.compile 2.6 cannot follow."""
    if not isinstance(outcomes, _Lazy):
        fields = {name: getattr(outcomes, name) for name in _ARRAYS + _STATIC}
        return Outcomes(**{**fields, **changes})
    return _Lazy({**vars(outcomes), **changes}, outcomes._later)


def with_later(outcomes: Outcomes, **later: Callable[[], Array]) -> Outcomes:
    """Some counts replaced by functions that give them. They must be `settled` for a user."""
    if python_is_traced():
        return with_fields(outcomes, **{name: count() for name, count in later.items()})
    known = {name: x for name, x in vars(outcomes).items() if name not in later}
    pending = known.get("_later", {})
    return _Lazy(known, pending | {name: _once(count) for name, count in later.items()})


def _once(compute: Callable[[], Array]) -> Callable[[], Array]:
    kept: list[Array] = []

    def get() -> Array:
        if not kept:
            kept.append(compute())
        return kept[0]

    return get


def settled(outcomes: Outcomes) -> Outcomes:
    return Outcomes(**{name: getattr(outcomes, name) for name in _ARRAYS + _STATIC})


def with_arrays(outcomes: Outcomes, convert: Callable[[Array], Array]) -> Outcomes:
    """Each of NumPy's converted."""
    arrays = {name: getattr(outcomes, name) for name in _ARRAYS}
    return with_fields(
        outcomes, **{n: convert(x) for n, x in arrays.items() if type(x) is np.ndarray}
    )


def outcomes_of_matrix(ops: ArrayOps, matrix: Array, rows: Rows) -> Outcomes:
    xp, tp = ops.xp, ops.diagonal(matrix)
    known = Outcomes(tp, None, None, None, matrix=matrix, rows=rows)
    of_fp, of_fn = (-1, -2) if rows == "pred" else (-2, -1)
    if xp.isdtype(matrix.dtype, "integral"):
        known = with_later(
            known,
            fp=lambda: xp.sum(matrix, axis=of_fp) - tp,
            fn=lambda: xp.sum(matrix, axis=of_fn) - tp,
        )
    elif isinstance(matrix, np.ndarray) and matrix.shape[-1] ** 2 > LARGE:
        margins = as_cells(matrix, "pred").margins()
        fp, fn = (margins[:, -axis].reshape(tp.shape) for axis in (of_fp, of_fn))
        known = with_fields(known, fp=fp, fn=fn)
    else:  # subtracting floats would lose small errors beside a large diagonal
        position = ops.positions(matrix.shape[-1], matrix)
        errors = xp.where(position[:, None] == position[None, :], 0.0, matrix)
        known = with_fields(known, fp=xp.sum(errors, axis=of_fp), fn=xp.sum(errors, axis=of_fn))
    return with_true_negatives(ops, known)


def with_true_negatives(ops: ArrayOps, known: Outcomes) -> Outcomes:
    return with_later(known, tn=lambda: true_negatives(ops, known.tp, known.fp, known.fn))


def true_negatives(ops: ArrayOps, tp: Array, fp: Array, fn: Array) -> Array:
    xp = ops.xp
    if xp.isdtype(tp.dtype, "integral"):
        return xp.sum(tp + fn, axis=-1, keepdims=True) - tp - fn - fp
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


def without(ops: ArrayOps, size: int, positions: list[int], like: Array) -> Array | None:
    """A mask over classes that leaves out `positions`; None if there are none."""
    if not positions:
        return None
    left_out = set(positions)
    return ops.constant([position not in left_out for position in range(size)], ops.xp.bool, like)
