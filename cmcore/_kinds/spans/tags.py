"""Tags such as "B-PER", from sentences of tags, ids or scores, or from CoNLL's files."""

from __future__ import annotations

import functools
import itertools
import re
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cmcore._core.arrays import Array, HostArray
from cmcore._core.classes import Classes
from cmcore._core.errors import InputError, unreadable
from cmcore._core.options import Scheme, one_or_several
from cmcore._data.columns import library_of
from cmcore._data.unpack import as_array, concatenated, is_sequence, unpack
from cmcore._engine.host_values import Coded, encode_objects
from cmcore._engine.registry import backend_for, on_host
from cmcore._files.paths import bad_line, numbered_fields, unpacked

OUTSIDE = "O"
PREFIXES: dict[Scheme, str] = {None: "BIESLUM", "IOB2": "BI", "IOBES": "BIES", "BILOU": "BILU"}
PREFIXES["BMES"] = "BMES"
SPECIAL_TOKENS = ("[CLS]", "[SEP]", "[PAD]", "[MASK]", "[UNK]", "<s>", "</s>", "<pad>", "<unk>")

_MOST_IDS = 2**16  # between the lowest and the highest, to do without a sort

_CONFIDENCE = re.compile(r"-?[\d.]+(e-?\d+)?")
_BOUNDARIES = ("-DOCSTART-", "-X-")


def split_tag(tag: str) -> tuple[str, str] | None:
    """None without a prefix of any scheme. The type may hold hyphens, or be empty."""
    prefix, _, kind = tag.partition("-")
    return (prefix, kind) if len(prefix) == 1 and prefix in PREFIXES[None] else None


def types_among(tags: Iterable[str]) -> list[str]:
    """Prefixes alone, as in the segmentation of words, are of one type."""
    types = {parts[1] for tag in tags if (parts := split_tag(tag))}
    return ["span"] if types == {""} else sorted(types - {""})


def check_are_types(classes: Classes) -> None:
    if classes.names is None or classes.values is not None:
        raise TypeError("labels must be a list of the types' names; id2label goes in tags=")
    if len(set(classes.names)) < classes.size:
        raise ValueError("labels holds a type more than once")
    if OUTSIDE in classes.names and (types := types_among(classes.names)):
        raise ValueError(f"labels are the types of span, such as {types[:3]}; these go in tags=")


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
    flat = concatenated([piece for piece in pieces if piece.size] or [np.zeros(0, int)])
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


class Conll(NamedTuple):
    preds: list[list[str]]
    targets: list[list[str]]


def read_conll(
    paths: Sequence[Path], encoding: str, scheme: Scheme, types: Sequence[str] | None, skips: bool
) -> Conll:
    """With `skips`, tags that are not valid are left for the counts to set aside."""

    @functools.cache
    def is_tag(text: str) -> bool:
        prefix, kind = split_tag(text) or ("?", "")
        return text == OUTSIDE or (
            prefix in PREFIXES[scheme] and (types is None or kind in (*types, ""))
        )

    found, kinds = Conll([], []), "one of the labels" if types else "a type"
    allowed = ", ".join(f"{prefix}-" for prefix in PREFIXES[scheme])
    for path in paths:
        is_open, before = False, len(found.preds)
        with tempfile.TemporaryDirectory(prefix="cmcore-") as folder:
            try:
                plain = unpacked(path, Path(folder))
            except ValueError as error:
                raise unreadable(path, error) from None
            for number, fields in numbered_fields(plain, encoding, path):
                if not fields or fields[0] in _BOUNDARIES:
                    is_open = False
                    continue
                if len(fields) > 2 and _CONFIDENCE.fullmatch(fields[-1]):
                    fields.pop()
                true, pred = ["", *fields][-2:]
                is_sound = is_tag(true) and (is_tag(pred) or pred in SPECIAL_TOKENS)
                if fields[0][0] == "#" and not is_open and not (is_tag(true) or is_tag(pred)):
                    continue  # a comment, and not the word "#"
                if not (is_sound or skips):
                    raise bad_line(
                        path,
                        number,
                        f"it ends in {' '.join(fields[-2:])[:80]!r}, and not in a true and a "
                        f"predicted tag, each O or {kinds} after one of {allowed}",
                    )
                if not is_open:
                    found.preds.append([])
                    found.targets.append([])
                is_open = True
                found.preds[-1].append(pred)
                found.targets[-1].append(true)
        if len(found.preds) == before:
            raise InputError(f"{path} has no tokens", file=path)
    return found
