"""Takes one operand out of its container, before any classes need be known."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from cmcore._backend.registry import backend_for, backend_named
from cmcore._containers.columns import Frame, as_frame, encode_array, library_of, read_column
from cmcore._inputs.coded import Coded, encode_objects
from cmcore._model.arrays import Array
from cmcore._model.labels import is_missing, is_single_label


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
    return joined([x[None] for x in pieces.arrays])


def is_uniform(pieces: Pieces) -> bool:
    return len({tuple(x.shape) for x in pieces.arrays}) == 1


def joined(arrays: Sequence[Array]) -> Array:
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
    return (
        isinstance(x, (list, tuple))
        or len(getattr(x, "shape", ())) > 0
        or library_of(x) is not None
    )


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
