"""Version 2 of the stored form: version 1, and beside it sparse cells and samples."""

from __future__ import annotations

import itertools
import math
import zipfile
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from cmcore._io import format_v1
from cmcore._model.arrays import HostArray
from cmcore._model.cells import SparseCells
from cmcore._model.errors import FormatError
from cmcore._model.samples import MAX_SAMPLES, TEXT, Samples
from cmcore._model.state import Tally, check_total
from cmcore._model.storage import MAX_CELLS

MAX_ID_BYTES = 2**33

_Fetch = Callable[[str, int, str], HostArray]  # an array by its name, length and dtype


def header(tally: Tally) -> dict[str, Any]:
    fields = format_v1.header(tally)
    if tally.sparse is not None:
        fields["cells"] = _size({"cells": tally.sparse.codes.size}, "cells", MAX_CELLS, ValueError)
    if (kept := tally.samples) is not None:
        fields |= {
            "samples": kept.ids.size,
            "seen": kept.seen,
            "ids": "positions" if kept.are_numbered else "integers",
        }
        if kept.ids.dtype == TEXT:
            size = sum(len(text.encode()) for text in kept.ids.tolist())
            fields |= {
                "ids": "text",
                "id_bytes": _size({"id_bytes": size}, "id_bytes", MAX_ID_BYTES, ValueError),
            }
    return fields


def _arrays(tally: Tally) -> dict[str, HostArray]:
    arrays: dict[str, HostArray] = {}
    if tally.sparse is not None:
        arrays |= {"cell_codes": tally.sparse.codes, "cell_counts": tally.sparse.amounts}
    if (kept := tally.samples) is not None:
        arrays |= {"sample_ids": kept.ids, "sample_codes": kept.codes, "sample_scores": kept.scores}
        if kept.ids.dtype == TEXT:
            texts = [text.encode() for text in kept.ids.tolist()]
            arrays["sample_ids"] = np.cumsum([len(text) for text in texts], dtype=np.int64)
            arrays["id_text"] = np.frombuffer(b"".join(texts), np.uint8)
    return arrays


def write_members(tally: Tally, archive: zipfile.ZipFile) -> None:
    format_v1.write_members(tally, archive)
    for name, array in _arrays(tally).items():
        format_v1.write_array(archive, f"{name}.bin", [array], array.dtype.newbyteorder("<").str)


def to_dict(tally: Tally) -> dict[str, Any]:
    listed = {name: array.tolist() for name, array in _arrays(tally).items()}
    if "sample_scores" in listed:  # as text, since JSON has neither NaN nor infinity
        listed["sample_scores"] = [
            x if math.isfinite(x) else str(x) for x in listed["sample_scores"]
        ]
    return format_v1.to_dict(tally) | header(tally) | listed


def read_members(stored_header: Mapping[str, Any], archive: zipfile.ZipFile) -> Tally:
    def fetch(name: str, length: int, dtype: str) -> HostArray:
        array: HostArray = format_v1.read_array(archive, f"{name}.bin", length, dtype)
        return array

    return _completed(format_v1.read_members(stored_header, archive), stored_header, fetch)


def from_dict(stored: Mapping[str, Any]) -> Tally:
    def fetch(name: str, length: int, dtype: str) -> HostArray:
        try:
            array = np.array(stored[name], dtype).reshape(length)
            if array.dtype.kind != "f" and array.tolist() != stored[name]:
                raise ValueError(f"{name} must be integers")
        except (KeyError, TypeError, ValueError, OverflowError) as error:
            raise FormatError(f"the stored counts are damaged ({error})") from None
        return array

    return _completed(format_v1.from_dict(stored), stored, fetch)


def _size(
    fields: Mapping[str, Any], name: str, most: int, error: type[ValueError] = FormatError
) -> int:
    size = fields.get(name)
    if type(size) is not int or not 0 <= size <= most:
        raise error(f"the number of {name} must be within the limit of {most:,}")
    return size


def _completed(tally: Tally, fields: Mapping[str, Any], fetch: _Fetch) -> Tally:
    spec = tally.spec
    possible = spec.shape[0] * spec.shape[2] ** 2
    if spec.is_sparse:
        size = _size(fields, "cells", MAX_CELLS)
        codes = fetch("cell_codes", size, "<i8")
        amounts = fetch("cell_counts", size, "<f8" if spec.weighted else "<i8")
        is_ascending = not size or (
            codes[0] >= 0 and codes[-1] < possible and (codes[1:] > codes[:-1]).all()
        )
        if not is_ascending or not ((amounts > 0) & (amounts < np.inf)).all():
            raise FormatError("the stored cells are out of order, out of range or not positive")
        try:
            if not spec.weighted:
                check_total(amounts)
        except OverflowError as error:
            raise FormatError(str(error)) from None
        tally = tally._replace(sparse=SparseCells(spec.shape, codes, amounts))
    if spec.keeps_samples:
        size, seen = (_size(fields, name, MAX_SAMPLES) for name in ("samples", "seen"))
        ids, codes = (fetch(name, size, "<i8") for name in ("sample_ids", "sample_codes"))
        if fields.get("ids") == "text":
            ids = _texts(
                ids, fetch("id_text", _size(fields, "id_bytes", MAX_ID_BYTES), "u1").tobytes()
            )
        counted = spec.storage.each_sample_once(tally.amounts).sum()
        if not counted == size <= seen or not ((codes >= 0) & (codes < possible)).all():
            raise FormatError("the stored samples do not fit the counts")
        scores = fetch("sample_scores", size, "<f4")
        tally = tally._replace(
            samples=Samples(ids, codes, scores, seen, fields.get("ids") == "positions")
        )
    return tally


def _texts(ends: HostArray, text: bytes) -> HostArray:
    bounds = [0, *ends.tolist()]
    try:
        if bounds != sorted(bounds) or bounds[-1] != len(text):
            raise ValueError("they do not fill their text")
        return np.array([text[a:b].decode() for a, b in itertools.pairwise(bounds)], TEXT)
    except ValueError as error:
        raise FormatError(f"the stored ids are damaged ({error})") from None
