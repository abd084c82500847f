"""YOLO's folders, which have a text file for each image and a line for each box."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cmcore._io.lines import bad_line, numbered_fields
from cmcore._model.arrays import HostArray
from cmcore._model.errors import InputError
from cmcore._model.messages import advice, file_named

_NAMES = "classes.txt"  # which labelling tools leave among the files
_FURTHEST = 2  # from the corner, in image sizes
_MOST_CLASSES = 2**15
_IMAGES_LOOKED_AT, _BOXES_LOOKED_AT = 200, 300


class Yolo(NamedTuple):
    labels: Sequence[Any]
    image_ids: list[str]
    preds: list[dict[str, Any]]
    targets: list[dict[str, Any]]
    has_scores: bool


def files_in(folder: Path) -> dict[str, Path]:
    """By their images' names."""
    paths = (x for x in folder.rglob("*") if x.suffix.lower() == ".txt" and x.name[0] != ".")
    return {x.relative_to(folder).with_suffix("").as_posix(): x for x in paths if x.name != _NAMES}


def read_yolo(
    truth: Path, found: Path, labels: Sequence[Any] | None, encoding: str, skips: bool
) -> Yolo:
    """An image without a file on one side has no boxes there."""
    files = files_in(found), files_in(truth)
    if not files[1]:
        raise InputError(file_named(truth) + " has no .txt files")
    if not files[0].keys() & files[1].keys():
        example = f", such as {min(files[0])!r} and {min(files[1])!r}" if files[0] else ""
        raise InputError(
            file_named(found) + f" has no file of the same name as one of the truth{example}"
        )
    true_names, own_names = (_names_in(folder, encoding) for folder in (truth, found))
    labels = true_names if labels is None else labels
    if own_names is not None and own_names != (true_names or labels or own_names):
        raise InputError(
            file_named(found / _NAMES) + " lists other classes than the truth has, or in another "
            "order, so the same number would be another class on each side"
        )
    ids, widths = sorted({*files[0], *files[1]}), list[int]()
    size = _MOST_CLASSES if labels is None else len(labels)

    def boxes(path: Path | None, is_truth: bool) -> Iterator[list[float]]:
        for number, fields in numbered_fields(path, encoding) if path else ():
            try:
                numbers = (
                    _numbers(fields, size, 5 if is_truth else widths[0] if widths else None)
                    if fields
                    else None
                )
            except ValueError as error:
                if not skips:
                    raise bad_line(path, number, error.args[0]) from None
                numbers = [0, *[math.nan] * 5]
            else:
                widths.extend([len(fields)] if numbers and not (is_truth or widths) else [])
            if numbers:
                yield [*numbers, 1.0][:6]

    tables = [
        [np.array(list(boxes(side.get(x), side is files[1]))).reshape(-1, 6) for x in ids]
        for side in files
    ]
    if widths == [6] and not _hits(tables, slice(1, 5)) and _hits(tables, slice(2, 6)):
        raise InputError(
            file_named(found) + " seems to have each score before its box; it must come last"
        )
    preds, targets = (
        [{"labels": x[:, 0].astype(int), "boxes": x[:, 1:5], "scores": x[:, 5]} for x in side]
        for side in tables
    )
    if labels is None:
        labels = range(1 + max(int(x["labels"].max(initial=0)) for x in preds + targets))
    return Yolo(labels, ids, preds, targets, widths != [5])


def _names_in(folder: Path, encoding: str) -> list[str] | None:
    if not (folder / _NAMES).is_file():
        return None
    return [" ".join(fields) for _, fields in numbered_fields(folder / _NAMES, encoding) if fields]


def _hits(tables: list[list[HostArray]], fields: slice) -> int:
    """In the first images: the truths that have a detection whose `fields` are nearly their box."""
    (found, truths), hits = tables, 0
    for detections, truth in zip(found[:_IMAGES_LOOKED_AT], truths, strict=False):
        gaps = abs(detections[:_BOXES_LOOKED_AT, None, fields] - truth[:, 1:5])
        hits += int((gaps <= np.tile(truth[:, 3:5], 2) / 4).all(axis=2).any(axis=0).sum())
    return hits


def _numbers(fields: list[str], classes: int, width: int | None) -> list[float]:
    if len(fields) not in ((5, 6) if width is None else (width,)):
        wanted = "a class, a centre, a width and a height" + " and a score" * (width != 5)
        order = "; the truth's folder comes first" * (len(fields) == 6)
        raise ValueError(f"it has {len(fields)} fields, and not {wanted}{order}")
    try:
        label, *box = numbers = [float(x) for x in fields]
    except ValueError:
        raise ValueError(f"{' '.join(fields)[:80]!r} is not numbers with decimal points") from None
    if not (0 <= label < classes and label % 1 == 0):
        raise ValueError(
            f"the class {fields[0]} is not one of 0 to {classes - 1}" + advice("; see {}", "labels")
        )
    if not all(abs(x) <= _FURTHEST for x in box[:4]) or min(box[2:4]) < 0 or math.isnan(box[-1]):
        raise ValueError(
            f"{' '.join(fields[1:])} is not a centre and a size, as shares of the image"
        )
    return numbers
