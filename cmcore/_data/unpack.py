"""Takes operands out of their containers, and joins ragged ones, before the classes are known."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from cmcore._core.arrays import Array
from cmcore._core.classes import is_missing, is_single_label
from cmcore._data.columns import Frame, as_frame, encode_array, library_of, read_column
from cmcore._engine.host_values import Coded, encode_objects
from cmcore._engine.registry import backend_for, backend_named
from cmcore._engine.shapes import GROUP, MASK, OPERAND_NAMES, PREDS, TARGETS, WEIGHTS

Shape = tuple[int, ...]


class Pieces(NamedTuple):
    """Arrays that need not have one shape."""

    arrays: list[Array]


def is_plain(x: Any) -> bool:
    """Whether it is absent, or an array that the input rules can take as it is."""
    if type(x) is np.ndarray:
        return x.dtype.kind in "biuf"
    return x is None or backend_for(x).name != "numpy"


def unpack(x: Any) -> Any:
    """A plain or masked array, `Coded`, a `Frame` or `Pieces`."""
    if is_plain(x) or isinstance(x, (Coded, Frame)):
        return x
    if is_single_label(x):
        return Coded(np.zeros((), np.uint8), [x])
    if library_of(x) not in (None, "xarray"):
        return as_frame(x) or unpack(read_column(x))
    if hasattr(x, "toarray") and hasattr(x, "nnz"):
        return _of_sparse(x)
    if isinstance(x, (list, tuple)):
        return _of_list(x)
    array = backend_named("numpy").arrays.prepare(x)
    if isinstance(array, np.ma.MaskedArray) or array.dtype.kind not in "OSUTMm":
        return array
    if array.dtype == object and array.ndim == 1 and is_sequence(_first_present(array)):
        return _of_list(array.tolist())
    return encode_array(array)


def as_array(x: Any) -> Array:
    """What `unpack` gave, as one array. Text is then objects."""
    if isinstance(x, Pieces):
        return stacked(x)
    x = x.array() if isinstance(x, Frame) else x
    return x.decode() if isinstance(x, Coded) else x


def stacked(pieces: Pieces) -> Array:
    if not is_uniform(pieces):
        raise ValueError("the pieces of a ragged list must be plain arrays, not ragged again")
    return concatenated([x[None] for x in pieces.arrays])


def is_uniform(pieces: Pieces) -> bool:
    return len({tuple(x.shape) for x in pieces.arrays}) == 1


def concatenated(arrays: Sequence[Array]) -> Array:
    backends = {backend_for(x) for x in arrays}
    if len(backends) > 1:
        raise ValueError("the pieces of a list must all be on the host, or all on one device")
    backend = backends.pop()
    if backend.name != "numpy":
        return backend.ops.xp.concat(list(arrays), axis=0)
    if len({x.dtype.kind in "biuf" for x in arrays}) > 1:  # or numbers would turn into text
        arrays = [x.astype(object) for x in arrays]
    is_masked = any(isinstance(x, np.ma.MaskedArray) for x in arrays)
    return (np.ma if is_masked else np).concatenate(arrays)


def _of_sparse(x: Any) -> Array:
    if np.prod(x.shape, dtype=float) > 2**31:
        raise ValueError(
            f"a sparse array of shape {x.shape} has more than 2^31 entries; update with slices "
            f"of its rows"
        )
    return x.toarray()


def _first_present(entries: Any) -> Any:
    return next((entry for entry in entries if not is_missing(entry)), None)


def is_sequence(x: Any) -> bool:
    has_axes = len(getattr(x, "shape", ())) > 0
    return has_axes or isinstance(x, (list, tuple)) or library_of(x) is not None


def _of_list(entries: Sequence[Any]) -> Any:
    first = _first_present(entries)
    if is_single_label(first):
        return encode_objects(entries, (len(entries),))
    if isinstance(first, (int, float, list, tuple, np.generic)) or not _has_container(first):
        try:
            array = backend_named("numpy").arrays.prepare(entries)
        except (ValueError, TypeError, RuntimeError):  # it is ragged, or has tensors further in
            if not any(map(_has_container, entries)):
                raise
        else:
            return encode_array(array) if array.dtype.kind in "OM" else array
    arrays = [None if is_missing(entry) else _piece(entry) for entry in entries]
    present = [x for x in arrays if x is not None]
    if len(present) < len(arrays) and not is_uniform(Pieces(present)):
        raise ValueError("a piece of a ragged list is missing")
    absent = np.full(present[0].shape, np.nan)
    return Pieces([absent if x is None else x for x in arrays])


def _has_container(x: Any) -> bool:
    return is_sequence(x) or backend_for(x).name != "numpy"


def _piece(x: Any) -> Array:
    backend = backend_for(x)
    if backend.name == "numpy":
        return as_array(unpack(x))
    x = backend.arrays.prepare(x)
    return backend.arrays.to_numpy(x) if backend.arrays.place(x).residence == "host" else x


class AxisHints(NamedTuple):
    """What the constructor says about a class axis."""

    size: int | None  # None while the classes are not known
    class_axis: int | None
    is_one_hot: bool = False
    is_multilabel: bool = False


def flatten(operands: Sequence[Any], hints: AxisHints) -> list[Any]:
    """Operands without `Pieces`."""
    given = [x for x in operands if isinstance(x, Pieces)]
    if all(map(is_uniform, given)) and not _are_batches(operands[PREDS], hints):
        return [unpack(stacked(x)) if isinstance(x, Pieces) else x for x in operands]

    count = len(given[0].arrays)
    parts = [_split(name, x, count) for name, x in zip(OPERAND_NAMES, operands, strict=True)]
    kept = [i for i in range(count) if any(math.prod(side[i].shape) for side in parts[:2])]
    if not kept:
        return [None if x is None else np.zeros(0) for x in operands]
    parts = [side and [side[i] for i in kept] for side in parts]

    targets, target_axis = _shapes(parts[TARGETS]), None
    if hints.is_one_hot or hints.is_multilabel:
        target_axis = _class_axis("targets", targets, None, hints, kept)
    samples = [_without(shape, target_axis) for shape in targets]
    preds, pred_axis = _shapes(parts[PREDS]), None
    if hints.is_multilabel or not all(map(_agree, preds, samples)):
        pred_axis = _class_axis("preds", preds, samples, hints, kept)

    flat: list[Any] = [_rows(parts[PREDS], pred_axis), _rows(parts[TARGETS], target_axis)]
    by_entry = hints.is_multilabel
    for operand in (MASK, WEIGHTS, GROUP):
        if parts[operand] and by_entry and _shapes(parts[operand]) == targets:
            flat.append(_rows(parts[operand], target_axis))
        else:
            beside = zip(parts[operand], samples, kept, strict=False)
            flat.append(_rows([_spread(operand, *piece) for piece in beside], None))
    return [unpack(_at_class_axis(x, hints.class_axis)) for x in flat]


def _are_batches(preds: Any, hints: AxisHints) -> bool:
    """Equal pieces of shape (B, K, H, W), whose stack would have its classes on axis 2."""
    shape = tuple(preds.arrays[0].shape) if isinstance(preds, Pieces) else ()
    has_other_reading = hints.class_axis == 2 or hints.size in shape[:1] + shape[-1:]
    return len(shape) > 2 and hints.size in (None, shape[1]) and not has_other_reading


def _split(name: str, x: Any, count: int) -> list[Array]:
    if x is None:
        return []
    whole = x.arrays if isinstance(x, Pieces) else as_array(x)
    if not isinstance(whole, list):
        whole = list(whole) if len(whole.shape) else [whole] * count
        whole = [piece if hasattr(piece, "shape") else np.array(piece, object) for piece in whole]
    if len(whole) != count:
        raise ValueError(f"{name} has {len(whole):,} pieces, where another side has {count:,}")
    return whole


def _shapes(arrays: Sequence[Array]) -> list[Shape]:
    return [tuple(x.shape) for x in arrays]


def _without(shape: Shape, axis: int | None) -> Shape:
    return shape if axis is None else shape[: axis % len(shape)] + shape[axis % len(shape) + 1 :]


def _agree(a: Shape, b: Shape) -> bool:
    return [size for size in a if size != 1] == [size for size in b if size != 1]


def _class_axis(
    name: str,
    shapes: list[Shape],
    samples: list[Shape] | None,
    hints: AxisHints,
    numbers: list[int],
) -> int:
    """The one axis that fits every piece, whether a piece is a sample or a batch."""
    declared = hints.class_axis
    axes = [-1, 1, 0] if declared is None else [declared - (declared > 0), declared]

    def fits(axis: int, i: int) -> bool:
        shape = shapes[i]
        if not -len(shape) <= axis < len(shape) or shape[axis] != (hints.size or shapes[0][axis]):
            return False
        return samples is None or _agree(_without(shape, axis), samples[i])

    pieces = range(len(shapes))
    fitting = [axis for axis in axes if all(fits(axis, i) for i in pieces)]
    if fitting and (declared is not None or len({a % len(shapes[0]) for a in fitting}) == 1):
        return fitting[0]
    if fitting:
        raise ValueError(
            f"several axes of the pieces of {name} could hold the classes; give class_axis"
        )
    are_labels = (
        samples is not None and len(shapes[0]) <= len(samples[0]) and not hints.is_multilabel
    )
    best = max(axes, key=lambda axis: fits(axis, 0))
    if are_labels and samples:
        odd = next((i for i in pieces if not _agree(shapes[i], samples[i])), 0)
    else:
        odd = next((i for i in pieces if not fits(best, i)), 0)
    wanted = (
        f"an axis of length {hints.size}" if samples is None else f"its targets' {samples[odd]}"
    )
    cure = "; give each sample's tags as a set" if hints.is_multilabel else ""
    raise ValueError(
        f"piece {numbers[odd]} of {name} has shape {shapes[odd]}, which does not fit {wanted}{cure}"
    )


def _rows(arrays: Sequence[Array], class_axis: int | None) -> Array | None:
    def flat(x: Array) -> Array:
        xp = backend_for(x).ops.xp
        if class_axis is None:
            return xp.reshape(x, (-1,))
        return xp.reshape(xp.moveaxis(x, class_axis, -1), (-1, x.shape[class_axis]))

    return concatenated([flat(x) for x in arrays]) if arrays else None


def _spread(operand: int, x: Array, samples: Shape, number: int) -> Array:
    """A piece's mask, weights or group, with an entry for each of its samples."""
    xp, shape = backend_for(x).ops.xp, tuple(x.shape)
    if _agree(shape, samples):
        return x
    if not shape or (operand == GROUP and len(shape) == 1):
        shape += (1,) * (len(samples) - len(shape))
    if len(shape) != len(samples) or any(
        a not in (1, b) for a, b in zip(shape, samples, strict=True)
    ):
        raise ValueError(
            f"piece {number} of {OPERAND_NAMES[operand]} has shape {tuple(x.shape)}, which does "
            f"not fit its targets' {samples}"
        )
    return xp.broadcast_to(xp.reshape(x, shape), samples)


def _at_class_axis(x: Array | None, class_axis: int | None) -> Array | None:
    """Rows as the constructor's `class_axis` wants them."""
    if x is None or class_axis is None or class_axis in (1, -1):
        return x
    xp, spare = backend_for(x).ops.xp, max(class_axis - 1, -class_axis - 2, 0)
    padded = xp.reshape(x, (x.shape[0], *[1] * spare, *x.shape[1:]))
    return padded if len(x.shape) == 1 else xp.moveaxis(padded, -1, class_axis)
