"""Reads sentences of tags, tag ids or scores into one flat run of codes."""

from __future__ import annotations

import itertools
from typing import Any, NamedTuple

import numpy as np

from cmcore._backend.registry import backend_for, on_host
from cmcore._containers.columns import library_of
from cmcore._containers.unpack import as_array, is_sequence, joined, unpack
from cmcore._inputs.coded import Coded, encode_objects
from cmcore._model.arrays import Array, HostArray
from cmcore._model.classes import Classes
from cmcore._model.options import one_or_several

_MOST_IDS = 2**16  # between the lowest and the highest, to do without a sort


class Tokens(NamedTuple):
    tags: Coded  # flat
    lengths: HostArray  # of the sentences


def read_tokens(name: str, given: Any, known: Classes | None, is_single: bool = False) -> Tokens:
    """A flat sequence is one sentence. With `is_single`, so is one table of scores."""
    if given is None or isinstance(given, (str, bytes)):
        raise TypeError(f"{name} must be sentences of tags, not {given!r}")
    if library_of(given) or (isinstance(given, np.ndarray) and given.dtype == object):
        given = one_or_several(given)
    if isinstance(given, (list, tuple)) and given and is_sequence(given[0]) and not is_single:
        return _of_sentences(name, given, known)
    array = _as_tags(name, as_array(unpack(given)), known, 1 if is_single else 2)
    rows = np.atleast_2d(array)
    return Tokens(_coded(rows.ravel()), np.full(len(rows), rows.shape[1]))


def is_one_sentence(given: Any) -> bool:
    first = (
        next(iter(given), None) if isinstance(given, (list, tuple)) or library_of(given) else None
    )
    if isinstance(given, np.ndarray) and given.dtype == object and given.size:
        first = given[0]
    if first is not None:
        return not is_sequence(first) and not hasattr(first, "values")
    return len(getattr(given, "shape", ())) == 1


def _of_sentences(name: str, sentences: Any, known: Classes | None) -> Tokens:
    if odd := [number for number, x in enumerate(sentences) if not is_sequence(x)][:1]:
        raise TypeError(f"sentence {odd[0]} of {name} is {sentences[odd[0]]!r}, not a list of tags")
    first = next((sentence[0] for sentence in sentences if len(sentence)), "")
    if isinstance(first, (str, int)) and {*map(type, sentences)} <= {list, tuple}:
        lengths = np.fromiter(map(len, sentences), np.int64, len(sentences))
        tags = itertools.chain.from_iterable(sentences)
        return Tokens(encode_objects(tags, (int(lengths.sum()),)), lengths)
    pieces = [_as_tags(name, as_array(unpack(sentence)), known, 1) for sentence in sentences]
    flat = joined([piece for piece in pieces if piece.size] or [np.zeros(0, int)])
    return Tokens(_coded(flat), np.array([piece.size for piece in pieces]))


def _as_tags(name: str, x: Array, known: Classes | None, rank: int) -> HostArray:
    """Of scores, only the winners leave their device."""
    backend, shape = backend_for(x), tuple(x.shape)
    if len(shape) <= rank:
        is_masked = np.ma.isMaskedArray(x)
        return np.where(x.mask, np.array(None), x.data) if is_masked else np.asarray(on_host(x))
    if known is None or len(shape) > rank + 1 or shape[-1] != known.size:
        wanted = (
            "tags=id2label in the constructor" if known is None else f"a last axis of {known.size}"
        )
        raise ValueError(f"{name} of shape {shape} is not tags; as scores, it needs {wanted}")
    winner, has_nan = backend.ops.argmax(backend.arrays.prepare(x), -1)
    ids: HostArray = np.asarray(known.values or range(known.size))[on_host(winner)]
    is_spoilt = has_nan is not None and on_host(has_nan).any()
    return np.where(on_host(has_nan), np.nan, ids) if is_spoilt else ids


def _coded(x: HostArray) -> Coded:
    if x.dtype.kind not in "biuf":
        coded: Coded = unpack(x)
        return coded
    if x.size and np.can_cast(x.dtype, np.int64):
        lowest, highest = int(x.min()), int(x.max())
        if highest - lowest < _MOST_IDS:
            return Coded(np.subtract(x, lowest, dtype=np.int64), range(lowest, highest + 1))
    categories, codes = np.unique(x, return_inverse=True)
    return Coded(codes, categories.tolist())
